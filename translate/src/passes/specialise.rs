//! Builds a known block shape into the kernel.

use crate::ir::IntegerOp::{Add, And, Div, MulLo, Rem, Shr};
use crate::ir::Operand::{self, Imm};
use crate::ir::{Body, ControlOp, Editor, Op, Special, WARP_SIZE};

/// Replaces block sizes with constants, and thread ids with arithmetic on the warp and the lane.
pub fn block_shape(kernel: &mut Body, block: [u32; 3]) {
    kernel.rewrite(|editor, instruction| {
        let value = match instruction.op {
            Op::Control(ControlOp::Special(Special::BlockSize(axis))) => {
                Imm(block[usize::from(axis)].into())
            }
            Op::Control(ControlOp::Special(Special::ThreadId(axis))) => {
                thread_id(editor, block, axis.into())
            }
            _ => return editor.keep(instruction),
        };
        editor.assign(instruction.dst[0], value);
    });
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
