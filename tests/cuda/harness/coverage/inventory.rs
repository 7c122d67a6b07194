//! What is implemented, as the built libraries and the PTX parser say.

use crate::{elf, run};
use anyhow::{Context, Result};
use object::{Object, ObjectSection, ObjectSymbol};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

pub const DEVICES: [&str; 3] = ["CPU", "AMD", "Intel"];

/// The driver functions that need something of the device, and where they work. The calls that
/// the suite logs must bear this out.
const DEVICE_DEPENDENT: [(&str, [bool; 3]); 4] = [
    ("cuLaunchCooperativeKernel", [true, true, false]),
    (
        "cuIpcGetMemHandle cuIpcOpenMemHandle cuIpcCloseMemHandle cuMemPoolExportPointer \
         cuMemPoolImportPointer cuMemPoolExportToShareableHandle cuMemPoolImportFromShareableHandle",
        [true, true, false],
    ),
    ("cuCtxDisablePeerAccess cuCtxEnablePeerAccess", [false, true, false]),
    (
        "cuMemAddressFree cuMemAddressReserve cuMemCreate cuMemExportToShareableHandle \
         cuMemGetAccess cuMemGetAllocationGranularity cuMemGetAllocationPropertiesFromHandle \
         cuMemImportFromShareableHandle cuMemMap cuMemRelease cuMemRetainAllocationHandle \
         cuMemSetAccess cuMemUnmap",
        [true, true, false],
    ),
];

pub struct Item {
    pub name: String,
    /// In the order of [`DEVICES`].
    pub devices: [bool; 3],
}

impl Item {
    fn new(name: impl Into<String>, implemented: bool) -> Self {
        Self { name: name.into(), devices: [implemented; 3] }
    }

    pub fn is_implemented(&self) -> bool {
        self.devices.contains(&true)
    }
}

/// A driver symbol without its version and its per-thread suffix.
pub fn base_name(symbol: &str) -> &str {
    symbol.split_once('_').map_or(symbol, |(name, _)| name)
}

pub fn driver(dist: &Path) -> Result<Vec<Item>> {
    let library = dist.join("lib/libcuda.so.1");
    let listed = String::from_utf8(elf::section(&library, "anywarp_entry_points")?)?;
    let implemented: BTreeSet<_> = listed.split_whitespace().map(base_name).collect();
    let exports = elf::Dynamic::read(&library)?.exports;
    let api = exports.iter().filter(|it| it.starts_with("cu") && !it.starts_with("cudbg"));
    let names: BTreeSet<_> = api.map(|symbol| base_name(symbol)).collect();
    let item = |name| {
        let is_named = |(names, _): &&(&str, _)| names.split_whitespace().any(|it| it == name);
        match (Item::new(name, implemented.contains(name)), DEVICE_DEPENDENT.iter().find(is_named))
        {
            (item, Some(&(_, devices))) if item.is_implemented() => Item { devices, ..item },
            (item, _) => item,
        }
    };
    Ok(names.into_iter().map(item).collect())
}

/// The exports of a library's files. What is implemented works on every device.
pub fn library(dist: &Path, files: &[&str]) -> Result<Vec<Item>> {
    let mut exports = BTreeMap::new();
    for name in files {
        let bytes = fs::read(dist.join("lib").join(name))?;
        let library = object::File::parse(&*bytes)?;
        let stubs = library.section_by_name("anywarp_missing").context("it has no stubs")?;
        for symbol in library.dynamic_symbols().filter(ObjectSymbol::is_definition) {
            let is_implemented = symbol.section_index() != Some(stubs.index());
            exports.insert(symbol.name()?.to_owned(), is_implemented);
        }
    }
    Ok(exports.into_iter().map(|(name, implemented)| Item::new(name, implemented)).collect())
}

pub fn instructions(dist: &Path) -> Result<Vec<Item>> {
    let list = run::succeed_quietly(Command::new(dist.join("bin/anywarp")).arg("instructions"))?;
    let answers = list.lines().filter_map(|line| line.split_once(' '));
    Ok(answers.map(|(name, answer)| Item::new(name, answer == "yes")).collect())
}
