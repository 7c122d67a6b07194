//! The tables of a run-test, over edge values and random ones.

use super::pick;
use crate::case::Case;
use crate::format::RunTest;
use crate::scalar::Type;
use crate::table::{Column, LANES, Row, Table, Way};
use anyhow::{Result, bail};
use fastrand::Rng;

const LANE_ROWS: usize = 1000;
const UNIFORM_ROWS: usize = 300;
const IMMEDIATE_SETS: usize = 3;
const ATTEMPTS: usize = 1000;

pub fn case(ptx: &str, seed: u64) -> Result<Case> {
    let RunTest { tables, immediates, .. } = RunTest::parse(ptx)?;
    let (mut case, rng) = (Case::new(ptx), &mut Rng::with_seed(seed));
    for mut table in tables {
        let flushes = table.code.contains(".ftz");
        table.results.iter_mut().for_each(|column| column.bound.flush_edge = flushes);
        let rows = (0..LANE_ROWS).map(|_| row(&table, &[], rng)).collect::<Result<Vec<_>>>()?;
        table.add_to(&mut case, &rows, Way::Lanes);
        table.add_to(&mut case, &rows[..UNIFORM_ROWS], Way::Uniform);
        if immediates && table.operands.len() > 1 {
            let models = rows[..IMMEDIATE_SETS].iter().flat_map(|model| [model; LANES]);
            let vary =
                |model: &Row| row(&table, &model.operands[1..], rng).unwrap_or(model.clone());
            table.add_to(&mut case, &models.map(vary).collect::<Vec<_>>(), Way::Mixed);
        }
    }
    Ok(case)
}

/// Operands in the table's domain, of which the last ones are `fixed`.
fn row(table: &Table, fixed: &[u64], rng: &mut Rng) -> Result<Row> {
    for _ in 0..ATTEMPTS {
        let mut operands = Vec::new();
        for column in &table.operands[..table.operands.len() - fixed.len()] {
            operands.push(operand(column, &operands, rng));
        }
        operands.extend(fixed);
        let variables: Vec<_> = (table.operands.iter().zip(&operands))
            .map(|(column, &bits)| (column.register.as_str(), column.ty.integer(bits)))
            .collect();
        if table.domain.as_ref().map_or(Ok(1), |domain| domain.evaluate(&variables))? != 0 {
            return Ok(Row { operands, results: Vec::new() });
        }
    }
    bail!("found no operands in the domain of `{}`", table.name)
}

fn operand(column: &Column, earlier: &[u64], rng: &mut Rng) -> u64 {
    let ty = column.ty;
    let part = |part: u32| {
        let shift = part * ty.bits();
        let earlier: Vec<_> = earlier.iter().map(|bits| bits >> shift & ty.mask()).collect();
        let bits = match ty {
            Type::Float { fraction_bits, .. } => float(ty, fraction_bits, &earlier, rng),
            _ => integer(ty, &earlier, rng),
        };
        (bits & ty.mask()) << shift
    };
    (0..column.parts).map(part).sum()
}

fn nudge(bits: u64, rng: &mut Rng) -> u64 {
    bits.wrapping_add_signed(pick(rng, &[-2, -1, -1, 0, 0, 0, 1, 1]))
}

fn integer(ty: Type, earlier: &[u64], rng: &mut Rng) -> u64 {
    let place = rng.u32(..ty.bits());
    let magnitude = match (rng.u32(..9), earlier) {
        (0, _) => nudge(pick(rng, &[0, ty.sign_bit()]), rng),
        (1, _) => nudge(1 << place, rng),
        (2 | 3, _) => return rng.u64(..70),
        (4, [.., last]) => nudge(*last, rng),
        // On or beside a tie, when converted to floating point.
        (5, _) => nudge(1 << place | 1 << place >> pick(rng, &[8, 11, 24, 53]), rng),
        (6, _) => (rng.u64(..) & ty.mask()) >> place,
        _ => rng.u64(..),
    };
    if rng.u32(..4) == 0 { magnitude.wrapping_neg() } else { magnitude }
}

fn float(ty: Type, fraction_bits: u32, earlier: &[u64], rng: &mut Rng) -> u64 {
    let (one, infinity, unit) = (ty.nearest(1.0), ty.nearest(f64::INFINITY), 1 << fraction_bits);
    // Low bits that are all zero make ties and exact results.
    let fraction = rng.u64(..unit) & u64::MAX << rng.u32(..=fraction_bits);
    let magnitude = match (rng.u32(..12), earlier) {
        (0, _) => pick(rng, &[0, one, infinity, infinity | unit >> 1]),
        (1, _) => nudge(pick(rng, &[1, unit, one, infinity]), rng),
        (2, _) => rng.u64(..3 * unit),
        (3, _) => nudge(ty.nearest(f64::from(rng.i32(-30..66)).exp2()), rng),
        (4, _) => nudge(ty.nearest(f64::from(rng.u32(..600)) / 2.0), rng),
        (5 | 6, [a, b]) => nudge(ty.nearest(ty.float(*a) * ty.float(*b)), rng),
        (5, [a]) => nudge(*a, rng),
        (7, _) => nudge(ty.nearest(f64::from(rng.i32(-152..130)).exp2()) | fraction, rng),
        (8, _) => rng.u64(..),
        (9, _) => one + rng.u64(..16 * unit) - 8 * unit,
        _ => nudge(one + rng.u64(..28) * unit - 14 * unit + fraction, rng),
    };
    if rng.bool() { magnitude ^ ty.sign_bit() } else { magnitude }
}
