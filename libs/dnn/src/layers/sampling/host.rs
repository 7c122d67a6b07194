//! Sampling by the built-in engine: a point at a time, with its channels in the lanes of vectors.

use crate::host::images::{Images, Pixels};
use crate::host::run::Run;
use crate::{Blend, Tensor};
use anywarp_core::{Result, Stream};
use pulp::{Simd, WithSimd};

/// The inputs are x, or with `dgrid` x and dy. Returns whether the engine has taken the work.
///
/// # Safety
/// The tensors stay valid until the work has run.
pub unsafe fn submit(
    stream: &Stream,
    inputs: &[&Tensor],
    grid: &Tensor,
    (result, blend): (&Tensor, Blend),
    dgrid: Option<(&Tensor, Blend)>,
) -> Result<bool> {
    let (element, count) = (grid.layout.element, grid.layout.count() / grid.layout.shape[0]);
    let (grid, dgrid) = (grid.address, dgrid.map(|(it, blend)| (it.address, blend)));
    let sides = [3, 2].map(|axis| inputs[0].layout.shape[axis]);
    let images = Images { inputs, result, blend, needs_all_channels: dgrid.is_some() };
    // SAFETY: the caller's promise, and the gradient has one task for each image.
    unsafe {
        images.submit(stream, move |image, inputs, result, arch| {
            let of_image = |address| {
                Run { element, address, step: 1, pairs: None }.moved((image * count) as i64)
            };
            let mut coordinates = vec![0f32; count];
            of_image(grid).read(&mut coordinates);
            let points = coordinates.as_chunks_mut().0;
            arch.dispatch(Points {
                sides,
                points,
                x: inputs[0],
                dy: inputs.get(1).copied(),
                result,
            });
            if let Some((address, blend)) = dgrid {
                of_image(address).write(&coordinates, blend);
            }
        })
    }
}

/// Its images are valid memory. With `dy`, the result is dx, and each point becomes its gradient.
struct Points<'a> {
    /// The width and the height of x.
    sides: [usize; 2],
    points: &'a mut [[f32; 2]],
    x: Pixels,
    dy: Option<Pixels>,
    result: Pixels,
}

/// A pixel near a point: its weight, and that weight's slopes across and down.
#[derive(Clone, Copy)]
struct Corner {
    pixel: usize,
    weight: f32,
    slopes: [f32; 2],
}

/// Calls `action` for those of the four that are in the image. `kernels/dnn/bilinear.h` has the rules.
#[inline(always)]
fn each_corner(sides: [usize; 2], point: [f32; 2], mut action: impl FnMut(Corner)) {
    let place = |it: usize| (point[it] + 1.0) / 2.0 * (sides[it] - 1) as i32 as f32;
    let (x, y) = (place(0), place(1));
    if !((-1.0..sides[0] as i32 as f32).contains(&x) && (-1.0..sides[1] as i32 as f32).contains(&y))
    {
        return;
    }
    let (across, down) = (x - x.floor(), y - y.floor());
    // SAFETY: they are within a side of the image.
    let (left, top): (isize, isize) =
        unsafe { (x.floor().to_int_unchecked(), y.floor().to_int_unchecked()) };
    for corner in 0..4 {
        let (column, row) = ((left + corner % 2) as usize, (top + corner / 2) as usize);
        if column < sides[0] && row < sides[1] {
            let (horizontal, rightwards) =
                if corner % 2 == 1 { (across, 1.0) } else { (1.0 - across, -1.0) };
            let (vertical, downwards) =
                if corner / 2 == 1 { (down, 1.0) } else { (1.0 - down, -1.0) };
            let slopes = [rightwards * vertical, downwards * horizontal];
            action(Corner {
                pixel: row * sides[0] + column,
                weight: vertical * horizontal,
                slopes,
            });
        }
    }
}

impl WithSimd for Points<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (Self { sides, points, x, dy, result }, zero) = (self, simd.splat_f32s(0.0));
        let lanes = || (0..x.lanes).step_by(S::F32_LANES);
        let Some(dy) = dy else {
            for (number, &point) in points.iter().enumerate() {
                for lane in lanes() {
                    let mut sum = zero;
                    each_corner(
                        sides,
                        point,
                        #[inline(always)]
                        |Corner { pixel, weight, .. }| {
                            // SAFETY: the images are valid.
                            let value = unsafe { x.at::<S>(pixel, lane).read_unaligned() };
                            sum = simd.mul_add_e_f32s(value, simd.splat_f32s(weight), sum);
                        },
                    );
                    // SAFETY: as above.
                    unsafe { result.at::<S>(number, lane).write_unaligned(sum) };
                }
            }
            return;
        };
        // SAFETY: the images are valid.
        unsafe { result.clear(0..sides[0] * sides[1]) };
        for (number, point) in points.iter_mut().enumerate() {
            let mut sums = [zero; 2];
            each_corner(
                sides,
                *point,
                #[inline(always)]
                |Corner { pixel, weight, slopes }| {
                    let mut dot = zero;
                    for lane in lanes() {
                        // SAFETY: as above.
                        unsafe {
                            let (dy, dx) = (
                                dy.at::<S>(number, lane).read_unaligned(),
                                result.at::<S>(pixel, lane),
                            );
                            dot = simd.mul_add_e_f32s(
                                x.at::<S>(pixel, lane).read_unaligned(),
                                dy,
                                dot,
                            );
                            dx.write_unaligned(simd.mul_add_e_f32s(
                                dy,
                                simd.splat_f32s(weight),
                                dx.read_unaligned(),
                            ));
                        }
                    }
                    for (sum, slope) in sums.iter_mut().zip(slopes) {
                        *sum = simd.mul_add_e_f32s(dot, simd.splat_f32s(slope), *sum);
                    }
                },
            );
            for ((gradient, sum), side) in point.iter_mut().zip(sums).zip(sides) {
                *gradient = simd.reduce_sum_f32s(sum) * ((side - 1) as i32 as f32 / 2.0);
            }
        }
    }
}
