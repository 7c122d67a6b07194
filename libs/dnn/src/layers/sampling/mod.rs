//! Bilinear sampling of images at the points of a grid, and grids from affine maps.

mod affine;
mod backward;
mod host;

use super::checks;
use super::operand::Operand;
use super::sweep::{Kernel, Sweep};
use crate::{Blend, Element, Layout, Tensor, module};
use anywarp_core::kernel::Module;
use anywarp_core::{Result, Stream, fail};

static MODULE: Module = module!("sampler.ptx");

/// Its grids and matrices are given by a program's addresses, and have no gaps.
#[derive(Clone)]
pub struct Sampler {
    /// That of y, but for its strides.
    y: Layout,
}

/// The kernels' `Image`.
fn image(tensor: &Tensor) -> [usize; 4] {
    let (shape, strides) = (&tensor.layout.shape, Operand::of(tensor).strides);
    [shape[2], shape[3], strides[2], strides[3]]
}

/// Stays at the first pixel of each channel.
fn planes(tensor: &Tensor) -> Operand {
    let mut operand = Operand::of(tensor);
    operand.strides.truncate(2);
    operand
}

impl Sampler {
    /// `shape` is that of the result.
    pub fn new(element: Element, shape: &[i64]) -> Result<Self> {
        if shape.len() != 4 {
            fail!(NotSupported, "a spatial transformer has 4 dimensions, not {}", shape.len());
        }
        let y = Layout::new(element, shape, &[0; 4])?;
        checks::same_floats(&[("the spatial transformer", &y)])?;
        checks::countable("the count of points in a grid", y.shape[2] * y.shape[3])?;
        Ok(Self { y })
    }

    fn kernel(&self, module: &'static Module, name: &'static str) -> Kernel {
        Kernel(module, name, checks::number(self.y.element).name())
    }

    /// With the coordinates in the place of y's channels.
    fn grid(&self, name: &str, address: u64) -> Result<Tensor> {
        Layout::channels_last(self.y.element, &self.with_channels(2)).at(name, address)
    }

    fn with_channels(&self, channels: usize) -> [usize; 4] {
        [self.y.shape[0], channels, self.y.shape[2], self.y.shape[3]]
    }

    /// The same point for each channel.
    fn points(grid: &Tensor) -> Operand {
        let mut operand = Operand::of(grid);
        operand.strides[1] = 0;
        operand
    }

    fn check(&self, x: &Layout, (name, y): (&str, &Layout)) -> Result<()> {
        checks::alike(&[("the spatial transformer", &self.y), (name, y)])?;
        checks::same_floats(&[(name, y), ("x", x)])?;
        if x.shape.len() != 4 || x.shape[..2] != y.shape[..2] {
            fail!(
                InvalidValue,
                "x has the dimensions {:?}, which do not go with {:?} of {name}",
                x.shape,
                y.shape
            );
        }
        Ok(())
    }

    /// # Safety
    /// The tensors and the grid stay valid until the work has run.
    pub unsafe fn forward(
        &self,
        stream: &Stream,
        x: &Tensor,
        grid: u64,
        y: &Tensor,
        blend: Blend,
    ) -> Result<()> {
        self.check(&x.layout, ("y", &y.layout))?;
        let grid = self.grid("the grid", grid)?;
        checks::apart(("y", y), &[("x", x), ("the grid", &grid)])?;
        // SAFETY: the caller's promise.
        if unsafe { host::submit(stream, &[x], &grid, (y, blend), None) }? {
            return Ok(());
        }
        let operands = [Operand::of(y), planes(x), Self::points(&grid)];
        let sweep = Sweep::new(stream, &self.y.shape, &self.with_channels(1), &operands)?;
        // SAFETY: the caller's promise.
        unsafe { sweep.launch(stream, self.kernel(&MODULE, "sample"), (image(x), blend)) }
    }
}
