//! Device memory that one call of a library uses between its commands.
//!
//! In a capture it belongs to the graph, and has no nodes. Programs expect none from a library:
//! XLA captures each call as a child graph, which cannot have them. A graph's clones and executables
//! share the memory. They share the call's results too, so a correct program cannot run them at once.

use crate::graph::UserObject;
use crate::memory::{Block, Home, Pool};
use crate::{Result, Stream};

/// It is freed in stream order. Up to `kept_bytes` stay in a pool for the next call.
pub fn allocate_temporary(stream: &Stream, bytes: usize, kept_bytes: usize) -> Result<u64> {
    let home = Home::of(stream.context.device);
    if bytes == 0 || !stream.is_capturing() {
        return super::allocate(stream, &Pool::for_library(home, kept_bytes), bytes);
    }
    stream.context.check()?;
    // Four sizes to a doubling, so that ever larger calls leave few blocks behind.
    let bytes =
        bytes.checked_next_multiple_of(1 << bytes.ilog2().saturating_sub(2)).unwrap_or(bytes);
    stream.timeline.with_membership(|it| {
        it.capture.lend(stream.id(), bytes, |graph| {
            let block = Block::new(home, bytes)?;
            let start = block.start;
            super::capture::whole(graph)
                .retain(&UserObject::holding(block)?, 1, true)
                .map(|()| start)
        })
    })
}
