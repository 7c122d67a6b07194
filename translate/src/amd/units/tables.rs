//! Values that depend on the lane alone, and moves between lanes that they steer.

use super::layout::Slot;
use crate::ir::IntegerOp::{Add, And, Compare, MulLo, Shr};
use crate::ir::Operand::{self, Imm};
use crate::ir::{Editor, IntType, Op, Relation, UnitOp, Width};
use std::collections::BTreeSet;

/// A value for each lane of the wave.
pub type Table = Vec<u64>;

/// Computes the table from the lane's bits. Most are a few fields of them, each times a constant.
pub fn emit(editor: &mut Editor<'_>, width: Width, table: &[u64]) -> Operand {
    // Term `n` counts in the lanes that have all the bits of `n`.
    let mut terms = table.to_vec();
    for bit in (0..table.len().ilog2()).map(|it| 1 << it) {
        for lane in (0..table.len()).filter(|lane| lane & bit != 0) {
            terms[lane] = terms[lane].wrapping_sub(terms[lane ^ bit]) & width.mask();
        }
    }
    let (int, lane) = (IntType::unsigned(width), editor.value(Op::Unit(UnitOp::Lane), &[]));
    let mut sum = Imm(terms[0] & width.mask());
    for bits in 1..terms.len() {
        let factor = terms[bits];
        if factor == 0 {
            continue;
        }
        let term = if bits.is_power_of_two() {
            let mut length = 1;
            while terms.get(bits << length) == Some(&(factor << length & width.mask())) {
                terms[bits << length] = 0;
                length += 1;
            }
            let shifted = editor.u32(Shr, lane, Imm(bits.ilog2().into()));
            let field = editor.u32(And, shifted, Imm((1 << length) - 1));
            let field = editor.resize(field, IntType::U32, width);
            editor.integer(MulLo, int, field, Imm(factor))
        } else {
            let set = editor.u32(And, lane, Imm(bits as u64));
            let all = editor.u32(Compare(Relation::Eq), set, Imm(bits as u64));
            editor.select(width, all, Imm(factor), Imm(0))
        };
        sum = editor.integer(Add, int, sum, term);
    }
    sum
}

/// Gives each lane the word that `wanted` names for it.
pub fn gather(editor: &mut Editor<'_>, registers: &[Operand], wanted: &[Slot]) -> Operand {
    let lanes: Table = wanted.iter().map(|slot| slot.lane as u64).collect();
    let stays = lanes.iter().copied().eq(0..lanes.len() as u64);
    // Among the operands, so that one which stands in several registers is read once.
    let first_like =
        |slot: &Slot| registers.iter().take_while(|&&it| it != registers[slot.register]).count();
    let choices: Table = wanted.iter().map(|slot| first_like(slot) as u64).collect();
    let (lane, choice) = (emit(editor, Width::B32, &lanes), emit(editor, Width::B32, &choices));
    let mut result = None;
    for index in BTreeSet::from_iter(choices) {
        let value = match registers[index as usize] {
            held @ Operand::Reg(_) if !stays => editor.value(Op::Unit(UnitOp::Read), &[held, lane]),
            same => same,
        };
        let chosen = editor.u32(Compare(Relation::Eq), choice, Imm(index));
        result =
            Some(result.map_or(value, |other| editor.select(Width::B32, chosen, value, other)));
    }
    result.expect("a wave has lanes")
}
