//! Reads and writes of a tensor's elements as the type of their sums.

use super::elements::{Number, Stored};
use super::pairs::PairReader;
use crate::{Blend, Element};

/// Elements of a tensor that are a step apart.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub element: Element,
    pub address: u64,
    pub step: i64,
    /// With it, each element is read with its partner, as the bits of an f32.
    pub pairs: Option<&'a PairReader>,
}

impl Run<'_> {
    #[inline(always)]
    pub fn moved(self, elements: i64) -> Self {
        // A call of another crate's function would take as long as a short run does.
        let bytes = match self.element {
            Element::F32 => elements * 4,
            Element::F64 => elements * 8,
            _ => elements * 2,
        };
        Self { address: self.address.wrapping_add_signed(bytes), ..self }
    }

    /// # Safety
    /// There are so many elements, whose sums are `T`s.
    #[inline(always)]
    pub unsafe fn read<T: Number>(self, to: &mut [T]) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.element {
                _ if let Some(pairs) = self.pairs => {
                    pairs.read(self.address as _, self.step, pulp::bytemuck::cast_slice_mut(to))
                }
                Element::F16 => self.read_as::<T, T::F16>(to),
                Element::Bf16 => self.read_as::<T, T::Bf16>(to),
                _ => self.read_as::<T, T>(to),
            }
        }
    }

    /// # Safety
    /// As for [`Self::read`].
    #[inline(always)]
    pub unsafe fn write<T: Number>(self, from: &[T], blend: Blend) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.element {
                Element::F16 => self.write_as::<T, T::F16>(from, blend),
                Element::Bf16 => self.write_as::<T, T::Bf16>(from, blend),
                _ => self.write_as::<T, T>(from, blend),
            }
        }
    }

    #[inline(always)]
    unsafe fn read_as<T: Number, E: Stored<T>>(self, to: &mut [T]) {
        let first = self.address as *const E;
        if self.step == 1 {
            // SAFETY: the caller's promise.
            return E::widen_all(unsafe { std::slice::from_raw_parts(first, to.len()) }, to);
        }
        for (at, to) in to.iter_mut().enumerate() {
            // SAFETY: as above.
            *to = unsafe { *first.offset(at as isize * self.step as isize) }.widen();
        }
    }

    #[inline(always)]
    unsafe fn write_as<T: Number, E: Stored<T>>(self, from: &[T], blend: Blend) {
        let (first, [alpha, beta]) =
            (self.address as *mut E, [blend.alpha, blend.beta].map(T::nearest));
        if self.step == 1 && blend == Blend::REPLACE {
            // SAFETY: the caller's promise.
            return E::narrow_all(from, unsafe {
                std::slice::from_raw_parts_mut(first, from.len())
            });
        }
        for (at, &sum) in from.iter().enumerate() {
            // SAFETY: as above.
            let to = unsafe { &mut *first.offset(at as isize * self.step as isize) };
            *to = E::narrow(if blend.beta == 0.0 {
                alpha * sum
            } else {
                alpha * sum + beta * to.widen()
            });
        }
    }
}
