//! Spells address computations as plain arithmetic, so that shape analysis can follow them.
//!
//! Afterwards a local address is an offset into the whole warp's local memory, and generic addresses
//! are computed from `SpaceBase`.

use crate::ir::IntegerOp::{Add, And, MulLo, MulWide, Sub};
use crate::ir::Operand::{self, Imm};
use crate::ir::{
    Access, Atomic, Body, ControlOp, ConvertOp, Editor, Instruction, IntType, LocalVariable,
    MemoryOp, Op, Space, Special, WARP_SIZE, Width,
};
use anywarp_contract::launch::MAX_VARIABLE_ALIGNMENT;

const WORD: u64 = 4;

/// Returns the local memory that each lane has.
pub fn flatten(kernel: &mut Body) -> LocalVariable {
    let frame = kernel.locals.first().copied().unwrap_or(LocalVariable { size: 0, align: 1 });
    // No more is promised of a generic address, and an offset has its alignment anyway.
    let align = frame.align.clamp(16, MAX_VARIABLE_ALIGNMENT);
    let bytes = frame.size.next_multiple_of(align);
    // Interleaving by word makes a warp's access to one variable contiguous, but no generic
    // pointer could follow it.
    let interleaved = !kernel.instructions().any(|instruction| {
        matches!(
            instruction.op,
            Op::Memory(
                MemoryOp::ToGeneric(Space::Local)
                    | MemoryOp::Atomic(Atomic { space: Space::Local, .. })
            )
        )
    });
    kernel.rewrite(|editor, mut instruction| {
        let lane_start = |editor: &mut Editor<'_>, space| match space {
            Space::Local => lane_times(editor, bytes.into()),
            _ => Imm(0),
        };
        let base = |editor: &mut Editor<'_>, space| editor.value(Op::SpaceBase(space), &[]);
        let result = match &mut instruction.op {
            &mut Op::Integer(MulWide, ty) => {
                let wide = ty.width.times(2);
                let [a, b] = [0, 1].map(|index| editor.resize(instruction.src[index], ty, wide));
                editor.integer(MulLo, IntType::unsigned(wide), a, b)
            }
            &mut Op::Memory(MemoryOp::ToGeneric(space)) => {
                let (start, base) = (lane_start(editor, space), base(editor, space));
                let offset = editor.u32(Add, instruction.src[0], start);
                let offset = editor.resize(offset, IntType::S32, Width::B64);
                editor.integer(Add, IntType::U64, base, offset)
            }
            &mut Op::Memory(MemoryOp::FromGeneric(space)) => {
                let (start, base) = (lane_start(editor, space), base(editor, space));
                let offset = editor.integer(Sub, IntType::U64, instruction.src[0], base);
                let offset = editor.resize(offset, IntType::U64, Width::B32);
                editor.u32(Sub, offset, start)
            }
            &mut Op::Memory(MemoryOp::Load(access) | MemoryOp::Store(access))
                if access.space == Space::Local && interleaved =>
            {
                return interleave(editor, access, &instruction);
            }
            Op::Memory(
                MemoryOp::Load(Access { space, offset, .. })
                | MemoryOp::Store(Access { space, offset, .. })
                | MemoryOp::Atomic(Atomic { space, offset, .. }),
            ) if space.address_width() == Width::B32 => {
                let start = lane_start(editor, *space);
                instruction.src[0] = editor.u32(Add, instruction.src[0], start);
                // What is left can be added after widening, without wrapping.
                if !(-(1 << 24)..1 << 24).contains(offset) {
                    instruction.src[0] = editor.u32(
                        Add,
                        instruction.src[0],
                        Imm(u64::from(std::mem::take(offset) as u32)),
                    );
                }
                return editor.keep(instruction);
            }
            _ => return editor.keep(instruction),
        };
        editor.assign(instruction.dst[0], result);
    });
    LocalVariable { size: bytes, align }
}

fn lane_times(editor: &mut Editor<'_>, stride: u64) -> Operand {
    let lane = editor.value(Op::Control(ControlOp::Special(Special::LaneId)), &[]);
    editor.u32(MulLo, lane, Imm(stride))
}

/// Replaces a local access with one for each word, or part of a word, that it touches.
fn interleave(editor: &mut Editor<'_>, access: Access, instruction: &Instruction) {
    let (width, words) =
        if access.width == Width::B64 { (Width::B32, 2) } else { (access.width, 1) };
    let piece = Access { width, count: 1, offset: 0, ..access };
    let address = |editor: &mut Editor<'_>, index: usize| {
        let offset = access.offset as u32;
        let byte = editor.u32(
            Add,
            instruction.src[0],
            Imm(offset.wrapping_add(index as u32 * width.bytes()).into()),
        );
        let within =
            if width == Width::B32 { Imm(0) } else { editor.u32(And, byte, Imm(WORD - 1)) };
        let word = editor.u32(Sub, byte, within);
        let row = editor.u32(MulLo, word, Imm(WARP_SIZE.into()));
        let column = lane_times(editor, WORD);
        let start = editor.u32(Add, row, column);
        editor.u32(Add, start, within)
    };
    for (index, &dst) in instruction.dst.iter().enumerate() {
        let load = |word| {
            let address = address(editor, index * words + word);
            editor.value(Op::Memory(MemoryOp::Load(piece)), &[address])
        };
        match (0..words).map(load).collect::<Vec<_>>()[..] {
            [value] => editor.assign(dst, value),
            ref halves => {
                editor.emit(Op::Convert(ConvertOp::Pack { part: width, count: 2 }), &[dst], halves)
            }
        }
    }
    for (index, &value) in instruction.src[1..].iter().enumerate() {
        let values = match words {
            1 => vec![value],
            _ => editor
                .results(Op::Convert(ConvertOp::Unpack { part: width, count: 2 }), &[value])
                .into_iter()
                .map(Operand::Reg)
                .collect(),
        };
        for (word, value) in values.into_iter().enumerate() {
            let address = address(editor, index * words + word);
            editor.emit(Op::Memory(MemoryOp::Store(piece)), &[], &[address, value]);
        }
    }
}
