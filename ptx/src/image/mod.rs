//! Finds the PTX in whatever a program loads: text, a fatbin, a cubin, a host ELF file with
//! fatbins, or what anywarp's own linker wrote.

mod elf;
mod fatbin;
mod inventory;
pub mod linked;

pub use elf::{archive_members, lowest_capability};
pub use fatbin::{fatbin_size, ptx_targets};
pub use inventory::{Inventory, inventory};

use crate::limits::UNIT_BYTES;
use object::ReadRef;

/// What devices report to a program whose PTX asks for nothing else.
pub const DEFAULT_CAPABILITY: u32 = 86;

/// PTX that defines nothing.
pub const EMPTY_UNIT: &str = ".version 3.2\n.target sm_20\n.address_size 64\n";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "this binary has no PTX, and anywarp cannot run NVIDIA machine code: rebuild it with \
         `-gencode arch=compute_{capability},code=compute_{capability}` (clang: \
         `--cuda-include-ptx=all`)"
    )]
    NoPtx { capability: u32 },
    #[error("invalid CUDA image: {0}")]
    Invalid(String),
}

fn invalid(cause: impl ToString) -> Error {
    Error::Invalid(cause.to_string())
}

/// The PTX for a device of `capability` (86 for 8.6), as one text for each source file. From a
/// fatbin that is the highest target at or below the capability, else the lowest.
pub fn find_ptx(bytes: &[u8], capability: u32) -> Result<Vec<String>, Error> {
    let texts = if bytes.starts_with(&fatbin::MAGIC) {
        fatbin::texts(bytes, &[fatbin::extent(bytes, 0)?], capability)?
    } else if bytes.starts_with(&elf::MAGIC) {
        elf::texts(bytes, capability)?
    } else if bytes.starts_with(&linked::MAGIC) {
        linked::read(bytes)?
    } else {
        let mut copy = room_for(bytes.len() as u64)?;
        copy.extend(bytes);
        let text = text(copy);
        if !text.contains(".version") {
            return Err(invalid("it is not a fatbin, an ELF file or PTX (it has no `.version`)"));
        }
        vec![text]
    };
    if texts.is_empty() { Err(Error::NoPtx { capability }) } else { Ok(texts) }
}

fn slice<'a>(data: impl ReadRef<'a>, offset: u64, size: u64) -> Result<&'a [u8], Error> {
    data.read_bytes_at(offset, size).map_err(|()| invalid("it is cut short"))
}

/// An empty buffer for `size` bytes of text, and one more.
fn room_for(size: u64) -> Result<Vec<u8>, Error> {
    if size > UNIT_BYTES {
        return Err(invalid(format!(
            "its PTX has {size} bytes, and the limit is {} MiB",
            UNIT_BYTES >> 20
        )));
    }
    let mut bytes = Vec::new();
    bytes
        .try_reserve_exact(size as usize + 1)
        .map_err(|_| invalid(format!("there is no memory for its {size} bytes of PTX")))?;
    Ok(bytes)
}

/// A little-endian number.
fn field<'a>(data: impl ReadRef<'a>, offset: u64, size: u64) -> Result<u64, Error> {
    Ok(slice(data, offset, size)?.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
}

/// PTX ends at its first NUL. Bytes outside UTF-8 can only be in comments and file names.
fn text(mut bytes: Vec<u8>) -> String {
    bytes.truncate(memchr::memchr(0, &bytes).unwrap_or(bytes.len()));
    // In place, since a replacement character would take three times the room.
    String::from_utf8(bytes).unwrap_or_else(|error| {
        let mut bytes = error.into_bytes();
        bytes.iter_mut().filter(|byte| !byte.is_ascii()).for_each(|byte| *byte = b'?');
        String::from_utf8(bytes).expect("it is ASCII")
    })
}
