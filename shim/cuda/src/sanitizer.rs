//! AddressSanitizer's shared runtime refuses to start unless it is the first library, which under a
//! preload it is not. That guards against a library that takes `malloc` from it, and ours do not.

/// The runtime calls this before it or this library is initialised. A program's own comes first.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const std::ffi::c_char {
    c"verify_asan_link_order=0".as_ptr()
}
