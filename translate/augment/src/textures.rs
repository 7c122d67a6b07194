//! The functions that texture and surface instructions call, compiled from `kernels/texture/`.

use anywarp_ptx::Library;
use anywarp_ptx::ir::{Function, Instruction, Op, Operand, Program};

pub(crate) const SAMPLING: Library = Library {
    text: include_str!("../../../kernels/texture/sample.ptx"),
    functions: &["tex.", "tld4."],
};

pub(crate) const SURFACES: Library = Library {
    text: include_str!("../../../kernels/texture/surface.ptx"),
    functions: &["suld.", "sust.", "sured.", "suq.", "txq.", "istypep."],
};

/// Their first arguments: the sampler's mode or 0, the instruction's form, and the handle.
pub const MODE: usize = 0;
pub const FORM: usize = 1;
const HANDLE: usize = 2;

/// Whether it is one of these functions, which are worth a copy for each mode and form.
pub fn is_built_in(function: &Function) -> bool {
    let name = function.name.strip_prefix("__anywarp_");
    matches!(name, Some("sample" | "fetch" | "widen" | "decode" | "locate" | "store" | "query"))
        && function.params.len() > HANDLE
}

/// The handle, if the instruction samples a texture.
pub(crate) fn sampled(program: &Program, call: &Instruction) -> Option<Operand> {
    let Op::Call(callee) = call.op else { return None };
    let name = &*program.functions[callee as usize].name;
    call.src.get(HANDLE).copied().filter(|_| matches!(name, "__anywarp_sample" | "__anywarp_fetch"))
}
