//! The CPU target: a warp is one set of 32-lane vectors, and a state machine that can pause.

mod addresses;
mod analysis;
mod emit;
mod flow;
mod frame;
mod lock_step;
mod shape;
mod shape_rules;
mod slices;
mod window;

use crate::llvm::{Builder, Machine};
use crate::passes::pacing::{self, Pace};
use crate::passes::structure;
use crate::ssa::Kernel;
use crate::{link, passes};
use analysis::Analysis;
use anywarp_contract::cpu::Image;
use anywarp_contract::{CompiledKernel, CpuLevel, Response, launch};
use anywarp_ptx::ir::{ControlOp, Op, Program, WARP_SIZE};
use frame::Frame;

/// Far shorter than `-O2`: the input is optimised already, and vectors make every pass dear.
const PASSES: &str = "always-inline,function(lower-expect,sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,\
    loop-mssa(licm),gvn,instcombine<no-verify-fixpoint>,adce,simplifycfg),globaldce";

pub fn compile(program: &Program, mut kernel: Kernel, level: CpuLevel, threads: u32) -> Response {
    let local = addresses::flatten(&mut kernel);
    passes::optimise(&mut kernel);
    structure::arrange(&mut kernel);
    let mut analysis = Analysis::new(&kernel, threads, WARP_SIZE);
    let pace = Pace {
        turn: (Op::Control(ControlOp::Sleep), &[flow::TURN]),
        in_step: &|id| analysis.flow[id.index()].others.waiting.is_empty(),
        loads_delay: true,
    };
    if threads > WARP_SIZE && pacing::add_turns(&mut kernel, &pace) {
        structure::split_at_pauses(&mut kernel);
        analysis = Analysis::new(&kernel, threads, WARP_SIZE);
    }
    let mut frame = Frame::new(&kernel, &analysis, local);
    let has_few_registers = level != CpuLevel::Avx512;
    if has_few_registers
        && frame.can_be_sliced()
        && let Some(ordered) = slices::if_better(&kernel, &analysis)
    {
        let sliced = Analysis::new(&ordered, threads, slices::LANES);
        let sliced_frame = Frame::new(&ordered, &sliced, local);
        if sliced_frame.can_be_sliced() {
            (kernel, analysis, frame) = (ordered, sliced, sliced_frame);
        }
    }
    crate::dump("shapes.txt", || analysis.to_text(&kernel));

    let (processor, features) = match level {
        CpuLevel::Sse2 => ("x86-64", ""),
        CpuLevel::Avx2 => ("x86-64-v3", ""),
        CpuLevel::Avx512 => ("x86-64-v4", "-prefer-256-bit"),
    };
    let machine = Machine::new("x86_64-unknown-linux-gnu", processor, features)?;
    let object = Builder::scope(&machine, |builder| {
        emit::kernel(
            builder,
            &emit::Input {
                program,
                kernel: &kernel,
                analysis: &analysis,
                frame: &frame,
                level,
                threads,
                lanes: analysis.lanes,
            },
        );
        machine.compile(builder, PASSES)
    })?;
    let (code, entry) = link::cpu_image(&object, emit::ENTRY)?;
    Ok(CompiledKernel::Cpu(Image {
        code,
        entry,
        threads,
        frame_bytes: frame.bytes * (WARP_SIZE / analysis.lanes),
        argument_align: launch::alignment(program.param_align) as u32,
        schedule: frame.schedule,
    }))
}
