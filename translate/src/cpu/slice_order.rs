//! Keeps the order that lock step gives to a warp's accesses, when the warp runs in slices.
//!
//! In `v = in[t + 1]; ...; out[t] = v`, every lane of a GPU's warp loads before any stores, so it
//! works even if `in` and `out` are one buffer. By CUDA's rules that is a race, but programs rely on
//! it. Any two pointers may be equal, so between a load and a store of global memory, in either
//! order, a slice lets the others catch up.

use super::Analysis;
use crate::ir::cfg::{self, Dominators, Loops};
use crate::ir::{BlockId, Body, Consistency, Instruction, MemoryOp, Op, SchedulingOp, Space};
use crate::passes::{Pass, structure};

/// The kinds of access since the last barrier or yield, as a set: these three bits for global
/// memory, and the next three for shared memory.
type Touched = u8;
const READ: Touched = 1;
const WRITTEN: Touched = 2;
const UPDATED: Touched = 4;
const SHARED_SHIFT: u32 = 3;

/// Each yield is found by a sweep of its own, and costs compile time.
const MAX_YIELDS: usize = 64;

/// The kernel with the yields that its slices need. `None` if one cannot be had cheaply.
pub fn keep_order(kernel: &Body, analysis: &Analysis) -> Option<Body> {
    let mut kernel = kernel.clone();
    kernel.try_run(Pass::SliceOrder, |it| add_yields(it, analysis).ok_or(())).ok()?;
    structure::arrange_waits(&mut kernel);
    Some(kernel)
}

fn add_yields(kernel: &mut Body, analysis: &Analysis) -> Option<()> {
    let predecessors = cfg::predecessors(kernel);
    let (dominators, loops) = (Dominators::new(&predecessors), Loops::new(&predecessors));
    let depth = |id| loops.around(id).count();
    let deepest = kernel.ids().map(depth).max().unwrap_or(0);
    // Only where the whole warp is together do all its slices yield alike.
    let is_together = |id: &BlockId| analysis.flow[id.index()].others.converged();
    for _ in 0..=MAX_YIELDS {
        let Some((id, index, kinds)) = first_conflict(kernel) else { return Some(()) };
        let mut above = std::iter::successors(Some(id), |&id| Some(dominators.parent(id)));
        let home = above.find(is_together)?;
        let instructions = &mut kernel.blocks[home.index()].instructions;
        let index = if home == id { index } else { instructions.len() };
        let is_hot = deepest > 0 && depth(home) == deepest;
        let was_tried = instructions[..index].last().is_some_and(|it| it.op == YIELD);
        if is_hot || was_tried || kinds >> SHARED_SHIFT != 0 {
            return None;
        }
        instructions.insert(index, Instruction::effect(YIELD, &[]));
    }
    None
}

const YIELD: Op = Op::Scheduling(SchedulingOp::YieldToWarps);

/// What an operation does, and the kinds of access that it must keep its order with.
fn access(op: Op) -> (Touched, Touched) {
    let (space, kind) = match op {
        Op::Memory(MemoryOp::Load(it)) if it.consistency != Consistency::ReadOnly => {
            (it.space, READ)
        }
        Op::Memory(MemoryOp::Store(it)) => (it.space, WRITTEN),
        Op::Memory(MemoryOp::Atomic(it)) => (it.space, UPDATED),
        _ => return (0, 0),
    };
    let placed = |kinds: Touched| match space {
        Space::Global => kinds,
        Space::Shared => kinds << SHARED_SHIFT,
        Space::Generic => kinds | kinds << SHARED_SHIFT,
        Space::Local | Space::Const | Space::Param => 0,
    };
    (placed(kind), placed((READ | WRITTEN | UPDATED) & !kind))
}

/// The block and the index of an access that another slice's earlier ones must precede, and those.
fn first_conflict(kernel: &Body) -> Option<(BlockId, usize, Touched)> {
    let mut at_start = vec![0; kernel.blocks.len()];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (id, block) in kernel.ids().zip(&kernel.blocks) {
            let mut touched = at_start[id.index()];
            for (index, instruction) in block.instructions.iter().enumerate() {
                let (own, ordered) = access(instruction.op);
                if touched & ordered != 0 {
                    return Some((id, index, touched & ordered));
                }
                let waits = instruction.op == YIELD || instruction.op.is_barrier();
                touched = if waits { 0 } else { touched | own };
            }
            for next in block.terminator.successors() {
                changed |= touched & !at_start[next.index()] != 0;
                at_start[next.index()] |= touched;
            }
        }
    }
    None
}
