//! The passes for a kernel that has its [sizes](anywarp_augment::sizes) built in. Such a form is
//! only made for a kernel that has run long, so these may copy code.

mod copies;
mod divisions;
mod hopes;
mod speculate;
mod unroll;

use crate::ir::{Body, Program};
use crate::passes::{self, Pass, ssa, structure};
use anywarp_contract::{CompiledKernel, CpuFeatures, Response, Tier};

/// Each round unrolls the innermost loops.
const MAX_DEPTH: usize = 3;

pub fn compile(
    program: &Program,
    mut kernel: Body,
    features: CpuFeatures,
    threads: u32,
) -> Response {
    // An unrolled form starts from the kernel as it is now.
    let sizes = super::unrolled::sizes(program, &kernel);
    improve(&mut kernel, threads);
    let mut compiled = super::compile(program, kernel, features, threads, Tier::Optimised)?;
    if let CompiledKernel::Cpu(image) = &mut compiled {
        image.sizes = sizes;
    }
    Ok(compiled)
}

/// For a kernel from [`passes::prepare`], which it leaves in the same form.
fn improve(kernel: &mut Body, threads: u32) {
    let mend = |kernel: &mut Body| {
        kernel.run(Pass::Ssa, ssa::construct);
        passes::optimise(kernel);
    };
    for _ in 0..MAX_DEPTH {
        if !kernel.run_if(Pass::Unroll, unroll::unroll) {
            break;
        }
        mend(kernel);
    }
    kernel.run(Pass::Divisions, divisions::simplify);
    passes::optimise(kernel);
    let mut arranged = kernel.clone();
    structure::arrange_loops(&mut arranged);
    if arranged.run_if(Pass::Speculate, |it| speculate::speculate(it, threads)) {
        mend(&mut arranged);
        *kernel = arranged;
    }
}
