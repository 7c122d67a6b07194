//! A fatbin holds one source file's code for several targets, as PTX or as cubins.

use super::{DEFAULT_CAPABILITY, Error, elf, field, invalid, room_for, slice, text};
use miniz_oxide::inflate::decompress_to_vec_zlib_with_limit;
use object::ReadRef;
use std::io::Read;
use std::ops::Range;

pub const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
const KIND_PTX: u64 = 1;
const KIND_CUBIN: u64 = 2;
const FLAG_ZLIB: u64 = 0x1000;
const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
/// The target has the suffix `a` or `f`.
const FLAGS_SPECIFIC: u64 = 0x30_0000;
/// No LZ4 block expands further.
const LZ4_RATIO: u64 = 255;

/// The whole size of the fatbin that starts with `header`, or `None` if it is not one.
pub fn fatbin_size(header: &[u8; 16]) -> Option<usize> {
    let header_size = field(&header[..], 6, 2).ok()?;
    if !header.starts_with(&MAGIC) || header_size < 16 {
        return None;
    }
    let size = header_size.checked_add(field(&header[..], 8, 8).ok()?)?;
    isize::try_from(size).ok().map(isize::unsigned_abs)
}

/// The targets (80 for `compute_80`) for which a fatbin has PTX. Nothing is decompressed.
pub fn ptx_targets(fatbin: &[u8]) -> Result<Vec<u32>, Error> {
    targets(fatbin, extent(fatbin, 0)?).map(|[ptx, _]| ptx)
}

/// Those of its PTX, and those of its cubins.
pub fn targets(bytes: &[u8], fatbin: Range<u64>) -> Result<[Vec<u32>; 2], Error> {
    let entries = entries(bytes, fatbin)?;
    Ok([KIND_PTX, KIND_CUBIN]
        .map(|kind| entries.iter().filter(|it| it.kind == kind).map(|it| it.target).collect()))
}

/// For a fatbin without PTX entries: whether its first cubin has code, and does not carry its PTX.
pub fn has_kernel_only_as_machine_code(bytes: &[u8], fatbin: Range<u64>) -> Result<bool, Error> {
    let entries = entries(bytes, fatbin)?;
    let Some(entry) = entries.iter().find(|it| it.kind == KIND_CUBIN) else { return Ok(false) };
    let cubin = entry.contents(bytes)?;
    Ok(elf::has_code(&cubin)? && elf::carried_ptx(&cubin)?.is_empty())
}

/// The lowest capability that can load the fatbin's PTX. PTX for one architecture alone, like
/// `compute_90a`, does not count: programs use it only where they find that architecture.
///
/// Host code takes a cubin for its device to mean that code of that generation runs. So where the
/// default capability has a cubin and only PTX of earlier generations, later PTX is preferred.
pub fn lowest_target<'a>(data: impl ReadRef<'a>, fatbin: Range<u64>) -> Result<Option<u32>, Error> {
    let entries = entries(data, fatbin)?;
    let portable = |kind| {
        let fits = move |it: &&Entry| it.kind == kind && it.flags & FLAGS_SPECIFIC == 0;
        entries.iter().filter(fits).map(|it| it.target)
    };
    let generation = DEFAULT_CAPABILITY / 10 * 10..=DEFAULT_CAPABILITY;
    let has_cubin = portable(KIND_CUBIN).any(|target| generation.contains(&target));
    let recent = portable(KIND_PTX).filter(|target| has_cubin && target >= generation.start());
    Ok(recent.min().or(portable(KIND_PTX).min()))
}

/// Where the fatbin that begins at `start` lies.
pub fn extent<'a>(data: impl ReadRef<'a>, start: u64) -> Result<Range<u64>, Error> {
    let size = slice(data, start, 16).ok().and_then(<[u8]>::first_chunk).and_then(fatbin_size);
    let end = start + size.ok_or_else(|| invalid("a fatbin's header is damaged"))? as u64;
    slice(data, end - 1, 1).map(|_| start..end)
}

/// The best PTX entry of each fatbin. If none has any, what their best cubins carry.
pub fn texts(bytes: &[u8], fatbins: &[Range<u64>], capability: u32) -> Result<Vec<String>, Error> {
    let fatbins = fatbins.iter().map(|fatbin| entries(bytes, fatbin.clone()));
    let fatbins = fatbins.collect::<Result<Vec<_>, _>>()?;
    let best = |kind| {
        let distance = |it: &&Entry| (it.target > capability, it.target.abs_diff(capability));
        fatbins.iter().filter_map(move |all| {
            all.iter().filter(|entry| entry.kind == kind).min_by_key(distance)
        })
    };
    if best(KIND_PTX).next().is_some() {
        return best(KIND_PTX).map(|entry| entry.ptx(bytes)).collect();
    }
    let carried = |entry: &Entry| elf::carried_ptx(&entry.contents(bytes).ok()?).ok();
    Ok(best(KIND_CUBIN).filter_map(carried).flatten().collect())
}

struct Entry<'a> {
    kind: u64,
    target: u32,
    flags: u64,
    header: &'a [u8],
    payload: Range<u64>,
}

/// Reads the headers alone.
fn entries<'a>(data: impl ReadRef<'a>, fatbin: Range<u64>) -> Result<Vec<Entry<'a>>, Error> {
    let mut entries = Vec::new();
    let mut offset = fatbin.start + field(data, fatbin.start + 6, 2)?;
    while offset < fatbin.end {
        let header = slice(data, offset, field(data, offset + 4, 4)?)?;
        let start = offset + header.len() as u64;
        offset = start.saturating_add(field(header, 8, 8)?);
        if offset > fatbin.end {
            return Err(invalid("it is cut short"));
        }
        let (kind, target) = (field(header, 0, 2)?, field(header, 28, 4)? as u32);
        let flags = field(header, 40, 8)?;
        entries.push(Entry { kind, target, flags, header, payload: start..offset });
    }
    Ok(entries)
}

impl Entry<'_> {
    fn unknown_packing(&self) -> Error {
        let (target, flags) = (self.target, self.flags);
        invalid(format!(
            "its code for compute_{target} is packed in an unknown way (flags {flags:#x}): \
             anywarp reads zlib, LZ4 and zstd, and nvcc's `--no-compress` turns packing off"
        ))
    }

    /// What is not PTX stops here, since the parser's errors would quote it.
    fn ptx(&self, bytes: &[u8]) -> Result<String, Error> {
        let text = text(self.contents(bytes)?);
        if text.contains(".version") { Ok(text) } else { Err(self.unknown_packing()) }
    }

    fn contents(&self, bytes: &[u8]) -> Result<Vec<u8>, Error> {
        let payload = slice(bytes, self.payload.start, self.payload.end - self.payload.start)?;
        if self.flags & (FLAG_ZLIB | FLAG_LZ4 | FLAG_ZSTD) == 0 {
            let [packed, size] =
                [(16, 4), (56, 8)].map(|(at, n)| field(self.header, at, n).unwrap_or(0));
            if packed != 0 && size != 0 && packed != size {
                return Err(self.unknown_packing());
            }
            let mut bytes = room_for(payload.len() as u64)?;
            bytes.extend(payload);
            return Ok(bytes);
        }
        let packed = slice(payload, 0, field(self.header, 16, 4)?)?;
        let size = field(self.header, 56, 8)?;
        let mut bytes = room_for(size)?;
        let damaged = |cause: String| invalid(format!("its compressed PTX is damaged: {cause}"));
        if self.flags & FLAG_ZSTD != 0 {
            unzstd(packed, size, &mut bytes).map_err(|error| damaged(error.to_string()))?;
        } else if self.flags & FLAG_ZLIB != 0 {
            let unpacked = decompress_to_vec_zlib_with_limit(packed, size as usize);
            bytes = unpacked.map_err(|error| damaged(error.to_string()))?;
        } else if size <= LZ4_RATIO * packed.len() as u64 {
            bytes.resize(size as usize, 0);
            let length = lz4_flex::block::decompress_into(packed, &mut bytes);
            bytes.truncate(length.map_err(|error| damaged(error.to_string()))?);
        }
        if bytes.len() as u64 != size {
            return Err(damaged(format!("it is not the {size} bytes that its header says")));
        }
        Ok(bytes)
    }
}

fn unzstd(packed: &[u8], size: u64, bytes: &mut Vec<u8>) -> std::io::Result<usize> {
    zstd::Decoder::with_buffer(packed)?.single_frame().take(size + 1).read_to_end(bytes)
}
