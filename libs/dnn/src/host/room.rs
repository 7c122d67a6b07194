//! Scratch space that a worker keeps, a few times the size of a block at most.

use super::elements::Number;
use pulp::bytemuck;
use std::cell::RefCell;

/// A program's own thread may still call after its thread-local values have been dropped.
pub fn with_rooms<R>(mut work: impl FnMut(&mut [Room; 3]) -> R) -> R {
    thread_local!(static ROOMS: RefCell<[Room; 3]> = RefCell::default());
    ROOMS
        .try_with(|it| work(&mut it.borrow_mut()))
        .unwrap_or_else(|_| work(&mut Default::default()))
}

#[derive(Default)]
pub struct Room(Vec<u64>);

impl Room {
    /// At the start of a cache line. It holds what was left there.
    pub fn of<T: Number>(&mut self, count: usize) -> &mut [T] {
        self.0.resize(self.0.len().max((count * size_of::<T>()).div_ceil(8) + 8), 0);
        let start = self.0.as_ptr().align_offset(64);
        &mut bytemuck::cast_slice_mut(&mut self.0[start..])[..count]
    }
}
