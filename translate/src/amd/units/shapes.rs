//! Brings products close to the units' 16 by 16.

use crate::ir::{Body, Instruction, MatrixOp, Op, Product};

/// How far apart two products may be, in instructions, to be joined.
const REACH: usize = 256;

fn product_of(instruction: &Instruction) -> Option<Product> {
    match instruction.op {
        Op::Matrix(MatrixOp::Multiply(product)) => Some(product),
        _ => None,
    }
}

/// Joins two products of 8 columns that share their A.
pub fn pair(kernel: &mut Body) {
    for block in &mut kernel.blocks {
        let mut slots: Vec<_> =
            std::mem::take(&mut block.instructions).into_iter().map(Some).collect();
        for first in 0..slots.len() {
            let end = slots.len().min(first + REACH);
            join_with_later(&mut slots[first..end]);
        }
        block.instructions = slots.into_iter().flatten().collect();
    }
}

/// The joint product takes the place of the first or of the second, as their operands allow.
fn join_with_later(slots: &mut [Option<Instruction>]) -> Option<()> {
    let first = slots[0].as_ref()?;
    let product = product_of(first).filter(|it| it.n == 8)?;
    let [a, b, c] = product.fragments(&first.src);
    let shares = |it: &Instruction| it.op == first.op && it.src.starts_with(a);
    let index = 1 + slots[1..].iter().position(|it| it.as_ref().is_some_and(shares))?;
    let second = slots[index].as_ref()?;
    let feeds = |from: &Instruction, to: &Instruction| {
        from.dst.iter().any(|&reg| to.src.contains(&reg.into()))
    };
    let place = if !slots[1..=index].iter().flatten().any(|later| feeds(first, later)) {
        index
    } else if !slots[..index].iter().flatten().any(|earlier| feeds(earlier, second)) {
        0
    } else {
        return None;
    };
    let [_, other_b, other_c] = product.fragments(&second.src);
    let joint = Instruction {
        op: Op::Matrix(MatrixOp::Multiply(Product { n: 16, ..product })),
        dst: first.dst.iter().chain(&second.dst).copied().collect(),
        src: [a, b, other_b, c, other_c].concat().into(),
        position: first.position,
    };
    (slots[0], slots[index]) = (None, None);
    slots[place] = Some(joint);
    Some(())
}
