//! Allocating and freeing in stream order.

use crate::graph::Work;
use crate::memory::{self, Block, Pool};
use crate::{Result, Stream};
use std::sync::Arc;

/// Zero bytes give the address 0.
pub fn allocate(stream: &Stream, pool: &Arc<Pool>, bytes: usize) -> Result<u64> {
    stream.context.check()?;
    pool.check_is_own()?;
    if bytes == 0 {
        return Ok(0);
    }
    if let Some(start) = stream.capture_allocation(pool.home, bytes)? {
        return Ok(start);
    }
    pool.allocate(bytes, stream.id(), |end| stream.wait_for(end.clone()))
}

pub fn free(stream: &Stream, start: u64) -> Result<()> {
    if start == 0 {
        return Ok(());
    }
    if stream.is_capturing() {
        if stream.timeline.with_membership(|it| Ok(it.capture.take_back(stream.id(), start)))? {
            return Ok(());
        }
        return stream.capture(Work::Free(Block::at(start)?));
    }
    memory::free_after(start, || stream.users())
}
