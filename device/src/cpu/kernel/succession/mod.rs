//! Runs code until there is better code, and changes over between two blocks.

use super::{CpuKernel, Launch, Scratch};
use crate::{Code, Fault, Succession};
use std::any::Any;
use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Blocks run in pieces that take about this long, so that the clock costs nothing.
const PIECE_TIME: Duration = Duration::from_micros(200);

thread_local! {
    /// Whether this worker has blocks under way. They may wait for later ones, which must then run
    /// beside them in the same code.
    pub(super) static HOLDS_BLOCKS: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone)]
pub(super) struct Interim {
    kernel: Arc<CpuKernel>,
    succession: Arc<dyn Succession>,
}

impl Code for CpuKernel {
    fn unroll_with(&self, unroller: Box<dyn crate::Unroller>) {
        self.set_unroller(unroller);
    }

    fn until(self: Arc<Self>, succession: Arc<dyn Succession>) -> Option<Arc<dyn Code>> {
        let interim = Some(Interim { kernel: self.clone(), succession });
        Some(Arc::new(Self { interim, ..Self::clone(&self) }))
    }
}

impl CpuKernel {
    /// The code in which a launch would start now.
    pub(super) fn current(&self) -> &Self {
        self.interim.as_ref().map_or(self, |it| it.successor().unwrap_or(&it.kernel).current())
    }
}

/// Hands out a worker's blocks and times them, and ends early once there is a successor.
struct Pieces<'a> {
    succession: &'a dyn Succession,
    claims: &'a mut dyn Iterator<Item = Range<u64>>,
    rest: Range<u64>,
    size: u64,
    since: Option<Instant>,
    has_ended_early: bool,
}

impl Iterator for Pieces<'_> {
    type Item = Range<u64>;

    fn next(&mut self) -> Option<Range<u64>> {
        let now = Instant::now();
        if let Some(time) = self.since.replace(now).map(|since| now - since) {
            self.succession.ran(time);
            let doubled = self.size.saturating_mul(2);
            self.size = if time < PIECE_TIME { doubled } else { self.size.div_ceil(2) };
        }
        if self.succession.successor().is_some() && !HOLDS_BLOCKS.get() {
            self.has_ended_early = true;
            return None;
        }
        if self.rest.is_empty() {
            self.rest = self.claims.next()?;
        }
        let start = self.rest.start;
        self.size = self.size.min(self.rest.end - start).max(1);
        self.rest.start = (start + self.size).min(self.rest.end);
        Some(start..self.rest.start)
    }
}

impl Interim {
    fn successor(&self) -> Option<&CpuKernel> {
        let code: &dyn Any = &**self.succession.successor()?;
        Some(code.downcast_ref().expect("the same device loaded it"))
    }

    /// # Safety
    /// As for [`CpuKernel::run`].
    pub(super) unsafe fn run(
        &self,
        launch: &Launch<'_>,
        claims: &mut dyn Iterator<Item = Range<u64>>,
        scratch: &mut Scratch,
    ) -> Result<(), Fault> {
        if let Some(successor) = self.successor() {
            // SAFETY: the caller vouches for all, and both codes take the same arguments.
            return unsafe { successor.run(launch, claims, scratch) };
        }
        let (succession, rest) = (&*self.succession, 0..0);
        let mut pieces =
            Pieces { succession, claims, rest, size: 1, since: None, has_ended_early: false };
        // SAFETY: the caller vouches for all.
        unsafe { self.kernel.run(launch, &mut pieces, scratch) }?;
        let Some(successor) = self.successor().filter(|_| pieces.has_ended_early) else {
            return Ok(());
        };
        let mut left = std::iter::once(pieces.rest).chain(pieces.claims);
        // SAFETY: as above.
        unsafe { successor.run(launch, &mut left, scratch) }
    }
}

#[cfg(test)]
mod tests;
