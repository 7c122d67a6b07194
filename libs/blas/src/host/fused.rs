//! cuBLASLt's products whose epilogue the built-in engine does as it stores the result.

use super::real::{self, Epilogue};
use crate::Element;
use crate::kernel::epilogue::{Activation, Expression};
use crate::provider::{Blas, PROVIDERS};
use crate::strided::StridedGemm;
use crate::view::View;
use crate::{Gemm, Matrix};
use anywarp_core::{Native, Result, Stream};

/// The views are located. Returns whether the engine has taken the product.
pub fn submit_fused(stream: &Stream, views: [View; 3], expression: &Expression) -> Result<bool> {
    if !matches!(stream.link.services.native(stream.entered.ordinal)?, Native::Host { .. }) {
        return Ok(false);
    }
    let Some((gemm, epilogue)) = as_fused(views, expression) else { return Ok(false) };
    let Some((chosen, ())) = PROVIDERS.offer(stream, |_| Ok(())) else { return Ok(false) };
    let Some(host) = chosen.provider.as_host().filter(|it| it.library_for(&gemm).is_none()) else {
        return Ok(false);
    };
    // SAFETY: the memory of a located view was vouched for.
    unsafe {
        chosen.submit(stream, host.is_brief(&gemm), move |site| {
            real::run(host.processor, &gemm, &epilogue, site);
            Ok(())
        })?;
    }
    Ok(true)
}

fn as_fused([a, b, d]: [View; 3], expression: &Expression) -> Option<(Gemm, Epilogue)> {
    use Element::*;
    let Expression { factors: [alpha, beta], terms: [_, c], bias, activation, .. } = *expression;
    let is_simple = matches!(activation, Activation::None | Activation::Relu)
        && matches!(d.element, F16 | Bf16 | F32 | F64 | I32)
        && expression.auxiliary.is_empty()
        && expression.factor_vectors.iter().all(View::is_empty);
    let gemm = StridedGemm { alpha, beta, a, b, c: d }.as_gemm().filter(|_| is_simple)?;
    let like_d = |view: View| -> Option<Option<Matrix>> {
        match view.is_empty() {
            true => Some(None),
            false => {
                view.as_matrix().filter(|it| !it.transposed && view.element == d.element).map(Some)
            }
        }
    };
    let (term, bias) = (like_d(c)?, like_d(bias.columns(0..bias.shape[1].min(1)))?);
    let has_relu = activation == Activation::Relu;
    // A plain product must leave D's bits alone where alpha is 0 and beta 1.
    let is_plain = bias.is_none() && !has_relu && term.is_none_or(|it| it == gemm.c);
    (!is_plain).then_some((gemm, Epilogue { term: term.unwrap_or(gemm.c), bias, has_relu }))
}
