//! What a queue can be asked to do. Commands can be cloned, so that a list of them can be replayed.

use crate::{Code, Device, Event, Family, Outside};
use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone)]
pub enum Command {
    Launch(Arc<Launch>),
    Transfer(Transfer),
    Fill(Fill),
    Prefetch(Prefetch),
    /// Says whose kernels use a whole allocation of managed memory from here on.
    Attach {
        address: u64,
        bytes: usize,
        scope: Scope,
    },
    Outside(Arc<Outside>),
    /// Holds back later commands until the event, which may be another device's, has happened.
    Wait(Arc<dyn Event>),
    /// Runs on some host thread, even after a fault, and holds back later commands.
    Call(Arc<dyn Fn() + Send + Sync>),
}

/// The host may use managed memory while the queues in its scope are idle.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Global,
    Host,
    /// The queue that gets the command, for as long as that lives.
    Queue,
}

#[derive(Clone)]
pub struct Launch {
    pub code: Arc<dyn Code>,
    /// The kernel's name, for reports.
    pub name: Arc<str>,
    pub grid: [u32; 3],
    /// All blocks must be resident at once. See [`crate::Device::launches_cooperatively`].
    pub cooperative: bool,
    /// The block of `anywarp_contract::launch`, in units that give it its alignment.
    pub arguments: Vec<u128>,
    pub workspace: Option<crate::Workspace>,
    /// For a kernel that was compiled with checks, which only the CPU runs.
    pub checker: Option<Arc<dyn Checker>>,
    /// For a kernel that asks the host for more work. It runs in the launch's place.
    pub family: Option<Arc<dyn Family>>,
}

/// Launches that are submitted together again and again, on one device. None is cooperative.
#[derive(Default)]
pub struct Sequence {
    /// They may be replaced, and the fewer of them differ then, the cheaper that is.
    pub launches: Arc<[Arc<Launch>]>,
    /// What the device keeps from one time to the next.
    pub(crate) recording: Option<Box<dyn Any + Send>>,
}

impl Sequence {
    /// A longer one should be split.
    pub const MOST_LAUNCHES: usize = 1024;
}

/// Knows which memory a kernel may use.
pub trait Checker: Send + Sync {
    /// All that a block has, with so many dynamic bytes.
    fn shared_bytes(&self, dynamic: u32) -> u32;

    /// The allocation that holds these bytes, or what is wrong.
    fn allocation(&self, address: u64, bytes: u64) -> Result<Range<u64>, String>;

    /// Gets the first bad access of a launch.
    fn report(&self, access: BadAccess);
}

pub struct BadAccess {
    pub site: u32,
    pub block: [u32; 3],
    pub thread: [u32; 3],
    pub cause: String,
}

/// The first byte of a box of rows and slices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub address: u64,
    pub row_pitch: usize,
    pub slice_pitch: usize,
    /// Whether `address` is the host's rather than the device's.
    pub on_host: bool,
}

impl Place {
    /// The start of a single row.
    pub fn linear(address: u64, on_host: bool) -> Self {
        Self { address, row_pitch: 0, slice_pitch: 0, on_host }
    }

    /// The address of a row, counting through the slices of a box with `rows` rows in each.
    pub fn row(&self, index: usize, rows: usize) -> u64 {
        self.address + (index / rows * self.slice_pitch + index % rows * self.row_pitch) as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub to: Place,
    pub from: Place,
    /// Bytes in a row, rows in a slice, and slices. None is zero.
    pub extent: [usize; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fill {
    pub to: Place,
    /// Repeated from the start of each row.
    pub pattern: [u8; 4],
    /// As [`Transfer::extent`].
    pub extent: [usize; 3],
}

/// Moves some bytes of one [`crate::MemoryKind::Managed`] allocation, as far as they can move.
#[derive(Clone, Copy)]
pub struct Prefetch {
    pub address: u64,
    pub bytes: usize,
    /// `None` for the host.
    pub to: Option<&'static dyn Device>,
}
