//! Transfers whose two sides share bytes. Each acts as if it read all of its source first.
//!
//! Addresses rise through a box on both sides. So a part that moves down can spoil only the sources
//! of earlier parts, and one that moves up only those of later parts.

use crate::{Place, Transfer};

impl Transfer {
    /// The bytes from the start of a side to the end of its first row, its first slice and its box.
    fn spans(&self, place: Place) -> [usize; 3] {
        let [width, rows, slices] = self.extent;
        let slice = (rows - 1) * place.row_pitch + width;
        [width, slice, (slices - 1) * place.slice_pitch + slice]
    }

    /// Whether every byte would land on itself.
    pub(crate) fn is_in_place(&self) -> bool {
        self.to.address == self.from.address && self.spans(self.to) == self.spans(self.from)
    }

    /// False for boxes that lie apart, or that interleave as two faces of one array do.
    pub(crate) fn may_overlap(&self) -> bool {
        let Self { to, from, extent: [_, rows, slices] } = *self;
        let (low, high) = if to.address < from.address { (to, from) } else { (from, to) };
        let (distance, [row, slice, whole]) =
            ((high.address - low.address) as usize, self.spans(low));
        if distance >= whole {
            return false;
        }
        let misses = |pitch: usize, span: usize| {
            distance.checked_rem(pitch).is_some_and(|shift| shift >= span && shift + span <= pitch)
        };
        let rows_agree = rows == 1 || to.row_pitch == from.row_pitch;
        let slices_agree = slices == 1 || to.slice_pitch == from.slice_pitch;
        let keeps_columns = slices == 1 || low.slice_pitch.is_multiple_of(low.row_pitch);
        let interleaves =
            keeps_columns && misses(low.row_pitch, row) || misses(low.slice_pitch, slice);
        !(rows_agree && slices_agree && interleaves)
    }

    /// Does it on the calling thread.
    ///
    /// # Safety
    /// The host can reach both sides.
    pub(crate) unsafe fn on_host(&self) {
        let Self { to, from, extent: [width, rows, slices] } = *self;
        let starts = (0..rows * slices).map(|row| (to.row(row, rows), from.row(row, rows)));
        let down = starts.clone().filter(|(to, from)| to < from);
        for (to, from) in down.chain(starts.rev().filter(|(to, from)| to > from)) {
            // SAFETY: the caller vouches for both boxes.
            unsafe { std::ptr::copy(from as *const u8, to as _, width) }
        }
    }
}

/// Orders a transfer's consecutive pieces so that none is overwritten before it is read.
pub fn in_safe_order(pieces: impl Iterator<Item = Transfer>) -> Vec<Transfer> {
    let mut pieces: Vec<_> = pieces.collect();
    // A piece that starts by moving up goes before the one in front of it.
    let runs = pieces.chunk_by_mut(|_, next| next.to.address > next.from.address);
    runs.for_each(<[_]>::reverse);
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu::transfer::split;

    fn bytes(place: Place, [width, rows, slices]: [usize; 3]) -> Vec<usize> {
        let starts = (0..rows * slices).map(|row| place.row(row, rows) as usize);
        starts.flat_map(|start| start..start + width).collect()
    }

    fn through_a_buffer(memory: &mut [u8], transfer: &Transfer) {
        let [to, from] = [transfer.to, transfer.from].map(|it| bytes(it, transfer.extent));
        let buffer: Vec<_> = from.into_iter().map(|at| memory[at]).collect();
        to.into_iter().zip(buffer).for_each(|(at, byte)| memory[at] = byte);
    }

    fn place(address: u64, (row_pitch, slice_pitch): (usize, usize)) -> Place {
        Place { address, row_pitch, slice_pitch, on_host: true }
    }

    #[test]
    fn every_small_transfer_reads_its_source_first() {
        let pitches = [(2, 6), (2, 14), (3, 9), (5, 15), (5, 17), (5, 30)];
        let sources = pitches.map(|it| place(40, it));
        let targets = (0..80).flat_map(|at| pitches.map(|it| place(at, it)));
        for (to, from) in targets.flat_map(|to| sources.map(|from| (to, from))) {
            for extent in [[2, 1, 1], [2, 3, 1], [2, 1, 3], [2, 3, 3]] {
                let (transfer, before) = (Transfer { to, from, extent }, Vec::from_iter(0..200));
                let (written, read) = (bytes(to, extent), bytes(from, extent));
                let overlaps = written.iter().any(|at| read.contains(at));
                assert!(transfer.may_overlap() || !overlaps, "{transfer:?}");
                assert_eq!(transfer.is_in_place(), written == read, "{transfer:?}");

                let (mut expected, mut moved) = (before.clone(), before.clone());
                through_a_buffer(&mut expected, &transfer);
                let base = moved.as_mut_ptr() as u64;
                let [to, from] = [to, from].map(|it| Place { address: base + it.address, ..it });
                // SAFETY: both boxes lie in the vector.
                unsafe { Transfer { to, from, extent }.on_host() };
                assert_eq!(moved, expected, "{transfer:?}");
                for size in [1, 4, 12] {
                    let mut moved = before.clone();
                    for piece in in_safe_order(split(transfer, size)) {
                        through_a_buffer(&mut moved, &piece);
                    }
                    assert_eq!(moved, expected, "{transfer:?} in pieces of {size}");
                }
            }
        }
    }

    #[test]
    fn faces_of_one_array_keep_the_fast_path() {
        for (address, extent) in [(7, [1, 8, 8]), (56, [8, 1, 8]), (448, [8, 8, 1])] {
            let [to, from] = [address, 0].map(|at| place(at, (8, 64)));
            assert!(!Transfer { to, from, extent }.may_overlap(), "{extent:?}");
        }
    }
}
