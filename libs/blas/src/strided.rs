//! A GEMM of views, whose strides may be anything, and the choice of what computes it.

use crate::kernel;
use crate::kernel::triangular::Rest;
use crate::provider::{Blas, PROVIDERS};
use crate::view::View;
use crate::{Factor, Gemm};
use anywarp_core::provider::Chosen;
use anywarp_core::{Result, Stream};
use std::ops::Range;

/// Routines on triangles leave blocks of this side, along the diagonal, to the portable kernels.
/// The rest is made of plain products.
pub const DIAGONAL_BLOCK: usize = 64;

/// Where to cut a triangle that is larger than a [`DIAGONAL_BLOCK`].
pub fn middle(side: usize) -> usize {
    (side / 2).next_multiple_of(DIAGONAL_BLOCK)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Symmetry {
    Symmetric,
    Hermitian,
}

impl Symmetry {
    /// The transpose, or the conjugate transpose.
    pub(crate) fn mirror(self, view: View) -> View {
        view.transposed().conjugated_if(self == Self::Hermitian)
    }
}

/// `c = alpha * a * b + beta * c`.
#[derive(Clone, Copy)]
pub struct StridedGemm {
    pub alpha: Factor,
    pub beta: Factor,
    pub a: View,
    pub b: View,
    pub c: View,
}

impl StridedGemm {
    /// Locates the views that are needed. `None` if there is nothing to do.
    pub fn located(self) -> Result<Option<Self>> {
        self.located_by(View::located)
    }

    pub fn located_by(mut self, locate: impl Fn(View) -> Result<View>) -> Result<Option<Self>> {
        if self.alpha == Factor::ZERO {
            (self.a, self.b) = (self.a.columns(0..0), self.b.rows(0..0));
        }
        if self.a.is_empty() && self.beta == Factor::ONE {
            return Ok(None);
        }
        Ok(Some(Self { a: locate(self.a)?, b: locate(self.b)?, c: locate(self.c)?, ..self }))
    }

    /// The part that gives these rows and columns of C.
    pub fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        let (a, b) = (self.a.rows(rows.clone()), self.b.columns(columns.clone()));
        Self { a, b, c: self.c.part(rows, columns), ..self }
    }

    /// The same work, seen from the other side.
    pub fn transposed(self) -> Self {
        Self { a: self.b.transposed(), b: self.a.transposed(), c: self.c.transposed(), ..self }
    }

    pub fn as_gemm(self) -> Option<Gemm> {
        let Self { alpha, beta, a, b, c } = self;
        Some(Gemm {
            m: c.shape[0],
            n: c.shape[1],
            k: a.shape[1],
            batches: c.count,
            input: a.element,
            output: c.element,
            alpha,
            beta,
            a: a.as_matrix()?,
            b: b.as_matrix()?,
            c: c.as_matrix().filter(|c| !c.transposed)?,
        })
    }

    /// The device's provider and the GEMM as that takes it, if it does.
    pub fn for_device(self, stream: &Stream) -> Option<(Chosen<dyn Blas>, Gemm)> {
        let gemm = self.as_gemm().or_else(|| self.transposed().as_gemm())?;
        let offer = PROVIDERS.offer(stream, |provider| provider.accept(&gemm).map(|()| gemm));
        offer.filter(|(chosen, gemm)| !chosen.provider.may_get_wrong(gemm))
    }

    pub fn submit(self, stream: &Stream) -> Result<()> {
        if self.a.layout.is_some() {
            return kernel::triangular::multiply(stream, self, Rest::Stored);
        }
        let Some((chosen, gemm)) = self.for_device(stream) else {
            return kernel::gemm::launch(stream, self, None);
        };
        let (provider, is_brief) = (chosen.provider, chosen.provider.is_brief(&gemm));
        // SAFETY: the memory of a located view was vouched for.
        unsafe { chosen.submit(stream, is_brief, move |site| provider.run(&gemm, site)) }
    }
}
