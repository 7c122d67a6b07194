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

use anywarp_contract::{CompileError, CpuLevel, Request, Response, Target};
use anywarp_ptx::Selectors;
use anywarp_ptx::ir::{ControlOp, Instruction, MatrixOp, Op, Program};
use passes::matrix;

pub fn compile(request: &Request) -> Response {
    let mut program = Program::from_bytes(&request.program)
        .map_err(|error| CompileError::Bug(format!("unreadable program: {error}")))?;
    anywarp_ptx::verify(&program).map_err(|error| CompileError::Bug(error.to_string()))?;
    if !request.selectors.is_empty() {
        let selectors = Selectors::find(&program);
        selectors.build_in(selectors.select(&request.selectors), &mut program);
    }
    let mut kernel = passes::prepare(&program, request.block)?;
    if !matches!(request.target, Target::Cpu(_)) {
        // A GPU reports only that it trapped.
        let is_kept = |it: &Instruction| it.op != Op::Control(ControlOp::StackOverflow);
        kernel.blocks.iter_mut().for_each(|block| block.instructions.retain(is_kept));
    }
    // AVX-512 rounds any way, and SSE2 has no fma to spare.
    if !matches!(request.target, Target::Cpu(CpuLevel::Avx512 | CpuLevel::Sse2)) {
        passes::rounding::simplify(&mut kernel);
    }
    match (&request.target, request.block) {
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

/// For work on the compiler: with `ANYWARP_DUMP=PREFIX`, saves a stage as `PREFIX.<extension>`.
fn dump<T: AsRef<[u8]>>(extension: &str, contents: impl FnOnce() -> T) {
    let Some(mut path) = std::env::var_os("ANYWARP_DUMP") else { return };
    path.push(format!(".{extension}"));
    if let Err(error) = std::fs::write(&path, contents()) {
        eprintln!("anywarp: cannot write {}: {error}", path.display());
    }
}
