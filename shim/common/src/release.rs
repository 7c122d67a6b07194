//! Which of NVIDIA's releases a library stands for.

use crate::Out;
use crate::entry::{Failure, Status, give};
use std::ffi::{CStr, c_int, c_void};

/// Major, minor and patch level.
pub struct Version(pub [c_int; 3]);

impl Version {
    pub fn give_property<S: Status>(
        &self,
        property: c_int,
        value: Out<c_int>,
    ) -> Result<(), Failure<S>> {
        match self.0.get(property as usize) {
            Some(&part) => give(value, part),
            None => anywarp_core::fail!(InvalidValue, "{property} is not a library property"),
        }
    }
}

/// The same code is linked for each major, so this asks the loader whether this library's own
/// `symbol` has the version of that soname.
pub fn is_linked_as(soname: &CStr, symbol: &CStr) -> bool {
    // SAFETY: the names are C strings, and `dladdr` knows any address in a loaded library.
    unsafe {
        let mut own = std::mem::zeroed();
        libc::dladdr(is_linked_as as *const c_void, &mut own);
        let library = libc::dlopen(own.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let symbol = libc::dlvsym(library, symbol.as_ptr(), soname.as_ptr());
        libc::dlerror();
        !symbol.is_null()
    }
}
