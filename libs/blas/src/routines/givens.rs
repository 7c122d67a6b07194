//! The routines that construct rotations. They have only scalars, so the host computes them: at
//! once, or in stream order if the scalars are on the device.

use super::level1::real_only;
use crate::Batches;
use crate::Complex64;
use crate::call::{Job, Scalar};
use crate::kernel::elementwise::exchange;
use crate::kernel::reduce::SCRATCH_BYTES;
use crate::view::View;
use anywarp_core::Result;

/// Room for the largest scalar.
const SLOT_BYTES: u64 = 16;

impl Job<'_> {
    pub fn rotg(&self) -> Result<()> {
        let [a, b, c, s, _] = self.call.scalars;
        self.check_scalars(a.element, &[b, c, s], &[a.element])?;
        let construct = if a.element.is_complex() { complex_rotation } else { real_rotation };
        self.update([("a", a), ("b", b), ("c", c.real()), ("s", s)], construct)
    }

    pub fn rotmg(&self) -> Result<()> {
        let [d1, d2, x1, y1, param] = self.call.scalars;
        self.check_scalars(d1.element, &self.call.scalars, &real_only(d1.element)?)?;
        let bytes = param.element.bytes();
        self.find("param", param, 5 * bytes)?;
        let [flag, h11, h21, h12, h22] = std::array::from_fn(|index| {
            ("param", Scalar { address: param.address + (index * bytes) as u64, ..param })
        });
        let scalars = [("d1", d1), ("d2", d2), ("x1", x1), ("y1", y1), flag, h11, h21, h12, h22];
        self.update(scalars, |values| modified_rotation(values.map(|it| it.re)).map(Into::into))
    }

    /// Replaces the scalars by what `function` makes of them. `y1` is only read.
    fn update<const N: usize>(
        &self,
        scalars: [(&'static str, Scalar); N],
        function: fn([Complex64; N]) -> [Complex64; N],
    ) -> Result<()> {
        let mut found = [0; N];
        for (address, (name, scalar)) in found.iter_mut().zip(scalars) {
            *address = self.find(name, scalar, scalar.element.bytes())?;
        }
        let written = move || (0..N).filter(move |&index| scalars[index].0 != "y1");
        // SAFETY: the addresses are the job's scalars on the host, or slots of scratch memory.
        let apply = move |addresses: [u64; N]| unsafe {
            let new = function(std::array::from_fn(|i| scalars[i].1.element.read(addresses[i])));
            written().for_each(|i| scalars[i].1.element.write(addresses[i], new[i]));
        };
        if !self.call.scalars_on_device {
            apply(found);
            return Ok(());
        }
        self.stream.with_scratch(SCRATCH_BYTES, found[0], |scratch| {
            let slots: [u64; N] = std::array::from_fn(|index| scratch + index as u64 * SLOT_BYTES);
            let copy = |index: usize, from: [u64; N], to: [u64; N]| {
                let [from, to] = [from[index], to[index]].map(|first| View {
                    batches: Batches::Strided { first, stride: 0 },
                    element: scalars[index].1.element,
                    shape: [1, 1],
                    ..View::NONE
                });
                exchange(self.stream, from, to, false)
            };
            (0..N).try_for_each(|index| copy(index, found, slots))?;
            self.stream.call(move || apply(slots))?;
            written().try_for_each(|index| copy(index, slots, found))
        })
    }
}

/// From `[a, b, ..]` to `[r, z, c, s]`, where `z` encodes `c` and `s` in one number.
fn real_rotation([a, b, ..]: [Complex64; 4]) -> [Complex64; 4] {
    let (a, b) = (a.re, b.re);
    let r = a.hypot(b).copysign(if a.abs() > b.abs() { a } else { b });
    let (c, s) = (a / r, b / r);
    let values = match (a, b) {
        (_, 0.0) => [a, 0.0, 1.0, 0.0],
        _ if a.abs() > b.abs() => [r, s, c, s],
        _ => [r, if c == 0.0 { 1.0 } else { c.recip() }, c, s],
    };
    values.map(Into::into)
}

/// From `[a, b, ..]` to `[r, b, c, s]`.
fn complex_rotation([a, b, ..]: [Complex64; 4]) -> [Complex64; 4] {
    let [size_a, size_b] = [a, b].map(|it| it.re.hypot(it.im));
    let (norm, direction) = (size_a.hypot(size_b), a / size_a);
    match (size_a, size_b) {
        (_, 0.0) => [a, b, Complex64::ONE, Complex64::ZERO],
        (0.0, _) => [b, b, Complex64::ZERO, Complex64::ONE],
        _ => [direction * norm, b, (size_a / norm).into(), direction * (b.conj() / norm)],
    }
}

/// Updates `[d1, d2, x1, y1, flag, h11, h21, h12, h22]`. Entries that the flag implies stay.
fn modified_rotation(old: [f64; 9]) -> [f64; 9] {
    /// The weights are kept within the square of this, and of its reciprocal.
    const GAMMA: f64 = 4096.0;
    let [d1, d2, x1, y1, _, old_entries @ ..] = old;
    let (p1, p2) = (d1 * x1, d2 * y1);
    let (q1, q2) = (p1 * x1, p2 * y1);
    let impossible = [0.0, 0.0, 0.0, y1, -1.0, 0.0, 0.0, 0.0, 0.0];
    if d1 < 0.0 {
        return impossible;
    }
    // `h` is a list of rows.
    let (mut flag, mut h, weights, x1) = match q1.abs() > q2.abs() {
        _ if p2 == 0.0 => (-2.0, [[1.0, 0.0], [0.0, 1.0]], [d1, d2], x1),
        true => (0.0, [[1.0, p2 / p1], [-y1 / x1, 1.0]], [d1, d2], x1),
        false if q2 < 0.0 => return impossible,
        false => (1.0, [[p1 / p2, 1.0], [-1.0, x1 / y1]], [d2, d1], y1),
    };
    let determinant = h[0][0] * h[1][1] - h[0][1] * h[1][0];
    if determinant <= 0.0 {
        return impossible;
    }
    let (mut weights, mut x1) = (weights.map(|it| it / determinant), x1 * determinant);
    for (row, weight) in weights.iter_mut().enumerate() {
        let is_extreme = |size: f64| size <= GAMMA.powi(-2) || size >= GAMMA.powi(2);
        while flag != -2.0 && *weight != 0.0 && weight.is_finite() && is_extreme(weight.abs()) {
            let scale = if weight.abs() < 1.0 { GAMMA.recip() } else { GAMMA };
            (flag, *weight) = (-1.0, *weight / scale / scale);
            h[row] = h[row].map(|entry| entry * scale);
            x1 *= if row == 0 { scale } else { 1.0 };
        }
    }
    let [h11, h21, h12, h22] = std::array::from_fn(|index| {
        let (row, column) = (index % 2, index / 2);
        let is_given = flag == -1.0 || flag == f64::from(row == column);
        if is_given { h[row][column] } else { old_entries[index] }
    });
    [weights[0], weights[1], x1, y1, flag, h11, h21, h12, h22]
}
