//! Finds the compiler's executable, and tells its builds apart.

use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache, elf};
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// `bin/anywarp` of the prefix that has this code in `lib`, or in `lib/anywarp` as pip installs it.
pub fn executable() -> PathBuf {
    let library = anywarp_device::own_file();
    let depth = if library.with_file_name("").ends_with("lib/anywarp") { 3 } else { 2 };
    library.ancestors().nth(depth).unwrap_or(Path::new("/")).join("bin/anywarp")
}

/// The file's GNU build id, or else its size and time.
pub fn identity(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    Ok(build_id(&ReadCache::new(file)).unwrap_or_else(|| {
        format!("{} {}.{}", metadata.len(), metadata.mtime(), metadata.mtime_nsec()).into_bytes()
    }))
}

fn build_id(file: &ReadCache<File>) -> Option<Vec<u8>> {
    let header = elf::FileHeader64::<LittleEndian>::parse(file).ok()?;
    let segments = header.program_headers(LittleEndian, file).ok()?;
    let mut notes = segments.iter().filter_map(|it| it.notes(LittleEndian, file).ok()?).flatten();
    notes.find_map(|note| {
        let note = note.ok()?;
        (note.name() == elf::ELF_NOTE_GNU && note.n_type(LittleEndian) == elf::NT_GNU_BUILD_ID)
            .then(|| note.desc().to_vec())
    })
}
