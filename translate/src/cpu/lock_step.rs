//! Keeps the order that lock step gives to a warp's accesses, when the warp runs in slices.
//!
//! In `v = in[t + 1]; ...; out[t] = v`, every lane of a GPU's warp loads before any stores, so it
//! works even if `in` and `out` are one buffer. By CUDA's rules that is a race, but programs rely on
//! it. Any two pointers may be equal, so between a load and a store of global memory, in either
//! order, a slice lets the others catch up.

use super::analysis::Analysis;
use super::flow::TURN;
use crate::passes::structure;
use crate::ssa::Kernel;
use crate::ssa::cfg::{self, Dominators, Loops};
use anywarp_ptx::ir::{BlockId, Consistency, ControlOp, Instruction, MemoryOp, Op, Space};

/// The kinds of access since the last barrier or turn, as a set: these three bits for global
/// memory, and the next three for shared memory.
type Touched = u8;
const READ: Touched = 1;
const WRITTEN: Touched = 2;
const UPDATED: Touched = 4;
const SHARED_SHIFT: u32 = 3;

/// Each turn is found by a sweep of its own, and costs compile time.
const MAX_TURNS: usize = 64;

/// The kernel with the turns that its slices need. `None` if one cannot be had cheaply.
pub fn keep_order(kernel: &Kernel, analysis: &Analysis) -> Option<Kernel> {
    let predecessors = cfg::predecessors(kernel);
    let (dominators, loops) = (Dominators::new(&predecessors), Loops::new(&predecessors));
    let depth = |id| loops.around(id).count();
    let deepest = kernel.ids().map(depth).max().unwrap_or(0);
    // Only where the whole warp is together do all its slices take the same turns.
    let is_together = |id: &BlockId| analysis.flow[id.index()].others.converged();
    let mut kernel = kernel.clone();
    for _ in 0..=MAX_TURNS {
        let Some((id, index, kinds)) = first_conflict(&kernel) else {
            structure::split_at_pauses(&mut kernel);
            return Some(kernel);
        };
        let mut above = std::iter::successors(Some(id), |&id| Some(dominators.parent(id)));
        let home = above.find(is_together)?;
        let instructions = &mut kernel.blocks[home.index()].instructions;
        let index = if home == id { index } else { instructions.len() };
        let is_hot = deepest > 0 && depth(home) == deepest;
        let was_tried = instructions[..index].last().is_some_and(|it| it.op == SLEEP);
        if is_hot || was_tried || kinds >> SHARED_SHIFT != 0 {
            return None;
        }
        let (dst, position) = Default::default();
        instructions
            .insert(index, Instruction { op: SLEEP, dst, src: [TURN][..].into(), position });
    }
    None
}

const SLEEP: Op = Op::Control(ControlOp::Sleep);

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
fn first_conflict(kernel: &Kernel) -> Option<(BlockId, usize, Touched)> {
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
                let pauses = matches!(instruction.op, SLEEP | Op::Control(ControlOp::Barrier(_)));
                touched = if pauses { 0 } else { touched | own };
            }
            for next in block.terminator.successors() {
                changed |= touched & !at_start[next.index()] != 0;
                at_start[next.index()] |= touched;
            }
        }
    }
    None
}
