//! Analyses the bodies that a kernel calls.
//!
//! A callee runs for the lanes that make the call. Callers come first, so that a parameter can stay a
//! scalar if every call passes one. Above all that keeps a pointer to a caller's variable from turning
//! each access into a gather.

use super::frame::Frame;
use super::{Analysis, analyse_lanes, flushing};
use crate::ir::{Body, CallOp, LocalVariable, Op, WARP_SIZE};
use crate::passes::{self, structure};

pub struct Callee {
    pub body: Body,
    pub analysis: Analysis,
    pub frame: Frame,
    pub flushes: bool,
    /// For each parameter.
    pub is_uniform: Vec<bool>,
}

/// Takes the kernel's callees, and gives `None` for one whose calls have all been optimised away.
pub fn analyse(
    kernel: &mut Body,
    analysis: &Analysis,
    local: LocalVariable,
    may_flush: bool,
) -> Vec<Option<Callee>> {
    let mut bodies = std::mem::take(&mut kernel.callees);
    let mut uniform = vec![None; bodies.len()];
    note_calls(kernel, analysis, &mut uniform);
    let mut callees = Vec::new();
    while let Some(mut body) = bodies.pop() {
        callees.push(uniform[bodies.len()].take().map(|is_uniform: Vec<bool>| {
            for instruction in body.blocks.iter_mut().flat_map(|it| &mut it.instructions) {
                if let Op::Call(CallOp::Parameter { index, is_uniform: it, .. }) =
                    &mut instruction.op
                {
                    *it = is_uniform[usize::from(*index)];
                }
            }
            passes::optimise(&mut body);
            structure::arrange(&mut body);
            let analysis = analyse_lanes(&body, WARP_SIZE, false);
            note_calls(&body, &analysis, &mut uniform);
            let flushes = may_flush && flushing::suits(&body);
            Callee {
                flushes,
                frame: Frame::new(&body, &analysis, local),
                body,
                analysis,
                is_uniform,
            }
        }));
    }
    callees.reverse();
    callees
}

fn note_calls(body: &Body, analysis: &Analysis, uniform: &mut [Option<Vec<bool>>]) {
    for call in body.instructions() {
        if let Op::Call(CallOp::Call { callee, .. }) = call.op {
            let all = uniform[callee as usize].get_or_insert_with(|| vec![true; call.src.len()]);
            all.iter_mut().zip(&call.src).for_each(|(it, &value)| *it &= !analysis.varies(value));
        }
    }
}
