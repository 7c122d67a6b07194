//! Builds what is known of the block's shape into the kernel.

use crate::ir::IntegerOp::{Add, And, Compare, Div, MulLo, Rem, Shr};
use crate::ir::Operand::{self, Imm};
use crate::ir::{
    Block, BlockId, Body, ControlOp, Editor, Op, Relation, Special, Terminator, WARP_SIZE,
};
use anywarp_contract::Fit;

/// The blocks that code is for, as in a `Request`.
#[derive(Clone, Copy)]
pub struct Blocks {
    pub shape: [u32; 3],
    pub fit: Fit,
}

impl From<[u32; 3]> for Blocks {
    fn from(shape: [u32; 3]) -> Self {
        Self { shape, fit: Fit::Exact }
    }
}

impl Blocks {
    fn size(self, editor: &mut Editor<'_>, axis: u8) -> Operand {
        match self.fit {
            Fit::Exact => Imm(self.shape[usize::from(axis)].into()),
            Fit::Row if axis != 0 => Imm(1),
            _ => editor.value(Op::Control(ControlOp::Special(Special::BlockSize(axis))), &[]),
        }
    }

    fn linear_id(self, editor: &mut Editor<'_>) -> Operand {
        thread_id(editor, [self.shape.iter().product(), 1, 1], 0)
    }

    fn id(self, editor: &mut Editor<'_>, axis: u8) -> Operand {
        match self.fit {
            Fit::Exact => thread_id(editor, self.shape, axis.into()),
            Fit::Row if axis != 0 => Imm(0),
            Fit::Row => self.linear_id(editor),
            Fit::Any => (0..=axis.min(1)).fold(self.linear_id(editor), |id, inner| {
                let size = self.size(editor, inner);
                editor.u32(if inner == axis { Rem } else { Div }, id, size)
            }),
        }
    }
}

/// Replaces known block sizes with constants, and thread ids with arithmetic on the warp and the lane.
pub fn block_shape(body: &mut Body, blocks: Blocks, is_kernel: bool) {
    body.rewrite(|editor, instruction| {
        let value = match instruction.op {
            Op::Control(ControlOp::Special(Special::BlockSize(axis))) => blocks.size(editor, axis),
            Op::Control(ControlOp::Special(Special::ThreadId(axis))) => blocks.id(editor, axis),
            _ => return editor.keep(instruction),
        };
        editor.assign(instruction.dst[0], value);
    });
    if is_kernel && blocks.fit != Fit::Exact {
        end_spare_threads(body, blocks);
    }
}

fn end_spare_threads(kernel: &mut Body, blocks: Blocks) {
    let if_true = kernel.split_block(BlockId(0), 0);
    let if_false = kernel.add_block(Block::new(Vec::new(), Terminator::Exit));
    let editor = &mut kernel.append_to(BlockId(0));
    let [x, y, z] = [0, 1, 2].map(|axis| blocks.size(editor, axis));
    let area = editor.u32(MulLo, x, y);
    let (threads, id) = (editor.u32(MulLo, area, z), blocks.linear_id(editor));
    let condition = editor.u32(Compare(Relation::Lt), id, threads);
    kernel.blocks[0].terminator = Terminator::Branch { condition, if_true, if_false };
}

fn thread_id(editor: &mut Editor<'_>, block: [u32; 3], axis: usize) -> Operand {
    if block[axis] == 1 {
        return Imm(0);
    }
    let mut id = editor.value(Op::Control(ControlOp::Special(Special::LaneId)), &[]);
    let warps = block.iter().product::<u32>().div_ceil(WARP_SIZE);
    if warps > 1 {
        let warp = editor.value(Op::Control(ControlOp::Special(Special::WarpId)), &[]);
        // This changes nothing but what is known of its range.
        let warp = editor.u32(And, warp, Imm((warps.next_power_of_two() - 1).into()));
        let first = editor.u32(MulLo, warp, Imm(WARP_SIZE.into()));
        id = editor.u32(Add, first, id);
    }
    let (id, _) = divide(editor, id, block[..axis].iter().product());
    if block[axis + 1..].iter().all(|&size| size == 1) {
        id
    } else {
        divide(editor, id, block[axis]).1
    }
}

/// Takes out the divisor's power of two first, which keeps the pattern across lanes in sight.
fn divide(editor: &mut Editor<'_>, value: Operand, divisor: u32) -> (Operand, Operand) {
    let twos = divisor.trailing_zeros();
    let odd = Imm((divisor >> twos).into());
    let (high, low) =
        (editor.u32(Shr, value, Imm(twos.into())), editor.u32(And, value, Imm((1 << twos) - 1)));
    let (quotient, left) = (editor.u32(Div, high, odd), editor.u32(Rem, high, odd));
    let left = editor.u32(MulLo, left, Imm(1 << twos));
    (quotient, editor.u32(Add, left, low))
}
