//! Compiles the PTX IR to machine code through LLVM.

pub mod amd;
mod cpu;
pub mod gpu;
pub mod intel;
pub mod link;
pub mod llvm;
pub mod lower;
pub mod passes;
pub mod ssa;

use anywarp_augment::Selectors;
use anywarp_contract::{
    CompileError, CpuLevel, MAX_LOCAL_BYTES, Request, Response, Target, fault, launch,
};
use anywarp_ptx::ir::{MatrixOp, Program, TrapCause};
use passes::matrix;

pub fn compile(request: &Request) -> Response {
    let mut program = Program::from_bytes(&request.program)
        .map_err(|error| CompileError::Bug(format!("unreadable program: {error}")))?;
    anywarp_ptx::verify(&program).map_err(|error| CompileError::Bug(error.to_string()))?;
    if !request.selectors.is_empty() {
        let selectors = Selectors::find(&program);
        selectors.build_in(selectors.select(&request.selectors), &mut program);
    }
    let ceiling = match request.target {
        Target::Cpu(_) => MAX_LOCAL_BYTES,
        Target::Amd(_) | Target::Spirv => anywarp_contract::gpu::MAX_STACKED_BYTES,
    };
    let stack = passes::StackRoom { wanted: request.stack_bytes, ceiling };
    let mut kernel = passes::prepare(&program, Some(request.block), stack)?;
    // AVX-512 rounds any way, and SSE2 has no fma to spare.
    if !matches!(request.target, Target::Cpu(CpuLevel::Avx512 | CpuLevel::Sse2)) {
        passes::rounding::simplify(&mut kernel);
    }
    match (&request.target, Some(request.block)) {
        (&Target::Cpu(level), Some(block)) => {
            // The CPU has routines of its own for the others.
            matrix::expand(&mut kernel, Default::default(), |op| !matches!(op, MatrixOp::Store(_)));
            cpu::compile(&program, kernel, level, block.iter().product())
        }
        (Target::Amd(processor), Some(block)) => {
            amd::compile(&program, kernel, processor, block.iter().product(), request.variant)
        }
        (Target::Spirv, Some(block)) => {
            intel::compile(&program, kernel, block.iter().product(), request.variant)
        }
        (_, None) => Err(CompileError::Bug("the target needs a block shape".to_owned())),
    }
}

fn params_offset(program: &Program) -> usize {
    launch::params_offset(program.global_count, program.param_align)
}

fn fault_bit(cause: TrapCause) -> u32 {
    match cause {
        TrapCause::StackOverflow => fault::STACK_OVERFLOW,
        TrapCause::ForeignFunction => fault::FOREIGN_FUNCTION,
        TrapCause::Starvation => fault::STARVATION,
    }
}

/// For work on the compiler: with `ANYWARP_DUMP=PREFIX`, saves a stage as `PREFIX.<extension>`.
fn dump<T: AsRef<[u8]>>(extension: &str, contents: impl FnOnce() -> T) {
    let Some(mut path) = std::env::var_os("ANYWARP_DUMP") else { return };
    path.push(format!(".{extension}"));
    if let Err(error) = std::fs::write(&path, contents()) {
        eprintln!("anywarp: cannot write {}: {error}", path.display());
    }
}
