//! Enters and leaves the processor's flush mode. LLVM would move arithmetic across such a change, so
//! the code for each mode is a function of its own.

use super::Emitter;
use crate::ir::Op;
use crate::llvm::{Builder, Function, SUBNORMAL_MODE, Type, Value};
use crate::lower::{self, Native};

/// Values of MXCSR.
const KEEPING: u32 = 0x1F80;
const FLUSHING: u32 = KEEPING | 0x8040;

fn set(b: &Builder<'_>, mode: u32) {
    let word = b.variable(Type::I32);
    b.store(b.i32(mode), word, 4);
    b.intrinsic("x86.sse.ldmxcsr", &[], Type::VOID, &[word]);
}

/// Keeps LLVM from assuming either mode, in the function and in what is outlined from it.
pub fn leave_open(b: &Builder<'_>, function: Function) {
    b.option(function, SUBNORMAL_MODE, "dynamic,dynamic");
}

/// Calls a function of this name that runs `body` in the mode `inside`, and ends in the mode `after`.
fn in_mode(
    b: &Builder<'_>,
    name: &str,
    [inside, after]: [u32; 2],
    result: Type,
    arguments: &[Value],
    body: impl FnOnce(&[Value]) -> Option<Value>,
) -> Value {
    b.call_outlined(&format!("{name}.switch"), result, arguments, |params| {
        b.flag(b.current_function(), None, "noinline");
        set(b, inside);
        let value = b.call_outlined(name, result, params, |params| {
            b.flag(b.current_function(), None, "noinline");
            body(params)
        });
        set(b, after);
        (result != Type::VOID).then_some(value)
    })
}

/// Builds `body` to run in the other mode than its caller.
pub fn switched(
    b: &Builder<'_>,
    name: &str,
    flushes: bool,
    arguments: &[Value],
    body: impl FnOnce(&[Value]),
) {
    let modes = if flushes { [FLUSHING, KEEPING] } else { [KEEPING, FLUSHING] };
    in_mode(b, name, modes, Type::VOID, arguments, |params| {
        body(params);
        None
    });
}

impl Emitter<'_, '_> {
    /// Arithmetic with one result, outside the flush mode.
    pub(super) fn keeping_subnormals(&self, op: Op, operands: &[Value]) -> Value {
        let (b, native) = (self.b, Native { flushes: false, ..self.native });
        let result = Type::of(op.signature().dst[0]).with_lanes(operands[0].ty.lanes);
        let name = format!("{op:?}").replace(|c: char| !c.is_alphanumeric(), "_");
        in_mode(b, &name, [KEEPING, FLUSHING], result, operands, |params| {
            Some(lower::arithmetic(b, &native, op, params)[0])
        })
    }
}
