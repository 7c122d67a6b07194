//! Lays out a warp's local memory word by word, so that its access to one variable is contiguous.
//!
//! A generic address of local memory is then the same in every lane, as on a GPU, and no longer the
//! place of the data. So where a kernel makes one, each generic access first tests its address:
//!
//! ```text
//! x = load [p]      =>      if p is local: x = load.local [p - base], else: x = load [p]
//! ```

use super::addresses::lane_times;
use crate::ir::IntegerOp::{Add, And, MulLo, Sub};
use crate::ir::Operand::{self, Imm};
use crate::ir::{
    Access, Atomic, Block, Body, ControlOp, ConvertOp, Editor, Instruction, IntType, MemoryOp, Op,
    Space, Terminator, WARP_SIZE, Width,
};

const WORD: u64 = 4;

pub fn has_generic_addresses(kernel: &Body) -> bool {
    kernel.all_instructions().any(|it| it.op == Op::Memory(MemoryOp::ToGeneric(Space::Local)))
}

/// Without callees, inlining leaves generic accesses that are mostly to other memory, and the tests
/// would cost more than they gain. The host's helpers could not follow such an address.
pub fn is_wanted(kernel: &Body) -> bool {
    use ControlOp::{AssertFail, AwaitCopies, Barrier, Special};
    let escapes = has_generic_addresses(kernel);
    let allows = |op| match op {
        Op::Memory(MemoryOp::Atomic(Atomic { space: Space::Local, .. })) => false,
        Op::Control(Special(_) | Barrier(_) | AwaitCopies | AssertFail) => true,
        Op::Control(_) | Op::Memory(MemoryOp::Atomic(Atomic { space: Space::Generic, .. })) => {
            !escapes
        }
        _ => true,
    };
    (!escapes || !kernel.callees.is_empty()) && kernel.all_instructions().all(|it| allows(it.op))
}

/// Leaves SSA form to be rebuilt. Returns whether there was any such access.
pub fn split_generic_accesses(kernel: &mut Body) -> bool {
    let blocks = kernel.blocks.len();
    for id in kernel.ids() {
        for index in (0..kernel.blocks[id.index()].instructions.len()).rev() {
            let generic = kernel.blocks[id.index()].instructions[index].clone();
            let mut local = generic.clone();
            let Op::Memory(MemoryOp::Load(access) | MemoryOp::Store(access)) = &mut local.op else {
                continue;
            };
            if access.space != Space::Generic {
                continue;
            }
            access.space = Space::Local;
            let offset = Imm(std::mem::take(&mut access.offset) as u64);
            let join = Terminator::Jump(kernel.split_block(id, index + 1));
            kernel.blocks[id.index()].instructions.pop();
            let editor = &mut kernel.append_to(id);
            let address = [editor.integer(Add, IntType::U64, generic.src[0], offset)];
            let condition = editor.value(Op::Memory(MemoryOp::IsSpace(Space::Local)), &address);
            let if_true = kernel.add_block(Block::new(Vec::new(), join));
            let editor = &mut kernel.append_to(if_true);
            local.src[0] = editor.value(Op::Memory(MemoryOp::FromGeneric(Space::Local)), &address);
            editor.keep(local);
            let if_false = kernel.add_block(Block::new(vec![generic], join));
            kernel.blocks[id.index()].terminator =
                Terminator::Branch { condition, if_true, if_false };
        }
    }
    kernel.blocks.len() > blocks
}

/// Replaces a local access with one for each word, or part of a word, that it touches.
pub fn access(editor: &mut Editor<'_>, access: Access, instruction: &Instruction) {
    let (width, words) =
        if access.width == Width::B64 { (Width::B32, 2) } else { (access.width, 1) };
    // Whole words differ only in a constant, and so share the arithmetic.
    let is_aligned =
        width == Width::B32 && access.offset % 4 == 0 && access.offset.unsigned_abs() < 1 << 20;
    let piece = |index: usize| {
        let offset = (access.offset.wrapping_add(4 * index as i64)).wrapping_mul(WARP_SIZE.into());
        Access { width, count: 1, offset: if is_aligned { offset } else { 0 }, ..access }
    };
    let address = |editor: &mut Editor<'_>, index: usize| {
        let offset = (access.offset as u32).wrapping_add(index as u32 * width.bytes());
        let byte =
            editor.u32(Add, instruction.src[0], Imm(if is_aligned { 0 } else { offset.into() }));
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
            editor.value(Op::Memory(MemoryOp::Load(piece(index * words + word))), &[address])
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
            editor.emit(
                Op::Memory(MemoryOp::Store(piece(index * words + word))),
                &[],
                &[address, value],
            );
        }
    }
}
