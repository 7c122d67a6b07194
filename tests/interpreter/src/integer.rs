//! Integer and bit operations, on numbers wide enough never to overflow.

use super::Values;
use anywarp_ptx::ir::{IntType, IntegerOp, PermuteMode, Relation};
use smallvec::smallvec;
use std::cmp::Ordering;

/// The results may have bits above their width, which the caller drops.
pub fn evaluate(op: IntegerOp, ty: IntType, src: &[u64]) -> Values {
    use IntegerOp::*;
    let width = ty.width.bits();
    let [x, y, z, w] = std::array::from_fn(|n| src.get(n).copied().unwrap_or(0));
    let (a, b) = (number(ty, x), number(ty, y));
    let result: i128 = match op {
        Add => a + b,
        Sub => a - b,
        AddSaturate => saturate(ty, a + b),
        SubSaturate => saturate(ty, a - b),
        AddCarry | SubBorrow => {
            let (x, rest) = (i128::from(x), i128::from(y) + i128::from(z));
            let total = if op == AddCarry { x + rest } else { x - rest };
            return smallvec![total as u64, (total >> width != 0).into()];
        }
        MulLo | MulWide => a.wrapping_mul(b),
        MulHi => a.wrapping_mul(b) >> width,
        Mul24Lo => field(x, 0, 24, ty.signed) * field(y, 0, 24, ty.signed),
        Mul24Hi => (field(x, 0, 24, ty.signed) * field(y, 0, 24, ty.signed)) >> 16,
        Div => a.checked_div(b).unwrap_or(-1),
        Rem => a.checked_rem(b).unwrap_or(-1),
        Neg => -a,
        Abs => a.abs(),
        Min => a.min(b),
        Max => a.max(b),
        Dot4 { b_signed } => {
            let term = |n: u32| field(x, 8 * n, 8, ty.signed) * field(y, 8 * n, 8, b_signed);
            (0..4).map(term).sum::<i128>() + i128::from(z)
        }
        Dot2 { b_signed, high } => {
            let y = if high { y >> 16 } else { y };
            let term = |n: u32| field(x, 16 * n, 16, ty.signed) * field(y, 8 * n, 8, b_signed);
            (0..2).map(term).sum::<i128>() + i128::from(z)
        }
        Compare(relation) => holds(relation, a.cmp(&b)).into(),
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Not => !a,
        Lookup3(table) => from_bits(32, |n| {
            let row = 4 * u32::from(bit(x, n)) + 2 * u32::from(bit(y, n)) + u32::from(bit(z, n));
            bit(table.into(), row)
        }),
        Shl => a << y.min(width.into()),
        Shr => a >> y.min(width.into()),
        FunnelShift { left, clamp } => {
            let (both, amount) = (i128::from(y << 32 | x), bit_count(z, clamp));
            if left { both << amount >> 32 } else { both >> amount }
        }
        Popc => x.count_ones().into(),
        Clz => ((0..width).rev().take_while(|&n| !bit(x, n)).count() as u64).into(),
        Brev => from_bits(width, |n| bit(x, width - 1 - n)),
        Bfind { shift_amount } => match (0..width).rev().find(|&n| bit(x, n) != (a < 0)) {
            Some(n) if shift_amount => (width - 1 - n).into(),
            Some(n) => n.into(),
            None => -1,
        },
        Bfe => {
            let (start, length) = (u32::from(y as u8), u32::from(z as u8));
            let fill = ty.signed && length > 0 && bit(x, (start + length - 1).min(width - 1));
            let inside = |n| n < length && start + n < width;
            from_bits(width, |n| if inside(n) { bit(x, start + n) } else { fill })
        }
        Bfi => {
            let (start, length) = (u32::from(z as u8), u32::from(w as u8));
            let inside = |n| (start..start + length).contains(&n);
            from_bits(width, |n| if inside(n) { bit(x, n - start) } else { bit(y, n) })
        }
        Bmsk { clamp } => ((1 << bit_count(y, clamp)) - 1) << bit_count(x, clamp),
        Szext { clamp } => field(x, 0, bit_count(y, clamp), ty.signed),
        Fns => nth_set_bit(x, y as u32, z as i32).map_or(-1, i128::from),
        Prmt(mode) => permute(mode, y << 32 | x, z as u32).into(),
    };
    smallvec![result as u64]
}

/// The number that `bits` stands for.
pub fn number(ty: IntType, bits: u64) -> i128 {
    field(bits, 0, ty.width.bits(), ty.signed)
}

pub fn saturate(ty: IntType, value: i128) -> i128 {
    let count = 1i128 << ty.width.bits();
    let lowest = if ty.signed { -count / 2 } else { 0 };
    value.clamp(lowest, lowest + count - 1)
}

pub fn holds(relation: Relation, order: Ordering) -> bool {
    match relation {
        Relation::Eq => order.is_eq(),
        Relation::Ne => order.is_ne(),
        Relation::Lt => order.is_lt(),
        Relation::Le => order.is_le(),
        Relation::Gt => order.is_gt(),
        Relation::Ge => order.is_ge(),
    }
}

fn field(bits: u64, start: u32, length: u32, signed: bool) -> i128 {
    let count = 1i128 << length;
    let value = i128::from(bits >> start) & (count - 1);
    if signed && 2 * value >= count { value - count } else { value }
}

fn bit(bits: u64, n: u32) -> bool {
    bits >> n & 1 == 1
}

fn from_bits(width: u32, bit: impl Fn(u32) -> bool) -> i128 {
    (0..width).map(|n| i128::from(bit(n)) << n).sum()
}

/// An operand under `.clamp` or `.wrap`.
fn bit_count(operand: u64, clamp: bool) -> u32 {
    (if clamp { operand.min(32) } else { operand % 32 }) as u32
}

fn nth_set_bit(mask: u64, base: u32, offset: i32) -> Option<u32> {
    let mut set = (0..32).filter(|&n| bit(mask, n));
    let skipped = offset.unsigned_abs().saturating_sub(1) as usize;
    match offset.cmp(&0) {
        _ if base > 31 => None,
        Ordering::Equal => set.find(|&n| n == base),
        Ordering::Greater => set.filter(|&n| n >= base).nth(skipped),
        Ordering::Less => set.rev().filter(|&n| n <= base).nth(skipped),
    }
}

fn permute(mode: PermuteMode, source: u64, control: u32) -> u32 {
    let source = source.to_le_bytes();
    let selector = control as usize & 3;
    u32::from_le_bytes(std::array::from_fn(|n| match mode {
        PermuteMode::Generic => {
            let nibble = control as usize >> (4 * n);
            let byte = source[nibble & 7];
            if nibble & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
        }
        PermuteMode::F4e => source[selector + n],
        PermuteMode::B4e => source[(8 + selector - n) % 8],
        PermuteMode::Rc8 => source[selector],
        PermuteMode::Ecl => source[n.max(selector)],
        PermuteMode::Ecr => source[n.min(selector)],
        PermuteMode::Rc16 => source[2 * (selector % 2) + n % 2],
    }))
}
