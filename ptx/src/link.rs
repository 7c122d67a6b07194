//! Linking at run time. Symbols are resolved when the result is loaded, so this only gathers the
//! PTX units that belong together, and checks them.

use crate::image::{self, find_ptx};
use crate::{ErrorKind, Library, Module};
use rustc_hash::FxHashSet;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Image(#[from] image::Error),
    #[error(transparent)]
    Ptx(#[from] crate::Error),
}

pub struct Link {
    capability: u32,
    built_in: &'static [Library],
    inputs: Vec<Input>,
    /// The members of libraries, each of which joins the link only if it defines a missing name.
    members: Vec<Input>,
}

pub struct Linked {
    pub units: Vec<String>,
    /// A line for each kernel that anywarp will refuse to launch.
    pub warnings: String,
}

struct Input {
    units: Vec<String>,
    kernels: Vec<String>,
    exports: FxHashSet<String>,
    imports: Vec<String>,
}

impl Input {
    fn new(module: &Module, units: Vec<String>) -> Self {
        Self {
            units,
            kernels: module.kernel_names().map(String::from).collect(),
            exports: module.exports().map(String::from).collect(),
            imports: module.imports().map(String::from).collect(),
        }
    }
}

impl Link {
    /// The capability chooses among a fatbin's PTX.
    pub fn new(capability: u32, built_in: &'static [Library]) -> Self {
        Self { capability, built_in, inputs: Vec::new(), members: Vec::new() }
    }

    /// Adds PTX text, a fatbin, a cubin, a host object or an earlier link's result.
    pub fn add(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.add_units(find_ptx(bytes, self.capability)?)
    }

    pub fn add_units(&mut self, units: Vec<String>) -> Result<(), Error> {
        if units.is_empty() {
            return Ok(());
        }
        let module = Module::parse_for_link(units.clone(), self.built_in)?;
        // Another input may still define a name.
        let is_final = |it: &crate::Error| it.kind == ErrorKind::Invalid && !it.is_undefined();
        if let Some(fault) = module.faults().find(is_final) {
            return Err(fault.into());
        }
        self.inputs.push(Input::new(&module, units));
        Ok(())
    }

    /// Returns how many of its members were left out for having no PTX.
    pub fn add_library(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        let mut left_out = 0;
        for member in image::archive_members(bytes)? {
            match find_ptx(member, self.capability) {
                Err(image::Error::NoPtx { .. }) => left_out += 1,
                units => {
                    let units = units?;
                    self.members.push(Input::new(
                        &Module::parse_for_link(units.clone(), self.built_in)?,
                        units,
                    ));
                }
            }
        }
        Ok(left_out)
    }

    /// The inputs, and the libraries' members that they need.
    fn chosen(&self) -> Vec<&Input> {
        let mut chosen: Vec<_> = self.inputs.iter().collect();
        let mut next = 0;
        while let Some(&input) = chosen.get(next) {
            for name in &input.imports {
                if !chosen.iter().any(|it| it.exports.contains(name)) {
                    chosen.extend(self.members.iter().find(|it| it.exports.contains(name)));
                }
            }
            next += 1;
        }
        chosen
    }

    pub fn complete(&self) -> Result<Linked, Error> {
        let mut units: Vec<_> = self.chosen().into_iter().flat_map(|it| it.units.clone()).collect();
        if units.is_empty() {
            units.push(image::EMPTY_UNIT.into());
        }
        let module = Module::parse_for_link(units.clone(), self.built_in)?;
        module.check_duplicates()?;
        let mut warnings = String::new();
        for name in self.inputs.iter().flat_map(|input| &input.kernels) {
            match module.kernel(name) {
                Ok(_) => {}
                Err(error) if error.kind == ErrorKind::Unsupported => {
                    warnings += &format!("warning: {error}\n");
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Linked { units, warnings })
    }
}
