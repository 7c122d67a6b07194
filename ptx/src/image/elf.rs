//! Host programs, objects and their archives hold fatbins. A cubin may carry its PTX.

use super::{Error, fatbin, field, invalid, slice, text};
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian, ReadCache, ReadRef};
use std::io::{Read, Seek};
use std::ops::Range;

pub const MAGIC: [u8; 4] = object::elf::ELFMAG;
const MACHINE_CUDA: u64 = 190;
/// The sections with fatbins: of whole programs, and of objects built with `-rdc`.
const WHOLE: &[u8] = b".nv_fatbin";
const RELOCATABLE: &[u8] = b"__nv_relfatbin";

pub fn texts(bytes: &[u8], capability: u32) -> Result<Vec<String>, Error> {
    if is_cubin(bytes) {
        return carried_ptx(bytes);
    }
    let fatbins = all_fatbins(bytes)?;
    if fatbins.is_empty() {
        return Err(invalid("this ELF file has no CUDA code"));
    }
    fatbin::texts(bytes, &fatbins, capability)
}

/// The lowest capability that can load the PTX of every fatbin in a host ELF file, or `None` if it
/// has no PTX. Only headers are read, so the file's size does not matter.
pub fn lowest_capability(file: impl Read + Seek) -> Result<Option<u32>, Error> {
    let data = &ReadCache::new(file);
    let targets = |wanted| -> Result<Vec<_>, Error> {
        fatbins(data, wanted)?.into_iter().map(|at| fatbin::lowest_target(data, at)).collect()
    };
    // Relocatable code is linked for one target. NVIDIA's device runtime may be among it, with PTX
    // for the newest.
    let linked = targets(|name| name == RELOCATABLE)?.into_iter().flatten().min();
    Ok(targets(|name| name == WHOLE)?.into_iter().fold(linked, Option::max))
}

/// The objects of a static library that have CUDA code.
pub fn archive_members(bytes: &[u8]) -> Result<Vec<&[u8]>, Error> {
    let mut members = Vec::new();
    for member in ArchiveFile::parse(bytes).map_err(invalid)?.members() {
        let data = member.and_then(|member| member.data(bytes)).map_err(invalid)?;
        if data.starts_with(&MAGIC) && (is_cubin(data) || !all_fatbins(data)?.is_empty()) {
            members.push(data);
        }
    }
    Ok(members)
}

/// With line information, a cubin keeps the text of each of its units, with a NUL after each line.
pub fn carried_ptx(cubin: &[u8]) -> Result<Vec<String>, Error> {
    let read = |section: Range<u64>| {
        let lines = slice(cubin, section.start, section.end - section.start)?;
        Ok(text(lines.iter().map(|&byte| if byte == 0 { b'\n' } else { byte }).collect()))
    };
    sections(cubin, |name| name.starts_with(b".nv_debug_ptx_txt"))?.into_iter().map(read).collect()
}

pub fn is_cubin(bytes: &[u8]) -> bool {
    field(bytes, 18, 2) == Ok(MACHINE_CUDA)
}

/// Whether a cubin has a section of code. Only the sections' names are read.
pub fn has_code(cubin: &[u8]) -> Result<bool, Error> {
    Ok(!sections(cubin, |name| name.starts_with(b".text."))?.is_empty())
}

pub fn all_fatbins(bytes: &[u8]) -> Result<Vec<Range<u64>>, Error> {
    fatbins(bytes, |section| [WHOLE, RELOCATABLE].contains(&section))
}

fn fatbins<'a>(
    data: impl ReadRef<'a>,
    wanted: fn(&[u8]) -> bool,
) -> Result<Vec<Range<u64>>, Error> {
    let mut fatbins = Vec::new();
    for mut rest in sections(data, wanted)? {
        while !rest.is_empty() {
            let next = slice(data, rest.start, (rest.end - rest.start).min(16))?;
            match next.iter().take_while(|&&byte| byte == 0).count() {
                0 => {
                    let fatbin = fatbin::extent(data, rest.start)?;
                    rest.start = fatbin.end;
                    fatbins.push(fatbin);
                }
                padding => rest.start += padding as u64,
            }
        }
    }
    Ok(fatbins)
}

/// Where the sections with these names lie. Symbol tables, which can be large, are not read.
fn sections<'a>(
    data: impl ReadRef<'a>,
    wanted: fn(&[u8]) -> bool,
) -> Result<Vec<Range<u64>>, Error> {
    let header = object::elf::FileHeader64::<LittleEndian>::parse(data).map_err(invalid)?;
    let all = header.section_headers(LittleEndian, data).map_err(invalid)?;
    let table = header.shstrndx(LittleEndian, data).ok().and_then(|it| all.get(it as usize));
    let Some(table) = table else { return Ok(Vec::new()) };
    let names = table.data(LittleEndian, data).map_err(invalid)?;
    let place = |section: &object::elf::SectionHeader64<_>| {
        let name = names.get(section.sh_name(LittleEndian) as usize..)?;
        let (start, size) = section.file_range(LittleEndian)?;
        wanted(name.split(|&byte| byte == 0).next()?).then(|| start..start.saturating_add(size))
    };
    let found: Vec<Range<u64>> = all.iter().filter_map(place).collect();
    // Sections that overlap could make a small file yield any amount of text.
    let total = found.iter().fold(0, |total: u64, it| total.saturating_add(it.end - it.start));
    if total > data.len().unwrap_or(0) {
        return Err(invalid("its sections are larger than the file"));
    }
    Ok(found)
}
