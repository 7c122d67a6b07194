//! The arithmetic that x86 has, with the instructions that LLVM's portable operations do not reach.

use crate::ir::{FloatOp, Rounding};
use crate::llvm::{Builder, Element, Opcode, Type, Value};
use crate::lower::{self, Instructions, Native};
use anywarp_contract::{CpuFeatures, CpuLevel};

pub fn native(features: CpuFeatures) -> Native {
    let level = features.level;
    let modern = level >= CpuLevel::Avx2;
    Native {
        fma: modern,
        round_to_integral: modern,
        half_conversion: modern,
        byte_shuffle: modern,
        explicit_flushes: true,
        directed_rounding: level == CpuLevel::Avx512,
        ..Native::with(match (level, features.vnni) {
            (CpuLevel::Sse2, _) => &X86 { level: CpuLevel::Sse2, vnni: false },
            (CpuLevel::Avx2, false) => &X86 { level: CpuLevel::Avx2, vnni: false },
            (CpuLevel::Avx2, true) => &X86 { level: CpuLevel::Avx2, vnni: true },
            (CpuLevel::Avx512, false) => &X86 { level: CpuLevel::Avx512, vnni: false },
            (CpuLevel::Avx512, true) => &X86 { level: CpuLevel::Avx512, vnni: true },
        })
    }
}

struct X86 {
    level: CpuLevel,
    vnni: bool,
}

impl Instructions for X86 {
    fn dot4(&self, b: &Builder, operands: [(Value, bool); 2], addend: Value) -> Option<Value> {
        let ty = addend.ty;
        if ty.lanes == 1 {
            return None;
        }
        // Bytes below 128 are of either kind.
        let [x, y] = operands;
        let small = [[x, y], [y, x]].into_iter().find(|it| are_small(b, it[0].0, MAX_DEPTH));
        if self.vnni {
            let operands = small.map_or(operands, |[x, y]| [(x.0, !y.1), y]);
            return Some(dot_bytes(b, self.level, operands, addend));
        }
        if let Some([(small, _), (signed, true)]) = small.filter(|_| self.level >= CpuLevel::Avx2) {
            let pairs = dot_pairs(b, self.level, small, signed);
            return Some(b.add(dot_halves(b, self.level, pairs, b.int(ty, 0x1_0001)), addend));
        }
        let halves = Type::int(16).with_lanes(2 * ty.lanes);
        let [even, odd] = [0, 8].map(|position| {
            let [x, y] = operands.map(|(value, signed)| {
                b.bitcast(lower::field(b, b.bitcast(value, halves), position, 8, signed), ty)
            });
            dot_halves(b, self.level, x, y)
        });
        Some(b.add(b.add(even, odd), addend))
    }

    /// `vrangeps` lets only a quiet NaN lose, so it first makes each operand quiet.
    fn extremum(&self, b: &Builder, operands: [Value; 2], greater: bool) -> Option<Value> {
        const SIGN_OF_WINNER: u32 = 4;
        const CURRENT_ROUNDING: u32 = 4;
        let ty = operands[0].ty;
        let range = |x: Value, y: Value| {
            let (kind, all) =
                (b.i32(SIGN_OF_WINNER | u32::from(greater)), b.int(Type::int(16), u64::MAX));
            b.intrinsic(
                "x86.avx512.mask.range.ps.512",
                &[],
                x.ty,
                &[x, y, kind, x, all, b.i32(CURRENT_ROUNDING)],
            )
        };
        let suits = self.level == CpuLevel::Avx512 && ty.element == Element::F32 && ty.lanes > 1;
        suits.then(|| {
            by_register(b, self.level, &operands, |it| {
                range(range(it[0], it[0]), range(it[1], it[1]))
            })
        })
    }

    /// Refining the coarser estimate of AVX2 to PTX's bound takes longer than dividing.
    fn rsqrt_estimate(&self, b: &Builder, x: Value) -> Option<Value> {
        (self.level == CpuLevel::Avx512 && x.ty.element == Element::F32).then(|| rsqrt14(b, x))
    }

    fn scale(&self, b: &Builder, x: Value, whole: Value) -> Option<Value> {
        const CURRENT_ROUNDING: u32 = 4;
        let scale = |it: &[Value]| {
            let rest = [it[0], b.int(Type::int(16), u64::MAX), b.i32(CURRENT_ROUNDING)];
            b.intrinsic("x86.avx512.mask.scalef.ps.512", &[], it[0].ty, &[it, &rest].concat())
        };
        (self.level == CpuLevel::Avx512).then(|| by_register(b, self.level, &[x, whole], scale))
    }

    fn rounded(&self, b: &Builder, op: FloatOp, operands: &[Value], rounding: Rounding) -> Value {
        let name = match op {
            FloatOp::Add => "add",
            FloatOp::Mul => "mul",
            FloatOp::Fma => "vfmadd",
            FloatOp::Div => "div",
            FloatOp::Sqrt => "sqrt",
            _ => unreachable!("{op:?} does not round by itself"),
        };
        with_rounding(b, name, operands, rounding)
    }
}

/// Applies `instruction` to one register's worth of lanes at a time. Short operands are padded, so
/// a scalar gets the same bits as a lane of a vector.
fn by_register(
    b: &Builder,
    level: CpuLevel,
    operands: &[Value],
    instruction: impl Fn(&[Value]) -> Value,
) -> Value {
    let ty = operands[0].ty;
    let register_bits = match level {
        CpuLevel::Sse2 => 128,
        CpuLevel::Avx2 => 256,
        CpuLevel::Avx512 => 512,
    };
    let width = register_bits / ty.bits();
    let part = |first: u32| {
        let slice = |&operand: &Value| match ty.lanes {
            1 => b.splat(operand, width),
            lanes => b.permute(operand, (first..first + width).map(|lane| lane % lanes)),
        };
        instruction(&operands.iter().map(slice).collect::<Vec<_>>())
    };
    let mut parts: Vec<Value> = (0..ty.lanes).step_by(width as usize).map(part).collect();
    while parts.len() > 1 {
        let lanes = 2 * parts[0].ty.lanes;
        parts = parts.chunks(2).map(|pair| b.shuffle(pair[0], pair[1], 0..lanes)).collect();
    }
    match ty.lanes {
        1 => b.extract(parts[0], b.i32(0)),
        lanes => b.permute(parts[0], 0..lanes),
    }
}

/// How far [`are_small`] follows a value.
const MAX_DEPTH: u32 = 6;

/// Whether masks show that each byte is below 128.
fn are_small(b: &Builder, bytes: Value, depth: u32) -> bool {
    let operands = || b.operands(bytes).into_iter().map(|it| are_small(b, it, depth - 1));
    match (b.constant(bytes), b.opcode(bytes)) {
        (Some(bits), _) => bits & 0x8080_8080 == 0,
        (_, Some(Opcode::LLVMAnd)) if depth > 0 => operands().any(|it| it),
        (_, Some(Opcode::LLVMOr)) if depth > 0 => operands().all(|it| it),
        _ => false,
    }
}

/// `pmaddubsw`: the sums of two products of bytes. With `small` below 128, none saturates.
fn dot_pairs(b: &Builder, level: CpuLevel, small: Value, signed: Value) -> Value {
    let name = if level == CpuLevel::Avx512 {
        "x86.avx512.pmaddubs.w.512"
    } else {
        "x86.avx2.pmadd.ub.sw"
    };
    by_register(b, level, &[small, signed], |words| {
        let ty = words[0].ty;
        let bytes = [words[0], words[1]].map(|it| b.bitcast(it, Type::I8.with_lanes(4 * ty.lanes)));
        b.bitcast(b.intrinsic(name, &[], Type::int(16).with_lanes(2 * ty.lanes), &bytes), ty)
    })
}

/// `pmaddwd`: in each 32-bit lane, the sum of the products of the signed 16-bit halves.
pub fn dot_halves(b: &Builder, level: CpuLevel, x: Value, y: Value) -> Value {
    let name = match level {
        CpuLevel::Sse2 => "x86.sse2.pmadd.wd",
        CpuLevel::Avx2 => "x86.avx2.pmadd.wd",
        CpuLevel::Avx512 => "x86.avx512.pmaddw.d.512",
    };
    by_register(b, level, &[x, y], |words| {
        let halves = Type::int(16).with_lanes(2 * words[0].ty.lanes);
        let operands = [b.bitcast(words[0], halves), b.bitcast(words[1], halves)];
        b.intrinsic(name, &[], words[0].ty, &operands)
    })
}

/// VNNI multiplies unsigned bytes by signed ones. Flipping an operand's top bits moves it by 128
/// into the other kind, and a second product takes those 128s out again.
fn dot_bytes(b: &Builder, level: CpuLevel, operands: [(Value, bool); 2], addend: Value) -> Value {
    let name = if level == CpuLevel::Avx512 { "512" } else { "256" };
    let name = format!("x86.avx512.vpdpbusd.{name}");
    let dot = |sum: Value, unsigned: Value, signed: Value| {
        by_register(b, level, &[sum, unsigned, signed], |words| {
            let bytes = |word| b.bitcast(word, Type::int(8).with_lanes(4 * words[0].ty.lanes));
            b.intrinsic(&name, &[], words[0].ty, &[words[0], bytes(words[1]), bytes(words[2])])
        })
    };
    let (top, zero) = (b.int(addend.ty, 0x8080_8080), b.int(addend.ty, 0));
    match operands {
        [(x, false), (y, true)] | [(y, true), (x, false)] => dot(addend, x, y),
        [(x, true), (y, true)] => dot(b.sub(addend, dot(zero, top, y)), b.xor(x, top), y),
        [(x, false), (y, false)] => dot(b.sub(addend, dot(zero, x, top)), x, b.xor(y, top)),
    }
}

/// AVX-512's `1 / sqrt(x)` of an f32, to 14 bits.
fn rsqrt14(b: &Builder, x: Value) -> Value {
    by_register(b, CpuLevel::Avx512, &[x], |x| {
        let every_lane = b.int(Type::int(16), u64::MAX);
        b.intrinsic("x86.avx512.rsqrt14.ps.512", &[], x[0].ty, &[x[0], x[0], every_lane])
    })
}

/// An AVX-512 instruction with its rounding built in.
fn with_rounding(b: &Builder, name: &str, operands: &[Value], rounding: Rounding) -> Value {
    const NO_EXCEPTIONS: u32 = 8;
    let direction = match rounding {
        Rounding::NearestEven => 0,
        Rounding::Down => 1,
        Rounding::Up => 2,
        Rounding::Zero => 3,
    };
    let suffix = if operands[0].ty.element == Element::F32 { "ps" } else { "pd" };
    let name = format!("x86.avx512.{name}.{suffix}.512");
    by_register(b, CpuLevel::Avx512, operands, |operands| {
        let arguments = [operands, &[b.i32(NO_EXCEPTIONS | direction)]].concat();
        b.intrinsic(&name, &[], operands[0].ty, &arguments)
    })
}
