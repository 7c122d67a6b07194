//! Copies and fills.

use super::memory::{self, Home};
use super::native::{Gpu, NativeStream, Route, Rows};
use super::pieces;
use crate::{Fill, Place, Result, Transfer};

/// The bytes from the start of a box to its end.
fn span(place: Place, [width, rows, slices]: [usize; 3]) -> usize {
    (place.row(rows * slices - 1, rows) - place.address) as usize + width
}

pub fn home(place: Place, extent: [usize; 3]) -> Home {
    memory::home(place.address, span(place, extent))
}

impl Route {
    pub fn of(gpu: &'static dyn Gpu, transfer: &Transfer) -> Self {
        let sides = [transfer.to, transfer.from].map(|place| home(place, transfer.extent));
        let abroad = sides.iter().find_map(|side| side.other_than(gpu));
        let is_closed = || memory::is_closed_between([transfer.to.address, transfer.from.address]);
        if let [Home::Gpu(to), Home::Gpu(from)] = sides
            && to != from
        {
            return match to.reaches(from) && from.reaches(to) && !is_closed() {
                true if [to, from].contains(&gpu) => Self::Peer,
                true => Self::Abroad(from),
                false => Self::Relayed { to, from },
            };
        }
        let mixed = sides.contains(&Home::Mixed);
        if !mixed && !sides.contains(&Home::Pageable) {
            return match abroad {
                Some(owner) => Self::Abroad(owner),
                None if is_closed() => Self::Relayed { to: gpu, from: gpu },
                None => Self::Local,
            };
        }
        match sides.iter().any(|side| matches!(side, Home::Gpu(_))) {
            false => Self::Host,
            true if mixed => Self::Bounced,
            true => abroad.map_or(Self::Pageable, Self::PageableAbroad),
        }
    }
}

/// A box without gaps.
pub fn packed(address: u64, [width, rows, _]: [usize; 3]) -> Place {
    Place { address, row_pitch: width, slice_pitch: width * rows, on_host: true }
}

/// The part of a transfer that starts at a byte, a row and a slice.
fn part(
    Transfer { to, from, .. }: Transfer,
    [x, y, z]: [usize; 3],
    extent: [usize; 3],
) -> Transfer {
    let at = |place: Place| {
        let offset = x + y * place.row_pitch + z * place.slice_pitch;
        Place { address: place.address + offset as u64, ..place }
    };
    Transfer { to: at(to), from: at(from), extent }
}

/// The pieces of a transfer, none larger than `bytes`.
pub fn split(whole: Transfer, bytes: usize) -> impl Iterator<Item = Transfer> {
    let boxes = pieces::of(whole.extent, pieces::largest(whole.extent, bytes, bytes));
    boxes.map(move |(first, extent)| part(whole, first, extent))
}

/// The pieces of a transfer that runs across adjacent mappings, which a driver takes for separate
/// allocations. `None` if it does not.
pub fn cut_at_seams(whole: Transfer) -> Option<Vec<Transfer>> {
    cut(whole, memory::bytes_to_seam)
}

fn cut(whole: Transfer, to_seam: impl Fn(u64) -> Option<usize>) -> Option<Vec<Transfer>> {
    // The slices, or else rows, or else bytes before a seam, and the rest.
    let halves = |it: Transfer| {
        let (place, room) = [it.to, it.from].into_iter().find_map(|place| {
            Some((place, to_seam(place.address).filter(|&room| room < span(place, it.extent))?))
        })?;
        let axis = it.extent.iter().rposition(|&size| size > 1)?;
        let (mut head, mut start, mut tail) = (it.extent, [0; 3], it.extent);
        head[axis] = 1;
        let pitch = [1, place.row_pitch, place.slice_pitch][axis];
        head[axis] += room.saturating_sub(span(place, head)) / pitch;
        (start[axis], tail[axis]) = (head[axis], tail[axis] - head[axis]);
        Some([part(it, start, tail), part(it, [0; 3], head)])
    };
    let (mut pending, mut pieces) = (halves(whole)?.to_vec(), Vec::new());
    while let Some(next) = pending.pop() {
        match halves(next) {
            Some(both) => pending.extend(both),
            None => pieces.push(next),
        }
    }
    Some(pieces)
}

/// Does the host's part of a transfer, and has `on_gpu` do the rest and wait for it.
///
/// # Safety
/// Both sides are valid memory, and no command is using them.
pub unsafe fn in_steps(
    transfer: &Transfer,
    route: Route,
    on_gpu: impl Fn(&Transfer) -> Result<()>,
) -> Result<()> {
    let &Transfer { to, from, extent } = transfer;
    match route {
        // SAFETY: neither side is a GPU's.
        Route::Host => unsafe { transfer.on_host() },
        Route::Bounced => {
            let mut buffer = vec![0u8; extent.iter().product()];
            let between = packed(buffer.as_mut_ptr() as u64, extent);
            for (to, from) in [(between, from), (to, between)] {
                let step = Transfer { to, from, extent };
                match [to, from].map(|place| home(place, extent)).contains(&Home::Mixed) {
                    // SAFETY: one side is the buffer, and the other is the host's.
                    true => unsafe { step.on_host() },
                    false => on_gpu(&step)?,
                }
            }
        }
        _ => on_gpu(transfer)?,
    }
    Ok(())
}

/// The same bytes in fewer, longer rows, where the places have no gaps.
fn merged<const N: usize>(places: &mut [Place; N], extent: [usize; 3]) -> [usize; 3] {
    let [mut width, mut rows, mut slices] = extent;
    if rows == 1 {
        places.iter_mut().for_each(|place| place.row_pitch = place.slice_pitch);
    }
    if places.iter().all(|place| place.slice_pitch == place.row_pitch * rows) {
        (rows, slices) = (rows * slices, 1);
    }
    if places.iter().all(|place| place.row_pitch == width) {
        (width, rows) = (width * rows, 1);
    }
    [width, rows, slices]
}

/// # Safety
/// Both sides stay valid until the stream has run the copy.
pub unsafe fn queue(stream: &dyn NativeStream, transfer: &Transfer, route: Route) -> Result<()> {
    let mut places = [transfer.to, transfer.from];
    let [width, count, slices] = merged(&mut places, transfer.extent);
    let [to_pitch, from_pitch] = places.map(|place| place.row_pitch);
    (0..slices).try_for_each(|slice| {
        let [to, from] = places.map(|place| place.row(slice * count, count));
        // SAFETY: the caller vouches for both boxes.
        unsafe { stream.copy(Rows { to, to_pitch, from, from_pitch, width, count }, route) }
    })
}

/// # Safety
/// The box stays valid until the stream has run the fill.
pub unsafe fn fill(gpu: &'static dyn Gpu, stream: &dyn NativeStream, fill: &Fill) -> Result<()> {
    let (pattern @ [a, b, c, d], mut places) = (fill.pattern, [fill.to]);
    let period = if [a, b] != [c, d] { 4 } else { 1 + usize::from(a != b) };
    let [width, rows, slices] = match fill.extent[0] % period {
        0 => merged(&mut places, fill.extent),
        _ => fill.extent,
    };
    let [first] = places;
    let (start, count) = (first.address, width / period);
    // SAFETY: the caller vouches for the box, which all of these stay in.
    unsafe {
        stream.fill(start, &pattern[..period], count)?;
        for at in count * period..width {
            stream.fill(start + at as u64, &[pattern[at % 4]], 1)?;
        }
        // Drivers have no pitched fill of wider elements, and launch a kernel for each row of bytes.
        // Doubling what is done takes a few copies instead.
        let mut done = [width, 1, 1];
        for (axis, size, pitch) in [(1, rows, first.row_pitch), (2, slices, first.slice_pitch)] {
            while done[axis] < size {
                let to = Place { address: first.address + (done[axis] * pitch) as u64, ..first };
                let mut extent = done;
                extent[axis] = done[axis].min(size - done[axis]);
                let copy = Transfer { to, from: first, extent };
                queue(stream, &copy, Route::of(gpu, &copy))?;
                done[axis] += extent[axis];
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cutting_keeps_every_byte_once_and_crosses_no_seam() {
        const MAPPING: u64 = 16;
        let to_seam = |address| Some((MAPPING - address % MAPPING) as usize);
        let to = Place { address: 13, row_pitch: 7, slice_pitch: 30, on_host: false };
        let from = Place { address: 1001, row_pitch: 5, slice_pitch: 20, on_host: false };
        let pairs = |Transfer { to, from, extent: [width, rows, slices] }| {
            let starts =
                (0..rows * slices).map(move |row| (to.row(row, rows), from.row(row, rows)));
            starts.flat_map(move |(to, from)| (0..width as u64).map(move |x| (to + x, from + x)))
        };
        for extent in [[5, 4, 3], [40, 1, 1], [1, 4, 1], [2, 1, 3]] {
            let whole = Transfer { to, from, extent };
            let pieces = cut(whole, to_seam).unwrap();
            assert!(pieces.iter().flat_map(|it| pairs(*it)).eq(pairs(whole)));
            assert!(pieces.iter().all(|it| cut(*it, to_seam).is_none()));
        }
    }

    #[test]
    fn merging_keeps_the_same_bytes() {
        let bytes = |place: Place, [width, rows, slices]: [usize; 3]| -> Vec<u64> {
            let starts = (0..rows * slices).map(|row| place.row(row, rows));
            starts.flat_map(|start| start..start + width as u64).collect()
        };
        let cases = [
            ([4, 3, 2], (4, 12), [24, 1, 1]),
            ([4, 3, 2], (4, 16), [12, 1, 2]),
            ([4, 3, 2], (5, 15), [4, 6, 1]),
            ([4, 3, 2], (5, 20), [4, 3, 2]),
            ([4, 1, 3], (5, 20), [4, 3, 1]),
            ([4, 1, 1], (0, 0), [4, 1, 1]),
        ];
        for (extent, (row_pitch, slice_pitch), expected) in cases {
            let place = Place { address: 100, row_pitch, slice_pitch, on_host: false };
            let mut places = [place];
            assert_eq!(merged(&mut places, extent), expected);
            assert_eq!(bytes(places[0], expected), bytes(place, extent));
        }
    }
}
