//! `mma.sp`. A is spread out with zeros, and multiplied as a dense matrix.
//!
//! Each four *units* of a row of A have two stored ones, and four bits of metadata say where those
//! belong. A unit is 16 bits for types that wide or wider, and else a byte:
//!
//! ```text
//! stored x y, metadata 0b11_01   ->   0 x 0 y
//! ```
//!
//! Hardware never multiplies the zeros. That shows only if B has an infinity or a NaN, so then each
//! row is computed alone, with those elements of B cleared that the row leaves out.

use super::Parser;
use super::builder::Builder;
use super::product::Form;
use super::small_floats::{E4M3, E5M2};
use crate::error::{Result, ensure};
use crate::ir::IntegerOp::*;
use crate::ir::Operand::{self, Imm};
use crate::ir::{MatrixType, Product, Relation, VoteMode, WarpOp, Width};
use crate::syntax::Type;

#[derive(Clone, Copy)]
pub(super) struct Metadata {
    word: Operand,
    /// The first of a group's four lanes that has some.
    first_member: u64,
}

impl Parser<'_, '_> {
    pub(super) fn metadata(&mut self, product: Product) -> Result<Metadata> {
        let word = self.src(Type::B32)?;
        self.next_operand()?;
        let selector = self.lexer.constant()?.integer()?;
        let members = u64::from(product.k) * u64::from(product.a.bits()) / unit_bits(product) / 16;
        let count = 4 / members;
        ensure!(selector < count, "the sparsity selector must be below {count}");
        Ok(Metadata { word, first_member: selector * members })
    }
}

fn unit_bits(product: Product) -> u64 {
    if product.a.bits() >= 16 { 16 } else { 8 }
}

/// The bits of a register of B that are all set in an element which is not finite.
fn special_bits(form: &Form) -> Option<u64> {
    use MatrixType as T;
    match (form.product.b, form.small.map(|[_, b]| b)) {
        (T::F16, _) => Some(0x7c00_7c00),
        (T::BF16, _) => Some(0x7f80_7f80),
        (T::TF32, _) => Some(0x7f80_0000),
        (T::E5M2, None) | (_, Some(E5M2)) => Some(0x7c7c_7c7c),
        (T::E4M3, None) | (_, Some(E4M3)) => Some(0x7f7f_7f7f),
        _ => None,
    }
}

impl Builder {
    pub(super) fn sparse_product(
        &mut self,
        form: &Form,
        metadata: Metadata,
        stored: &[Operand],
        b: &[Operand],
        c: &[Operand],
    ) -> Result<Vec<Operand>> {
        let a = self.spread(form.product, metadata, stored)?;
        let d = self.dense_product(form, &a, b, c)?;
        let Some(special) = special_bits(form) else { return Ok(d) };
        let has_special = self.any_element_has(b, special)?;
        let done = self.branch(has_special, false);

        let kept =
            self.spread(form.product, metadata, &vec![Imm(u32::MAX.into()); stored.len()])?;
        let (group, member) = self.group_and_member()?;
        let row = self.register(Width::B32);
        self.copy(row, Imm(0))?;
        let next_row = self.label_here();
        let (own, lower) = (self.u32(And, row.into(), Imm(7))?, self.u32(Shr, row.into(), Imm(3))?);
        let is_lower = self.u32(Compare(Relation::Eq), lower, Imm(1))?;
        let mut cleared = Vec::new();
        for (&b, kept) in b.iter().zip(kept.chunks(2)) {
            let kept = self.select(Width::B32, is_lower, kept[1], kept[0])?;
            let kept = self.read_member(kept, own, member)?;
            cleared.push(self.u32(And, b, kept)?);
        }
        for (index, alone) in self.dense_product(form, &a, &cleared, c)?.into_iter().enumerate() {
            let held = self.u32(Add, group, Imm(if 2 * index < d.len() { 0 } else { 8 }))?;
            let is_held = self.u32(Compare(Relation::Eq), held, row.into())?;
            let result = self.select(Width::B32, is_held, alone, d[index])?;
            self.copy(d[index].reg().expect("a product makes new registers"), result)?;
        }
        let following = self.u32(Add, row.into(), Imm(1))?;
        self.copy(row, following)?;
        let has_more = self.u32(Compare(Relation::Lt), following, Imm(16))?;
        let again = self.branch(has_more, true);
        self.connect(again, next_row);
        self.land(done);
        Ok(d)
    }

    /// The dense fragment of A. A stored register covers two steps, so a lane's part of a step lies
    /// in the register of member `2 * step + member / 2`.
    fn spread(
        &mut self,
        product: Product,
        at: Metadata,
        stored: &[Operand],
    ) -> Result<Vec<Operand>> {
        let (unit, (group, member)) = (unit_bits(product), self.group_and_member()?);
        let (pair, odd) = (self.u32(Shr, member, Imm(1))?, self.u32(And, member, Imm(1))?);
        let mut dense = Vec::new();
        for (step, lower) in (0..stored.len() as u64).flat_map(|step| [(step, 0), (step, 1)]) {
            let source = self.u32(Add, pair, Imm(step % 2 * 2))?;
            let mut units =
                self.read_member(stored[(step / 2 * 2 + lower) as usize], group, source)?;
            let (holder, nibble, skipped);
            if unit == 16 {
                // Four units are two registers. Both rows have their metadata in one word.
                (holder, nibble) = (step / 2, self.u32(Add, source, Imm(4 * lower))?);
                skipped = self.u32(Shl, odd, Imm(5))?;
            } else {
                (holder, nibble) =
                    (step / 2 * 2 + lower, self.u32(Add, member, Imm(step % 2 * 4))?);
                let first = self.u32(Shl, odd, Imm(4))?;
                (units, skipped) = (self.u32(Shr, units, first)?, Imm(0));
            }
            let word = self.read_member(at.word, group, Imm(at.first_member + holder))?;
            let first = self.u32(Shl, nibble, Imm(2))?;
            let (places, mut register) = (self.u32(Shr, word, first)?, Imm(0));
            for index in 0..2 {
                let place = self.field(places, 2 * index, 2)?;
                let bit = self.u32(MulLo, place, Imm(unit))?;
                // A shift that is out of range leaves nothing.
                let bit = self.u32(Sub, bit, skipped)?;
                let value = self.field(units, unit * index, unit)?;
                let placed = self.u32(Shl, value, bit)?;
                register = self.u32(Or, register, placed)?;
            }
            dense.push(register);
        }
        Ok(dense)
    }

    /// Whether an element in any lane has all of `bits`. Adding the lowest then carries beyond them.
    fn any_element_has(&mut self, registers: &[Operand], bits: u64) -> Result<Operand> {
        let (lowest, mut sums) = (bits & !(bits << 1), Imm(0));
        for &register in registers {
            let field = self.u32(And, register, Imm(bits))?;
            let sum = self.u32(Add, field, Imm(lowest))?;
            sums = self.u32(Or, sums, sum)?;
        }
        let carries = self.u32(And, sums, Imm(bits << 1 & !bits))?;
        let has = self.u32(Compare(Relation::Ne), carries, Imm(0))?;
        self.compute(WarpOp::Vote(VoteMode::Any), &[has, Imm(u32::MAX.into())])
    }
}
