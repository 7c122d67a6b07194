//! Spells address computations as plain arithmetic, so that shape analysis can follow them.
//!
//! Afterwards a local address is an offset into the whole warp's local memory, and generic addresses
//! are computed from `SpaceBase`.

use super::interleave;
use crate::ir::IntegerOp::{Add, MulLo, MulWide, Sub};
use crate::ir::Operand::{self, Imm};
use crate::ir::{
    Access, Atomic, Body, ControlOp, Editor, IntType, LocalVariable, MemoryOp, Op, Space, Special,
    Width,
};
use crate::passes::{Pass, ssa};
use anywarp_contract::launch::MAX_VARIABLE_ALIGNMENT;

/// Does so in the callees too. Returns the local memory that each lane has.
pub fn flatten(kernel: &mut Body) -> LocalVariable {
    let frame = kernel.locals.first().copied().unwrap_or(LocalVariable { size: 0, align: 1 });
    // No more is promised of a generic address, and an offset has its alignment anyway.
    let align = frame.align.clamp(16, MAX_VARIABLE_ALIGNMENT);
    let size = frame.size.next_multiple_of(align);
    let interleaved = interleave::is_wanted(kernel);
    let splits = interleaved && interleave::has_generic_addresses(kernel);
    kernel.for_each_body(|body| {
        body.run(Pass::FlatAddresses, |body| {
            if splits && interleave::split_generic_accesses(body) {
                ssa::construct(body);
            }
            rewrite(body, size, interleaved);
        });
    });
    LocalVariable { size, align }
}

fn rewrite(kernel: &mut Body, bytes: u32, interleaved: bool) {
    kernel.rewrite(|editor, mut instruction| {
        let lane_start = |editor: &mut Editor<'_>, space| match space {
            Space::Local if !interleaved => lane_times(editor, bytes.into()),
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
                return interleave::access(editor, access, &instruction);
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
}

pub fn lane_times(editor: &mut Editor<'_>, stride: u64) -> Operand {
    let lane = editor.value(Op::Control(ControlOp::Special(Special::LaneId)), &[]);
    editor.u32(MulLo, lane, Imm(stride))
}
