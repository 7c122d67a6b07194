//! Expands the intrinsics for which OpenCL has no instruction.

use super::is_legal_width;
use crate::llvm::IntPredicate::{SGT, SLT, UGT, ULT};
use crate::llvm::{Builder, Element, FloatPredicate, Opcode, Type, Value};

/// The name of the intrinsic that `instruction` calls, without `llvm.` and the types.
pub fn name(b: &Builder, instruction: Value) -> Option<String> {
    let full = b.name(b.callee(instruction)?);
    let is_word =
        |part: &&str| *part != "bf16" && !part.chars().nth(1).is_some_and(|it| it.is_ascii_digit());
    Some(full.strip_prefix("llvm.")?.split('.').take_while(is_word).collect::<Vec<_>>().join("."))
}

pub fn run(b: &Builder) {
    for instruction in b.all_instructions().into_iter().rev() {
        // From the end, as replacing a structure also removes the instructions that take it apart.
        if b.opcode(instruction) == Some(Opcode::LLVMFreeze) {
            b.replace(instruction, b.operands(instruction)[0]);
        } else if let Some(name) = name(b, instruction) {
            b.move_before(instruction);
            expand(b, instruction, &name, &b.operands(instruction));
        }
    }
}

fn expand(b: &Builder, call: Value, name: &str, operands: &[Value]) {
    let new = match (name, operands) {
        ("assume" | "lifetime.start" | "lifetime.end", _) => return b.erase(call),
        ("expect", &[value, _]) => value,
        ("fshl" | "fshr", &[high, low, amount]) => {
            funnel_shift(b, name == "fshl", high, low, amount)
        }
        ("minimumnum" | "maximumnum", &[x, y]) => extremum(b, name == "minimumnum", x, y),
        ("ldexp", &[x, power]) => b.compute_opencl("ldexp", x.ty, &[x, power]),
        ("bswap", &[x]) => reverse(b, x, 8),
        ("bitreverse", &[x]) => reverse(b, x, 1),
        ("is.fpclass", &[x, classes]) => is_class(b, x, b.constant(classes).expect("an immediate")),
        ("ucmp" | "scmp", &[x, y]) => {
            let [above, below] = if name == "ucmp" { [UGT, ULT] } else { [SGT, SLT] }
                .map(|predicate| b.resize(b.icmp(predicate, x, y), call.ty.bits(), false));
            b.sub(above, below)
        }
        (_, &[x, y]) if name.ends_with(".with.overflow") => {
            if let Some(fields) = with_overflow(b, &name[..4], x, y) {
                b.replace_fields(call, &fields);
            }
            return;
        }
        _ => return,
    };
    b.replace(call, new);
}

/// OpenCL's `fmin` and `fmax` may give either of two zeros.
fn extremum(b: &Builder, is_least: bool, x: Value, y: Value) -> Value {
    let [first, second] = [x, y].map(|it| b.reinterpret(it, Element::Int(x.ty.bits())));
    let (name, tie) =
        if is_least { ("minnum", b.or(first, second)) } else { ("maxnum", b.and(first, second)) };
    b.select(b.fcmp(FloatPredicate::OEQ, x, y), b.bitcast(tie, x.ty), b.lanewise(name, &[x, y]))
}

/// Here and below, the optimiser may have given the values any width.
fn funnel_shift(b: &Builder, left: bool, high: Value, low: Value, amount: Value) -> Value {
    let bits = high.ty.bits();
    if high == low && is_legal_width(bits) {
        let amount = if left { amount } else { b.sub(b.int(amount.ty, 0), amount) };
        return b.compute_opencl("rotate", high.ty, &[high, amount]);
    }
    let last = u64::from(bits - 1);
    let amount = match bits.is_power_of_two() {
        true => b.and(amount, last),
        false => b.urem(amount, u64::from(bits)),
    };
    // Two steps, so that neither is by the whole width.
    let rest = b.sub(b.int(amount.ty, last), amount);
    match left {
        true => b.or(b.shl(high, amount), b.lshr(b.lshr(low, 1), rest)),
        false => b.or(b.shl(b.shl(high, 1), rest), b.lshr(low, amount)),
    }
}

/// Reverses the order of the groups of `unit` bits.
fn reverse(b: &Builder, x: Value, unit: u32) -> Value {
    let (bits, padded) = (x.ty.bits(), x.ty.bits().next_power_of_two());
    let steps = (unit.ilog2()..padded.ilog2()).map(|power| 1u64 << power);
    let reversed = steps.fold(b.resize(x, padded, false), |x, step| {
        let lower = u64::MAX / ((1 << step) + 1);
        b.or(b.shl(b.and(x, lower), step), b.and(b.lshr(x, step), lower))
    });
    b.resize(b.lshr(reversed, u64::from(padded - bits)), bits, false)
}

/// From the lowest bit, `classes` names the two kinds of NaN and then the ranges from -inf to inf.
fn is_class(b: &Builder, x: Value, classes: u64) -> Value {
    let bits = b.reinterpret(x, Element::Int(x.ty.bits()));
    let fraction_bits = match x.ty.element {
        Element::F16 => 10,
        Element::F32 => 23,
        _ => 52,
    };
    let (sign, normal) = (1u64 << (x.ty.bits() - 1), 1u64 << fraction_bits);
    let (infinity, quiet) = (sign - normal, sign - normal / 2);
    let magnitudes = [
        (0, 1, [5, 6]),
        (1, normal, [4, 7]),
        (normal, infinity, [3, 8]),
        (infinity, infinity + 1, [2, 9]),
        (infinity + 1, quiet, [0, 0]),
        (quiet, sign, [1, 1]),
    ];
    if classes == 0b1111_0000 {
        // What `.ftz` asks, in one instruction.
        let least = b.reinterpret(b.int(bits.ty, normal), x.ty.element);
        return b.fcmp(FloatPredicate::OLT, b.lanewise("fabs", &[x]), least);
    }
    let no = b.int(Type::I1.with_lanes(x.ty.lanes), 0);
    magnitudes.into_iter().fold(no, |any, (start, end, signs)| {
        let value = match signs.map(|class| classes >> class & 1 != 0) {
            [false, false] => return any,
            [true, true] => b.and(bits, sign - 1),
            [negative, _] => b.xor(bits, if negative { sign } else { 0 }),
        };
        b.or(any, b.icmp(ULT, b.sub(value, start), end - start))
    })
}

fn with_overflow(b: &Builder, operation: &str, x: Value, y: Value) -> Option<[Value; 2]> {
    let (signed, bits) = (operation.starts_with('s'), x.ty.bits());
    let [x, y] = [x, y].map(|it| b.resize(it, 2 * bits, signed));
    let exact = match &operation[1..] {
        "add" => b.add(x, y),
        "sub" => b.sub(x, y),
        "mul" => b.mul(x, y),
        _ => return None,
    };
    let cut = b.resize(exact, bits, false);
    Some([cut, b.ne(b.resize(cut, 2 * bits, signed), exact)])
}
