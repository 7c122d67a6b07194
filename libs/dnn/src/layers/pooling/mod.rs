//! Maxima and averages over windows. The kernels always have three axes of pixels.

mod backward;
mod host;

use super::checks;
use super::operand::Operand;
use super::sweep::{Kernel, Sweep};
use crate::{Blend, Layout, Tensor, module};
use anywarp_core::kernel::{Argument, Module};
use anywarp_core::{Result, Stream, fail};

static MODULE: Module = module!("pooling.ptx");

/// In the order of the kernels' `Mode`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PoolingMode {
    /// The gradient goes to the first of equal maxima.
    Max,
    AverageWithPadding,
    Average,
}

/// The size and the stride are at least 1.
#[derive(Clone, Copy)]
pub struct PoolingAxis {
    pub size: usize,
    pub padding: usize,
    pub stride: usize,
}

#[derive(Clone)]
pub struct Pooling {
    pub mode: PoolingMode,
    pub keeps_nan: bool,
    /// One to three.
    pub axes: Vec<PoolingAxis>,
}

/// The kernels' argument of that name.
#[derive(Clone, Copy)]
struct Window {
    axes: [PoolingAxis; 3],
    /// The shapes of x and y.
    inputs: [usize; 5],
    outputs: [usize; 5],
    mode: PoolingMode,
    keeps_nan: bool,
}

/// With `filler` for the axes of pixels that are missing.
fn widened(values: &[usize], filler: usize) -> [usize; 5] {
    let mut wide = [values[0], values[1], filler, filler, filler];
    wide[7 - values.len()..].copy_from_slice(&values[2..]);
    wide
}

fn operand(tensor: &Tensor) -> Operand {
    let it = Operand::of(tensor);
    Operand { strides: widened(&it.strides, 0).into(), ..it }
}

/// Both kernels have three tensors, and then counters. Their dense forms go along the channels.
fn kernel(sweep: &Sweep, name: &'static str) -> Kernel {
    let form = match sweep.columns.strides[3..].iter().all(|&step| step == 0) {
        true => sweep.form(3),
        false => checks::number(sweep.operands[0].1).name(),
    };
    Kernel(&MODULE, name, form)
}

impl Pooling {
    fn check_axes(&self, name: &str, layout: &Layout) -> Result<()> {
        let (found, wanted) = (layout.shape.len(), self.axes.len() + 2);
        if found != wanted {
            fail!(InvalidValue, "{name} has {found} dimensions, and this pooling needs {wanted}");
        }
        Ok(())
    }

    /// With the windows that fit into the padded input.
    pub fn output_shape(&self, x: &Layout) -> Result<Vec<usize>> {
        self.check_axes("x", x)?;
        let mut shape = x.shape.clone();
        for (size, axis) in shape[2..].iter_mut().zip(&self.axes) {
            let Some(room) = (*size + 2 * axis.padding).checked_sub(axis.size) else {
                fail!(
                    InvalidValue,
                    "a window of {} does not fit into {size} padded by {}",
                    axis.size,
                    axis.padding
                );
            };
            *size = room / axis.stride + 1;
        }
        Ok(shape)
    }

    /// y may have fewer windows than fit, or more, which then reach into further padding.
    fn window(&self, x: &Layout, y: &Layout) -> Result<Window> {
        checks::same_floats(&[("x", x), ("y", y)])?;
        self.check_axes("x", x)?;
        self.check_axes("y", y)?;
        checks::shape("y", y, &[&x.shape[..2], &y.shape[2..]].concat())?;
        let mut axes = [PoolingAxis { size: 1, padding: 0, stride: 1 }; 3];
        axes[3 - self.axes.len()..].copy_from_slice(&self.axes);
        let (inputs, outputs) = (widened(&x.shape, 1), widened(&y.shape, 1));
        checks::countable(
            "the size of the window",
            axes.iter().fold(1, |size, it| it.size.saturating_mul(size)),
        )?;
        for (at, axis) in (2..).zip(axes) {
            let reach =
                ((outputs[at] - 1) * axis.stride + axis.size).max(inputs[at] + axis.padding);
            checks::countable("the length of the padded input", reach)?;
        }
        Ok(Window { axes, inputs, outputs, mode: self.mode, keeps_nan: self.keeps_nan })
    }

    /// # Safety
    /// The tensors stay valid until the work has run.
    pub unsafe fn forward(
        &self,
        stream: &Stream,
        x: &Tensor,
        y: &Tensor,
        blend: Blend,
    ) -> Result<()> {
        let window = self.window(&x.layout, &y.layout)?;
        checks::apart(("y", y), &[("x", x)])?;
        // SAFETY: the caller's promise.
        unsafe {
            match host::submit(stream, (window, false), &[x], y, blend)? {
                true => Ok(()),
                false => window.scan(stream, x, operand(y), Operand::ABSENT, blend),
            }
        }
    }
}

impl Window {
    /// The result goes to `choices` if that is there, and then `y` only gives the order of the work.
    unsafe fn scan(
        self,
        stream: &Stream,
        x: &Tensor,
        y: Operand,
        choices: Operand,
        blend: Blend,
    ) -> Result<()> {
        let (mut corners, mut starts) = (operand(x), Vec::new());
        let strides = [2, 3, 4].map(|at| corners.strides[at]);
        for (at, axis) in (2..).zip(self.axes) {
            let padding = axis.padding.wrapping_mul(corners.strides[at]);
            corners.address = corners.address.wrapping_sub(padding as u64);
            corners.strides[at] = corners.strides[at].wrapping_mul(axis.stride);
            starts.push(Operand::counter(-(axis.padding as i64), at, &[axis.stride]));
        }
        let sweep =
            Sweep::new(stream, &self.outputs, &[], &[vec![y, choices, corners], starts].concat())?;
        let kernel = kernel(&sweep, "pool");
        // SAFETY: the caller's promise.
        unsafe { sweep.launch(stream, kernel, (self, strides, blend)) }
    }
}

impl Argument for Window {
    fn pack(&self, words: &mut Vec<u64>) {
        for (at, axis) in (2..).zip(self.axes) {
            [self.inputs[at], self.outputs[at], axis.size, axis.padding, axis.stride].pack(words);
        }
        (self.mode as u64, self.keeps_nan).pack(words);
    }
}
