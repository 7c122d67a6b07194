//! The functions that a file imports, and that anywarp exports only to refuse.

use anyhow::{Context, Result};
use object::{Object, ObjectSection, ObjectSymbol, ReadCache};
use std::{collections::BTreeSet, fs::File, path::Path};

pub struct Lacking(BTreeSet<String>);

impl Lacking {
    /// The installed libraries are asked, by the sections that `docs/coverage.md` is made from.
    pub fn of(folder: &Path) -> Result<Self> {
        let mut names = BTreeSet::new();
        for name in
            ["libcuda.so.1", "libnvidia-ml.so.1"].into_iter().chain(anywarp_abi::toolkit::files())
        {
            let file = ReadCache::new(File::open(folder.join(name))?);
            let library = object::File::parse(&file)?;
            let stubs = library.section_by_name("anywarp_missing").map(|it| it.index());
            let listed =
                library.section_by_name("anywarp_entry_points").map(|it| it.data()).transpose()?;
            let listed = String::from_utf8_lossy(
                listed.or(stubs.and(Some(&[]))).context("a library is not anywarp's")?,
            );
            for symbol in library.dynamic_symbols().filter(ObjectSymbol::is_definition) {
                let name = symbol.name()?;
                let is_lacking = match stubs {
                    Some(section) => symbol.section_index() == Some(section),
                    None => name.starts_with("cu") && !listed.split(' ').any(|it| it == name),
                };
                names.extend(is_lacking.then(|| name.to_owned()));
            }
        }
        Ok(Self(names))
    }

    pub fn imported_by(&self, path: &Path) -> Result<BTreeSet<String>> {
        let file = ReadCache::new(File::open(path)?);
        let Ok(program) = object::File::parse(&file) else { return Ok(BTreeSet::new()) };
        let imports = program.dynamic_symbols().filter(ObjectSymbol::is_undefined);
        Ok(imports.filter_map(|symbol| self.0.get(symbol.name().ok()?).cloned()).collect())
    }
}
