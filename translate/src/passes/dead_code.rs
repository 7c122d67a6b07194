//! Removes computations whose results nothing needs.

use crate::ir::{Body, Instruction, Operand, Reg};

pub fn remove(kernel: &mut Body) {
    let mut inputs: Vec<Vec<Operand>> = vec![Vec::new(); kernel.registers.len()];
    let mut work = Vec::new();
    for block in &kernel.blocks {
        work.extend(block.condition());
        for phi in &block.phis {
            inputs[phi.dst.index()].extend(phi.incoming.iter().map(|&(_, value)| value));
        }
        for instruction in &block.instructions {
            if instruction.op.has_effects() {
                work.extend(&instruction.src);
            } else {
                instruction.dst.iter().for_each(|reg| inputs[reg.index()].extend(&instruction.src));
            }
        }
    }
    let mut needed = vec![false; kernel.registers.len()];
    while let Some(operand) = work.pop() {
        if let Operand::Reg(reg) = operand {
            needed[reg.index()] = true;
            work.append(&mut inputs[reg.index()]);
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
