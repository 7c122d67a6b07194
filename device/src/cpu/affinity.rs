//! The cores that the device may use, in a process whose OpenMP binds each thread to one.
//!
//! A new thread inherits its parent's affinity. That is right after `taskset`, but OpenMP's binding
//! of the main thread is meant for that thread alone. The process's cores are then OpenMP's places.

use libc::{c_int, c_void, cpu_set_t};
use std::ffi::{CStr, CString};
use std::num::NonZeroUsize;
use std::sync::LazyLock;

const BINDING_VARIABLES: [&str; 4] =
    ["OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"];

/// Wheels rename their copies, as in `libgomp-a34b3233.so.1`.
const RUNTIMES: [&str; 3] = ["/libgomp", "/libomp", "/libiomp"];

/// `None` if OpenMP binds nothing.
static CORES: LazyLock<Option<cpu_set_t>> = LazyLock::new(|| {
    BINDING_VARIABLES.into_iter().find_map(std::env::var_os)?;
    // SAFETY: the set is plain data of the size given, and the numbers are within it.
    unsafe {
        let mut cores: cpu_set_t = std::mem::zeroed();
        (libc::sched_getaffinity(0, size_of::<cpu_set_t>(), &mut cores) == 0).then_some(())?;
        let placed = runtimes().into_iter().filter_map(|path| cores_of_places(&path)).flatten();
        let known = placed.filter(|core| (0..libc::CPU_SETSIZE).contains(core));
        known.for_each(|core| libc::CPU_SET(core as usize, &mut cores));
        Some(cores)
    }
});

/// How many threads can run at once, by the process's cores and its share of their time.
pub fn parallelism() -> Option<NonZeroUsize> {
    let ask = || std::thread::available_parallelism().ok();
    if CORES.is_none() {
        return ask();
    }
    let unbound = std::thread::Builder::new().spawn(move || {
        unbind();
        ask()
    });
    unbound.ok()?.join().ok()?
}

/// Gives the calling thread all of the process's cores.
pub fn unbind() {
    if let Some(cores) = &*CORES {
        // SAFETY: it only reads the set. If it fails the thread keeps what it has.
        unsafe { libc::sched_setaffinity(0, size_of::<cpu_set_t>(), cores) };
    }
}

/// The paths of the OpenMP runtimes that are loaded.
fn runtimes() -> Vec<CString> {
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        found: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid record, and the list that it was given.
        let (path, found) =
            unsafe { (CStr::from_ptr((*info).dlpi_name), &mut *found.cast::<Vec<CString>>()) };
        if RUNTIMES.iter().any(|name| path.to_string_lossy().contains(name)) {
            found.push(path.into());
        }
        0
    }
    let mut found = Vec::<CString>::new();
    // SAFETY: the list outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found
}

fn cores_of_places(runtime: &CStr) -> Option<Vec<c_int>> {
    use libloading::os::unix::Library;
    // SAFETY: the library is loaded already, and these are the OpenMP standard's signatures.
    unsafe {
        let library =
            Library::open(Some(runtime.to_str().ok()?), libc::RTLD_LAZY | libc::RTLD_NOLOAD)
                .ok()?;
        let places = library.get::<extern "C" fn() -> c_int>(b"omp_get_num_places").ok()?;
        let count =
            library.get::<extern "C" fn(c_int) -> c_int>(b"omp_get_place_num_procs").ok()?;
        let list =
            library.get::<extern "C" fn(c_int, *mut c_int)>(b"omp_get_place_proc_ids").ok()?;
        let cores_of = |place| {
            let mut cores = vec![0; count(place).max(0) as usize];
            list(place, cores.as_mut_ptr());
            cores
        };
        Some((0..places()).flat_map(cores_of).collect())
    }
}
