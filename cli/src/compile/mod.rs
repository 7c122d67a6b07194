//! `anywarp compile`: compiles a file's kernels without running them.

mod compiler;
mod output;

use crate::input::Input;
use anyhow::{Context, Result, ensure};
use anywarp_contract::{Request, Target};
use anywarp_ptx::ir::Program;
use anywarp_runtime::back_end::{self, parse_target};
use compiler::Compiler;
use output::Output;
use std::{
    io::{self, Write},
    path::PathBuf,
};

const DEFAULT_THREADS: u32 = 256;
const MAX_THREADS: u32 = 1024;
const MAX_BLOCK_Z: u32 = 64;

#[derive(clap::Args)]
pub struct Options {
    /// PTX text, a fatbin, or a program or library built by nvcc
    file: PathBuf,
    /// `cpu` for this machine, `spirv` for Intel GPUs (`spirv-dpas8` and `spirv-dpas16` with their
    /// matrix units), or an AMD GPU such as `gfx1100`
    #[arg(long, value_name = "T", value_parser = parse_target)]
    target: Target,
    /// A file for one kernel, or a folder for a file per kernel. Without it nothing is written
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Only this kernel, by its name in the PTX. May be repeated
    #[arg(long = "kernel", value_name = "NAME")]
    kernels: Vec<String>,
    /// The block shape to compile for [default: .reqntid, else 256 or .maxntid if that is less]
    #[arg(long, value_name = "X,Y,Z", value_parser = parse_block)]
    block: Option<[u32; 3]>,
}

pub fn run(options: &Options) -> Result<()> {
    let input = Input::read(&options.file).with_context(|| options.file.display().to_string())?;
    let kernels = input.select(&options.kernels);
    let absent: Vec<&String> =
        options.kernels.iter().filter(|name| !kernels.iter().any(|k| k.name == *name)).collect();
    let total = kernels.len() + absent.len();
    let mut failures = absent.len();
    for name in absent {
        eprintln!("{name}: there is no such kernel in {}", options.file.display());
    }

    let mut output = Output::new(options.output.as_deref(), total, &options.target)?;
    let mut compiler = Compiler::default();
    for kernel in kernels {
        match input.program(&kernel).and_then(|program| compile(&mut compiler, &program, options)) {
            Ok(code) => {
                let path = output.write(kernel.name, &code, &options.file)?;
                let place = path.map(|path| format!(" in {}", path.display())).unwrap_or_default();
                writeln!(io::stdout(), "{}: {} bytes{place}", kernel.name, code.len())?;
            }
            Err(error) => {
                eprintln!("{}: {error:#}", kernel.name);
                failures += 1;
            }
        }
    }
    for error in input.unreadable() {
        eprintln!("{}: {error}", options.file.display());
    }
    ensure!(failures == 0, "{failures} of {total} kernels failed");
    ensure!(input.unreadable().is_empty(), "some of the PTX could not be read");
    ensure!(total > 0, "{} has no kernels", options.file.display());
    Ok(())
}

fn compile(compiler: &mut Compiler, program: &Program, options: &Options) -> Result<Vec<u8>> {
    let target = options.target.clone();
    let (block, variant) = (block_for(program, options.block)?, Default::default());
    let request = Request {
        stack_bytes: anywarp_contract::DEFAULT_STACK_BYTES,
        selectors: Default::default(),
        fit: Default::default(),
        tier: anywarp_runtime::settings::single_tier(&target)?,
        target,
        program: program.to_bytes(),
        block,
        variant,
    };
    compiler.compile(&request).map(back_end::code_of)
}

pub fn block_for(program: &Program, wanted: Option<[u32; 3]>) -> Result<[u32; 3]> {
    let limit = program.max_threads.unwrap_or(MAX_THREADS).min(MAX_THREADS);
    let block = wanted.or(program.required_block).unwrap_or([limit.min(DEFAULT_THREADS), 1, 1]);
    if let Some([x, y, z]) = program.required_block {
        ensure!(block == [x, y, z], "the kernel requires the block {x},{y},{z}");
    }
    let threads = block.into_iter().fold(1, u32::saturating_mul);
    ensure!(threads <= limit, "the kernel allows {limit} threads in a block, not {threads}");
    Ok(block)
}

pub fn parse_block(text: &str) -> Result<[u32; 3]> {
    let mut block = [1; 3];
    ensure!(text.split(',').count() <= block.len(), "a block has at most three dimensions");
    for (size, part) in block.iter_mut().zip(text.split(',')) {
        *size = part.parse().with_context(|| format!("`{part}` is not a size"))?;
    }
    let threads = block.into_iter().fold(1, u32::saturating_mul);
    ensure!((1..=MAX_THREADS).contains(&threads), "a block has 1 to {MAX_THREADS} threads");
    ensure!(block[2] <= MAX_BLOCK_Z, "Z is at most {MAX_BLOCK_Z}");
    Ok(block)
}
