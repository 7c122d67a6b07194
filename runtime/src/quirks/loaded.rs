//! The program and the libraries that the dynamic loader has loaded.

use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian, ReadCache, elf::FileHeader64};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_int, c_void};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Loaded {
    /// As the loader knows it. The program's is empty.
    name: CString,
    /// Of its program headers, which lie in its first pages.
    address: usize,
}

/// Visits the loaded files for as long as `visit` returns true.
fn iterate<F: FnMut(&libc::dl_phdr_info) -> bool>(mut visit: F) {
    unsafe extern "C" fn call<F: FnMut(&libc::dl_phdr_info) -> bool>(
        info: *mut libc::dl_phdr_info,
        _size: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and the closure that it was given.
        c_int::from(!unsafe { (*visit.cast::<F>())(&*info) })
    }
    // SAFETY: the closure outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(call::<F>), (&raw mut visit).cast()) };
}

/// Threads that call this at once may each visit a file. None returns before it has been visited,
/// and none holds a lock of ours while it needs the loader's.
pub fn for_each_new(visit: impl Fn(&Loaded)) {
    static LOADS: AtomicU64 = AtomicU64::new(0);
    static VISITED: Mutex<BTreeSet<Loaded>> = Mutex::new(BTreeSet::new());
    let mut loads = 0;
    iterate(|info| {
        loads = info.dlpi_adds;
        false
    });
    if LOADS.load(Ordering::Acquire) >= loads {
        return;
    }
    let all = Loaded::all();
    let new = Vec::from_iter(all.difference(&VISITED.lock()).cloned());
    new.iter().for_each(visit);
    *VISITED.lock() = all;
    LOADS.fetch_max(loads, Ordering::Release);
}

/// A look-up that fails must not leave its message for the program's `dlerror`.
fn quietly(address: *mut c_void) -> Option<NonNull<c_void>> {
    // SAFETY: the call has no preconditions.
    address.is_null().then(|| unsafe { libc::dlerror() });
    NonNull::new(address)
}

pub fn has_global(symbol: &CStr) -> bool {
    // SAFETY: the name is a C string.
    quietly(unsafe { libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr()) }).is_some()
}

impl Loaded {
    pub fn all() -> BTreeSet<Self> {
        let mut all = BTreeSet::new();
        iterate(|info| {
            // SAFETY: the loader's names are C strings.
            let name = unsafe { CStr::from_ptr(info.dlpi_name) }.into();
            all.insert(Self { name, address: info.dlpi_phdr as usize });
            true
        });
        all
    }

    /// What the file exports under this name, or else a library that it needs does.
    pub fn symbol(&self, name: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: the names are C strings, and this loads nothing.
        unsafe {
            let file =
                quietly(libc::dlopen(self.name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD))?;
            let symbol = quietly(libc::dlsym(file.as_ptr(), name.as_ptr()));
            libc::dlclose(file.as_ptr());
            symbol
        }
    }

    /// A relative name may mean another file by now, and the program's own is not given.
    fn path(&self) -> Option<PathBuf> {
        match self.name.to_str() {
            Ok(name) if name.starts_with('/') => Some(name.into()),
            _ => anywarp_device::mapped_file(self.address),
        }
    }

    /// Its constants, if it has CUDA code and is not NVIDIA's.
    pub(super) fn constants(&self) -> Option<Vec<u8>> {
        let path = self.path().filter(|path| !crate::nvidia_libraries::is_nvidias(path))?;
        constants(&path, &[b".nv_fatbin"])
    }
}

/// The section of read-only data, if the file has these sections too.
pub fn constants(path: &Path, required: &[&[u8]]) -> Option<Vec<u8>> {
    let file = File::open(path).ok()?;
    let data = &ReadCache::new(&file);
    let sections =
        FileHeader64::<LittleEndian>::parse(data).ok()?.sections(LittleEndian, data).ok()?;
    let section = |name: &[u8]| Some(sections.section_by_name(LittleEndian, name)?.1);
    required.iter().try_for_each(|name| section(name).map(drop))?;
    let (start, size) = section(b".rodata")?.file_range(LittleEndian)?;
    let mut constants = vec![0; size.min(file.metadata().ok()?.len()) as usize];
    file.read_exact_at(&mut constants, start).ok().map(|()| constants)
}
