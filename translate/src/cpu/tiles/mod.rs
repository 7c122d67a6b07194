//! Turns matrix products into calls of tile kernels, whose operands are in memory.
//!
//! A kernel may have hundreds of products, and its fragments are far more than the processor's
//! registers. So each factor is packed once for all the products of a [run](runs) that use it,
//! straight from the memory that it was loaded from, and an accumulator stays in its slot from one
//! product to the next. Only arithmetic on a result brings it into registers:
//!
//! ```text
//! a = ldmatrix p                pack s0, p
//! b = ldmatrix q                pack s1, q
//! c = mma a, b, 0               multiply s2, s0, s1
//! d = mma a, x, c               pack s1, x
//! y = d[0] * 2                  multiply s2, s0, s1, adding
//!                               y = get(s2) * 2
//! ```

mod accumulators;
mod factors;
mod repeats;
mod reroll;
mod rewrite;
mod runs;
mod slots;
mod steps;

pub use slots::{IN_FRAME, Room};

use super::Analysis;
use crate::ir::tile::{Term, TileKernel};
use crate::ir::{Body, Instruction, MatrixOp, MatrixType, Op, Operand, Product, ProductMode};
use crate::passes::{Pass, dead_code};
use accumulators::Accumulators;
use anywarp_contract::{CpuFeatures, CpuLevel};

/// Returns `None` if the kernel has no such products. Otherwise it must be analysed again.
pub fn place(kernel: &mut Body, analysis: &Analysis, features: CpuFeatures) -> Option<Room> {
    let is_product = |instruction: &Instruction| kernel_for(instruction.op, features).is_some();
    let has_products = kernel.instructions().any(is_product);
    has_products.then(|| {
        kernel.run(Pass::Tiles, |kernel| {
            split(kernel, features);
            let runs = runs::find(kernel, analysis);
            let accumulators = Accumulators::new(kernel, analysis, is_product);
            let mut numbers = accumulators.all.len() as u64..;
            let slots = &mut || Operand::Imm(numbers.next().expect("the range has no end"));
            rewrite::rewrite(kernel, analysis, &runs, &accumulators, features, slots);
            dead_code::remove(kernel);
            reroll::reroll(kernel, analysis, slots);
            slots::assign(kernel, &runs)
        })
    })
}

/// The other products are rare, and take the expansion that all targets share.
fn kernel_for(op: Op, features: CpuFeatures) -> Option<TileKernel> {
    use MatrixType::{BF16, F16, S8, TF32, U8};
    let Op::Matrix(MatrixOp::Multiply(product)) = op else { return None };
    let term = match product.a {
        BF16 if features.bf16 => Term::TwoBfloats,
        F16 | BF16 | TF32 => Term::Float,
        S8 | U8 if features.vnni => Term::FourBytes,
        S8 | U8 => Term::TwoShorts,
        _ => return None,
    };
    let is_plain = product.mode == ProductMode::Plain && product.c == product.d;
    (is_plain && features.level >= CpuLevel::Avx2).then_some(TileKernel { product, term })
}

/// Makes two products of each that has 16 columns.
fn split(kernel: &mut Body, features: CpuFeatures) {
    fn half<T>(all: &[T], index: usize) -> &[T] {
        &all[index * all.len() / 2..][..all.len() / 2]
    }
    kernel.rewrite(|editor, instruction| match kernel_for(instruction.op, features) {
        Some(TileKernel { product, .. }) if product.n == 16 => {
            let [a, b, c] = product.fragments(&instruction.src);
            let op = Op::Matrix(MatrixOp::Multiply(Product { n: 8, ..product }));
            for index in 0..2 {
                let src = [a, half(b, index), half(c, index)].concat();
                editor.emit(op, half(&instruction.dst, index), &src);
            }
        }
        _ => editor.keep(instruction),
    });
}
