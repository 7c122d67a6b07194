//! Cuts a long chain of dependent arithmetic into stages, each of which all warps run in turn.
//!
//! A processor looks only about a hundred vector instructions ahead. In a long chain they all wait
//! for each other, and its pipes stand idle. In a loop over warps with a short body, it sees several
//! warps at once. The cuts are yields, so [`super::regions`] makes the loops, and no code is copied.
//!
//! ```text
//! for each warp { y = log(x); z = exp(y) }    =>    for each warp { y = log(x) }
//!                                                   for each warp { z = exp(y) }
//! ```

use super::{Analysis, regions};
use crate::analysis::divergence::shape::Shape;
use crate::ir::cfg::{self, Loops};
use crate::ir::{BlockId, Body, FloatOp, Instruction, IntegerOp, Op, Reg, SchedulingOp};
use crate::passes::{Pass, structure};
use anywarp_contract::CpuLevel;
use rustc_hash::FxHashMap;

/// The processor, in vector instructions: how many can wait for their operands, and start in a cycle.
const WINDOW: usize = 100;
const PIPES: usize = 3;

/// The processor overlaps a chain of fewer cycles with the next warp's by itself.
const MIN_CYCLES: usize = 160;
/// How many times as long as the pipes need it must take.
const MIN_SLOWDOWN: usize = 2;
const STAGE_INSTRUCTIONS: usize = 56;
const MAX_CUTS: usize = 24;
/// With fewer, a stage has too little to overlap.
const MIN_WARPS: u32 = 4;

/// The kernel in stages, if that is faster.
pub fn if_better(
    kernel: &Body,
    analysis: &Analysis,
    threads: u32,
    level: CpuLevel,
) -> Option<Body> {
    if threads < MIN_WARPS * analysis.lanes {
        return None;
    }
    let register_lanes = match level {
        CpuLevel::Sse2 => 4,
        CpuLevel::Avx2 => 8,
        CpuLevel::Avx512 => 16,
    };
    let registers = (analysis.lanes / register_lanes) as usize;
    let model = Model { kernel, analysis, registers };
    let mut slow = traces(kernel, analysis);
    slow.retain(|trace| model.is_bound_by_latency(trace));
    if slow.is_empty() {
        return None;
    }
    let whole = regions::whole_block(kernel, threads);
    let may_yield = |id: BlockId| {
        [&whole.flow, &analysis.flow].iter().all(|flow| flow[id.index()].others.converged())
    };
    let cuts = Vec::from_iter(slow.iter().flat_map(|trace| model.cuts(trace, may_yield)));
    (1..=MAX_CUTS).contains(&cuts.len()).then(|| {
        let mut kernel = kernel.clone();
        kernel.run(Pass::Stages, |kernel| {
            for &(id, index) in cuts.iter().rev() {
                let cut = Instruction::effect(Op::Scheduling(SchedulingOp::YieldToWarps), &[]);
                kernel.blocks[id.index()].instructions.insert(index, cut);
            }
        });
        structure::arrange_waits(&mut kernel);
        kernel
    })
}

/// The runs of blocks that a warp passes through in order, with no loop or wait in them.
fn traces(kernel: &Body, analysis: &Analysis) -> Vec<Vec<BlockId>> {
    let loops = Loops::new(&cfg::predecessors(kernel));
    let (mut traces, mut follows) = (Vec::<Vec<BlockId>>::new(), None);
    for (id, block) in kernel.ids().zip(&kernel.blocks) {
        let flow = &analysis.flow[id.index()];
        if loops.innermost(id).is_some() || !flow.reached {
            continue;
        }
        match traces.last_mut() {
            Some(trace) if follows == Some(id) && flow.wait.is_none() => trace.push(id),
            _ => traces.push(vec![id]),
        }
        let mut targets = block.terminator.successors();
        targets.retain(|next| !analysis.flow[next.index()].is_left);
        let chooses = targets.len() > 1 && !analysis.diverges(block);
        follows = flow.others.next(&analysis.flow, &targets).filter(|_| !chooses);
    }
    traces
}

struct Model<'a> {
    kernel: &'a Body,
    analysis: &'a Analysis,
    /// How many hold a word of each lane.
    registers: usize,
}

impl Model<'_> {
    /// Roughly its latency, and how many vector instructions it becomes.
    fn cost(&self, it: &Instruction) -> (usize, usize) {
        let is_vector = |reg: &&Reg| self.analysis.fact_of(**reg) == Some(&Shape::Varying);
        let Some(&result) = it.dst.iter().find(is_vector) else { return (0, 0) };
        let (latency, count) = match it.op {
            Op::Float(FloatOp::Approx(_), _) => (40, 14),
            Op::Float(FloatOp::Div | FloatOp::DivApprox | FloatOp::Rcp | FloatOp::Sqrt, _) => {
                (14, 3)
            }
            Op::Float(FloatOp::Mul | FloatOp::Fma, _) | Op::Integer(IntegerOp::MulLo, _) => (4, 1),
            Op::Float(..) | Op::Integer(..) | Op::Convert(_) => (2, 1),
            _ => (0, 1),
        };
        (latency, count * self.registers * (self.kernel.width(result).bits() as usize).div_ceil(32))
    }

    /// Runs a trace on the model, where an instruction waits for its operands and for room.
    fn is_bound_by_latency(&self, trace: &[BlockId]) -> bool {
        let (mut ready, mut starts, mut end) = (FxHashMap::default(), Vec::new(), 0);
        for block in trace.iter().map(|id| &self.kernel.blocks[id.index()]) {
            for phi in &block.phis {
                let last = phi.incoming.iter().filter_map(|it| ready.get(&it.1.reg()?)).max();
                ready.insert(phi.dst, last.copied().unwrap_or(0));
            }
            for it in &block.instructions {
                let (latency, count) = self.cost(it);
                let room = starts.len().checked_sub(WINDOW).map_or(0, |older| starts[older]);
                let operands = it.src.iter().filter_map(|it| ready.get(&it.reg()?).copied());
                let start = operands.fold(room, usize::max);
                let latest = starts.last().copied().unwrap_or(0);
                starts.extend((0..count).map(|step| latest.max(start + latency * step / count)));
                ready.extend(it.dst.iter().map(|&reg| (reg, start + latency)));
                end = end.max(start + latency);
            }
        }
        end >= MIN_CYCLES.max(MIN_SLOWDOWN * starts.len() / PIPES)
    }

    fn cuts(
        &self,
        trace: &[BlockId],
        may_yield: impl Fn(BlockId) -> bool,
    ) -> Vec<(BlockId, usize)> {
        let places = trace.iter().flat_map(|&id| {
            let instructions = self.kernel.blocks[id.index()].instructions.iter().enumerate();
            instructions.map(move |(index, it)| (id, index, self.cost(it).1))
        });
        let places = Vec::from_iter(places);
        let (mut left, mut stage, mut cuts) =
            (places.iter().map(|it| it.2).sum::<usize>(), 0, Vec::new());
        for (id, index, count) in places {
            if stage + count / 2 > STAGE_INSTRUCTIONS
                && left > STAGE_INSTRUCTIONS / 2
                && may_yield(id)
            {
                cuts.push((id, index));
                stage = 0;
            }
            (left, stage) = (left - count, stage + count);
        }
        cuts
    }
}
