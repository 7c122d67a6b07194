//! The invariants that depend on the control-flow graph: order, dominance, loops and waits.

use super::{Checked, Invariant};
use crate::analysis::waiting::Wait;
use crate::ir::cfg::{self, Dominators, Loops, Predecessors};
use crate::ir::{BlockId, Body, Operand, Terminator};

/// For a well-formed body.
pub fn check(kernel: &Body) -> Checked {
    let holds = |invariant| kernel.invariants.contains(invariant);
    let predecessors = cfg::predecessors(kernel);
    if holds(Invariant::IsolatedWaits) {
        isolated_waits(kernel, &predecessors)?;
    }
    // Every pass that upsets the order gives up the invariants below as well.
    if !holds(Invariant::Ordered) {
        return Ok(());
    }
    let dominators = ordered(kernel, &predecessors)?;
    if holds(Invariant::SimpleLoops) {
        simple_loops(kernel, &predecessors)?;
    }
    if holds(Invariant::SingleAssignment) {
        let loops = holds(Invariant::ClosedLoops).then(|| Loops::new(&predecessors));
        single_assignment(kernel, &dominators, loops.as_ref())?;
    }
    Ok(())
}

fn ordered(kernel: &Body, predecessors: &Predecessors) -> Result<Dominators, String> {
    for id in kernel.ids().skip(1) {
        let follows = predecessors[id.index()].iter().any(|&from| from < id);
        ensure!(follows, "b{}: it is unreachable, or stands before all its predecessors", id.0);
    }
    let dominators = Dominators::new(predecessors);
    for id in kernel.ids() {
        for &from in predecessors[id.index()].iter().filter(|&&from| from >= id) {
            ensure!(
                dominators.dominates(id, from),
                "b{}: it jumps back to b{}, which does not dominate it",
                from.0,
                id.0
            );
        }
    }
    Ok(dominators)
}

fn simple_loops(kernel: &Body, predecessors: &Predecessors) -> Checked {
    for (id, from) in kernel.ids().zip(predecessors) {
        let is_header = from.iter().any(|&from| from >= id);
        ensure!(
            !is_header || from.len() == 2,
            "b{}: its loop has several entries or latches",
            id.0
        );
    }
    Ok(())
}

fn isolated_waits(kernel: &Body, predecessors: &Predecessors) -> Checked {
    for (id, block) in kernel.ids().zip(&kernel.blocks) {
        let jumps = |from: BlockId| kernel.blocks[from.index()].terminator == Terminator::Jump(id);
        let stands_alone =
            block.phis.is_empty() && matches!(predecessors[id.index()][..], [from] if jumps(from));
        for it in block.instructions.iter().skip(stands_alone.into()) {
            ensure!(Wait::of(it.op).is_none(), "b{}: `{it}` may wait, but is not isolated", id.0);
        }
    }
    Ok(())
}

/// With `closed`, no use may lie outside its definition's loop either.
fn single_assignment(kernel: &Body, dominators: &Dominators, closed: Option<&Loops>) -> Checked {
    // A place is a block, and 0 for its phis or an instruction's number from 1.
    let mut homes = vec![None; kernel.registers.len()];
    for (id, block) in kernel.ids().zip(&kernel.blocks) {
        let results = (1..)
            .zip(&block.instructions)
            .flat_map(|(at, instruction)| instruction.dst.iter().map(move |&reg| (reg, at)));
        for (reg, at) in block.phis.iter().map(|phi| (phi.dst, 0)).chain(results) {
            let is_first = homes[reg.index()].replace((id, at)).is_none();
            ensure!(is_first, "b{}: %{} is defined twice", id.0, reg.0);
        }
    }
    let check_use = |operand: Operand, id: BlockId, at: usize| {
        let Operand::Reg(reg) = operand else { return Ok(()) };
        let fault = match homes[reg.index()] {
            None => "is never defined",
            Some((home, defined)) if home == id && defined >= at => "is used before its definition",
            Some((home, _)) if !dominators.dominates(home, id) => {
                "is used where its definition does not dominate"
            }
            Some((home, _)) if closed.is_some_and(|loops| loops.leaves(home, id)) => {
                "leaves its loop without a phi"
            }
            Some(_) => return Ok(()),
        };
        Err(format!("b{}: %{} {fault}", id.0, reg.0))
    };
    for (id, block) in kernel.ids().zip(&kernel.blocks) {
        for &(from, value) in block.phis.iter().flat_map(|phi| &phi.incoming) {
            check_use(value, from, usize::MAX)?;
        }
        for (at, instruction) in (1..).zip(&block.instructions) {
            instruction.src.iter().try_for_each(|&source| check_use(source, id, at))?;
        }
        block.condition().into_iter().try_for_each(|it| check_use(it, id, usize::MAX))?;
    }
    Ok(())
}
