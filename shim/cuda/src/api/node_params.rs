//! Converts between CUDA's descriptions of nodes and the runtime's work.

use super::graph::host_function;
use super::launch::arguments;
use crate::entry::{In, check_flags};
use anywarp_abi::cuda::*;
use anywarp_runtime::graph::{self, KernelNode, NodeType, Work};
use anywarp_runtime::memory::{
    self, Allocation, Block, CheckedCopy, CheckedSet, Location, Side, Source,
};
use anywarp_runtime::module::{self, Function, Shape};
use anywarp_runtime::refusal::refuse_graph;
use anywarp_runtime::{Context, Event, Handle, Result, fail};
use std::ffi::c_void;
use std::sync::Arc;

/// Each later version of a description begins as its first does.
pub fn first_version<Later, First>(params: &Later) -> &First {
    const { assert!(size_of::<First>() <= size_of::<Later>()) };
    // SAFETY: both are plain data, and the first fits.
    unsafe { &*std::ptr::from_ref(params).cast() }
}

/// A description with every field zero or null.
pub fn blank<Params: Copy>() -> Params {
    // SAFETY: this is only used for CUDA's structures, which are numbers and pointers.
    unsafe { std::mem::zeroed() }
}

/// Null means the current context.
pub fn context(handle: CUcontext) -> Result<Arc<Context>> {
    if handle.is_null() { Context::current() } else { Context::get(handle as Handle) }
}

/// `old` is the work that it replaces, whose attributes stay.
fn kernel_in(
    params: &CUDA_KERNEL_NODE_PARAMS_v1,
    handle: Handle,
    home: CUcontext,
    old: Option<&Work>,
) -> Result<Work> {
    let shape = Shape {
        grid: [params.gridDimX, params.gridDimY, params.gridDimZ],
        block: [params.blockDimX, params.blockDimY, params.blockDimZ],
        dynamic_shared_bytes: params.sharedMemBytes,
        cooperative: old.is_some_and(Work::is_cooperative),
        cluster: old.and_then(Work::cluster),
    };
    let function = Function::resolve(handle, || context(home))?;
    // SAFETY: the program vouches for its arguments.
    let prepared = unsafe {
        let arguments = arguments(params.kernelParams as _, params.extra as _)?;
        module::prepare(function.handle, shape, arguments, &function.module.context)
    };
    prepared.map(Work::kernel)
}

pub fn old_kernel(params: &CUDA_KERNEL_NODE_PARAMS_v1, old: Option<&Work>) -> Result<Work> {
    kernel_in(params, params.func as Handle, std::ptr::null_mut(), old)
}

pub fn kernel(params: &CUDA_KERNEL_NODE_PARAMS, old: Option<&Work>) -> Result<Work> {
    let handle = if params.func.is_null() { params.kern as Handle } else { params.func as Handle };
    kernel_in(first_version(params), handle, params.ctx, old)
}

/// Pointers to the arguments, or a list for `extra`.
fn listing(kernel: &KernelNode) -> Result<*mut *mut c_void> {
    let (prepared, block) = (&kernel.prepared, kernel.prepared.arguments());
    let (description, start) = (prepared.function.kernel.description()?, block.as_ptr() as usize);
    let listing = kernel.listing.get_or_init(|| {
        if !prepared.was_packed {
            return description.params.iter().map(|param| start + param.offset as usize).collect();
        }
        let [buffer, size] =
            [CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT];
        // The size itself is kept behind the list's end.
        let mut list = Box::new([buffer as usize, start, size as usize, 0, 0, block.len()]);
        list[3] = &raw const list[5] as usize;
        list
    });
    Ok(listing.as_ptr() as _)
}

pub fn describe_kernel(work: &Work) -> Result<CUDA_KERNEL_NODE_PARAMS> {
    let mut params: CUDA_KERNEL_NODE_PARAMS = blank();
    let kernel = match work {
        Work::Kernel(kernel) => kernel,
        Work::Library(context, _) => {
            params.func = graph::library_function(context)?.handle as _;
            return Ok(CUDA_KERNEL_NODE_PARAMS { ctx: context.handle as _, ..params });
        }
        _ => return work.mismatch(NodeType::Kernel),
    };
    let (function, shape) = (&kernel.prepared.function, kernel.prepared.shape);
    [params.gridDimX, params.gridDimY, params.gridDimZ] = shape.grid;
    [params.blockDimX, params.blockDimY, params.blockDimZ] = shape.block;
    params.sharedMemBytes = shape.dynamic_shared_bytes;
    params.func = function.handle as _;
    if !function.kernel.library.is_nameless() {
        params.kern = function.kernel.handle as _;
    }
    params.ctx = function.module.context.handle as _;
    *if kernel.prepared.was_packed { &mut params.extra } else { &mut params.kernelParams } =
        listing(kernel)?;
    Ok(params)
}

pub fn copy(params: &CUDA_MEMCPY3D, context: Arc<Context>) -> Result<Work> {
    let (to, from, extent) = super::copy::cuboid_of(params)?;
    Ok(Work::Copy(context, Arc::new(CheckedCopy::new(to, from, extent)?)))
}

pub fn describe_copy(work: &Work) -> Result<CUDA_MEMCPY3D> {
    let Work::Copy(_, copy) = work else { return work.mismatch(NodeType::Memcpy) };
    let place = |side: Side| match side.location {
        Location::Host => (CU_MEMORYTYPE_HOST, side.address as *mut c_void, 0),
        Location::Device => (CU_MEMORYTYPE_DEVICE, std::ptr::null_mut(), side.address),
        Location::Any => (CU_MEMORYTYPE_UNIFIED, std::ptr::null_mut(), side.address),
        Location::Array(_) => (CU_MEMORYTYPE_ARRAY, std::ptr::null_mut(), 0),
    };
    let array = |side: Side| if let Location::Array(array) = side.location { array } else { 0 };
    let (mut it, to, from, source): (CUDA_MEMCPY3D, _, _, _) =
        (blank(), copy.to, copy.from, place(copy.from));
    (it.dstMemoryType, it.dstHost, it.dstDevice) = place(to);
    (it.srcMemoryType, it.srcHost, it.srcDevice) = (source.0, source.1.cast_const(), source.2);
    ([it.dstXInBytes, it.dstY, it.dstZ], it.dstPitch, it.dstHeight) =
        (to.origin, to.pitch, to.height);
    ([it.srcXInBytes, it.srcY, it.srcZ], it.srcPitch, it.srcHeight) =
        (from.origin, from.pitch, from.height);
    (it.dstArray, it.srcArray) = (array(to) as CUarray, array(from) as CUarray);
    [it.WidthInBytes, it.Height, it.Depth] = copy.extent;
    Ok(it)
}

pub fn set(params: &CUDA_MEMSET_NODE_PARAMS, context: Arc<Context>) -> Result<Work> {
    let CUDA_MEMSET_NODE_PARAMS { dst, pitch, value, elementSize, width, height } = *params;
    if ![1, 2, 4].contains(&elementSize) {
        fail!(InvalidValue, "the element size is {elementSize}, not 1, 2 or 4");
    }
    let element = &value.to_le_bytes()[..elementSize as usize];
    let set = CheckedSet::new((dst, pitch), element, [width, height])?;
    set.check_reach(&context).map(|()| Work::Set(context, Arc::new(set)))
}

/// Without a context, NVIDIA's driver takes that of the memory, and a graph's memory has none.
pub fn set_context(params: &CUDA_MEMSET_NODE_PARAMS, handle: CUcontext) -> Result<Arc<Context>> {
    let is_a_graphs = |it: &Allocation| matches!(it.source, Source::Graph);
    if handle.is_null() && memory::find(params.dst).as_deref().is_some_and(is_a_graphs) {
        fail!(InvalidValue, "a node that sets an allocation node's memory needs a context");
    }
    context(handle)
}

pub fn describe_set(work: &Work) -> Result<CUDA_MEMSET_NODE_PARAMS> {
    let Work::Set(_, set) = work else { return work.mismatch(NodeType::Memset) };
    let (fill, size) = (set.fill, set.element_bytes);
    Ok(CUDA_MEMSET_NODE_PARAMS {
        dst: fill.to.address,
        pitch: fill.to.row_pitch,
        value: u32::from_le_bytes(fill.pattern) >> (32 - 8 * size),
        elementSize: size as u32,
        width: fill.extent[0] / size,
        height: fill.extent[1],
    })
}

pub fn host(params: &CUDA_HOST_NODE_PARAMS, _: Option<&Work>) -> Result<Work> {
    host_function(params.fn_, params.userData as usize).map(Work::Host)
}

pub fn describe_host(work: &Work) -> Result<CUDA_HOST_NODE_PARAMS> {
    let Work::Host(host) = work else { return work.mismatch(NodeType::Host) };
    Ok(CUDA_HOST_NODE_PARAMS { fn_: Some(host.function), userData: host.data as _ })
}

pub fn batch(params: &CUDA_BATCH_MEM_OP_NODE_PARAMS, _: Option<&Work>) -> Result<Work> {
    // SAFETY: the program vouches for its array.
    let operations = unsafe { In::new(params.paramArray) };
    super::values::batch(context(params.ctx)?, operations.array(params.count)?, params.flags)
        .map(Work::Batch)
}

pub fn describe_batch(work: &Work) -> Result<CUDA_BATCH_MEM_OP_NODE_PARAMS> {
    let Work::Batch(batch) = work else { return work.mismatch(NodeType::BatchMemOp) };
    let (ctx, count) = (batch.context.handle as _, batch.given.len() as u32);
    Ok(CUDA_BATCH_MEM_OP_NODE_PARAMS {
        ctx,
        count,
        paramArray: batch.given.as_ptr() as _,
        flags: 0,
    })
}

/// For every type but those that need more than their parameters: a child, an allocation, a conditional.
pub fn any(params: &CUgraphNodeParams, old: Option<&Work>) -> Result<Work> {
    let it = &params.__bindgen_anon_1;
    // SAFETY: the union is plain data, and each arm reads the member that its type names.
    unsafe {
        match params.type_ {
            CU_GRAPH_NODE_TYPE_EMPTY => Ok(Work::Empty),
            CU_GRAPH_NODE_TYPE_KERNEL => kernel(first_version(&it.kernel), old),
            CU_GRAPH_NODE_TYPE_MEMCPY => {
                check_flags(it.memcpy.flags as u32, 0)?;
                copy(&it.memcpy.copyParams, context(it.memcpy.copyCtx)?)
            }
            CU_GRAPH_NODE_TYPE_MEMSET => set(first_version(&it.memset), context(it.memset.ctx)?),
            CU_GRAPH_NODE_TYPE_HOST => host(first_version(&it.host), old),
            CU_GRAPH_NODE_TYPE_WAIT_EVENT => Event::get(it.eventWait.event as _).map(Work::Wait),
            CU_GRAPH_NODE_TYPE_EVENT_RECORD => {
                Event::get(it.eventRecord.event as _).map(Work::Record)
            }
            CU_GRAPH_NODE_TYPE_BATCH_MEM_OP => batch(first_version(&it.memOp), old),
            CU_GRAPH_NODE_TYPE_MEM_FREE if old.is_none() => Block::at(it.free.dptr).map(Work::Free),
            CU_GRAPH_NODE_TYPE_MEM_ALLOC | CU_GRAPH_NODE_TYPE_MEM_FREE => {
                fail!(NotSupported, "changing an allocation or free node is not supported")
            }
            CU_GRAPH_NODE_TYPE_CONDITIONAL => {
                fail!(NotSupported, "changing a conditional node is not supported")
            }
            CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL | CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT => {
                refuse_graph("external semaphore nodes are not supported")
            }
            other => fail!(InvalidValue, "{other} is not a type of node"),
        }
    }
}
