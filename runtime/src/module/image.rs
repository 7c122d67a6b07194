//! Finds the PTX behind a bare pointer, whose length only its contents tell.

use super::no_ptx;
use crate::{Result, driver, fail};
use anywarp_ptx::image::{self, find_ptx};
use std::ffi::CStr;
use std::slice;

const WRAPPER_MAGIC: u32 = 0x4662_43b1;
const FATBIN_MAGIC: u32 = 0xba55_ed50;
const ELF_MAGIC: u32 = u32::from_le_bytes(*b"\x7fELF");
const LINKED_MAGIC: u32 = u32::from_le_bytes(image::linked::MAGIC);

/// What nvcc's host code registers.
#[repr(C)]
struct Wrapper {
    magic: u32,
    version: u32,
    fatbin: *const u8,
    /// In version 2, from `-rdc`: the fatbins of the linked objects, ended by null.
    objects: *const *const u8,
}

/// The PTX units of a wrapper, a fatbin, a cubin, a linked image or a C string.
///
/// # Safety
/// `start` is null or points to one of those, whole.
pub unsafe fn units(start: *const u8) -> Result<Vec<String>> {
    if start.is_null() {
        fail!(InvalidValue, "the image is null");
    }
    let capability = driver::get()?.capability;
    let find = |image| find_ptx(image, capability).map_err(|error| no_ptx::explain(error, start));
    // SAFETY: the caller vouches for the image, and so for what its headers describe.
    unsafe {
        if magic(start) != Some(WRAPPER_MAGIC) {
            return find(bytes(start)?);
        }
        let wrapper = start.cast::<Wrapper>().read_unaligned();
        let (mut units, mut is_partial) = (Vec::new(), false);
        let mut object = wrapper.objects;
        while wrapper.version == 2 && !object.is_null() && !(*object).is_null() {
            match find_ptx(bytes(*object)?, capability) {
                Err(image::Error::NoPtx { .. }) => is_partial = true,
                found => units.extend(found?),
            }
            object = object.add(1);
        }
        // A lone unit would count as the whole program, and get new variables for those it imports.
        if is_partial && units.len() == 1 {
            units.push(image::EMPTY_UNIT.into());
        }
        if units.is_empty() { find(bytes(wrapper.fatbin)?) } else { Ok(units) }
    }
}

/// # Safety
/// As for [`units`], and `start` is not null.
pub unsafe fn is_wrapper(start: *const u8) -> bool {
    // SAFETY: the caller vouches for the image.
    unsafe { magic(start) == Some(WRAPPER_MAGIC) }
}

/// # Safety
/// As for [`is_wrapper`].
pub unsafe fn is_fatbin(start: *const u8) -> bool {
    // SAFETY: the caller vouches for the image.
    unsafe { matches!(magic(start), Some(WRAPPER_MAGIC | FATBIN_MAGIC)) }
}

/// No magic number has a zero byte, so this never reads past a short string.
unsafe fn magic(start: *const u8) -> Option<u32> {
    // SAFETY: there are four bytes, or a NUL before that.
    unsafe { (libc::strnlen(start.cast(), 4) == 4).then(|| start.cast::<u32>().read_unaligned()) }
}

unsafe fn bytes<'a>(start: *const u8) -> Result<&'a [u8]> {
    if start.is_null() {
        fail!(InvalidImage, "the fatbin wrapper holds no fatbin");
    }
    // SAFETY: the caller vouches for the image, and so for what its headers describe.
    unsafe {
        let length = match magic(start) {
            Some(FATBIN_MAGIC) => image::fatbin_size(&*start.cast()),
            Some(LINKED_MAGIC) => image::linked::size(&*start.cast()),
            Some(ELF_MAGIC) => elf_size(start.cast::<libc::Elf64_Ehdr>().read_unaligned()),
            _ => Some(CStr::from_ptr(start.cast()).count_bytes()),
        };
        match length.filter(|&length| crate::memory::is_mapped(start as u64, length)) {
            Some(length) => Ok(slice::from_raw_parts(start, length)),
            None => fail!(InvalidImage, "invalid CUDA image: its header is damaged"),
        }
    }
}

/// A cubin ends with its tables of sections and segments.
fn elf_size(header: libc::Elf64_Ehdr) -> Option<usize> {
    let end = |offset: u64, count: u16, size: u16| {
        usize::try_from(offset).ok()?.checked_add(usize::from(count) * usize::from(size))
    };
    let sections = end(header.e_shoff, header.e_shnum, header.e_shentsize)?;
    Some(sections.max(end(header.e_phoff, header.e_phnum, header.e_phentsize)?))
}
