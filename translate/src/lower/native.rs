//! How a target tells the lowering what its hardware has. `softmath` builds the rest.

use crate::ir::{Approximation, FloatOp, FloatType, Rounding, Scope};
use crate::llvm::{Builder, Value};

#[derive(Clone, Copy)]
pub struct Native {
    pub fma: bool,
    pub round_to_integral: bool,
    /// Between f16 and f32, to nearest.
    pub half_conversion: bool,
    pub half_arithmetic: bool,
    /// LLVM's `exp2` is an instruction, within PTX's bound.
    pub exp2: bool,
    /// So are its `minimumnum` and `maximumnum`.
    pub minimum_number: bool,
    /// A fixed permutation of a vector's bytes is cheap.
    pub byte_shuffle: bool,
    /// It has [`Instructions::rounded`].
    pub directed_rounding: bool,
    /// LLVM would fuse an f32 product and its conversion to f16 into one instruction.
    pub fuses_conversions: bool,
    /// The hardware flushes f32 subnormals, and every f32 operation asks for that.
    pub flushes: bool,
    /// It then flushes in comparisons too, and LLVM does not see where a flush is needless.
    pub explicit_flushes: bool,
    pub atomics: Atomics,
    pub instructions: &'static dyn Instructions,
}

/// A GPU's atomic updates, beyond the integer addition, swap and compare-and-swap that PCIe has.
#[derive(Clone, Copy)]
pub struct Atomics {
    /// The floats that an instruction adds in shared memory. Those of 16 bits stand for pairs.
    pub sums_on_chip: &'static [FloatType],
    pub sums_in_memory: &'static [FloatType],
    /// Of the sums in memory.
    pub subnormals: Subnormals,
    /// The scopes at which these instructions work on any memory, and not only on coarse-grained.
    pub safe_scopes: &'static [Scope],
    /// Whether a guard is cheaper if the whole wave branches on it.
    pub has_scalar_branches: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subnormals {
    Unknown,
    Kept,
    /// Those of f32 count as zero where they are operands, and the others are kept.
    SinglesFlushed,
}

impl Atomics {
    pub const NONE: Self = Self {
        sums_on_chip: &[],
        sums_in_memory: &[],
        subnormals: Subnormals::Unknown,
        safe_scopes: &[],
        has_scalar_branches: false,
    };
}

impl Native {
    /// Hardware that has these instructions, and none of the features above.
    pub const fn with(instructions: &'static dyn Instructions) -> Self {
        Self {
            fma: false,
            round_to_integral: false,
            half_conversion: false,
            half_arithmetic: false,
            exp2: false,
            minimum_number: false,
            byte_shuffle: false,
            directed_rounding: false,
            fuses_conversions: false,
            flushes: false,
            explicit_flushes: false,
            atomics: Atomics::NONE,
            instructions,
        }
    }
}

/// A target's special instructions. Where one gives `None`, the portable sequence is used.
pub trait Instructions {
    /// Adds the dot product of two operands' bytes, each with its signedness.
    fn dot4(&self, b: &Builder, operands: [(Value, bool); 2], addend: Value) -> Option<Value>;

    /// For each byte of `choices`, the byte of two words that has that number.
    fn pick_bytes(&self, _: &Builder, _words: [Value; 2], _choices: Value) -> Option<Value> {
        None
    }

    /// An f32 as a 32-bit integer, towards zero. It saturates, and a NaN gives 0.
    fn saturated_word(&self, _: &Builder, _x: Value, _signed: bool) -> Option<Value> {
        None
    }

    /// A `.approx` function, within PTX's bound.
    fn approximate(&self, _: &Builder, _: Approximation, _x: Value, _ftz: bool) -> Option<Value> {
        None
    }

    /// Turns an f32's bits into the zero of its sign if it is subnormal.
    fn flush(&self, _: &Builder, _bits: Value) -> Option<Value> {
        None
    }

    /// The lesser or the greater of two numbers, where -0 is less than +0 and a NaN loses.
    fn extremum(&self, _: &Builder, _operands: [Value; 2], _greater: bool) -> Option<Value> {
        None
    }

    /// `div.approx`.
    fn approximate_quotient(&self, _: &Builder, _x: Value, _y: Value, _ftz: bool) -> Option<Value> {
        None
    }

    /// `x * 2^whole` of two f32, rounded once.
    fn scale(&self, _: &Builder, _x: Value, _whole: Value) -> Option<Value> {
        None
    }

    /// `1 / sqrt(x)` to 14 bits, and exact for zero and infinity.
    fn rsqrt_estimate(&self, _: &Builder, _x: Value) -> Option<Value> {
        None
    }

    /// A sum, product, fma, quotient or root, rounded in any direction.
    fn rounded(&self, _: &Builder, op: FloatOp, _operands: &[Value], _: Rounding) -> Value {
        unreachable!("only a target with directed rounding is asked for {op:?}")
    }
}
