//! Which bits of each register can differ between the lanes of a warp, a wave or a block.
//!
//! Counting bits shows that `tid / 32` and `tid < 64` are the same in every lane.

use super::Lattice;
use crate::ir::Operand::{self, Imm};
use crate::ir::{
    Body, Consistency, ControlOp, ConvertOp, Instruction, IntegerOp, MemoryOp, Op, Relation, Space,
    Special, WARP_SIZE, Width,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Bits {
    /// Those that can be 1.
    set: u64,
    /// Those that can differ between lanes.
    varying: u64,
}

impl Bits {
    const UNIFORM: Self = Self { set: u64::MAX, varying: 0 };
    const VARYING: Self = Self { set: u64::MAX, varying: u64::MAX };

    fn unknown(varies: bool) -> Self {
        if varies { Self::VARYING } else { Self::UNIFORM }
    }

    fn or(self, other: Self) -> Self {
        Self { set: self.set | other.set, varying: self.varying | other.varying }
    }

    fn within(self, width: Width) -> Self {
        self.map(|mask| mask & width.mask())
    }

    fn map(self, change: impl Fn(u64) -> u64) -> Self {
        Self { set: change(self.set), varying: change(self.varying) }
    }
}

/// The lowest bit of `mask`, and all above it.
fn upwards(mask: u64) -> u64 {
    mask | mask.wrapping_neg()
}

/// The highest bit of `mask`, and all below it.
fn downwards(mask: u64) -> u64 {
    u64::MAX.unbounded_shr(mask.leading_zeros())
}

pub struct VaryingBits {
    has_locals: bool,
}

impl Lattice for VaryingBits {
    type Fact = Bits;

    fn constant(_: Width, set: u64) -> Bits {
        Bits { set, varying: 0 }
    }

    fn uniform(width: Width) -> Bits {
        Bits::UNIFORM.within(width)
    }

    fn varying(width: Width) -> Bits {
        Bits::VARYING.within(width)
    }

    fn is_uniform(bits: &Bits) -> bool {
        bits.varying == 0
    }

    /// A counter would otherwise gain one bit in each sweep.
    fn merge(a: &Bits, b: &Bits, width: Width) -> Bits {
        let both = a.or(*b);
        Bits { set: upwards(both.set), ..both }.within(width)
    }

    fn result(&self, it: &Instruction, width: Width, src: &[Bits], lanes: u32) -> Bits {
        let varies = |index: usize| src[index].varying != 0;
        let any_source = Bits::unknown((0..src.len()).any(varies));
        let several_warps = lanes > WARP_SIZE;
        match it.op {
            Op::Control(ControlOp::Special(Special::LaneId)) => Bits { set: 31, varying: 31 },
            Op::Control(ControlOp::Special(Special::WarpId)) => {
                Bits { set: 31, varying: downwards(((lanes - 1) / WARP_SIZE).into()) }
            }
            Op::Memory(MemoryOp::Load(access))
                if self.has_locals && matches!(access.space, Space::Local | Space::Generic) =>
            {
                Bits::VARYING
            }
            // Warps do not read these at the same moment.
            Op::Memory(MemoryOp::Load(access))
                if several_warps
                    && !matches!(access.consistency, Consistency::Weak | Consistency::ReadOnly) =>
            {
                Bits::VARYING
            }
            op if op.reads_lane() => Bits::unknown(varies(0) && (several_warps || varies(1))),
            Op::Convert(ConvertOp::IntToInt { from, saturate: false, .. }) => {
                let sign = 1 << (from.width.bits() - 1);
                src[0].map(|mask| if from.signed { mask | upwards(mask & sign) } else { mask })
            }
            Op::Integer(op, ty) if src.len() == 2 => {
                let sign = u64::from(ty.signed) << (ty.width.bits() - 1);
                Self::binary(op, sign, [src[0], src[1]], it.src[1]).unwrap_or(any_source)
            }
            _ => any_source,
        }
        .within(width)
    }
}

impl VaryingBits {
    pub fn new(kernel: &Body) -> Self {
        Self { has_locals: !kernel.locals.is_empty() }
    }

    /// `sign` is the sign bit, or 0 for an unsigned operation.
    fn binary(op: IntegerOp, sign: u64, [a, b]: [Bits; 2], second: Operand) -> Option<Bits> {
        let both = a.or(b);
        // The low bits that hold everything that varies.
        let low = downwards(both.varying);
        Some(match (op, second) {
            (IntegerOp::And, _) => both.map(|mask| mask & a.set & b.set),
            (IntegerOp::Or | IntegerOp::Xor, _) => both,
            (IntegerOp::Add, _) => {
                let carries = upwards(a.set & b.set);
                Bits {
                    set: both.set | carries,
                    varying: both.varying | upwards(both.varying & carries),
                }
            }
            (IntegerOp::Shl, Imm(by)) => a.map(|mask| mask.unbounded_shl(by as u32)),
            (IntegerOp::Shr, Imm(by)) => a.map(|mask| {
                mask.unbounded_shr(by as u32)
                    | if mask & sign == 0 {
                        0
                    } else {
                        upwards(sign.unbounded_shr(by as u32).max(1))
                    }
            }),
            (IntegerOp::MulLo, Imm(by)) if by.is_power_of_two() => a.map(|mask| mask << by.ilog2()),
            (IntegerOp::MulLo | IntegerOp::MulWide, _) => {
                let set = u64::MAX.unbounded_shl(a.set.trailing_zeros() + b.set.trailing_zeros());
                Bits { set, varying: set & upwards(both.varying) }
            }
            (IntegerOp::Compare(Relation::Lt | Relation::Ge), _)
                if b.set & low == 0 && low & sign == 0 =>
            {
                Bits::UNIFORM
            }
            (IntegerOp::Compare(Relation::Gt | Relation::Le), Imm(limit))
                if limit & low == low && low & sign == 0 =>
            {
                Bits::UNIFORM
            }
            _ => return None,
        })
    }
}
