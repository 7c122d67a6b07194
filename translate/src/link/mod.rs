//! A linker for the one self-contained, position-independent object that a kernel compiles to.

mod code_object;
mod routines;

pub use code_object::{code_object, scratch_bytes};
pub use routines::{Routine, routines};

use anywarp_contract::CompileError;
use object::read::elf::{ElfFile64, ElfSection64, SectionHeader};
use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, Relocation, RelocationFlags,
    RelocationTarget, SectionIndex, elf,
};
use std::fmt::Display;
use std::ops::Range;

type File<'data> = ElfFile64<'data, LittleEndian>;
type Section<'data, 'file> = ElfSection64<'data, 'file, LittleEndian>;

/// Links an x86-64 object. Returns its constants and code, and the offset of `entry` in them.
pub fn cpu_image(object: &[u8], entry: &str) -> Result<(Vec<u8>, u32), CompileError> {
    const CACHE_LINE: usize = 64;
    let file = File::parse(object).map_err(bug)?;
    let image = Image::link(&file, CACHE_LINE)?;
    let symbol = file.symbol_by_name(entry).ok_or_else(|| bug(format!("no symbol {entry}")))?;
    let offset = u32::try_from(image.address(&symbol)?).map_err(bug)?;
    Ok((image.bytes, offset))
}

fn bug(cause: impl Display) -> CompileError {
    CompileError::Bug(format!("cannot link: {cause}"))
}

/// Constants, then code, with every reference resolved. It works at any page boundary.
#[derive(Default)]
struct Image {
    bytes: Vec<u8>,
    constants: Range<usize>,
    code: Range<usize>,
    /// Where each section of the object went.
    starts: Vec<(SectionIndex, usize)>,
}

impl Image {
    fn link(file: &File, code_alignment: usize) -> Result<Self, CompileError> {
        let (mut constants, mut code) = (Vec::new(), Vec::new());
        for section in file.sections() {
            let (header, name) = (section.elf_section_header(), section.name().map_err(bug)?);
            let has = |flag: u32| header.sh_flags(LittleEndian) & u64::from(flag) != 0;
            let is_note = header.sh_type(LittleEndian) == elf::SHT_NOTE;
            if !has(elf::SHF_ALLOC) || is_note || name == ".eh_frame" || section.size() == 0 {
                continue;
            }
            if has(elf::SHF_WRITE) {
                return Err(bug(format!("section {name} is writable")));
            }
            if has(elf::SHF_EXECINSTR) { &mut code } else { &mut constants }.push(section);
        }
        let mut image = Self::default();
        image.constants = image.append(&constants, 1)?;
        image.code = image.append(&code, code_alignment)?;
        for section in constants.iter().chain(&code) {
            let start = image.start(section.index()).expect("it was just placed");
            for (offset, relocation) in section.relocations() {
                image.relocate(file, start + offset as usize, &relocation)?;
            }
        }
        Ok(image)
    }

    fn append(&mut self, sections: &[Section], align: usize) -> Result<Range<usize>, CompileError> {
        let first = self.pad(align);
        for section in sections {
            let start = self.pad(section.align() as usize);
            self.starts.push((section.index(), start));
            self.bytes.extend(section.data().map_err(bug)?);
        }
        Ok(first..self.bytes.len())
    }

    fn pad(&mut self, align: usize) -> usize {
        self.bytes.resize(self.bytes.len().next_multiple_of(align.max(1)), 0);
        self.bytes.len()
    }

    fn start(&self, section: SectionIndex) -> Option<usize> {
        self.starts.iter().find(|&&(index, _)| index == section).map(|&(_, start)| start)
    }

    fn address<'data>(&self, symbol: &impl ObjectSymbol<'data>) -> Result<usize, CompileError> {
        match symbol.section_index().and_then(|section| self.start(section)) {
            Some(start) => Ok(start + symbol.address() as usize),
            None => Err(bug(format!("undefined symbol {}", symbol.name().map_err(bug)?))),
        }
    }

    fn relocate(
        &mut self,
        file: &File,
        place: usize,
        relocation: &Relocation,
    ) -> Result<(), CompileError> {
        let (RelocationTarget::Symbol(symbol), RelocationFlags::Elf { r_type }) =
            (relocation.target(), relocation.flags())
        else {
            return Err(bug("a relocation has no symbol"));
        };
        let symbol = file.symbol_by_index(symbol).map_err(bug)?;
        let distance = self.address(&symbol)? as i64 + relocation.addend() - place as i64;
        // The part of the distance's bytes that the relocation takes. Code that links to no
        // other needs neither absolute addresses nor a global offset table.
        let part = match (file.elf_header().e_machine.get(LittleEndian), r_type) {
            (elf::EM_X86_64, elf::R_X86_64_PC32 | elf::R_X86_64_PLT32) => 0..4,
            (elf::EM_AMDGPU, code_object::R_AMDGPU_REL32_LO) => 0..4,
            (elf::EM_AMDGPU, code_object::R_AMDGPU_REL32_HI) => 4..8,
            (elf::EM_AMDGPU, code_object::R_AMDGPU_REL64) => 0..8,
            _ => {
                let name = symbol.name().map_err(bug)?;
                return Err(bug(format!("relocation {r_type} against {name} is not handled")));
            }
        };
        self.bytes[place..place + part.len()].copy_from_slice(&distance.to_le_bytes()[part]);
        Ok(())
    }
}
