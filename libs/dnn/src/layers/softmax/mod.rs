//! Soft-max, its logarithm, and their gradients.

mod exp;
mod host;
mod tile;

use super::fold::Fold;
use super::operand::Operand;
use super::sweep::{Kernel, Sweep};
use super::{Workspace, checks};
use crate::{Blend, Layout, Tensor, module};
use anywarp_core::kernel::Module;
use anywarp_core::{Result, Stream};

static MODULE: Module = module!("softmax.ptx");

/// Where the kernels have each group's total, and then its largest element.
const TOTAL: usize = 3;

#[derive(Clone, Copy)]
pub struct Softmax {
    pub is_logarithm: bool,
    /// Whether it is over the channels of each pixel, and not over a whole image.
    pub is_per_pixel: bool,
}

impl Softmax {
    /// # Safety
    /// The tensors stay valid until the work has run.
    pub unsafe fn forward(
        self,
        stream: &Stream,
        x: &Tensor,
        y: &Tensor,
        blend: Blend,
    ) -> Result<()> {
        checks::alike(&[("x", &x.layout), ("y", &y.layout)])?;
        checks::apart_or_in_place(("y", y), &[("x", x)])?;
        // SAFETY: the caller's promise.
        unsafe { self.run(stream, ["softmax_totals", "softmax"], [x, y], None, blend) }
    }

    /// # Safety
    /// As for [`Self::forward`].
    pub unsafe fn backward(
        self,
        stream: &Stream,
        [y, dy, dx]: [&Tensor; 3],
        blend: Blend,
    ) -> Result<()> {
        checks::alike(&[("y", &y.layout), ("dy", &dy.layout), ("dx", &dx.layout)])?;
        checks::apart_or_in_place(("dx", dx), &[("y", y), ("dy", dy)])?;
        // SAFETY: the caller's promise.
        unsafe {
            self.run(
                stream,
                ["softmax_backward_totals", "softmax_backward"],
                [y, dx],
                Some(dy),
                blend,
            )
        }
    }

    unsafe fn run(
        self,
        stream: &Stream,
        kernels: [&'static str; 2],
        [input, result]: [&Tensor; 2],
        dy: Option<&Tensor>,
        blend: Blend,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        if unsafe { host::submit(stream, self, [input, result], dy, blend) }? {
            return Ok(());
        }
        let (shape, number) = (&input.layout.shape, checks::number(input.layout.element));
        let mut groups = shape.clone();
        groups[1..if self.is_per_pixel { 2 } else { shape.len() }].fill(1);
        let array = Layout::in_order(number, &groups, input.layout.order());
        let data = [Some(input), dy, Some(result)].map(Operand::optional);
        let mut operands = [&data[..], &[(); 2].map(|()| Operand::at(&array, 0))].concat();
        let planes = if dy.is_some() { 1 } else { 2 };
        let mut fold = Fold::new(stream, [shape, &groups], &operands, (planes, number))?;
        let [totals, results] = kernels.map(|name| Kernel(&MODULE, name, number.name()));
        let sizes = [array.bytes(), array.bytes(), fold.scratch_bytes()];
        Workspace::default().lend(stream, sizes, |[arrays @ .., partials]| {
            for (at, address) in (TOTAL..).zip(arrays) {
                operands[at].address = address;
                fold.place(at, address);
            }
            let sweep = Sweep::new(stream, shape, &groups, &operands)?;
            // SAFETY: the caller's promise.
            unsafe {
                fold.launch(stream, totals, partials, self.is_logarithm)?;
                sweep.launch(stream, results, (self.is_logarithm, blend))
            }
        })
    }
}
