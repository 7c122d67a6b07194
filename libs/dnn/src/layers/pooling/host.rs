//! Pooling by the built-in engine, a vector of channels at a time. The gradient is added window by window.

use super::{PoolingMode, Window};
use crate::host::images::{Images, Pixels};
use crate::{Blend, Tensor};
use anywarp_core::{Result, Stream};
use pulp::{Simd, WithSimd};

/// With fewer, most lanes would be idle, and the kernels do the work.
const LEAST_CHANNELS: usize = 4;

/// The inputs are x; or for a gradient dy, after x if that is of maxima. Returns whether the engine has
/// taken the work.
///
/// # Safety
/// The tensors stay valid until the work has run.
pub unsafe fn submit(
    stream: &Stream,
    (window, is_gradient): (Window, bool),
    inputs: &[&Tensor],
    result: &Tensor,
    blend: Blend,
) -> Result<bool> {
    if window.inputs[1] < LEAST_CHANNELS {
        return Ok(false);
    }
    let images = Images { inputs, result, blend, needs_all_channels: false };
    // SAFETY: the caller's promise.
    unsafe {
        images.submit(stream, move |_, inputs, result, arch| {
            let (y, dx) =
                if is_gradient { (inputs[inputs.len() - 1], Some(result)) } else { (result, None) };
            arch.dispatch(Windows { window, x: inputs[0], y, dx })
        })
    }
}

/// Its images are valid memory, and have the window's shapes.
#[derive(Clone, Copy)]
struct Windows {
    window: Window,
    x: Pixels,
    /// With `dx`, it is dy.
    y: Pixels,
    dx: Option<Pixels>,
}

impl Windows {
    /// The largest of these pixels, and the first that has it, as the bits of its number.
    #[inline(always)]
    unsafe fn largest<S: Simd>(&self, simd: S, pixels: &[usize], lane: usize) -> [S::f32s; 2] {
        let number = |pixel: usize| f32::from_bits(pixel as u32);
        // SAFETY: the caller's promise.
        let mut best = unsafe { self.x.at::<S>(pixels[0], lane).read_unaligned() };
        let mut choice = simd.splat_f32s(number(pixels[0]));
        for &pixel in &pixels[1..] {
            // SAFETY: as above.
            let x = unsafe { self.x.at::<S>(pixel, lane).read_unaligned() };
            // Where they are unordered, the one that must be a number decides.
            let judge = if self.window.keeps_nan { best } else { x };
            let is_beyond = simd.not_m32s(simd.less_than_or_equal_f32s(x, best));
            let wins = simd.and_m32s(is_beyond, simd.equal_f32s(judge, judge));
            best = simd.select_f32s(wins, x, best);
            choice = simd.select_f32s(wins, simd.splat_f32s(number(pixel)), choice);
        }
        [best, choice]
    }

    /// `pixels` are those of the window that are not padding.
    #[inline(always)]
    unsafe fn pool<S: Simd>(&self, simd: S, output: usize, pixels: &[usize], divisor: f32) {
        let (is_max, zero) = (self.window.mode == PoolingMode::Max, simd.splat_f32s(0.0));
        let divisor = simd.splat_f32s(divisor);
        for lane in (0..self.y.lanes).step_by(S::F32_LANES) {
            let y = self.y.at::<S>(output, lane);
            // SAFETY: the caller's promise.
            unsafe {
                match self.dx {
                    None if !is_max => {
                        let mut sum = zero;
                        for &pixel in pixels {
                            sum = simd.add_f32s(sum, self.x.at::<S>(pixel, lane).read_unaligned());
                        }
                        y.write_unaligned(simd.div_f32s(sum, divisor));
                    }
                    None if pixels.is_empty() => {
                        y.write_unaligned(simd.splat_f32s(f32::NEG_INFINITY))
                    }
                    None => y.write_unaligned(self.largest(simd, pixels, lane)[0]),
                    Some(_) if pixels.is_empty() => {}
                    Some(dx) if is_max => {
                        let choice = simd.transmute_u32s_f32s(self.largest(simd, pixels, lane)[1]);
                        let dy = y.read_unaligned();
                        for &pixel in pixels {
                            let is_chosen = simd.equal_u32s(choice, simd.splat_u32s(pixel as u32));
                            let (to, share) =
                                (dx.at::<S>(pixel, lane), simd.select_f32s(is_chosen, dy, zero));
                            to.write_unaligned(simd.add_f32s(to.read_unaligned(), share));
                        }
                    }
                    Some(dx) => {
                        let share = simd.div_f32s(y.read_unaligned(), divisor);
                        for &pixel in pixels {
                            let to = dx.at::<S>(pixel, lane);
                            to.write_unaligned(simd.add_f32s(to.read_unaligned(), share));
                        }
                    }
                }
            }
        }
    }
}

impl WithSimd for Windows {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Window { axes, inputs: [.., depth, height, width], outputs, mode, .. } = self.window;
        let inside = |axis: usize, output: usize, length: usize| {
            let (it, start) = (axes[axis], output * axes[axis].stride);
            let clipped = |place: usize| place.saturating_sub(it.padding).min(length);
            clipped(start)..clipped(start + it.size)
        };
        // SAFETY: the images are valid.
        let clear = |pixels| self.dx.map_or((), |dx| unsafe { dx.clear(pixels) });
        let size: usize = axes.iter().map(|it| it.size).product();
        let (mut rows, mut pixels, mut cleared) = (Vec::new(), Vec::new(), 0);
        for line in 0..outputs[2] * outputs[3] {
            rows.clear();
            for d in inside(0, line / outputs[3], depth) {
                rows.extend(inside(1, line % outputs[3], height).map(|h| (d * height + h) * width));
            }
            // dx is cleared just before it is needed, while it can stay in the cache.
            let needed = rows.last().map_or(0, |row| row + width).max(cleared);
            clear(std::mem::replace(&mut cleared, needed)..needed);
            let mut before = 0..0;
            pixels.clear();
            for column in 0..outputs[4] {
                // Most windows are the one before, moved along. So the images move instead.
                let columns = inside(2, column, width);
                if columns.len() != before.len() {
                    pixels.clear();
                    rows.iter().for_each(|&row| pixels.extend(row..row + columns.len()));
                }
                let moved = |it: Pixels| Pixels {
                    start: it.start.wrapping_add(columns.start * it.pitch),
                    ..it
                };
                let windows = Windows { x: moved(self.x), dx: self.dx.map(moved), ..self };
                let divisor = if mode == PoolingMode::Average { pixels.len().max(1) } else { size };
                // SAFETY: as above.
                unsafe { windows.pool(simd, line * outputs[4] + column, &pixels, divisor as f32) };
                before = columns;
            }
        }
        clear(cleared..depth * height * width);
    }
}
