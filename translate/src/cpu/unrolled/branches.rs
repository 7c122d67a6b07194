//! Sends threads on. A branch on an unknown condition becomes a selection, or an assumption.

use super::Outcome;
use super::graph::{Assumption, Cell};
use super::walk::Walk;
use crate::ir::{BlockId, ConvertOp, Instruction, MemoryOp, Op, Operand, Terminator};

/// Computing both sides of a branch must stay cheap.
const MAX_SIDE: usize = 32;

impl Walk<'_> {
    pub fn terminator(&mut self, id: BlockId) -> Outcome {
        match self.kernel.blocks[id.index()].terminator {
            Terminator::Jump(target) => self.jump(id, target),
            Terminator::Branch { condition, if_true, if_false } => {
                let mut sides = [Vec::new(), Vec::new(), Vec::new()];
                for &thread in &self.threads {
                    let side = match self.cell(condition, thread) {
                        Cell::Constant(bit) => usize::from(bit == 0),
                        _ => 2,
                    };
                    sides[side].push(thread);
                }
                for (threads, target) in
                    sides.into_iter().zip([Some(if_true), Some(if_false), None])
                {
                    self.threads = threads;
                    match target {
                        _ if self.threads.is_empty() => {}
                        Some(target) => self.jump(id, target),
                        None => self.unknown(id, condition, [if_true, if_false])?,
                    }
                }
            }
            Terminator::Return | Terminator::Exit => {}
            Terminator::Trap => return Err("a trap"),
        }
        Ok(())
    }

    fn jump(&mut self, from: BlockId, to: BlockId) {
        let phis = &self.kernel.blocks[to.index()].phis;
        self.arrive(to, phis.iter().map(|phi| self.column(phi.from(from))).collect());
    }

    fn arrive(&mut self, at: BlockId, phis: Vec<Vec<Cell>>) {
        let block = &self.kernel.blocks[at.index()];
        if !block.is_exit() {
            block.phis.iter().zip(phis).for_each(|(phi, column)| self.define(phi.dst, column));
            self.waiting.entry(at).or_default().extend(&self.threads);
        }
    }

    fn unknown(&mut self, id: BlockId, condition: Operand, targets: [BlockId; 2]) -> Outcome {
        let blocks = &self.kernel.blocks;
        let sides = targets.map(|target| {
            let block = &blocks[target.index()];
            let is_harmless = |it: &Instruction| {
                it.op.is_arithmetic() || matches!(it.op, Op::Memory(MemoryOp::Load(_)))
            };
            let is_side = self.predecessors[target.index()].len() == 1
                && block.phis.is_empty()
                && block.instructions.len() <= MAX_SIDE
                && block.instructions.iter().all(is_harmless);
            match block.terminator {
                Terminator::Jump(next) if is_side => (target, next),
                _ => (id, target),
            }
        });
        if sides[0].1 == sides[1].1 {
            return self.both(id, condition, sides.map(|it| it.0), sides[0].1);
        }
        let ends = |it: &BlockId| {
            blocks[it.index()].is_exit() || blocks[it.index()].terminator == Terminator::Trap
        };
        let end = targets.iter().position(ends).filter(|_| self.loops.innermost(id).is_none());
        let end = end.ok_or("a branch on an unknown condition")?;
        for cell in self.column(condition) {
            match cell {
                Cell::Scalar(it, _) if !self.graph.facts[it].is_late => {
                    self.graph.assumptions.insert(Assumption::Is(it, end == 1), (0, 0))
                }
                _ => return Err("an exit on an unknown condition"),
            };
        }
        self.jump(id, targets[1 - end]);
        Ok(())
    }

    /// `sides` are the blocks from which `join` is reached.
    fn both(
        &mut self,
        id: BlockId,
        condition: Operand,
        sides: [BlockId; 2],
        join: BlockId,
    ) -> Outcome {
        for (side, truth) in sides.into_iter().zip([true, false]).filter(|it| it.0 != id) {
            self.side = Some((condition, truth));
            self.instructions(side)?;
        }
        self.side = None;
        let mut phis = Vec::new();
        for phi in &self.kernel.blocks[join.index()].phis {
            let op = Op::Convert(ConvertOp::Select(self.kernel.width(phi.dst)));
            let operands = [phi.from(sides[0]), phi.from(sides[1]), condition];
            let columns = operands.map(|it| self.column(it));
            phis.extend(self.compute(op, &columns, false));
        }
        self.arrive(join, phis);
        Ok(())
    }
}
