//! Removes computations whose results nothing needs.

use crate::ir::{Body, Instruction, Operand, Phi, Reg};

#[derive(Clone, Copy)]
enum Definition<'a> {
    Phi(&'a Phi),
    Result(&'a [Operand]),
}

pub fn remove(kernel: &mut Body) {
    let mut definitions = vec![None; kernel.registers.len()];
    let mut work = Vec::new();
    for block in &kernel.blocks {
        work.extend(block.condition());
        block.phis.iter().for_each(|phi| definitions[phi.dst.index()] = Some(Definition::Phi(phi)));
        for instruction in &block.instructions {
            if instruction.op.has_effects() {
                work.extend(&instruction.src);
            } else {
                let definition = Some(Definition::Result(&instruction.src));
                instruction.dst.iter().for_each(|reg| definitions[reg.index()] = definition);
            }
        }
    }
    let mut needed = vec![false; kernel.registers.len()];
    while let Some(operand) = work.pop() {
        let Operand::Reg(reg) = operand else { continue };
        needed[reg.index()] = true;
        match definitions[reg.index()].take() {
            Some(Definition::Phi(phi)) => work.extend(phi.incoming.iter().map(|it| it.1)),
            Some(Definition::Result(operands)) => work.extend(operands),
            None => {}
        }
    }
    let is_needed = |reg: &Reg| needed[reg.index()];
    let stays = |instruction: &Instruction| {
        instruction.op.has_effects() || instruction.dst.iter().any(is_needed)
    };
    for block in &mut kernel.blocks {
        block.phis.retain(|phi| is_needed(&phi.dst));
        block.instructions.retain(stays);
    }
}
