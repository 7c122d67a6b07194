//! A block's copy of the image, which has its padding and leaves out what no tap meets.
//!
//! Along each side the copy has the window that the block covers, at the common divisor of its moves.
//! Where that is mostly unused, it has a place for each row and depth instead. So with 3 rows and 2 taps,
//! a stride of 4 and a dilation of 1, it has the coordinates 0, 4, 8, 1, 5, 9.

use super::super::lowering::gcd;
use super::super::product::*;
use crate::host::elements::Number;
use crate::host::lines::{Lanes, Lines};
use crate::host::pairs::PairReader;
use crate::host::room::Room;
use crate::host::run::Run;

/// The plain axes that the image has.
const PLAIN: [usize; 3] = [GROUPS, ROWS.start, DEPTH.start];

/// One side of the copy. Its coordinates are `runs` of `length`, each from the lowest.
struct Span {
    lowest: i64,
    length: usize,
    moves: i64,
    runs: usize,
    run_moves: i64,
    /// The places from one row to the next, and from one depth to the next.
    steps: [i64; 2],
}

impl Span {
    fn of(block: &Product, side: usize) -> Self {
        let axes = [ROWS, DEPTH].map(|axes| block.axes[axes.start + 1 + side]);
        let moves = axes.map(|axis| if axis.size > 1 { axis.moves } else { 0 });
        let reach = [0, 1].map(|it| (axes[it].size as i64 - 1) * moves[it]);
        let lowest = block.sides[side].origin + reach[0].min(0) + reach[1].min(0);
        let sizes = moves.map(i64::abs);
        let common = gcd(sizes[0] as usize, sizes[1] as usize).max(1) as i64;
        let length = ((reach[0].abs() + reach[1].abs()) / common + 1) as usize;
        if length <= axes[0].size * axes[1].size {
            let steps = moves.map(|it| it / common);
            return Self { lowest, length, moves: common, runs: 1, run_moves: 0, steps };
        }
        let (length, runs) = (axes[0].size, axes[1].size);
        let steps = [moves[0].signum(), moves[1].signum() * length as i64];
        Self { lowest, length, moves: sizes[0], runs, run_moves: sizes[1], steps }
    }

    fn places(&self) -> usize {
        self.length * self.runs
    }

    /// In the image, or `None` in its padding.
    fn offsets(&self, side: Side) -> Vec<Option<i64>> {
        let starts = (0..self.runs as i64).map(|run| self.lowest + run * self.run_moves);
        let all =
            starts.flat_map(|start| (0..self.length as i64).map(move |at| start + at * self.moves));
        all.map(|at| (0..side.size as i64).contains(&at).then(|| at * side.stride)).collect()
    }
}

/// About how many a block's copy has.
pub fn elements(block: &Product) -> usize {
    let places: usize = (0..3).map(|side| Span::of(block, side).places()).product();
    PLAIN.iter().map(|&axis| block.axes[axis].size).product::<usize>() * places
}

/// Where the axes lead in the copy.
pub struct Staged<T> {
    pub start: *const T,
    pub steps: [i64; AXES],
}

/// With `group_lanes`, the groups are adjacent and have room for so many.
///
/// # Safety
/// The block's image is valid memory, whose sums are `T`s.
pub unsafe fn copy<T: Number>(
    block: &Product,
    group_lanes: Option<usize>,
    pairs: Option<&PairReader>,
    room: &mut Room,
    spare: &mut Vec<T>,
) -> Staged<T> {
    let spans = [0, 1, 2].map(|side| Span::of(block, side));
    let [outer, middle, inner] = [0, 1, 2].map(|side| spans[side].offsets(block.sides[side]));
    let fastest = (0..3).rev().find(|&side| spans[side].places() > 1).unwrap_or(0);
    let step = spans[fastest].moves.wrapping_mul(block.sides[fastest].stride);
    let lines = Lines::new(step, inner).repeated(middle).repeated(outer);
    let places: usize = spans.iter().map(Span::places).product();

    // The copy is channels-last if the image is, so that neither is transposed.
    let mut plain = PLAIN;
    plain.sort_by_key(|&axis| {
        (axis != GROUPS || group_lanes.is_none(), block.distance(axis, IMAGE))
    });
    let [nearest, second, third] = plain.map(|axis| block.axes[axis]);
    let is_nearer = places == 1 || block.distance(plain[0], IMAGE) < step.unsigned_abs();
    let pitch = group_lanes.or(is_nearer.then(|| spread::<T>(nearest.size)));
    let plane = places * pitch.unwrap_or(nearest.size);
    let (mut start, mut steps) = (0, [0; AXES]);
    let plain_steps = [if pitch.is_some() { 1 } else { places }, plane, plane * second.size];
    plain.iter().zip(plain_steps).for_each(|(&axis, step)| steps[axis] = step as i64);
    let mut unit = pitch.unwrap_or(1) as i64;
    for (side, span) in spans.iter().enumerate().rev() {
        for (axes, step) in [ROWS, DEPTH].into_iter().zip(span.steps) {
            let axis = axes.start + 1 + side;
            steps[axis] = step * unit;
            start -= (step * unit).min(0) * (block.axes[axis].size as i64 - 1);
        }
        unit *= span.places() as i64;
    }

    let copy = room.of(plane * second.size * third.size);
    for (index, to) in copy.chunks_mut(plane).enumerate() {
        let (i, j) = ((index % second.size) as i64, (index / second.size) as i64);
        let address = block.address(IMAGE, i * second.steps[IMAGE] + j * third.steps[IMAGE]);
        let first =
            Run { element: block.elements[IMAGE], address, step: nearest.steps[IMAGE], pairs };
        if lines.has_gaps() {
            to.fill(T::default());
        }
        // SAFETY: the caller's promise.
        unsafe {
            match pitch {
                Some(pitch) => lines.read(Lanes { first, count: nearest.size, pitch }, to, spare),
                None => (0..).zip(to.chunks_mut(places)).for_each(|(lane, to)| {
                    lines.read_lane(first.moved(lane * first.step), to);
                }),
            }
        }
    }
    Staged { start: copy.as_ptr().wrapping_offset(start as isize), steps }
}

/// A pitch at which lines do not crowd into a few sets of the cache.
fn spread<T>(lanes: usize) -> usize {
    lanes + if (lanes * size_of::<T>()).is_multiple_of(256) { 64 / size_of::<T>() } else { 0 }
}
