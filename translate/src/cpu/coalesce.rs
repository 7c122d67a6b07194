//! Lets a loop's phi share its place in the frame with its next value, so that no trip copies it.
//!
//! ```text
//! b1: %sum = Phi b0: 0, b3: %next       stored here, and dead after b2
//! b2: Barrier; %next = %sum + ...       stored over it
//! b3: Barrier; Branch b1, b4
//! ```

use super::Analysis;
use crate::analysis::liveness::Liveness;
use crate::ir::cfg::{self, Dominators};
use crate::ir::{BlockId, Body, Operand, Reg};
use rustc_hash::{FxHashMap, FxHashSet};

/// Maps next values to their phis, among the registers that are `resident` in the frame.
pub fn partners(
    kernel: &Body,
    analysis: &Analysis,
    liveness: &Liveness,
    resident: impl Fn(Reg) -> bool,
) -> FxHashMap<Reg, Reg> {
    let dominators = Dominators::new(&cfg::predecessors(kernel));
    // A store overwrites every lane, also those that wait elsewhere.
    let is_together = |reg| analysis.flow[liveness.home(reg).index()].others.converged();
    let (mut pairs, mut taken) = (Vec::new(), FxHashSet::default());
    for (id, block) in kernel.ids().zip(&kernel.blocks) {
        for phi in &block.phis {
            let carried = phi.incoming.iter().find(|(from, _)| *from >= id);
            let Some(next) = carried.and_then(|(_, value)| value.reg()) else { continue };
            let home = liveness.home(next);
            let suits = |reg| resident(reg) && is_together(reg) && !taken.contains(&reg);
            if home != id && dominators.dominates(id, home) && suits(phi.dst) && suits(next) {
                taken.extend([phi.dst, next]);
                pairs.push((next, phi.dst));
            }
        }
    }

    let successors = |id: BlockId| kernel.blocks[id.index()].terminator.successors();
    let mut homes = Vec::from_iter(pairs.iter().map(|&(next, _)| liveness.home(next)));
    homes.sort_unstable();
    homes.dedup();
    let mut after = Vec::from_iter(homes.iter().flat_map(|&id| successors(id)));
    after.sort_unstable();
    after.dedup();
    let live = liveness.live_into(&after, |reg| taken.contains(&reg));

    let mut partners = FxHashMap::from_iter(pairs);
    for id in homes {
        let block = &kernel.blocks[id.index()];
        let mut needed = FxHashSet::from_iter(block.condition());
        for next in successors(id) {
            let (index, next) =
                (after.partition_point(|&it| it < next), &kernel.blocks[next.index()]);
            needed.extend(live[index].iter().map(|&reg| Operand::from(reg)));
            needed.extend(next.phis.iter().map(|phi| phi.from(id)));
            // A wait takes its operands at the end of the block before it.
            needed.extend(next.instructions.iter().take(1).flat_map(|first| &first.src));
        }
        let mut part = |reg: &Reg, needed: &FxHashSet<Operand>| {
            if partners.get(reg).is_some_and(|&phi| needed.contains(&phi.into())) {
                partners.remove(reg);
            }
        };
        for instruction in block.instructions.iter().rev() {
            instruction.dst.iter().for_each(|reg| part(reg, &needed));
            needed.extend(&instruction.src);
        }
        block.phis.iter().for_each(|phi| part(&phi.dst, &needed));
    }
    partners
}
