//! Products of matrices in tiles. Each lane reads the rows and columns that its elements need.

use super::lanes::Lanes;
use super::quad_pairs;
use crate::ir::IntegerOp::{Add, AddSaturate, And, Dot4, Or, Popc, Shl, Shr, Xor};
use crate::ir::MatrixType::{self, *};
use crate::ir::Operand::{self, Imm};
use crate::ir::{FloatMode, FloatOp, FloatType, IntType, Op, Product, ProductMode, Width};

pub fn multiply(lanes: &mut Lanes, product: Product, src: &[Operand]) -> Vec<Operand> {
    if let ProductMode::QuadPairs { a_by_row, b_by_row } = product.mode {
        return quad_pairs::multiply(lanes, product, [a_by_row, !b_by_row], src);
    }
    let [a, b, c] = product.fragments(src);
    let down = usize::from(product.m / 8);
    let depth = a.len() / down;
    let c = lanes.elements(product.c, c);
    let scale = scale_bits(product.a) + scale_bits(product.b);
    let adds_last = product.mode == ProductMode::Saturate || scale > 0;
    let mut accumulator = if adds_last { vec![Imm(0); c.len()] } else { c.clone() };

    let (group, member) = (lanes.lane_bits(2, 3), lanes.lane_bits(0, 2));
    let (row, columns) = (lanes.u32(Shl, group, Imm(2)), lanes.u32(Shl, member, Imm(3)));
    for (step, quarter) in (0..depth).flat_map(|step| (0..4).map(move |quarter| (step, quarter))) {
        for (index, sum) in accumulator.iter_mut().enumerate() {
            let (tile, odd) = (index / 2, index as u64 % 2);
            let holder = lanes.u32(Or, row, Imm(quarter));
            let xs = factors(lanes, product.a, a[step * down + tile % down], holder);
            let holder = lanes.u32(Or, columns, Imm(4 * odd + quarter));
            let ys = factors(lanes, product.b, b[tile / down * depth + step], holder);
            for (x, y) in xs.into_iter().zip(ys) {
                *sum = accumulate(lanes, product, x, y, *sum);
            }
        }
    }

    if adds_last {
        let add = if product.mode == ProductMode::Saturate { AddSaturate } else { Add };
        for (sum, c) in accumulator.iter_mut().zip(c) {
            let exact = lanes.compute(Op::Integer(Shr, IntType::S32), &[*sum, Imm(scale)]);
            *sum = lanes.compute(Op::Integer(add, IntType::S32), &[exact, c]);
        }
    }
    lanes.narrow(product.d, accumulator)
}

/// A signed nibble keeps its sign by standing in the high half of a byte.
fn scale_bits(ty: MatrixType) -> u64 {
    if ty == S4 { 4 } else { 0 }
}

/// The elements of `holder`'s register, as the operands that [`accumulate`] takes.
fn factors(lanes: &mut Lanes, ty: MatrixType, register: Operand, holder: Operand) -> Vec<Operand> {
    if ty == F64 {
        let halves = [0, 32].map(|first| {
            let shifted = lanes.compute(Op::Integer(Shr, IntType::U64), &[register, Imm(first)]);
            let half = lanes.resize(shifted, Width::B64, Width::B32);
            lanes.read(half, holder)
        });
        vec![lanes.join(Width::B32, halves)]
    } else if lanes.style.cheap_reads || matches!(ty, TF32 | E4M3) {
        split(lanes, ty, register).into_iter().map(|it| lanes.read(it, holder)).collect()
    } else {
        let theirs = lanes.read(register, holder);
        split(lanes, ty, theirs)
    }
}

fn split(lanes: &mut Lanes, ty: MatrixType, word: Operand) -> Vec<Operand> {
    let mut nibbles = |shift, mask| {
        let others = lanes.u32(shift, word, Imm(4));
        let in_order = if ty == S4 { [others, word] } else { [word, others] };
        in_order.map(|bytes| lanes.u32(And, bytes, Imm(mask))).into()
    };
    match ty {
        B1 | S8 | U8 => vec![word],
        S4 => nibbles(Shl, 0xf0f0_f0f0),
        U4 => nibbles(Shr, 0x0f0f_0f0f),
        _ => (0..ty.per_register().into()).map(|index| lanes.widen(ty, word, index)).collect(),
    }
}

fn accumulate(
    lanes: &mut Lanes,
    product: Product,
    x: Operand,
    y: Operand,
    sum: Operand,
) -> Operand {
    match product.mode {
        ProductMode::Fused(rounding) => {
            let mode = FloatMode { rounding, ..FloatMode::plain(FloatType::F64) };
            lanes.compute(Op::Float(FloatOp::Fma, mode), &[x, y, sum])
        }
        ProductMode::And | ProductMode::Xor => {
            let bits = lanes.u32(if product.mode == ProductMode::And { And } else { Xor }, x, y);
            let count = lanes.compute(Op::Integer(Popc, IntType::U32), &[bits]);
            lanes.u32(Add, sum, count)
        }
        _ if product.d == S32 => {
            let [signed, b_signed] = [product.a, product.b].map(|ty| matches!(ty, S4 | S8));
            let ty = IntType { width: Width::B32, signed };
            lanes.compute(Op::Integer(Dot4 { b_signed }, ty), &[x, y, sum])
        }
        _ => lanes.f32(FloatOp::Fma, &[x, y, sum]),
    }
}
