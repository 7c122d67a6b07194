//! `mma.block_scale`. Each block along `k` is multiplied alone, and its sums are then scaled.

use super::Parser;
use super::builder::Builder;
use super::operands::Fit;
use super::product::Kind;
use super::small_floats::E4M3;
use crate::error::{Result, ensure};
use crate::ir::IntegerOp::*;
use crate::ir::Operand::{self, Imm};
use crate::ir::{FloatMode, FloatOp, FloatType, IntType, Relation, Width};
use crate::syntax::Type;

const F32: FloatMode = FloatMode::plain(FloatType::F32);

pub(super) struct Scales {
    blocks: usize,
    /// `.ue8m0`, and not `.ue4m3`.
    are_powers: bool,
    /// Those of the lane's two rows and two columns of D, a byte for each block.
    rows: [Operand; 2],
    columns: [Operand; 2],
}

impl Parser<'_, '_> {
    pub(super) fn block_scales(&mut self, kind: Kind, usual: usize) -> Result<Scales> {
        self.modifiers.require("block_scale")?;
        let sizes = [("scale_vec::1X", 1), ("scale_vec::2X", 2), ("scale_vec::4X", 4)];
        let blocks = self.modifiers.choice(&sizes).unwrap_or(usual);
        let are_powers = self.modifiers.required(&[("ue8m0", true), ("ue4m3", false)])?;
        ensure!(
            (blocks == 1) == (kind == Kind::Bytes) && (are_powers || blocks == 4),
            "this kind and these scales do not go together"
        );
        let ((a, a_thread), (b, b_thread)) = (self.scale_data()?, self.scale_data()?);
        let code = &mut self.code;
        let (group, member) = code.group_and_member()?;
        let (pair, column) = (code.u32(Shl, a_thread, Imm(1))?, code.u32(Shl, member, Imm(1))?);
        let (mut rows, mut columns) = ([Imm(0); 2], [Imm(0); 2]);
        for index in 0..2 {
            let holder = code.u32(Add, pair, Imm(index as u64))?;
            rows[index] = code.read_member(a, group, holder)?;
            let column = code.u32(Add, column, Imm(index as u64))?;
            columns[index] = code.read_member(b, column, b_thread)?;
        }
        Ok(Scales { blocks, are_powers, rows, columns })
    }

    /// Reads `data, {byte, thread}`, and gives the data from that byte on, and the thread.
    fn scale_data(&mut self) -> Result<(Operand, Operand)> {
        let data = self.src(Type::B32)?;
        self.next_operand()?;
        let ids = self.vector_value(Type::bits(Width::B16), 2, Fit::Exact)?;
        let byte = self.code.resize(ids[0], Width::B16, Width::B32)?;
        let first = self.code.u32(Shl, byte, Imm(3))?;
        Ok((self.code.u32(Shr, data, first)?, self.code.resize(ids[1], Width::B16, Width::B32)?))
    }
}

impl Builder {
    /// `multiply` gives the plain product of some steps of A and B.
    pub(super) fn scaled_product(
        &mut self,
        scales: &Scales,
        [a, b, c]: [&[Operand]; 3],
        multiply: impl Fn(&mut Self, &[Operand], &[Operand]) -> Result<Vec<Operand>>,
    ) -> Result<Vec<Operand>> {
        let (steps, mut d) = (b.len(), c.to_vec());
        for block in 0..scales.blocks {
            let first = block * steps / scales.blocks;
            let end = ((block + 1) * steps).div_ceil(scales.blocks);
            let mut b = b[first..end].to_vec();
            if scales.blocks > steps {
                // The block is half a step, which two of a group's lanes hold.
                let (_, member) = self.group_and_member()?;
                let half = self.u32(Shr, member, Imm(1))?;
                let is_inside = self.u32(Compare(Relation::Eq), half, Imm(block as u64 % 2))?;
                b[0] = self.select(Width::B32, is_inside, b[0], Imm(0))?;
            }
            for (index, sum) in multiply(self, &a[2 * first..2 * end], &b)?.into_iter().enumerate()
            {
                let row = self.field(scales.rows[index / 2], 8 * block as u64, 8)?;
                let column = self.field(scales.columns[index % 2], 8 * block as u64, 8)?;
                let [x, y] = if scales.are_powers {
                    self.balanced_powers(row, column)?
                } else {
                    [self.unsigned_e4m3(row)?, self.unsigned_e4m3(column)?]
                };
                let partly = self.compute((FloatOp::Mul, F32), &[sum, x])?;
                d[index] = self.compute((FloatOp::Fma, F32), &[partly, y, d[index]])?;
            }
        }
        Ok(d)
    }

    /// Two f32 of about one size, with the product of two ue8m0. A huge scale and a tiny one would
    /// leave the range of f32 if they were applied in turn.
    fn balanced_powers(&mut self, x: Operand, y: Operand) -> Result<[Operand; 2]> {
        let (total, larger) = (self.u32(Add, x, y)?, self.compute((Max, IntType::U32), &[x, y])?);
        let half = self.u32(Shr, total, Imm(1))?;
        let rest = self.u32(Sub, total, half)?;
        let is_nan = self.u32(Compare(Relation::Eq), larger, Imm(0xff))?;
        let rest = self.select(Width::B32, is_nan, larger, rest)?;
        Ok([self.widen_power(half)?, self.widen_power(rest)?])
    }

    fn unsigned_e4m3(&mut self, byte: Operand) -> Result<Operand> {
        let magnitude = self.u32(And, byte, Imm(0x7f))?;
        let pair = self.widen_pair(magnitude, E4M3)?;
        let half = self.resize(pair, Width::B32, Width::B16)?;
        self.widen(half, FloatType::F16)
    }
}
