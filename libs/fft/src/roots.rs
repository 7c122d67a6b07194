//! The roots of unity of one order, from two tables of about its square root.

use num_complex::Complex64;
use std::f64::consts::FRAC_PI_2;

pub struct Roots {
    shift: u32,
    fine: Vec<Complex64>,
    coarse: Vec<Complex64>,
}

impl Roots {
    /// Those of a forward transform turn clockwise.
    pub fn new(order: usize, is_inverse: bool) -> Self {
        let root = |index: usize| {
            // Whole quarter turns are exact, and the rest is a small angle.
            let quarters = (8 * index + order) / (2 * order);
            let angle = FRAC_PI_2 * ((4 * index) as f64 - (quarters * order) as f64) / order as f64;
            let root = (0..quarters % 4)
                .fold(Complex64::cis(angle), |it, _| Complex64::new(-it.im, it.re));
            if is_inverse { root } else { root.conj() }
        };
        let shift = order.ilog2().div_ceil(2);
        let coarse = (0..order).step_by(1 << shift).map(root).collect();
        Self { shift, fine: (0..1 << shift).map(root).collect(), coarse }
    }

    /// `index` is below the order.
    pub fn get(&self, index: usize) -> Complex64 {
        self.coarse[index >> self.shift] * self.fine[index & ((1 << self.shift) - 1)]
    }
}
