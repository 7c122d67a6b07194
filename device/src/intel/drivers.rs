//! Finds and opens Intel's OpenCL drivers.
//!
//! An ICD loader would open every vendor's driver. Some bring an LLVM of their own, and NVIDIA's
//! may open libcuda, which is this library. So this reads the loader's list and opens only Intel's.

use super::Kind;
use super::opencl::*;
use crate::Unavailable;
use libloading::Library;
use opencl_sys::cl_function_types::{clGetExtensionFunctionAddress_t, clGetPlatformIDs_t};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::{env, fs};

const VENDORS: &str = "/etc/OpenCL/vendors";
const LOADER: &str = "libOpenCL.so.1";

impl Kind {
    fn library(self) -> &'static str {
        match self {
            Self::Gpu => "libigdrcl.so",
            Self::Cpu => "libintelocl.so",
        }
    }

    pub(super) fn advice(self) -> &'static str {
        match self {
            Self::Gpu => "install a recent intel-opencl-icd, Intel's compute runtime",
            Self::Cpu => "install a recent intel-opencl-rt, Intel's CPU runtime",
        }
    }
}

fn setting(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// Every vendor's library, as the loaders of Khronos and of ocl-icd find them.
fn registered() -> Vec<PathBuf> {
    let vendors = PathBuf::from(setting("OCL_ICD_VENDORS").unwrap_or(VENDORS.into()));
    let is_list = |path: &PathBuf| path.extension().is_some_and(|it| it == "icd");
    let mut entries: Vec<_> = match fs::read_dir(&vendors) {
        Ok(folder) => folder.flatten().map(|entry| entry.path()).filter(is_list).collect(),
        Err(_) if is_list(&vendors) => vec![Path::new(VENDORS).join(vendors)],
        Err(_) => vendors.is_file().then_some(vendors).into_iter().collect(),
    };
    entries.sort();
    let library = |entry: PathBuf| match is_list(&entry) {
        true => Some(fs::read_to_string(entry).ok()?.lines().next()?.trim().into()),
        false => Some(entry),
    };
    let named = setting("OCL_ICD_FILENAMES");
    named.iter().flat_map(env::split_paths).chain(entries.into_iter().filter_map(library)).collect()
}

/// The platforms of Intel's driver for this kind of device. There may be none.
pub fn platforms(kind: Kind) -> Result<Vec<Platform>, Unavailable> {
    let registered = registered();
    let is_ours = |path: &&PathBuf| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(kind.library()))
    };
    let mut broken = None;
    for path in registered.iter().filter(is_ours) {
        match open(path) {
            Ok(platforms) => return Ok(platforms),
            Err(cause) => broken.get_or_insert(format!("cannot load {}: {cause}", path.display())),
        };
    }
    if let Some(cause) = broken {
        return Err(Unavailable::Unusable(format!("{cause}; {}", kind.advice())));
    }
    // Where there is no list at all, the loader may have been built to look elsewhere.
    let unlisted = [Some(kind.library()), registered.is_empty().then_some(LOADER)];
    let mut found = unlisted.into_iter().flatten().filter_map(|name| open(Path::new(name)).ok());
    found.find(|platforms| !platforms.is_empty()).ok_or_else(|| {
        Unavailable::Absent(format!(
            "Intel's OpenCL driver ({}) is not in OCL_ICD_FILENAMES, OCL_ICD_VENDORS, {VENDORS} \
             or the library path; {}",
            kind.library(),
            kind.advice()
        ))
    })
}

/// Intel's platforms in a driver or a loader.
pub fn open(path: &Path) -> Result<Vec<Platform>, String> {
    // SAFETY: this runs the initialisers of the driver that the user installed.
    let library = unsafe { Library::new(path) }.map_err(|error| error.to_string())?;
    // It may start threads, so it stays loaded.
    let library = std::mem::ManuallyDrop::new(library);
    // SAFETY: the functions have these types, and get room for what they write.
    let ids = unsafe {
        let list: clGetPlatformIDs_t = if path == Path::new(LOADER) {
            library.get(b"clGetPlatformIDs").ok().and_then(|symbol| *symbol)
        } else {
            let find =
                library.get::<clGetExtensionFunctionAddress_t>(b"clGetExtensionFunctionAddress");
            let find = find.ok().and_then(|symbol| *symbol);
            find.and_then(|find| std::mem::transmute(find(c"clIcdGetPlatformIDsKHR".as_ptr())))
        };
        let list = list.ok_or("it is not an OpenCL driver")?;
        // A driver that finds no GPU fails here, and leaves the count at zero.
        let mut count = 0;
        list(0, null_mut(), &mut count);
        let mut ids = vec![null_mut(); count as usize];
        if count != 0 {
            let status = list(count, ids.as_mut_ptr(), null_mut());
            check("clGetPlatformIDs", status).map_err(|error| error.to_string())?;
        }
        ids
    };
    let is_intels = |platform: &Platform| {
        // SAFETY: the platform is valid.
        let vendor = unsafe { info!(platform, clGetPlatformInfo(platform.0, CL_PLATFORM_VENDOR)) };
        vendor.is_ok_and(|vendor| vendor.text().contains("Intel"))
    };
    Ok(ids.into_iter().map(Platform).filter(is_intels).collect())
}
