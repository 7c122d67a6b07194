//! Scratch memory that is kept between transforms, because new pages cost as much as the arithmetic.

use super::Real;
use num_complex::Complex;
use parking_lot::Mutex;
use std::cell::Cell;

/// A thread keeps a room up to this size for all plans. A larger one ends with its plan.
const THREAD_BYTES: usize = 4 << 20;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "it is only room")] [u8; 64]);

#[derive(Default)]
pub struct Rooms(Mutex<Vec<Vec<CacheLine>>>);

impl Rooms {
    /// Lends `action` room for so many numbers, whose values are unspecified.
    pub fn lend<T: Real>(&self, count: usize, action: impl FnOnce(&mut [Complex<T>])) {
        thread_local!(static ROOM: Cell<Vec<CacheLine>> = Cell::default());
        let bytes = count * size_of::<Complex<T>>();
        let is_large = bytes > THREAD_BYTES;
        let mut room = if is_large { self.0.lock().pop().unwrap_or_default() } else { ROOM.take() };
        room.resize(room.len().max(bytes.div_ceil(size_of::<CacheLine>())), CacheLine([0; 64]));
        // SAFETY: it is large enough and aligned, and any bytes are a number.
        action(unsafe { std::slice::from_raw_parts_mut(room.as_mut_ptr().cast(), count) });
        if is_large { self.0.lock().push(room) } else { ROOM.set(room) }
    }
}
