//! Integer and bit operations.

use super::{IntType, Signature, Width};
use serde::{Deserialize, Serialize};

/// Operands come in the order of the PTX instruction of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum IntegerOp {
    Add,
    Sub,
    AddSaturate,
    SubSaturate,
    /// `(sum, carry out) = a + b + carry in`.
    AddCarry,
    /// `(difference, borrow out) = a - b - borrow in`.
    SubBorrow,
    MulLo,
    MulHi,
    /// The type is that of the sources.
    MulWide,
    Mul24Lo,
    Mul24Hi,
    /// PTX leaves division by zero open; here it gives all ones. `MIN / -1` wraps.
    Div,
    /// By zero it is all ones too, as on NVIDIA's GPUs.
    Rem,
    Neg,
    Abs,
    Min,
    Max,
    /// `dp4a`. The type is that of `a`.
    Dot4 {
        b_signed: bool,
    },
    /// `dp2a`. The type is that of `a`.
    Dot2 {
        b_signed: bool,
        high: bool,
    },
    Compare(Relation),
    And,
    Or,
    Xor,
    Not,
    /// `lop3` with its truth table.
    Lookup3(u8),
    Shl,
    Shr,
    /// `shf`.
    FunnelShift {
        left: bool,
        clamp: bool,
    },
    Popc,
    Clz,
    Brev,
    Bfind {
        shift_amount: bool,
    },
    Bfe,
    Bfi,
    Bmsk {
        clamp: bool,
    },
    Szext {
        clamp: bool,
    },
    Fns,
    Prmt(PermuteMode),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Relation {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PermuteMode {
    Generic,
    F4e,
    B4e,
    Rc8,
    Ecl,
    Ecr,
    Rc16,
}

impl IntegerOp {
    pub fn signature(self, ty: IntType) -> Signature {
        use IntegerOp::*;
        use Width::{B32, Pred};
        let w = ty.width;
        match self {
            Add | Sub | AddSaturate | SubSaturate | MulLo | MulHi | Mul24Lo | Mul24Hi | Div
            | Rem | Min | Max | And | Or | Xor => Signature::new(&[w], &[w, w]),
            AddCarry | SubBorrow => Signature::new(&[w, Pred], &[w, w, Pred]),
            MulWide => Signature::new(&[w.times(2)], &[w, w]),
            Neg | Abs | Not | Brev => Signature::new(&[w], &[w]),
            Compare(_) => Signature::new(&[Pred], &[w, w]),
            Shl | Shr => Signature::new(&[w], &[w, B32]),
            Popc | Clz | Bfind { .. } => Signature::new(&[B32], &[w]),
            Bfe => Signature::new(&[w], &[w, B32, B32]),
            Bfi => Signature::new(&[w], &[w, w, B32, B32]),
            Bmsk { .. } | Szext { .. } => Signature::new(&[B32], &[B32; 2]),
            Dot4 { .. } | Dot2 { .. } | Lookup3(_) | FunnelShift { .. } | Fns | Prmt(_) => {
                Signature::new(&[B32], &[B32; 3])
            }
        }
    }
}
