//! Statements that hand whole tiles from product to product, which the CPU does in memory.

use super::products::list;
use super::{Company, Generator, emit, pick};

impl Generator {
    pub(super) fn in_place_statement(&mut self, company: Company) {
        let (tile, other) = (self.tile(), self.tile());
        match (self.rng.u32(..12), company) {
            (0, _) | (1..8, Company::Unknown) => {
                (0..4).for_each(|n| emit!(self, "mov.u32 t{}, t{};", tile + n, other + n));
            }
            (1, _) => {
                for (x, y) in (tile..tile + 4).zip(other..) {
                    emit!(self, "mov.u32 x, t{x}; mov.u32 t{x}, t{y}; mov.u32 t{y}, x;");
                }
            }
            (2, _) if !self.parts_warps => emit!(self, "bar.sync 0;"),
            (3, _) => self.accumulate(tile, other),
            (_, Company::Warp) => self.accumulate(tile, tile),
            (_, Company::Unknown) => {
                (tile..tile + 4).for_each(|it| emit!(self, "mov.u32 t{it}, 0;"))
            }
        }
    }

    /// Now and then the memory that the factors came from changes before they are used.
    fn accumulate(&mut self, d: u32, c: u32) {
        for (name, count) in [("a", 4), ("b", 2)] {
            self.factor(name, count, false);
            if self.rng.u32(..4) == 0 {
                self.store_matrix();
            }
        }
        let types = pick(&mut self.rng, &["s8.s8", "s8.u8", "u8.s8", "u8.u8"]);
        let [d, a, b, c] = [list("t", d, 4), list("a", 0, 4), list("b", 0, 2), list("t", c, 4)];
        emit!(self, "mma.sync.aligned.m16n8k32.row.col.s32.{types}.s32 {d}, {a}, {b}, {c};");
    }
}
