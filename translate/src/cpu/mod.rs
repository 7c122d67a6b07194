//! The CPU target: a warp is one set of 32-lane vectors, and a coroutine that can be suspended.

mod access;
mod addresses;
mod callees;
mod coalesce;
mod code;
mod emit;
mod flushing;
mod frame;
mod interleave;
mod nans;
mod native;
mod reductions;
mod regions;
pub mod sized;
mod slice_order;
mod slices;
mod stages;
mod stragglers;
mod tiles;
pub mod unrolled;
mod window;

pub use native::native;

use crate::analysis::divergence::{Divergence, Group, Shapes};
use crate::instrument::{dump, timers};
use crate::ir::{
    BlockId, Body, Instruction, MatrixOp, MemoryOp, Op, Program, SchedulingOp, WARP_SIZE,
};
use crate::llvm::{self, Builder, Machine};
use crate::passes::pacing::{self, Pace};
use crate::passes::{self, Pass, matrix, structure};
use anywarp_contract::cpu::Image;
use anywarp_contract::{
    CompileError, CompiledKernel, CpuFeatures, CpuLevel, Response, Tier, launch,
};
use frame::Frame;

type Analysis = Divergence<Shapes>;

/// For a block of `threads`, of which `lanes` run together: a warp, or one of its [`slices`].
fn analyse(kernel: &Body, threads: u32, lanes: u32) -> Analysis {
    analyse_lanes(kernel, lanes, threads.is_multiple_of(lanes))
}

fn analyse_lanes(kernel: &Body, lanes: u32, is_full: bool) -> Analysis {
    let is_left_at = &|id: BlockId| kernel.blocks[id.index()].is_exit();
    let group = Group { lanes, is_full, suspends: true, is_left_at };
    Divergence::new(kernel, Shapes, &group)
}

pub fn machine(features: CpuFeatures) -> Result<Machine, CompileError> {
    let CpuFeatures { level, vnni, bf16, vbmi } = features;
    let processor = match level {
        CpuLevel::Sse2 => "x86-64",
        CpuLevel::Avx2 => "x86-64-v3",
        CpuLevel::Avx512 => "x86-64-v4",
    };
    let is_wide = level == CpuLevel::Avx512;
    let changes = [
        (is_wide, "-prefer-256-bit"),
        (vnni, if is_wide { "+avx512vnni" } else { "+avxvnni" }),
        (bf16, "+avx512bf16"),
        (vbmi, "+avx512vbmi"),
    ];
    let changes = Vec::from_iter(changes.iter().filter(|it| it.0).map(|it| it.1));
    Machine::new("x86_64-unknown-linux-gnu", processor, &changes.join(","))
}

pub fn compile(
    program: &Program,
    mut kernel: Body,
    features: CpuFeatures,
    threads: u32,
    tier: Tier,
) -> Response {
    let level = features.level;
    let sizes = unrolled::sizes(program, &kernel);
    matrix::join_phis(&mut kernel);
    // The emitter has routines of its own for the others.
    matrix::expand(&mut kernel, Default::default(), |op| !matches!(op, MatrixOp::Store(_)));
    let local = addresses::flatten(&mut kernel);
    kernel.for_each_body(|body| body.run(Pass::Nans, nans::settle));
    passes::optimise(&mut kernel);
    // The mode can change a result's last bit, so it must not depend on the tier.
    let may_flush = flushing::is_wanted(&kernel, level);
    let flushes = may_flush && flushing::suits(&kernel);
    reductions::recognise(&mut kernel, threads);
    if kernel.run_if(Pass::PairLoads, access::pair_loads) {
        passes::optimise(&mut kernel);
    }
    structure::arrange(&mut kernel);
    let mut analysis = access::improve(&mut kernel, |it| analyse(it, threads, WARP_SIZE));
    let pace = Pace {
        yields: Instruction::effect(Op::Scheduling(SchedulingOp::YieldToWarps), &[]),
        in_step: &|id| analysis.flow[id.index()].others.waiting.is_empty(),
        loads_delay: true,
    };
    if threads > WARP_SIZE && kernel.run_if(Pass::Pacing, |it| pacing::add_yields(it, &pace)) {
        structure::arrange_waits(&mut kernel);
        analysis = analyse(&kernel, threads, WARP_SIZE);
    }
    // What follows only serves speed, but it also decides the order of the threads' atomics.
    let is_atomic = |it: &Instruction| matches!(it.op, Op::Memory(MemoryOp::Atomic(_)));
    let is_tuned = tier != Tier::Quick || kernel.all_instructions().any(is_atomic);
    let mut frame = Frame::new(&kernel, &analysis, local);
    if is_tuned
        && frame.can_be_sliced()
        && let Some((ordered, lanes)) = slices::if_better(&kernel, &analysis, level)
    {
        let sliced = analyse(&ordered, threads, lanes);
        let sliced_frame = Frame::new(&ordered, &sliced, local);
        if sliced_frame.can_be_sliced() {
            (kernel, analysis, frame) = (ordered, sliced, sliced_frame);
        }
    }
    if is_tuned
        && frame.points.len() == 1
        && threads > analysis.lanes
        && let Some(tail) = stragglers::hand_over(&mut kernel, &analysis)
    {
        analysis = analyse(&kernel, threads, analysis.lanes);
        frame = Frame::new(&kernel, &analysis, local);
        frame.tail = Some(tail.into());
    } else if is_tuned
        && frame.can_be_sliced()
        && let Some(staged) = stages::if_better(&kernel, &analysis, threads, level)
    {
        (analysis, kernel) = (analyse(&staged, threads, analysis.lanes), staged);
        frame = Frame::new(&kernel, &analysis, local);
    }
    // No later pass may add a wait.
    if let Some(room) = tiles::place(&mut kernel, &analysis, features) {
        analysis = analyse(&kernel, threads, WARP_SIZE);
        let tail = frame.tail;
        frame = Frame::new(&kernel, &analysis, local);
        frame.tail = tail;
        frame.add_tiles(room);
    }
    if is_tuned {
        frame.plan_regions(&kernel, &analysis, threads);
    }
    let callees = callees::analyse(&mut kernel, &analysis, local, may_flush);
    dump("shapes.txt", || analysis.to_text(&kernel));

    let machine = machine(features)?;
    let (code, entry) = Builder::scope(&machine, |builder| {
        let (kernel, analysis, frame, lanes) = (&kernel, &analysis, &frame, analysis.lanes);
        let (callees, patterns) = (&callees[..], &Default::default());
        let input = emit::Input {
            program,
            kernel,
            analysis,
            frame,
            callees,
            patterns,
            level,
            features,
            flushes,
            threads,
            lanes,
        };
        timers::time("emit", || emit::kernel(builder, &input));
        llvm::with_order(slices::is_crowded(kernel, analysis, level), || {
            code::generate(builder, &machine, level, tier)
        })
    })?;
    Ok(CompiledKernel::Cpu(Image {
        code,
        entry,
        threads,
        frame_bytes: frame.bytes * (WARP_SIZE / analysis.lanes),
        argument_align: launch::alignment(program.param_align) as u32,
        schedule: frame.schedule,
        sizes,
    }))
}
