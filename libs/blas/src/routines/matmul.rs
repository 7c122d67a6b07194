//! cuBLASLt's routines: `D = epilogue(alpha * A * B + beta * C)`, and its matrix transform.
//!
//! hipBLASLt or the CPU's engine does all of it where it can. Otherwise the device's BLAS makes the bare
//! product in the type of the sums, and a kernel does the rest. So a narrow result is rounded once.

use super::KEPT_BYTES;
use super::general::{check_in_place, factor_type};
use super::scaled::{Scales, Scaling};
use crate::call::{Job, Operand, Scalar, size};
use crate::kernel::epilogue::{Activation, Expression, MASK_BITS};
use crate::strided::StridedGemm;
use crate::view::View;
use crate::{Batches, Element, Factor, hipblaslt, host};
use anywarp_core::memory::reach;
use anywarp_core::{Result, fail};

/// A bare product that needs room of its own is made in panels of about this size.
const PANEL_BYTES: usize = KEPT_BYTES;
/// Each panel reads all of A, so thinner ones would be slow.
const FEWEST_COLUMNS: usize = 256;
pub const WORKSPACE_ALIGNMENT: usize = 16;
/// In bits.
const MASK_COLUMN_UNIT: i64 = 128;

/// What the call's `x` is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bias {
    None,
    Added,
    /// The rest are results: the sum of each row of D or of A, or of each column of B.
    SumOfResult,
    SumOfA,
    SumOfB,
}

/// What cuBLASLt's product has beyond a `Call`. Nothing is checked.
#[derive(Clone, Copy)]
pub struct Extras {
    pub d: Operand,
    pub activation: Activation,
    pub bias: Bias,
    /// Whether the activation reads or writes the call's `y`.
    pub has_auxiliary: bool,
    /// Whether alpha, and whether beta, is a vector on the device with an entry for each row.
    pub vectors: [bool; 2],
    pub alpha_stride: i64,
    /// For a product of FP8.
    pub scaling: Option<Scaling>,
    pub workspace: u64,
    pub workspace_bytes: usize,
}

/// A product whose shapes and types are valid.
struct Plan {
    a: View,
    b: View,
    c: View,
    d: View,
    bias: View,
    auxiliary: View,
    /// The elements of the bare product, and those that the epilogue computes in.
    bare: Element,
    accumulator: Element,
    /// The columns that a panel should have, and those that it must have.
    panel: usize,
    thinnest_panel: usize,
}

impl Plan {
    fn panel_bytes(&self, columns: usize) -> usize {
        [self.d.shape[0], columns, self.d.count]
            .into_iter()
            .fold(self.bare.bytes(), usize::saturating_mul)
    }
}

/// The elements of the bare product, and those of the factors.
fn bare_and_scale_types(
    [a, b, c, d]: [Element; 4],
    compute: Element,
) -> Result<(Element, Element)> {
    if c != d {
        fail!(InvalidValue, "C is {c:?} and D is {d:?}: they need one type");
    }
    // An int8 result comes from int32 sums and f32 factors.
    let is_quantised = d == Element::I8;
    let factors = factor_type([a, a, if is_quantised { Element::I32 } else { d }], compute)?;
    if a != b {
        fail!(InvalidValue, "A is {a:?} and B is {b:?}: they need one type");
    }
    Ok(if is_quantised { (Element::I32, Element::F32) } else { (d.accumulator(), factors) })
}

fn check_conversion(view: View, accumulator: Element) -> Result<()> {
    use Element::*;
    let View { name, element, .. } = view;
    if element != accumulator
        && !matches!((accumulator, element), (F32, F16 | Bf16 | I8 | I32) | (I32, I8))
    {
        fail!(
            NotSupported,
            "{name} cannot be {element:?} where the arithmetic is in {accumulator:?}"
        );
    }
    Ok(())
}

/// Lists may hold the same addresses, and cannot be read here.
fn may_coincide(first: View, second: View) -> bool {
    match (first.batches, second.batches) {
        (Batches::Strided { first, .. }, Batches::Strided { first: second, .. }) => first == second,
        _ => true,
    }
}

/// A matrix may be null if its factor is zero. One on the device cannot be read here, so it is
/// taken to be.
fn factor_of(operand: Operand, factor: Factor) -> Factor {
    match (operand.batches, factor) {
        (Batches::Strided { first: 0, .. } | Batches::Listed(0), Factor::At(..)) => Factor::ZERO,
        _ => factor,
    }
}

/// A vector as every column of a matrix.
fn spread(vector: View, columns: usize) -> View {
    View { shape: [vector.shape[0], columns], ..vector }
}

/// ReLU's mask counts bits, and its view bytes.
fn mask(bits: View) -> Result<View> {
    let Batches::Strided { first, stride } = bits.batches else {
        fail!(NotSupported, "the auxiliary matrices cannot be a list");
    };
    let ([rows, columns], leading, unit) = (bits.shape, bits.steps[1], MASK_BITS as i64);
    if leading % MASK_COLUMN_UNIT != 0 {
        fail!(
            InvalidValue,
            "ldaux is {leading}, and ReLU's mask needs a multiple of {MASK_COLUMN_UNIT}"
        );
    }
    if stride % unit != 0 {
        fail!(InvalidValue, "the batches of ReLU's mask must start at whole bytes");
    }
    let (batches, steps) = (Batches::Strided { first, stride: stride / unit }, [1, leading / unit]);
    Ok(View {
        batches,
        steps,
        element: Element::I8,
        shape: [rows.div_ceil(MASK_BITS), columns],
        ..bits
    })
}

impl Job<'_> {
    fn plan(&self, extras: &Extras) -> Result<Plan> {
        let (call, shape @ [m, n]) = (&self.call, self.m_and_n()?);
        let (k, count) = (size("k", call.k)?, self.count()?);
        let (a, b) = (call.a.matrix("A", [m, k], count)?, call.b.matrix("B", [k, n], count)?);
        let (c, d) = (call.c.matrix("C", shape, count)?, extras.d.matrix("D", shape, count)?);
        let (bare, wanted) = match extras.scaling {
            Some(scaling) => scaling.check(call, extras).map(|()| (Element::F32, Element::F32))?,
            None => bare_and_scale_types([a, b, c, d].map(|it| it.element), call.compute)?,
        };
        let scale = call.scalars[0].element;
        if scale != wanted {
            fail!(InvalidValue, "the scale type is {scale:?}, and this product needs {wanted:?}");
        }

        let accumulator = scale.accumulator();
        let is_linear = extras.activation == Activation::None
            && matches!(extras.bias, Bias::None | Bias::Added);
        if !is_linear && !matches!(accumulator, Element::F32 | Element::F64) {
            fail!(NotSupported, "a product in {accumulator:?} has no activation and no gradient");
        }
        let absent = View { element: accumulator, ..View::NONE };
        let bias = match extras.bias {
            Bias::None => absent,
            Bias::SumOfB => call.x.vector("the bias", n, count),
            _ => call.x.vector("the bias", m, count),
        };
        let auxiliary = match extras.activation {
            _ if !extras.has_auxiliary => absent,
            Activation::Relu | Activation::ReluGradient => {
                mask(call.y.matrix("Aux", shape, count)?)?
            }
            _ => call.y.matrix("Aux", shape, count)?,
        };
        check_conversion(bias, accumulator)?;
        if matches!(extras.activation, Activation::Gelu | Activation::GeluGradient) {
            check_conversion(auxiliary, accumulator)?;
        }

        // A row's sum needs the whole row, and a device's BLAS takes no part of a listed matrix.
        let is_whole = extras.bias == Bias::SumOfResult || matches!(b.batches, Batches::Listed(_));
        let thinnest_panel = if is_whole { n } else { n.min(FEWEST_COLUMNS) };
        let mut plan =
            Plan { a, b, c, d, bias, auxiliary, bare, accumulator, panel: 0, thinnest_panel };
        plan.panel = (PANEL_BYTES / plan.panel_bytes(1).max(1)).clamp(thinnest_panel, n);
        Ok(plan)
    }

    /// Checks all but the addresses. A product runs without any workspace too.
    pub fn useful_workspace(&self, extras: &Extras) -> Result<usize> {
        let plan = self.plan(extras)?;
        let widened = extras.scaling.map_or([0; 3], |scaling| scaling.room([plan.a, plan.b]));
        Ok(widened.into_iter().fold(plan.panel_bytes(plan.panel), usize::saturating_add))
    }

    /// Alpha or beta: a factor, or else a located vector of factors.
    fn scaling(&self, index: usize, plan: &Plan, extras: &Extras) -> Result<(Factor, View)> {
        let (name, scalar) = (["alpha", "beta"][index], self.call.scalars[index]);
        if !extras.vectors[index] {
            return Ok((
                self.factor(name, scalar)?,
                View { element: plan.accumulator, ..View::NONE },
            ));
        }
        let Scalar { address: first, element } = scalar;
        let batches = Batches::Strided { first, stride: [extras.alpha_stride, 0][index] };
        Ok((
            Factor::ONE,
            View { name, batches, element, offset: 0, steps: [1, 0], conjugated: false, ..plan.d }
                .located()?,
        ))
    }

    pub fn matmul(&self, extras: &Extras) -> Result<()> {
        let (stream, plan) = (self.stream, self.plan(extras)?);
        let scales = extras.scaling.map(|it| it.located([plan.a, plan.b])).transpose()?;
        if plan.d.is_empty() {
            return scales.map_or(Ok(()), |scales| scales.clear_amaxes(stream));
        }
        let (alpha, alphas) = self.scaling(0, &plan, extras)?;
        let (beta, betas) = self.scaling(1, &plan, extras)?;
        let beta = factor_of(self.call.c, beta);
        let (reads_c, d) = (beta != Factor::ZERO, plan.d.located()?);
        let c = if reads_c { plan.c.located()? } else { d.part(0..0, 0..0) };
        if reads_c {
            check_in_place(c, d)?;
        }
        let has_product = alpha != Factor::ZERO && !plan.a.is_empty();
        let locate = |view: View, summed| match has_product || extras.bias == summed {
            true => view.located(),
            false => Ok(view),
        };
        let (a, b) = (locate(plan.a, Bias::SumOfA)?, locate(plan.b, Bias::SumOfB)?);
        let (bias, auxiliary) = (plan.bias.located()?, plan.auxiliary.located()?);
        let unread = View { element: plan.bare, ..View::NONE };
        let blank = Expression::of(plan.accumulator, unread);
        let expression = Expression {
            shape: d.shape,
            factors: [if has_product { alpha } else { Factor::ZERO }, beta],
            factor_vectors: [if has_product { alphas } else { blank.bias }, betas],
            terms: [unread, c],
            bias: if extras.bias == Bias::Added { spread(bias, d.shape[1]) } else { blank.bias },
            activation: extras.activation,
            auxiliary,
            ..blank
        };
        let plan = Plan { a, b, c, d, bias, auxiliary, ..plan };
        if let Some(scales) = scales {
            return scales.with_inputs(stream, [a, b], expression, extras, |[a, b], it, extras| {
                self.in_steps(&Plan { a, b, ..plan }, it, extras, Some(&scales))
            });
        }
        if matches!(extras.bias, Bias::None | Bias::Added)
            && (host::submit_fused(stream, [a, b, d], &expression)?
                || self.fuse([a, b, d], expression, extras)?)
        {
            return Ok(());
        }
        let is_plain = extras.activation == Activation::None
            && extras.bias == Bias::None
            && extras.vectors == [false; 2]
            && d.element != Element::I8;
        if is_plain && (!reads_c || c.is_at(&d)) {
            let product = StridedGemm { alpha, beta, a, b, c: d }.located_by(Ok)?;
            return product.map_or(Ok(()), |product| product.submit(stream));
        }
        self.in_steps(&plan, expression, extras, None)
    }

    /// Makes the bare product, and then the rest. The plan's views are located.
    fn in_steps(
        &self,
        plan: &Plan,
        expression: Expression,
        extras: &Extras,
        scales: Option<&Scales>,
    ) -> Result<()> {
        let (stream, &Plan { a, b, c, d, bias, .. }) = (self.stream, plan);
        let has_product = expression.factors[0] != Factor::ZERO;
        // The bare product of some columns goes to `room`, and from there through the epilogue.
        let finish = |first: usize, room: View| {
            let columns = first..first + room.shape[1];
            let mut part = expression.columns(columns.clone());
            if has_product {
                let (alpha, beta, b) = (Factor::ONE, Factor::ZERO, b.columns(columns.clone()));
                StridedGemm { alpha, beta, a, b, c: room }.submit(stream)?;
                scales.map_or(Ok(()), |it| it.apply(stream, room, columns.clone()))?;
                part.terms[0] = room;
            }
            if extras.activation == Activation::Relu && extras.has_auxiliary {
                part.store_mask(stream)?;
            }
            match extras.bias {
                Bias::SumOfResult => part.store_sums(stream, bias),
                Bias::SumOfA if first == 0 => {
                    Expression::of(plan.accumulator, a).store_sums(stream, bias)
                }
                Bias::SumOfB if first == 0 => {
                    Expression::of(plan.accumulator, b.transposed()).store_sums(stream, bias)
                }
                _ => Ok(()),
            }?;
            match scales {
                Some(scales) => scales.store(stream, part, room, d.columns(columns)),
                None => part.store(stream, d.columns(columns)),
            }
        };
        let fits_in_d = d.element == plan.bare && (c.is_empty() || !may_coincide(c, d));
        match scales.is_none() && (!has_product || fits_in_d) {
            true => finish(0, d),
            false => self.in_panels(plan, extras, finish),
        }
    }

    /// Whether hipBLASLt has taken the product, with its epilogue.
    fn fuse(
        &self,
        views @ [.., d]: [View; 3],
        expression: Expression,
        extras: &Extras,
    ) -> Result<bool> {
        // Rounding keeps a number's sign, so ReLU can come after it.
        let is_relu_apart = extras.activation == Activation::Relu && !extras.has_auxiliary;
        let activation = if is_relu_apart { Activation::None } else { extras.activation };
        let is_taken = hipblaslt::submit(
            self.stream,
            views,
            &Expression { activation, ..expression },
            extras,
        )?;
        if is_taken && is_relu_apart {
            let relu = Expression {
                activation: Activation::Relu,
                ..Expression::of(expression.accumulator, d)
            };
            relu.store(self.stream, d)?;
        }
        Ok(is_taken)
    }

    /// Gives `action` the first column of each panel, and room for its bare product: in the
    /// workspace if that is large enough, else in memory that is taken in stream order.
    fn in_panels(
        &self,
        plan: &Plan,
        extras: &Extras,
        action: impl Fn(usize, View) -> Result<()>,
    ) -> Result<()> {
        let View { shape: [rows, columns], count, .. } = plan.d;
        let run = |first: u64, width: usize| {
            let batches = Batches::Strided { first, stride: (rows * width) as i64 };
            let (element, steps) = (plan.bare, [1, rows as i64]);
            let room = View { batches, count, element, steps, ..View::NONE };
            (0..columns).step_by(width).try_for_each(|start| {
                action(start, room.part(0..rows, 0..width.min(columns - start)))
            })
        };
        let fitting = plan.panel.min(extras.workspace_bytes / plan.panel_bytes(1));
        if extras.workspace != 0 && fitting >= plan.thinnest_panel {
            let bytes = 0..plan.panel_bytes(fitting) as i128;
            return run(
                reach("the workspace", extras.workspace, WORKSPACE_ALIGNMENT, bytes)?,
                fitting,
            );
        }
        let bytes = [plan.panel_bytes(plan.panel), PANEL_BYTES];
        self.stream.with_temporary(bytes, |start| run(start, plan.panel))
    }

    /// `C = alpha * A + beta * B`, where the three may differ in type and order.
    pub fn transform(&self) -> Result<()> {
        let (call, shape, count) = (&self.call, self.m_and_n()?, self.count()?);
        let (accumulator, c) =
            (call.scalars[0].element.accumulator(), call.c.matrix("C", shape, count)?);
        if matches!(accumulator, Element::I8 | Element::ComplexI8) {
            fail!(NotSupported, "the scale type cannot be {accumulator:?}");
        }
        check_conversion(c, accumulator)?;
        if c.is_empty() {
            return Ok(());
        }
        let factors = [factor_of(call.a, self.alpha()?), factor_of(call.b, self.beta()?)];
        let to = c.located()?;
        let term = |name, operand: Operand, factor| {
            if factor == Factor::ZERO {
                return Ok(to.part(0..0, 0..0));
            }
            let view = operand.matrix(name, shape, count)?;
            check_conversion(view, accumulator)?;
            check_in_place(view, c)?;
            view.located()
        };
        let terms = [term("A", call.a, factors[0])?, term("B", call.b, factors[1])?];
        Expression { factors, terms, ..Expression::of(accumulator, to) }.store(self.stream, to)
    }
}
