//! Each target takes any bytes, and panics if a reader does. It says whether they were accepted.

pub mod seeds;

use anywarp_augment::{BUILT_IN, Selectors, checks};
use anywarp_contract::{CompiledKernel, Response};
use anywarp_ptx::ir::Program;
use anywarp_ptx::{Module, image};
use anywarp_runtime::cache::entry;
use std::io::Cursor;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]) -> bool,
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: [Target; 4] = [
    Target { name: "ptx", run: ptx, seeds: seeds::ptx },
    Target { name: "fatbin", run: fatbin, seeds: seeds::fatbins },
    Target { name: "cubin", run: cubin, seeds: seeds::cubins },
    Target { name: "cache", run: cache, seeds: seeds::entries },
];

/// All that happens to PTX in the application's process. A NUL starts another unit.
pub fn ptx(bytes: &[u8]) -> bool {
    let units = String::from_utf8_lossy(bytes).split('\0').map(String::from).collect();
    let Ok(module) =
        Module::parse_with(units, BUILT_IN).inspect_err(|error| drop(error.to_string()))
    else {
        return false;
    };
    let parses = |name: &str| match module.kernel(name) {
        Ok(mut kernel) => {
            let program = &mut kernel.program;
            assert_eq!(Program::from_bytes(&program.to_bytes()).as_ref(), Ok(&*program));
            let selectors = Selectors::find(program);
            selectors
                .build_in(&selectors.read(&vec![1; program.param_bytes() as usize], &[]), program);
            if let Some(site) = checks::insert(program).last() {
                module.source_lines(&program.functions[site.function].name, site.position);
            }
            anywarp_ptx::verify(program).expect("a valid program stays valid");
            true
        }
        Err(error) => {
            assert!(error.position().is_some(), "this names no place: {error}");
            false
        }
    };
    module.kernel_names().filter(|name| parses(name)).count() > 0
}

/// Also takes the images that anywarp's linker writes.
pub fn fatbin(bytes: &[u8]) -> bool {
    let _ = (image::ptx_targets(bytes), bytes.first_chunk().map(image::fatbin_size));
    let _ = bytes.first_chunk().map(image::linked::size);
    let _ = image::inventory(bytes);
    image::find_ptx(bytes, 86).is_ok()
}

/// Also takes host programs and their archives.
pub fn cubin(bytes: &[u8]) -> bool {
    let _ = (image::lowest_capability(Cursor::new(bytes)), image::inventory(bytes));
    image::archive_members(bytes).is_ok() | image::find_ptx(bytes, 86).is_ok()
}

/// The bytes as an entry, and as the body of one whose checksum is right.
pub fn cache(bytes: &[u8]) -> bool {
    let key = blake3::hash(b"key");
    entry::open::<Response>(&key, bytes);
    let sealed = [blake3::keyed_hash(key.as_bytes(), bytes).as_bytes(), bytes].concat();
    entry::open::<Vec<u8>>(&key, &sealed);
    let Some(response) = entry::open::<Response>(&key, &sealed) else { return false };
    assert_eq!(entry::open(&key, &entry::seal(&key, &response)).as_ref(), Some(&response));
    if let Ok(CompiledKernel::Cpu(image)) = response {
        let _ = anywarp_device::cpu::kernel::CpuKernel::load(&image);
    }
    true
}
