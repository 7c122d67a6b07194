//! Sends all failed assertions to one block, as the code for a record is long, and all traps to a
//! report of their causes. Both then exit.

use crate::ir::{Block, Body, ControlOp, FaultOp, Op, Operand, Terminator, Width};
use anywarp_contract::fault;

/// Returns whether there is either. If so, SSA form is left to be rebuilt.
pub fn merge(kernel: &mut Body) -> bool {
    const FAIL: Op = Op::Control(ControlOp::AssertFail);
    let fails = |block: &Block| {
        block.terminator == Terminator::Trap || block.instructions.iter().any(|it| it.op == FAIL)
    };
    let failing: Vec<_> = kernel.ids().filter(|id| fails(&kernel.blocks[id.index()])).collect();
    if failing.is_empty() {
        return false;
    }
    let operands =
        [Width::B64, Width::B64, Width::B32, Width::B64].map(|it| kernel.new_register(it));
    let bits = kernel.new_register(Width::B64);
    let reports =
        [(Op::Fault(FaultOp::Report), &[bits.into()][..]), (FAIL, &operands.map(Operand::Reg))];
    let [trap, assertion] = reports.map(|(op, operands)| {
        let id = kernel.add_block(Block::new(Vec::new(), Terminator::Exit));
        kernel.append_to(id).emit(op, &[], operands);
        id
    });
    for id in failing {
        let instructions = &kernel.blocks[id.index()].instructions;
        let mut target = trap;
        if let Some(index) = instructions.iter().position(|it| it.op == FAIL) {
            let sources = instructions[index].src.clone();
            kernel.split_block(id, index);
            let mut editor = kernel.append_to(id);
            operands.into_iter().zip(sources).for_each(|(reg, value)| editor.assign(reg, value));
            target = assertion;
        } else {
            let mut causes = fault::TRAP;
            kernel.blocks[id.index()].instructions.retain(|instruction| {
                let Op::Fault(FaultOp::Cause(cause)) = instruction.op else { return true };
                causes |= cause.fault_bit();
                false
            });
            kernel.append_to(id).assign(bits, Operand::Imm(causes.into()));
        }
        kernel.blocks[id.index()].terminator = Terminator::Jump(target);
    }
    true
}
