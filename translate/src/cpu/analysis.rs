//! Solves shapes and flow together: shapes say which branches diverge, and flow which phis mix.

use super::flow::{BlockFlow, Flow};
use super::shape::{Affine, Shape};
use super::shape_rules;
use crate::ssa::Kernel;
use anywarp_ptx::ir::{Operand, Reg, Width};
use smallvec::SmallVec;

pub struct Analysis {
    /// How many lanes run together: a warp, or one of its [slices](super::slices). A slice's shapes
    /// repeat its pattern across the warp.
    pub lanes: u32,
    pub flow: Vec<BlockFlow>,
    /// `None` until a register's definition has been reached.
    shapes: Vec<Option<Shape>>,
}

impl Analysis {
    /// Starts from the hope that nothing diverges, and gives ground until that is consistent.
    pub fn new(kernel: &Kernel, threads: u32, lanes: u32) -> Self {
        let mut this = Self { lanes, flow: Vec::new(), shapes: vec![None; kernel.registers.len()] };
        let mut flow = Flow::new(kernel, threads.is_multiple_of(lanes));
        // An instruction needs another look only if an operand changed in this sweep.
        let mut changed_in = vec![0; kernel.registers.len()];
        for sweep in 1.. {
            let mut changed = false;
            for (id, block) in kernel.ids().zip(&kernel.blocks) {
                if !flow.blocks[id.index()].reached {
                    continue;
                }
                let mut set =
                    |this: &mut Self, changed_in: &mut [u32], reg: Reg, shape: Option<Shape>| {
                        if this.shapes[reg.index()] != shape {
                            (this.shapes[reg.index()], changed_in[reg.index()], changed) =
                                (shape, sweep, true);
                        }
                    };
                for phi in &block.phis {
                    let incoming = phi
                        .incoming
                        .iter()
                        .filter_map(|&(_, value)| this.known(value, kernel.width(phi.dst)));
                    let mixed = flow.blocks[id.index()].mixes.then_some(Shape::Varying);
                    let shape = this.shapes[phi.dst.index()]
                        .clone()
                        .into_iter()
                        .chain(mixed)
                        .chain(incoming)
                        .reduce(|a, b| a.meet(&b));
                    set(&mut this, &mut changed_in, phi.dst, shape);
                }
                for instruction in
                    block.instructions.iter().filter(|instruction| !instruction.dst.is_empty())
                {
                    let stale = instruction
                        .src
                        .iter()
                        .filter_map(|source| source.reg())
                        .any(|reg| changed_in[reg.index()] == sweep);
                    if !stale && this.shapes[instruction.dst[0].index()].is_some() {
                        continue;
                    }
                    let widths = instruction.op.signature().expect("calls are inlined").src;
                    let src: Option<SmallVec<[Shape; 4]>> = instruction
                        .src
                        .iter()
                        .zip(widths)
                        .map(|(&source, width)| this.known(source, width))
                        .collect();
                    for &dst in &instruction.dst {
                        set(
                            &mut this,
                            &mut changed_in,
                            dst,
                            src.as_ref().map(|src| {
                                shape_rules::result(instruction.op, kernel.width(dst), src, lanes)
                            }),
                        );
                    }
                }
                let condition =
                    block.condition().and_then(|condition| this.known(condition, Width::Pred));
                flow.step(id, condition.is_some_and(|shape| !shape.is_uniform()));
            }
            if !changed && !std::mem::take(&mut flow.changed) {
                break;
            }
        }
        Self { flow: flow.blocks, ..this }
    }

    fn known(&self, operand: Operand, width: Width) -> Option<Shape> {
        match operand {
            Operand::Reg(reg) => self.shapes[reg.index()].clone(),
            Operand::Imm(bits) => Some(Some(Affine::constant(width, |_| bits)).into()),
        }
    }

    pub fn shape(&self, operand: Operand, width: Width) -> Shape {
        self.known(operand, width).expect("every definition is reached")
    }

    pub fn is_vector(&self, reg: Reg) -> bool {
        self.shapes[reg.index()] == Some(Shape::Varying)
    }

    pub fn to_text(&self, kernel: &Kernel) -> String {
        let shape = |reg: Reg| {
            self.shapes[reg.index()].as_ref().map_or(String::new(), |shape| format!(" <{shape}>"))
        };
        let blocks = kernel.to_text(|index| format!("{:?}", self.flow[index]), shape);
        format!("{} lanes\n{blocks}", self.lanes)
    }
}
