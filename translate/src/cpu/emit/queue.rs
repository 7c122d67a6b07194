//! The queue of a block's [stragglers](crate::cpu::stragglers), and the loop that runs them.

use super::entry::Run;
use super::registers::Held;
use super::{Emitter, Input, lanes};
use crate::cpu::stragglers::{FEW, Tail};
use crate::llvm::{Builder, IntPredicate, Type, Value};

/// On the stack.
pub struct Queue {
    length: Value,
    /// An array for each of the tail's parameters, and its elements' type.
    columns: Vec<(Value, Type)>,
}

impl Queue {
    pub fn new(b: &Builder<'_>, input: &Input<'_>, tail: &Tail) -> Self {
        let most = input.threads.next_multiple_of(input.lanes) / FEW;
        let column = |ty: Type| (b.variable(ty.with_lanes(most.next_multiple_of(input.lanes))), ty);
        let columns = tail.body.parameters.iter().map(|&width| column(Type::of(width))).collect();
        let length = b.variable(Type::I64);
        b.store(b.int(Type::I64, 0), length, 8);
        Self { length, columns }
    }
}

impl Emitter<'_, '_> {
    pub(super) fn hand_over(&self, operands: &[Held]) {
        let (b, queue) = (self.b, self.variables.queue.as_ref().expect("the kernel has a tail"));
        let value = |it: &Held| if it.shape.is_uniform() { it.lane(b, 0) } else { it.vector(b) };
        lanes::for_each(
            b,
            self.mask,
            &Vec::from_iter(operands.iter().map(value)),
            &[],
            |_, values| {
                let length = b.load(Type::I64, queue.length, 8);
                for (&(column, ty), &value) in queue.columns.iter().zip(values) {
                    b.store(value, b.index(column, ty, length), 1);
                }
                b.store(b.add(length, 1), queue.length, 8);
                Vec::new()
            },
        );
    }

    /// Once the block's warps have ended.
    pub(super) fn run_stragglers(&self) {
        let (Some(tail), Some(queue)) = (&self.input.frame.tail, &self.variables.queue) else {
            return;
        };
        let (b, width) = (self.b, self.input.lanes);
        let input = Input {
            kernel: &tail.body,
            analysis: &tail.analysis,
            frame: &tail.frame,
            ..*self.input
        };
        let length = b.load(Type::I64, queue.length, 8);
        let run_from = |first: Value| {
            let load = |&(column, ty): &(Value, Type)| {
                b.freeze(b.load(ty.with_lanes(width), b.index(column, ty, first), 1))
            };
            let parameters = Vec::from_iter(queue.columns.iter().map(load));
            let count = b.lanewise("umin", &[b.sub(length, first), b.int(Type::I64, width.into())]);
            let lanes = b.resize(b.sub(b.shl(b.int(Type::I64, 1), count), 1), 32, false);
            let nowhere = b.undefined(Type::POINTER);
            let run = Run {
                block: self.block,
                frame: nowhere,
                local: nowhere,
                warp: b.i32(0),
                lanes,
                alive: lanes,
            };
            Emitter::new(b, &input, run, &parameters).run_through();
        };
        b.when(b.ne(length, 0), || {
            b.repeat(&[b.int(Type::I64, 0)], |first| {
                run_from(first[0]);
                let next = b.add(first[0], u64::from(width));
                (vec![next], b.icmp(IntPredicate::ULT, next, length))
            });
        });
    }
}
