//! A product as a function of its own. Spelled out in place, the hundreds in an attention kernel
//! take a driver's compiler many minutes.

use super::Emitter;
use crate::ir::{ControlOp, MatrixOp, Op, Operand, Product, Special};
use crate::llvm::{Type, Value};
use crate::lower;
use crate::passes::matrix::{self, Style};
use smallvec::SmallVec;

impl Emitter<'_, '_> {
    pub(super) fn product(&self, product: Product, src: &[Value]) -> SmallVec<[Value; 2]> {
        let (b, op) = (self.b, MatrixOp::Multiply(product));
        let widths = op.signature().dst;
        let result = Type::of(widths[0]).with_lanes(widths.len() as u32);
        let name = format!("{product:?}").replace(|c: char| !c.is_alphanumeric(), "_");
        let all =
            b.call_outlined(&name, result, &[src, &[self.hardware.lane()]].concat(), |params| {
                for attribute in ["noinline", "convergent", "nounwind"] {
                    b.flag(b.current_function(), None, attribute);
                }
                let (&lane, src) = params.split_last().expect("the lane is last");
                let results = self.spelled_out(op, src, lane);
                Some(if let [only] = results[..] { only } else { b.vector(&results) })
            });
        match result.lanes {
            1 => [all][..].into(),
            count => (0..count).map(|index| b.extract(all, b.i32(index))).collect(),
        }
    }

    fn spelled_out(&self, op: MatrixOp, params: &[Value], lane: Value) -> Vec<Value> {
        let b = self.b;
        let (kernel, results) = matrix::spell_alone(Style::default(), op);
        let mut values = Vec::from_iter(params.iter().copied().map(Some));
        values.resize(kernel.registers.len(), None);
        let read = |values: &[Option<Value>], (&operand, width)| match operand {
            Operand::Reg(reg) => values[reg.index()].expect("a definition comes first"),
            Operand::Imm(bits) => b.int(Type::of(width), bits),
        };
        for instruction in kernel.instructions() {
            let widths = instruction.op.signature().src;
            let src =
                Vec::from_iter(instruction.src.iter().zip(widths).map(|it| read(&values, it)));
            values[instruction.dst[0].index()] = Some(match instruction.op {
                Op::Control(ControlOp::Special(Special::LaneId)) => lane,
                Op::Lanes(_) => self.hardware.read_lane(src[0], src[1]),
                op => lower::arithmetic(b, &self.native, op, &src)[0],
            });
        }
        results.iter().zip(op.signature().dst).map(|it| read(&values, it)).collect()
    }
}
