//! A library is loaded code apart from any context. A plain module has a nameless one of its own.

use super::record::Origin;
use super::variables::Block;
use super::{Global, Kernel, Module, image, kernel::KERNELS, record};
use crate::handle::{self, Handle, Table};
use crate::{Context, Primary, Result, Status, driver, fail, objects, trace};
use anywarp_augment::BUILT_IN;
use anywarp_ptx as ptx;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

static LIBRARIES: Table<Arc<Library>> = Table::new("library");

pub struct Library {
    pub handle: Handle,
    code: Mutex<Code>,
    pub(super) origin: Origin,
    /// The runtime's own kernels use memory that no program allocated, so they are not checked.
    pub(super) is_own: bool,
    /// Whether nvcc's host code registered it with cudart.
    pub(super) is_registered: bool,
    kernels: Mutex<FxHashMap<String, Arc<Kernel>>>,
    /// One for each context that has used the library.
    pub(super) modules: Mutex<Vec<Arc<Module>>>,
    /// All contexts share the managed variables.
    pub(super) managed: Mutex<Vec<Block>>,
    /// And the addresses of the functions, which those may hold.
    pub(super) functions: OnceLock<u64>,
}

enum Code {
    /// The address of an image that the program keeps for us.
    Unread(usize),
    Read(Result<Arc<ptx::Module>>),
}

/// Where a library's or a module's code comes from.
pub enum Image<'a> {
    /// A fatbin or its wrapper, a cubin or PTX text, valid during the call.
    Borrowed(*const u8),
    /// The same, valid until it is unloaded, so that reading it can wait.
    Preserved(*const u8),
    File(&'a Path),
}

impl Image<'_> {
    /// # Safety
    /// The image is what [`Image`] says.
    unsafe fn origin(&self) -> Origin {
        match *self {
            Self::Borrowed(start) | Self::Preserved(start) => {
                let file = anywarp_device::mapped_file(start as usize);
                // SAFETY: the caller vouches for the image, and no file is mapped at null.
                let is_found_again = file.is_some() && unsafe { image::is_fatbin(start) };
                Origin { file, module: (!is_found_again).then(OnceLock::new) }
            }
            Self::File(path) => Origin { file: path.canonicalize().ok(), module: None },
        }
    }
}

fn index(units: Vec<String>) -> Result<Arc<ptx::Module>> {
    let copy = if trace::is_on() { units.clone() } else { Vec::new() };
    let module =
        ptx::Module::parse_with(units, BUILT_IN).and_then(|it| it.check_loadable().map(|()| it));
    Ok(Arc::new(module.inspect_err(|_| trace::failed("a module", &copy))?))
}

impl Library {
    /// # Safety
    /// The image is what [`Image`] says.
    pub(super) unsafe fn open(image: Image) -> Result<Arc<Self>> {
        let capability = driver::get()?.capability;
        // SAFETY: the caller vouches for the image.
        let origin = if record::is_on() { unsafe { image.origin() } } else { Origin::default() };
        let units = match image {
            Image::Preserved(start) if !start.is_null() => {
                // SAFETY: the caller vouches for the image.
                let is_registered = unsafe { image::is_wrapper(start) };
                return Ok(Self::new(Code::Unread(start as usize), origin, false, is_registered));
            }
            // SAFETY: the caller vouches for the image.
            Image::Borrowed(start) | Image::Preserved(start) => unsafe { image::units(start) }?,
            Image::File(path) => match std::fs::read(path) {
                Ok(bytes) => ptx::image::find_ptx(&bytes, capability)?,
                // Programs look for their cached modules in this way.
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                    crate::log::info(format_args!("there is no module {}", path.display()));
                    return Err(Status::FileNotFound.into());
                }
                Err(error) => fail!(FileNotFound, "cannot read {}: {error}", path.display()),
            },
        };
        Ok(Self::new(Code::Read(Ok(index(units)?)), origin, false, false))
    }

    fn new(code: Code, origin: Origin, is_own: bool, is_registered: bool) -> Arc<Self> {
        let (kernels, modules, managed, functions) = Default::default();
        Arc::new(Self {
            handle: handle::fresh(),
            code: code.into(),
            origin,
            is_own,
            is_registered,
            kernels,
            modules,
            managed,
            functions,
        })
    }

    /// # Safety
    /// The image is what [`Image`] says.
    pub unsafe fn load(image: Image) -> Result<Handle> {
        // SAFETY: the caller vouches for the image.
        let library = unsafe { Self::open(image) }?;
        LIBRARIES.insert(library.handle, library.clone());
        Ok(library.handle)
    }

    /// The runtime's own PTX, which outlives every context.
    pub(crate) fn permanent(text: String) -> Result<Arc<Self>> {
        let library = Self::new(Code::Read(Ok(index(vec![text])?)), Origin::default(), true, false);
        LIBRARIES.insert(library.handle, library.clone());
        Ok(library)
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        driver::get().and_then(|_| LIBRARIES.get(handle))
    }

    /// Whether it only stands behind a plain module.
    pub fn is_nameless(&self) -> bool {
        LIBRARIES.find(self.handle).is_none()
    }

    pub fn unload(handle: Handle) -> Result<()> {
        driver::get()?;
        LIBRARIES.remove(handle)?.close();
        Ok(())
    }

    pub(super) fn close(&self) {
        let modules = std::mem::take(&mut *self.modules.lock());
        for module in modules {
            // Queued launches hold their code, but not the variables.
            if module.has_variables() && !module.context.settle() {
                std::mem::forget(module.clone());
            }
            module.unlist();
        }
        for kernel in std::mem::take(&mut *self.kernels.lock()).into_values() {
            let _ = KERNELS.remove(kernel.handle);
        }
    }

    fn read<T>(&self, take: impl FnOnce(&mut Result<Arc<ptx::Module>>) -> T) -> T {
        let mut code = self.code.lock();
        loop {
            match &mut *code {
                Code::Read(result) => return take(result),
                Code::Unread(start) => {
                    // SAFETY: the program promised to keep the image.
                    let units = unsafe { image::units(*start as *const u8) };
                    *code = Code::Read(units.and_then(index));
                }
            }
        }
    }

    pub(super) fn ptx(&self) -> Result<Arc<ptx::Module>> {
        self.read(|result| result.as_mut().map_err(|it| it.report()).cloned())
    }

    /// cudart remembers that a module did not load, and then fails its launches without telling us.
    /// So such a library seems to have any kernel, and each fails when it is used.
    pub(super) fn fails_late(&self) -> bool {
        self.is_registered && self.read(|result| result.is_err())
    }

    /// Fails if a kernel is broken. One that is only unsupported fails alone, at its first use.
    pub(super) fn check_kernels(&self) -> Result<()> {
        let module = self.ptx()?;
        let broken = module.faults().find(|fault| fault.kind == ptx::ErrorKind::Invalid);
        let Some(fault) = broken else { return Ok(()) };
        trace::failed("a module", module.units());
        Err(fault.into())
    }

    /// A name that is not there is a quiet error, since programs probe for optional kernels.
    pub fn kernel(self: &Arc<Self>, name: &str) -> Result<Arc<Kernel>> {
        let mut kernels = self.kernels.lock();
        if let Some(kernel) = kernels.get(name) {
            return Ok(kernel.clone());
        }
        if !self.fails_late() && !self.ptx()?.kernel_names().any(|known| known == name) {
            return Err(Status::NotFound.into());
        }
        let kernel = Kernel::new(self.clone(), name);
        kernels.insert(name.to_owned(), kernel.clone());
        Ok(kernel)
    }

    pub fn kernels(self: &Arc<Self>) -> Result<Vec<Arc<Kernel>>> {
        self.ptx()?.kernel_names().map(|name| self.kernel(name)).collect()
    }

    /// Needs no current context. Without one the first device's primary context sets the variables
    /// up, since their initialisers may point to other variables.
    pub fn managed_variable(self: &Arc<Self>, name: &str) -> Result<Global> {
        let primary = driver::device(0)?.primary_handle;
        let context = Context::current()
            .or_else(|_| Context::get(primary))
            .or_else(|_| Context::get(Primary::of(0)?.retain()?))?;
        Some(self.module(&context)?.global(name)?)
            .filter(|it| it.managed)
            .ok_or(Status::NotFound.into())
    }

    /// The library's module in a context, with its variables set up at the first call.
    pub fn module(self: &Arc<Self>, context: &Arc<Context>) -> Result<Arc<Module>> {
        let mut modules = self.modules.lock();
        if let Some(module) = modules.iter().find(|module| module.context.id == context.id) {
            return Ok(module.clone());
        }
        let module = Module::new(self.clone(), context.clone())?;
        objects::insert(module.handle, module.clone());
        modules.push(module.clone());
        Ok(module)
    }
}
