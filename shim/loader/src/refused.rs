//! NVIDIA's libraries that cannot run here. Left alone they crash or report an internal error, so
//! the functions that every use begins with fail instead, and say why.

use crate::system::Address;
use anywarp_common::{c_name, driver};
use std::arch::global_asm;
use std::ffi::{CStr, c_int};
use std::sync::Once;

struct Refusal {
    /// The library's own code for a failure of this kind.
    status: c_int,
    cause: &'static str,
    logged: Once,
}

impl Refusal {
    fn give(&self, function: &CStr) -> c_int {
        self.logged.call_once(|| driver::log(function, self.cause));
        self.status
    }
}

/// A function is exported under each of its library's versions, as in `wrappers`. It ignores its
/// arguments, which C's convention allows.
macro_rules! refuse {
    ($($library:ident $versions:tt: $status:literal, $cause:literal, $($name:ident)+;)+) => {
        $(
            static $library: Refusal =
                Refusal { status: $status, cause: $cause, logged: Once::new() };
            $(refuse!(@function $library $name $versions);)+
        )+

        pub fn find(name: &CStr) -> Option<Address> {
            $($(if name == c_name!($name) {
                return Some($name as Address);
            })+)+
            None
        }
    };
    (@function $library:ident $name:ident [$($version:literal),+]) => {
        #[allow(non_snake_case)]
        extern "C" fn $name() -> c_int {
            $library.give(c_name!($name))
        }
        global_asm!(".text", $(versioned!(stringify!($name), "@", $version),)+ "jmp {}", sym $name);
    };
}

refuse! {
    CUDNN ["libcudnn.so.8", "libcudnn.so.9"]: 3000,
        "anywarp does not provide cuDNN, and NVIDIA's cannot run on it",
        cudnnCreate;
    NCCL ["UNVERSIONED"]: 5,
        "anywarp does not provide NCCL, and NVIDIA's cannot run on it: in PyTorch, use the gloo back end",
        ncclGetUniqueId ncclCommInitAll ncclCommInitRank ncclCommInitRankConfig
        ncclCommInitRankScalable;
}
