//! The inner loops for one type on one processor. The loops around them are compiled only once.

use super::ahead::Ahead;
use super::arithmetic::*;
use super::finish::{self, Finish};
use super::format::*;
use super::operand::Operand;
use super::pack::{Packed, pack};
use super::simd::Simd;
use super::streams::{Streams, across, along};
use super::tile::{Tile, multiply};
use crate::Element;
use anywarp_core::Processor;
use std::arch::x86_64::{__m128i, __m256i, __m512i};

type Pack = unsafe fn(&Operand, &Packed) -> u32;
type Multiply = unsafe fn(&Tile, &mut Ahead);
type Stream = unsafe fn(&Streams) -> u32;

pub struct Kernels {
    /// The bytes and the elements of a word, and the words of a vector.
    pub word: usize,
    pub group: usize,
    pub lanes: usize,
    pub flip: u32,
    pub pack: Pack,
    /// Copies sums as they are.
    pub pack_sums: Pack,
    /// For a panel of one vector and more: the tiles for 2, 4 and 6 lines.
    pub tiles: &'static [[Multiply; 3]],
    /// For a narrow panel: the tiles for 12 lines.
    pub tall_tiles: &'static [Multiply],
    /// For one small line and more.
    pub along: &'static [Stream],
    pub across: &'static [Stream],
    pub finish: fn(Element, Element) -> Finish,
}

/// A list of a kernel's forms, with more of them where there are 32 registers.
macro_rules! forms {
    ($format:ty, $count:ident in [$($few:literal)*] [$($more:literal)*] => $form:expr) => {
        if Vector::<$format>::REGISTERS < 32 {
            &[$({ const $count: usize = $few; $form }),*]
        } else {
            &[$({ const $count: usize = $few; $form },)* $({ const $count: usize = $more; $form }),*]
        }
    };
}

impl Kernels {
    /// `Sums` has the words of `F`.
    const fn new<F: Format<Arithmetic = A>, A: Arithmetic, Sums: Arithmetic>() -> Self {
        Self {
            word: A::WORD,
            group: F::GROUP,
            lanes: F::LANES,
            flip: A::FLIP,
            pack: pack::<F>,
            pack_sums: pack::<Words<Sums>>,
            tiles: forms!(F, N in [1 2] [3 4] => [multiply::<A, N, 2>, multiply::<A, N, 4>, multiply::<A, N, 6>]),
            tall_tiles: forms!(F, N in [1] [2] => multiply::<A, N, 12>),
            along: forms!(F, N in [1 2] [3 4 5] => along::<F, N>),
            across: &[across::<F, 1>, across::<F, 2>, across::<F, 3>, across::<F, 4>],
            finish: finish::choose::<A::Vector>,
        }
    }

    const fn of<F: Format>() -> &'static Self {
        &const { Self::new::<F, F::Arithmetic, Singles<Vector<F>>>() }
    }

    fn plain<V: Simd>(input: Element) -> &'static Self {
        match input {
            Element::F16 => Self::of::<WidenedF16<V>>(),
            Element::Bf16 => Self::of::<WidenedBf16<V>>(),
            Element::F32 => Self::of::<Words<Singles<V>>>(),
            Element::F64 => &const { Self::new::<Words<Doubles<V>>, _, Doubles<V>>() },
            Element::I8 => Self::of::<WidenedI8<V>>(),
            other => unreachable!("no real product takes {other:?}"),
        }
    }

    pub fn choose(processor: Processor, input: Element) -> &'static Self {
        match (processor.vector_bytes, input) {
            (64, Element::Bf16) if processor.has_bf16 => Self::of::<Pairs<Brains>>(),
            (64, Element::I8) if processor.has_vnni => Self::of::<Quads<Bytes<__m512i>>>(),
            (32, Element::I8) if processor.has_vnni => Self::of::<Quads<Bytes<__m256i>>>(),
            (64, _) => Self::plain::<__m512i>(input),
            (32, _) => Self::plain::<__m256i>(input),
            _ => Self::plain::<__m128i>(input),
        }
    }

    /// The words of so many elements. Small products would feel a division.
    #[inline]
    pub fn words(&self, elements: usize) -> usize {
        (elements + self.group - 1) >> self.group.trailing_zeros()
    }

    /// To whole vectors.
    #[inline]
    pub fn padded(&self, words: usize) -> usize {
        (words + self.lanes - 1) & !(self.lanes - 1)
    }

    #[inline]
    pub fn tile(&self, [lanes, lines]: [usize; 2]) -> Multiply {
        let width = (lanes - 1) >> self.lanes.trailing_zeros();
        if lines <= 6 { self.tiles[width][(lines - 1) / 2] } else { self.tall_tiles[width] }
    }

    /// The lanes of the widest panel.
    #[inline]
    pub fn width(&self) -> usize {
        self.tiles.len() * self.lanes
    }
}
