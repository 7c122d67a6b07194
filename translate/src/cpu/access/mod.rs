//! The passes and analyses that make a kernel's memory accesses cheaper.

mod join_accesses;
mod memory_order;
mod pair_loads;
pub mod pieces;
mod regroup;
pub mod streams;

pub use memory_order::in_memory_order;
pub use pair_loads::pair_loads;

use super::Analysis;
use crate::analysis::divergence::shape::{Shape, leader};
use crate::ir::{Access, Body, Instruction, MemoryOp, Op, Operand};
use crate::passes::{Pass, ssa, structure};

/// Rewrites an arranged kernel with the help of its shapes. Returns the new ones.
pub fn improve(kernel: &mut Body, analyse: impl Fn(&Body) -> Analysis) -> Analysis {
    let mut analysis = analyse(kernel);
    if kernel.run_if(Pass::Regroup, |it| regroup::regroup(it, &analysis)) {
        kernel.run(Pass::Ssa, ssa::construct);
        structure::arrange_loops(kernel);
        structure::arrange_waits(kernel);
        analysis = analyse(kernel);
    }
    // Each register keeps its shape.
    kernel.run_if(Pass::JoinAccesses, |it| join_accesses::join_accesses(it, &analysis));
    analysis
}

/// A load or a store that no other thread is meant to watch.
fn weak_access(instruction: &Instruction) -> Option<Access> {
    match instruction.op {
        Op::Memory(MemoryOp::Load(access) | MemoryOp::Store(access)) => {
            (!access.consistency.is_strong()).then_some(access)
        }
        _ => None,
    }
}

fn bytes_of(access: Access) -> i64 {
    i64::from(access.width.bytes()) * i64::from(access.count)
}

/// `None` in code that no lane reaches.
fn shape_of(analysis: &Analysis, operand: Operand) -> Option<&Shape> {
    analysis.fact_of(operand.reg()?)
}

/// The distance from each lane's address to the next one's, if it is the same throughout each part.
fn stride(analysis: &Analysis, address: Operand) -> Option<i64> {
    let affine = shape_of(analysis, address)?.affine()?;
    let stride = affine.distance(0, 1);
    let mut followers = (0..analysis.lanes as usize).filter(|&it| it != leader(it, affine.parts));
    let is_even = followers.all(|lane| affine.distance(lane - 1, lane) == stride);
    is_even.then_some(stride)
}
