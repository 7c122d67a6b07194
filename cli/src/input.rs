//! The kernels in a file.

use anyhow::Result;
use anywarp_augment::BUILT_IN;
use anywarp_ptx::{Error, Module, image, ir::Program};
use anywarp_runtime::settings;
use std::{fs, io::Cursor, path::Path, sync::OnceLock};

pub struct Input {
    bytes: Vec<u8>,
    capability: u32,
    /// One for each fatbin, as a running program would load them.
    modules: Vec<Module>,
    unreadable: Vec<Error>,
    /// All of them as one, for kernels built with `-rdc`, which call across files.
    linked: OnceLock<Option<Module>>,
}

pub struct KernelRef<'a> {
    pub name: &'a str,
    module: &'a Module,
}

impl Input {
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_for(path, None, &|_| true)
    }

    /// Keeps only the modules that have a `wanted` kernel. Without a `capability`,
    /// the file's own PTX decides.
    pub fn read_for(
        path: &Path,
        capability: Option<u32>,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Self> {
        let bytes = fs::read(path)?;
        let own =
            || settings::capability_for(|| image::lowest_capability(Cursor::new(&bytes)).ok()?);
        let capability = capability.map_or_else(own, Ok)?;
        let (mut modules, mut unreadable) = (Vec::new(), Vec::new());
        for text in image::find_ptx(&bytes, capability)? {
            match Module::parse_with(vec![text], BUILT_IN) {
                Ok(module) => modules.push(module),
                Err(error) => unreadable.push(error),
            }
        }
        if modules.is_empty() {
            return Err(unreadable.swap_remove(0).into());
        }
        modules.retain(|module| module.kernel_names().any(wanted));
        Ok(Self { bytes, capability, modules, unreadable, linked: OnceLock::new() })
    }

    /// The module that a program made of these units.
    pub fn of_units(units: Vec<String>) -> Result<Self> {
        let (modules, linked) = (vec![Module::parse_with(units, BUILT_IN)?], None.into());
        Ok(Self { bytes: Vec::new(), capability: 0, modules, unreadable: Vec::new(), linked })
    }

    /// Why some modules gave no kernels at all.
    pub fn unreadable(&self) -> &[Error] {
        &self.unreadable
    }

    /// The kernels with these names, or all if there are no names.
    pub fn select(&self, names: &[String]) -> Vec<KernelRef<'_>> {
        self.modules
            .iter()
            .flat_map(|module| module.kernel_names().map(move |name| KernelRef { name, module }))
            .filter(|kernel| names.is_empty() || names.iter().any(|name| name == kernel.name))
            .collect()
    }

    pub fn program(&self, kernel: &KernelRef) -> Result<Program> {
        let linked = || self.linked()?.kernel(kernel.name).ok();
        Ok(kernel.module.kernel(kernel.name).or_else(|error| linked().ok_or(error))?.program)
    }

    fn linked(&self) -> Option<&Module> {
        let link = || {
            Module::parse_with(image::find_ptx(&self.bytes, self.capability).ok()?, BUILT_IN).ok()
        };
        self.linked.get_or_init(link).as_ref()
    }
}
