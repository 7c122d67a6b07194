//! Between registers that each hold a run of memory and registers that each hold one element of
//! every lane.
//!
//! Taking the even and the odd elements of each pair of registers, once for each doubling of their
//! number, is one instruction a register with AVX-512. LLVM does much worse with one large shuffle.
//!
//! ```text
//! x0 y0 z0 w0 x1 ...      =>      x0 z0 x1 z1 ...      =>      x0 x1 ...    z0 z1 ...
//!                                 y0 w0 y1 w1 ...              y0 y1 ...    w0 w1 ...
//! ```

use super::lanes::concatenate;
use crate::llvm::{Builder, Value};

/// From a power of two of runs.
pub fn split(b: &Builder<'_>, runs: &[Value]) -> Vec<Value> {
    if runs.len() == 1 {
        return runs.to_vec();
    }
    let [even, odd] = [0, 1].map(|first| {
        let picked =
            |pair: &[Value]| b.shuffle(pair[0], pair[1], (first..2 * pair[0].ty.lanes).step_by(2));
        split(b, &Vec::from_iter(runs.chunks(2).map(picked)))
    });
    even.into_iter().zip(odd).flat_map(<[Value; 2]>::from).collect()
}

/// The inverse of [`split`].
pub fn join(b: &Builder<'_>, elements: &[Value]) -> Vec<Value> {
    if elements.len() == 1 {
        return elements.to_vec();
    }
    let [even, odd] = [0, 1]
        .map(|first| join(b, &Vec::from_iter(elements.iter().copied().skip(first).step_by(2))));
    let lanes = elements[0].ty.lanes;
    let zipped = |(x, y)| {
        [0, lanes / 2]
            .map(|first| b.shuffle(x, y, (0..lanes).map(|it| first + it / 2 + it % 2 * lanes)))
    };
    even.into_iter().zip(odd).flat_map(zipped).collect()
}

/// The same elements in the same order, in vectors of another power of two of them.
pub fn recut(b: &Builder<'_>, vectors: &[Value], lanes: u32) -> Vec<Value> {
    let old = vectors[0].ty.lanes;
    if old <= lanes {
        return vectors.chunks((lanes / old) as usize).map(|it| concatenate(b, it)).collect();
    }
    let cut = |&vector: &Value| {
        (0..old).step_by(lanes as usize).map(move |it| b.permute(vector, it..it + lanes))
    };
    vectors.iter().flat_map(cut).collect()
}
