//! The tile kernel: an outer product for each `k`, in increasing order.
//!
//! The sums stay in PTX's layout, where each 128 bits of a register are one row's even or odd
//! columns. So B's four terms are repeated across a vector by a load, and each row's term of A across
//! its 128 bits by the cheapest kind of shuffle. Eight vectors of sums are in flight.

use super::super::{Emitter, LANES};
use super::{ALIGNMENT, bfloats};
use crate::cpu::native::dot_halves;
use crate::ir::MatrixType;
use crate::ir::tile::{Factor, Term, TileKernel};
use crate::llvm::{Element, Type, Value};
use anywarp_contract::CpuLevel;

/// A vector's worth of a register: the tile's number from the top, and the first lane.
#[derive(Clone, Copy)]
struct Strip {
    tile: u32,
    lane: u32,
}

impl Emitter<'_, '_> {
    pub(super) fn vector_type(&self) -> Type {
        Type::I32.with_lanes(if self.input.level == CpuLevel::Avx512 { 16 } else { 8 })
    }

    fn strip_pointer(&self, slot: Value, register: u32, strip: Strip) -> Value {
        self.b.field(self.register(slot, register), 4 * strip.lane as usize)
    }

    fn load_strip(&self, slot: Value, register: u32, strip: Strip) -> Value {
        self.b.load(self.vector_type(), self.strip_pointer(slot, register, strip), ALIGNMENT / 2)
    }

    pub(super) fn multiply(&self, kernel: TileKernel, adds: bool, slots: [Value; 3]) {
        let (b, [sums, left, right]) = (self.b, slots);
        let lanes = (0..kernel.tiles().0 * LANES).step_by(self.vector_type().lanes as usize);
        let strips = Vec::from_iter(lanes.map(|it| Strip { tile: it / LANES, lane: it % LANES }));
        for strips in strips.chunks(4) {
            let start = |&strip| self.first_sums(kernel, adds.then_some(sums), left, strip);
            let given = Vec::from_iter(strips.iter().flat_map(start));
            let with = |add_term: &dyn Fn([Value; 3]) -> Value| {
                let totals =
                    self.outer_products(kernel, [left, right], strips, given.clone(), add_term);
                for (&strip, totals) in strips.iter().zip(totals.chunks(2)) {
                    self.store_sums(kernel, sums, strip, [totals[0], totals[1]]);
                }
            };
            match kernel.term {
                Term::Float => with(&|it| super::fma(b, it)),
                Term::FourBytes => {
                    with(&|it| self.dot_bytes(kernel.product.a == MatrixType::S8, it))
                }
                Term::TwoShorts => {
                    with(&|[x, y, sum]| b.add(sum, dot_halves(b, self.input.level, x, y)))
                }
                Term::TwoBfloats => {
                    let notes = [(true, left), (false, right)].map(|(is_a, slot)| {
                        self.register(slot, Factor { kernel, is_a }.registers())
                    });
                    let is_safe = bfloats::cannot_flush(b, notes, if adds { &given } else { &[] });
                    b.if_else(
                        b.likely(is_safe),
                        || with(&|it| bfloats::dot(b, it)),
                        || with(&|it| bfloats::exact_dot(b, it)),
                    );
                }
            }
        }
    }

    /// `totals` has the even and the odd columns of each strip.
    fn outer_products(
        &self,
        kernel: TileKernel,
        [left, right]: [Value; 2],
        strips: &[Strip],
        mut totals: Vec<Value>,
        add_term: &dyn Fn([Value; 3]) -> Value,
    ) -> Vec<Value> {
        let (b, width) = (self.b, self.vector_type().lanes);
        let ((down, depth), terms) = (kernel.tiles(), kernel.terms_per_word());
        for k in 0..depth * 4 * terms {
            let (step, quarter, term) = (k / terms / 4, k / terms % 4, k % terms);
            let ys = [0, 1].map(|odd| {
                let register = self.register(right, step * terms + term);
                let four = b.field(register, (32 * quarter + 16 * odd) as usize);
                b.permute(b.load(Type::I32.with_lanes(4), four, 16), (0..width).map(|it| it % 4))
            });
            for (&strip, totals) in strips.iter().zip(totals.chunks_mut(2)) {
                let all = self.load_strip(left, (step * down + strip.tile) * terms + term, strip);
                let x = b.permute(all, (0..width).map(|lane| lane & !3 | quarter));
                totals.iter_mut().zip(ys).for_each(|(sum, y)| *sum = add_term([x, y, *sum]));
            }
        }
        totals
    }

    /// What the even and the odd columns start from.
    fn first_sums(
        &self,
        kernel: TileKernel,
        sums: Option<Value>,
        a: Value,
        strip: Strip,
    ) -> [Value; 2] {
        let (b, ty) = (self.b, self.vector_type());
        let corrections = Factor { kernel, is_a: true }.registers();
        let correction =
            kernel.flips_b().then(|| self.load_strip(a, corrections + strip.tile, strip));
        [0, 1].map(|odd| {
            let given = sums.map_or(b.int(ty, 0), |sums| {
                if kernel.product.c != MatrixType::F16 {
                    return self.load_strip(sums, 2 * strip.tile + odd, strip);
                }
                let pairs = self.load_strip(sums, strip.tile, strip);
                let half = b.resize(b.lshr(pairs, u64::from(16 * odd)), 16, false);
                b.bitcast(b.float_cast(b.reinterpret(half, Element::F16), Element::F32), ty)
            });
            correction.map_or(given, |it| b.add(given, it))
        })
    }

    fn store_sums(&self, kernel: TileKernel, sums: Value, strip: Strip, totals: [Value; 2]) {
        let b = self.b;
        let store = |value, register| {
            b.store(value, self.strip_pointer(sums, register, strip), ALIGNMENT / 2)
        };
        if kernel.product.d == MatrixType::F16 {
            let [even, odd] =
                totals.map(|it| b.float_cast(b.reinterpret(it, Element::F32), Element::F16));
            let width = even.ty.lanes;
            store(
                b.shuffle(even, odd, (0..2 * width).map(|it| it / 2 + it % 2 * width)),
                strip.tile,
            );
        } else {
            store(totals[0], 2 * strip.tile);
            store(totals[1], 2 * strip.tile + 1);
        }
    }
}
