//! Operations across the lanes of a warp.

use super::thread::{State, Thread};
use super::{Fault, Values};
use anywarp_ptx::ir::{Op, Reduction, ShuffleMode, VoteMode, WARP_SIZE, WarpOp};
use smallvec::smallvec;

/// What a shuffle reads from a lane that takes no part. PTX leaves it undefined.
const ABSENT: u64 = 0xdead_beef;

/// The lanes that meet in one operation, each with its first source.
struct Meeting(Vec<(usize, u64)>);

/// The warp operation that a thread waits in, and its member mask.
fn awaited(thread: &Thread) -> Option<(WarpOp, u64)> {
    match thread.instruction()?.op {
        Op::Warp(op) if thread.state == State::Waiting => {
            Some((op, thread.sources().last().copied().unwrap_or(0)))
        }
        _ => None,
    }
}

pub fn check_membership(op: WarpOp, lane: usize, src: &[u64]) -> Result<(), Fault> {
    if op == WarpOp::ActiveMask || src[src.len() - 1] >> lane & 1 == 1 {
        return Ok(());
    }
    Err(Fault::Undefined("the lane is not in its own member mask"))
}

/// Completes each operation whose members have all arrived or exited. They need not be at the
/// same instruction, only at the same operation with the same mask.
pub fn resolve(warp: &mut [Thread]) {
    let mut waits: Vec<_> = warp.iter().map(awaited).collect();
    for first in 0..warp.len() {
        let Some((op, mask)) = waits[first].filter(|wait| wait.0 != WarpOp::ActiveMask) else {
            continue;
        };
        let members =
            (0..warp.len()).filter(|&n| mask >> n & 1 == 1 && warp[n].state != State::Exited);
        if members.clone().all(|lane| waits[lane] == Some((op, mask))) {
            let meeting = Meeting(members.map(|lane| (lane, warp[lane].sources()[0])).collect());
            for &(lane, _) in &meeting.0 {
                let results = meeting.results(op, lane, &warp[lane].sources());
                warp[lane].complete(&results);
                waits[lane] = None;
            }
        }
    }
}

/// Completes one `activemask`. PTX does not say when lanes run together, so this imitates a GPU:
/// the lanes that are furthest behind go on, and may then catch up with the others.
pub fn resolve_active_mask(warp: &mut [Thread]) {
    let asking = |thread: &Thread| matches!(awaited(thread), Some((WarpOp::ActiveMask, _)));
    let paths: Vec<_> = warp.iter().map(|thread| asking(thread).then(|| thread.path())).collect();
    let Some(earliest) = paths.iter().flatten().min() else { return };
    let lanes = (0..warp.len()).filter(|&lane| paths[lane].as_ref() == Some(earliest));
    let mask = lanes.clone().map(|lane| 1 << lane).sum();
    lanes.for_each(|lane| warp[lane].complete(&[mask]));
}

impl Meeting {
    fn results(&self, op: WarpOp, lane: usize, src: &[u64]) -> Values {
        let (everyone, alike) = (self.lanes(|_| true), self.lanes(|value| value == src[0]));
        let ballot = self.lanes(|value| value != 0);
        match op {
            WarpOp::Shuffle(mode) => {
                let source = source_lane(mode, lane as i32, src[1] as i32, src[2] as i32);
                let offer = self.0.iter().find(|offer| offer.0 == source.unwrap_or(lane));
                smallvec![offer.map_or(ABSENT, |offer| offer.1), source.is_some().into()]
            }
            WarpOp::Vote(VoteMode::All) => smallvec![(ballot == everyone).into()],
            WarpOp::Vote(VoteMode::Any) => smallvec![(ballot != 0).into()],
            WarpOp::Vote(VoteMode::Uniform) => smallvec![(alike == everyone).into()],
            WarpOp::Vote(VoteMode::Ballot) => smallvec![ballot],
            WarpOp::MatchAny(_) => smallvec![alike],
            WarpOp::MatchAll(_) if alike == everyone => smallvec![everyone, 1],
            WarpOp::MatchAll(_) => smallvec![0, 0],
            WarpOp::Reduce(reduction) => {
                let values = self.0.iter().map(|offer| offer.1 as u32);
                values.reduce(|a, b| combine(reduction, a, b)).map(u64::from).into_iter().collect()
            }
            WarpOp::Sync => smallvec![],
            WarpOp::ActiveMask => smallvec![everyone],
        }
    }

    fn lanes(&self, wanted: impl Fn(u64) -> bool) -> u64 {
        self.0.iter().filter(|offer| wanted(offer.1)).map(|offer| 1 << offer.0).sum()
    }
}

/// The lane that a shuffle reads, if it is in range.
fn source_lane(mode: ShuffleMode, lane: i32, b: i32, c: i32) -> Option<usize> {
    const LANE_BITS: i32 = WARP_SIZE as i32 - 1;
    let (b, segment_bits) = (b & LANE_BITS, c >> 8 & LANE_BITS);
    let segment_start = lane & segment_bits;
    let bound = segment_start | (c & LANE_BITS & !segment_bits);
    let source = match mode {
        ShuffleMode::Up => lane - b,
        ShuffleMode::Down => lane + b,
        ShuffleMode::Butterfly => lane ^ b,
        ShuffleMode::Index => segment_start | (b & !segment_bits),
    };
    let in_range = if mode == ShuffleMode::Up { source >= bound } else { source <= bound };
    in_range.then_some(source as usize)
}

fn combine(reduction: Reduction, a: u32, b: u32) -> u32 {
    match reduction {
        Reduction::Add => a.wrapping_add(b),
        Reduction::Min { signed: false } => a.min(b),
        Reduction::Max { signed: false } => a.max(b),
        Reduction::Min { signed: true } => (a as i32).min(b as i32) as u32,
        Reduction::Max { signed: true } => (a as i32).max(b as i32) as u32,
        Reduction::And => a & b,
        Reduction::Or => a | b,
        Reduction::Xor => a ^ b,
    }
}
