//! The GPU code in one file, and which of its kernels anywarp can read.

use crate::input::Input;
use anyhow::Result;
use anywarp_ptx::image::{self, Inventory};
use serde::Serialize;
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

#[derive(Default, Serialize)]
pub struct Code {
    ptx_targets: BTreeSet<u32>,
    machine_code_targets: BTreeSet<u32>,
    /// Source files that were compiled to machine code alone.
    modules_without_ptx: usize,
    kernels: usize,
    pub supported_kernels: usize,
    /// The kernels that each cause stops. A module that cannot be read at all lists none.
    unsupported: BTreeMap<String, Vec<String>>,
}

impl Code {
    /// `None` if the file has no GPU code.
    pub fn of(path: &Path, capability: u32) -> Result<Option<Self>> {
        let Some(Inventory { ptx_targets, machine_code_targets, without_ptx }) =
            image::inventory(&fs::read(path)?)?
        else {
            return Ok(None);
        };
        let mut code = Self {
            ptx_targets,
            machine_code_targets,
            modules_without_ptx: without_ptx,
            ..Self::default()
        };
        let cause = |error: anyhow::Error| match error.downcast::<anywarp_ptx::Error>() {
            Ok(error) => Ok(error.cause().to_owned()),
            Err(other) => Err(other),
        };
        let input = match Input::read_for(path, Some(capability), &|_| true) {
            Ok(input) => input,
            Err(error) if matches!(error.downcast_ref(), Some(image::Error::NoPtx { .. })) => {
                return Ok(Some(code));
            }
            Err(error) => {
                code.unsupported.insert(cause(error)?, Vec::new());
                return Ok(Some(code));
            }
        };
        code.unsupported
            .extend(input.unreadable().iter().map(|it| (it.cause().to_owned(), Vec::new())));
        for kernel in input.select(&[]) {
            code.kernels += 1;
            match input.program(&kernel) {
                Ok(_) => code.supported_kernels += 1,
                Err(error) => {
                    code.unsupported.entry(cause(error)?).or_default().push(kernel.name.into())
                }
            }
        }
        Ok(Some(code))
    }

    pub fn is_lacking(&self) -> bool {
        self.modules_without_ptx > 0 || !self.unsupported.is_empty()
    }

    pub fn lines(&self) -> Vec<String> {
        let list = |prefix: &str, targets: &BTreeSet<u32>| match targets.len() {
            0 => "none".to_owned(),
            _ => Vec::from_iter(targets.iter().map(|it| format!("{prefix}_{it}"))).join(", "),
        };
        let (ptx, machine) =
            (list("compute", &self.ptx_targets), list("sm", &self.machine_code_targets));
        let mut lines =
            vec![format!("PTX: {ptx}. Machine code, which anywarp does not read: {machine}")];
        if self.modules_without_ptx > 0 {
            lines.push(format!(
                "Source files without PTX: {}. Rebuild with `-gencode arch=compute_86,code=compute_86`",
                self.modules_without_ptx
            ));
        }
        if self.kernels > 0 {
            lines.push(format!(
                "Kernels: {} of {} are supported",
                self.supported_kernels, self.kernels
            ));
        }
        lines.extend(self.unsupported.iter().map(|(cause, kernels)| match &kernels[..] {
            [] => format!("  {cause}: a whole module"),
            [only] => format!("  {cause}: {only}"),
            [first, rest @ ..] => format!("  {cause}: {first} and {} more", rest.len()),
        }));
        lines
    }
}
