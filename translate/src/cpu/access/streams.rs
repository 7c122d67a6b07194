//! Finds the accesses that move through global memory from one block to the next.
//!
//! A worker runs blocks in order, so what such an access needs later can be fetched now. The
//! processor's own prefetcher does not learn from masked accesses, nor follow a tile's many rows.
//! And if a launch moves more than the caches hold, its output is best written past them, which
//! saves reading each line first. Nothing here changes a result.

use super::{Analysis, bytes_of, shape_of, weak_access};
use crate::analysis::divergence::shape::Shape;
use crate::ir::IntegerOp::{Add, MulLo, Or, Shl, Sub};
use crate::ir::Operand::{self, Imm};
use crate::ir::{
    Access, Body, Consistency, ControlOp, ConvertOp, Instruction, MemoryOp, Op, Reg, Space,
    Special, Width,
};
use rustc_hash::FxHashMap;

/// With more, a kernel's time is not that of moving memory.
const MAX_INPUTS: usize = 8;

/// How much a value grows from one block to the next along x.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub enum Pace {
    #[default]
    Still,
    Steady(i64),
    Unknown,
}

#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub pace: Pace,
    /// The offset of the parameter that the value counts from.
    pub parameter: Option<i64>,
    /// A register that differs from it by a constant in each lane.
    pub anchor: Option<Reg>,
}

pub struct Streams {
    origins: Vec<Origin>,
    /// The parameters through which streams are loaded.
    pub inputs: Vec<i64>,
    /// For each that is only stored through: about how many bytes the kernel moves for each thread.
    pub outputs: FxHashMap<i64, u64>,
}

impl Streams {
    pub fn new(kernel: &Body, analysis: &Analysis) -> Self {
        let origins = vec![Origin::default(); kernel.registers.len()];
        let mut this = Self { origins, inputs: Vec::new(), outputs: Default::default() };
        let mut read = Vec::new();
        for (id, block) in kernel.ids().zip(&kernel.blocks) {
            for phi in &block.phis {
                let earlier =
                    phi.incoming.iter().filter(|it| it.0 < id).map(|it| this.origin(it.1));
                let origin = earlier.max_by_key(|it| it.pace != Pace::Still).unwrap_or_default();
                this.origins[phi.dst.index()] = Origin { anchor: Some(phi.dst), ..origin };
            }
            let mut stored = FxHashMap::<i64, u64>::default();
            for it in &block.instructions {
                for &dst in &it.dst {
                    this.origins[dst.index()] = this.result(it, dst, analysis);
                }
                let Some(access) = weak_access(it).filter(|&it| is_global(it)) else { continue };
                let Origin { pace, parameter: Some(parameter), .. } = this.origin(it.src[0]) else {
                    continue;
                };
                let moves = pace != Pace::Still && analysis.varies(it.src[0]);
                if !it.dst.is_empty() {
                    read.push(parameter);
                    this.inputs.extend(moves.then_some(parameter));
                } else if moves {
                    let bytes = stored.entry(parameter).or_default();
                    *bytes += bytes_of(access) as u64;
                    let most = this.outputs.entry(parameter).or_default();
                    *most = (*most).max(*bytes);
                }
            }
        }
        this.inputs.sort_unstable();
        this.inputs.dedup();
        for parameter in &read {
            this.outputs.remove(parameter);
        }
        if this.inputs.len() > MAX_INPUTS || kernel.instructions().any(may_publish) {
            this.outputs.clear();
        }
        let streams = (this.inputs.len() + this.outputs.len()) as u64;
        this.outputs.values_mut().for_each(|bytes| *bytes *= streams);
        this
    }

    pub fn origin(&self, operand: Operand) -> Origin {
        operand.reg().map_or_else(Origin::default, |reg| self.origins[reg.index()])
    }

    fn result(&self, it: &Instruction, dst: Reg, analysis: &Analysis) -> Origin {
        let is_still = it.src.iter().all(|&it| self.origin(it).pace == Pace::Still);
        let pace = if is_still { Pace::Still } else { Pace::Unknown };
        let own = Origin { pace, parameter: None, anchor: Some(dst) };
        let scaled = |operand, factor: i64| match self.origin(operand).pace {
            Pace::Steady(step) => Pace::Steady(step.wrapping_mul(factor)),
            other => other,
        };
        let is_constant = |it| {
            shape_of(analysis, it)
                .and_then(Shape::affine)
                .map_or(it.reg().is_none(), |it| it.is_constant())
        };
        match (it.op, &it.src[..]) {
            (Op::Control(ControlOp::Special(Special::BlockId(0))), _) => {
                Origin { pace: Pace::Steady(1), ..own }
            }
            (Op::Memory(MemoryOp::Load(access)), &[Imm(offset)])
                if (access.space, access.width) == (Space::Param, Width::B64) =>
            {
                let before = it.dst.iter().take_while(|&&it| it != dst).count() as i64;
                let offset = (offset as i64).wrapping_add(access.offset).wrapping_add(8 * before);
                Origin { parameter: Some(offset), ..own }
            }
            (Op::Integer(op @ (Add | Or | Sub), _), &[a, b]) => {
                let (x, y) = (self.origin(a), self.origin(b));
                let pace = match (x.pace, scaled(b, if op == Sub { -1 } else { 1 })) {
                    (Pace::Still, pace) | (pace, Pace::Still) => pace,
                    (Pace::Steady(x), Pace::Steady(y)) => Pace::Steady(x.wrapping_add(y)),
                    _ => Pace::Unknown,
                };
                let anchor = if op == Add && is_constant(b) { x.anchor } else { own.anchor };
                Origin { pace, parameter: x.parameter.or(y.parameter), anchor }
            }
            (Op::Integer(MulLo, ty), &[a, Imm(factor)]) => {
                Origin { pace: scaled(a, ty.width.sign_extend(factor)), ..own }
            }
            (Op::Integer(Shl, _), &[a, Imm(shift)]) => {
                Origin { pace: scaled(a, 1i64.unbounded_shl(shift as u32)), ..own }
            }
            (Op::Convert(ConvertOp::IntToInt { .. }), &[a]) => Origin { pace: scaled(a, 1), ..own },
            _ => own,
        }
    }
}

pub fn is_global(access: Access) -> bool {
    matches!(access.space, Space::Global | Space::Generic)
}

/// Whether another core may learn of the thread's stores before the launch ends. Stores past the
/// cache are not in order with later ones.
fn may_publish(it: &Instruction) -> bool {
    match it.op {
        Op::Memory(MemoryOp::Load(access) | MemoryOp::Store(access)) => {
            is_global(access)
                && (access.consistency.is_strong() || access.consistency == Consistency::Uncached)
        }
        Op::Memory(MemoryOp::Atomic(atomic)) => atomic.space != Space::Shared,
        Op::Memory(MemoryOp::Fence(..)) | Op::Call(_) => true,
        _ => false,
    }
}
