//! Puts our wrappers in front of functions of NVIDIA's NVRTC and nvJitLink, which stay loaded.

mod jitlink;
mod nvrtc;
mod options;
mod slots;

use crate::system::{Address, Library};
use std::arch::global_asm;
use std::ffi::CStr;

/// The wrapper of this name, for the library that holds `theirs`.
pub fn find(name: &CStr, theirs: impl FnOnce() -> Option<Address>) -> Option<Address> {
    let wrappers = wrappers(without_version(name.to_bytes()))?;
    Some(wrappers[slots::claim(Library::holding(theirs()?)?)?])
}

/// nvJitLink's header turns `nvJitLinkCreate` into `__nvJitLinkCreate_12_9`.
fn without_version(name: &[u8]) -> &[u8] {
    let marked = name.strip_prefix(b"__nv").map(|_| &name[2..]);
    marked.and_then(|name| name.split(|&byte| byte == b'_').next()).unwrap_or(name)
}

macro_rules! export {
    (nvrtc $name:ident $wrapper:ident $major:literal $slot:literal) => {
        global_asm!(
            ".text",
            versioned!(stringify!($name), "@libnvrtc.so.", $major),
            "jmp {}",
            sym nvrtc::$wrapper::<$slot>,
        );
    };
    (jitlink $name:ident $wrapper:ident $major:literal $slot:literal) => {
        global_asm!(
            ".text",
            versioned!(stringify!($name), "@libnvJitLink.so.", $major),
            ".irp minor, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9",
            versioned!("__", stringify!($name), "_", $major, "_\\minor@libnvJitLink.so.", $major),
            ".endr",
            "jmp {}",
            sym jitlink::$wrapper::<$slot>,
        );
    };
}

macro_rules! wrap {
    ($($module:ident in $slot_12:literal, $slot_13:literal { $($name:ident: $wrapper:ident,)+ })+) => {
        $($(
            export!($module $name $wrapper 12 $slot_12);
            export!($module $name $wrapper 13 $slot_13);
        )+)+

        /// A function's wrappers for the slots that can be claimed.
        fn wrappers(name: &[u8]) -> Option<[Address; slots::CLAIMABLE]> {
            $($(if name == stringify!($name).as_bytes() {
                use $module::$wrapper as it;
                let all = [it::<4>, it::<5>, it::<6>, it::<7>, it::<8>, it::<9>, it::<10>, it::<11>];
                return Some(all.map(|wrapper| wrapper as Address));
            })+)+
            None
        }
    };
}

wrap! {
    nvrtc in 0, 1 {
        nvrtcCompileProgram: compile,
        nvrtcDestroyProgram: destroy,
        nvrtcGetCUBINSize: cubin_size,
        nvrtcGetCUBIN: cubin,
    }
    jitlink in 2, 3 {
        nvJitLinkCreate: create,
        nvJitLinkDestroy: destroy,
        nvJitLinkAddData: add_data,
        nvJitLinkAddFile: add_file,
        nvJitLinkComplete: complete,
        nvJitLinkGetLinkedCubinSize: cubin_size,
        nvJitLinkGetLinkedCubin: cubin,
        nvJitLinkGetErrorLogSize: error_log_size,
        nvJitLinkGetErrorLog: error_log,
    }
}
