//! A task whose operands both have many lines.
//!
//! For each slice of `k`, the wide operand is packed into panels that stay in the second-level cache.
//! The tall one is then packed a strip at a time, and each strip meets every panel. Meanwhile the
//! larger operand's next part is fetched. Sums become results in the last slice.

use super::ahead::Ahead;
use super::arithmetic::is_safe_from_flushing;
use super::finish::Sums;
use super::pack::Packed;
use super::panels::Panels;
use super::task::{Flushed, MOST_TURNED, Room, TURNING_BYTES, Task};
use super::tile::{Halves, STEP, STRIP_PITCH, Tile};
use crate::Element;
use std::ops::Range;

/// A tall operand with no more lines than this is taken to stay in the cache.
pub const FEW_LINES: usize = 96;
/// Lines of no more bytes than this are packed many strips at a time.
const SHORT_LINE: usize = 256;

/// A task within one slice.
struct Pass<'a> {
    task: &'a Task<'a>,
    panels: Panels,
    strips: *mut u8,
    /// The lines of a strip.
    height: usize,
    words: usize,
    is_first: bool,
    is_last: bool,
    sums_pitch: usize,
    ahead: Ahead,
}

pub unsafe fn run(task: &Task, room: &mut Room) -> Result<(), Flushed> {
    let Task { kernels, wide, tall, depth, .. } = *task;
    let (mut panels, sums_pitch) =
        (Panels::new(kernels, wide.lines, kernels.words(depth)), task.sums_pitch());
    // Sums outlive their strips only if there are more slices.
    let keeps_sums = wide.depth > depth;
    let [strips, start, excess, turning, sums] = room.parts([
        MOST_TURNED * STRIP_PITCH,
        panels.count * panels.bytes,
        panels.excess_bytes(),
        TURNING_BYTES,
        sums_pitch * if keeps_sums { tall.lines + 1 } else { MOST_TURNED },
    ]);
    (panels.start, panels.excess) = (start, excess);
    let height = if panels.width <= kernels.tall_tiles.len() * kernels.lanes { 12 } else { 6 };
    let is_short = kernels.words(depth) * kernels.word <= SHORT_LINE;
    let packed_lines = if tall.is_along && !is_short { height } else { MOST_TURNED };
    let to = Packed { start: strips, pitch: STRIP_PITCH, is_along: true, flip: kernels.flip };
    let is_wide_fetched = tall.lines <= FEW_LINES && wide.lines > tall.lines;
    let (is_first, is_last, ahead, mut first) = (true, false, Ahead::default(), 0);
    let mut pass =
        Pass { task, panels, strips, height, words: 0, is_first, is_last, sums_pitch, ahead };

    while !pass.is_last {
        let (slice, next) = (tall.depths(first, depth), first + depth);
        (pass.words, pass.is_first, pass.is_last) =
            (kernels.words(slice.depth), first == 0, next >= wide.depth);
        let wide_exponent = pass.panels.pack(wide.depths(first, depth), strips);
        if is_wide_fetched {
            pass.ahead = Ahead::new(wide.depths(next, depth), pass.steps(tall.lines));
        }
        for batch in (0..tall.lines).step_by(MOST_TURNED) {
            let sums = if keeps_sums { sums.add(batch * sums_pitch) } else { sums };
            let (mut line, end) = (batch, tall.lines.min(batch + MOST_TURNED));
            while line < end {
                let (some, after) = (slice.lines(line, packed_lines), line + packed_lines);
                if !is_safe_from_flushing([wide_exponent, (kernels.pack)(&some, &to)]) {
                    let stored = if task.is_turned { batch } else { line };
                    return Err(Flushed(if pass.is_last { stored } else { 0 }));
                }
                if !is_wide_fetched {
                    let (first, line) = if after < tall.lines { (first, after) } else { (next, 0) };
                    let coming = tall.depths(first, depth).lines(line, packed_lines);
                    pass.ahead = Ahead::new(coming, pass.steps(some.lines));
                }
                pass.multiply(line..line + some.lines, sums.add((line - batch) * sums_pitch));
                line = after;
            }
            if pass.is_last && task.is_turned {
                let (place, shape) = ([0, batch], [wide.lines, end - batch]);
                task.store(Sums { start: sums, pitch: sums_pitch, place, shape }, turning);
            }
        }
        first = next;
    }
    Ok(())
}

impl Pass<'_> {
    /// How often the tiles of so many lines call [`Ahead::step`], at least.
    #[inline]
    fn steps(&self, lines: usize) -> usize {
        let strips = if self.height == 6 { lines.div_ceil(6) } else { lines.div_ceil(12) };
        strips * self.panels.count * (self.words / STEP)
    }

    /// The lines are those that are packed, and `sums` has a row for each.
    #[inline]
    unsafe fn multiply(&mut self, lines: Range<usize>, sums: *mut u8) {
        let Self { task, ref panels, strips, words, sums_pitch, .. } = *self;
        let (kernels, mut line) = (task.kernels, 0);
        let is_bf16 = task.output.d.element == Element::Bf16;
        // Tiles have an even height, and stale words could be slow subnormals.
        if lines.len() % 2 == 1 {
            strips.add(lines.len() * STRIP_PITCH).write_bytes(0, words * kernels.word);
        }
        while line < lines.len() {
            let left = lines.len() - line;
            let rows = if left >= self.height { self.height } else { left.min(6) };
            for panel in 0..panels.count {
                let (lane, offset) = (panel * panels.width, panel * panels.pitch);
                let place = [lane, lines.start + line];
                let shape = [panels.width.min(task.wide.lines - lane), rows];
                let is_whole = rows % 2 == 0 && kernels.padded(shape[0]) == shape[0];
                let results = task.results(place).filter(|_| is_whole);
                let stores = self.is_last && !task.is_turned && results.is_none();
                let is_narrow = task.direct_bytes == Some(2);
                let halves = results.filter(|_| is_narrow && self.is_last);
                let (sums, sums_pitch) = match results {
                    Some(results) if !is_narrow => results,
                    // Sums that are stored at once can all have one place.
                    _ if stores && self.is_first => (sums, sums_pitch),
                    _ => (sums.add(line * sums_pitch + offset), sums_pitch),
                };
                let tile = Tile {
                    panel: panels.start.add(panel * panels.bytes),
                    panel_pitch: panels.pitch,
                    strip: strips.add(line * STRIP_PITCH),
                    words,
                    sums,
                    sums_pitch,
                    adds: !self.is_first,
                    excess: panels.excess.add(offset),
                    halves: halves.map(|(start, pitch)| Halves { start, pitch, is_bf16 }),
                };
                if stores {
                    task.expect(place, shape);
                }
                kernels.tile(shape)(&tile, &mut self.ahead);
                if stores {
                    let sums = Sums { start: sums, pitch: sums_pitch, place, shape };
                    task.store(sums, std::ptr::null_mut());
                }
            }
            line += rows;
        }
    }
}
