//! One link. PTX is gathered and checked here. Only LTO-IR needs NVIDIA's library, to become PTX.

use super::nvidia::{self, Handle, Kind, Nvidia, Status, check};
use anywarp_augment::BUILT_IN;
use anywarp_ptx::image::{self, find_ptx};
use anywarp_ptx::link::{self, Link};
use std::ffi::{CStr, CString};
use std::fmt::Display;
use std::mem::take;

const ARCHIVE_MAGIC: &[u8] = b"!<arch>\n";
/// NVIDIA's container, and LLVM's bitcode.
const LTOIR_MAGICS: [&[u8]; 2] = [b"\xedCN\x7f", b"BC\xc0\xde"];

pub struct Job {
    nvidia: Nvidia,
    /// The program's handle, which is NVIDIA's and stays valid while this exists. With `-lto` it
    /// was told to stop at PTX.
    handle: Handle,
    options: Vec<CString>,
    capability: u32,
    units: Vec<String>,
    libraries: Vec<Vec<u8>>,
    /// What the handle was given.
    intermediate: Vec<(Kind, Vec<u8>, CString)>,
    /// What the error log has beyond NVIDIA's.
    errors: String,
    pub result: Option<Vec<u8>>,
}

pub fn has(options: &[CString], wanted: &CStr) -> bool {
    options.iter().any(|option| **option == *wanted)
}

impl Job {
    /// # Safety
    /// The handle is `nvidia`'s, and outlives the job's use.
    pub unsafe fn new(nvidia: Nvidia, handle: Handle, options: Vec<CString>) -> Self {
        let capability = options.iter().rev().find_map(|option| {
            let architecture = option.to_str().ok()?.strip_prefix("-arch=")?;
            architecture.trim_matches(|it: char| !it.is_ascii_digit()).parse().ok()
        });
        let (units, libraries, intermediate, errors, result) = Default::default();
        let capability = capability.unwrap_or_default();
        Self { nvidia, handle, options, capability, units, libraries, intermediate, errors, result }
    }

    pub fn error_log(&self) -> String {
        // SAFETY: the handle is valid.
        (unsafe { self.nvidia.error_log(self.handle) }) + &self.errors
    }

    pub fn fail(&mut self, status: Status, cause: impl Display) -> Status {
        self.errors += &format!("error: anywarp: {cause}\n");
        status
    }

    /// The bytes tell the kinds apart, so that PTX which we gave out as a cubin passes as one.
    pub fn add(&mut self, kind: Kind, bytes: &[u8], name: &CStr) -> Result<(), Status> {
        let may_hold_ltoir = has(&self.options, c"-lto")
            && [nvidia::FATBIN, nvidia::OBJECT, nvidia::LIBRARY, nvidia::ANY].contains(&kind);
        if kind == nvidia::LTOIR || LTOIR_MAGICS.iter().any(|magic| bytes.starts_with(magic)) {
            return self.pass_on(kind, bytes, name);
        }
        let outcome = if bytes.starts_with(ARCHIVE_MAGIC) {
            match Link::new(self.capability, BUILT_IN).add_library(bytes) {
                Ok(1..) if may_hold_ltoir => return self.pass_on(kind, bytes, name),
                checked => checked.map(|_| self.libraries.push(bytes.into())),
            }
        } else if (nvidia::CUBIN..nvidia::LIBRARY).contains(&kind) || kind == nvidia::ANY {
            match find_ptx(bytes, self.capability) {
                Err(image::Error::NoPtx { .. }) if may_hold_ltoir => {
                    return self.pass_on(kind, bytes, name);
                }
                units => units.map(|units| self.units.extend(units)).map_err(link::Error::from),
            }
        } else {
            let cause = format!(
                "{}: it is not an input of kind {kind} that can be linked",
                name.to_string_lossy()
            );
            return Err(self.fail(nvidia::INVALID_INPUT, cause));
        };
        let name = name.to_string_lossy();
        outcome.map_err(|error| self.fail(nvidia::INVALID_INPUT, format!("{name}: {error}")))
    }

    fn pass_on(&mut self, kind: Kind, bytes: &[u8], name: &CStr) -> Result<(), Status> {
        let data = (bytes.as_ptr(), bytes.len());
        // SAFETY: the handle is valid.
        check(unsafe { self.nvidia.add(self.handle, kind, data, name.as_ptr()) })?;
        self.intermediate.push((kind, bytes.into(), name.into()));
        Ok(())
    }

    pub fn complete(&mut self) -> Result<(), Status> {
        let image = match (&*self.intermediate, &*self.units) {
            ([], _) => None,
            // SAFETY: the handle is valid.
            (_, []) => unsafe {
                check(self.nvidia.complete(self.handle))?;
                Some(self.nvidia.read("GetLinkedPtx", self.handle)?)
            },
            _ => Some(self.link_mixed()?),
        };
        let units = take(&mut self.units);
        let linked = (|| {
            let mut link = Link::new(self.capability, BUILT_IN);
            match image {
                Some(image) => link.add(&image)?,
                None => link.add_units(units)?,
            }
            for library in &self.libraries {
                link.add_library(library)?;
            }
            link.complete()
        })();
        let linked = linked.map_err(|error| self.fail(nvidia::PTX_COMPILE, error))?;
        self.result = Some(match &*linked.units {
            [unit] => [unit.as_bytes(), &[0]].concat(),
            units => image::linked::write(units),
        });
        Ok(())
    }

    /// nvJitLink gives PTX only if every input is LTO-IR, and from those alone it would drop the
    /// functions that the PTX calls. So it makes a cubin after all, one that carries its PTX.
    fn link_mixed(&mut self) -> Result<Vec<u8>, Status> {
        let (nvidia, mut handle) = (self.nvidia, 0);
        let ptx = |unit: &String| (nvidia::PTX, [unit.as_bytes(), &[0]].concat(), c"PTX".into());
        let libraries =
            self.libraries.iter().map(|it| (nvidia::LIBRARY, it.clone(), c"library".into()));
        let mut inputs = take(&mut self.intermediate)
            .into_iter()
            .chain(self.units.iter().map(ptx))
            .chain(libraries);
        // SAFETY: the handle is used between its creation and its end.
        unsafe {
            check(nvidia.create_with(&mut handle, &self.options, c"-lineinfo"))?;
            let cubin = inputs
                .try_for_each(|(kind, bytes, name)| {
                    check(nvidia.add(handle, kind, (bytes.as_ptr(), bytes.len()), name.as_ptr()))
                })
                .and_then(|()| check(nvidia.complete(handle)))
                .and_then(|()| nvidia.read("GetLinkedCubin", handle));
            self.errors += &nvidia.error_log(handle);
            nvidia.destroy(&mut handle);
            cubin
        }
    }
}
