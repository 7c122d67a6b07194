//! A worker's libraries and context, and what the current check has taken from them.

use crate::worker::Setup;
use anyhow::{Context, Result, bail};
use anywarp_driver::abi::{CU_MEM_ATTACH_GLOBAL, CUstream};
use anywarp_driver::{Driver, Element, Function, Launch, call};
use libloading::Library;
use std::cell::RefCell;
use std::ffi::{CStr, CString, c_void};
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::ptr::{self, null_mut};

pub struct Session {
    pub driver: Driver,
    pub setup: Setup,
    releases: RefCell<Vec<Box<Release>>>,
}

type Release = dyn FnOnce(&Driver) -> anywarp_driver::Result<()>;

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Device,
    Managed,
    Pinned,
}

/// Has the session call the driver's function on a handle when the check is over.
macro_rules! release_later {
    ($session:expr, $function:ident($handle:expr)) => {
        // SAFETY: the check has made the handle, and has ended.
        $session.defer(move |driver| unsafe { anywarp_driver::call!(driver, $function($handle)) })
    };
}
pub(crate) use release_later;

impl Setup {
    fn path(&self, library: &str) -> PathBuf {
        Path::new(self.folder.as_deref().unwrap_or_default()).join(library)
    }
}

impl Session {
    pub fn open(setup: Setup) -> Result<Self> {
        let driver = Driver::open(setup.path("libcuda.so.1"))?;
        driver.enter_primary_context(0)?;
        Ok(Self { driver, setup, releases: RefCell::default() })
    }

    /// It is never unloaded.
    pub fn library(&self, file: &str) -> Result<&'static Library> {
        // SAFETY: a CUDA library is made to be loaded.
        let library = unsafe { Library::new(self.setup.path(file)) }.ok();
        // The loader's own words would put a path in the report.
        Ok(Box::leak(Box::new(library.with_context(|| format!("cannot load {file}"))?)))
    }

    pub fn defer(&self, release: impl FnOnce(&Driver) -> anywarp_driver::Result<()> + 'static) {
        self.releases.borrow_mut().push(Box::new(release));
    }

    /// Releases what the check has taken, and says whether the context still works.
    pub fn clean_up(&self) -> bool {
        // The first wait may only repeat a refusal.
        _ = self.driver.synchronize();
        self.driver.synchronize().is_ok()
            && self.releases.take().into_iter().rev().all(|release| release(&self.driver).is_ok())
    }

    pub fn kernel(&self, ptx: &str, name: &CStr) -> anywarp_driver::Result<Function> {
        let module = self.driver.load_ptx(&CString::new(ptx).expect("PTX has no zero"))?;
        release_later!(self, cuModuleUnload(module.0));
        self.driver.function(module, name)
    }

    /// Its bytes are unspecified.
    pub fn allocate(&self, place: Place, bytes: usize) -> anywarp_driver::Result<u64> {
        let (driver, mut address, mut host) = (&self.driver, 0, null_mut());
        // SAFETY: each call writes one address.
        unsafe {
            match place {
                Place::Device => address = driver.allocate(bytes)?,
                Place::Managed => {
                    call!(driver, cuMemAllocManaged(&mut address, bytes, CU_MEM_ATTACH_GLOBAL))?
                }
                Place::Pinned => call!(driver, cuMemAllocHost_v2(&mut host, bytes))?,
            }
        }
        match place {
            Place::Pinned => release_later!(self, cuMemFreeHost(host)),
            _ => release_later!(self, cuMemFree_v2(address)),
        }
        Ok(address | host as u64)
    }

    /// The host itself writes the memory that it can.
    pub fn place<T: Element>(&self, place: Place, values: &[T]) -> anywarp_driver::Result<u64> {
        let address = self.allocate(place, size_of_val(values))?;
        match place {
            Place::Device => self.driver.upload(address, values)?,
            // SAFETY: the memory is new, and has room.
            _ => unsafe { (address as *mut T).copy_from(values.as_ptr(), values.len()) },
        }
        Ok(address)
    }

    /// # Safety
    /// The arguments suit the kernel, which touches only memory that it may.
    pub unsafe fn launch(
        &self,
        (function, stream): (Function, CUstream),
        [blocks, threads]: [u32; 2],
        arguments: &[u64],
    ) -> anywarp_driver::Result<()> {
        let arguments = &addresses_of(arguments);
        let launch = Launch::new(function, [blocks, 1, 1], [threads, 1, 1]);
        // SAFETY: the caller's promise.
        unsafe { self.driver.launch(&Launch { arguments, stream, ..launch }) }
    }

    /// Launches a kernel of `ptx` on the legacy stream, and waits for it.
    ///
    /// # Safety
    /// As for [`Self::launch`].
    pub unsafe fn run(
        &self,
        ptx: &str,
        name: &CStr,
        shape: [u32; 2],
        arguments: &[u64],
    ) -> anywarp_driver::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.launch((self.kernel(ptx, name)?, null_mut()), shape, arguments) }?;
        self.driver.synchronize()
    }

    pub fn expect<T: Element + PartialEq + Debug>(
        &self,
        address: u64,
        expected: &[T],
    ) -> Result<()> {
        compare(&self.driver.download(address, expected.len())?, expected)
    }
}

pub fn addresses_of(arguments: &[u64]) -> Vec<*const c_void> {
    arguments.iter().map(|it| ptr::from_ref(it).cast()).collect()
}

pub fn compare<T: PartialEq + Debug>(found: &[T], expected: &[T]) -> Result<()> {
    match (0..expected.len()).find(|&index| found[index] != expected[index]) {
        Some(index) => {
            bail!("value {index} is {:?}, and should be {:?}", found[index], expected[index])
        }
        None => Ok(()),
    }
}

/// For a function of a library, whose success is 0.
pub fn succeed(function: &str, status: u32) -> Result<()> {
    anyhow::ensure!(status == 0, "{function} returned {status}");
    Ok(())
}
