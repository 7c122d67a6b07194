//! Which operand goes into the lanes, and how a product is cut into tasks and slices.

use super::blocked::FEW_LINES;
use super::kernels::Kernels;
use super::operand::Operand;
use super::tile::STRIP_BYTES;

/// The words of a slice, and the bytes of the sums, of a thin task.
const THIN_WORDS: usize = 4096;
const THIN_SUMS_BYTES: usize = 32 << 10;
/// The sums that a task keeps from one slice to the next.
const SUMS_BYTES: usize = 1 << 20;
/// A task of fewer cycles is not worth handing to another thread.
pub const LEAST_CYCLES: f64 = 6e3;

#[derive(Clone, Copy)]
pub struct Plan {
    pub is_thin: bool,
    pub is_turned: bool,
    /// The most lines of the wide and of the tall operand in a task.
    pub block: [usize; 2],
    /// The elements of a slice.
    pub depth: usize,
    /// A rough count for one core, and one batch.
    pub cycles: f64,
}

/// The most even parts of at most `limit`, in whole units.
fn evenly(size: usize, limit: usize, unit: usize) -> usize {
    match size <= limit.max(unit) {
        true => size.max(1),
        false => size.div_ceil(size.div_ceil((limit / unit).max(1) * unit)).next_multiple_of(unit),
    }
}

impl Plan {
    pub fn new(kernels: &Kernels, [a, b]: [Operand; 2], cache_bytes: usize) -> Self {
        let plain = Self::with(kernels, [a, b], false, cache_bytes);
        let turned = Self::with(kernels, [b, a], true, cache_bytes);
        if turned.cycles < plain.cycles { turned } else { plain }
    }

    fn with(kernels: &Kernels, [wide, tall]: [Operand; 2], is_turned: bool, cache: usize) -> Self {
        let Kernels { word, group, lanes, .. } = *kernels;
        let words = wide.depth.div_ceil(group);
        let is_thin = tall.lines <= wide.lines
            && match wide.is_along {
                true => tall.lines <= 2 * kernels.along.len() && words >= lanes * tall.lines / 4,
                false => tall.lines <= kernels.across.len(),
            };
        let vectors = [wide, tall].map(|it| it.lines.div_ceil(lanes) as f64);
        let stores = if is_turned { 4.0 * vectors[1] * wide.lines as f64 } else { 0.0 };
        if is_thin {
            let depth = evenly(wide.depth, THIN_WORDS * group, lanes * group);
            let block =
                [evenly(wide.lines, THIN_SUMS_BYTES / word / tall.lines, lanes), tall.lines];
            let cycles = vectors[0] * (words + lanes) as f64 * (tall.lines as f64 / 2.0).max(2.0);
            return Self { is_thin, is_turned, block, depth, cycles: cycles + stores };
        }

        // Panels take half of the cache, or less if the next ones are fetched meanwhile.
        let is_fetched = tall.lines <= FEW_LINES && wide.lines > tall.lines;
        let panels = if is_fetched { cache / 8 } else { cache / 2 };
        let line_bytes = match is_fetched && !wide.is_along && wide.lines > 4 * kernels.width() {
            true => 64 * word,
            false => STRIP_BYTES.min(cache / 512).max(STRIP_BYTES / 2),
        };
        let depth = evenly(wide.depth, line_bytes / word * group, lanes * group);
        let most_wide = (panels / (depth.div_ceil(group) * word)).min(1024);
        let mut block = [evenly(wide.lines, most_wide, kernels.width()), tall.lines];
        if depth < wide.depth {
            block[1] = evenly(tall.lines, SUMS_BYTES / word / block[0], 12);
        }
        let copy = |is_turned: bool| if is_turned { 4.0 } else { 1.5 };
        let each_word = vectors[0].max(1.2) * tall.lines as f64 / 2.0
            + vectors[0] * copy(wide.is_along) * tall.lines.div_ceil(block[1]) as f64
            + vectors[1] * copy(!tall.is_along) * wide.lines.div_ceil(block[0]) as f64;
        let cycles = each_word * words as f64 + 2.0 * vectors[0] * tall.lines as f64 + stores;
        Self { is_thin, is_turned, block, depth, cycles }
    }

    /// The tasks along the wide and the tall operand. `shape` is the result's.
    pub fn counts(&self, shape: [usize; 2]) -> [usize; 2] {
        [0, 1].map(|side| shape[side ^ usize::from(self.is_turned)].div_ceil(self.block[side]))
    }

    /// Large tasks pack the least, so there are only as many more as keep all workers busy.
    pub fn share(&mut self, kernels: &Kernels, shape: [usize; 2], batches: usize, workers: usize) {
        let units =
            if self.is_thin { [kernels.lanes, self.block[1]] } else { [kernels.width(), 12] };
        let mut counts = self.counts(shape);
        loop {
            let tasks = self.counts(shape).into_iter().fold(batches, usize::saturating_mul);
            let idle = (workers - tasks % workers) % workers;
            let is_small = self.cycles * batches as f64 / (tasks + 1) as f64 <= LEAST_CYCLES;
            let room = [0, 1]
                .map(|side| if self.block[side] > units[side] { self.block[side] } else { 0 });
            if 12 * idle <= tasks || is_small || room == [0, 0] {
                return;
            }
            let side = usize::from(room[1] > room[0]);
            let lines = shape[side ^ usize::from(self.is_turned)];
            counts[side] += 1;
            self.block[side] = lines.div_ceil(counts[side]).next_multiple_of(units[side]);
        }
    }
}
