//! The way to anywarp's libcuda, which is opened at first use.

use crate::{Error, Kind, Result, fail};
use anywarp_abi::private::{self, Services, Table};
use anywarp_driver::{Driver, call};
use std::ffi::{CStr, OsStr};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::LazyLock;

/// What to say when there is no [`Link`].
pub const ABSENT: &str = "this library of anywarp needs the libcuda.so.1 of the same release: \
    preload both, or use `anywarp run`";

pub struct Link {
    pub public: Driver,
    pub services: &'static dyn Services,
}

pub fn find() -> Option<&'static Link> {
    static LINK: LazyLock<Option<Link>> = LazyLock::new(|| {
        let (public, mut table) = (Driver::open("libcuda.so.1").ok()?, std::ptr::null());
        // SAFETY: the id has 16 bytes, and the table starts with a version that vouches for the rest.
        unsafe {
            call!(public, cuGetExportTable(&mut table, private::TABLE_ID.as_ptr().cast())).ok()?;
            let is_ours = *table.cast::<u64>() == private::VERSION;
            is_ours.then(|| Link { public, services: (*table.cast::<Table>()).services })
        }
    });
    LINK.as_ref()
}

pub fn get() -> Result<&'static Link> {
    find().map_or_else(|| fail!(NotInitialized, "{ABSENT}"), Ok)
}

/// The current context, which is made if need be.
pub fn attach() -> Result<usize> {
    get()?.services.attach().map_err(|failure| match Error::from(failure) {
        error if error.kind == Kind::Failed => error.as_kind(Kind::NotInitialized),
        error => error,
    })
}

/// Writes a line about a function that failed, as `ANYWARP_LOG` allows.
pub fn log(function: &CStr, cause: &str) {
    let function = function.to_string_lossy();
    match find() {
        Some(link) => link.services.log_error(format_args!("{function}: {cause}")),
        None => drop(writeln!(std::io::stderr(), "anywarp: {function}: {cause}")),
    }
}

/// The file from which the code at `address` was loaded, as the loader knows it.
pub fn file_of(address: *const ()) -> Option<PathBuf> {
    // SAFETY: the loader fills in `found`, whose name lives as long as the library.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address.cast(), &mut found) != 0)
            .then(|| OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes()).into())
    }
}
