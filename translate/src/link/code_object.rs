//! AMDGPU code objects: shared ELF files, as the HSA loader wants them.

use super::{File, Image, bug};
use anywarp_contract::CompileError;
use object::write::StringId;
use object::write::elf::{FileHeader, ProgramHeader, SectionHeader, SectionIndex, Sym, Writer};
use object::{Endianness, LittleEndian, Object, ObjectSection, ObjectSymbol, SymbolKind, elf};
use std::ops::Range;

pub const R_AMDGPU_REL64: u32 = 5;
pub const R_AMDGPU_REL32_LO: u32 = 10;
pub const R_AMDGPU_REL32_HI: u32 = 11;

const PAGE: usize = 4096;

/// What each work-item of the object's `kernel` needs, by its descriptor.
pub fn scratch_bytes(object: &[u8], kernel: &str) -> Result<u32, CompileError> {
    const PRIVATE_SEGMENT_FIXED_SIZE: u64 = 4;
    let file = File::parse(object).map_err(bug)?;
    let read = || {
        let descriptor = file.symbol_by_name(&format!("{kernel}.kd"))?;
        let section = file.section_by_index(descriptor.section_index()?).ok()?;
        let field =
            section.data_range(descriptor.address() + PRIVATE_SEGMENT_FIXED_SIZE, 4).ok()??;
        Some(u32::from_le_bytes(field.try_into().ok()?))
    };
    read().ok_or_else(|| bug("the object has no kernel descriptor"))
}

/// Links an AMDGPU object. Everything that is loaded has its file offset as its address.
pub fn code_object(object: &[u8]) -> Result<Vec<u8>, CompileError> {
    let file = File::parse(object).map_err(bug)?;
    let image = Image::link(&file, PAGE)?;
    let note = file.section_by_name(".note").ok_or_else(|| bug("the object has no metadata"))?;
    let note = note.data().map_err(bug)?;
    let mut bytes = Vec::new();
    let mut writer = Writer::new(Endianness::Little, true, &mut bytes);

    writer.reserve_null_section_index();
    let note_name = writer.add_section_name(b".note");
    writer.reserve_section_index();
    writer.reserve_dynsym_section_index();
    writer.reserve_hash_section_index();
    writer.reserve_dynstr_section_index();
    let constants = (writer.add_section_name(b".rodata"), writer.reserve_section_index());
    let code = (writer.add_section_name(b".text"), writer.reserve_section_index());
    writer.reserve_dynamic_section_index();
    writer.reserve_symtab_section_index();
    writer.reserve_strtab_section_index();
    writer.reserve_shstrtab_section_index();
    let symbols = reserve_symbols(&mut writer, &file, &image, [constants.1, code.1])?;
    let exports: Vec<&Symbol> =
        symbols.iter().filter(|symbol| symbol.exported_as.is_some()).collect();
    let hash_chains = writer.dynamic_symbol_count();

    writer.reserve_file_header();
    writer.reserve_program_headers(5);
    let note_at = writer.reserve(note.len(), 4);
    let dynsym_at = writer.reserve_dynsym();
    let hash_at = writer.reserve_hash(1, hash_chains);
    let dynstr_at = writer.reserve_dynstr();
    let image_at = writer.reserve(image.bytes.len(), PAGE);
    let dynamic_entries = [
        (elf::DT_SYMTAB, dynsym_at),
        (elf::DT_SYMENT, size_of::<elf::Sym64<LittleEndian>>()),
        (elf::DT_STRTAB, dynstr_at),
        (elf::DT_STRSZ, writer.dynstr_len()),
        (elf::DT_HASH, hash_at),
        (elf::DT_NULL, 0),
    ];
    writer.reserve(0, PAGE);
    let dynamic = writer.reserve_dynamic(dynamic_entries.len())..writer.reserved_len();
    writer.reserve_symtab();
    writer.reserve_strtab();
    writer.reserve_shstrtab();
    writer.reserve_section_headers();
    let placed = |range: &Range<usize>| image_at + range.start..image_at + range.end;
    let note_range = note_at..note_at + note.len();

    writer.write_file_header(&shared_header(&file)).map_err(bug)?;
    writer.write_align_program_headers();
    for header in [
        segment(elf::PT_LOAD, elf::PF_R, 0..placed(&image.constants).end, PAGE),
        segment(elf::PT_LOAD, elf::PF_R | elf::PF_X, placed(&image.code), PAGE),
        segment(elf::PT_LOAD, elf::PF_R | elf::PF_W, dynamic.clone(), PAGE),
        segment(elf::PT_DYNAMIC, elf::PF_R | elf::PF_W, dynamic.clone(), 8),
        segment(elf::PT_NOTE, elf::PF_R, note_range.clone(), 4),
    ] {
        writer.write_program_header(&header);
    }
    writer.pad_until(note_at);
    writer.write(note);
    writer.write_null_dynamic_symbol();
    for symbol in &exports {
        writer.write_dynamic_symbol(&Sym { name: symbol.exported_as, ..symbol.at(image_at) });
    }
    // With one bucket, every hash is as good as any other.
    writer.write_hash(1, hash_chains, |index| (index != 0).then_some(0));
    writer.write_dynstr();
    writer.pad_until(image_at);
    writer.write(&image.bytes);
    writer.pad_until(dynamic.start);
    for (tag, value) in dynamic_entries {
        writer.write_dynamic(tag, value as u64);
    }
    writer.write_null_symbol();
    for symbol in &symbols {
        writer.write_symbol(&symbol.at(image_at));
    }
    writer.write_strtab();
    writer.write_shstrtab();

    writer.write_null_section_header();
    writer.write_section_header(&section(note_name, elf::SHT_NOTE, 0, note_range, 4));
    writer.write_dynsym_section_header(dynsym_at as u64, 1);
    writer.write_hash_section_header(hash_at as u64);
    writer.write_dynstr_section_header(dynstr_at as u64);
    for (name, flags, range) in
        [(constants.0, 0, &image.constants), (code.0, elf::SHF_EXECINSTR, &image.code)]
    {
        writer.write_section_header(&section(name, elf::SHT_PROGBITS, flags, placed(range), 256));
    }
    writer.write_dynamic_section_header(dynamic.start as u64);
    writer.write_symtab_section_header((1 + symbols.len() - exports.len()) as u32);
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    Ok(bytes)
}

struct Symbol {
    /// Its value is an offset in the image.
    entry: Sym,
    exported_as: Option<StringId>,
}

impl Symbol {
    fn at(&self, image_at: usize) -> Sym {
        Sym { st_value: self.entry.st_value + image_at as u64, ..self.entry.clone() }
    }
}

/// The object's functions and data, which keep their order: local ones come first.
fn reserve_symbols<'data>(
    writer: &mut Writer<'data>,
    file: &File<'data>,
    image: &Image,
    [constants, code]: [SectionIndex; 2],
) -> Result<Vec<Symbol>, CompileError> {
    writer.reserve_null_symbol_index();
    writer.reserve_null_dynamic_symbol_index();
    let mut symbols = Vec::new();
    for symbol in file.symbols() {
        let section = match symbol.kind() {
            SymbolKind::Text => code,
            SymbolKind::Data => constants,
            _ => continue,
        };
        let name = symbol.name_bytes().map_err(bug)?;
        writer.reserve_symbol_index(Some(section));
        let exported_as = symbol.is_global().then(|| {
            writer.reserve_dynamic_symbol_index();
            writer.add_dynamic_string(name)
        });
        let entry = Sym {
            name: Some(writer.add_string(name)),
            section: Some(section),
            st_info: symbol.elf_symbol().st_info,
            st_other: symbol.elf_symbol().st_other,
            st_shndx: 0,
            st_value: image.address(&symbol)? as u64,
            st_size: symbol.size(),
        };
        symbols.push(Symbol { entry, exported_as });
    }
    Ok(symbols)
}

fn shared_header(file: &File) -> FileHeader {
    let header = file.elf_header();
    FileHeader {
        os_abi: header.e_ident.os_abi,
        abi_version: header.e_ident.abi_version,
        e_type: elf::ET_DYN,
        e_machine: header.e_machine.get(LittleEndian),
        e_entry: 0,
        e_flags: header.e_flags.get(LittleEndian),
    }
}

fn segment(kind: u32, flags: u32, range: Range<usize>, align: usize) -> ProgramHeader {
    let (start, size) = (range.start as u64, range.len() as u64);
    ProgramHeader {
        p_type: kind,
        p_flags: flags,
        p_offset: start,
        p_vaddr: start,
        p_paddr: start,
        p_filesz: size,
        p_memsz: size,
        p_align: align as u64,
    }
}

/// The header of a section that is loaded.
fn section(
    name: StringId,
    kind: u32,
    flags: u32,
    range: Range<usize>,
    align: u64,
) -> SectionHeader {
    SectionHeader {
        name: Some(name),
        sh_type: kind,
        sh_flags: (elf::SHF_ALLOC | flags).into(),
        sh_addr: range.start as u64,
        sh_offset: range.start as u64,
        sh_size: range.len() as u64,
        sh_link: 0,
        sh_info: 0,
        sh_addralign: align,
        sh_entsize: 0,
    }
}
