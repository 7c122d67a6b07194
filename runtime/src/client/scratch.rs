//! Small blocks of pinned memory that carry values from one command to the next, or to the host.
//!
//! Freeing memory makes the host wait, so blocks are kept and lent again.

use crate::{Result, Stream};
use anywarp_device::{Event, Memory, MemoryKind};
use parking_lot::Mutex;
use std::sync::Arc;

static IDLE: Mutex<Vec<Block>> = Mutex::new(Vec::new());

struct Block {
    ordinal: usize,
    bytes: usize,
    memory: Box<dyn Memory>,
    user: User,
}

enum User {
    /// The stream may use it again at once, and any other after the event.
    Stream(usize, Arc<dyn Event>),
    /// Graphs may run at any time, so they keep it. Those that write one result share a block, as
    /// a correct program cannot run them at once.
    Graphs { result: u64 },
}

/// Lends `action` the address of a block, for commands on `stream` that end by writing `result`.
pub fn with(stream: &Stream, bytes: usize, result: u64, action: impl FnOnce(u64)) -> Result<()> {
    let (device, capturing) = (stream.context.device, stream.is_capturing());
    let is_free = |block: &Block| match &block.user {
        _ if (block.ordinal, block.bytes) != (device.ordinal, bytes) => false,
        User::Graphs { result: known } => capturing && *known == result,
        User::Stream(id, end) => (*id == stream.id() && !capturing) || end.has_happened(),
    };
    let found = {
        let mut idle = IDLE.lock();
        let kept = idle.iter().position(|it| matches!(it.user, User::Graphs { .. }) && is_free(it));
        kept.or_else(|| idle.iter().position(is_free)).map(|index| idle.swap_remove(index))
    };
    let memory = match found {
        Some(block) => block.memory,
        None => device.backend.allocate(bytes, MemoryKind::Host)?,
    };
    action(memory.address());
    let user = match capturing {
        true => Ok(User::Graphs { result }),
        false => stream.ordered_queue().and_then(|it| Ok(User::Stream(stream.id(), it.mark()?))),
    };
    match user {
        Ok(user) => IDLE.lock().push(Block { ordinal: device.ordinal, bytes, memory, user }),
        // Nothing tells when its commands end.
        Err(_) => std::mem::forget(memory),
    }
    Ok(())
}
