//! Moves constants from an index into the offset of the access that it addresses.
//!
//! A 32-bit index may wrap, so nvcc widens each of `i`, `i + 256`, `i + 512`... by itself. With the
//! block's shape built in, the bits that those constants set are often known to be clear in `i`.
//! Then nothing carries, and one address serves them all.

use crate::ir::IntegerOp::{Add, And, MulLo, MulWide, Or, Shl, Shr};
use crate::ir::Operand::{self, Imm};
use crate::ir::{Body, ControlOp, ConvertOp, Instruction, MemoryOp, Op, Special, WARP_SIZE, Width};
use rustc_hash::FxHashMap;

/// Every target's instructions or address arithmetic take offsets of this size.
const MAX_OFFSET: u64 = 1 << 23;

/// Needs the blocks in reverse postorder, and leaves repeated and dead code.
pub fn fold(kernel: &mut Body) {
    let mut possible: Vec<u64> = kernel.registers.iter().map(|width| width.mask()).collect();
    // A register as the sum of another value and a constant, at the register's width.
    let mut sums = FxHashMap::<Operand, (Operand, u64)>::default();
    kernel.rewrite(|editor, mut instruction| {
        let split = |operand| sums.get(&operand).copied();
        if let Op::Memory(MemoryOp::Load(access) | MemoryOp::Store(access)) = &mut instruction.op
            && access.space.address_width() == Width::B64
            && let Some((rest, constant)) = split(instruction.src[0])
            && constant < MAX_OFFSET
            && access.offset.unsigned_abs() < MAX_OFFSET
        {
            (instruction.src[0], access.offset) = (rest, access.offset + constant as i64);
        }
        let Instruction { op, ref src, ref dst, .. } = instruction;
        let bits_of = |operand| match operand {
            Operand::Reg(reg) => possible[reg.index()],
            Imm(bits) => bits,
        };
        let uncarried = |operand| {
            split(operand)
                .filter(|&(rest, constant)| bits_of(rest) & constant == 0 && constant < 1 << 31)
        };
        let sum = match (op, &src[..]) {
            (Op::Integer(Add, ty), &[a, Imm(b)]) if ty.width == Width::B32 => {
                let (rest, constant) = split(a).unwrap_or((a, 0));
                Some((rest, (constant + b) & ty.width.mask()))
            }
            (Op::Integer(MulWide, ty), &[a, Imm(b)]) if ty.width == Width::B32 && b < 1 << 31 => {
                uncarried(a).map(|(rest, it)| (editor.value(op, &[rest, Imm(b)]), it * b))
            }
            (Op::Convert(ConvertOp::IntToInt { from, to, saturate: false }), &[a])
                if (from.width, to.width) == (Width::B32, Width::B64) =>
            {
                uncarried(a).map(|(rest, constant)| (editor.value(op, &[rest]), constant))
            }
            (Op::Integer(kind @ (MulLo | Shl), ty), &[a, Imm(b)]) if ty.width == Width::B64 => {
                let factor = if kind == Shl { 1u64.unbounded_shl(b as u32) } else { b };
                split(a)
                    .map(|(rest, it)| (editor.value(op, &[rest, Imm(b)]), it.wrapping_mul(factor)))
            }
            (Op::Integer(Add, ty), &[a, b]) if ty.width == Width::B64 => {
                split(a).or(split(b)).map(|_| {
                    let [(a, x), (b, y)] = [a, b].map(|it| split(it).unwrap_or((it, 0)));
                    (editor.value(op, &[a, b]), x.wrapping_add(y))
                })
            }
            _ => None,
        };
        if let [dst] = dst[..] {
            let bits = possible_bits(op, src, bits_of);
            possible[dst.index()] &= bits.unwrap_or(u64::MAX);
            sums.extend(sum.map(|sum| (dst.into(), sum)));
        }
        editor.keep(instruction);
    });
}

/// The bits that may be set in the result, before it is cut to its width.
fn possible_bits(op: Op, src: &[Operand], of: impl Fn(Operand) -> u64) -> Option<u64> {
    Some(match (op, src) {
        (Op::Control(ControlOp::Special(Special::LaneId)), _) => u64::from(WARP_SIZE) - 1,
        (Op::Integer(And, _), &[a, b]) => of(a) & of(b),
        (Op::Integer(Or, _), &[a, b]) => of(a) | of(b),
        (Op::Integer(Add, _), &[a, b]) if of(a) & of(b) == 0 => of(a) | of(b),
        (Op::Integer(Shl, _), &[a, Imm(b)]) => of(a).unbounded_shl(b as u32),
        (Op::Integer(Shr, ty), &[a, Imm(b)]) if !ty.signed => of(a).unbounded_shr(b as u32),
        (Op::Integer(MulLo, _), &[a, Imm(b)]) if b.is_power_of_two() => of(a) << b.ilog2(),
        (Op::Integer(MulLo, _), &[a, b]) => {
            u64::MAX.unbounded_shl(of(a).trailing_zeros() + of(b).trailing_zeros())
        }
        _ => return None,
    })
}
