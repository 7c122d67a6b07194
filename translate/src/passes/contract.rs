//! Fuses a `mul` and the `add` or `sub` that takes its result into an `fma`, as NVIDIA's compiler
//! does where neither names a rounding.
//!
//! A product is fused only if all its uses are, and those stand in its own basic block. Otherwise
//! one value would be rounded in one place and not in another: in `x = a * b; x - max(x, m)` the
//! difference could come out positive.

use crate::ir::FloatOp::{Add, Fma, Mul, Neg, Sub};
use crate::ir::{Body, Clamp, ConvertOp, Editor, FloatMode, Instruction, Op, Operand, Reg};
use rustc_hash::{FxHashMap, FxHashSet};

/// A register that holds a product, perhaps through copies and negations.
#[derive(Clone, Copy)]
struct Product {
    /// The result of the `mul` itself.
    root: Reg,
    factors: [Operand; 2],
    mode: FloatMode,
    negated: bool,
}

type Products = FxHashMap<Operand, Product>;

/// Runs straight after SSA construction, so that what is fused depends on the PTX alone, and not on
/// the block's shape or a selector.
pub fn fuse(kernel: &mut Body) {
    let (products, rounded) = find(kernel);
    let product = |operand| products.get(&operand).filter(|it| !rounded.contains(&it.root));
    kernel.rewrite(|editor, mut instruction| {
        let fused = instruction.src.iter().position(|&source| product(source).is_some());
        let Op::Float(op, mode) = &mut instruction.op else { return editor.keep(instruction) };
        mode.contracts = false;
        if let (Add | Sub, Some(index)) = (*op, fused) {
            let Product { factors: [a, b], negated, .. } = products[&instruction.src[index]];
            let a = negate_if(editor, *mode, a, negated != (*op == Sub && index == 1));
            let c = negate_if(editor, *mode, instruction.src[1 - index], *op == Sub && index == 0);
            (*op, instruction.src) = (Fma, [a, b, c].into());
        }
        editor.keep(instruction);
    });
}

fn negate_if(editor: &mut Editor<'_>, mode: FloatMode, value: Operand, negates: bool) -> Operand {
    let mode = FloatMode { packed: mode.packed, ..FloatMode::plain(mode.ty) };
    if negates { editor.value(Op::Float(Neg, mode), &[value]) } else { value }
}

/// All products, and the roots of those that some use needs rounded.
fn find(kernel: &Body) -> (Products, FxHashSet<Reg>) {
    let (mut products, mut other_uses) = (Products::default(), Vec::new());
    for block in &kernel.blocks {
        let mut own = Products::default();
        for instruction in &block.instructions {
            let mut sources = instruction.src.to_vec();
            if let Some(copy) = copied(instruction, &own) {
                own.insert(instruction.dst[0].into(), copy);
                continue;
            }
            match instruction.op {
                Op::Float(Mul, mode) if mode.contracts && mode.clamp == Clamp::None => {
                    let (root, factors) = (instruction.dst[0], [sources[0], sources[1]]);
                    own.insert(root.into(), Product { root, factors, mode, negated: false });
                }
                // A sum of two products takes in the first.
                Op::Float(Add | Sub, mode) => {
                    let mode = FloatMode { clamp: Clamp::None, ..mode };
                    let fits = |source| own.get(source).is_some_and(|it| it.mode == mode);
                    if let Some(index) = sources.iter().position(fits) {
                        sources.remove(index);
                    }
                }
                _ => {}
            }
            other_uses.extend(sources);
        }
        other_uses.extend(block.phis.iter().flat_map(|phi| &phi.incoming).map(|&(_, it)| it));
        products.extend(own);
    }
    let rounded = other_uses.iter().filter_map(|it| Some(products.get(it)?.root)).collect();
    (products, rounded)
}

fn copied(instruction: &Instruction, products: &Products) -> Option<Product> {
    let product = *products.get(instruction.src.first()?)?;
    match instruction.op {
        Op::Convert(ConvertOp::Move(_)) => Some(product),
        Op::Float(Neg, mode) if FloatMode { contracts: true, ..mode } == product.mode => {
            Some(Product { negated: !product.negated, ..product })
        }
        _ => None,
    }
}
