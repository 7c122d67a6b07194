//! Copies between a tensor and a matrix in scratch space, whose lines each have some adjacent lanes.

use super::elements::Number;
use super::run::Run;
use super::transpose::{SIDE, transpose};
use crate::Blend;

/// Where a matrix's lines start in a tensor. Those that are left out are zero.
pub struct Lines {
    /// Of lines that are a `step` apart: the first, how many, and the offset.
    runs: Vec<(usize, usize, i64)>,
    step: i64,
    count: usize,
    present: usize,
}

/// The matrix: the first line's lanes in the tensor, how many those are, and the pitch in scratch space.
#[derive(Clone, Copy)]
pub struct Lanes<'a> {
    pub first: Run<'a>,
    pub count: usize,
    pub pitch: usize,
}

impl Lines {
    pub fn new(step: i64, offsets: impl IntoIterator<Item = Option<i64>>) -> Self {
        Self::adjacent(step, 1).repeated(offsets)
    }

    pub fn adjacent(step: i64, count: usize) -> Self {
        Self { runs: vec![(0, count, 0)], step, count, present: count }
    }

    /// These lines once from each start. `None` leaves them out.
    pub fn repeated(&self, starts: impl IntoIterator<Item = Option<i64>>) -> Self {
        let mut all = Self { runs: Vec::new(), step: self.step, count: 0, present: 0 };
        let mut next = (0, 0);
        for start in starts {
            if let Some(start) = start {
                for &(first, length, offset) in &self.runs {
                    let (first, offset) = (all.count + first, start + offset);
                    match all.runs.last_mut() {
                        Some((_, last, _)) if (first, offset) == next => *last += length,
                        _ => all.runs.push((first, length, offset)),
                    }
                    next = (
                        first + length,
                        offset.wrapping_add(self.step.wrapping_mul(length as i64)),
                    );
                }
                all.present += self.present;
            }
            all.count += self.count;
        }
        all
    }

    pub fn is_one_run(&self) -> bool {
        self.runs.len() == 1
    }

    pub fn has_gaps(&self) -> bool {
        self.present < self.count
    }

    /// Whether the tensor is better walked a line at a time, and not a lane at a time and then transposed.
    fn goes_by_lines(&self, lanes: Lanes) -> bool {
        let run = self.present / self.runs.len().max(1);
        let is_nearer = lanes.first.step.unsigned_abs() < self.step.unsigned_abs();
        let shortest = if lanes.first.pairs.is_some() { SIDE / 2 } else { 2 * SIDE };
        lanes.count > run.min(SIDE) && (is_nearer || run < shortest)
    }

    /// The tensor's own memory and its pitch, if that is a matrix of `T`s with a row for each lane.
    fn as_matrix<T>(&self, Lanes { first, count, .. }: Lanes) -> Option<(*mut [T], usize)> {
        let (&[(0, length, offset)], Ok(pitch)) = (&self.runs[..], usize::try_from(first.step))
        else {
            return None;
        };
        let is_plain = first.element.bytes() == size_of::<T>() && self.step == 1;
        let start = first.moved(offset).address as *mut T;
        (is_plain && length == self.count && pitch >= length).then(|| {
            (std::ptr::slice_from_raw_parts_mut(start, (count - 1) * pitch + length), pitch)
        })
    }

    fn each_line(&self, mut action: impl FnMut(usize, i64)) {
        for &(first, length, offset) in &self.runs {
            (0..length).for_each(|at| action(first + at, offset + at as i64 * self.step));
        }
    }

    /// One lane of the lines that are there.
    ///
    /// # Safety
    /// The tensor has these elements, whose sums are `T`s. That holds for all functions here.
    pub unsafe fn read_lane<T: Number>(&self, lane: Run, to: &mut [T]) {
        for &(first, length, offset) in &self.runs {
            // SAFETY: the caller's promise.
            unsafe {
                Run { step: self.step, ..lane }.moved(offset).read(&mut to[first..][..length])
            };
        }
    }

    /// The lines that are left out must be zero in `to` already.
    pub unsafe fn read<T: Number>(&self, lanes: Lanes, to: &mut [T], spare: &mut Vec<T>) {
        let Lanes { first, count, pitch } = lanes;
        if self.goes_by_lines(lanes) {
            // SAFETY: the caller's promise.
            return self.each_line(|line, at| unsafe {
                first.moved(at).read(&mut to[line * pitch..][..count])
            });
        }
        if let Some((matrix, step)) = self.as_matrix(lanes) {
            // SAFETY: the caller's promise.
            return transpose([count, self.count], (unsafe { &*matrix }, step), (to, pitch));
        }
        if self.has_gaps() {
            spare.clear();
        }
        spare.resize(spare.len().max(SIDE * self.count), T::default());
        for start in (0..count).step_by(SIDE) {
            let some = SIDE.min(count - start);
            for (lane, to) in (start..start + some).zip(spare.chunks_mut(self.count)) {
                // SAFETY: the caller's promise.
                unsafe { self.read_lane(first.moved(lane as i64 * first.step), to) };
            }
            transpose([some, self.count], (spare, self.count), (&mut to[start..], pitch));
        }
    }

    pub unsafe fn write<T: Number>(
        &self,
        lanes: Lanes,
        from: &[T],
        blend: Blend,
        spare: &mut Vec<T>,
    ) {
        let Lanes { first, count, pitch } = lanes;
        if self.goes_by_lines(lanes) {
            // SAFETY: the caller's promise.
            return self.each_line(|line, at| unsafe {
                first.moved(at).write(&from[line * pitch..][..count], blend)
            });
        }
        // With gaps between its rows, the matrix would overlap those of other threads.
        if let Some((matrix, step)) =
            self.as_matrix(lanes).filter(|it| it.1 == self.count && blend == Blend::REPLACE)
        {
            // SAFETY: the caller's promise.
            return transpose([self.count, count], (from, pitch), (unsafe { &mut *matrix }, step));
        }
        spare.resize(spare.len().max(SIDE * self.count), T::default());
        for start in (0..count).step_by(SIDE) {
            let some = SIDE.min(count - start);
            transpose([self.count, some], (&from[start..], pitch), (spare, self.count));
            for (lane, from) in (start..start + some).zip(spare.chunks(self.count)) {
                let lane = Run { step: self.step, ..first.moved(lane as i64 * first.step) };
                for &(line, length, offset) in &self.runs {
                    // SAFETY: the caller's promise.
                    unsafe { lane.moved(offset).write(&from[line..][..length], blend) };
                }
            }
        }
    }
}
