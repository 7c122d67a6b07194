//! What the library says of itself.

use anywarp_common::entry::give;
use anywarp_common::release::{Version, is_linked_as};
use anywarp_common::{Out, export};
use std::ffi::c_int;
use std::sync::LazyLock;

/// Those of CUDA 11.8, 12.9 and 13.0.
static VERSION: LazyLock<Version> = LazyLock::new(|| {
    let is = |soname| is_linked_as(soname, c"cufftGetVersion");
    Version(match () {
        () if is(c"libcufft.so.10") => [10, 9, 0],
        () if is(c"libcufft.so.11") => [11, 4, 1],
        () => [12, 0, 0],
    })
});

export! {
    fn cufftGetVersion(version: Out<c_int>) {
        let [major, minor, patch] = VERSION.0;
        give(version, major * 1000 + minor * 100 + patch)
    }

    fn cufftGetProperty(property: c_int, value: Out<c_int>) {
        VERSION.give_property(property, value)
    }
}
