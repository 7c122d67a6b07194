//! Unrolls the short loops that make a known number of trips, if their counter shapes an address or
//! a test of the thread's number. Each trip's pattern of lanes is then a constant.

use super::copies;
use crate::ir::cfg::{self, Loops};
use crate::ir::{BlockId, Body, IntegerOp, Op, Operand, Reg, Terminator, fold};
use rustc_hash::FxHashMap;

const MAX_TRIPS: usize = 12;
/// Of instructions, for one loop and for the kernel.
const MAX_UNROLLED: usize = 600;
const MAX_GROWTH: usize = 2000;

/// Peels every trip, and leaves SSA form to be rebuilt and the dead loop to be found.
pub fn unroll(kernel: &mut Body) -> bool {
    let predecessors = cfg::predecessors(kernel);
    let loops = Loops::new(&predecessors);
    let mut bodies = vec![Vec::new(); kernel.blocks.len()];
    kernel.ids().for_each(|id| loops.around(id).for_each(|it| bodies[it.index()].push(id)));
    let (mut room, mut chosen) = (MAX_GROWTH, Vec::new());
    for (header, body) in kernel.ids().zip(&bodies).filter(|it| !it.1.is_empty()) {
        let is_innermost = body.iter().all(|&id| loops.innermost(id) == Some(header));
        let (entries, latches): (Vec<_>, Vec<_>) =
            predecessors[header.index()].iter().partition(|&&it| it < header);
        if let (true, &[entry], &[latch]) = (is_innermost, &entries[..], &latches[..])
            && let Some(trips) = trips(kernel, body, entry, latch)
        {
            let instructions =
                || body.iter().flat_map(|id| &kernel.blocks[id.index()].instructions);
            let growth = instructions().count() * (trips - 1);
            let has_patterns = instructions().any(|it| is_shift_by_counter(it.op, &it.src))
                || instructions().any(|it| matches!(it.op, Op::Lanes(_) | Op::Control(_)));
            if trips == 1 || has_patterns && growth <= room.min(MAX_UNROLLED) {
                room -= growth;
                chosen.push((body, latch, trips));
            }
        }
    }
    for &(body, latch, trips) in &chosen {
        (0..trips).for_each(|_| peel(kernel, body, latch));
    }
    !chosen.is_empty()
}

fn is_shift_by_counter(op: Op, src: &[Operand]) -> bool {
    matches!(op, Op::Integer(IntegerOp::Shl | IntegerOp::Shr, _)) && src[1].reg().is_some()
}

/// Runs the loop on its constants, until the latch leaves it.
fn trips(kernel: &Body, body: &[BlockId], entry: BlockId, latch: BlockId) -> Option<usize> {
    let Terminator::Branch { condition, if_true, .. } = kernel.blocks[latch.index()].terminator
    else {
        return None;
    };
    let (mut known, mut from) = (FxHashMap::<Reg, u64>::default(), entry);
    let value =
        |known: &FxHashMap<_, _>, it: Operand| it.imm().or_else(|| known.get(&it.reg()?).copied());
    for trip in 1..=MAX_TRIPS {
        let phis = kernel.blocks[body[0].index()].phis.iter();
        known = phis.filter_map(|it| Some((it.dst, value(&known, it.from(from))?))).collect();
        for it in body.iter().flat_map(|id| &kernel.blocks[id.index()].instructions) {
            let src: Option<Vec<u64>> = it.src.iter().map(|&it| value(&known, it)).collect();
            if let Some(result) = src.and_then(|src| fold::evaluate(it.op, &src)) {
                known.insert(it.dst[0], result);
            }
        }
        if (value(&known, condition)? != 0) != (if_true == body[0]) {
            return Some(trip);
        }
        from = latch;
    }
    None
}

/// Puts a copy of one trip ahead of the loop.
fn peel(kernel: &mut Body, body: &[BlockId], latch: BlockId) {
    let header = body[0];
    let leads_in = |id: &BlockId| {
        *id != latch && kernel.blocks[id.index()].terminator.successors().contains(&header)
    };
    let entries = Vec::from_iter(kernel.ids().filter(leads_in));
    let first = copies::copy(kernel, body)[&header];
    for index in 0..kernel.blocks[header.index()].phis.len() {
        let incoming = &mut kernel.blocks[header.index()].phis[index].incoming;
        let moved = incoming.extract_if(.., |it| entries.contains(&it.0)).collect();
        kernel.blocks[first.index()].phis[index].incoming = moved;
    }
    for entry in entries {
        kernel.blocks[entry.index()].retarget(|it| if it == header { first } else { it });
    }
}
