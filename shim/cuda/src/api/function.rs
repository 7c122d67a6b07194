//! What can be asked of functions and kernels.

use super::{check_bank_config, check_cache_config};
use crate::entry::{Out, check_flags};
use anywarp_abi::cuda::*;
use anywarp_runtime::driver::{self, device};
use anywarp_runtime::module::{Function, Kernel, Preference, Preferences};
use anywarp_runtime::{Handle, Result, Status, fail};
use std::ffi::c_char;

/// The one occupancy flag is about caching, which plays no part here.
const OCCUPANCY_FLAGS: u32 = 1;

/// CUDA 13.5's last, `CU_FUNC_ATTRIBUTE_SHARED_MEMORY_MODE`, which the bindings are too old for.
const LAST_ATTRIBUTE: CUfunction_attribute = 17;

/// `usage` gives the registers and the local memory.
fn attribute(
    which: CUfunction_attribute,
    kernel: &Kernel,
    set: Preferences,
    usage: impl Fn() -> Result<[u32; 2]>,
) -> Result<i32> {
    let description = kernel.description()?;
    let value = match which {
        CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => description.max_threads,
        CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => description.static_shared_bytes,
        CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES => description.const_bytes,
        CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES => usage()?[1],
        CU_FUNC_ATTRIBUTE_NUM_REGS => usage()?[0],
        CU_FUNC_ATTRIBUTE_PTX_VERSION => description.target,
        CU_FUNC_ATTRIBUTE_BINARY_VERSION => driver::get()?.capability,
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => set.dynamic_shared_limit(&description),
        CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => {
            return Ok(set.carveout.unwrap_or(-1));
        }
        CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET => description.cluster.is_explicit.into(),
        CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH..=CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH => {
            let axis = (which - CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH) as usize;
            description.cluster.required.map(|it| it[axis]).or(set.cluster[axis]).unwrap_or(0)
        }
        CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED => {
            set.allows_large_clusters.unwrap_or(false).into()
        }
        CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE => set.cluster_policy.unwrap_or(0),
        CU_FUNC_ATTRIBUTE_CACHE_MODE_CA | CU_FUNC_ATTRIBUTE_MAX..=LAST_ATTRIBUTE => 0,
        _ => fail!(InvalidValue, "{which} is not a function attribute"),
    };
    Ok(value as i32)
}

fn preference(which: CUfunction_attribute, value: i32) -> Result<Preference> {
    match which {
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => {
            Ok(Preference::DynamicSharedBytes(value))
        }
        CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => Ok(Preference::Carveout(value)),
        CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH..=CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH => {
            let axis = (which - CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH) as usize;
            Ok(Preference::ClusterSize { axis, size: value })
        }
        CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED => {
            Ok(Preference::LargeClusters(value != 0))
        }
        CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE => {
            Ok(Preference::ClusterPolicy(value))
        }
        _ => fail!(InvalidValue, "function attribute {which} cannot be set"),
    }
}

fn parameter(kernel: &Kernel, index: usize, offset: Out<usize>, size: Out<usize>) -> Result<()> {
    // Programs count the parameters by asking until this fails.
    let param = *kernel.description()?.params.get(index).ok_or(Status::InvalidValue)?;
    size.offer(param.size as usize);
    offset.set(param.offset as usize)
}

fn count(number: i32) -> Result<u32> {
    number.try_into().or_else(|_| fail!(InvalidValue, "a count cannot be {number}"))
}

fn best_shape(
    (grid, block): (Out<u32>, Out<u32>),
    function: Handle,
    (shared_for, shared): (CUoccupancyB2DSize, usize),
    limit: i32,
) -> Result<()> {
    // SAFETY: the program asked for these calls.
    let shared_for = |threads: u32| shared_for.map_or(shared, |it| unsafe { it(threads as i32) });
    let best = Function::get(function)?.best_shape(count(limit)?, shared_for)?;
    grid.set(best.0).and_then(|()| block.set(best.1))
}

entry_points! {
    fn cuFuncGetAttribute(value: Out<i32>, which: CUfunction_attribute, function: Handle) {
        let function = Function::get(function)?;
        value.set(attribute(which, &function.kernel, function.preferences(), || function.usage())?)
    }

    fn cuKernelGetAttribute(
        value: Out<i32>, which: CUfunction_attribute, kernel: Handle, ordinal: CUdevice,
    ) {
        let (kernel, device) = (Kernel::get(kernel)?, device(ordinal)?);
        value.set(attribute(which, &kernel, kernel.preferences(device), || kernel.usage(device))?)
    }

    fn cuFuncSetAttribute(function: Handle, which: CUfunction_attribute, value: i32) {
        Function::get(function)?.prefer(preference(which, value)?)
    }

    fn cuKernelSetAttribute(
        which: CUfunction_attribute, value: i32, kernel: Handle, ordinal: CUdevice,
    ) {
        Kernel::get(kernel)?.prefer(device(ordinal)?, preference(which, value)?)
    }

    fn cuFuncSetCacheConfig(function: Handle, config: CUfunc_cache) {
        Function::get(function).and_then(|_| check_cache_config(config))
    }

    fn cuKernelSetCacheConfig(kernel: Handle, config: CUfunc_cache, ordinal: CUdevice) {
        device(ordinal)?;
        Kernel::get(kernel).and_then(|_| check_cache_config(config))
    }

    fn cuFuncSetSharedMemConfig(function: Handle, config: CUsharedconfig) {
        Function::get(function).and_then(|_| check_bank_config(config))
    }

    fn cuFuncGetName(name: Out<*const c_char>, function: Handle) {
        name.set(Function::get(function)?.kernel.c_name.as_ptr())
    }

    fn cuKernelGetName(name: Out<*const c_char>, kernel: Handle) {
        name.set(Kernel::get(kernel)?.c_name.as_ptr())
    }

    fn cuFuncGetParamInfo(function: Handle, index: usize, offset: Out<usize>, size: Out<usize>) {
        parameter(&Function::get(function)?.kernel, index, offset, size)
    }

    fn cuKernelGetParamInfo(kernel: Handle, index: usize, offset: Out<usize>, size: Out<usize>) {
        parameter(&*Kernel::get(kernel)?, index, offset, size)
    }

    fn cuFuncGetModule(module: Out<Handle>, function: Handle) {
        module.set(Function::get(function)?.module.handle)
    }

    fn cuKernelGetLibrary(library: Out<Handle>, kernel: Handle) {
        library.set(Kernel::get(kernel)?.library.handle)
    }

    fn cuKernelGetFunction(function: Out<Handle>, kernel: Handle) {
        function.set(Function::get(Kernel::get(kernel)?.handle)?.handle)
    }

    // Loading is parsing: the code depends on the launch.
    fn cuFuncLoad(function: Handle) {
        Function::get(function)?.kernel.description().map(drop)
    }

    fn cuFuncIsLoaded(state: Out<CUfunctionLoadingState>, function: Handle) {
        state.set(match Function::get(function)?.kernel.is_parsed() {
            true => CU_FUNCTION_LOADING_STATE_LOADED,
            false => CU_FUNCTION_LOADING_STATE_UNLOADED,
        })
    }

    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
        blocks: Out<u32>, function: Handle, threads: i32, shared: usize,
    ) {
        blocks.set(Function::get(function)?.occupancy(count(threads)?, shared)?)
    }

    fn cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
        blocks: Out<u32>, function: Handle, threads: i32, shared: usize, flags: u32,
    ) {
        check_flags(flags, OCCUPANCY_FLAGS)?;
        blocks.set(Function::get(function)?.occupancy(count(threads)?, shared)?)
    }

    fn cuOccupancyMaxPotentialBlockSize(
        grid: Out<u32>, block: Out<u32>, function: Handle, shared_for: CUoccupancyB2DSize,
        shared: usize, limit: i32,
    ) {
        best_shape((grid, block), function, (shared_for, shared), limit)
    }

    fn cuOccupancyMaxPotentialBlockSizeWithFlags(
        grid: Out<u32>, block: Out<u32>, function: Handle, shared_for: CUoccupancyB2DSize,
        shared: usize, limit: i32, flags: u32,
    ) {
        check_flags(flags, OCCUPANCY_FLAGS)?;
        best_shape((grid, block), function, (shared_for, shared), limit)
    }

    fn cuOccupancyAvailableDynamicSMemPerBlock(
        bytes: Out<usize>, function: Handle, blocks: i32, threads: i32,
    ) {
        bytes.set(Function::get(function)?.available_shared(count(blocks)?, count(threads)?)?)
    }
}
