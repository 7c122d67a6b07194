//! Writes an address so that any lane can compute any other's.

use crate::analysis::divergence::{Divergence, VaryingBits};
use crate::analysis::patterns::{Pattern, Patterns};
use crate::ir::IntegerOp::{Add, MulLo, Shl, Sub};
use crate::ir::Operand::{self, Imm};
use crate::ir::{Body, Instruction, Op, Reg};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

/// Bounds the work for one address.
const MAX_DEPTH: usize = 10;

pub const ONE: Operand = Imm(1);

/// The sum of values that the whole warp shares, each times a factor for each lane. It wraps as
/// the address does.
pub type Linear = IndexMap<Operand, Pattern>;

pub struct Addresses<'a> {
    definitions: FxHashMap<Reg, &'a Instruction>,
    patterns: Patterns,
    divergence: &'a Divergence<VaryingBits>,
}

fn scaled(mut linear: Linear, factors: &Pattern) -> Linear {
    for pattern in linear.values_mut() {
        *pattern = std::array::from_fn(|lane| pattern[lane].wrapping_mul(factors[lane]));
    }
    linear
}

pub fn sum(mut linear: Linear, other: Linear) -> Linear {
    for (value, factors) in other {
        let pattern = linear.entry(value).or_default();
        *pattern = std::array::from_fn(|lane| pattern[lane].wrapping_add(factors[lane]));
    }
    linear
}

pub fn constant(value: u64) -> Linear {
    [(ONE, [value; 32])].into()
}

impl<'a> Addresses<'a> {
    pub fn new(kernel: &'a Body, divergence: &'a Divergence<VaryingBits>) -> Self {
        let definitions =
            kernel.instructions().filter_map(|it| Some((*it.dst.first()?, it))).collect();
        Self { definitions, patterns: Patterns::new(kernel), divergence }
    }

    pub fn linear(&self, address: Operand) -> Option<Linear> {
        self.to_depth(address, MAX_DEPTH)
    }

    fn to_depth(&self, operand: Operand, depth: usize) -> Option<Linear> {
        if let Some(pattern) = self.patterns.of(operand) {
            return Some([(ONE, pattern)].into());
        }
        let shared = !self.divergence.varies(operand);
        // A shared value is opened only to take a constant out, by which neighbours may differ.
        let opened = || {
            let Instruction { op: Op::Integer(op, _), src, .. } =
                self.definitions.get(&operand.reg()?)?
            else {
                return None;
            };
            let (&[a, b], depth) =
                (<&[Operand; 2]>::try_from(&src[..]).ok()?, depth.checked_sub(1)?);
            let linear = |operand| self.to_depth(operand, depth);
            match op {
                _ if shared && b.imm().is_none() => None,
                Add => Some(sum(linear(a)?, linear(b)?)),
                Sub => Some(sum(linear(a)?, scaled(linear(b)?, &[u64::MAX; 32]))),
                Shl => Some(scaled(linear(a)?, &[1u64.unbounded_shl(b.imm()? as u32); 32])),
                MulLo => match self.patterns.of(b) {
                    Some(factors) => Some(scaled(linear(a)?, &factors)),
                    None => Some(scaled(linear(b)?, &self.patterns.of(a)?)),
                },
                _ => None,
            }
        };
        opened().or_else(|| shared.then(|| [(operand, [1; 32])].into()))
    }
}
