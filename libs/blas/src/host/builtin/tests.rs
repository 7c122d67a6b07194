//! Every kernel that this machine can run, against sums in f64 of values that make them exact.

use super::*;
use crate::Element::{self, *};

const PAGE: usize = 4096;

/// A matrix that ends where mapped memory does, with a gap of NaNs after each other line.
struct Guarded(View, *mut u8, usize);

impl Guarded {
    fn new(element: Element, shape: [usize; 2], transposed: bool, value: impl Value) -> Self {
        let [length, lines] = if transposed { [shape[1], shape[0]] } else { shape };
        let leading = length + length % 3;
        let bytes = (leading * lines).saturating_sub(leading - length) * element.bytes();
        let (mapped, flags) =
            (bytes.next_multiple_of(PAGE), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: all accesses are within the new mapping.
        unsafe {
            let start = libc::mmap(std::ptr::null_mut(), mapped + PAGE, 0, flags, -1, 0);
            assert_eq!(libc::mprotect(start, mapped, libc::PROT_READ | libc::PROT_WRITE), 0);
            start.write_bytes(0xFF, mapped);
            let address = start as u64 + (mapped - bytes) as u64;
            let view = View { address, element, shape, leading, transposed, conjugated: false };
            for (i, j) in places(shape) {
                element.write(view.part(i, j, [1, 1]).address, value(i, j).into());
            }
            Self(view, start.cast(), mapped)
        }
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: they are mapped.
        unsafe { std::slice::from_raw_parts(self.1, self.2) }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: it is this matrix's mapping.
        unsafe { libc::munmap(self.1.cast(), self.2 + PAGE) };
    }
}

trait Value: Fn(usize, usize) -> f64 + Copy {}
impl<T: Fn(usize, usize) -> f64 + Copy> Value for T {}

fn places([rows, columns]: [usize; 2]) -> impl Iterator<Item = (usize, usize)> {
    (0..columns).flat_map(move |column| (0..rows).map(move |row| (row, column)))
}

/// A small cache makes small products have several blocks and slices.
fn processors() -> Vec<Processor> {
    use std::arch::is_x86_feature_detected as has;
    let (v3, v4) = (has!("avx2") && has!("fma"), has!("avx512bw") && has!("avx512vl"));
    let levels = [
        (true, 16, false, false),
        (v3, 32, false, false),
        (v3 && has!("avxvnni"), 32, true, false),
        (v4, 64, false, false),
        (v4 && has!("avx512vnni"), 64, true, has!("avx512bf16")),
    ];
    let cache_bytes = 128 << 10;
    let of = |(runs, vector_bytes, has_vnni, has_bf16): (bool, _, _, _)| {
        runs.then_some(Processor { vector_bytes, has_vnni, has_bf16, cache_bytes })
    };
    levels.into_iter().filter_map(of).collect()
}

/// All transposes, of which the last two have a bias, and the last ReLU.
fn check([input, output]: [Element; 2], [m, n, k]: [usize; 3], a: impl Value, b: impl Value) {
    let rows: Vec<Vec<_>> = (0..m).map(|i| (0..k).map(|l| a(i, l)).collect()).collect();
    let columns: Vec<Vec<_>> = (0..n).map(|j| (0..k).map(|l| b(l, j)).collect()).collect();
    let dot = |(i, j): (usize, usize)| rows[i].iter().zip(&columns[j]).map(|(a, b)| a * b).sum();
    let sums: Vec<f64> = places([m, n]).map(dot).collect();
    let old = |i: usize, j: usize| ((i + 3 * j) % 7) as f64 - 3.0;
    for variant in 0..4 {
        let a = Guarded::new(input, [m, k], variant & 1 == 1, a);
        let b = Guarded::new(input, [k, n], variant & 2 == 2, b);
        let (alpha, beta) = [(1.0, 0.0), (-2.0, 1.0), (1.0, -1.0), (2.0, 0.0)][variant];
        let (has_bias, has_relu) = (variant >= 2, variant == 3 && output != I32);
        let bias = Guarded::new(output, [m, 1], false, old);
        let expected = Guarded::new(output, [m, n], false, |i, j| {
            let value = alpha * sums[i + j * m] + beta * old(i, j);
            let value = value + if has_bias { old(i, 0) } else { 0.0 };
            if has_relu { value.max(0.0) } else { value }
        });
        for processor in processors() {
            let start = |i, j| if beta == 0.0 { f64::NAN } else { old(i, j) };
            let d = Guarded::new(output, [m, n], false, start);
            let bias = if has_bias { bias.0.address } else { 0 };
            let output = Output { alpha, beta, c: d.0, d: d.0, bias, has_relu };
            let product = Product { a: a.0, b: b.0, output };
            let schedule = Schedule::new(processor, &product, 1, 1 + variant);
            // SAFETY: the matrices are mapped.
            (0..schedule.tasks())
                .for_each(|task| unsafe { schedule.run(product.addresses(), task) });
            assert!(
                d.bytes() == expected.bytes(),
                "{input:?} to {:?}, {m} x {n} x {k}, variant {variant}, {processor:?}",
                d.0.element
            );
        }
    }
}

fn noise(range: u32, salt: usize) -> impl Value {
    move |i: usize, j: usize| {
        let mixed = ((i * 7919 + j * 104_729 + salt) as u32).wrapping_mul(0x9E37_79B9);
        f64::from(((mixed ^ mixed >> 15).wrapping_mul(0x85EB_CA6B) >> 16) % range)
            - f64::from(range / 2)
    }
}

#[test]
fn every_type_and_shape_is_exact() {
    let mut shapes = vec![[1, 1, 1], [5, 3, 0], [300, 101, 1030], [13, 300, 1100], [9, 2, 17_000]];
    shapes.extend((1..=14).flat_map(|n| [[66 + n, n, 125 + n], [n, 47 + n, 60 + n]]));
    shapes.extend([[1100, 7, 300], [16, 16, 16], [32, 100, 64], [48, 59, 7]]);
    for types in [[F16; 2], [F16, F32], [Bf16; 2], [Bf16, F32], [F32; 2], [F64; 2], [I8, I32]] {
        let range = if types[0] == I8 { 256 } else { 15 };
        for &shape in &shapes {
            check(types, shape, noise(range, 1), noise(range, 2));
        }
    }
    check([I8, F32], [70, 33, 200], noise(256, 1), noise(256, 2));
}

#[test]
fn extreme_bytes_do_not_saturate() {
    for (a, b) in [(-128.0, -128.0), (127.0, -128.0), (127.0, 127.0)] {
        for shape in [[40, 20, 300], [40, 1, 300]] {
            check([I8, I32], shape, move |_, _| a, move |_, _| b);
        }
    }
}

/// The small values start late, so that a part of the result is stored before they are met.
#[test]
fn bf16_keeps_subnormal_elements_and_sums() {
    for shape @ [m, n, _] in [[70, 130, 40], [130, 70, 600], [200, 2, 64], [2, 200, 64]] {
        for [small, other] in [[-130, 120], [-70, -70]].map(|it| it.map(|power| 2f64.powi(power))) {
            let late = move |line: usize, lines: usize, l: usize| {
                if line + 1 == lines { small * noise(5, 1)(line, l) } else { 0.0 }
            };
            let all = move |i, j| other * noise(5, 2)(i, j);
            check([Bf16, F32], shape, move |i, l| late(i, m, l), all);
            check([Bf16, F32], shape, all, move |l, j| late(j, n, l));
        }
    }
    check([Bf16; 2], [20, 20, 1], |_, _| 2f64.powi(-65), |_, _| 2f64.powi(-65));
}
