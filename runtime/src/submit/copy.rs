//! Copies and sets, with CUDA's rules for when they wait.

use super::staged::Staged;
use crate::graph::Work;
use crate::memory::{Block, CheckedCopy, CheckedSet, Side};
use crate::profile::{self, Profiled};
use crate::{Result, Stream};
use anywarp_device::Command;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    Sync,
    Async,
    /// As `Async`, but pageable memory too is read in stream order.
    InOrder,
    /// As `Async`, but any source is read before the call returns.
    ReadNow,
}

/// Copies a box of `extent` bytes, rows and slices.
///
/// # Safety
/// A side in pageable memory is valid, and allocations are not freed by another thread meanwhile.
pub unsafe fn copy(
    stream: &Stream,
    to: Side,
    from: Side,
    extent: [usize; 3],
    timing: Timing,
) -> Result<()> {
    if extent.contains(&0) {
        return Ok(());
    }
    // SAFETY: the caller's promise.
    unsafe { CheckedCopy::new(to, from, extent)?.submit(stream, timing) }
}

impl CheckedCopy {
    /// # Safety
    /// As for [`copy`].
    pub unsafe fn submit(self, stream: &Stream, timing: Timing) -> Result<()> {
        let transfer = self.transfer;
        let what = |copy: &Self| profile::copy(copy, timing != Timing::Sync);
        self.blocks().filter(|_| !stream.is_capturing()).try_for_each(Block::check_has_memory)?;
        match timing {
            Timing::Sync => stream.forbid_capture("a synchronous copy")?,
            Timing::ReadNow => stream.forbid_capture("a copy that reads its source at once")?,
            _ if stream.is_capturing() => {
                return stream.capture(Work::Copy(stream.context.clone(), Arc::new(self)));
            }
            _ if !self.has_pageable_side() => {
                // SAFETY: freeing an allocation waits for the queues.
                return unsafe { stream.enqueue_as(Command::Transfer(transfer), || what(&self)) };
            }
            _ => {}
        }
        if timing == Timing::Sync && self.may_lag() {
            // SAFETY: freeing an allocation waits for the queues.
            return unsafe { super::peer::submit(stream, transfer, || what(&self)) };
        }
        let (queue, profiled) = (stream.ordered_queue()?, Profiled::of(stream));
        let may_read_early = matches!(timing, Timing::Async | Timing::ReadNow);
        let is_upload = transfer.from.on_host && !transfer.to.on_host;
        let may_stage = may_read_early && is_upload && !queue.is_idle();
        // SAFETY: both sides were checked, or the caller vouches for them.
        unsafe {
            let is_uploaded = match profiled {
                _ if !may_stage => false,
                Some(profiled) => profiled.upload(transfer, what(&self))?,
                None => queue.upload(transfer)?,
            };
            if is_uploaded {
                return Ok(());
            }
            match (may_stage.then(|| Staged::take(&transfer)).flatten(), profiled) {
                (Some(staged), _) => return staged.submit(stream, transfer, || what(&self)),
                (None, Some(profiled)) => profiled.transfer_now(transfer, what(&self))?,
                (None, None) => queue.transfer_now(transfer)?,
            }
        }
        stream.context.after_waiting()
    }
}

/// Sets what [`CheckedSet::new`] describes.
pub fn fill(
    stream: &Stream,
    place: (u64, usize),
    element: &[u8],
    size: [usize; 2],
    timing: Timing,
) -> Result<()> {
    if size.contains(&0) {
        return Ok(());
    }
    let set = CheckedSet::new(place, element, size)?;
    if timing == Timing::Sync {
        stream.forbid_capture("a synchronous set")?;
    } else if stream.is_capturing() {
        return stream.capture(Work::Set(stream.context.clone(), Arc::new(set)));
    }
    set.block().map_or(Ok(()), Block::check_has_memory)?;
    // SAFETY: the box is in an allocation, and freeing that waits for the queues.
    unsafe {
        stream.enqueue_as(Command::Fill(set.fill), || profile::set(&set, timing != Timing::Sync))
    }?;
    let waits = timing == Timing::Sync && !set.may_lag();
    if waits { stream.finish() } else { Ok(()) }
}
