//! Turns addresses in shared, local, const and parameter memory into offsets from the space's start.
//!
//! A program's addresses start at [`Program::origin`], while every target counts from 0. So the
//! origin is added where an address is made, and taken off again where it is used:
//!
//! ```text
//! p = Address(Shared, 64)           p = 1088
//! ...                         =>    ...
//! load [q + 4]                      load [(q - 1024) + 4]
//! ```
//!
//! In most kernels nothing can tell where a space starts, as its addresses only ever lead to
//! accesses: none is compared or stored. Such a space starts at 0, which costs nothing.

use crate::ir::IntegerOp::{Add, And, Lookup3, MulLo, Or, Shl, Shr, Sub, Xor};
use crate::ir::Operand::{self, Imm};
use crate::ir::{
    Body, ControlOp, ConvertOp, Editor, Instruction, MatrixOp, MemoryOp, Op, Program, Space,
};
use anywarp_contract::CompileError;
use anywarp_contract::launch::{MAX_PARAM_ALIGNMENT, MAX_VARIABLE_ALIGNMENT};

/// A set, with a bit for each space.
type Spaces = u8;

fn only(space: Space) -> Spaces {
    1 << space as u8
}

/// The space in which an operation's first source is an address.
fn addressed(op: Op) -> Option<Space> {
    match op {
        Op::Memory(MemoryOp::Load(access) | MemoryOp::Store(access)) => Some(access.space),
        Op::Memory(MemoryOp::Atomic(atomic)) => Some(atomic.space),
        Op::Memory(MemoryOp::ToGeneric(space)) | Op::Control(ControlOp::Check { space, .. }) => {
            Some(space)
        }
        Op::Matrix(MatrixOp::Load(_) | MatrixOp::Store(_)) => Some(Space::Shared),
        _ => None,
    }
}

/// Whether an address that this computes is as good from one origin as from another.
fn is_address_arithmetic(op: Op) -> bool {
    use ConvertOp::{IntToInt, Move, Select};
    matches!(
        op,
        Op::Integer(Add | Sub | And | Or | Xor | Lookup3(_) | MulLo | Shl | Shr, _)
            | Op::Convert(Move(_) | Select(_) | IntToInt { saturate: false, .. })
    )
}

/// Needs SSA form. Unless the body `is_whole`, addresses pass between it and others.
pub fn resolve(kernel: &mut Body, program: &Program, is_whole: bool) -> Result<(), CompileError> {
    kernel.instructions().try_for_each(|it| check_alignment(kernel, program, it))?;
    // Const addresses also come from initialisers and from other kernels.
    let observed = if is_whole { observed(kernel) | only(Space::Const) } else { Spaces::MAX };
    let origin = |space| if observed & only(space) != 0 { program.origin(space) } else { 0 };
    let moved = |editor: &mut Editor<'_>, address, by: u32| match by {
        0 => address,
        _ => editor.u32(Add, address, Imm(by.into())),
    };
    kernel.rewrite(|editor, mut instruction| {
        let address = match instruction.op {
            Op::Memory(MemoryOp::Address(space, offset)) => {
                Imm(offset.wrapping_add(origin(space)).into())
            }
            op @ Op::Memory(MemoryOp::FromGeneric(space)) => {
                let offset = editor.value(op, &instruction.src);
                moved(editor, offset, origin(space))
            }
            op => {
                if let Some(back) = addressed(op).map(|space| origin(space).wrapping_neg()) {
                    instruction.src[0] = moved(editor, instruction.src[0], back);
                }
                return editor.keep(instruction);
            }
        };
        editor.assign(instruction.dst[0], address);
    });
    Ok(())
}

/// An offset has any alignment, but a generic address only that of the memory behind it.
fn check_alignment(kernel: &Body, program: &Program, it: &Instruction) -> Result<(), CompileError> {
    let (align, most, kind) = match it.op {
        Op::Memory(MemoryOp::ToGeneric(Space::Shared)) => {
            (program.shared_align, MAX_VARIABLE_ALIGNMENT, "shared variable")
        }
        Op::Memory(MemoryOp::ToGeneric(Space::Local)) => (
            kernel.locals.first().map_or(1, |it| it.align),
            MAX_VARIABLE_ALIGNMENT,
            "local variable",
        ),
        Op::Memory(MemoryOp::ToGeneric(Space::Param)) => {
            (program.param_align, MAX_PARAM_ALIGNMENT, "parameter")
        }
        _ => return Ok(()),
    };
    if align <= most {
        return Ok(());
    }
    let what = format!("a generic address of a {kind} with an alignment over {most}");
    Err(CompileError::Unsupported { what, line: it.position.line })
}

/// The spaces of which some address is used as a number.
fn observed(kernel: &Body) -> Spaces {
    let carried = carried(kernel);
    let spaces = |operand: &Operand| operand.reg().map_or(0, |reg| carried[reg.index()]);
    let uses = kernel.instructions().filter(|it| !is_address_arithmetic(it.op)).flat_map(|it| {
        let own = addressed(it.op).map_or(0, only);
        it.src.iter().enumerate().map(move |(index, source)| match index {
            0 => spaces(source) & !own,
            _ => spaces(source),
        })
    });
    uses.fold(0, |all, spaces| all | spaces)
}

/// For each register, the spaces from whose addresses it may have been computed.
fn carried(kernel: &Body) -> Vec<Spaces> {
    let mut results = vec![Vec::new(); kernel.registers.len()];
    let mut work = Vec::new();
    for block in &kernel.blocks {
        let mut flows = |from: Operand, to| from.reg().map(|reg| results[reg.index()].push(to));
        for phi in &block.phis {
            phi.incoming.iter().for_each(|&(_, value)| _ = flows(value, phi.dst));
        }
        for Instruction { op, dst, src, .. } in &block.instructions {
            if let Op::Memory(MemoryOp::Address(space, _) | MemoryOp::FromGeneric(space)) = *op {
                work.push((dst[0], only(space)));
            } else if is_address_arithmetic(*op) {
                src.iter().for_each(|&source| _ = flows(source, dst[0]));
            }
        }
    }
    let mut carried = vec![0; kernel.registers.len()];
    while let Some((reg, space)) = work.pop() {
        if carried[reg.index()] & space == 0 {
            carried[reg.index()] |= space;
            work.extend(results[reg.index()].iter().map(|&result| (result, space)));
        }
    }
    carried
}
