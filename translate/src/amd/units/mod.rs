//! Runs products on the matrix units: WMMA on RDNA 3 and 4, MFMA on CDNA 2 to 4.
//!
//! A unit spreads a matrix over the lanes otherwise than PTX does. Each product gets its operands
//! in the unit's layout, and the arithmetic on its result stays in that layout. [`place`] says how.

mod addresses;
mod back;
mod layout;
mod loads;
mod moves;
mod order;
mod place;
mod products;
mod shapes;
mod stores;
mod survey;
mod tables;
mod twins;
mod views;
mod windows;

use crate::analysis::lock_step;
use crate::gpu::plan::{Form, Plan};
use crate::ir::{Body, MatrixOp, MatrixType, Op, Product, ProductMode, WARP_SIZE};
use crate::passes::matrix::{self, Style};
use crate::passes::{self, Pass, structure};
use anywarp_contract::amd::{MAX_WORK_ITEMS, Packing};
use layout::Layout;

/// A block of fewer full waves would leave some of a compute unit's four matrix units idle.
const MIN_FULL_WAVES: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    Rdna3,
    Rdna4,
    Cdna2,
    Cdna3,
}

impl Unit {
    /// CDNA 4 keeps CDNA 3's instructions. CDNA 1 has none here, since its MFMA is not emulated.
    pub fn of(processor: &str) -> Option<Self> {
        match processor {
            "gfx90a" => Some(Self::Cdna2),
            "gfx942" | "gfx950" => Some(Self::Cdna3),
            _ if processor.starts_with("gfx11") => Some(Self::Rdna3),
            _ if processor.starts_with("gfx12") => Some(Self::Rdna4),
            _ => None,
        }
    }

    fn lanes(self) -> usize {
        if matches!(self, Self::Cdna2 | Self::Cdna3) { 64 } else { 32 }
    }

    /// How many registers of each factor one instruction takes.
    fn factor_registers(self, ty: MatrixType) -> usize {
        match (self, ty.bits()) {
            (Self::Rdna3, 16) => 8,
            (Self::Rdna3, _) | (Self::Rdna4, 16) => 4,
            (Self::Cdna2, 8) => 1,
            _ => 2,
        }
    }

    /// CDNA 2 flushes subnormal factors and sums, as MIOpen's manual says of the MI200. Subnormal
    /// bf16 values are subnormal as f32 too, so a kernel that flushes those can do without them.
    fn multiplies(self, Product { a, b, mode, .. }: Product, style: Style) -> bool {
        use MatrixType::{BF16, F16, S8, U8};
        mode == ProductMode::Plain
            && match (a, b) {
                (F16, F16) => self != Self::Cdna2,
                (BF16, BF16) => self != Self::Cdna2 || style.flushes,
                (S8, S8) => true,
                (S8 | U8, S8 | U8) => matches!(self, Self::Rdna3 | Self::Rdna4),
                _ => false,
            }
    }

    /// The kernel with its products on this unit and no other matrix operation left, if it has any
    /// such product and its warps can run in lock step.
    pub fn adapt(self, kernel: &Body, threads: u32, style: Style) -> Option<(Body, Plan, Packing)> {
        let takes =
            |op| matches!(op, MatrixOp::Multiply(product) if self.multiplies(product, style));
        let has_product =
            kernel.instructions().any(|it| matches!(it.op, Op::Matrix(op) if takes(op)));
        if !has_product || !threads.is_multiple_of(WARP_SIZE) {
            return None;
        }
        let (mut kernel, lanes) = (kernel.clone(), self.lanes() as u32);
        matrix::expand(&mut kernel, style, |op| takes(op) || matches!(op, MatrixOp::Load(_)));
        let mut waves_meet = false;
        let plan = Plan::make(&mut kernel, threads, super::LIMITS, |arranged| {
            waves_meet = lanes == WARP_SIZE || lock_step::meetings(arranged, lanes).barriers;
            Form::LockStep
        });
        if plan.form != Form::LockStep {
            return None;
        }
        passes::matrix::join_phis(&mut kernel);
        kernel.run(Pass::PairProducts, shapes::pair);
        structure::arrange_loops(&mut kernel);
        let packing = self.packing(&kernel, &plan, waves_meet)?;
        let layout = Layout { unit: self, packing };
        kernel.run(Pass::MatrixUnits, |it| place::products(it, layout, threads));
        passes::optimise(&mut kernel);
        matrix::expand(&mut kernel, style, |_| false);
        kernel.run(Pass::ShortenLives, order::shorten_lives);
        Some((kernel, plan, packing))
    }

    /// An MFMA needs all 64 lanes. So two warps share a wave only if they reach each product
    /// together. Otherwise each gets a wave, whose upper half mirrors the lower.
    fn packing(self, kernel: &Body, plan: &Plan, waves_meet: bool) -> Option<Packing> {
        let lanes = self.lanes() as u32;
        let can_share = || {
            let mut blocks = kernel.blocks.iter().zip(lock_step::uniformity(kernel, lanes).flow);
            waves_meet
                && plan.threads.is_multiple_of(lanes)
                && blocks.all(|(block, flow)| {
                    flow.others.none()
                        || block.instructions.iter().all(|it| survey::product_of(it).is_none())
                })
        };
        // A barrier's vote would count the mirroring lanes.
        let can_mirror =
            !plan.barrier_votes && Packing::HalfWaves.work_items(plan.threads) <= MAX_WORK_ITEMS;
        let should_share = plan.threads >= MIN_FULL_WAVES * lanes || !can_mirror;
        if lanes == WARP_SIZE || should_share && can_share() {
            return Some(Packing::FullWaves);
        }
        can_mirror.then_some(Packing::HalfWaves)
    }
}

/// The last step for an adapted kernel, on a GPU on which a lane can have so many `registers`.
pub fn avoid_spills(kernel: &mut Body, registers: u32) {
    kernel.run_if(Pass::Windows, |it| windows::cut(it, registers));
}
