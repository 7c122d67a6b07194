//! Transforms on anywarp's own kernels.
//!
//! The input is copied into a packed complex array, each axis is transformed forward, and the result
//! is copied out. The inverse transform is the forward one between two conjugations.
//!
//! A length with a prime factor above 13 goes by [Bluestein's algorithm](crate::chirp). So 17 points
//! take two transforms of 36.

use crate::chirp::{chirp, filter};
use crate::provider::Addresses;
use crate::rearrange::{Array, Rearrangement, THREADS};
use crate::roots::Roots;
use crate::staging::ALIGNMENT;
use crate::transform::{Layout, Precision, Transform};
use anywarp_core::kernel::{Argument, Module};
use anywarp_core::{Buffer, Result, Stream};
use num_complex::{Complex32, Complex64};

static MODULE: Module = Module::new(include_str!("../../../kernels/fft/stockham.ptx"));

/// With the names of their kernels. Large ones come first, as each factor costs a trip to memory.
#[rustfmt::skip]
const RADICES: [(usize, &str); 9] = [
    (16, "16"), (13, "13"), (11, "11"), (8, "8"), (7, "7"), (5, "5"), (4, "4"), (3, "3"), (2, "2"),
];

pub struct Portable {
    precision: Precision,
    axes: Vec<Axis>,
}

struct Axis {
    /// The array as `outer` x `length` x `inner`.
    shape: [usize; 3],
    /// What Stockham's passes transform: the length itself, or that of the convolution.
    padded: usize,
    roots: Buffer,
    /// The chirp, and the factors that convolve with its conjugate.
    bluestein: Option<[Buffer; 2]>,
}

/// `None` if the length has a factor that no kernel takes.
fn factors(mut length: usize) -> Option<Vec<(usize, &'static str)>> {
    let mut factors = Vec::new();
    for radix in RADICES {
        while length.is_multiple_of(radix.0) {
            factors.push(radix);
            length /= radix.0;
        }
    }
    (length == 1).then_some(factors)
}

fn padded_length(length: usize) -> usize {
    if factors(length).is_some() {
        return length;
    }
    crate::chirp::padded_length(length, &[1, 3, 5, 7, 9])
}

/// Two arrays, between which the passes go to and fro.
pub fn work_bytes(transform: &Transform) -> usize {
    let whole = Layout::packed(transform.shape(), transform.input.precision.working(), true);
    let padded = |length: usize| whole.elements() / length * padded_length(length);
    let elements = transform.lengths().into_iter().map(padded).fold(0, usize::max);
    2 * (elements * whole.element_bytes()).next_multiple_of(ALIGNMENT)
}

impl Portable {
    pub fn new(stream: &Stream, transform: &Transform) -> Result<Self> {
        let (shape, precision) = (transform.shape(), transform.input.precision.working());
        let axis = |axis: usize| {
            let [outer, inner] = [&shape[..axis], &shape[axis + 1..]].map(|it| it.iter().product());
            Axis::new(stream, [outer, shape[axis], inner], precision)
        };
        let axes = (1..4).filter(|&axis| shape[axis] > 1).map(axis).collect::<Result<_>>()?;
        Ok(Self { precision, axes })
    }

    /// # Safety
    /// The memory stays valid until the transform has run.
    pub unsafe fn submit(
        &self,
        stream: &Stream,
        transform: &Transform,
        at: Addresses,
    ) -> Result<()> {
        let (shape, conjugates) = (transform.shape(), transform.is_inverse);
        let whole = Layout::packed(shape, self.precision, true);
        let buffers = [at.work, at.work + work_bytes(transform) as u64 / 2];
        let mut passes = Passes { stream, precision: self.precision, buffers };
        let real_length = (!transform.output.is_complex).then_some(shape[3]);
        // SAFETY: the caller's promise.
        unsafe {
            let input = Array(at.input, transform.input);
            Rearrangement { real_length, conjugates }.submit(
                stream,
                input,
                Array(at.work, whole),
            )?;
            self.axes.iter().try_for_each(|axis| passes.transform(axis))?;
            let (from, to) = (Array(passes.buffers[0], whole), Array(at.output, transform.output));
            Rearrangement { real_length: None, conjugates }.submit(stream, from, to)
        }
    }
}

impl Axis {
    fn new(stream: &Stream, shape: [usize; 3], precision: Precision) -> Result<Self> {
        let upload = |values: &[Complex64]| match precision {
            Precision::F64 => Buffer::holding(stream, values),
            _ => {
                let narrow = values.iter().map(|it| Complex32::new(it.re as f32, it.im as f32));
                Buffer::holding(stream, &Vec::from_iter(narrow))
            }
        };
        let (length, padded) = (shape[1], padded_length(shape[1]));
        let roots = Roots::new(padded, false);
        let roots = upload(&Vec::from_iter((0..padded).map(|index| roots.get(index))))?;
        if padded == length {
            return Ok(Self { shape, padded, roots, bluestein: None });
        }
        let chirp = chirp(length, false);
        let mut filter = Vec::from_iter(filter(&chirp, padded));
        rustfft::FftPlanner::new().plan_fft_forward(padded).process(&mut filter);
        filter.iter_mut().for_each(|it| *it = it.conj() / padded as f64);
        Ok(Self { shape, padded, roots, bluestein: Some([upload(&chirp)?, upload(&filter)?]) })
    }
}

/// Launches that each read the first buffer and write the second, which then change places.
struct Passes<'a> {
    stream: &'a Stream,
    precision: Precision,
    buffers: [u64; 2],
}

impl Passes<'_> {
    /// # Safety
    /// The buffers hold the axis's padded array, here and below.
    unsafe fn transform(&mut self, axis: &Axis) -> Result<()> {
        let ([outer, length, inner], padded) = (axis.shape, axis.padded);
        let modulate =
            |passes: &mut Self, factors: &Buffer, [from, to]: [usize; 2], conjugates: bool| {
                let rest = (factors.address, from, conjugates);
                // SAFETY: the caller's promise.
                unsafe { passes.launch(["fft", "modulate"], [outer, to, inner], 1, rest) }
            };
        // SAFETY: the caller's promise.
        unsafe {
            let Some([chirp, filter]) = &axis.bluestein else { return self.stockham(axis) };
            modulate(self, chirp, [length, padded], false)?;
            self.stockham(axis)?;
            modulate(self, filter, [padded, padded], true)?;
            self.stockham(axis)?;
            modulate(self, chirp, [padded, length], true)
        }
    }

    /// # Safety
    /// As above.
    unsafe fn stockham(&mut self, axis: &Axis) -> Result<()> {
        let (shape, mut done) = ([axis.shape[0], axis.padded, axis.shape[2]], 1);
        for (radix, name) in factors(axis.padded).expect("a padded length has small factors") {
            let rest = (axis.roots.address, done, axis.padded / (done * radix));
            // SAFETY: the caller's promise.
            unsafe { self.launch(["fft_radix", name], shape, radix, rest) }?;
            done *= radix;
        }
        Ok(())
    }

    /// A thread writes `share` numbers.
    ///
    /// # Safety
    /// As above, and `rest` are the kernel's last parameters.
    unsafe fn launch(
        &mut self,
        [family, member]: [&'static str; 2],
        shape: [usize; 3],
        share: usize,
        rest: impl Argument,
    ) -> Result<()> {
        let blocks = [(shape.iter().product::<usize>() / share).div_ceil(THREADS), 1, 1];
        let (name, arguments) =
            ([family, member, self.precision.kernel_suffix()], (shape, self.buffers, rest));
        self.buffers.reverse();
        // SAFETY: the caller's promise.
        unsafe { MODULE.launch(self.stream, name, blocks, [THREADS as u32, 1], arguments) }
    }
}
