//! Runs LLVM's disassembler. It is a child process because LLVM exits on errors, and because the
//! HIP runtime brings an LLVM of its own into this one.

use std::error::Error;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use object::write::{Object, StandardSection};
use object::{Architecture, BinaryFormat, Endianness, elf};

use crate::descriptor::Target;
use crate::fault::{Result, fault};
use crate::{FaultKind, Generation};

const PROGRAM: &str = "llvm-objdump-22";

pub struct Line<'a> {
    pub text: &'a str,
    /// The index of the instruction's first word.
    pub word: usize,
    pub words: usize,
}

static KEPT_LISTINGS: OnceLock<PathBuf> = OnceLock::new();

/// Shares listings with other processes, since starting the disassembler outlasts a small kernel.
pub fn keep_listings_in(folder: PathBuf) {
    KEPT_LISTINGS.get_or_init(|| folder);
}

pub fn run(words: &[u32], target: &Target) -> Result<String> {
    recall_or_list(words, target).or_else(|error| {
        fault(FaultKind::Host, format!("{PROGRAM}, of the package llvm-22, failed: {error}"))
    })
}

fn recall_or_list(words: &[u32], target: &Target) -> std::result::Result<String, Box<dyn Error>> {
    let Some(folder) = KEPT_LISTINGS.get() else { return list(words, target) };
    // This file's text stands for the disassembler's options.
    let key = (words, target.arch, target.lanes, include_str!("disassemble.rs"));
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(key);
    let path = folder.join(format!("{hash:016x}"));
    if let Ok(listing) = std::fs::read_to_string(&path) {
        return Ok(listing);
    }
    let listing = list(words, target)?;
    std::fs::create_dir_all(folder)?;
    let partial = tempfile::NamedTempFile::new_in(folder)?;
    std::fs::write(&partial, &listing)?;
    partial.persist(path)?;
    Ok(listing)
}

fn list(words: &[u32], target: &Target) -> std::result::Result<String, Box<dyn Error>> {
    // `object` cannot write for this machine, so the header is changed afterwards.
    let mut object = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    let text = object.section_id(StandardSection::Text);
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    object.append_section_data(text, &bytes, 4);
    let mut image = object.write()?;
    let machine = std::mem::offset_of!(elf::FileHeader64<Endianness>, e_machine);
    image[machine..][..2].copy_from_slice(&elf::EM_AMDGPU.to_le_bytes());
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, image)?;

    let mut command = Command::new(PROGRAM);
    command.args(["--disassemble", "--disassemble-zeroes", "--triple=amdgcn-amd-amdhsa"]);
    command.arg(format!("--mcpu={}", target.arch.name()));
    command.arg(format!("--mattr=+wavefrontsize{}", target.lanes));
    if target.arch.generation() >= Generation::Gfx11 {
        command.arg("--mattr=+real-true16");
    }
    command.env_remove("LD_PRELOAD").env_remove("LD_LIBRARY_PATH");
    let output = command.arg(file.path()).stdin(Stdio::null()).output()?;
    if !output.status.success() {
        let errors = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{}: {}", output.status, errors.lines().next().unwrap_or("")).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// The instructions of a listing, whose lines read `text // offset: words`.
pub fn lines(listing: &str) -> impl Iterator<Item = Line<'_>> {
    listing.lines().filter_map(|line| {
        let (text, comment) = line.strip_prefix('\t')?.split_once("//")?;
        let (offset, encoding) = comment.split_once(':')?;
        let is_word = |word: &&str| word.len() == 8 && u32::from_str_radix(word, 16).is_ok();
        Some(Line {
            text: text.trim(),
            word: usize::from_str_radix(offset.trim(), 16).ok()? / 4,
            words: encoding.split_whitespace().take_while(is_word).count().max(1),
        })
    })
}
