//! The front end, through its public interface.

mod catalogue;
mod errors;
mod expansions;
mod images;
mod limits;
mod linking;
mod narrow;
mod syntax;
mod variables;
mod verifier;

use anywarp_ptx::ir::{Instruction, MemoryOp, Op, Operand, Program, Space};
use anywarp_ptx::{Error, Module};

const PREAMBLE: &str = ".version 8.8\n.target sm_86\n.address_size 64\n";

const REGISTERS: &str =
    ".reg .pred %p<9>; .reg .b16 %h<9>; .reg .b32 %r<9>; .reg .b64 %d<9>; .reg .f32 %f<9>;";

fn units(texts: &[&str]) -> Module {
    Module::parse(texts.iter().map(|text| format!("{PREAMBLE}{text}")).collect()).unwrap()
}

/// `text` starts on line 4.
fn module(text: &str) -> Module {
    units(&[text])
}

/// A kernel whose body starts on line 5.
fn try_kernel(body: &str) -> Result<Program, Error> {
    let text = format!(".entry k(.param .u64 out) {{ {REGISTERS}\n{body}\n}}");
    module(&text).kernel("k").map(|kernel| kernel.program)
}

fn kernel(body: &str) -> Program {
    try_kernel(body).unwrap_or_else(|error| panic!("{error}"))
}

fn instructions(program: &Program) -> impl Iterator<Item = &Instruction> {
    program.functions.iter().flat_map(|f| &f.blocks).flat_map(|block| &block.instructions)
}

fn ops(program: &Program) -> Vec<Op> {
    instructions(program).map(|instruction| instruction.op).collect()
}

/// Each variable's space and its offset there, in the order in which the code names them.
fn addresses(program: &Program) -> Vec<(Space, u32)> {
    let address = |it: &Instruction| match it.op {
        Op::Memory(MemoryOp::Address(space, offset)) => Some((space, offset)),
        _ => None,
    };
    instructions(program).filter_map(address).collect()
}

fn immediates(program: &Program) -> Vec<u64> {
    instructions(program).flat_map(|it| it.src.iter().copied()).filter_map(Operand::imm).collect()
}
