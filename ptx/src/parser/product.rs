//! `mma`. The forms that the IR lacks are spelled as products that it has, so they reach the same
//! matrix units.
//!
//! A factor is a list of *steps* along `k`. A step is one register of B and two of A, for rows `r`
//! and `r + 8`, and one of the IR's products takes two steps. Floats of fewer than 8 bits are widened
//! to f16, which holds them exactly. That reorders `k` within a step, but alike for A and B.

use super::Parser;
use super::block_scale::Scales;
use super::builder::Builder;
use super::matrix::TYPES;
use super::small_floats::{E2M1, E2M3, E3M2, E4M3, E5M2, SmallFloat};
use crate::error::{Result, ensure, invalid};
use crate::ir::IntegerOp::{AddSaturate, Shr};
use crate::ir::MatrixType::{self, F16, F32, S32};
use crate::ir::Operand::{self, Imm};
use crate::ir::{IntType, MatrixOp, Product, ProductMode, Width};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// `f8f6f4` and `mxf8f6f4`: each element has a byte.
    Bytes,
    /// `mxf4` and `mxf4nvf4`: each has four bits.
    Nibbles,
}

/// A product of 16 rows and 8 columns.
pub(super) struct Form {
    /// Small floats stand there as another type of their size.
    pub product: Product,
    /// The formats of A and B, if they must be widened.
    pub small: Option<[SmallFloat; 2]>,
    pub scales: Option<Scales>,
}

const SMALL: [(&str, SmallFloat); 5] =
    [("e4m3", E4M3), ("e5m2", E5M2), ("e3m2", E3M2), ("e2m3", E2M3), ("e2m1", E2M1)];

impl Parser<'_, '_> {
    pub(super) fn mma(&mut self) -> Result<()> {
        self.whole_warp()?;
        let is_sparse = self.modifiers.flag("sp") || self.modifiers.flag("sp::ordered_metadata");
        // With the number of scales in a row where none is spelled.
        let kind = self.modifiers.choice(&[
            ("kind::f8f6f4", (Kind::Bytes, None)),
            ("kind::mxf8f6f4", (Kind::Bytes, Some(1))),
            ("kind::mxf4", (Kind::Nibbles, Some(2))),
            ("kind::mxf4nvf4", (Kind::Nibbles, Some(2))),
        ]);
        let mut form = self.form(kind.map(|(kind, _)| kind))?;
        let Product { m, k, a, .. } = form.product;
        if !is_sparse && kind.is_none() {
            let (dst, src) = self.product_operands(form.product, 0)?;
            return self.code.emit(MatrixOp::Multiply(form.product), &dst, &src);
        }
        let steps = usize::from(k) / (4 * a.per_register() as usize);
        let fits = match (is_sparse, a) {
            (false, _) => steps == 2,
            (true, MatrixType::B1 | MatrixType::F64) => false,
            (true, _) => steps == 4 || steps == 2 && kind.is_none(),
        };
        let is_whole =
            u32::from(k) % (4 * a.per_register()) == 0 && a.bits() == form.product.b.bits();
        ensure!(m == 16 && is_whole && fits, "this shape and these types do not go together");
        let Product { b, c, d, .. } = form.product;
        let [a_count, b_count, c_count, d_count] = form.product.registers();
        let dst = self.fragment_dst(d, d_count)?;
        let a = self.fragment(a, a_count >> u8::from(is_sparse))?;
        let (b, c) = (self.fragment(b, b_count)?, self.fragment(c, c_count)?);
        let metadata = is_sparse.then(|| self.metadata(form.product)).transpose()?;
        if let Some((kind, Some(blocks))) = kind {
            ensure!(d == F32 && form.product.c == F32, "block scales need .f32 sums");
            form.scales = Some(self.block_scales(kind, blocks)?);
        }
        let results = match metadata {
            Some(metadata) => self.code.sparse_product(&form, metadata, &a, &b, &c)?,
            None => self.code.dense_product(&form, &a, &b, &c)?,
        };
        dst.into_iter().zip(results).try_for_each(|(dst, result)| self.code.copy(dst, result))
    }

    fn form(&mut self, kind: Option<Kind>) -> Result<Form> {
        let (m, n, k) = self.product_shape()?;
        let (a_by_row, b_by_row) = (self.by_row()?, self.by_row()?);
        let (mut types, mut small) = (Vec::new(), None);
        if let Some(kind) = kind {
            let formats = if kind == Kind::Bytes { &SMALL[..] } else { &SMALL[4..] };
            let formats = [self.modifiers.required(formats)?, self.modifiers.required(formats)?];
            let stand_in = if kind == Kind::Bytes { MatrixType::E4M3 } else { MatrixType::U4 };
            small = Some(formats);
            types.extend(self.modifiers.choice(&TYPES).into_iter().chain([stand_in; 2]));
        }
        types.extend(self.matrix_types());
        let [d, a, b, c] = types[..] else { return Err(invalid!("it needs four types")) };
        let mode = if (m, k, a) == (8, 4, F16) {
            ProductMode::QuadPairs { a_by_row, b_by_row }
        } else {
            ensure!(a_by_row && !b_by_row, "this shape needs `.row.col`");
            if kind.is_some() { ProductMode::Plain } else { self.product_mode(a)? }
        };
        ensure!(m <= 16 && n == 8, "`mma` does not have this shape");
        Ok(Form { product: Product { m, n, k, a, b, c, d, mode }, small, scales: None })
    }
}

impl Builder {
    /// The registers of D, all of them new.
    pub(super) fn dense_product(
        &mut self,
        form: &Form,
        a: &[Operand],
        b: &[Operand],
        c: &[Operand],
    ) -> Result<Vec<Operand>> {
        let zeros = [Imm(0); 4];
        if let Some(scales) = &form.scales {
            return self
                .scaled_product(scales, [a, b, c], |code, a, b| code.chain(form, a, b, &zeros));
        }
        if form.product.mode != ProductMode::Saturate || form.product.d != S32 {
            return self.chain(form, a, b, c);
        }
        // No partial sum may be clamped.
        let product = Product { mode: ProductMode::Plain, ..form.product };
        let sums = self.chain(&Form { product, small: None, scales: None }, a, b, &zeros)?;
        let add = |(sum, &c)| self.compute((AddSaturate, IntType::S32), &[sum, c]);
        sums.into_iter().zip(c).map(add).collect()
    }

    /// Adds up the steps, two at a time. Sums of f16 are rounded only at the end.
    fn chain(
        &mut self,
        form: &Form,
        a: &[Operand],
        b: &[Operand],
        c: &[Operand],
    ) -> Result<Vec<Operand>> {
        let (mut product, mut a, mut b) = (form.product, a.to_vec(), b.to_vec());
        if let Some([a_format, b_format]) = form.small {
            a = self.widen_steps(&a, 2, a_format, product.a.bits())?;
            b = self.widen_steps(&b, 1, b_format, product.b.bits())?;
            (product.a, product.b) = (F16, F16);
        }
        product.k = 8 * product.a.per_register() as u16;
        let between = if product.d == F16 { F32 } else { product.d };
        let mut sums = c.to_vec();
        for (index, (a, two)) in a.chunks(4).zip(b.chunks(2)).enumerate() {
            product.d = if 2 * index + 2 == b.len() { form.product.d } else { between };
            let dst =
                Vec::from_iter((0..product.registers()[3]).map(|_| self.register(Width::B32)));
            self.emit(MatrixOp::Multiply(product), &dst, &[a, two, &sums].concat())?;
            (sums, product.c) = (dst.into_iter().map(Operand::Reg).collect(), product.d);
        }
        Ok(sums)
    }

    /// Makes steps of f16 from each step of `per_step` registers, whose elements take `bits` each.
    fn widen_steps(
        &mut self,
        registers: &[Operand],
        per_step: usize,
        format: SmallFloat,
        bits: u32,
    ) -> Result<Vec<Operand>> {
        // An e2m1 lies in the middle of a byte.
        let padding = if format == E2M1 && bits == 8 { 2 } else { 0 };
        let mut wide = Vec::new();
        for step in registers.chunks(per_step) {
            for first in (0..16).step_by(bits as usize) {
                for &register in step {
                    let pair = self.u32(Shr, register, Imm(first + padding))?;
                    wide.push(self.widen_pair(pair, format)?);
                }
            }
        }
        Ok(wide)
    }
}
