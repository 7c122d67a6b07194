//! Any rounding, from the nearest number and the side of it on which the exact value lies.

use super::{as_bits, as_float};
use crate::ir::Rounding;
use crate::llvm::FloatPredicate::{OGT, OLT};
use crate::llvm::{Builder, IntPredicate, Value};

#[derive(Clone, Copy)]
pub struct Rounded {
    /// As bits. Overflow gives infinity, and a zero has the sign of the value that underflowed.
    nearest: Value,
    exact_is_below: Value,
    exact_is_above: Value,
}

impl Rounded {
    /// For an exact value that is to `nearest` (bits) as `exact` is to `reference`.
    pub fn compared(b: &Builder, nearest: Value, exact: Value, reference: Value) -> Self {
        Self {
            nearest,
            exact_is_below: b.fcmp(OLT, exact, reference),
            exact_is_above: b.fcmp(OGT, exact, reference),
        }
    }

    /// Taking the larger term from the sum is exact. Taking the smaller may round, but as rounding
    /// is monotonic, that can only hide a difference which the other comparison shows.
    pub fn sum(b: &Builder, x: Value, y: Value) -> Self {
        let sum = b.fadd(x, y);
        let nearest = as_bits(b, sum);
        let first = Self::compared(b, nearest, x, b.fsub(sum, y));
        let second = Self::compared(b, nearest, y, b.fsub(sum, x));
        Self {
            nearest,
            exact_is_below: b.or(first.exact_is_below, second.exact_is_below),
            exact_is_above: b.or(first.exact_is_above, second.exact_is_above),
        }
    }

    pub fn bits(self, b: &Builder, rounding: Rounding) -> Value {
        let negative = b.icmp(IntPredicate::SLT, self.nearest, 0);
        let (inwards, outwards) = (b.sub(self.nearest, 1), b.add(self.nearest, 1));
        let (step, neighbour) = match rounding {
            Rounding::NearestEven => return self.nearest,
            Rounding::Zero => {
                (b.select(negative, self.exact_is_above, self.exact_is_below), inwards)
            }
            Rounding::Down => (self.exact_is_below, b.select(negative, outwards, inwards)),
            Rounding::Up => (self.exact_is_above, b.select(negative, inwards, outwards)),
        };
        b.select(step, neighbour, self.nearest)
    }

    pub fn round(self, b: &Builder, rounding: Rounding) -> Value {
        as_float(b, self.bits(b, rounding))
    }

    /// Rounds to the odd neighbour if inexact. Rounding that to a format at least two bits
    /// narrower gives what rounding the exact value would.
    pub fn round_to_odd(self, b: &Builder) -> Value {
        let inexact = b.or(self.exact_is_below, self.exact_is_above);
        let odd = b.or(self.bits(b, Rounding::Zero), 1);
        as_float(b, b.select(inexact, odd, self.nearest))
    }
}
