//! Transposes in scratch space.

use std::arch::x86_64::*;

pub const SIDE: usize = 8;

/// `from` has so many lines of so many elements. Each matrix comes with its pitch.
pub fn transpose<T: Copy>(shape: [usize; 2], from: (&[T], usize), to: (&mut [T], usize)) {
    let ([lines, length], (from, from_pitch), (to, to_pitch)) = (shape, from, to);
    let (from, to) =
        (&from[..(lines - 1) * from_pitch + length], &mut to[..(length - 1) * to_pitch + lines]);
    if size_of::<T>() == size_of::<f32>()
        && lines.min(length) >= SIDE
        && is_x86_feature_detected!("avx")
    {
        // SAFETY: the processor has AVX, and the slices have just been cut to the shape.
        return unsafe {
            by_squares(
                shape,
                (from.as_ptr().cast(), from_pitch),
                (to.as_mut_ptr().cast(), to_pitch),
            )
        };
    }
    for (line, from) in from.chunks(from_pitch).enumerate() {
        to[line..]
            .iter_mut()
            .step_by(to_pitch)
            .zip(&from[..length])
            .for_each(|(to, from)| *to = *from);
    }
}

/// The last squares overlap those before them.
#[target_feature(enable = "avx")]
unsafe fn by_squares(
    [lines, length]: [usize; 2],
    from: (*const f32, usize),
    to: (*mut f32, usize),
) {
    let starts = |size: usize| (0..size.div_ceil(SIDE)).map(move |it| (it * SIDE).min(size - SIDE));
    for line in starts(lines) {
        for at in starts(length) {
            for at in [at, at + SIDE / 2] {
                // SAFETY: the caller's promise.
                unsafe {
                    // Each half of a vector is transposed as a square of 4.
                    let four = |i: usize| from.0.add((line + i) * from.1 + at);
                    let load = |i| _mm256_loadu2_m128(four(i + SIDE / 2), four(i));
                    let [a, b, c, d] = [load(0), load(1), load(2), load(3)];
                    let low = [_mm256_unpacklo_ps(a, c), _mm256_unpacklo_ps(b, d)];
                    let high = [_mm256_unpackhi_ps(a, c), _mm256_unpackhi_ps(b, d)];
                    for (i, [a, b]) in [(0, low), (2, high)] {
                        _mm256_storeu_ps(
                            to.0.add((at + i) * to.1 + line),
                            _mm256_unpacklo_ps(a, b),
                        );
                        _mm256_storeu_ps(
                            to.0.add((at + i + 1) * to.1 + line),
                            _mm256_unpackhi_ps(a, b),
                        );
                    }
                }
            }
        }
    }
}
