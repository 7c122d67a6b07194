//! Removes computations whose results nothing needs.

use crate::ssa::Kernel;
use anywarp_ptx::ir::{ControlOp, Instruction, MatrixOp, MemoryOp, Op, Operand, Reg, WarpOp};

fn has_effects(op: Op) -> bool {
    match op {
        Op::Memory(MemoryOp::Load(access)) => access.consistency.is_strong(),
        Op::Memory(op) => {
            matches!(op, MemoryOp::Store(_) | MemoryOp::Atomic(_) | MemoryOp::Fence(..))
        }
        Op::Control(op) => !matches!(op, ControlOp::Special(_)),
        // Other lanes may be waiting for this one.
        Op::Warp(op) => op != WarpOp::ActiveMask,
        // The warp has met before these.
        Op::Matrix(op) => matches!(op, MatrixOp::Store(_)),
        op => !op.is_arithmetic(),
    }
}

pub fn remove(kernel: &mut Kernel) {
    let mut inputs: Vec<Vec<Operand>> = vec![Vec::new(); kernel.registers.len()];
    let mut work = Vec::new();
    for block in &kernel.blocks {
        work.extend(block.condition());
        for phi in &block.phis {
            inputs[phi.dst.index()].extend(phi.incoming.iter().map(|&(_, value)| value));
        }
        for instruction in &block.instructions {
            if has_effects(instruction.op) {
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
        has_effects(instruction.op) || instruction.dst.iter().any(is_needed)
    };
    for block in &mut kernel.blocks {
        block.phis.retain(|phi| is_needed(&phi.dst));
        block.instructions.retain(stays);
    }
}
