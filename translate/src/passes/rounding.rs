//! Spells the directed rounding at the heart of `expf` with rounding to nearest. In general that
//! needs a long way round for the extremes, which the operands here rule out.

use crate::ir::Operand::{self, Imm};
use crate::ir::{
    Body, Clamp, ConvertOp, FloatMode, FloatOp, FloatRelation, FloatType, IntType, IntegerOp, Op,
    Reg, Relation, Rounding, Width,
};
use rustc_hash::FxHashSet;

fn gives_fraction(op: Op) -> bool {
    match op {
        Op::Float(_, mode) => mode.ty == FloatType::F32 && mode.clamp == Clamp::Unit,
        Op::Convert(ConvertOp::FloatToFloat { to, clamp, .. }) => {
            to == FloatType::F32 && clamp == Clamp::Unit
        }
        _ => false,
    }
}

/// With these, a fraction times `scale` plus `start` is within a factor of two of `start`, so their
/// difference is exact. The rounding error is then one more fma, which cannot underflow.
fn are_tame(scale: u64, start: u64) -> bool {
    let [scale, start] = [scale, start].map(|bits| f32::from_bits(bits as u32));
    scale >= 1.0 && start >= 2.0 * scale && start <= f32::MAX / 2.0
}

/// For a target without directed rounding of its own.
pub fn simplify(kernel: &mut Body) {
    let fractions: FxHashSet<Reg> =
        kernel.instructions().filter(|it| gives_fraction(it.op)).map(|it| it.dst[0]).collect();
    kernel.rewrite(|editor, instruction| match (instruction.op, &instruction.src[..]) {
        (
            Op::Float(
                FloatOp::Fma,
                mode @ FloatMode {
                    ty: FloatType::F32,
                    rounding: Rounding::Down,
                    clamp: Clamp::None,
                    ..
                },
            ),
            &[x @ Operand::Reg(reg), y @ Imm(scale), z @ Imm(start)],
        ) if fractions.contains(&reg) && are_tame(scale, start) => {
            let mode = FloatMode { rounding: Rounding::NearestEven, ..mode };
            let mut compute = |op, src: &[Operand]| editor.value(Op::Float(op, mode), src);
            let nearest = compute(FloatOp::Fma, &[x, y, z]);
            let back = compute(FloatOp::Sub, &[z, nearest]);
            let error = compute(FloatOp::Fma, &[x, y, back]);
            let too_high =
                compute(FloatOp::Compare(FloatRelation::Ordered(Relation::Lt)), &[error, Imm(0)]);
            let below = editor.integer(IntegerOp::Sub, IntType::U32, nearest, Imm(1));
            let result = editor.select(Width::B32, too_high, below, nearest);
            editor.assign(instruction.dst[0], result);
        }
        _ => editor.keep(instruction),
    });
}
