//! How the elements of an operand become words.

use super::arithmetic::*;
use super::simd::Simd;
use std::marker::PhantomData;

pub type Vector<F> = <<F as Format>::Arithmetic as Arithmetic>::Vector;

pub trait Format {
    type Arithmetic: Arithmetic;
    /// Of an element.
    const BYTES: usize;
    /// The elements of a word.
    const GROUP: usize;
    const LANES: usize = Self::Arithmetic::LANES;
    /// What a vector of words is read from, along a line and across lines.
    const ALONG_BYTES: usize = Self::ACROSS_BYTES * Self::GROUP;
    const ACROSS_BYTES: usize = Self::LANES * Self::BYTES;

    /// Successive words of one line.
    unsafe fn along(elements: Vector<Self>) -> Vector<Self>;
    /// One word of successive lines. Each of the first [`Self::GROUP`] rows has an element of each.
    unsafe fn across(rows: [Vector<Self>; 4]) -> Vector<Self>;

    /// `elements` is `None` if there are enough for a whole vector.
    #[inline(always)]
    unsafe fn read_along(from: *const u8, elements: Option<usize>) -> Vector<Self> {
        Self::along(match elements {
            None => Simd::load_first(from, Self::ALONG_BYTES),
            Some(count) => Simd::load_some(from, Self::ALONG_BYTES.min(count * Self::BYTES)),
        })
    }

    /// `shape` has the lines and the depth that are left, or is `None` if there is enough of both.
    #[inline(always)]
    unsafe fn read_across(
        from: *const u8,
        pitch: usize,
        shape: Option<[usize; 2]>,
    ) -> Vector<Self> {
        let mut rows = [Simd::zero(); 4];
        for row in 0..Self::GROUP {
            let from = from.wrapping_add(row * pitch);
            rows[row] = match shape {
                None => Simd::load_first(from, Self::ACROSS_BYTES),
                Some([_, depth]) if row >= depth => Simd::zero(),
                Some([lines, _]) => Simd::load_some(from, lines.min(Self::LANES) * Self::BYTES),
            };
        }
        Self::across(rows)
    }
}

macro_rules! format {
    ($(#[$doc:meta])* $name:ident<$generic:ident $(: $bound:path)?>: $arithmetic:ty, $bytes:expr, $group:expr,
     |$elements:ident| $along:expr, |$rows:pat_param| $across:expr) => {
        $(#[$doc])*
        pub struct $name<$generic>(PhantomData<$generic>);

        impl<$generic $(: $bound)?> Format for $name<$generic> {
            type Arithmetic = $arithmetic;
            const BYTES: usize = $bytes;
            const GROUP: usize = $group;

            #[inline(always)]
            unsafe fn along($elements: Vector<Self>) -> Vector<Self> {
                $along
            }

            #[inline(always)]
            unsafe fn across($rows: [Vector<Self>; 4]) -> Vector<Self> {
                $across
            }
        }
    };
}

format!(
    /// Elements that are words already.
    Words<A: Arithmetic>: A, A::WORD, 1, |it| it, |[it, ..]| it
);
format!(WidenedF16<V: Simd>: Singles<V>, 2, 1, |it| it.f16_to_f32(), |[it, ..]| Self::along(it));
format!(WidenedBf16<V: Simd>: Singles<V>, 2, 1,
    |it| it.u16_to_u32().left_32(16), |[it, ..]| Self::along(it));
format!(WidenedI8<V: Simd>: Shorts<V>, 1, 2, |it| it.i8_to_i16(), |[a, b, ..]| Self::along(a.zip_8(b)));
format!(Pairs<A: Arithmetic>: A, 2, 2, |it| it, |[a, b, ..]| a.zip_16(b));
format!(Quads<A: Arithmetic>: A, 1, 4, |it| it, |[a, b, c, d]| a.zip_8(b).zip_16(c.zip_8(d)));
