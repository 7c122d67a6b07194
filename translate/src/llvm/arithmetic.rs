//! Constants, arithmetic, casts and lane operations.

use super::{Builder, Element, FloatPredicate, IntPredicate, Type, UNNAMED, Value};
use inkwell::llvm_sys::prelude::LLVMValueRef;

/// A second operand: a value, or an integer constant of the first operand's type.
pub trait Like {
    fn like(self, builder: &Builder<'_>, other: Value) -> Value;
}

impl Like for Value {
    fn like(self, _: &Builder<'_>, other: Value) -> Value {
        assert_eq!(self.ty, other.ty, "operand types differ");
        self
    }
}

impl Like for u64 {
    fn like(self, builder: &Builder<'_>, other: Value) -> Value {
        builder.int(other.ty, self)
    }
}

macro_rules! binary {
    ($($name:ident $build:ident)*) => {$(
        pub fn $name(&self, a: Value, b: impl Like) -> Value {
            let b = b.like(self, a);
            Value { raw: llvm!($build(self.raw, a.raw, b.raw, UNNAMED)), ty: a.ty }
        }
    )*};
}

macro_rules! casts {
    ($($name:ident $build:ident)*) => {$(
        /// Converts each lane.
        pub fn $name(&self, value: Value, to: Element) -> Value {
            let ty = value.ty.with_element(to);
            Value { raw: llvm!($build(self.raw, value.raw, self.raw_type(ty), UNNAMED)), ty }
        }
    )*};
}

impl Builder<'_> {
    binary! {
        add LLVMBuildAdd  sub LLVMBuildSub  mul LLVMBuildMul
        udiv LLVMBuildUDiv  sdiv LLVMBuildSDiv  urem LLVMBuildURem  srem LLVMBuildSRem
        and LLVMBuildAnd  or LLVMBuildOr  xor LLVMBuildXor
        shl LLVMBuildShl  lshr LLVMBuildLShr  ashr LLVMBuildAShr
        fadd LLVMBuildFAdd  fsub LLVMBuildFSub  fmul LLVMBuildFMul  fdiv LLVMBuildFDiv
    }

    casts! {
        reinterpret LLVMBuildBitCast  float_cast LLVMBuildFPCast
        unsigned_to_float LLVMBuildUIToFP  signed_to_float LLVMBuildSIToFP
        float_to_unsigned LLVMBuildFPToUI  float_to_signed LLVMBuildFPToSI
        int_to_pointer LLVMBuildIntToPtr  pointer_to_int LLVMBuildPtrToInt
    }

    /// The same integer in every lane, cut to the type's width.
    pub fn int(&self, ty: Type, bits: u64) -> Value {
        let bits = if ty.bits() < 64 { bits & ((1 << ty.bits()) - 1) } else { bits };
        let make =
            || self.repeated(ty, llvm!(LLVMConstInt(self.raw_type(ty.with_lanes(1)), bits, 0)));
        *self.integers.borrow_mut().entry((ty, bits)).or_insert_with(make)
    }

    pub fn i32(&self, value: u32) -> Value {
        self.int(Type::I32, value.into())
    }

    /// The same number in every lane, rounded to the type.
    pub fn float(&self, ty: Type, value: f64) -> Value {
        self.repeated(ty, llvm!(LLVMConstReal(self.raw_type(ty.with_lanes(1)), value)))
    }

    fn repeated(&self, ty: Type, lane: LLVMValueRef) -> Value {
        if ty.lanes == 1 {
            return Value { raw: lane, ty };
        }
        let mut lanes = vec![lane; ty.lanes as usize];
        Value { raw: llvm!(LLVMConstVector(lanes.as_mut_ptr(), ty.lanes)), ty }
    }

    /// A constant vector of two or more integers.
    pub fn ints(&self, element: Type, values: impl IntoIterator<Item = u64>) -> Value {
        let mut lanes: Vec<_> =
            values.into_iter().map(|bits| self.int(element, bits).raw).collect();
        let ty = element.with_lanes(lanes.len() as u32);
        Value { raw: llvm!(LLVMConstVector(lanes.as_mut_ptr(), ty.lanes)), ty }
    }

    pub fn undefined(&self, ty: Type) -> Value {
        Value { raw: llvm!(LLVMGetUndef(self.raw_type(ty))), ty }
    }

    /// Pins down undefined lanes, for operations that would trap on the wrong value.
    pub fn freeze(&self, value: Value) -> Value {
        Value { raw: llvm!(LLVMBuildFreeze(self.raw, value.raw, UNNAMED)), ..value }
    }

    pub fn not(&self, value: Value) -> Value {
        self.xor(value, u64::MAX)
    }

    pub fn fneg(&self, value: Value) -> Value {
        Value { raw: llvm!(LLVMBuildFNeg(self.raw, value.raw, UNNAMED)), ..value }
    }

    pub fn icmp(&self, predicate: IntPredicate, a: Value, b: impl Like) -> Value {
        let b = b.like(self, a);
        let raw = llvm!(LLVMBuildICmp(self.raw, predicate.into(), a.raw, b.raw, UNNAMED));
        Value { raw, ty: Type::I1.with_lanes(a.ty.lanes) }
    }

    pub fn eq(&self, a: Value, b: impl Like) -> Value {
        self.icmp(IntPredicate::EQ, a, b)
    }

    pub fn ne(&self, a: Value, b: impl Like) -> Value {
        self.icmp(IntPredicate::NE, a, b)
    }

    pub fn fcmp(&self, predicate: FloatPredicate, a: Value, b: Value) -> Value {
        let b = b.like(self, a);
        let raw = llvm!(LLVMBuildFCmp(self.raw, predicate.into(), a.raw, b.raw, UNNAMED));
        Value { raw, ty: Type::I1.with_lanes(a.ty.lanes) }
    }

    pub fn select(&self, condition: Value, if_true: Value, if_false: impl Like) -> Value {
        let if_false = if_false.like(self, if_true);
        Value {
            raw: llvm!(LLVMBuildSelect(
                self.raw,
                condition.raw,
                if_true.raw,
                if_false.raw,
                UNNAMED
            )),
            ..if_true
        }
    }

    /// Truncates or extends each lane to `bits`.
    pub fn resize(&self, value: Value, bits: u32, signed: bool) -> Value {
        let ty = value.ty.with_element(Element::Int(bits));
        Value {
            raw: llvm!(LLVMBuildIntCast2(
                self.raw,
                value.raw,
                self.raw_type(ty),
                signed.into(),
                UNNAMED
            )),
            ty,
        }
    }

    /// The same bits as another type, whose lanes may differ in number.
    pub fn bitcast(&self, value: Value, ty: Type) -> Value {
        assert_eq!(value.ty.bits() * value.ty.lanes, ty.bits() * ty.lanes, "sizes differ");
        Value { raw: llvm!(LLVMBuildBitCast(self.raw, value.raw, self.raw_type(ty), UNNAMED)), ty }
    }

    pub fn extract(&self, vector: Value, lane: Value) -> Value {
        Value {
            raw: llvm!(LLVMBuildExtractElement(self.raw, vector.raw, lane.raw, UNNAMED)),
            ty: vector.ty.with_lanes(1),
        }
    }

    pub fn insert(&self, vector: Value, lane: Value, value: Value) -> Value {
        Value {
            raw: llvm!(LLVMBuildInsertElement(self.raw, vector.raw, value.raw, lane.raw, UNNAMED)),
            ..vector
        }
    }

    /// The vector of these lanes, or the only one.
    pub fn vector(&self, lanes: &[Value]) -> Value {
        let [first, _, ..] = *lanes else { return lanes[0] };
        let empty = self.undefined(first.ty.with_lanes(lanes.len() as u32));
        (0..)
            .zip(lanes)
            .fold(empty, |whole, (index, &lane)| self.insert(whole, self.i32(index), lane))
    }

    /// Picks two or more lanes of `a` followed by `b`.
    pub fn shuffle(&self, a: Value, b: Value, lanes: impl IntoIterator<Item = u32>) -> Value {
        let (b, lanes) = (b.like(self, a), self.ints(Type::I32, lanes.into_iter().map(u64::from)));
        Value {
            raw: llvm!(LLVMBuildShuffleVector(self.raw, a.raw, b.raw, lanes.raw, UNNAMED)),
            ty: a.ty.with_lanes(lanes.ty.lanes),
        }
    }

    /// The same, where `None` is a lane of no interest.
    pub fn shuffle_some(&self, a: Value, b: Value, picks: &[Option<u32>]) -> Value {
        let lane = |pick: &Option<u32>| pick.map_or(self.undefined(Type::I32), |it| self.i32(it));
        let lanes = self.vector(&Vec::from_iter(picks.iter().map(lane)));
        let b = b.like(self, a);
        Value {
            raw: llvm!(LLVMBuildShuffleVector(self.raw, a.raw, b.raw, lanes.raw, UNNAMED)),
            ty: a.ty.with_lanes(lanes.ty.lanes),
        }
    }

    pub fn permute(&self, vector: Value, lanes: impl IntoIterator<Item = u32>) -> Value {
        self.shuffle(vector, self.undefined(vector.ty), lanes)
    }

    /// A scalar in each of `lanes` lanes.
    pub fn splat(&self, scalar: Value, lanes: u32) -> Value {
        if lanes == 1 {
            return scalar;
        }
        let first = self.insert(self.undefined(scalar.ty.with_lanes(lanes)), self.i32(0), scalar);
        let (rest, zeros) = (self.undefined(first.ty), self.int(Type::I32.with_lanes(lanes), 0));
        let raw = llvm!(LLVMBuildShuffleVector(self.raw, first.raw, rest.raw, zeros.raw, UNNAMED));
        Value { raw, ..first }
    }
}
