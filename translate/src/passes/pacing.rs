//! Keeps warps roughly in step where programs rely on it without saying so.
//!
//! A GPU's warps leave a barrier together. So a load right after it beats another warp's store
//! that first waits for a shuffle or for global memory, and a missing second barrier goes unnoticed
//! (two block reductions through one buffer are the usual case). Running each warp from barrier to
//! barrier would lose that race every time. Here a warp yields before such a store:
//!
//! ```text
//! barrier; x = shared[0]; y = shuffle(x); /* yield */ shared[warp] = y
//! ```

use crate::ir::cfg::{self, Dominators};
use crate::ir::{BlockId, Body, ControlOp, Instruction, MemoryOp, Op, Space};

/// What may have happened since the last barrier, as a set. It is empty before the first barrier,
/// and after a yield.
type Stages = u8;
const SYNCHRONISED: Stages = 1;
const LOADED: Stages = 2;
const DELAYED: Stages = 4;

/// What a target makes of the race.
pub struct Pace<'a> {
    /// The instruction that lets the other warps go first.
    pub yields: Instruction,
    /// The blocks in which it may stand.
    pub in_step: &'a dyn Fn(BlockId) -> bool,
    /// Whether a load from global memory counts as a delay, as a warp operation does.
    pub loads_delay: bool,
}

/// Takes an arranged kernel. Returns whether it added any yield, after which that is no longer so.
pub fn add_yields(kernel: &mut Body, pace: &Pace) -> bool {
    let (at_start, at_end) = stages(kernel, pace);
    let dominators = Dominators::new(&cfg::predecessors(kernel));
    let mut places = Vec::new();
    for (id, block) in kernel.ids().zip(&kernel.blocks) {
        let mut stages = at_start[id.index()];
        for (index, instruction) in block.instructions.iter().enumerate() {
            if stages & DELAYED != 0 && writes_shared(instruction.op) {
                // A warp yields as a whole, so that it stays together.
                match std::iter::successors(Some(id), |&id| Some(dominators.parent(id)))
                    .find(|&id| (pace.in_step)(id))
                {
                    Some(above) if above == id => places.push((id, index)),
                    Some(above) if at_end[above.index()] & (LOADED | DELAYED) != 0 => {
                        places.push((above, kernel.blocks[above.index()].instructions.len()))
                    }
                    _ => {}
                }
            }
            stages = after(instruction.op, stages, pace);
        }
    }
    places.sort_unstable();
    places.dedup();
    for &(id, index) in places.iter().rev() {
        kernel.blocks[id.index()].instructions.insert(index, pace.yields.clone());
    }
    !places.is_empty()
}

/// An unoptimised build reaches shared memory through generic addresses.
fn may_be_shared(space: Space) -> bool {
    matches!(space, Space::Shared | Space::Generic)
}

fn writes_shared(op: Op) -> bool {
    matches!(op, Op::Memory(MemoryOp::Store(access)) if may_be_shared(access.space))
}

fn after(op: Op, stages: Stages, pace: &Pace) -> Stages {
    let advance =
        |from: Stages, to: Stages| if stages & from != 0 { stages & !from | to } else { stages };
    match op {
        Op::Control(ControlOp::Barrier(_)) => SYNCHRONISED,
        Op::Memory(MemoryOp::Load(access)) if may_be_shared(access.space) => {
            advance(SYNCHRONISED, LOADED)
        }
        Op::Memory(MemoryOp::Load(access)) if access.space == Space::Global && pace.loads_delay => {
            advance(LOADED, DELAYED)
        }
        Op::Lanes(_) => advance(LOADED, DELAYED),
        _ if writes_shared(op) => stages & !DELAYED,
        _ => stages,
    }
}

/// At the start and at the end of each block.
fn stages(kernel: &Body, pace: &Pace) -> (Vec<Stages>, Vec<Stages>) {
    let (mut at_start, mut at_end) = (vec![0; kernel.blocks.len()], vec![0; kernel.blocks.len()]);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (index, block) in kernel.blocks.iter().enumerate() {
            let stages = block
                .instructions
                .iter()
                .fold(at_start[index], |stages, instruction| after(instruction.op, stages, pace));
            changed |= std::mem::replace(&mut at_end[index], stages) != stages;
            block.terminator.successors().iter().for_each(|next| at_start[next.index()] |= stages);
        }
    }
    (at_start, at_end)
}
