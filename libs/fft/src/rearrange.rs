//! Copies from one layout and precision to another.

use crate::transform::Layout;
use anywarp_core::kernel::{Argument, Module};
use anywarp_core::{Result, Stream};

static MODULE: Module = Module::new(include_str!("../../../kernels/fft/rearrange.ptx"));

/// In a block of any of the FFT's kernels.
pub const THREADS: usize = 256;

/// A layout at an address.
#[derive(Clone, Copy)]
pub struct Array(pub u64, pub Layout);

impl Argument for Array {
    fn pack(&self, words: &mut Vec<u64>) {
        let Self(start, layout) = *self;
        (start, layout.byte_strides(), layout.precision as u64, layout.is_complex).pack(words);
    }
}

/// A real number gains an imaginary part of zero, or a complex one loses its own.
#[derive(Clone, Copy, Default)]
pub struct Rearrangement {
    /// If the source is half the spectrum of real rows, their length. It is made truly Hermitian,
    /// and mirrored as far as the destination's rows go.
    pub real_length: Option<usize>,
    pub conjugates: bool,
}

impl Rearrangement {
    /// Fills `to`.
    ///
    /// # Safety
    /// Both arrays stay valid until it has run.
    pub unsafe fn submit(self, stream: &Stream, from: Array, to: Array) -> Result<()> {
        let Array(_, layout) = to;
        let arguments = (layout.shape, [from, to], self.real_length.unwrap_or(0), self.conjugates);
        let blocks = [layout.elements().div_ceil(THREADS), 1, 1];
        let name = ["fft_rearrange", layout.precision.kernel_suffix(), ""];
        // SAFETY: the caller's promise.
        unsafe { MODULE.launch(stream, name, blocks, [THREADS as u32, 1], arguments) }
    }
}
