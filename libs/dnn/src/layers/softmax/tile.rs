//! The arithmetic of soft-max on the CPU's vectors.

use super::exp::exp;
use pulp::bytemuck::cast_slice_mut;
use pulp::{Arch, Simd, WithSimd};

/// So many values lie in a tensor, and the rest in a copy. Both are whole vectors.
#[derive(Clone, Copy)]
pub struct Values {
    pub tensor: *mut f32,
    pub in_place: usize,
    pub copy: *mut f32,
}

pub struct Tile {
    /// x, or with `dy` y. The result may lie where an input does.
    pub input: Values,
    pub dy: Option<Values>,
    pub result: Values,
    pub count: usize,
    /// Each column of rows of this length is a group. Without it, all values are one.
    pub pitch_of_groups: Option<usize>,
    pub is_logarithm: bool,
}

impl Tile {
    /// # Safety
    /// All values are valid memory.
    pub unsafe fn run(self, arch: Arch) {
        arch.dispatch(Vouched(self))
    }
}

/// Only a vouched tile uses these.
impl Values {
    #[inline(always)]
    fn at<S: Simd>(self, place: usize) -> *mut S::f32s {
        let start =
            if place < self.in_place { self.tensor } else { self.copy.wrapping_sub(self.in_place) };
        start.wrapping_add(place).cast()
    }

    #[inline(always)]
    fn get<S: Simd>(self, _: S, place: usize) -> S::f32s {
        // SAFETY: the promise that the tile was run with.
        unsafe { self.at::<S>(place).read_unaligned() }
    }

    #[inline(always)]
    fn set<S: Simd>(self, _: S, place: usize, value: S::f32s) {
        // SAFETY: as above.
        unsafe { self.at::<S>(place).write_unaligned(value) }
    }
}

struct Vouched(Tile);

impl WithSimd for Vouched {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Tile { input, dy, result, count, pitch_of_groups, is_logarithm } = self.0;
        let (is_one, pitch) = (pitch_of_groups.is_none(), pitch_of_groups.unwrap_or(S::F32_LANES));
        let (rows, one) = (count / pitch, simd.splat_f32s(1.0));
        for column in (0..pitch).step_by(S::F32_LANES) {
            let (places, mut total) =
                ((0..rows).map(|row| row * pitch + column), simd.splat_f32s(0.0));
            if let Some(dy) = dy {
                for at in places.clone() {
                    let weight = if is_logarithm { one } else { input.get(simd, at) };
                    total = simd.add_f32s(total, simd.mul_f32s(weight, dy.get(simd, at)));
                }
                total = if is_one { simd.splat_f32s(simd.reduce_sum_f32s(total)) } else { total };
                for at in places {
                    let (y, dy) = (input.get(simd, at), dy.get(simd, at));
                    let dx = match is_logarithm {
                        true => simd.mul_add_e_f32s(exp(simd, y), simd.neg_f32s(total), dy),
                        false => simd.mul_f32s(y, simd.sub_f32s(dy, total)),
                    };
                    result.set(simd, at, dx);
                }
                continue;
            }
            // A NaN reaches the total whether or not it counts as the largest.
            let mut largest = simd.splat_f32s(f32::NEG_INFINITY);
            for at in places.clone() {
                largest = simd.max_f32s(input.get(simd, at), largest);
            }
            largest = if is_one { simd.splat_f32s(simd.reduce_max_f32s(largest)) } else { largest };
            for at in places.clone() {
                let x = simd.sub_f32s(input.get(simd, at), largest);
                let power = exp(simd, x);
                result.set(simd, at, if is_logarithm { x } else { power });
                total = simd.add_f32s(total, power);
            }
            total = if is_one { simd.splat_f32s(simd.reduce_sum_f32s(total)) } else { total };
            if is_logarithm {
                let lanes = cast_slice_mut::<_, f32>(std::slice::from_mut(&mut total));
                let shared = lanes[0].ln();
                lanes.iter_mut().for_each(|it| *it = if is_one { shared } else { it.ln() });
                for at in places {
                    result.set(simd, at, simd.sub_f32s(result.get(simd, at), total));
                }
            } else {
                let share = simd.div_f32s(one, total);
                for at in places {
                    result.set(simd, at, simd.mul_f32s(result.get(simd, at), share));
                }
            }
        }
    }
}
