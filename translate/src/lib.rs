//! Compiles the PTX IR to machine code through LLVM. See `docs/compiler.md`.

pub mod amd;
pub mod analysis;
pub mod cpu;
pub mod gpu;
pub mod instrument;
pub mod intel;
pub mod ir;
pub mod link;
pub mod llvm;
pub mod lower;
pub mod passes;
pub mod verify;

use anywarp_augment::{Selectors, sizes};
use anywarp_contract::{CompileError, CpuLevel, Request, Response, Target, launch};
use instrument::timers;
use ir::Program;
use passes::Pass;

pub fn compile(request: &Request) -> Response {
    instrument::as_asked(|| {
        let program = timers::time("read the program", || read(request))?;
        instrument::dump("name.txt", || format!("{} {:?}\n", program.kernel().name, request.block));
        let ceiling = request.target.stack_ceiling();
        let stack = passes::StackRoom { wanted: request.stack_bytes, ceiling };
        let blocks = passes::Blocks { shape: request.block, fit: request.fit };
        let mut kernel = passes::prepare(&program, blocks, stack)?;
        // AVX-512 rounds any way, and SSE2 has no fma to spare.
        if !matches!(request.target, Target::Cpu(it) if it.level != CpuLevel::Avx2) {
            kernel.for_each_body(|body| {
                body.run(Pass::Rounding, passes::rounding::simplify);
                passes::optimise(body);
            });
        }
        let (threads, variant) = (request.block.iter().product(), request.variant);
        match &request.target {
            &Target::Cpu(features)
                if request.tier == anywarp_contract::Tier::Optimised
                    && sizes::are_in(&request.selectors) =>
            {
                cpu::sized::compile(&program, kernel, features, threads)
            }
            &Target::Cpu(features)
                if let anywarp_contract::Tier::Unrolled(sizes) = request.tier =>
            {
                cpu::unrolled::compile(&program, kernel, features, threads, sizes)
            }
            &Target::Cpu(features) => {
                cpu::compile(&program, kernel, features, threads, request.tier)
            }
            Target::Amd(processor) => amd::compile(&program, kernel, processor, threads, variant),
            Target::Spirv => intel::compile(&program, kernel, None, threads, variant),
            &Target::Dpas(dpas) => intel::compile(&program, kernel, Some(dpas), threads, variant),
        }
    })
}

/// The request's program, with its selectors' values built in.
fn read(request: &Request) -> Result<Program, CompileError> {
    let mut program = Program::from_bytes(&request.program)
        .map_err(|error| CompileError::Bug(format!("unreadable program: {error}")))?;
    anywarp_ptx::verify(&program).map_err(|error| CompileError::Bug(error.to_string()))?;
    if !request.selectors.is_empty() {
        let selectors = Selectors::find(&program);
        selectors.build_in(&selectors.select(&request.selectors), &mut program);
        sizes::build_in(&request.selectors, &mut program);
    }
    passes::samplers::specialise(&mut program);
    anywarp_augment::clusters::lower_implicit(&mut program);
    Ok(program)
}

fn params_offset(program: &Program) -> usize {
    launch::params_offset(program.global_count, program.param_align)
}
