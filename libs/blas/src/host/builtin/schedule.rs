//! What is decided once for all batches of a product, and the start of each task.

use super::finish::{Finish, Output};
use super::kernels::Kernels;
use super::operand::Operand;
use super::plan::{LEAST_CYCLES, Plan};
use super::task::{Flushed, Room, Task};
use super::{Product, View, blocked, multiply, thin};
use crate::Element;
use anywarp_core::Processor;
use std::cell::RefCell;

/// What starting a task costs.
const TASK_CYCLES: f64 = 300.0;

pub struct Schedule {
    processor: Processor,
    kernels: &'static Kernels,
    finish: Finish,
    plan: Plan,
    counts: [usize; 2],
    /// The first batch, and whether it is the transpose of what was given.
    product: Product,
    is_transposed: bool,
    /// The wide one and the tall one.
    operands: [Operand; 2],
    direct_bytes: Option<usize>,
}

// SAFETY: its pointers are only addresses of the first batch.
unsafe impl Sync for Schedule {}

impl Schedule {
    /// It reads nothing at the product's addresses.
    pub fn new(processor: Processor, product: &Product, batches: usize, workers: usize) -> Self {
        let (mut product, Output { c, d, bias, .. }) = (*product, product.output);
        // A row without gaps is stored faster as a column.
        let is_transposed = d.shape[0] == 1 && [c.leading, d.leading] == [1, 1] && bias == 0;
        if is_transposed {
            let [c, d] = [c, d].map(|row| View { shape: [row.shape[1], 1], ..row });
            let output = Output { c, d, ..product.output };
            product = Product { a: product.b.transposed(), b: product.a.transposed(), output };
        }
        let (input, shape) = (product.a.element, product.output.d.shape);
        let kernels = Kernels::choose(processor, input);
        let mut operands = [product.a, product.b.transposed()].map(Operand::rows_of);
        let mut plan = Plan::new(kernels, operands, processor.cache_bytes);
        plan.share(kernels, shape, batches, workers);
        operands.swap(0, plan.is_turned.into());
        let is_direct = product.output.is_plain()
            && !plan.is_turned
            && (input, d.element) != (Element::I8, Element::F32);
        let direct_bytes = is_direct.then_some(d.element.bytes());
        let (finish, counts) = ((kernels.finish)(input, d.element), plan.counts(shape));
        Self {
            processor,
            kernels,
            finish,
            plan,
            counts,
            product,
            is_transposed,
            operands,
            direct_bytes,
        }
    }

    /// For each batch.
    pub fn tasks(&self) -> usize {
        self.counts[0] * self.counts[1]
    }

    /// Whether all batches together are too little to share.
    pub fn is_small(&self, batches: usize) -> bool {
        (self.plan.cycles + TASK_CYCLES) * batches as f64 <= 2.0 * LEAST_CYCLES
    }

    /// The batch has these [addresses](Product::addresses). Nothing else may use the task's results.
    #[inline]
    pub unsafe fn run(&self, [a, b, c, d, bias]: [u64; 5], task: usize) {
        thread_local!(static ROOM: RefCell<Room> = const { RefCell::new(Room::new()) });
        let Self { kernels, finish, direct_bytes, counts, operands, .. } = *self;
        let Plan { is_thin, is_turned, block, depth, .. } = self.plan;
        let [across, down] = if task == 0 { [0; 2] } else { [task % counts[0], task / counts[0]] };
        let origin = [across * block[0], down * block[1]];
        let starts = if is_turned == self.is_transposed { [a, b] } else { [b, a] };
        let part = |side: usize| {
            Operand { start: starts[side] as _, ..operands[side] }.lines(origin[side], block[side])
        };
        let mut output = self.product.output;
        (output.c.address, output.d.address, output.bias) = (c, d, bias);
        let (wide, tall, output) = (part(0), part(1), &output);
        let task =
            Task { kernels, wide, tall, depth, is_turned, origin, output, finish, direct_bytes };
        let run = if is_thin { thin::run } else { blocked::run };
        // A program's own thread may still call after its thread-local values have been dropped.
        let outcome = ROOM.try_with(|room| run(&task, &mut room.borrow_mut()));
        if let Err(Flushed(done)) = outcome.unwrap_or_else(|_| run(&task, &mut Room::new())) {
            self.resume_in_f32(&task, done);
        }
    }

    #[cold]
    unsafe fn resume_in_f32(&self, task: &Task, done: usize) {
        let mut place = [task.origin[0], task.origin[1] + done];
        let mut operands = [task.wide, task.tall.lines(done, usize::MAX)];
        place.swap(0, task.is_turned.into());
        operands.swap(0, task.is_turned.into());
        let (shape, k) = (operands.map(|it| it.lines), task.wide.depth);
        let a = View { address: operands[0].start as _, shape: [shape[0], k], ..self.product.a };
        let b = View { address: operands[1].start as _, shape: [k, shape[1]], ..self.product.b };
        let Output { c, d, bias, .. } = *task.output;
        let bias = if bias == 0 { 0 } else { bias + (place[0] * d.element.bytes()) as u64 };
        let [c, d] = [c, d].map(|it| it.part(place[0], place[1], shape));
        let output = Output { c, d, bias, ..*task.output };
        multiply(Processor { has_bf16: false, ..self.processor }, &Product { a, b, output });
    }
}
