//! The gradients of sampling. `kernels/dnn/sampler_backward.cu` explains the lists.

use super::{MODULE, Sampler, host, image, planes};
use crate::layers::fold::Fold;
use crate::layers::operand::Operand;
use crate::layers::sweep::{Kernel, Sweep};
use crate::layers::{Workspace, checks};
use crate::{Blend, Element, Layout, Tensor, module};
use anywarp_core::kernel::Module;
use anywarp_core::{Result, Stream};

static LISTS: Module = module!("sampler_backward.ptx");

impl Sampler {
    /// The blends are those of `dx` and `dgrid`.
    ///
    /// # Safety
    /// The tensors and the grids stay valid until the work has run.
    pub unsafe fn backward(
        &self,
        stream: &Stream,
        [x, dy, dx]: [&Tensor; 3],
        [grid, dgrid]: [u64; 2],
        blends: [Blend; 2],
    ) -> Result<()> {
        self.check(&x.layout, ("dy", &dy.layout))?;
        checks::alike(&[("x", &x.layout), ("dx", &dx.layout)])?;
        let (grid, dgrid) = (self.grid("the grid", grid)?, self.grid("dgrid", dgrid)?);
        let tensors = [("dx", dx), ("x", x), ("dy", dy), ("the grid", &grid)];
        checks::apart(tensors[0], &tensors[1..])?;
        checks::apart(("dgrid", &dgrid), &tensors)?;
        // SAFETY: the caller's promise.
        if unsafe {
            host::submit(stream, &[x, dy], &grid, (dx, blends[0]), Some((&dgrid, blends[1])))
        }? {
            return Ok(());
        }

        let (points, number) = (self.with_channels(1), checks::number(self.y.element));
        let operands = [Operand::of(dy), planes(x), Self::points(&grid), Self::points(&dgrid)];
        let fold = Fold::new(stream, [&self.y.shape, &points], &operands, (2, number))?;
        let cells = [points[0], 1, x.layout.shape[2] + 1, x.layout.shape[3] + 1];
        let [heads, links] = [cells, points].map(|shape| Layout::packed(Element::I32, &shape));
        let sizes = [heads.bytes(), links.bytes(), fold.scratch_bytes()];
        Workspace::default().lend(stream, sizes, |[first, next, partials]| {
            let lists =
                [Tensor { layout: heads, address: first }, Tensor { layout: links, address: next }];
            let arguments = (image(x), self.y.element.bytes(), blends[1]);
            // SAFETY: the caller's promise.
            unsafe {
                fold.launch(
                    stream,
                    self.kernel(&MODULE, "sample_backward_grid"),
                    partials,
                    arguments,
                )?;
                self.image_backward(stream, [&grid, dy, dx], &lists, blends[0])
            }
        })
    }

    unsafe fn image_backward(
        &self,
        stream: &Stream,
        [grid, dy, dx]: [&Tensor; 3],
        [heads, links]: &[Tensor; 2],
        blend: Blend,
    ) -> Result<()> {
        let numbers = Operand::counter(1, 2, &[self.y.shape[3], 1]);
        let operands = [Self::points(grid), planes(heads), planes(links), numbers];
        let listing = Sweep::new(stream, &links.layout.shape, &[], &operands)?;
        let sorting =
            Sweep::new(stream, &heads.layout.shape, &[], &[Operand::of(heads), planes(links)])?;
        let grids = Operand { strides: vec![Operand::of(grid).stride(0)], ..Operand::of(grid) };
        let operands = [Operand::of(dx), Operand::of(heads), planes(links), grids, planes(dy)];
        let gathering = Sweep::new(stream, &dx.layout.shape, &[], &operands)?;
        let arguments = (image(dx), image(dy), 2 * self.y.element.bytes(), blend);
        // SAFETY: the caller's promise.
        unsafe {
            stream.fill_with_zeros(heads.address, heads.layout.bytes())?;
            listing.launch(stream, self.kernel(&LISTS, "list_points"), image(dx))?;
            sorting.launch(stream, Kernel(&LISTS, "sort_points", ""), [0u64; 0])?;
            gathering.launch(stream, self.kernel(&LISTS, "sample_backward_image"), arguments)
        }
    }
}
