//! Fits any transform to a provider, by packed copies of its input, or of both sides, in the work area.

use crate::provider::{Addresses, Fft};
use crate::rearrange::{Array, Rearrangement};
use crate::transform::{Layout, Transform};
use anywarp_core::{Result, Stream};

/// Of the work area, and of each of its parts.
pub const ALIGNMENT: usize = 256;

#[derive(Clone, Copy)]
pub struct Staging {
    whole: Transform,
    /// What is left to the provider.
    pub inner: Transform,
    /// Of the input's copy and of the output's. It is 0 where there is none.
    bytes: [usize; 2],
}

impl Staging {
    /// With the fewest copies that will do.
    pub fn new(provider: &dyn Fft, whole: Transform) -> Self {
        let Transform { input, output, .. } = whole;
        let room = |it: Layout| (it.elements() * it.element_bytes()).next_multiple_of(ALIGNMENT);
        let is_wide = input.precision == input.precision.working();
        if is_wide && provider.fits(&whole, false) {
            return Self { whole, inner: whole, bytes: [0, 0] };
        }
        let inner = Transform { input: input.staged(), is_in_place: false, ..whole };
        if is_wide && provider.fits(&inner, true) {
            return Self { whole, inner, bytes: [room(inner.input), 0] };
        }
        let inner = Transform { output: output.staged(), ..inner };
        Self { whole, inner, bytes: [inner.input, inner.output].map(room) }
    }

    pub fn work_bytes(&self) -> usize {
        self.bytes[0] + self.bytes[1]
    }

    /// Has `inner` queue the provider's part, between the copies.
    ///
    /// # Safety
    /// The memory stays valid until the transform has run.
    pub unsafe fn submit(
        &self,
        stream: &Stream,
        outer: Addresses,
        inner: impl FnOnce(Addresses) -> Result<()>,
    ) -> Result<()> {
        let [input_bytes, output_bytes] = self.bytes.map(|it| it as u64);
        let mut at = Addresses { work: outer.work + input_bytes + output_bytes, ..outer };
        if input_bytes != 0 {
            at.input = outer.work;
            let real_length = (!self.whole.output.is_complex).then_some(self.whole.shape()[3]);
            let (from, to) =
                (Array(outer.input, self.whole.input), Array(at.input, self.inner.input));
            // SAFETY: the caller's promise.
            unsafe { Rearrangement { real_length, conjugates: false }.submit(stream, from, to) }?;
        }
        if output_bytes == 0 {
            return inner(at);
        }
        at.output = outer.work + input_bytes;
        inner(at)?;
        let (from, to) =
            (Array(at.output, self.inner.output), Array(outer.output, self.whole.output));
        // SAFETY: the caller's promise.
        unsafe { Rearrangement::default().submit(stream, from, to) }
    }
}
