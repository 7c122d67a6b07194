//! The engine that needs nothing installed: real products of every type, on the device's threads.
//!
//! Vectors hold lines of one operand, the wide one, side by side, and each word of the other, the tall
//! one, is broadcast. Either of A and B can be either, whichever needs less transposing. Packing turns
//! elements into the words that the processor multiplies fastest, so types differ only there.
//!
//! All unsafe functions here have one contract. The processor has the instructions of the kernels,
//! the operands and the result are valid memory, and scratch space is as large as a task makes it.

#![expect(unsafe_op_in_unsafe_fn, reason = "the contract above passes down unchanged")]
#![expect(clippy::missing_safety_doc, reason = "it is the contract above")]
#![expect(clippy::needless_range_loop, reason = "registers are numbered")]

mod ahead;
mod arithmetic;
mod blocked;
mod finish;
mod format;
mod kernels;
mod operand;
mod pack;
mod panels;
mod plan;
mod schedule;
mod simd;
mod streams;
mod task;
#[cfg(test)]
mod tests;
mod thin;
mod tile;

pub use finish::Output;

/// AVX-512's dot product of bf16, for the other libraries' engines.
pub mod pairs {
    pub use super::arithmetic::{Arithmetic, Brains, is_safe_from_flushing};
    pub use super::format::{Format, Pairs};
    pub use super::simd::Simd;
}

pub use schedule::Schedule;

use super::View;
use anywarp_core::Processor;

/// The most products of bytes whose sum always fits in 32 bits.
pub const MOST_BYTE_PRODUCTS: usize = (1 << 17) - 64;

#[derive(Clone, Copy)]
pub struct Product {
    pub a: View,
    pub b: View,
    pub output: Output,
}

impl Product {
    /// Those of A, B, C, D and the bias.
    #[inline]
    pub fn addresses(&self) -> [u64; 5] {
        let Output { c, d, bias, .. } = self.output;
        [self.a.address, self.b.address, c.address, d.address, bias]
    }
}

/// All of a product, on the calling thread.
pub unsafe fn multiply(processor: Processor, product: &Product) {
    let schedule = Schedule::new(processor, product, 1, 1);
    (0..schedule.tasks()).for_each(|task| schedule.run(product.addresses(), task));
}
