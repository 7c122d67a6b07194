//! Runs products on the matrix units: WMMA on RDNA 3 and 4, MFMA on CDNA 3 and 4.
//!
//! A unit spreads a matrix over the lanes otherwise than PTX does. Each product gets its operands
//! in the unit's layout, from the cheapest source: an earlier product, memory, or other lanes.

mod addresses;
mod layout;
mod memory;
mod place;
mod shapes;
mod tables;

use crate::gpu::plan::{Form, Plan};
use crate::ir::{Body, MatrixOp, MatrixType, Op, Product, ProductMode, Tiles, WARP_SIZE};
use crate::passes::matrix::{self, Style};
use crate::passes::{self, Pass, structure};
use anywarp_contract::amd::{MAX_WORK_ITEMS, Packing};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    Rdna3,
    Rdna4,
    Cdna3,
}

impl Unit {
    /// CDNA 4 keeps CDNA 3's instructions. CDNA 2 has none here, since its MFMA flushes subnormal
    /// f16 values, and neither has CDNA 1, whose MFMA is not emulated.
    pub fn of(processor: &str) -> Option<Self> {
        match processor {
            "gfx942" | "gfx950" => Some(Self::Cdna3),
            _ if processor.starts_with("gfx11") => Some(Self::Rdna3),
            _ if processor.starts_with("gfx12") => Some(Self::Rdna4),
            _ => None,
        }
    }

    fn lanes(self) -> usize {
        if self == Self::Cdna3 { 64 } else { 32 }
    }

    /// How many groups of 16 lanes a wave has.
    fn groups(self) -> usize {
        self.lanes() / 16
    }

    /// How many registers of each factor one instruction takes.
    fn factor_registers(self, ty: MatrixType) -> usize {
        match (self, ty.bits()) {
            (Self::Rdna3, 16) => 8,
            (Self::Rdna3, _) | (Self::Rdna4, 16) => 4,
            _ => 2,
        }
    }

    fn accumulator_registers(self) -> usize {
        16 / self.groups()
    }

    /// A wave of 64 is one warp, whose upper half mirrors the lower and holds its share of a matrix.
    pub fn packing(self) -> Packing {
        if self == Self::Cdna3 { Packing::HalfWaves } else { Packing::FullWaves }
    }

    fn multiplies(self, Product { a, b, mode, .. }: Product) -> bool {
        use MatrixType::{BF16, F16, S8, U8};
        mode == ProductMode::Plain
            && match (a, b) {
                (F16, F16) | (BF16, BF16) | (S8, S8) => true,
                (S8 | U8, S8 | U8) => self != Self::Cdna3,
                _ => false,
            }
    }

    /// The kernel with its products on this unit and no other matrix operation left, if it has any
    /// such product and its warps can run in lock step.
    pub fn adapt(self, kernel: &Body, threads: u32, style: Style) -> Option<(Body, Plan)> {
        let takes = |op| matches!(op, MatrixOp::Multiply(product) if self.multiplies(product));
        let has_product =
            kernel.instructions().any(|it| matches!(it.op, Op::Matrix(op) if takes(op)));
        let fits = self.packing().work_items(threads) <= MAX_WORK_ITEMS;
        if !has_product || !fits || !threads.is_multiple_of(WARP_SIZE) {
            return None;
        }
        let mut kernel = kernel.clone();
        let loads_rows = |op| matches!(op, MatrixOp::Load(Tiles { transposed: false, .. }));
        matrix::expand(&mut kernel, style, |op| takes(op) || loads_rows(op));
        let plan = Plan::make(&mut kernel, threads, super::LIMITS, |_| Form::LockStep);
        // A barrier would count the mirroring lanes.
        if plan.form != Form::LockStep || (self == Self::Cdna3 && plan.barrier_votes) {
            return None;
        }
        kernel.run(Pass::PairProducts, shapes::pair);
        structure::arrange_loops(&mut kernel);
        kernel.run(Pass::MatrixUnits, |it| place::products(it, self));
        passes::optimise(&mut kernel);
        matrix::expand(&mut kernel, style, |_| false);
        Some((kernel, plan))
    }
}
