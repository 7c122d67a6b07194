//! The rules that hold after every pass: terminators, phis against predecessors, and types.

use super::Checked;
use crate::ir::{
    Block, BlockId, Body, ControlOp, Instruction, MatrixOp, MemoryOp, Op, Operand, Terminator,
    Width, cfg,
};

pub fn check(kernel: &Body) -> Checked {
    ensure!(!kernel.blocks.is_empty(), "there is no block");
    let each_block = |check: &dyn Fn(BlockId, &Block) -> Checked| {
        let mut blocks = kernel.ids().zip(&kernel.blocks);
        blocks.try_for_each(|(id, it)| check(id, it).map_err(|fault| format!("b{}: {fault}", id.0)))
    };
    each_block(&|_, block| terminator(kernel, block))?;
    let predecessors = cfg::predecessors(kernel);
    each_block(&|id, block| {
        phis(kernel, block, &predecessors[id.index()])?;
        let check = |it| instruction(kernel, it).map_err(|fault| format!("in `{it}`, {fault}"));
        block.instructions.iter().try_for_each(check)
    })
}

fn terminator(kernel: &Body, block: &Block) -> Checked {
    ensure!(block.terminator != Terminator::Return, "it returns, but there is no caller");
    for target in block.terminator.successors() {
        ensure!(target.index() < kernel.blocks.len(), "its target b{} does not exist", target.0);
        ensure!(target.0 != 0, "it jumps to the entry");
    }
    if let Terminator::Branch { condition, if_true, if_false } = block.terminator {
        ensure!(if_true != if_false, "both sides of its branch go to b{}", if_true.0);
        operand(kernel, condition, Width::Pred)?;
    }
    Ok(())
}

/// The predecessors are in increasing order.
fn phis(kernel: &Body, block: &Block, predecessors: &[BlockId]) -> Checked {
    for phi in &block.phis {
        let number = phi.dst.0;
        ensure!(phi.dst.index() < kernel.registers.len(), "%{number} does not exist");
        let mut edges = Vec::from_iter(phi.incoming.iter().map(|&(from, _)| from.0));
        edges.sort_unstable();
        let expected = || predecessors.iter().map(|from| from.0);
        ensure!(
            edges.iter().copied().eq(expected()),
            "the phi %{number} has values from the blocks {edges:?}, but the predecessors are {:?}",
            Vec::from_iter(expected())
        );
        for &(_, value) in &phi.incoming {
            operand(kernel, value, kernel.width(phi.dst))
                .map_err(|fault| format!("in the phi %{number}, {fault}"))?;
        }
    }
    Ok(())
}

fn instruction(kernel: &Body, Instruction { op, dst, src, .. }: &Instruction) -> Checked {
    match *op {
        Op::Memory(MemoryOp::Stack(_))
        | Op::Control(ControlOp::Sleep | ControlOp::ForeignCall | ControlOp::ImageFault { .. }) => {
            return Err("the inliner should have replaced the operation".into());
        }
        Op::Memory(MemoryOp::LocalAddress(index)) => {
            ensure!((index as usize) < kernel.locals.len(), "the local variable does not exist")
        }
        // A target may join two products into a shape that PTX lacks.
        Op::Matrix(MatrixOp::Multiply(_)) => {}
        // The CPU joins accesses too.
        Op::Memory(MemoryOp::Load(access) | MemoryOp::Store(access)) if access.count == 16 => {}
        op => ensure!(
            op.to_ptx().is_none_or(anywarp_ptx::exists),
            "the types and modifiers do not go together"
        ),
    }
    let signature = op.signature();
    ensure!(
        (dst.len(), src.len()) == (signature.dst.len(), signature.src.len()),
        "the operation has {} results and {} operands",
        signature.dst.len(),
        signature.src.len()
    );
    let all = dst.iter().map(|&reg| reg.into()).chain(src.iter().copied());
    let widths = signature.dst.iter().chain(&signature.src);
    all.zip(widths).try_for_each(|(it, &width)| operand(kernel, it, width))
}

fn operand(kernel: &Body, operand: Operand, expected: Width) -> Checked {
    match operand {
        Operand::Reg(reg) => {
            ensure!(reg.index() < kernel.registers.len(), "%{} does not exist", reg.0);
            let found = kernel.width(reg);
            ensure!(found == expected, "%{} is {found:?}, not {expected:?}", reg.0);
        }
        Operand::Imm(bits) => ensure!(bits <= expected.mask(), "{bits:#x} exceeds {expected:?}"),
    }
    Ok(())
}
