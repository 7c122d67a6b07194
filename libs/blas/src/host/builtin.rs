//! The engine that needs nothing installed: the `gemm` crate, on the calling thread.

use super::tile::Tile;
use crate::Element;
use gemm_common::Parallelism;
use gemm_common::pulp::x86::{V3, V4};

/// # Safety
/// The tile's views are valid memory, and all `F32` or all `F64`.
pub unsafe fn multiply(tile: &Tile) {
    let Tile { a, b, c, .. } = *tile;
    let (alpha, beta) = (tile.alpha.re, tile.beta.re);
    let ([m, n], k) = (c.shape, a.shape[1]);
    let [[a_down, a_across], [b_down, b_across], [c_down, c_across]] =
        [a, b, c].map(|view| view.steps().map(|step| step as isize));
    macro_rules! call {
        ($function:expr) => {
            // The crate's `alpha` is BLAS's `beta`, and the other way round.
            $function(
                m,
                n,
                k,
                c.address as _,
                c_across,
                c_down,
                beta != 0.0,
                a.address as _,
                a_across,
                a_down,
                b.address as _,
                b_across,
                b_down,
                beta as _,
                alpha as _,
                false,
                false,
                false,
                Parallelism::None,
            )
        };
    }
    // SAFETY: the caller's promise.
    unsafe {
        match c.element {
            _ if !crate_runs_here() => multiply_plainly(tile),
            Element::F64 => call!(gemm_f64::gemm::f64::get_gemm_fn()),
            _ => call!(gemm_f32::gemm::f32::get_gemm_fn()),
        }
    }
}

/// The crate takes FMA to mean all of x86-64-v3, and AVX-512F all of v4. It panics on the few
/// processors where that is not so.
fn crate_runs_here() -> bool {
    if is_x86_feature_detected!("avx512f") {
        V4::is_available()
    } else {
        V3::is_available() || !is_x86_feature_detected!("fma")
    }
}

/// # Safety
/// As [`multiply`].
unsafe fn multiply_plainly(&Tile { alpha, beta, a, b, c }: &Tile) {
    let address = |view: super::View, row, column| view.part(row, column, [1, 1]).address;
    // SAFETY: the caller's promise, as every row and column below lies within its view.
    let read = |view, row, column| unsafe { c.element.read(address(view, row, column)).re };
    let (alpha, beta) = (alpha.re, beta.re);
    for column in 0..c.shape[1] {
        for row in 0..c.shape[0] {
            let sum: f64 = (0..a.shape[1]).map(|i| read(a, row, i) * read(b, i, column)).sum();
            let value = alpha * sum + if beta == 0.0 { 0.0 } else { beta * read(c, row, column) };
            // SAFETY: as above.
            unsafe { c.element.write(address(c, row, column), value.into()) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::View;
    use super::*;

    #[test]
    fn both_ways_multiply() {
        for function in [multiply, multiply_plainly] {
            let mut a = vec![1f32, 2.0, 3.0, 4.0, 5.0, 6.0];
            let mut b = vec![1f32, 0.0, -1.0, 2.0, 1.0, 0.0];
            let mut c = vec![f32::NAN; 4];
            let mut tile = Tile {
                alpha: 2.0.into(),
                beta: 0.0.into(),
                a: View::packed(&mut a, [2, 3], true),
                b: View::packed(&mut b, [3, 2], false),
                c: View::packed(&mut c, [2, 2], false),
            };
            // SAFETY: the views are the vectors above.
            unsafe { function(&tile) };
            tile.beta = 10.0.into();
            // SAFETY: as above.
            unsafe { function(&tile) };
            assert_eq!(c, [-44.0, -44.0, 88.0, 286.0]);
        }
    }
}
