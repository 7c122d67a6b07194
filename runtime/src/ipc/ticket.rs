//! What processes say to each other.

use crate::{Result, fail};

/// It changes with the layout of a ticket, of a reply, or of an event's memory.
const MAGIC: u64 = u64::from_le_bytes(*b"anywarp1");

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Topic {
    Memory = 1,
    Event,
    Pool,
    /// An allocation from a pool.
    Pointer,
}

/// The 64 bytes of any of CUDA's handles. Its seal is a keyed hash of the rest, so the exporter
/// needs no list of them, and nobody can make one up.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
#[repr(C)]
pub struct Ticket {
    magic: u64,
    topic: u64,
    /// The name of the exporter's socket.
    pub(super) exporter: u64,
    /// Only for messages, since the exporter may be in another namespace.
    pub(super) process: u64,
    /// A number that no other object of the exporter has had.
    pub(super) id: u64,
    pub(super) address: u64,
    seal: [u8; 16],
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Reply {
    /// A [`Verdict`].
    pub verdict: u64,
    /// The part of the file that comes with it.
    pub offset: u64,
    pub bytes: u64,
    /// The id of an allocation's pool.
    pub pool: u64,
    /// The UUID of a pool's device.
    pub device: [u8; 16],
}

pub(super) enum Verdict {
    Granted = 1,
    Forged,
    Stale,
    Stranger,
    Failed,
}

/// # Safety
/// The type has no padding, and any bytes are a value of it.
pub(super) unsafe trait Message: Copy + Default {
    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the trait's promise.
        unsafe {
            std::slice::from_raw_parts_mut(std::ptr::from_mut(self).cast(), size_of::<Self>())
        }
    }
}

// SAFETY: it is numbers, without gaps.
unsafe impl Message for Ticket {}
// SAFETY: as above.
unsafe impl Message for Reply {}

impl Ticket {
    pub(super) fn new(key: &[u8; 32], exporter: u64, topic: Topic, id: u64, address: u64) -> Self {
        let (topic, process) = (topic as u64, std::process::id().into());
        Self { magic: MAGIC, topic, exporter, process, id, address, seal: [0; 16] }.sealed(key)
    }

    fn sealed(mut self, key: &[u8; 32]) -> Self {
        self.seal = [0; 16];
        let hash = blake3::keyed_hash(key, self.bytes());
        Self { seal: std::array::from_fn(|index| hash.as_bytes()[index]), ..self }
    }

    /// `None` unless it was made with this key.
    pub(super) fn verified_topic(self, key: &[u8; 32]) -> Option<Topic> {
        let mut topics = [Topic::Memory, Topic::Event, Topic::Pool, Topic::Pointer].into_iter();
        topics.find(|&it| it as u64 == self.topic).filter(|_| self.sealed(key) == self)
    }

    pub(super) fn expect(&self, topic: Topic) -> Result<()> {
        if (self.magic, self.topic) != (MAGIC, topic as u64) {
            let source = match topic {
                Topic::Memory => "cuIpcGetMemHandle",
                Topic::Event => "cuIpcGetEventHandle",
                Topic::Pool => "cuMemPoolExportToShareableHandle",
                Topic::Pointer => "cuMemPoolExportPointer",
            };
            fail!(InvalidValue, "the handle is not from {source} of this release of anywarp");
        }
        Ok(())
    }

    /// A program's handle need not be aligned.
    pub fn from_bytes(bytes: [u8; 64]) -> Self {
        let mut ticket = Self::default();
        ticket.bytes().copy_from_slice(&bytes);
        ticket
    }
}
