//! Places the local variables that are left in one frame, at constant offsets.

use super::inline::Inlined;
use crate::ir::{Body, LocalVariable, MemoryOp, Op, Space};
use anywarp_contract::{CompileError, MAX_LOCAL_BYTES};
use rustc_hash::FxHashMap;

pub fn lay_out(kernel: &mut Body, inlined: &Inlined) -> Result<(), CompileError> {
    let owners = &inlined.owners;
    let variables = std::mem::take(&mut kernel.locals);
    let mut offsets = FxHashMap::default();
    let (mut size, mut align, mut line) = (u64::from(inlined.reserved), inlined.align.max(1), 0);
    kernel.rewrite(|editor, instruction| {
        let Op::Memory(MemoryOp::LocalAddress(index)) = instruction.op else {
            return editor.keep(instruction);
        };
        let variable = variables[index as usize];
        let offset = *offsets.entry(owners[index as usize]).or_insert_with(|| {
            let offset = size.next_multiple_of(variable.align.max(1).into());
            (size, align, line) = (
                offset + u64::from(variable.size),
                align.max(variable.align),
                instruction.position.line,
            );
            offset
        });
        editor.emit(
            Op::Memory(MemoryOp::Address(Space::Local, offset as u32)),
            &instruction.dst,
            &[],
        );
    });
    if size > MAX_LOCAL_BYTES.into() {
        return Err(CompileError::Unsupported {
            what: format!(
                "{size} bytes of `.local` memory in one thread (the limit is {MAX_LOCAL_BYTES})"
            ),
            line,
        });
    }
    if size > 0 || !offsets.is_empty() {
        kernel.locals.push(LocalVariable { size: size as u32, align });
    }
    Ok(())
}
