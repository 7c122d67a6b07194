//! Decides whether to run each warp as slices of 8 or 16 lanes, one after another.
//!
//! A whole warp's value fills four of AVX2's 16 registers and two of AVX-512's 32, so a kernel that
//! keeps many values spends its time spilling them. But each of those registers is also a chain of its
//! own, which hides latency. Slices are only for kernels that cannot tell the difference.

use super::{Analysis, slice_order};
use crate::analysis::divergence::shape::Shape;
use crate::ir::cfg::{self, Loops};
use crate::ir::{Body, ControlOp, Instruction, MemoryOp, Op, Operand, Reg, WARP_SIZE, Width};
use anywarp_contract::CpuLevel;

/// With so many words in use, a whole warp no longer fits the registers.
const AVX2_PRESSURE: f64 = 8.0;
const AVX512_PRESSURE: f64 = 17.0;
/// With so many no slice fits either, and a spilled value costs less than a wait for a result.
const CROWDED: f64 = 30.0;
/// With up to so many, a loop and its constants fit AVX2's registers in 16 lanes.
const ROOMY: f64 = 5.0;

/// Two pipes, each with a latency of four.
const MIN_PARALLELISM: f64 = 8.0;

/// How many times as often a loop's body is taken to run as the code around it.
const TRIPS: f64 = 8.0;

/// The kernel to run in slices and their lanes, if that is faster.
pub fn if_better(kernel: &Body, analysis: &Analysis, level: CpuLevel) -> Option<(Body, u32)> {
    if kernel.instructions().any(needs_whole_warp) {
        return None;
    }
    let pressure = pressure(kernel, analysis);
    let fills_pipes = || parallelism(kernel, analysis) >= MIN_PARALLELISM;
    let lanes = match level {
        CpuLevel::Avx512 => {
            ((AVX512_PRESSURE..CROWDED).contains(&pressure) && fills_pipes()).then_some(16)
        }
        CpuLevel::Avx2 if pressure >= CROWDED => fills_pipes().then_some(8),
        CpuLevel::Avx2 if pressure <= ROOMY => has_uneven_loop(kernel, analysis).then_some(16),
        _ => (pressure > AVX2_PRESSURE || has_uneven_loop(kernel, analysis)).then_some(8),
    }?;
    Some((slice_order::keep_order(kernel, analysis)?, lanes))
}

/// Whether so much is spilled that LLVM's scheduler does harm. To free registers it would finish one
/// part of the warp before it starts the next, and spill all that they share.
pub fn is_crowded(kernel: &Body, analysis: &Analysis, level: CpuLevel) -> bool {
    level >= CpuLevel::Avx2
        && analysis.lanes == WARP_SIZE
        && !kernel.instructions().any(|it| matches!(it.op, Op::Matrix(_) | Op::Tile(_)))
        && pressure(kernel, analysis) >= CROWDED
}

fn needs_whole_warp(instruction: &Instruction) -> bool {
    match instruction.op {
        Op::Lanes(_) | Op::Matrix(_) | Op::Scheduling(_) | Op::Call(_) => true,
        Op::Control(ControlOp::Printf) | Op::Memory(MemoryOp::Fence(..)) => true,
        Op::Memory(MemoryOp::Load(access) | MemoryOp::Store(access)) => {
            access.consistency.is_strong()
        }
        _ => false,
    }
}

/// Whether lanes leave a loop of pure arithmetic apart. Fewer of a slice's then wait for the last.
fn has_uneven_loop(kernel: &Body, analysis: &Analysis) -> bool {
    let loops = Loops::new(&cfg::predecessors(kernel));
    let (mut uneven, mut pure) =
        (vec![false; kernel.blocks.len()], vec![true; kernel.blocks.len()]);
    for (id, block) in kernel.ids().zip(&kernel.blocks) {
        let diverges = analysis.diverges(block);
        let leaves = block.terminator.successors().iter().any(|&next| loops.leaves(id, next));
        for header in loops.around(id) {
            uneven[header.index()] |= diverges && leaves && loops.innermost(id) == Some(header);
            pure[header.index()] &= block.instructions.iter().all(|it| it.op.is_arithmetic());
        }
    }
    uneven.into_iter().zip(pure).any(|(uneven, pure)| uneven && pure)
}

/// How many vector instructions there are for each on the longest chain through its block.
fn parallelism(kernel: &Body, analysis: &Analysis) -> f64 {
    let loops = Loops::new(&cfg::predecessors(kernel));
    let (mut depths, mut all, mut chained) =
        (vec![(None, 0u32); kernel.registers.len()], 0.0, 0.0f64);
    for (id, block) in kernel.ids().zip(&kernel.blocks) {
        let (mut count, mut longest) = (0, 0);
        let is_vector = |reg: &Reg| analysis.fact_of(*reg) == Some(&Shape::Varying);
        for it in block.instructions.iter().filter(|it| it.dst.iter().any(is_vector)) {
            let sources = it.src.iter().filter_map(|it| it.reg()).map(|reg| depths[reg.index()]);
            let depth = 1 + sources.filter(|it| it.0 == Some(id)).map(|it| it.1).max().unwrap_or(0);
            it.dst.iter().for_each(|reg| depths[reg.index()] = (Some(id), depth));
            (count, longest) = (count + 1, longest.max(depth));
        }
        let weight = TRIPS.powi(loops.around(id).count() as i32);
        all += weight * f64::from(count);
        chained += weight * f64::from(longest);
    }
    all / chained.max(1.0)
}

/// The 32-bit words of vectors that are in use at the average vector instruction.
fn pressure(kernel: &Body, analysis: &Analysis) -> f64 {
    let is_vector = |reg: Reg| {
        analysis.fact_of(reg) == Some(&Shape::Varying) && kernel.width(reg) != Width::Pred
    };
    let loops = Loops::new(&cfg::predecessors(kernel));
    let mut spans: Vec<Option<(usize, usize)>> = vec![None; kernel.registers.len()];
    let mut weights = Vec::new();
    for (id, block) in kernel.ids().zip(&kernel.blocks) {
        let mut touch = |reg: Reg, at: usize| spans[reg.index()].get_or_insert((at, at)).1 = at;
        block.phis.iter().for_each(|phi| touch(phi.dst, weights.len()));
        for instruction in &block.instructions {
            let sources = instruction.src.iter().filter_map(|source| source.reg());
            sources.chain(instruction.dst.iter().copied()).for_each(|it| touch(it, weights.len()));
            let counts = instruction.dst.iter().any(|&reg| is_vector(reg));
            weights.push(if counts { TRIPS.powi(loops.around(id).count() as i32) } else { 0.0 });
        }
        for next in block.terminator.successors() {
            let carried = kernel.blocks[next.index()].phis.iter().map(|phi| phi.from(id));
            carried.filter_map(Operand::reg).for_each(|reg| touch(reg, weights.len()));
        }
    }
    let mut before = vec![0.0];
    weights.iter().for_each(|weight| before.push(before[before.len() - 1] + weight));
    let held = (0..).map(Reg).zip(spans).filter(|&(reg, _)| is_vector(reg)).map(|(reg, span)| {
        let words = f64::from(kernel.width(reg).bits()) / 32.0;
        span.map_or(0.0, |(first, last)| words * (before[last] - before[first]))
    });
    held.sum::<f64>() / before[weights.len()].max(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::passes::{self, structure};

    /// `body` follows a loop that lanes leave apart, and has `a` and `b`, two addresses for each lane.
    /// Returns how often its slices yield, if it has any slices.
    fn yields(body: &str) -> Option<usize> {
        let text = format!(
            ".version 8.0\n.target sm_86\n.address_size 64\n\
             .entry k(.param .u64 p_a, .param .u64 p_b) {{\n\
             .reg .pred p; .reg .u32 t, v; .reg .u64 a, b; .shared .u32 tile[64];\n\
             mov.u32 t, %tid.x; ld.param.u64 a, [p_a]; ld.param.u64 b, [p_b];\n\
             mad.wide.u32 a, t, 4, a; mad.wide.u32 b, t, 4, b; mov.u32 v, t;\n\
             AGAIN: mad.lo.u32 v, v, v, 3; setp.lt.u32 p, v, 999; @p bra AGAIN;\n\
             {body} st.global.u32 [a], v; ret; }}"
        );
        let program = anywarp_ptx::Module::parse(vec![text]).unwrap().kernel("k").unwrap().program;
        let mut kernel = passes::prepare(&program, [64, 1, 1], Default::default()).unwrap();
        structure::arrange(&mut kernel);
        let (sliced, _) =
            if_better(&kernel, &crate::cpu::analyse(&kernel, 64, 32), CpuLevel::Avx2)?;
        Some(sliced.instructions().filter(|it| matches!(it.op, Op::Scheduling(_))).count())
    }

    #[test]
    fn lanes_that_keep_apart_are_sliced() {
        for body in [
            "",
            "ld.global.nc.u32 t, [b+32]; add.u32 v, v, t;",
            "st.shared.u32 [tile], v; bar.sync 0; ld.shared.u32 v, [tile];",
        ] {
            assert_eq!(yields(body), Some(0), "{body}");
        }
    }

    #[test]
    fn slices_yield_between_a_load_and_a_store_through_any_pointers() {
        for body in [
            "ld.global.u32 t, [a+32]; add.u32 v, v, t;",
            "ld.global.u32 t, [b+32]; add.u32 v, v, t;",
            "ld.global.u64 b, [b]; ld.global.u32 t, [b]; add.u32 v, v, t;",
        ] {
            assert_eq!(yields(body), Some(1), "{body}");
        }
    }

    #[test]
    fn lanes_that_could_see_each_other_stay_together() {
        for body in [
            "shfl.sync.bfly.b32 v, v, 8, 31, -1;",
            "setp.lt.u32 p, t, 9; @p bra ON; ld.global.u32 t, [b]; st.global.u32 [a+4], t; ON:",
            "ld.volatile.global.u32 t, [b]; add.u32 v, v, t;",
            "st.shared.u32 [tile], v; ld.shared.u32 v, [tile+4];",
        ] {
            assert_eq!(yields(body), None, "{body}");
        }
    }
}
