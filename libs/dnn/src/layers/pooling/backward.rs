//! The gradient of pooling.
//!
//! Each axis of the padded dx is split into steps of the stride, and phases within a step. The last
//! window that may hold an element is then that of its step, so the kernel divides nothing. With a
//! size of 3 and a stride of 2, element 4 is phase 0 of step 2, and lies in windows 2 and 1.

use super::{Pooling, PoolingMode, Window, host, kernel, operand};
use crate::layers::operand::Operand;
use crate::layers::sweep::Sweep;
use crate::layers::{Workspace, checks};
use crate::{Blend, Element, Layout, Tensor};
use anywarp_core::{Result, Stream, fail};

impl Pooling {
    /// Only maxima need `x`.
    ///
    /// # Safety
    /// The tensors stay valid until the work has run.
    pub unsafe fn backward(
        &self,
        stream: &Stream,
        x: Option<&Tensor>,
        [dy, dx]: [&Tensor; 2],
        blend: Blend,
    ) -> Result<()> {
        let window = self.window(&dx.layout, &dy.layout)?;
        checks::apart(("dx", dx), &[("dy", dy)])?;
        let x = match x {
            _ if self.mode != PoolingMode::Max => None,
            None => fail!(InvalidValue, "the gradient of maxima needs x"),
            Some(x) => checks::alike(&[("x", &x.layout), ("dx", &dx.layout)]).map(|()| Some(x))?,
        };
        let inputs = Vec::from_iter(x.into_iter().chain([dy]));
        // The engine clears dx before it has read all of x.
        let is_apart = x.is_none_or(|x| checks::apart(("dx", dx), &[("x", x)]).is_ok());
        // SAFETY: the caller's promise.
        if is_apart && unsafe { host::submit(stream, (window, true), &inputs, dx, blend) }? {
            return Ok(());
        }
        let Some(x) = x else {
            // SAFETY: the caller's promise.
            return unsafe { window.spread(stream, [dy, dx], Operand::ABSENT, blend) };
        };
        let layout = Layout::in_order(Element::I32, &dy.layout.shape, dy.layout.order());
        Workspace::default().lend(stream, [layout.bytes()], |[address]| {
            let choices = operand(&Tensor { layout, address });
            // SAFETY: the caller's promise.
            unsafe {
                window.scan(stream, x, operand(dy), choices.clone(), blend)?;
                window.spread(stream, [dy, dx], choices, blend)
            }
        })
    }
}

impl Window {
    unsafe fn spread(
        self,
        stream: &Stream,
        [dy, dx]: [&Tensor; 2],
        choices: Operand,
        blend: Blend,
    ) -> Result<()> {
        let whole = [operand(dx), operand(dy), choices];
        let mut split =
            whole.clone().map(|it| Operand { strides: vec![it.stride(0), it.stride(1)], ..it });
        let (mut shape, mut overlaps) = (self.inputs[..2].to_vec(), [0; 3]);
        let (mut positions, mut lasts) = (Vec::new(), Vec::new());
        for (at, axis) in (2..).zip(self.axes) {
            let (steps_axis, windows) = (shape.len(), self.outputs[at]);
            // Steps that are all padding are left out.
            let (first, padding) = (axis.padding / axis.stride, axis.padding % axis.stride);
            let length = self.inputs[at] + padding;
            shape.extend([length.div_ceil(axis.stride), axis.stride.min(length)]);
            positions.push(Operand::counter(-(padding as i64), steps_axis, &[axis.stride, 1]));
            let stride = whole[0].stride(at);
            split[0].address = split[0].address.wrapping_sub(padding.wrapping_mul(stride) as u64);
            split[0].strides.extend([stride.wrapping_mul(axis.stride), stride]);
            // Where there are few windows, it is less work to look at all of them.
            overlaps[at - 2] = axis.size.div_ceil(axis.stride).min(windows);
            let (last, step) =
                if overlaps[at - 2] == windows { (windows - 1, 0) } else { (first, 1) };
            lasts.push(Operand::counter(last as i64, steps_axis, &[step]));
            for (split, whole) in split.iter_mut().zip(&whole).skip(1) {
                split.address =
                    split.address.wrapping_add(last.wrapping_mul(whole.stride(at)) as u64);
                split.strides.extend([step * whole.stride(at), 0]);
            }
        }
        let strides = [1, 2].map(|operand| [2, 3, 4].map(|at| whole[operand].stride(at)));
        let sweep = Sweep::new(stream, &shape, &[], &[&split[..], &positions, &lasts].concat())?;
        let kernel = kernel(&sweep, "pool_backward");
        // SAFETY: the caller's promise.
        unsafe { sweep.launch(stream, kernel, (self, overlaps, strides, blend)) }
    }
}
