//! The types of the elements of matrices.

pub use num_complex::Complex64;

/// A complex number is its real part, then its imaginary part, and is aligned as they are. The
/// kernels' `Type` has the same order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    F16,
    Bf16,
    F32,
    F64,
    I8,
    I32,
    ComplexF32,
    ComplexF64,
    ComplexI8,
}

impl Element {
    /// As in the names of kernels.
    pub fn name(self) -> &'static str {
        ["f16", "bf16", "f32", "f64", "i8", "i32", "complexf32", "complexf64", "complexi8"]
            [self as usize]
    }

    #[inline]
    pub fn bytes(self) -> usize {
        match self {
            Self::I8 => 1,
            Self::F16 | Self::Bf16 | Self::ComplexI8 => 2,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::ComplexF32 => 8,
            Self::ComplexF64 => 16,
        }
    }

    /// The type of each part of a complex number, or else this type.
    pub fn real(self) -> Self {
        match self {
            Self::ComplexF32 => Self::F32,
            Self::ComplexF64 => Self::F64,
            Self::ComplexI8 => Self::I8,
            real => real,
        }
    }

    pub fn is_complex(self) -> bool {
        self != self.real()
    }

    /// The type in which sums are kept for a result of this type.
    #[inline]
    pub fn accumulator(self) -> Self {
        if matches!(self, Self::F16 | Self::Bf16) { Self::F32 } else { self }
    }

    /// The element nearest to `value`, in the low bytes.
    pub fn bits_of(self, value: Complex64) -> u128 {
        let part = |value: f64| match self {
            Self::F16 => half::f16::from_f64(value).to_bits().into(),
            Self::Bf16 => half::bf16::from_f64(value).to_bits().into(),
            Self::F32 | Self::ComplexF32 => (value as f32).to_bits().into(),
            Self::F64 | Self::ComplexF64 => value.to_bits().into(),
            Self::I8 | Self::ComplexI8 => (value as i8).cast_unsigned().into(),
            Self::I32 => u128::from((value as i32).cast_unsigned()),
        };
        let imaginary = if self.is_complex() { part(value.im) << (4 * self.bytes()) } else { 0 };
        part(value.re) | imaginary
    }

    /// Every element is exact as a `Complex64`.
    ///
    /// # Safety
    /// The host can read one element at `address`.
    #[inline]
    pub unsafe fn read(self, address: u64) -> Complex64 {
        // SAFETY: the caller's promise.
        let part = |address: u64| unsafe {
            match self {
                Self::F16 => (address as *const half::f16).read_unaligned().into(),
                Self::Bf16 => (address as *const half::bf16).read_unaligned().into(),
                Self::F32 | Self::ComplexF32 => (address as *const f32).read_unaligned().into(),
                Self::F64 | Self::ComplexF64 => (address as *const f64).read_unaligned(),
                Self::I8 | Self::ComplexI8 => (address as *const i8).read().into(),
                Self::I32 => (address as *const i32).read_unaligned().into(),
            }
        };
        let second = address + self.real().bytes() as u64;
        Complex64::new(part(address), if self.is_complex() { part(second) } else { 0.0 })
    }

    /// # Safety
    /// The host can write one element at `address`.
    #[inline]
    pub unsafe fn write(self, address: u64, value: Complex64) {
        let bytes = self.bits_of(value).to_le_bytes();
        // SAFETY: the caller's promise.
        unsafe { (address as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), self.bytes()) }
    }
}
