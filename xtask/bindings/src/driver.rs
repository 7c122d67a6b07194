//! The driver API: its types, its errors and its entry points.

use crate::{entry_points, nvidia, save};
use anyhow::{Context, Result};
use regex::Regex;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

/// The types that the shim names; what they contain comes along.
const TYPES: &str = "CUresult|CUdevice|CUdeviceptr|CUuuid|CUcontext|CUmodule|CUlibrary|CUfunction\
    |CUkernel|CUstream|CUevent|CUgraph|CUgraphExec|CUdevice_attribute|CUfunction_attribute\
    |CUpointer_attribute|CUlimit|CUctx_flags|CUstream_flags|CUevent_flags|CUmemAttach_flags\
    |CUDA_MEMCPY2D|CUDA_MEMCPY3D|CUDA_MEMCPY3D_PEER|CUlaunchConfig|CUjit_option|CUlibraryOption\
    |CUmoduleLoadingMode|CUdriverProcAddressQueryResult|CUdriverProcAddress_flags|CUhostFn\
    |CUstreamCallback|CUstreamCaptureStatus|CUstreamCaptureMode|CUgraphExecUpdateResultInfo\
    |CUoccupancyB2DSize|CUfunc_cache|CUsharedconfig|CUctxCreateParams|CUmemLocation|CUmem_advise\
    |CUfunctionLoadingState|CUgraphInstantiate_flags|CUDA_POINTER_ATTRIBUTE_ACCESS_FLAGS\
    |CUgraphNodeParams|CUgraphEdgeData|CUDA_(KERNEL|MEMSET|HOST|MEM_ALLOC|BATCH_MEM_OP)_NODE_PARAMS\
    |CUDA_KERNEL_NODE_PARAMS_v1|CUDA_GRAPH_INSTANTIATE_PARAMS|CUgraphDebugDot_flags\
    |CUgraphMem_attribute|CUgraphDependencyType|CUuserObject(Retain)?_flags\
    |CUstream(WaitValue|WriteValue|MemoryBarrier|UpdateCaptureDependencies)_flags\
    |CUmemPool_attribute|CUmemAllocationProp|CUmemAllocationGranularity_flags|CUmem_range_attribute\
    |CUdevResource|CUdevSmResourceSplit_flags|CUgreenCtxCreate_flags|CUipcMem_flags|CUasyncCallback\
    |CUcoredumpSettings|CUCoredumpGenerationFlags|CUmemAllocationCompType\
    |CUmemcpyAttributes|CUmemcpyFlags|CUDA_MEMCPY3D_BATCH_OP|CUjitInputType|CUlinkState\
    |CUjit_(target|fallback|cacheMode)|CUdevice_P2PAttribute|CUcomputemode|CUdevprop\
    |CUoccupancy_flags|CUflushGPUDirectRDMAWrites(Options|Scope|Target)|CUatomicOperation(Capability)?\
    |CUlog(Level|Iterator|sCallback|sCallbackHandle)|CUDA_ARRAY(3D)?_DESCRIPTOR|CUmipmappedArray";
const CONSTANTS: &str = "CU_MEMHOSTALLOC_.*|CU_MEMHOSTREGISTER_.*|CU_LAUNCH_PARAM_.*_AS_INT\
    |CU_GRAPH_KERNEL_NODE_PORT_.*|CUDA_ARRAY3D_.*|CU_TRSF_.*";

/// It names the type of each function that it calls.
const CLIENT: &str = "libs/driver/src/api.rs";

pub fn generate(output: &Path, roots: &[PathBuf]) -> Result<()> {
    let toolkits: Vec<_> = roots.iter().map(|root| root.join("targets/x86_64-linux")).collect();
    let types = declarations(&toolkits.last().context("no toolkit is given")?.join("include"))?;
    save(&output.join("errors.rs"), &error_names(&types)?)?;
    save(&output.join("entry_points.rs"), &entry_points::table(&toolkits)?)?;
    save(&output.join("types.rs"), &types)
}

fn declarations(folder: &Path) -> Result<String> {
    let mut builder = nvidia::builder(&[folder.into()], "#include <cudaTypedefs.h>");
    for called in Regex::new(r"PFN_\w+")?.find_iter(&fs::read_to_string(CLIENT)?) {
        builder = builder.allowlist_type(called.as_str());
    }
    Ok(builder.allowlist_type(TYPES).allowlist_var(CONSTANTS).generate()?.to_string())
}

fn error_names(types: &str) -> Result<String> {
    let mut text = String::from("pub const ERROR_NAMES: &[(u32, &core::ffi::CStr)] = &[\n");
    for found in Regex::new(r"const (\w+): cudaError_enum =\s+(\d+);")?.captures_iter(types) {
        writeln!(text, "    ({}, c\"{}\"),", &found[2], &found[1])?;
    }
    Ok(text + "];\n")
}
