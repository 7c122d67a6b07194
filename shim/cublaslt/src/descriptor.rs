//! Descriptors are plain bytes, since a program may own their memory and copy it: a header, then
//! the attributes without gaps.

use anywarp_abi::cublas::cublasLtMatmulAlgo_t;
use anywarp_common::entry::give;
use anywarp_common::{Out, fail};
use anywarp_core::lock;
use anywarp_cublas_common::Result;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ops::Range;
use std::ptr::copy;
use std::sync::Mutex;

/// # Safety
/// The type has no padding, and any bytes are a value of it.
pub unsafe trait Attributes: Copy {
    /// For messages.
    const NAME: &str;
    /// Tells the kinds of descriptor from each other, and from memory that is none.
    const TAG: u32;
    /// The size of the opaque structure in the headers, and the least that it has had.
    const BYTES: usize;
    const FEWEST_BYTES: usize;
    const DEFAULT: Self;

    /// An attribute's name and its bytes.
    fn find(attribute: c_int) -> Option<(&'static str, Range<usize>)>;
}

/// Defines [`Attributes`] from a table: each one's constant, field, type and default.
macro_rules! attributes {
    ($(
        $(#[$meta:meta])* $type:ident($name:literal, $tag:literal, $fewest:literal..=$bytes:literal) {
            $($number:tt $field:ident: $kind:ty = $default:expr,)*
        }
    )*) => {$(
        $(#[$meta])*
        #[repr(C, packed)]
        #[derive(Clone, Copy)]
        pub struct $type {
            $(pub $field: $kind,)*
        }

        const _: () = assert!(size_of::<$crate::descriptor::Stored<$type>>() <= $bytes);

        // SAFETY: it is packed, and made of numbers.
        unsafe impl $crate::descriptor::Attributes for $type {
            const NAME: &str = $name;
            const TAG: u32 = u32::from_le_bytes(*$tag);
            const BYTES: usize = $bytes;
            const FEWEST_BYTES: usize = $fewest;
            const DEFAULT: Self = Self { $($field: $default,)* };

            fn find(attribute: std::ffi::c_int) -> Option<(&'static str, std::ops::Range<usize>)> {
                let (name, start, bytes) = match attribute {
                    $($number => (stringify!($field), std::mem::offset_of!(Self, $field), size_of::<$kind>()),)*
                    _ => return None,
                };
                Some((name, start..start + bytes))
            }
        }
    )*};
}
pub(crate) use attributes;

#[repr(C, packed)]
#[derive(Clone, Copy)]
struct Header {
    tag: u32,
    /// The bytes of attributes that follow. Older headers leave no room for the newest.
    room: u32,
}

#[repr(C, packed)]
pub struct Stored<T>(Header, T);

/// A program's pointer to a descriptor: null, or valid for its opaque structure. Only C code and
/// this module make one.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Descriptor<T>(*mut Stored<T>);

/// An algorithm as part of another structure.
pub fn opaque<T: Attributes>(value: T) -> Result<cublasLtMatmulAlgo_t> {
    let mut opaque = cublasLtMatmulAlgo_t::default();
    Descriptor((&raw mut opaque).cast()).initialise(size_of_val(&opaque), value)?;
    Ok(opaque)
}

/// The memory of those that the library made, by address.
static CREATED: Mutex<BTreeMap<usize, Vec<u64>>> = Mutex::new(BTreeMap::new());

pub fn create<T: Attributes>(out: Out<Descriptor<T>>, value: T) -> Result<()> {
    let mut memory = vec![0; T::BYTES / size_of::<u64>()];
    let descriptor = Descriptor(memory.as_mut_ptr().cast());
    descriptor.initialise(T::BYTES, value)?;
    give(out, descriptor)?;
    lock(&CREATED).insert(descriptor.0 as usize, memory);
    Ok(())
}

impl<T: Attributes> Descriptor<T> {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    fn attributes(self) -> *mut u8 {
        self.0.cast::<u8>().wrapping_add(size_of::<Header>())
    }

    fn room(self) -> Result<usize> {
        // SAFETY: it is null or valid, and a header needs no alignment.
        match unsafe { self.0.cast::<Header>().as_ref() } {
            None => fail!(INVALID_VALUE, "the {} is null", T::NAME),
            Some(header) if header.tag == T::TAG => Ok(size_of::<T>().min(header.room as usize)),
            Some(_) => fail!(INVALID_VALUE, "{:p} is not an initialised {}", self.0, T::NAME),
        }
    }

    /// `bytes` is the size of the program's opaque structure.
    pub fn initialise(self, bytes: usize, value: T) -> Result<()> {
        if self.is_null() {
            fail!(INVALID_VALUE, "the {} is null", T::NAME);
        }
        if bytes < T::FEWEST_BYTES {
            fail!(ALLOC_FAILED, "a {} needs {} bytes, not {bytes}", T::NAME, T::FEWEST_BYTES);
        }
        let bytes = bytes.min(size_of::<Stored<T>>());
        let room = (bytes - size_of::<Header>()) as u32;
        let stored = Stored(Header { tag: T::TAG, room }, value);
        // SAFETY: both have that many bytes.
        unsafe { copy((&raw const stored).cast::<u8>(), self.0.cast(), bytes) };
        Ok(())
    }

    /// As with `free`, null is no mistake.
    pub fn destroy(self) -> Result<()> {
        if !self.is_null() && lock(&CREATED).remove(&(self.0 as usize)).is_none() {
            fail!(INVALID_VALUE, "{:p} is not a {} that the library created", self.0, T::NAME);
        }
        Ok(())
    }

    pub fn read(self) -> Result<T> {
        let mut value = T::DEFAULT;
        // SAFETY: both have the room, and any bytes are a value.
        unsafe { copy(self.attributes(), (&raw mut value).cast(), self.room()?) };
        Ok(value)
    }

    fn locate(self, attribute: c_int) -> Result<(&'static str, *mut u8, usize)> {
        let room = self.room()?;
        match T::find(attribute).filter(|(_, bytes)| bytes.end <= room) {
            Some((name, bytes)) => {
                Ok((name, self.attributes().wrapping_add(bytes.start), bytes.len()))
            }
            None => fail!(INVALID_VALUE, "{attribute} is not an attribute of a {}", T::NAME),
        }
    }

    pub fn set(self, attribute: c_int, from: Buffer) -> Result<()> {
        let (name, place, bytes) = self.locate(attribute)?;
        from.check(name, bytes)?;
        // SAFETY: both have that many bytes.
        unsafe { copy(from.start, place, bytes) };
        Ok(())
    }

    pub fn get(self, attribute: c_int, to: Buffer, written: Out<usize>) -> Result<()> {
        let (name, place, bytes) = self.locate(attribute)?;
        // SAFETY: the descriptor has these bytes.
        let value = unsafe { std::slice::from_raw_parts(place, bytes) }.to_vec();
        to.fill(name, &value, written)
    }
}

/// A program's memory for the value of an attribute.
pub struct Buffer {
    start: *mut u8,
    bytes: usize,
}

impl Buffer {
    /// # Safety
    /// `start` is null, or valid for `bytes` while the buffer lives.
    pub unsafe fn new(start: *mut u8, bytes: usize) -> Self {
        Self { start, bytes }
    }

    fn check(&self, name: &str, bytes: usize) -> Result<()> {
        if self.start.is_null() {
            fail!(INVALID_VALUE, "the buffer for {name} is null");
        }
        if self.bytes != bytes {
            fail!(INVALID_VALUE, "{name} has {bytes} bytes, not {}", self.bytes);
        }
        Ok(())
    }

    /// An empty buffer asks for the size alone.
    pub fn fill(self, name: &str, value: &[u8], written: Out<usize>) -> Result<()> {
        if self.bytes == 0 {
            return give(written, value.len());
        }
        self.check(name, value.len())?;
        // SAFETY: both have that many bytes.
        unsafe { copy(value.as_ptr(), self.start, value.len()) };
        written.map(|written| written.write(value.len()));
        Ok(())
    }
}
