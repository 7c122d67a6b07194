//! Plans an access whose lanes lie close together as whole-vector loads or stores and a shuffle.

use crate::analysis::divergence::shape::Affine;
use std::ops::Range;

const VECTOR_BYTES: i64 = 64;
pub const MAX_WINDOW_BYTES: i64 = 1024;

/// A run of memory that holds all that some neighbouring lanes access.
#[derive(Debug, PartialEq, Eq)]
pub struct Window {
    pub lanes: Range<usize>,
    /// Where it starts, in bytes from the address of the first of `lanes`.
    pub start: i64,
    /// For each element, the mask of the lanes that access it.
    pub users: Vec<u32>,
    /// For each of `lanes`, its first element.
    pub positions: Vec<u32>,
}

impl Window {
    /// No element is accessed twice.
    pub fn is_exclusive(&self) -> bool {
        self.users.iter().all(|lanes| lanes.count_ones() <= 1)
    }

    /// Every element is accessed.
    pub fn is_dense(&self) -> bool {
        !self.users.contains(&0)
    }

    /// Each lane's `count` elements follow those of the lane before.
    pub fn is_in_order(&self, count: u32) -> bool {
        self.positions.iter().copied().eq((0..self.lanes.len() as u32).map(|it| it * count))
    }

    /// Each lane accesses one element, in order.
    pub fn is_plain(&self) -> bool {
        self.users.iter().copied().eq(self.lanes.clone().map(|lane| 1 << lane))
    }
}

/// Covers `count` elements of `size` bytes at each lane's address, if that beats going lane by lane.
pub fn plan(address: &Affine, size: u32, count: u32, lanes: u32) -> Option<Vec<Window>> {
    let all = lanes as usize;
    let (size, count) = (i64::from(size), i64::from(count));
    let window = |first: usize, pieces: usize| {
        let lanes = first..first + all / pieces;
        let distances: Vec<i64> = lanes.clone().map(|lane| address.distance(first, lane)).collect();
        let (start, last) = (*distances.iter().min()?, *distances.iter().max()?);
        if last.checked_sub(start)? > MAX_WINDOW_BYTES - count * size
            || distances.iter().any(|distance| distance % size != 0)
        {
            return None;
        }
        let positions: Vec<u32> =
            distances.iter().map(|distance| ((distance - start) / size) as u32).collect();
        let mut users = vec![0; ((last - start) / size + count) as usize];
        for (lane, &position) in lanes.clone().zip(&positions) {
            users[position as usize..][..count as usize]
                .iter_mut()
                .for_each(|users| *users |= 1 << lane);
        }
        Some(Window { lanes, start, users, positions })
    };
    let vectors = |windows: &Vec<Window>| {
        windows
            .iter()
            .map(|window| (window.users.len() as i64 * size + VECTOR_BYTES - 1) / VECTOR_BYTES)
            .sum::<i64>()
    };
    let plans = [1, 2, 4, 8].into_iter().filter(|&it| it >= address.parts && all / it >= 4);
    let firsts = |pieces| (0..all).step_by(all / pieces);
    let best = plans
        .filter_map(|pieces| firsts(pieces).map(|first| window(first, pieces)).collect())
        .min_by_key(vectors)?;
    let is_in_order = best.iter().all(|it| it.is_in_order(count as u32));
    (is_in_order || vectors(&best) <= i64::from(lanes / 4) * count.min(2)).then_some(best)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Width;

    fn plan_for(offset: impl Fn(u64) -> u64, count: u32) -> Option<Vec<Window>> {
        plan(&Affine::new(Width::B64, 1, 0, |lane| offset(lane as u64)), 4, count, 32)
    }

    #[test]
    fn two_rows_are_two_plain_windows() {
        let windows = plan_for(|lane| lane / 16 * 4096 + lane % 16 * 4, 1).unwrap();
        assert_eq!(
            windows.iter().map(|window| window.lanes.clone()).collect::<Vec<_>>(),
            [0..16, 16..32]
        );
        assert!(windows.iter().all(Window::is_plain));
    }

    #[test]
    fn a_reversed_access_starts_at_its_last_lane() {
        let [window] = &plan_for(|lane| lane.wrapping_neg().wrapping_mul(8), 2).unwrap()[..] else {
            panic!("one window")
        };
        assert_eq!((window.start, window.positions[0], window.users[0]), (-248, 62, 1 << 31));
        assert!(window.is_dense() && window.is_exclusive() && !window.is_plain());
    }

    #[test]
    fn wide_strides_have_no_plan() {
        assert_eq!(plan_for(|lane| lane * 132, 1), None);
        assert_eq!(plan_for(|lane| lane << 59, 1), None);
    }
}
