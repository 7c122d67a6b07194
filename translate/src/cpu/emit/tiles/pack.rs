//! Lays out a factor for [`super::multiply`].
//!
//! Each word becomes one or two terms, and each tile a register for each term. A keeps PTX's order of
//! the lanes. B is ordered by the quarter of `k`, and then has the even columns before the odd ones.

use super::super::{Emitter, LANES};
use super::{ALIGNMENT, WORDS, bfloats};
use crate::ir::MatrixType;
use crate::ir::tile::{Factor, Term};
use crate::llvm::{Element, Value};
use crate::lower;

const TOP_BITS: u64 = 0x8080_8080;

impl Emitter<'_, '_> {
    /// Each tile is 64 halves, which may be transposed.
    pub(super) fn pack(&self, factor: Factor, tiles: &[(Value, bool)], slot: Value) {
        let terms = Vec::from_iter(tiles.iter().flat_map(|&tile| self.terms(factor, tile)));
        for (index, &term) in (0..).zip(&terms) {
            self.b.store(term, self.register(slot, index), ALIGNMENT);
        }
        if factor.is_a && factor.kernel.flips_b() {
            self.pack_corrections(factor, &terms, slot);
        }
        if factor.kernel.term == Term::TwoBfloats {
            bfloats::note_tiny(self.b, &terms, self.register(slot, factor.registers()));
        }
    }

    fn terms(&self, factor: Factor, (halves, transposed): (Value, bool)) -> Vec<Value> {
        let b = self.b;
        let position = |lane: u32, half: u32| {
            let (line, quarter) = if factor.is_a {
                (lane / 4, lane % 4)
            } else {
                (lane % 4 * 2 + lane / 4 % 2, lane / 8)
            };
            let k = 2 * quarter + half;
            if transposed { 8 * k + line } else { 8 * line + k }
        };
        let ordered = || b.permute(halves, (0..2 * LANES).map(|it| position(it / 2, it % 2)));
        let words = || b.bitcast(ordered(), WORDS);
        match (factor.kernel.term, factor.ty()) {
            (Term::Float, MatrixType::F16) => Vec::from([0, 1].map(|half| {
                let narrow = b.permute(halves, (0..LANES).map(|lane| position(lane, half)));
                b.float_cast(b.reinterpret(narrow, Element::F16), Element::F32)
            })),
            (Term::Float, MatrixType::BF16) => {
                vec![b.shl(words(), 16), b.and(words(), 0xffff_0000)]
            }
            (Term::Float, _) => vec![b.and(words(), 0xffff_e000)],
            // The instruction takes the high halves first.
            (Term::TwoBfloats, _) => {
                vec![b.permute(halves, (0..2 * LANES).map(|it| position(it / 2, 1 - it % 2)))]
            }
            (Term::TwoShorts, ty) => Vec::from(
                [0, 8].map(|bit| lower::field(b, ordered(), bit, 8, ty == MatrixType::S8)),
            ),
            (Term::FourBytes, _) if !factor.is_a && factor.kernel.flips_b() => {
                vec![b.xor(words(), TOP_BITS)]
            }
            (Term::FourBytes, _) => vec![words()],
        }
    }

    /// Flipping B's top bits adds to each sum what a B of just those bits would.
    fn pack_corrections(&self, factor: Factor, terms: &[Value], slot: Value) {
        let (b, (down, _)) = (self.b, factor.kernel.tiles());
        let (top, zero) = (b.int(WORDS, TOP_BITS), b.int(WORDS, 0));
        for rows in 0..down {
            let tiles = terms.iter().skip(rows as usize).step_by(down as usize);
            let add = |sum, &tile| self.dot_bytes(factor.ty() == MatrixType::S8, [tile, top, sum]);
            let share = |sums, bit| b.add(sums, b.permute(sums, (0..LANES).map(|lane| lane ^ bit)));
            let excess = [1, 2].into_iter().fold(tiles.fold(zero, add), share);
            let place = self.register(slot, factor.registers() + rows);
            b.store(b.sub(zero, excess), place, ALIGNMENT);
        }
    }
}
