//! The parts of ROCm's libraries that anywarp calls, which all supported versions must share.

use anyhow::{Context, Result, bail};
use regex::Regex;
use std::path::{Path, PathBuf};

/// A library that is opened at run time, as `Api`. The lists are regular expressions.
pub struct Library {
    pub language: &'static str,
    pub source: &'static str,
    pub functions: &'static str,
    pub constants: &'static str,
    /// Those that no function leads to, and those whose fields differ between versions.
    pub types: &'static [&'static str],
    pub opaque_types: &'static [&'static str],
}

pub const HIP: Library = Library {
    language: "c",
    // bindgen skips macros that are casts. HIP 7 words `hipMemAllocationProp` differently, so
    // `AllocationProp` takes its place.
    source: "#include <stdbool.h>
        #include <stddef.h>
        #include <hip/hip_runtime_api.h>
        enum LaunchParam {
            LAUNCH_PARAM_BUFFER_POINTER = (size_t)HIP_LAUNCH_PARAM_BUFFER_POINTER,
            LAUNCH_PARAM_BUFFER_SIZE = (size_t)HIP_LAUNCH_PARAM_BUFFER_SIZE,
            LAUNCH_PARAM_END = (size_t)HIP_LAUNCH_PARAM_END,
        };
        enum Location { LOCATION_DEVICE = hipMemLocationTypeDevice };
        struct AllocationProp {
            hipMemAllocationType type;
            hipMemAllocationHandleType handles;
            unsigned location_type;
            int location_id;
            void* unused[2];
        };
        _Static_assert(sizeof(struct AllocationProp) == sizeof(hipMemAllocationProp)
            && offsetof(hipMemAllocationProp, requestedHandleType) == 4
            && offsetof(hipMemAllocationProp, location) == 8);",
    functions: "hipInit|hipRuntimeGetVersion|hipGetErrorName|hipGetLastError\
        |hipGetDeviceCount|hipGetDevicePropertiesR0600|hip[GS]etDevice|hipDeviceGetAttribute\
        |hipDevice(CanAccessPeer|EnablePeerAccess)|hipMallocManaged|hipMemAdvise\
        |hipMem(Address(Reserve|Free)|Create|Release|Map|Unmap|(ExportTo|ImportFrom)ShareableHandle)\
        |hip(Import|Destroy)ExternalMemory|hipExternalMemoryGetMappedBuffer\
        |hipMemGetInfo|hipMalloc|hipFree|hipHost(Malloc|Free|Register|Unregister|GetDevicePointer)\
        |hipMemcpy(2D)?Async|hipMemsetD(8|16|32)Async\
        |hipStream(CreateWithFlags|Query|Synchronize|WaitEvent)|hipExtStreamCreateWithCUMask\
        |hipLaunchHostFunc|hipEvent(CreateWithFlags|Destroy|Record|Query|ElapsedTime)\
        |hipGraph(Create|AddKernelNode|Instantiate|ExecKernelNodeSetParams|Launch|(Exec)?Destroy)\
        |hipModule(LoadData|Unload|GetFunction|LaunchKernel)",
    constants: "hipSuccess|hipError(OutOfMemory|NotReady|NoDevice|InvalidDevice|IllegalAddress)\
        |hipErrorPeerAccessAlreadyEnabled|hipDeviceAttributeVirtualMemoryManagementSupported\
        |hipMemAttachGlobal|hipMemAdviseSet(CoarseGrain|PreferredLocation)\
        |hipMemAllocationTypePinned|LOCATION_DEVICE|hipMemHandleTypePosixFileDescriptor\
        |hipExternalMemoryHandleTypeOpaqueFd\
        |hipMemcpyDefault|hipStreamNonBlocking|hipEventDefault\
        |hipHostMalloc(Portable|Mapped|Coherent)|hipHostRegister(Portable|Mapped)|LAUNCH_PARAM_.*",
    types: &["LaunchParam", "hipDeviceArch_t", "AllocationProp", "Location"],
    opaque_types: &["hipDeviceArch_t", "hipMemAllocationProp"],
};

pub const RCCL: Library = Library {
    language: "c",
    source: "#include <rccl/rccl.h>",
    functions: "nccl(GetUniqueId|GetErrorString|GetLastError|Group(Start|End)|Send|Recv\
        |Comm(InitRank|Destroy|Abort|GetAsyncError)|RedOp(CreatePreMulSum|Destroy)\
        |AllReduce|Reduce|ReduceScatter|Broadcast|AllGather)\
        |hip([GS]etDevice|Event(CreateWithFlags|Destroy|Record|Query))",
    constants: "nccl(Success|RemoteError|InProgress|Sum|Prod|Max|Min|Avg|(Int|Uint)(8|32|64)|Float(16|32|64)\
        |Bfloat16|Scalar(Device|HostImmediate))|hipSuccess|hipErrorNotReady|hipEventDisableTiming",
    types: &[],
    opaque_types: &[],
};

pub const ROCBLAS: Library = Library {
    language: "c",
    source: "#include <rocblas/rocblas.h>",
    functions: "rocblas_(create_handle|status_to_string|set_(stream|(pointer|atomics)_mode)\
        |gemm_(strided_)?batched_ex)",
    constants: "rocblas_(status_(success|memory_error)|operation_(none|transpose)\
        |operation_conjugate_transpose|datatype_((f16|bf16|f32|f64|i8|i32)_r|(f32|f64)_c)\
        |pointer_mode_(host|device)|atomics_not_allowed|gemm_algo_standard)",
    types: &[],
    opaque_types: &[],
};

pub const HIPBLASLT: Library = Library {
    language: "c++",
    source: "#include <hipblaslt/hipblaslt.h>",
    functions: "hipblasLt(Create|Matmul|MatmulAlgoGetHeuristic\
        |(MatrixLayout|MatmulDesc|MatmulPreference)(Create|Destroy|SetAttribute))",
    constants: "HIPBLAS_(STATUS_(SUCCESS|ALLOC_FAILED)|OP_[NT]|COMPUTE_(32F|64F|32I))\
        |HIP_R_(16F|16BF|32F|64F|8I|32I)|HIPBLASLT_EPILOGUE_(DEFAULT|BIAS|GELU(_AUX)?(_BIAS)?)\
        |HIPBLASLT_MATRIX_LAYOUT_(BATCH_COUNT|STRIDED_BATCH_OFFSET)\
        |HIPBLASLT_MATMUL_DESC_(TRANS[AB]|EPILOGUE(_AUX_(POINTER|LD|BATCH_STRIDE))?|POINTER_MODE)\
        |HIPBLASLT_MATMUL_DESC_BIAS_(POINTER|DATA_TYPE)|HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES\
        |HIPBLASLT_POINTER_MODE_(HOST|ALPHA_DEVICE_VECTOR_BETA_HOST)",
    types: &["hipblasLtEpilogue_t", "hipblasLtPointerMode_t", "hipblasOperation_t"],
    opaque_types: &[],
};

pub const ROCFFT: Library = Library {
    language: "c",
    source: "#include <stddef.h>\n#include <rocfft/rocfft.h>",
    functions: "rocfft_(setup|execute|plan_(create|destroy|get_work_buffer_size)\
        |plan_description_(create|destroy|set_data_layout)\
        |execution_info_(create|destroy|set_stream|set_work_buffer))",
    constants: "rocfft_(status_success|transform_type_.*|precision_(single|double)|placement_.*\
        |array_type_(real|(complex|hermitian)_interleaved))",
    types: &[],
    opaque_types: &[],
};

impl Library {
    /// What each include folder declares, which must be the same.
    pub fn declarations(&self, folders: &[PathBuf]) -> Result<String> {
        let (newest, older) = folders.split_last().context("no include folder was given")?;
        let text = self.generate(newest)?;
        for folder in older {
            let other = self.generate(folder)?;
            if other != text {
                let lines = other.lines().zip(text.lines()).find(|(old, new)| old != new);
                bail!("{} and {} differ: {lines:?}", folder.display(), newest.display());
            }
        }
        Ok(text)
    }

    fn generate(&self, folder: &Path) -> Result<String> {
        let builder = bindgen::builder()
            .header_contents("source.h", self.source)
            .clang_args(["-x", self.language])
            .clang_args(["-D__HIP_PLATFORM_AMD__", &format!("-I{}", folder.display())])
            .dynamic_library_name("Api")
            .dynamic_link_require_all(true)
            .wrap_unsafe_ops(true)
            .sort_semantically(true)
            .generate_comments(false)
            .disable_header_comment()
            .prepend_enum_name(false)
            .derive_debug(false)
            .ctypes_prefix("ffi")
            .raw_line("use core::ffi;")
            .allowlist_function(self.functions)
            .allowlist_var(self.constants);
        let builder = self.types.iter().fold(builder, bindgen::Builder::allowlist_type);
        let builder = self.opaque_types.iter().fold(builder, bindgen::Builder::opaque_type);
        let text = builder.generate()?.to_string();
        self.without_other_constants(&text.replace("hipMemAllocationProp", "AllocationProp"))
    }

    /// An enum comes with all its values, and each version adds some.
    fn without_other_constants(&self, text: &str) -> Result<String> {
        let constant = Regex::new(r"(?m)^pub const (\w+):[^;]*;\n")?;
        let used = Regex::new(&format!("^({})$", self.constants))?;
        let keep = |found: &regex::Captures| match used.is_match(&found[1]) {
            true => found[0].to_owned(),
            false => String::new(),
        };
        Ok(constant.replace_all(text, keep).into_owned())
    }
}
