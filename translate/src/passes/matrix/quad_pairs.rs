//! `mma.m8n8k4` on f16. Lanes `4 * n` to `4 * n + 3` hold lines 0 to 3 of product `n`, and the
//! lanes 16 further on hold lines 4 to 7.

use super::lanes::Lanes;
use crate::ir::IntegerOp::{And, Or, Shl, Shr};
use crate::ir::Operand::{self, Imm};
use crate::ir::{FloatOp, MatrixType, Product};

/// `whole_lines` says whether a lane holds a whole row of A, and a whole column of B.
pub fn multiply(
    lanes: &mut Lanes,
    product: Product,
    whole_lines: [bool; 2],
    src: &[Operand],
) -> Vec<Operand> {
    let [a, b, c] = product.fragments(src);
    let element = |index: u64| {
        let [row, column] = place(lanes, product.d, index);
        let start = match product.c {
            MatrixType::F16 => fetch(lanes, c, row, row, column),
            _ => c[index as usize],
        };
        (0..4).map(Imm).fold(start, |sum, k| {
            let [x, y] = [(a, row, whole_lines[0]), (b, column, whole_lines[1])].map(
                |(fragment, line, whole)| {
                    let within = lanes.u32(And, line, Imm(3));
                    let (member, index) = if whole { (within, k) } else { (k, within) };
                    fetch(lanes, fragment, line, member, index)
                },
            );
            lanes.f32(FloatOp::Fma, &[x, y, sum])
        })
    };
    let elements = (0..8).map(element).collect();
    lanes.narrow(product.d, elements)
}

/// The row and the column of the lane's element `index` of an accumulator.
fn place(lanes: &mut Lanes, ty: MatrixType, index: u64) -> [Operand; 2] {
    let (member, high) = (lanes.lane_bits(0, 2), lanes.lane_bits(4, 1));
    let high = lanes.u32(Shl, high, Imm(2));
    if ty == MatrixType::F16 {
        return [lanes.u32(Or, high, member), Imm(index)];
    }
    let [odd, right] = [1, 2].map(|bit| lanes.u32(And, member, Imm(bit)));
    let row = lanes.u32(Or, high, odd);
    [lanes.u32(Or, row, Imm(index & 2)), lanes.u32(Or, right, Imm(index & 5))]
}

/// Element `index` of a fragment, from one `member` of the four lanes that hold `line`.
fn fetch(
    lanes: &mut Lanes,
    fragment: &[Operand],
    line: Operand,
    member: Operand,
    index: Operand,
) -> Operand {
    let (which, high) = (lanes.lane_bits(2, 2), lanes.u32(And, line, Imm(4)));
    let (quad, member) = (lanes.u32(Or, which, high), lanes.u32(And, member, Imm(3)));
    let first = lanes.u32(Shl, quad, Imm(2));
    let (holder, register) = (lanes.u32(Or, first, member), lanes.u32(Shr, index, Imm(1)));
    let word = (0..).zip(fragment).fold(Imm(0), |word, (number, &candidate)| {
        let candidate = lanes.read(candidate, holder);
        lanes.choose(register, number, [candidate, word])
    });
    let odd = lanes.u32(And, index, Imm(1));
    let shift = lanes.u32(Shl, odd, Imm(4));
    let half = lanes.u32(Shr, word, shift);
    lanes.widen_half(half)
}
