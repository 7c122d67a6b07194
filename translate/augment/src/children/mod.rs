//! CUDA's device runtime, through which kernels launch kernels. `kernels/children` has its source.

mod last_error;

pub use last_error::keep_last_error;

use anywarp_ptx::Library;

/// Each function has a name for CUDA 12 and later, one from before, and perhaps both again for
/// per-thread streams. All run the same code.
macro_rules! library {
    (plain: $($plain:ident)*; with_stream: $($ordered:ident)*; own: $($own:literal)*) => {
        Library {
            text: concat!(
                include_str!("../../../../kernels/children/runtime.ptx"),
                $(alias!("cuda", $plain, ""),)*
                $(
                    alias!("cuda", $ordered, ""),
                    alias!("cuda", $ordered, "_ptsz"),
                    alias!("__cudaCDP2", $ordered, "_ptsz"),
                )*
            ),
            functions: &[
                $(
                    concat!("__cudaCDP2", stringify!($ordered)),
                    concat!("__cudaCDP2", stringify!($ordered), "_ptsz"),
                    concat!("cuda", stringify!($ordered)),
                    concat!("cuda", stringify!($ordered), "_ptsz"),
                )*
                $(concat!("__cudaCDP2", stringify!($plain)), concat!("cuda", stringify!($plain)),)*
                $($own,)*
            ],
        }
    };
}

macro_rules! alias {
    ($prefix:literal, $name:ident, $suffix:literal) => {
        concat!(
            concat!(".weak .func ", $prefix, stringify!($name), $suffix, "();\n"),
            concat!(".alias ", $prefix, stringify!($name), $suffix),
            concat!(", __cudaCDP2", stringify!($name), ";\n"),
        )
    };
}

pub(crate) const DEVICE_RUNTIME: Library = library! {
    plain: GetParameterBuffer GetParameterBufferV2 GetLastError PeekAtLastError GetErrorName
        GetErrorString StreamCreateWithFlags StreamDestroy EventCreateWithFlags EventDestroy Malloc
        Free GetDevice GetDeviceCount RuntimeGetVersion DeviceGetAttribute DeviceGetLimit
        DeviceGetCacheConfig DeviceGetSharedMemConfig OccupancyMaxActiveBlocksPerMultiprocessor
        OccupancyMaxActiveBlocksPerMultiprocessorWithFlags;
    with_stream: LaunchDeviceV2 LaunchDevice StreamWaitEvent EventRecord EventRecordWithFlags
        MemcpyAsync Memcpy2DAsync Memcpy3DAsync MemsetAsync Memset2DAsync Memset3DAsync;
    own: "__cudaCDP2FuncGetAttributes" "cudaFuncGetAttributes" "cudaGraphLaunch"
};
