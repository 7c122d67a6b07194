//! Plans a load whose lanes lie in a known pattern, as a few pieces of memory and one shuffle for
//! each register of the result.
//!
//! All of a register's pieces have one size, the one that costs least. With four lanes to a struct of
//! 34 bytes, and a word for each lane:
//!
//! ```text
//! lanes 0..16 at      2 10 18 26   36 44 52 60   70 78 86 94   104 112 120 128
//! pieces of 64 bytes  [2                     66) [70                       134)
//! ```
//!
//! A piece never reaches past the bytes that the lanes load, but for gaps between them that are too
//! small to hold a page.

use crate::analysis::divergence::shape::{Affine, leader};
use anywarp_contract::{CpuFeatures, CpuLevel};

const MAX_GAP: i64 = 2048;

/// A place in memory: the first lane of a part, and bytes from that lane's address.
pub type Place = (usize, i64);

/// How to fill one register.
#[derive(Debug, PartialEq, Eq)]
pub struct Cover {
    pub piece_bytes: u32,
    pub pieces: Vec<Place>,
    /// The size of the units that the shuffle moves.
    pub unit_bytes: u32,
    /// For each unit of the result, one of the pieces laid end to end.
    pub sources: Vec<u32>,
}

pub fn register_bytes(level: CpuLevel) -> u32 {
    match level {
        CpuLevel::Sse2 => 16,
        CpuLevel::Avx2 => 32,
        CpuLevel::Avx512 => 64,
    }
}

/// Covers `bytes` at each lane's address. The registers hold one lane's bytes after another's.
pub fn plan(address: &Affine, bytes: u32, lanes: u32, features: CpuFeatures) -> Option<Vec<Cover>> {
    let place = |lane| {
        let first = leader(lane, address.parts);
        (first, address.distance(first, lane))
    };
    let places = Vec::from_iter((0..lanes as usize).map(place));
    let register = register_bytes(features.level);
    if bytes > register || places.iter().any(|it| it.1.unsigned_abs() > 1 << 30) {
        return None;
    }
    let mut sorted = places.clone();
    sorted.sort_unstable();
    let close = |a: &Place, b: &Place| a.0 == b.0 && b.1 - a.1 <= MAX_GAP;
    let clusters = Vec::from_iter(sorted.chunk_by(close).map(|it| (it[0], it[it.len() - 1])));
    let cheapest = |places: &[Place]| {
        let sizes = (bytes.ilog2()..=register.ilog2()).map(|it| 1 << it);
        let covers = sizes.filter_map(|size| cover(places, bytes, size, &clusters));
        covers.min_by_key(|it| it.cost(features))
    };
    places.chunks((register / bytes) as usize).map(cheapest).collect()
}

fn cover(
    places: &[Place],
    bytes: u32,
    piece_bytes: u32,
    clusters: &[(Place, Place)],
) -> Option<Cover> {
    let spare = i64::from(piece_bytes - bytes);
    let holds = |piece: &Place, place: &Place| {
        piece.0 == place.0 && (0..=spare).contains(&(place.1 - piece.1))
    };
    let mut sorted = places.to_vec();
    sorted.sort_unstable();
    let mut pieces: Vec<Place> = Vec::new();
    for place in &sorted {
        if !pieces.last().is_some_and(|it| holds(it, place)) {
            let (first, last) = clusters.iter().find(|it| (it.0..=it.1).contains(place))?;
            let start = (place.0, place.1.min(last.1 - spare));
            pieces.push(Some(start).filter(|it| it >= first)?);
        }
    }
    // In the order of the lanes, pieces often need no shuffle.
    pieces.sort_by_cached_key(|piece| places.iter().position(|it| holds(piece, it)));
    let start = |place: &Place| {
        let index = pieces.iter().position(|it| holds(it, place)).expect("it is covered");
        index as u32 * piece_bytes + (place.1 - pieces[index].1) as u32
    };
    let unit_bytes =
        1 << places.iter().map(start).fold(bytes | 8, |all, it| all | it).trailing_zeros();
    let units = |start: u32| start / unit_bytes..(start + bytes) / unit_bytes;
    let sources = places.iter().map(start).flat_map(units).collect();
    Some(Cover { piece_bytes, pieces, unit_bytes, sources })
}

impl Cover {
    /// In half instructions. A wide load often spans two cache lines.
    fn cost(&self, features: CpuFeatures) -> u32 {
        let (pieces, is_wide) = (self.pieces.len() as u32, features.level == CpuLevel::Avx512);
        let registers = (pieces * self.piece_bytes).div_ceil(register_bytes(features.level));
        let shuffles = match is_wide {
            _ if self.sources.iter().copied().eq(0..self.sources.len() as u32) => 0,
            true => 2 * registers.div_ceil(2) - 1,
            false => 2 * registers - 1,
        };
        let is_native = self.unit_bytes >= 4 || is_wide && (self.unit_bytes == 2 || features.vbmi);
        let shuffle = if is_native { 2 } else { 7 };
        pieces * (2 + self.piece_bytes / 32) + 2 * (pieces - registers) + shuffles * shuffle
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Width;

    fn plan_for(offset: impl Fn(u64) -> u64, bytes: u32, level: CpuLevel) -> Vec<Cover> {
        let address = Affine::new(Width::B64, 1, 0, |lane| offset(lane as u64));
        plan(&address, bytes, 32, level.into()).unwrap()
    }

    #[test]
    fn two_loads_hold_four_structs() {
        let covers = plan_for(|lane| lane / 4 * 34 + lane % 4 * 8, 4, CpuLevel::Avx512);
        assert_eq!((covers[0].piece_bytes, &covers[0].pieces[..]), (64, &[(0, 0), (0, 68)][..]));
    }

    #[test]
    fn pieces_give_each_lane_its_bytes_and_stay_between_the_lanes() {
        for (level, bytes) in
            CpuLevel::ALL.into_iter().flat_map(|it| [1, 2, 4, 16].map(|n| (it, n)))
        {
            for (group, stride, step) in
                [(4, 34, 8), (2, 18, 8), (16, 210, 4), (1, 132, 0), (8, 5000, 3)]
            {
                let offset = |lane: u64| lane / group * stride + lane % group * step;
                let mut loaded = Vec::new();
                for cover in plan_for(offset, bytes, level) {
                    let run = |it: &Place| it.1 as u64..it.1 as u64 + u64::from(cover.piece_bytes);
                    let read = Vec::from_iter(cover.pieces.iter().flat_map(run));
                    let is_near = |byte: &u64| (0..32).any(|it| offset(it).abs_diff(*byte) < 2048);
                    assert!(
                        read.iter().all(|it| is_near(it) && *it < offset(31) + u64::from(bytes))
                    );
                    let units = Vec::from_iter(read.chunks(cover.unit_bytes as usize));
                    loaded.extend(cover.sources.iter().flat_map(|&it| units[it as usize]).copied());
                }
                let wanted = (0..32).flat_map(|it| offset(it)..offset(it) + u64::from(bytes));
                assert_eq!(loaded, Vec::from_iter(wanted), "{level:?}, {bytes} bytes, {stride}");
            }
        }
    }
}
