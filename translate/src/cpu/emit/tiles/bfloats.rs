//! `vdpbf16ps`, which is two fused multiply-adds that flush subnormals.
//!
//! It is used only where there is nothing to flush, so a result has the same bits on any processor. If
//! each factor is 0 or at least 2^-50, each product is a multiple of 2^-114 and 0 or at least 2^-100. A
//! sum that comes near cancelling one is a multiple of 2^-124. So only C itself can be subnormal.

use super::fma;
use crate::llvm::{Builder, Element, IntPredicate, Type, Value};

/// 2^-50 as a bf16.
const LEAST: u64 = (127 - 50) << 7;

/// Writes which of a factor's places have a smaller number.
pub fn note_tiny(b: &Builder<'_>, terms: &[Value], note: Value) {
    let tiny =
        |&halves: &Value| b.icmp(IntPredicate::ULT, b.sub(b.and(halves, 0x7fff), 1), LEAST - 1);
    let any = terms.iter().map(tiny).reduce(|any, it| b.or(any, it)).expect("a factor has a tile");
    b.store(b.bitcast(any, Type::I64), note, 8);
}

pub fn cannot_flush(b: &Builder<'_>, notes: [Value; 2], sums: &[Value]) -> Value {
    const SUBNORMAL: u32 = 0x20;
    let subnormal = |&sum: &Value| {
        let operands = [b.reinterpret(sum, Element::F32), b.i32(SUBNORMAL)];
        b.intrinsic("x86.avx512.fpclass.ps.512", &[], Type::I1.with_lanes(16), &operands)
    };
    let any = sums.iter().map(subnormal).reduce(|any, it| b.or(any, it));
    let any =
        any.map_or(b.int(Type::I64, 0), |it| b.resize(b.bitcast(it, Type::int(16)), 64, false));
    b.eq(notes.into_iter().fold(any, |any, note| b.or(any, b.load(Type::I64, note, 8))), 0)
}

pub fn dot(b: &Builder<'_>, [x, y, sum]: [Value; 3]) -> Value {
    let [x, y] = [x, y].map(|it| b.bitcast(it, Type::scalar(Element::BF16).with_lanes(32)));
    let start = b.reinterpret(sum, Element::F32);
    b.bitcast(b.intrinsic("x86.avx512bf16.dpbf16ps.512", &[], start.ty, &[start, x, y]), sum.ty)
}

/// The same, keeping subnormals.
pub fn exact_dot(b: &Builder<'_>, [x, y, sum]: [Value; 3]) -> Value {
    let high = fma(b, [b.and(x, 0xffff_0000), b.and(y, 0xffff_0000), sum]);
    fma(b, [b.shl(x, 16), b.shl(y, 16), high])
}
