//! Loaded code. A library has kernels; in each context it is a module, and they are functions.

mod ahead;
pub mod children;
mod cluster;
mod description;
mod function;
mod general;
mod image;
mod kernel;
mod key;
mod launch;
mod library;
mod linker;
mod no_ptx;
mod occupancy;
mod own;
mod preferences;
mod promotion;
pub mod record;
mod references;
mod registers;
mod sized;
mod staged;
pub mod tensor_map;
mod translation;
mod unrolling;
mod variables;
mod variants;

pub use description::{Description, MAX_BLOCK_THREADS};
pub use function::{Function, kernel_of};
pub use kernel::Kernel;
pub(crate) use launch::prepare_maybe_late;
pub use launch::{Arguments, MAX_BLOCK, MAX_GRID, Prepared, Shape, note_failed_launch, prepare};
pub use library::{Image, Library};
pub use linker::Linker;
pub(crate) use own::OwnKernel;
pub use preferences::{DEFAULT_SHARED_BYTES, Preference, Preferences};
pub use registers::BLOCK_REGISTERS;

use crate::objects::{self, Kind, Object};
use crate::{Context, Handle, Result, Status, driver, fail};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use variables::Variables;

pub struct Module {
    pub handle: Handle,
    pub context: Arc<Context>,
    pub library: Arc<Library>,
    variables: Variables,
    references: references::References,
    /// By the kernel's handle.
    functions: Mutex<FxHashMap<Handle, Arc<Function>>>,
}

pub struct Global {
    pub address: u64,
    pub bytes: usize,
    pub managed: bool,
}

impl Object for Module {
    fn kind() -> Kind {
        Kind::Module
    }

    fn close(&self) {
        self.library.modules.lock().retain(|other| other.handle != self.handle);
        self.unlist();
        if self.library.is_nameless() {
            self.library.close();
        }
    }
}

impl Module {
    fn new(library: Arc<Library>, context: Arc<Context>) -> Result<Arc<Self>> {
        context.check()?;
        let variables = match library.fails_late() {
            true => Variables::default(),
            false => Variables::new(&library, &*library.ptx()?, &context)?,
        };
        let (handle, functions) = (context.objects.fresh(), Mutex::default());
        let references = Default::default();
        Ok(Arc::new(Self { handle, context, library, variables, references, functions }))
    }

    /// Loads into the current context. If `checked`, a broken kernel fails the whole module, at the
    /// cost of parsing them all.
    ///
    /// # Safety
    /// The image is what [`Image`] says.
    pub unsafe fn load(image: Image, checked: bool) -> Result<Handle> {
        let context = Context::current()?;
        // SAFETY: the caller vouches for the image.
        let library = unsafe { Library::open(image) }?;
        if checked {
            library.check_kernels()?;
        }
        Ok(library.module(&context)?.handle)
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        driver::get().and_then(|_| objects::get(handle))
    }

    pub fn unload(&self) -> Result<()> {
        if !self.library.is_nameless() {
            fail!(InvalidValue, "the module belongs to a library: unload that instead");
        }
        self.library.close();
        self.context.check()
    }

    fn has_variables(&self) -> bool {
        !self.variables.addresses.is_empty()
    }

    fn unlist(&self) {
        objects::discard::<Self>(self.handle);
        self.references.unlist();
        for function in std::mem::take(&mut *self.functions.lock()).into_values() {
            objects::discard::<Function>(function.handle);
        }
    }

    /// `kernel` is one of this module's library.
    pub fn function(self: &Arc<Self>, kernel: &Arc<Kernel>) -> Arc<Function> {
        let make = || {
            let (handle, kernel, module) =
                (self.context.objects.fresh(), kernel.clone(), self.clone());
            let (own, staged, last_asked) = Default::default();
            let function = Arc::new(Function { handle, kernel, module, own, staged, last_asked });
            objects::insert(handle, function.clone());
            function
        };
        self.functions.lock().entry(kernel.handle).or_insert_with(make).clone()
    }

    /// A name that is not there is a quiet error, since programs probe for optional variables.
    pub fn global(&self, name: &str) -> Result<Global> {
        let ptx = self.library.ptx()?;
        let mut variables = ptx.variables().iter().zip(&self.variables.addresses);
        let Some((variable, &address)) = variables.find(|(it, _)| it.name == name) else {
            let is_kernel = ptx.target_of(name).is_some();
            return Err(if is_kernel { Status::InvalidValue } else { Status::NotFound }.into());
        };
        Ok(Global { address, bytes: variable.size as usize, managed: variable.managed })
    }
}
