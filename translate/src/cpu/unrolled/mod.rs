//! A whole block as straight code, for a kernel whose threads go the same way in every block.
//!
//! With a few of its parameters known, the [`sizes`], such a kernel can be run at compile time for
//! all of its threads. Loops, masks, barriers, shuffles and shared memory then vanish. What is left
//! of each thread's value is a [`graph::Cell`]: a constant, a scalar plus a constant, or some bytes
//! of memory or of a vector. Only arithmetic on data makes code, and it does each distinct
//! computation once, in as few vectors as hold them. With two warps of four lanes:
//!
//! ```text
//! x = in[thread]              m0 m1 m2 m3  m4 m5 m6 m7    no code
//! y = x + read(x, lane ^ 2)   a0 a1 a0 a1  a2 a3 a2 a3    a = [m0 m1 m4 m5] + [m2 m3 m6 m7]
//! z = y + read(y, lane ^ 1)   b0 b0 b0 b0  b1 b1 b1 b1    b = [a0 a2] + [a1 a3]
//! ```
//!
//! The code loops over a run of blocks, and what is the same for all of them comes before the loop.
//! It may assume that an index does not wrap, or that no thread leaves early. It tests that before
//! a block stores anything, and leaves a block that fails to the usual form.

mod access;
mod assemble;
mod bounds;
mod branches;
mod compute;
mod emit;
mod graph;
mod linear;
mod order;
mod prefetch;
mod sizes;
mod walk;
mod windows;

pub use sizes::in_arguments as sizes;

use super::{addresses, emit::ENTRY, flushing};
use crate::instrument::timers;
use crate::ir::{Body, Program};
use crate::llvm::Builder;
use crate::passes::{self, structure};
use anywarp_contract::cpu::{Image, Schedule, Sizes};
use anywarp_contract::{CompileError, CompiledKernel, CpuFeatures, CpuLevel, Response, launch};

const PASSES: &str = "always-inline,function(lower-expect,sroa,early-cse,\
    instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm),adce),globaldce";

/// Or else what keeps the kernel from being unrolled.
type Outcome<T = ()> = Result<T, &'static str>;

fn register_bytes(level: CpuLevel) -> usize {
    match level {
        CpuLevel::Sse2 => 16,
        CpuLevel::Avx2 => 32,
        CpuLevel::Avx512 => 64,
    }
}

/// Takes the kernel that [`sizes`] was given.
pub fn compile(
    program: &Program,
    mut kernel: Body,
    features: CpuFeatures,
    threads: u32,
    values: Sizes,
) -> Response {
    let refusal = |what| CompileError::Unsupported { what: format!("unrolling {what}"), line: 0 };
    let offsets = sizes(program, &kernel).ok_or_else(|| refusal("this kernel"))?;
    addresses::flatten(&mut kernel);
    kernel.run(passes::Pass::Nans, super::nans::settle);
    passes::optimise(&mut kernel);
    // As in the usual form, which must give the same bits.
    let flushes = flushing::is_wanted(&kernel, features.level) && flushing::suits(&kernel);
    if flushes && kernel.instructions().any(|it| flushing::is_exception(it.op)) {
        return Err(refusal("arithmetic that leaves the flush mode"));
    }
    structure::arrange_loops(&mut kernel);
    let known = walk::Known {
        parameters: crate::params_offset(program),
        sizes: offsets.into_iter().zip(values).collect(),
        threads: threads as usize,
        lanes: register_bytes(features.level) / 4,
    };
    let graph = timers::time("unroll", || walk::run(&kernel, &known)).map_err(refusal)?;
    let machine = super::machine(features)?;
    let object = Builder::scope(&machine, |builder| {
        timers::time("emit", || emit::kernel(builder, &graph, features, flushes));
        machine.compile(builder, PASSES)
    })?;
    let (code, entry) = timers::time("link", || crate::link::cpu_image(&object, ENTRY))?;
    Ok(CompiledKernel::Cpu(Image {
        code,
        entry,
        threads,
        frame_bytes: 0,
        argument_align: launch::alignment(program.param_align) as u32,
        schedule: Schedule::Rounds,
        sizes: None,
    }))
}
