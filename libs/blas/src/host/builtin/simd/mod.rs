//! The vector instructions that the engine uses, for each width of register.

mod avx2;
mod avx512;
mod sse2;
mod transpose;

pub use transpose::{MOST_LANES, Square, fold, transpose};

/// A register. Every function needs the instruction set, and is inlined into [`Self::enter`].
pub trait Simd: Copy {
    const BYTES: usize = size_of::<Self>();
    const REGISTERS: usize = 16;

    /// Compiles `work`, which is `#[inline(always)]`, for the instruction set.
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R;

    /// The first bytes of a register. The rest are zero.
    unsafe fn load_some(from: *const u8, bytes: usize) -> Self;
    unsafe fn store_some(self, to: *mut u8, bytes: usize);
    unsafe fn splat_32(value: u32) -> Self;
    unsafe fn splat_64(value: u64) -> Self;

    unsafe fn and(self, other: Self) -> Self;
    unsafe fn or(self, other: Self) -> Self;
    unsafe fn xor(self, other: Self) -> Self;
    unsafe fn left_32(self, bits: i32) -> Self;
    unsafe fn right_32(self, bits: i32) -> Self;
    unsafe fn add_i32(self, other: Self) -> Self;
    unsafe fn sub_i32(self, other: Self) -> Self;
    unsafe fn mul_i32(self, other: Self) -> Self;
    /// The sum of the two products in each 32 bits.
    unsafe fn dot_i16(self, other: Self) -> Self;

    unsafe fn add_f32(self, other: Self) -> Self;
    unsafe fn add_f64(self, other: Self) -> Self;
    /// Both give `other` unless `self` is greater.
    unsafe fn max_f32(self, other: Self) -> Self;
    unsafe fn max_f64(self, other: Self) -> Self;
    /// Both give `self * factor + term`.
    unsafe fn mul_add_f32(self, factor: Self, term: Self) -> Self;
    unsafe fn mul_add_f64(self, factor: Self, term: Self) -> Self;
    /// `other` where `self` is a number, and `nan` elsewhere.
    unsafe fn unless_nan_f32(self, other: Self, nan: Self) -> Self;
    unsafe fn i32_to_f32(self) -> Self;

    /// These widen the elements at the start of the register.
    unsafe fn i8_to_i16(self) -> Self;
    unsafe fn u16_to_u32(self) -> Self;
    unsafe fn f16_to_f32(self) -> Self;
    /// These leave their results in the first half.
    unsafe fn f32_to_f16(self) -> Self;
    unsafe fn high_halves(self) -> Self;

    /// Interleaves the bytes of the first quarters, into the first half.
    unsafe fn zip_8(self, other: Self) -> Self;
    /// Interleaves the 16-bit elements of the first halves.
    unsafe fn zip_16(self, other: Self) -> Self;
    /// Interleaves the words within each 16 bytes: first their low halves, then their high ones.
    unsafe fn zip_32(self, other: Self) -> [Self; 2];
    unsafe fn zip_64(self, other: Self) -> [Self; 2];
    /// Interleaves whole pieces of 16 bytes.
    unsafe fn zip_128(self, other: Self) -> [Self; 2];

    #[inline(always)]
    unsafe fn zero() -> Self {
        std::mem::zeroed()
    }

    /// Into the first half. AVX-512's own conversion would flush subnormals.
    #[inline(always)]
    unsafe fn f32_to_bf16(self) -> Self {
        let odd = self.right_32(16).and(Self::splat_32(1));
        let nearest = self.add_i32(Self::splat_32(0x7FFF)).add_i32(odd);
        self.unless_nan_f32(nearest, self.or(Self::splat_32(0x40_0000))).high_halves()
    }

    /// As [`Self::load_some`], for a constant number of bytes.
    #[inline(always)]
    unsafe fn load_first(from: *const u8, bytes: usize) -> Self {
        if bytes == Self::BYTES { Self::load(from) } else { Self::load_part(from, bytes) }
    }

    /// Half or a quarter of a register.
    unsafe fn load_part(from: *const u8, bytes: usize) -> Self;

    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        from.cast::<Self>().read_unaligned()
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        to.cast::<Self>().write_unaligned(self)
    }
}

/// Defines methods whose registers may be taken as integers or as floats.
macro_rules! methods {
    ($(fn $name:ident($($register:ident),* $(; $scalar:ident: $type:ty)?) = $body:expr;)*) => {
        $(methods!(@one $name [$($register)*] [$($scalar: $type)?] $body);)*
    };
    (@one $name:ident [$this:ident $($other:ident)*] [$($scalar:ident: $type:ty)?] $body:expr) => {
        #[inline(always)]
        #[allow(clippy::useless_transmute, clippy::missing_transmute_annotations)]
        unsafe fn $name(self $(, $other: Self)* $(, $scalar: $type)?) -> Self {
            let $this = std::mem::transmute(self);
            $(let $other = std::mem::transmute($other);)*
            std::mem::transmute($body)
        }
    };
}
use methods;
