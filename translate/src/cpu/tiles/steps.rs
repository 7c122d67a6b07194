//! How a value changes with each bit of the lane's number.
//!
//! `base + lane / 4 * pitch + lane % 4 * 4` has no shape if the pitch is unknown. But its steps for
//! bits 0 and 1 are 4 and 8, which is enough to see that each four lanes load one row.

use crate::analysis::divergence::shape::{Affine, LANES, leader};
use crate::cpu::Analysis;
use crate::ir::{Body, ConvertOp, Instruction, IntegerOp, Op, Operand, Reg};
use std::array::from_fn;

/// What a lane with the bit holds more than the lane without it, if that is one constant.
pub type Steps = [Option<u64>; 5];

/// For each register that is reached.
pub fn find(kernel: &Body, analysis: &Analysis) -> Vec<Option<Steps>> {
    let registers = (0..kernel.registers.len() as u32).map(Reg);
    let shaped = Vec::from_iter(registers.map(|it| analysis.fact_of(it)?.affine().map(of_shape)));
    let mut all = shaped.clone();
    loop {
        let before = all.clone();
        for (block, flow) in kernel.blocks.iter().zip(&analysis.flow) {
            for phi in block.phis.iter().filter(|it| shaped[it.dst.index()].is_none()) {
                let incoming = phi.incoming.iter().filter_map(|&(_, value)| of(&all, value));
                let known =
                    incoming.chain(all[phi.dst.index()]).chain(flow.mixes.then_some([None; 5]));
                all[phi.dst.index()] =
                    known.reduce(|a, b| from_fn(|n| a[n].filter(|_| a[n] == b[n])));
            }
            for instruction in &block.instructions {
                for dst in instruction.dst.iter().filter(|it| shaped[it.index()].is_none()) {
                    let mask = kernel.width(*dst).mask();
                    all[dst.index()] =
                        Some(from_fn(|bit| Some(step(&all, instruction, bit)? & mask)));
                }
            }
        }
        if all == before {
            return all;
        }
    }
}

fn of(all: &[Option<Steps>], operand: Operand) -> Option<Steps> {
    operand.reg().map_or(Some([Some(0); 5]), |reg| all[reg.index()])
}

fn of_shape(shape: &Affine) -> Steps {
    from_fn(|bit| {
        let step = shape.distance(0, 1 << bit);
        let holds = |lane: usize| {
            let other = lane | 1 << bit;
            leader(lane, shape.parts) == leader(other, shape.parts)
                && shape.distance(lane, other) == step
                && shape.wraps.iter().all(|wrap| wrap.offsets[lane] == wrap.offsets[other])
        };
        let mut without = (0..LANES).filter(|lane| lane & 1 << bit == 0);
        without.all(holds).then_some(step as u64 & shape.width.mask())
    })
}

fn step(
    all: &[Option<Steps>],
    Instruction { op, src, .. }: &Instruction,
    bit: usize,
) -> Option<u64> {
    let step = |operand| of(all, operand)?[bit];
    match (*op, &src[..]) {
        (Op::Integer(IntegerOp::Add, _), &[a, b]) => Some(step(a)?.wrapping_add(step(b)?)),
        (Op::Integer(IntegerOp::Sub, _), &[a, b]) => Some(step(a)?.wrapping_sub(step(b)?)),
        (Op::Integer(IntegerOp::MulLo, _), &[a, Operand::Imm(factor)]) => {
            Some(step(a)?.wrapping_mul(factor))
        }
        (Op::Integer(IntegerOp::Shl, _), &[a, Operand::Imm(shift)]) => {
            Some(step(a)?.unbounded_shl(shift as u32))
        }
        (Op::Convert(ConvertOp::IntToInt { from, to, saturate: false }), &[a])
            if to.width.bits() <= from.width.bits() =>
        {
            step(a)
        }
        _ => (op.is_arithmetic() && src.iter().all(|&it| step(it) == Some(0))).then_some(0),
    }
}
