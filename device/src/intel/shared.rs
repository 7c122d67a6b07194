//! The driver's shared allocations, and which of them a launch moves to the GPU.
//!
//! A kernel that may reach them indirectly makes the driver move them all, and what the host stores
//! during a move is lost. But CUDA lets the host use an allocation while only streams that it is not
//! attached to are busy. So from the first attachment on, each launch names what it may use.

use super::point::Point;
use super::queue::Queue;
use crate::{Error, Result, Scope};
use parking_lot::{RwLock, RwLockReadGuard};
use std::collections::BTreeMap;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// By their first addresses. A launch shares the lock until the driver has it.
static ALLOCATIONS: RwLock<Allocations> = RwLock::new(Allocations(BTreeMap::new()));

/// Whether there has ever been one, and whether one was ever attached to the host or a stream.
static ANY_MADE: AtomicBool = AtomicBool::new(false);
pub static ANY_ATTACHED: AtomicBool = AtomicBool::new(false);

pub struct Allocations(BTreeMap<u64, Allocation>);

struct Allocation {
    bytes: usize,
    users: Users,
    /// Whether it was made for all streams, and so goes back to all when its own is destroyed.
    was_global: bool,
}

/// The streams whose kernels may use an allocation.
#[derive(Clone)]
pub enum Users {
    All,
    None,
    One(Arc<Tenancy>),
}

impl Users {
    pub fn of(scope: Scope, tenancy: impl FnOnce() -> Arc<Tenancy>) -> Self {
        ANY_ATTACHED.fetch_or(scope != Scope::Global, Relaxed);
        match scope {
            Scope::Global => Self::All,
            Scope::Host => Self::None,
            Scope::Queue => Self::One(tenancy()),
        }
    }
}

/// One stream's use of a queue, which later serves another.
pub struct Tenancy {
    pub queue: &'static Queue,
    /// From the stream's destruction on, the end of its last command, if it had any.
    pub end: OnceLock<Option<Arc<Point>>>,
}

impl Tenancy {
    fn is_over(&self) -> bool {
        self.end.get().is_some_and(|end| end.as_ref().is_none_or(|it| it.event.get().is_some()))
    }
}

impl Allocations {
    fn start_around(&self, address: u64) -> Option<u64> {
        let (&start, it) = self.0.range(..=address).next_back()?;
        (address - start < it.bytes as u64).then_some(start)
    }

    /// Those that some of these numbers point into.
    pub fn around(&self, words: &[u64]) -> impl Iterator<Item = u64> {
        words.iter().filter_map(|&word| self.start_around(word))
    }

    pub fn usable_in(&self, queue: &Queue) -> impl Iterator<Item = u64> {
        let is_usable = move |it: &Allocation| match &it.users {
            Users::All => true,
            Users::None => false,
            Users::One(tenancy) if tenancy.is_over() => it.was_global,
            Users::One(tenancy) => ptr::eq(tenancy.queue, queue),
        };
        self.0.iter().filter(move |(_, it)| is_usable(it)).map(|(&start, _)| start)
    }
}

/// None is made, attached or freed while this lives.
pub fn allocations() -> RwLockReadGuard<'static, Allocations> {
    ALLOCATIONS.read()
}

pub fn add(start: u64, bytes: usize) {
    ANY_MADE.store(true, Relaxed);
    ALLOCATIONS.write().0.insert(start, Allocation { bytes, users: Users::All, was_global: true });
}

pub fn remove(start: u64) {
    ALLOCATIONS.write().0.remove(&start);
}

/// A part of an allocation, as from a pool, moves with its neighbours, so it cannot be attached.
pub fn check_whole(start: u64, bytes: usize) -> Result<()> {
    let all = allocations();
    match all.start_around(start).map(|whole| (whole, all.0[&whole].bytes)) {
        Some(whole) if whole != (start, bytes) => Err(Error::Unsupported(
            "unless ANYWARP_INTEL_MANAGED=host, attaching managed memory from a pool".into(),
        )),
        _ => Ok(()),
    }
}

fn change(start: u64, bytes: usize, action: impl FnOnce(&mut Allocation)) {
    ALLOCATIONS.write().0.get_mut(&start).filter(|it| it.bytes == bytes).map(action);
}

pub fn attach(start: u64, bytes: usize, users: Users) {
    change(start, bytes, |it| it.users = users);
}

pub fn make_for_host(start: u64, bytes: usize) {
    change(start, bytes, |it| {
        ANY_ATTACHED.store(true, Relaxed);
        (it.users, it.was_global) = (Users::None, false);
    });
}

/// Opens to a system call the managed memory that its buffers start in, as any access by the host
/// does. `buffers` is only called in a process with such memory.
#[inline]
pub fn open_to_system_call<I: IntoIterator<Item = u64>>(buffers: impl FnOnce() -> I) {
    if !ANY_MADE.load(Relaxed) {
        return;
    }
    for address in buffers() {
        // The caller may be the driver within a launch, a signal's handler or a forked child.
        let allocations = ALLOCATIONS.try_read_recursive_for(Duration::from_secs(1));
        if allocations.and_then(|it| it.start_around(address)).is_some() {
            // SAFETY: the program is about to have this byte read or written.
            unsafe { (address as *const u8).read_volatile() };
        }
    }
}
