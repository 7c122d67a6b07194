//! Finds the parameters that decide which way each thread goes.

use crate::ir::cfg::{self, Loops};
use crate::ir::{
    BarrierKind, Body, ControlOp, Instruction, LaneOp, MemoryOp, Op, Operand, Program, Space,
    Special, Width,
};
use anywarp_contract::cpu::Sizes;
use indexmap::IndexSet;

const MAX_INSTRUCTIONS: usize = 2500;

/// What a value depends on: these three, and a bit for each word of the parameters.
type Origins = u128;
const THREAD: Origins = 1 << 127;
const BLOCK: Origins = 1 << 126;
const UNKNOWN: Origins = 1 << 125;

/// The offsets of those words, or `None` if unrolling cannot work or has nothing to remove.
/// The blocks must be in reverse postorder.
pub fn in_arguments(program: &Program, kernel: &Body) -> Option<Vec<u32>> {
    let ops = || kernel.instructions().map(|it| it.op);
    if ops().count() > MAX_INSTRUCTIONS || !ops().all(is_supported) {
        return None;
    }
    let (origins, words) = origins(kernel);
    let loops = Loops::new(&cfg::predecessors(kernel));
    let mut gains = ops().any(|op| op.is_barrier() || op.reads_lane());
    let (mut needed, mut limits) = (0, 0);
    for (id, block) in kernel.ids().zip(&kernel.blocks) {
        let Some(condition) = block.condition().and_then(Operand::reg) else { continue };
        let origins = origins[condition.index()];
        let ends_loop = block.terminator.successors().iter().any(|&to| loops.leaves(id, to));
        if origins & (UNKNOWN | BLOCK) != 0 && ends_loop {
            return None;
        }
        if origins & UNKNOWN == 0 && (origins & THREAD != 0 || loops.innermost(id).is_some()) {
            *(if origins & BLOCK == 0 { &mut needed } else { &mut limits }) |= origins;
        }
        gains |= ends_loop;
    }
    // The limits of an index are often the lengths of rows too, which tell how those are aligned.
    if needed & (UNKNOWN - 1) == 0
        && (limits & (UNKNOWN - 1)).count_ones() as usize <= Sizes::default().len()
    {
        needed = limits;
    }
    let start = crate::params_offset(program) as u32;
    let needed = words
        .iter()
        .enumerate()
        .take(UNKNOWN.ilog2() as usize)
        .filter(|(bit, _)| needed >> bit & 1 != 0);
    let offsets = Vec::from_iter(needed.map(|(_, offset)| start + offset));
    (gains && offsets.len() <= Sizes::default().len()).then_some(offsets)
}

fn is_supported(op: Op) -> bool {
    use {Space::*, Special::*};
    match op {
        Op::Memory(MemoryOp::Load(access) | MemoryOp::Store(access)) => {
            matches!(access.space, Global | Generic | Shared | Param)
                && !access.consistency.is_strong()
        }
        Op::Memory(op) => matches!(op, MemoryOp::GlobalAddress(_)),
        Op::Control(ControlOp::Special(special)) => {
            matches!(special, LaneId | WarpId | BlockId(_) | GridSize(_))
        }
        Op::Control(op) => op == ControlOp::Barrier(BarrierKind::Sync),
        Op::Lanes(op) => matches!(op, LaneOp::Read | LaneOp::Sync),
        op => op.is_arithmetic(),
    }
}

/// Also returns the offset of each bit's word.
fn origins(kernel: &Body) -> (Vec<Origins>, IndexSet<u32>) {
    let (mut origins, mut words) = (vec![0; kernel.registers.len()], IndexSet::new());
    let of = |origins: &[Origins], it: Operand| it.reg().map_or(0, |reg| origins[reg.index()]);
    loop {
        let before = origins.clone();
        for block in &kernel.blocks {
            for phi in &block.phis {
                let all = phi.incoming.iter().fold(0, |all, it| all | of(&origins, it.1));
                origins[phi.dst.index()] = all;
            }
            for instruction in &block.instructions {
                let all = instruction.src.iter().fold(0, |all, &it| all | of(&origins, it));
                for (index, dst) in (0..).zip(&instruction.dst) {
                    origins[dst.index()] = all | own(instruction, index, &mut words);
                }
            }
        }
        if origins == before {
            return (origins, words);
        }
    }
}

/// What the result with this index depends on, beside the operands.
fn own(instruction: &Instruction, index: u32, words: &mut IndexSet<u32>) -> Origins {
    match (instruction.op, &instruction.src[..]) {
        (Op::Memory(MemoryOp::Load(access)), &[Operand::Imm(address)])
            if access.space == Space::Param && matches!(access.width, Width::B32 | Width::B64) =>
        {
            let bytes = access.width.bytes();
            let start = (address as u32).wrapping_add(access.offset as u32 + index * bytes);
            let word = |at| 1 << words.insert_full(start + at).0.min(UNKNOWN.ilog2() as usize);
            (0..bytes).step_by(4).map(word).fold(0, |all, bit: Origins| all | bit)
        }
        (Op::Control(ControlOp::Special(Special::LaneId | Special::WarpId)), _) => THREAD,
        (Op::Control(ControlOp::Special(Special::BlockId(0))), _) => BLOCK,
        (Op::Integer(..) | Op::Convert(_) | Op::Lanes(_), _) => 0,
        _ => UNKNOWN,
    }
}
