//! Finds and calls the library that `bridge.cpp` becomes, and through it oneMKL.

use super::product::Product;
use crate::gpu::{Handle, halt};
use crate::intel::opencl::{cl_context, cl_device_id};
use crate::{Error, Result, own_file};
use libloading::Library;
use parking_lot::RwLock;
use std::ffi::{CStr, c_void};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{process, ptr};

const FILE: &str = "libanywarp-onemkl.so";

/// Raise it here and in `bridge.cpp` with any change to what they share.
const VERSION: u32 = 1;

/// Whether oneMKL may be called. Threads share the lock while they are inside it.
static CALLS: RwLock<bool> = RwLock::new(true);

type Message = [u8; 512];

pub struct Bridge {
    pub path: PathBuf,
    open: unsafe extern "C" fn(cl_context, cl_device_id, &mut *mut c_void, &mut Message) -> bool,
    sibling: unsafe extern "C" fn(*const c_void, &mut *mut c_void, &mut Message) -> bool,
    read: unsafe extern "C" fn(*mut c_void, *mut u8, u64, usize, &mut Message) -> bool,
    multiply: unsafe extern "C" fn(*mut c_void, &Product, &mut Message) -> bool,
}

/// A SYCL queue. It is never destroyed.
pub struct Queue(Handle<c_void>);

impl Bridge {
    /// The one beside libcuda. The error says why there is none.
    pub fn installed() -> std::result::Result<Self, String> {
        let path = own_file().with_file_name(FILE);
        if !path.exists() {
            return Err(format!("this build of anywarp has no {FILE}, its bridge to oneMKL"));
        }
        Self::load(&path).map_err(|cause| {
            format!("oneMKL 2026 cannot be loaded from the library path ({cause})")
        })
    }

    pub fn load(path: &Path) -> std::result::Result<Self, String> {
        // SAFETY: this runs the initialisers of the user's oneMKL. The library is never unloaded.
        let library = unsafe { Library::new(path) }.map_err(|error| error.to_string())?;
        let library = std::mem::ManuallyDrop::new(library);
        // SAFETY: the version vouches for the types.
        let declare = || unsafe {
            let version = **library.get::<*const u32>(b"anywarp_onemkl_version")?;
            if version != VERSION {
                return Ok(None);
            }
            Ok(Some(Self {
                path: path.to_owned(),
                open: *library.get(b"anywarp_onemkl_open")?,
                sibling: *library.get(b"anywarp_onemkl_sibling")?,
                read: *library.get(b"anywarp_onemkl_read")?,
                multiply: *library.get(b"anywarp_onemkl_multiply")?,
            }))
        };
        declare()
            .map_err(|error: libloading::Error| error.to_string())?
            .ok_or_else(|| format!("{} is from another release of anywarp", path.display()))
    }

    /// # Safety
    /// The context is alive for good, and has the device.
    pub unsafe fn queue(&self, context: cl_context, device: cl_device_id) -> Result<Queue> {
        let mut queue = ptr::null_mut();
        // SAFETY: the caller's promise.
        call("start", |why| unsafe { (self.open)(context, device, &mut queue, why) })?;
        watch_for_exit();
        Ok(Queue(Handle(queue)))
    }

    /// A queue on the same device, which runs apart from `model`.
    pub fn sibling(&self, model: &Queue) -> Result<Queue> {
        let mut queue = ptr::null_mut();
        // SAFETY: queues stay alive.
        call("make a queue", |why| unsafe { (self.sibling)(model.0.0, &mut queue, why) })?;
        Ok(Queue(Handle(queue)))
    }

    /// # Safety
    /// The device can read as many bytes at `from`.
    pub unsafe fn read(&self, queue: &Queue, to: &mut [u8], from: u64) -> Result<()> {
        let (bytes, to) = (to.len(), to.as_mut_ptr());
        // SAFETY: the caller's promise, and the copy is over when the call returns.
        call("read a factor", |why| unsafe { (self.read)(queue.0.0, to, from, bytes, why) })
    }

    /// Returns when the product has run.
    ///
    /// # Safety
    /// Its memory is valid.
    pub unsafe fn multiply(&self, queue: &Queue, product: &Product) -> Result<()> {
        // SAFETY: the caller's promise.
        call("multiply", |why| unsafe { (self.multiply)(queue.0.0, product, why) })
    }
}

fn call(action: &str, function: impl FnOnce(&mut Message) -> bool) -> Result<()> {
    let allowed = CALLS.read();
    if !*allowed {
        return Err(Error::Exiting);
    }
    halt::check_not_exiting()?;
    let mut why = [0; _];
    if function(&mut why) {
        return Ok(());
    }
    let why = CStr::from_bytes_until_nul(&why).unwrap_or_default().to_string_lossy();
    Err(Error::Failed(format!("oneMKL cannot {action}: {}", why.trim().replace('\n', " "))))
}

/// Lets running products end before the destructors that oneMKL and SYCL have registered so far.
pub fn watch_for_exit() {
    static PROCESS: AtomicU32 = AtomicU32::new(0);
    extern "C" fn at_exit() {
        // A forked child has none of the threads that may hold the lock.
        if PROCESS.load(Relaxed) == process::id() {
            *CALLS.write() = false;
        }
    }
    PROCESS.store(process::id(), Relaxed);
    // SAFETY: this code is never unloaded.
    unsafe { libc::atexit(at_exit) };
    // A product may be queued behind a kernel that waits in a loop, so those are ended first.
    halt::watch_for_exit();
}
