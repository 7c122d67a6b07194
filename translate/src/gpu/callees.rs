//! Callees as functions of LLVM's. Each takes the hardware's pointers, the thread's local memory,
//! and then its arguments.

use super::hardware::Hardware;
use super::{Bases, Emitter, Planned, failures};
use crate::ir::{Body, CallOp};
use crate::llvm::{Builder, Function, Type, Value};
use crate::passes::{self, Pass, ssa};
use smallvec::{SmallVec, smallvec};

/// Sets a callee's options, and makes its hardware from the pointers that it was passed.
pub type Begin<'a> = dyn Fn(Function, &[Value]) -> Box<dyn Hardware + 'a> + 'a;

/// Turns the traps of the kernel's callees into reports. Returns whether there were any.
pub fn merge_failures(kernel: &mut Body) -> bool {
    kernel.callees.iter_mut().fold(false, |any, callee| {
        let fails = callee.run_if(Pass::MergeFailures, failures::merge);
        if fails {
            callee.run(Pass::Ssa, ssa::construct);
            passes::optimise(callee);
        }
        any || fails
    })
}

fn declare(b: &Builder, index: usize, types: &[Type]) -> Function {
    let function = b.function(&format!("callee.{index}"), Type::VOID, types);
    b.flag(function, None, "convergent");
    function
}

impl Planned<'_> {
    pub(super) fn emit_callees(&self, kernel: &Emitter, begin: &Begin) {
        let (b, resume, shared) = (kernel.b, kernel.b.here(), kernel.context.len());
        for (index, body) in self.kernel.callees.iter().enumerate() {
            let parameters = body.parameters.iter().map(|&width| Type::of(width));
            let types = Vec::from_iter(kernel.context.iter().map(|it| it.ty).chain(parameters));
            let function = declare(b, index, &types);
            b.make_internal(function);
            b.flag(function, None, "noinline");
            // Otherwise AMD's back end may leave its stack out of the kernel's size.
            b.flag(function, None, "norecurse");
            let params = b.begin(function, &types);
            let (context, parameters) = params.split_at(shared);
            let (hardware, bases) = (begin(function, context), Bases::default());
            let split = kernel.split.as_ref().map(|it| it.for_callee(body, self.plan.threads));
            Emitter {
                hardware: &*hardware,
                frame: context[shared - 1],
                context,
                parameters,
                bases: &bases,
                split,
                ..kernel.for_body(body)
            }
            .blocks(body);
        }
        b.move_to(resume);
    }
}

impl Emitter<'_, '_> {
    pub(super) fn call(&self, op: CallOp, src: &[Value]) -> SmallVec<[Value; 2]> {
        match op {
            CallOp::Parameter { index, .. } => smallvec![self.parameters[usize::from(index)]],
            CallOp::HandOver { .. } => unreachable!("only the CPU packs threads"),
            CallOp::Call { callee, .. } => {
                let arguments = [self.context, src].concat();
                let types = Vec::from_iter(arguments.iter().map(|it| it.ty));
                self.b.call(declare(self.b, callee as usize, &types), &arguments);
                smallvec![]
            }
        }
    }
}
