//! Masks, and doing something for each lane of one.

use super::{Emitter, LANES};
use crate::llvm::{Builder, Type, Value};
use anywarp_contract::CpuLevel;

/// The lanes that are on: never none.
#[derive(Clone, Copy)]
pub struct Mask {
    /// An `i32`, one bit a lane.
    pub bits: Value,
    /// Known to be all `lanes`.
    pub full: bool,
    pub lanes: u32,
}

impl Mask {
    /// The bits of so many lanes.
    pub fn all(lanes: u32) -> u32 {
        u32::MAX >> (LANES - lanes)
    }

    pub fn is_all(self, b: &Builder<'_>) -> Value {
        b.eq(self.bits, u64::from(Self::all(self.lanes)))
    }
}

impl Emitter<'_, '_> {
    pub(super) fn mask_vector(&self, bits: Value) -> Value {
        match self.input.level {
            CpuLevel::Avx512 => {
                let lanes = self.input.lanes;
                self.b.bitcast(self.b.resize(bits, lanes, false), Type::I1.with_lanes(lanes))
            }
            // Without mask registers, LLVM would move the bits of a cast one at a time.
            _ => any_of(self.b, bits, (0..self.input.lanes).map(|lane| 1 << lane)),
        }
    }
}

/// For each of `sets`, whether it shares a lane with `bits`.
pub fn any_of(b: &Builder<'_>, bits: Value, sets: impl Iterator<Item = u32>) -> Value {
    let sets = b.ints(Type::I32, sets.map(u64::from));
    b.ne(b.and(b.splat(bits, sets.ty.lanes), sets), 0)
}

/// Lanes that are off may be undefined, so the caller masks the result.
pub fn to_bits(b: &Builder<'_>, predicate: Value) -> Value {
    b.resize(b.bitcast(b.freeze(predicate), Type::int(predicate.ty.lanes)), LANES, false)
}

pub fn first(b: &Builder<'_>, bits: Value) -> Value {
    b.lanewise("cttz", &[bits, b.int(Type::I1, 1)])
}

/// Joins a power of two of equal vectors.
pub fn concatenate(b: &Builder<'_>, pieces: &[Value]) -> Value {
    if let [whole] = pieces {
        return *whole;
    }
    let (low, high) = pieces.split_at(pieces.len() / 2);
    let (low, high) = (concatenate(b, low), concatenate(b, high));
    b.shuffle(low, high, 0..2 * low.ty.lanes)
}

/// Puts a vector on the stack, from where any lane can be fetched.
pub fn spill(b: &Builder<'_>, vector: Value) -> impl Fn(Value) -> Value {
    let (buffer, element) = (b.variable(vector.ty), vector.ty.with_lanes(1));
    b.store(b.freeze(vector), buffer, 1);
    // Volatile, or LLVM would pick lanes out of registers, which takes several times as long.
    move |lane| {
        b.make_volatile(b.load(element, b.index(buffer, element, b.resize(lane, 64, false)), 1))
    }
}

/// Runs `body` for each lane in `mask`, lowest first, with that lane's number and inputs. An input
/// may be one scalar for all. Returns the results, of the types in `outputs`, as vectors.
pub fn for_each(
    b: &Builder<'_>,
    mask: Mask,
    inputs: &[Value],
    outputs: &[Type],
    body: impl Fn(Value, &[Value]) -> Vec<Value>,
) -> Vec<Value> {
    visit(b, mask, inputs, outputs, false, body)
}

/// As [`for_each`]. If `unrolled`, there is also a copy without a loop, for when all lanes are on.
pub fn visit(
    b: &Builder<'_>,
    mask: Mask,
    inputs: &[Value],
    outputs: &[Type],
    unrolled: bool,
    body: impl Fn(Value, &[Value]) -> Vec<Value>,
) -> Vec<Value> {
    let spilled = |&input: &Value| (input, (input.ty.lanes > 1).then(|| spill(b, input)));
    let inputs: Vec<_> = inputs.iter().map(spilled).collect();
    let outputs: Vec<Type> = outputs.iter().map(|ty| ty.with_lanes(mask.lanes)).collect();
    let buffers: Vec<Value> = outputs.iter().map(|&ty| b.variable(ty)).collect();
    let fetch = |lane: Value| -> Vec<Value> {
        inputs.iter().map(|(all, fetch)| fetch.as_ref().map_or(*all, |it| it(lane))).collect()
    };
    let run = |lane: Value, values: Vec<Value>| {
        for (result, &buffer) in body(lane, &values).into_iter().zip(&buffers) {
            b.store(result, b.index(buffer, result.ty, b.resize(lane, 64, false)), 1);
        }
    };
    let looped = || {
        b.repeat(&[mask.bits], |remaining| {
            let lane = first(b, remaining[0]);
            run(lane, fetch(lane));
            let rest = b.and(remaining[0], b.sub(remaining[0], 1));
            (vec![rest], b.ne(rest, 0))
        });
    };
    if unrolled {
        // Fetched ahead, inputs need not wait for the addresses of the body's stores.
        let eight = |first: u32| {
            let fetched =
                Vec::from_iter((first..first + 8).map(|it| (b.i32(it), fetch(b.i32(it)))));
            fetched.into_iter().for_each(|(lane, values)| run(lane, values));
        };
        b.if_else(mask.is_all(b), || (0..mask.lanes).step_by(8).for_each(eight), looped);
    } else {
        looped();
    }
    outputs.into_iter().zip(buffers).map(|(ty, buffer)| b.load(ty, buffer, 1)).collect()
}
