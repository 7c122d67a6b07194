//! Copies and fills, on all workers when they are large.

use super::job::Start;
use super::pool::Pool;
use crate::{Fill, Place, Transfer};
use std::ops::Range;

/// The least work that is worth handing to another core. A multiple of every fill pattern.
const PIECE_BYTES: usize = 512 << 10;

/// Calls `each` with a row's index and a range of its bytes, until the whole box is covered.
fn cover(extent: [usize; 3], pool: &Pool, each: impl Fn(usize, Range<usize>) + Sync) {
    let (width, rows) = (extent[0], extent[1] * extent[2]);
    let across = width.div_ceil(PIECE_BYTES);
    let work = |_, pieces: Range<u64>| {
        let (mut piece, end) = (pieces.start as usize, pieces.end as usize);
        while piece < end {
            let (row, first) = (piece / across, piece % across);
            let last = across.min(first + end - piece);
            each(row, first * PIECE_BYTES..width.min(last * PIECE_BYTES));
            piece += last - first;
        }
    };
    let pieces = (across * rows) as u64;
    if width * rows < 2 * PIECE_BYTES {
        work(0, 0..pieces)
    } else {
        pool.spread(pieces, Start::AtHome { least: 1 }, &work)
    }
}

/// # Safety
/// Both sides are valid memory.
pub unsafe fn copy(transfer: &Transfer, pool: &Pool) {
    if transfer.may_overlap() {
        // SAFETY: the caller vouches for both boxes. Workers would race for their common bytes.
        return unsafe { transfer.on_host() };
    }
    let Transfer { to, from, extent: [_, rows, _] } = *transfer;
    let copy_part = |row, bytes: Range<usize>| {
        let at = |place: Place| (place.row(row, rows) as usize + bytes.start) as *mut u8;
        // SAFETY: the caller vouches for both boxes.
        unsafe { std::ptr::copy(at(from), at(to), bytes.len()) }
    };
    cover(transfer.extent, pool, copy_part);
}

/// # Safety
/// The box is valid memory.
pub unsafe fn fill(fill: &Fill, pool: &Pool) {
    cover(fill.extent, pool, |row, bytes| {
        let start = (fill.to.row(row, fill.extent[1]) as usize + bytes.start) as *mut u8;
        // SAFETY: the caller vouches for the box, and no two calls share a byte.
        let bytes = unsafe { std::slice::from_raw_parts_mut(start, bytes.len()) };
        if fill.pattern == [fill.pattern[0]; 4] {
            return bytes.fill(fill.pattern[0]);
        }
        let (words, rest) = bytes.as_chunks_mut();
        words.fill(fill.pattern);
        rest.copy_from_slice(&fill.pattern[..rest.len()]);
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(bytes: &mut [u8], row_pitch: usize, slice_pitch: usize) -> Place {
        Place { address: bytes.as_mut_ptr() as u64, row_pitch, slice_pitch, on_host: true }
    }

    #[test]
    fn boxes_are_copied_and_filled_exactly() {
        let pool = Pool::new(3);
        for extent @ [width, rows, slices] in
            [[6, 3, 2], [2 * PIECE_BYTES + 6, 2, 2], [998, 700, 3]]
        {
            let (pitch, slice) = (width + 5, (width + 5) * (rows + 1));
            let mut source: Vec<u8> = (0..width * rows * slices).map(|i| (i % 251) as u8).collect();
            let (mut copied, mut filled) = (vec![255; slice * slices], vec![255; slice * slices]);
            let from = place(&mut source, width, width * rows);
            // SAFETY: the vectors hold the boxes.
            unsafe {
                copy(&Transfer { to: place(&mut copied, pitch, slice), from, extent }, &pool);
                let to = place(&mut filled, pitch, slice);
                fill(&Fill { to, pattern: [1, 2, 1, 2], extent }, &pool);
            }
            for index in 0..copied.len() {
                let (x, y, z) = (index % slice % pitch, index % slice / pitch, index / slice);
                let expected = match x < width && y < rows {
                    true => (source[(z * rows + y) * width + x], 1 + x as u8 % 2),
                    false => (255, 255),
                };
                assert_eq!((copied[index], filled[index]), expected, "{extent:?} at {index}");
            }
        }
    }
}
