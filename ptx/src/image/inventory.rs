//! What kinds of code a file has, from its headers.

use super::{Error, elf, fatbin, find_ptx};
use std::collections::BTreeSet;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Inventory {
    /// 80 for `compute_80`.
    pub ptx_targets: BTreeSet<u32>,
    pub machine_code_targets: BTreeSet<u32>,
    /// How many source files have machine code alone.
    pub without_ptx: usize,
}

/// `None` for a host program without GPU code.
pub fn inventory(bytes: &[u8]) -> Result<Option<Inventory>, Error> {
    let mut all = Inventory::default();
    let fatbins = if bytes.starts_with(&fatbin::MAGIC) {
        vec![fatbin::extent(bytes, 0)?]
    } else if bytes.starts_with(&elf::MAGIC) && !elf::is_cubin(bytes) {
        elf::all_fatbins(bytes)?
    } else {
        match find_ptx(bytes, 0) {
            Err(Error::NoPtx { .. }) => all.without_ptx = 1,
            texts => all.ptx_targets.extend(crate::Module::parse(texts?).map(|it| it.target())),
        }
        return Ok(Some(all));
    };
    for fatbin in &fatbins {
        let [ptx, machine_code] = fatbin::targets(bytes, fatbin.clone())?;
        // The linker adds one of its own to every program, with no kernel in it.
        let is_lost =
            ptx.is_empty() && fatbin::has_kernel_only_as_machine_code(bytes, fatbin.clone())?;
        all.without_ptx += usize::from(is_lost);
        all.ptx_targets.extend(ptx);
        all.machine_code_targets.extend(machine_code);
    }
    Ok((!fatbins.is_empty()).then_some(all))
}
