//! Copies and fills.

use super::memory::{self, Home};
use super::native::{Gpu, NativeStream, Route, Rows};
use super::pieces;
use crate::{Fill, Place, Result, Transfer};

pub fn home(place: Place, [width, rows, slices]: [usize; 3]) -> Home {
    let span = (place.row(rows * slices - 1, rows) - place.address) as usize + width;
    memory::home(place.address, span)
}

impl Route {
    pub fn of(gpu: &'static dyn Gpu, transfer: &Transfer) -> Self {
        let sides = [transfer.to, transfer.from].map(|place| home(place, transfer.extent));
        let abroad = sides.iter().find_map(|side| side.other_than(gpu));
        if let [Home::Gpu(to), Home::Gpu(from)] = sides
            && to != from
            && !([to, from].contains(&gpu) && to.is_peer_of(from))
        {
            return Self::Relayed { to, from };
        }
        let mixed = sides.contains(&Home::Mixed);
        if !mixed && !sides.contains(&Home::Pageable) {
            return abroad.map_or(Self::Local, Self::Abroad);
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

/// The pieces of a transfer, none larger than `bytes`.
pub fn split(transfer: Transfer, bytes: usize) -> impl Iterator<Item = Transfer> {
    let Transfer { to, from, extent } = transfer;
    pieces::of(extent, pieces::largest(extent, bytes, bytes)).map(move |([x, y, z], extent)| {
        let at = |place: Place| {
            let offset = x + y * place.row_pitch + z * place.slice_pitch;
            Place { address: place.address + offset as u64, ..place }
        };
        Transfer { to: at(to), from: at(from), extent }
    })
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
