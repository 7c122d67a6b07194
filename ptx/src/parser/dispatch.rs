//! The function through which all indirect calls of one signature go. A program then grows with the
//! sum of its calls and their possible targets, and not with the product.

use super::builder::Builder;
use crate::Global;
use crate::error::Result;
use crate::ir::*;
use crate::module::link::{FunctionId, Linker};
use crate::syntax::Mark;

#[derive(Clone)]
pub struct Dispatcher {
    /// Of its targets. It takes the pointer after their arguments.
    pub signature: Signature,
    pub targets: Vec<FunctionId>,
    /// The first such call.
    pub statement: Mark,
}

impl Dispatcher {
    /// Compares the pointer with each function that it could be, and traps if it is none.
    pub fn build(&self, linker: &mut Linker<'_>) -> Result<Function> {
        let mut code = Builder::new(self.statement, linker.size);
        let [params, results] = [&self.signature.src[..], &self.signature.dst[..]]
            .map(|widths| Vec::from_iter(widths.iter().map(|&width| code.register(width))));
        let arguments = Vec::from_iter(params.iter().copied().map(Operand::Reg));
        let pointer = code.register(Width::B64);
        let first = code.compute(MemoryOp::GlobalAddress(linker.global(Global::Functions)), &[])?;
        let offset = code.u64(IntegerOp::Sub, pointer.into(), first)?;
        for &id in &self.targets {
            let chosen =
                code.u64(IntegerOp::Compare(Relation::Eq), offset, Operand::Imm(id.offset()))?;
            let otherwise = code.branch(chosen, false);
            let callee = linker.callee(id).expect("a target is defined");
            code.emit(Op::Call(callee), &results, &arguments)?;
            code.terminate(Terminator::Return);
            code.land(otherwise);
        }
        code.emit(ControlOp::ForeignCall, &[], &[])?;
        code.terminate(Terminator::Trap);
        linker.size = code.size()?;
        let params = [params, vec![pointer]].concat();
        Ok(Function { name: Function::DISPATCHER.into(), params, results, ..code.finish() })
    }
}
