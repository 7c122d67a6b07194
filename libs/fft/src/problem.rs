//! What a program asks for, and its checks.

use crate::transform::{Domain, Layout, Precision, Shape, Transform};
use anywarp_core::{Result, fail};

/// No size in bytes overflows below this many elements, which no device has room for.
const MOST_ELEMENTS: i128 = 1 << 48;

/// cuFFT's advanced layout of one side: element `[b][x][y][z]` lies at
/// `b * distance + ((x * extents[1] + y) * extents[2] + z) * stride`.
pub struct Embedding<'a> {
    /// One for each axis. The first has no effect.
    pub extents: &'a [i64],
    pub stride: i64,
    pub distance: i64,
}

#[derive(Clone, Copy)]
pub struct Problem {
    input: Layout,
    output: Layout,
    /// Otherwise the layouts depend on whether the transform is in place.
    is_embedded: bool,
}

impl Problem {
    /// There are one to three `lengths`, from the outermost. `embeddings` are the input's and the
    /// output's.
    pub fn new(
        lengths: &[i64],
        batch: i64,
        (domain, precision): (Domain, Precision),
        embeddings: Option<[Embedding; 2]>,
    ) -> Result<Self> {
        if let Some(length) = lengths.iter().find(|&&length| length < 1) {
            fail!(InvalidSize, "a length is {length}, and must be positive");
        }
        if batch < 1 {
            fail!(InvalidSize, "batch is {batch}, and must be positive");
        }
        let elements =
            lengths.iter().fold(batch.into(), |all: i128, &it| all.saturating_mul(it.into()));
        if elements > MOST_ELEMENTS {
            fail!(InvalidSize, "{batch} transforms of {lengths:?} have more than 2^48 elements");
        }
        let mut whole: Shape = [batch as usize, 1, 1, 1];
        whole[4 - lengths.len()..].iter_mut().zip(lengths).for_each(|(to, &it)| *to = it as usize);
        let mut half = whole;
        half[3] = whole[3] / 2 + 1;
        let [input, output] = match domain {
            Domain::Complex => [(whole, true), (whole, true)],
            Domain::RealToComplex => [(whole, false), (half, true)],
            Domain::ComplexToReal => [(half, true), (whole, false)],
        }
        .map(|(shape, is_complex)| Layout::packed(shape, precision, is_complex));
        let Some([of_input, of_output]) = embeddings else {
            return Ok(Self { input, output, is_embedded: false });
        };
        let (input, output) = (of_input.apply("i", input)?, of_output.apply("o", output)?);
        Ok(Self { input, output, is_embedded: true })
    }

    pub fn domain(&self) -> Domain {
        self.transform(false, false).domain()
    }

    /// A real transform has only one direction.
    pub(crate) fn transform(&self, is_inverse: bool, is_in_place: bool) -> Transform {
        let Self { input, output, is_embedded } = *self;
        let is_inverse = !output.is_complex || (input.is_complex && is_inverse);
        let transform = Transform { input, output, is_inverse, is_in_place };
        let [input, output] =
            if is_embedded { [input, output] } else { transform.default_layouts() };
        Transform { input, output, ..transform }
    }
}

impl Embedding<'_> {
    /// `side` starts the names of cuFFT's arguments.
    fn apply(&self, side: &str, packed: Layout) -> Result<Layout> {
        let (mut strides, mut stride) = ([self.distance, 0, 0, 0], self.stride);
        for (name, value) in [("stride", stride), ("dist", self.distance)] {
            if value < 1 {
                fail!(InvalidValue, "{side}{name} is {value}, and must be positive");
            }
        }
        for (index, &extent) in self.extents.iter().enumerate().rev() {
            let axis = 4 - self.extents.len() + index;
            if index > 0 && extent < 1 {
                fail!(InvalidSize, "{side}nembed[{index}] is {extent}, and must be positive");
            }
            (strides[axis], stride) = (stride, stride.saturating_mul(extent));
        }
        let layout = Layout { strides, ..packed };
        if layout.span() > MOST_ELEMENTS {
            fail!(
                InvalidSize,
                "{side}nembed, {side}stride and {side}dist span more than 2^48 bytes"
            );
        }
        Ok(layout)
    }
}
