//! Puts a kernel into SSA form, by looking each use up backwards (after Braun and others, 2013).
//!
//! A register that is assigned once, where that dominates the use, needs no search. Any other is
//! looked for in the predecessors, and gets a phi where there are several. Phis that turn out to
//! merge one value are removed afterwards.
//!
//! ```text
//! b1: %1 = 5        b2: %1 = 7            b1: %2 = 5        b2: %3 = 7
//!         b3: use %1                 =>   b3: %4 = Phi b1: %2, b2: %3; use %4
//! ```

use crate::ir::cfg::{self, Dominators, Loops, Predecessors};
use crate::ir::{BlockId, Body, Operand, Phi, Reg, Terminator};
use rustc_hash::FxHashMap;

/// Gives each assignment a register of its own. Phis that exist already are kept.
pub fn construct(kernel: &mut Body) {
    kernel.sort();
    Construction::run(kernel, None);
}

/// Makes each value that leaves a loop pass through a phi at the loop's exit.
pub fn close_loops(kernel: &mut Body) {
    let loops = Loops::new(&cfg::predecessors(kernel));
    Construction::run(kernel, Some(&loops));
}

#[derive(Clone, Copy, PartialEq)]
enum Assigned {
    Never,
    Once(BlockId),
    Often,
}

struct Construction<'a> {
    kernel: &'a mut Body,
    predecessors: Predecessors,
    dominators: Dominators,
    closed: Option<&'a Loops>,
    assigned: Vec<Assigned>,
    at_end: FxHashMap<(Reg, BlockId), Operand>,
    at_start: FxHashMap<(Reg, BlockId), Operand>,
    /// New phis that lack their operands: the variable, the block and the phi's register.
    open_phis: Vec<(Reg, BlockId, Reg)>,
}

impl<'a> Construction<'a> {
    fn run(kernel: &'a mut Body, closed: Option<&'a Loops>) {
        let predecessors = cfg::predecessors(kernel);
        let mut assigned = vec![Assigned::Never; kernel.registers.len()];
        for (id, block) in kernel.ids().zip(&kernel.blocks) {
            for reg in block.definitions() {
                let count = &mut assigned[reg.index()];
                *count =
                    if *count == Assigned::Never { Assigned::Once(id) } else { Assigned::Often };
            }
        }
        let dominators = Dominators::new(&predecessors);
        let (at_end, at_start) = Default::default();
        let mut this = Self {
            kernel,
            predecessors,
            dominators,
            closed,
            assigned,
            at_end,
            at_start,
            open_phis: Vec::new(),
        };
        let exposed: Vec<_> = this.kernel.ids().map(|id| this.rename(id)).collect();
        for (id, exposed) in this.kernel.ids().zip(exposed) {
            this.resolve(id, &exposed);
        }
        while let Some((variable, id, dst)) = this.open_phis.pop() {
            let predecessors = this.predecessors[id.index()].clone();
            let incoming = predecessors
                .into_iter()
                .map(|from| (from, this.value_at_end(variable, from)))
                .collect();
            this.kernel.blocks[id.index()].phis.push(Phi { dst, incoming });
        }
        remove_trivial_phis(this.kernel, closed);
    }

    /// Renames within the block, and returns the instruction operands that come from outside it.
    fn rename(&mut self, id: BlockId) -> Vec<(usize, usize)> {
        let mut exposed = Vec::new();
        let Body { blocks, registers, .. } = &mut *self.kernel;
        let block = &mut blocks[id.index()];
        let mut define = |at_end: &mut FxHashMap<_, _>, reg: &mut Reg| {
            let variable = *reg;
            if self.assigned[variable.index()] == Assigned::Often {
                *reg = Reg(registers.len() as u32);
                registers.push(registers[variable.index()]);
            }
            at_end.insert((variable, id), Operand::Reg(*reg));
        };
        block.phis.iter_mut().for_each(|phi| define(&mut self.at_end, &mut phi.dst));
        for (index, instruction) in block.instructions.iter_mut().enumerate() {
            for (position, operand) in instruction.src.iter_mut().enumerate() {
                match operand.reg().map(|reg| self.at_end.get(&(reg, id))) {
                    Some(Some(&value)) => *operand = value,
                    Some(None) => exposed.push((index, position)),
                    None => {}
                }
            }
            instruction.dst.iter_mut().for_each(|reg| define(&mut self.at_end, reg));
        }
        exposed
    }

    fn resolve(&mut self, id: BlockId, exposed: &[(usize, usize)]) {
        for &(index, position) in exposed {
            if let Operand::Reg(variable) =
                self.kernel.blocks[id.index()].instructions[index].src[position]
            {
                self.kernel.blocks[id.index()].instructions[index].src[position] =
                    self.value_at_start(variable, id);
            }
        }
        if let Terminator::Branch { condition: Operand::Reg(variable), if_true, if_false } =
            self.kernel.blocks[id.index()].terminator
        {
            let condition = self.value_at_end(variable, id);
            self.kernel.blocks[id.index()].terminator =
                Terminator::Branch { condition, if_true, if_false };
        }
        let mut phis = std::mem::take(&mut self.kernel.blocks[id.index()].phis);
        for (from, operand) in phis.iter_mut().flat_map(|phi| &mut phi.incoming) {
            if let Operand::Reg(variable) = *operand {
                *operand = self.value_at_end(variable, *from);
            }
        }
        self.kernel.blocks[id.index()].phis = phis;
    }

    fn value_at_end(&mut self, variable: Reg, id: BlockId) -> Operand {
        self.at_end
            .get(&(variable, id))
            .copied()
            .unwrap_or_else(|| self.value_at_start(variable, id))
    }

    fn value_at_start(&mut self, variable: Reg, mut id: BlockId) -> Operand {
        let leaves = |from, to| self.closed.is_some_and(|loops| loops.leaves(from, to));
        let mut passed = Vec::new();
        let value = loop {
            match self.assigned[variable.index()] {
                Assigned::Never => break Operand::Imm(0),
                Assigned::Once(home)
                    if home != id && self.dominators.dominates(home, id) && !leaves(home, id) =>
                {
                    break variable.into();
                }
                _ => {}
            }
            if let Some(&value) = self.at_start.get(&(variable, id)) {
                break value;
            }
            passed.push(id);
            match self.predecessors[id.index()][..] {
                [] => break Operand::Imm(0),
                [only] if !leaves(only, id) => match self.at_end.get(&(variable, only)) {
                    Some(&value) => break value,
                    None => id = only,
                },
                _ => {
                    let dst = self.kernel.new_register(self.kernel.width(variable));
                    self.open_phis.push((variable, id, dst));
                    break dst.into();
                }
            }
        };
        self.at_start.extend(passed.into_iter().map(|id| ((variable, id), value)));
        value
    }
}

/// Registers that stand for other values.
pub struct Aliases(Vec<Option<Operand>>);

impl Aliases {
    pub fn new(kernel: &Body) -> Self {
        Self(vec![None; kernel.registers.len()])
    }

    pub fn set(&mut self, reg: Reg, value: Operand) {
        self.0[reg.index()] = Some(value);
    }

    pub fn resolve(&self, mut operand: Operand) -> Operand {
        while let Some(value) = operand.reg().and_then(|reg| self.0[reg.index()]) {
            operand = value;
        }
        operand
    }

    pub fn apply(&self, kernel: &mut Body) {
        kernel
            .blocks
            .iter_mut()
            .flat_map(|block| block.operands_mut())
            .for_each(|operand| *operand = self.resolve(*operand));
    }
}

/// Removes phis that merge one value, except those that close a loop. Returns whether it did.
pub fn remove_trivial_phis(kernel: &mut Body, closed: Option<&Loops>) -> bool {
    let mut homes = vec![BlockId(0); kernel.registers.len()];
    for (id, block) in kernel.ids().zip(&kernel.blocks) {
        block.definitions().for_each(|reg| homes[reg.index()] = id);
    }
    let mut aliases = Aliases::new(kernel);
    let (mut any, mut changed) = (false, true);
    while std::mem::take(&mut changed) {
        for (id, block) in kernel.ids().zip(&mut kernel.blocks) {
            block.phis.retain(|phi| {
                let only = {
                    let mut values = phi
                        .incoming
                        .iter()
                        .map(|&(_, value)| aliases.resolve(value))
                        .filter(|&value| value != phi.dst.into());
                    let first = values.next().unwrap_or(Operand::Imm(0));
                    values.all(|value| value == first).then_some(first)
                };
                let closes = |value: Operand| {
                    closed
                        .zip(value.reg())
                        .is_some_and(|(loops, reg)| loops.leaves(homes[reg.index()], id))
                };
                let Some(value) = only.filter(|&value| !closes(value)) else { return true };
                aliases.set(phi.dst, value);
                (any, changed) = (true, true);
                false
            });
        }
    }
    aliases.apply(kernel);
    any
}
