//! Floating-point operations.

use super::{FloatType, Relation, Rounding, Signature, Width};
use serde::{Deserialize, Serialize};

/// Operands come in the order of the PTX instruction of the same name. Which NaN a NaN result is
/// stays open, except that `.NaN` and `.relu` give the canonical one: all bits but the sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FloatOp {
    Add,
    Sub,
    Mul,
    Fma,
    /// Correctly rounded, as are `Rcp` and `Sqrt`. `div.full` is this too.
    Div,
    Rcp,
    Sqrt,
    Neg,
    Abs,
    /// The sign of the first operand on the magnitude of the second.
    CopySign,
    Min(MinMax),
    Max(MinMax),
    /// `div.approx`: `a / b` within 2 ulp, except that a divisor beyond 2^126 counts as infinite.
    DivApprox,
    Approx(Approximation),
    /// Never packed.
    Compare(FloatRelation),
    /// `testp`.
    Test(FloatClass),
}

/// The type and modifiers of a floating-point operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FloatMode {
    pub ty: FloatType,
    /// Two 16-bit values in each 32-bit operand (`.f16x2`, `.bf16x2`).
    pub packed: bool,
    pub rounding: Rounding,
    /// Subnormal operands and results become zero of the same sign.
    pub ftz: bool,
    pub clamp: Clamp,
    /// A `mul`, `add` or `sub` with no rounding modifier, which may become part of an `fma`.
    pub contracts: bool,
}

impl FloatMode {
    /// Round to nearest, with no modifier.
    pub const fn plain(ty: FloatType) -> Self {
        let (rounding, clamp) = (Rounding::NearestEven, Clamp::None);
        Self { ty, packed: false, rounding, ftz: false, clamp, contracts: false }
    }
}

/// What happens to a result after rounding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Clamp {
    None,
    /// `.sat`: into `[+0, 1]`, and NaN becomes +0.
    Unit,
    /// `.relu`: a negative result becomes +0, and NaN stays NaN.
    Relu,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MinMax {
    /// `.NaN`: a NaN operand gives NaN rather than the other operand.
    pub propagate_nan: bool,
    /// `.xorsign.abs`.
    pub xorsign_abs: bool,
}

/// The `.approx` functions of one operand, each within the PTX ISA's error bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Approximation {
    Rcp,
    Sqrt,
    Rsqrt,
    Sin,
    Cos,
    Lg2,
    Ex2,
    Tanh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FloatRelation {
    /// False if either operand is NaN.
    Ordered(Relation),
    /// True if either operand is NaN.
    Unordered(Relation),
    Num,
    Nan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FloatClass {
    Finite,
    Infinite,
    Number,
    NotANumber,
    /// Zero counts as normal, as in PTX.
    Normal,
    Subnormal,
}

impl FloatOp {
    pub fn signature(self, mode: FloatMode) -> Signature {
        use FloatOp::*;
        let w = if mode.packed { Width::B32 } else { mode.ty.width() };
        match self {
            Rcp | Sqrt | Neg | Abs | Approx(_) => Signature::new(&[w], &[w]),
            Add | Sub | Mul | Div | DivApprox | CopySign | Min(_) | Max(_) => {
                Signature::new(&[w], &[w, w])
            }
            Fma => Signature::new(&[w], &[w, w, w]),
            Compare(_) => Signature::new(&[Width::Pred], &[w, w]),
            Test(_) => Signature::new(&[Width::Pred], &[w]),
        }
    }
}
