//! Callees: `fn(block, local memory, warp, the lanes that call, arguments...)`.

use super::entry::Run;
use super::registers::Held;
use super::{Emitter, Input, float_mode};
use crate::cpu::callees::Callee;
use crate::llvm::{Builder, Function, Type, Value};

const CONTEXT: [Type; 4] = [Type::POINTER, Type::POINTER, Type::I32, Type::I32];

fn declare(b: &Builder<'_>, input: &Input<'_>, index: usize, it: &Callee) -> (Function, Vec<Type>) {
    let parameters = it.body.parameters.iter().zip(&it.is_uniform).map(|(&width, &is_uniform)| {
        Type::of(width).with_lanes(if is_uniform { 1 } else { input.lanes })
    });
    let types = Vec::from_iter(CONTEXT.into_iter().chain(parameters));
    (b.function(&format!("callee.{index}"), Type::VOID, &types), types)
}

pub fn callees(b: &Builder<'_>, kernel: &Input<'_>) {
    for (index, callee) in kernel.callees.iter().enumerate() {
        let Some(callee @ Callee { body, analysis, frame, .. }) = callee else { continue };
        let (function, types) = declare(b, kernel, index, callee);
        b.make_internal(function);
        b.flag(function, None, "noinline");
        let params = b.begin(function, &types);
        let [block, local, warp, lanes, ref parameters @ ..] = params[..] else {
            unreachable!("the context comes first")
        };
        // It never waits, so nothing of it lives in the warp's frame.
        let run =
            Run { block, frame: b.undefined(Type::POINTER), local, warp, lanes, alive: lanes };
        let input = Input { kernel: body, analysis, frame, flushes: callee.flushes, ..*kernel };
        let mut emitter = Emitter::new(b, &input, run, parameters);
        emitter.run_through();
        b.ret(None);
    }
}

impl Emitter<'_, '_> {
    pub(super) fn call(&self, index: usize, arguments: &[Held]) {
        let (b, callee) = (self.b, self.input.callees[index].as_ref().expect("it is called"));
        let mut values = vec![self.block, self.local, self.warp, self.mask.bits];
        values.extend(arguments.iter().zip(&callee.is_uniform).map(|(argument, &is_uniform)| {
            if is_uniform { argument.lane(b, 0) } else { argument.vector(b) }
        }));
        let function = declare(b, self.input, index, callee).0;
        let call = |values: &[Value]| _ = b.call(function, values);
        match callee.flushes == self.input.flushes {
            true => call(&values),
            false => {
                float_mode::switched(b, &format!("enter.{index}"), callee.flushes, &values, call)
            }
        }
    }
}
