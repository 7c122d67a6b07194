//! Adding a graph's nodes, and reading and changing their parameters, there or in an executable.

use super::graph::edges;
use super::node_params::{self as params, blank, context, first_version};
use crate::entry::{In, Out};
use anywarp_abi::cuda::*;
use anywarp_runtime::graph::{self, Edge, Executable, Graph, NodeType, Work};
use anywarp_runtime::memory::Block;
use anywarp_runtime::{Context, Event, Handle, Result, fail};
use std::mem::offset_of;
use std::sync::Arc;

fn add(
    node: Out<Handle>,
    graph: Handle,
    (after, count): (In<Handle>, usize),
    work: impl FnOnce() -> Result<Work>,
) -> Result<()> {
    let (graph, edges) = (Graph::get(graph)?, edges(after, In::default(), count)?);
    node.fill(|| graph.add(work()?, &edges))
}

/// `make` gets the node's work so far.
fn change(node: Handle, make: impl FnOnce(&Work) -> Result<Work>) -> Result<()> {
    graph::set_work(node, make(&graph::work_of(node)?)?)
}

fn change_in(
    executable: Handle,
    node: Handle,
    make: impl FnOnce(&Work) -> Result<Work>,
) -> Result<()> {
    let executable = Executable::get(executable)?;
    executable.set_work(node, make(&executable.work_of(node)?)?)
}

fn context_of(work: &Work) -> Result<Arc<Context>> {
    work.context().cloned().map_or_else(Context::current, Ok)
}

/// Writes the address to `address`.
fn add_allocation(
    graph: &Arc<Graph>,
    edges: &[Edge],
    it: CUDA_MEM_ALLOC_NODE_PARAMS,
    address: Out<CUdeviceptr>,
) -> Result<Handle> {
    let home = super::pool::home_of(&it.poolProps)?;
    // SAFETY: the program vouches for its array.
    for access in unsafe { In::new(it.accessDescs) }.list(it.accessDescCount)? {
        super::pool::grant(home, access)?;
    }
    let (node, start) = graph.add_allocation(home, it.bytesize, edges)?;
    address.set(start).map(|()| node)
}

fn add_any(graph: Handle, edges: &[Edge], given: Out<CUgraphNodeParams>) -> Result<Handle> {
    let (graph, any) = (Graph::get(graph)?, given.read()?);
    // SAFETY: the union is plain data, and each arm uses the member that its type names.
    let (child, allocation) = unsafe { (any.__bindgen_anon_1.graph, any.__bindgen_anon_1.alloc) };
    match (any.type_, child.ownership) {
        (CU_GRAPH_NODE_TYPE_GRAPH, CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE) => {
            graph.adopt(Graph::get(child.graph as Handle)?, edges)
        }
        (CU_GRAPH_NODE_TYPE_GRAPH, _) => graph.add(clone_of(child.graph as Handle)?, edges),
        (CU_GRAPH_NODE_TYPE_MEM_ALLOC, _) => {
            let address = given.field(offset_of!(CUgraphNodeParams, __bindgen_anon_1.alloc.dptr));
            add_allocation(&graph, edges, *first_version(&allocation), address)
        }
        (CU_GRAPH_NODE_TYPE_CONDITIONAL, _) => super::conditional::add(&graph, edges, given),
        _ => graph.add(params::any(&any, None)?, edges),
    }
}

fn clone_of(graph: Handle) -> Result<Work> {
    Work::child_clone(&*Graph::get(graph)?)
}

/// The graph, if that is what the parameters describe.
fn child_in(any: &CUgraphNodeParams) -> Result<Option<Handle>> {
    // SAFETY: the union is plain data.
    let child = unsafe { any.__bindgen_anon_1.graph };
    match any.type_ {
        CU_GRAPH_NODE_TYPE_GRAPH if child.ownership != CU_GRAPH_CHILD_GRAPH_OWNERSHIP_CLONE => {
            fail!(NotSupported, "moving a graph into an existing node is not supported")
        }
        kind => Ok((kind == CU_GRAPH_NODE_TYPE_GRAPH).then_some(child.graph as Handle)),
    }
}

/// The four functions of a type of node whose parameters are one structure.
macro_rules! structured_nodes {
    ($($type:ty, $make:expr, $describe:expr => $add:ident, $get:ident, $set:ident, $exec:ident;)*) => {$(
        entry_points! {
            fn $add(node: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, it: In<$type>) {
                add(node, graph, (after, count), || $make(it.get()?, None))
            }

            fn $get(node: Handle, it: Out<$type>) {
                it.set(*first_version(&$describe(&graph::work_of(node)?)?))
            }

            fn $set(node: Handle, it: In<$type>) {
                change(node, |old| $make(it.get()?, Some(old)))
            }

            fn $exec(executable: Handle, node: Handle, it: In<$type>) {
                change_in(executable, node, |old| $make(it.get()?, Some(old)))
            }
        }
    )*};
}

structured_nodes! {
    CUDA_KERNEL_NODE_PARAMS_v1, params::old_kernel, params::describe_kernel =>
        cuGraphAddKernelNode, cuGraphKernelNodeGetParams,
        cuGraphKernelNodeSetParams, cuGraphExecKernelNodeSetParams;
    CUDA_KERNEL_NODE_PARAMS, params::kernel, params::describe_kernel =>
        cuGraphAddKernelNode_v2, cuGraphKernelNodeGetParams_v2,
        cuGraphKernelNodeSetParams_v2, cuGraphExecKernelNodeSetParams_v2;
    CUDA_HOST_NODE_PARAMS, params::host, params::describe_host =>
        cuGraphAddHostNode, cuGraphHostNodeGetParams,
        cuGraphHostNodeSetParams, cuGraphExecHostNodeSetParams;
    CUDA_BATCH_MEM_OP_NODE_PARAMS, params::batch, params::describe_batch =>
        cuGraphAddBatchMemOpNode, cuGraphBatchMemOpNodeGetParams,
        cuGraphBatchMemOpNodeSetParams, cuGraphExecBatchMemOpNodeSetParams;
}

/// The same, for a type whose context is given apart.
macro_rules! transfer_nodes {
    ($(
        $type:ty, $make:expr, $context:expr, $describe:expr =>
            $add:ident, $get:ident, $set:ident, $exec:ident;
    )*) => {$(
        entry_points! {
            fn $add(
                node: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, it: In<$type>,
                home: CUcontext,
            ) {
                add(node, graph, (after, count), || $make(it.get()?, $context(it.get()?, home)?))
            }

            fn $get(node: Handle, it: Out<$type>) {
                it.set($describe(&graph::work_of(node)?)?)
            }

            fn $set(node: Handle, it: In<$type>) {
                change(node, |old| $make(it.get()?, context_of(old)?))
            }

            fn $exec(executable: Handle, node: Handle, it: In<$type>, home: CUcontext) {
                change_in(executable, node, |_| $make(it.get()?, $context(it.get()?, home)?))
            }
        }
    )*};
}

transfer_nodes! {
    CUDA_MEMCPY3D, params::copy, |_, home| context(home), params::describe_copy =>
        cuGraphAddMemcpyNode, cuGraphMemcpyNodeGetParams,
        cuGraphMemcpyNodeSetParams, cuGraphExecMemcpyNodeSetParams;
    CUDA_MEMSET_NODE_PARAMS, params::set, params::set_context, params::describe_set =>
        cuGraphAddMemsetNode, cuGraphMemsetNodeGetParams,
        cuGraphMemsetNodeSetParams, cuGraphExecMemsetNodeSetParams;
}

macro_rules! event_nodes {
    ($($work:ident, $type:ident => $add:ident, $get:ident, $set:ident, $exec:ident;)*) => {$(
        entry_points! {
            fn $add(node: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, event: Handle) {
                add(node, graph, (after, count), || Event::get(event).map(Work::$work))
            }

            fn $get(node: Handle, event: Out<Handle>) {
                match graph::work_of(node)? {
                    Work::$work(it) => event.set(it.handle),
                    other => other.mismatch(NodeType::$type),
                }
            }

            fn $set(node: Handle, event: Handle) {
                change(node, |_| Event::get(event).map(Work::$work))
            }

            fn $exec(executable: Handle, node: Handle, event: Handle) {
                change_in(executable, node, |_| Event::get(event).map(Work::$work))
            }
        }
    )*};
}

event_nodes! {
    Record, EventRecord => cuGraphAddEventRecordNode, cuGraphEventRecordNodeGetEvent,
        cuGraphEventRecordNodeSetEvent, cuGraphExecEventRecordNodeSetEvent;
    Wait, EventWait => cuGraphAddEventWaitNode, cuGraphEventWaitNodeGetEvent,
        cuGraphEventWaitNodeSetEvent, cuGraphExecEventWaitNodeSetEvent;
}

entry_points! {
    fn cuGraphAddEmptyNode(node: Out<Handle>, graph: Handle, after: In<Handle>, count: usize) {
        add(node, graph, (after, count), || Ok(Work::Empty))
    }

    fn cuGraphAddChildGraphNode(
        node: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, child: Handle,
    ) {
        add(node, graph, (after, count), || clone_of(child))
    }

    fn cuGraphChildGraphNodeGetGraph(node: Handle, graph: Out<Handle>) {
        match graph::work_of(node)? {
            Work::Child(child) => graph.set(child.handle),
            other => other.mismatch(NodeType::Graph),
        }
    }

    fn cuGraphExecChildGraphNodeSetParams(executable: Handle, node: Handle, child: Handle) {
        Executable::get(executable)?.set_child(node, &*Graph::get(child)?)
    }

    fn cuGraphAddMemAllocNode(
        node: Out<Handle>, graph: Handle, after: In<Handle>, count: usize,
        it: Out<CUDA_MEM_ALLOC_NODE_PARAMS>,
    ) {
        let (graph, edges) = (Graph::get(graph)?, edges(after, In::default(), count)?);
        let address = it.field(offset_of!(CUDA_MEM_ALLOC_NODE_PARAMS, dptr));
        node.fill(|| add_allocation(&graph, &edges, it.read()?, address))
    }

    fn cuGraphMemAllocNodeGetParams(node: Handle, it: Out<CUDA_MEM_ALLOC_NODE_PARAMS>) {
        match graph::work_of(node)? {
            Work::Allocate(block, bytesize) => {
                let poolProps = super::pool::properties_of(block.pool.home);
                it.set(CUDA_MEM_ALLOC_NODE_PARAMS { poolProps, bytesize, dptr: block.start, ..blank() })
            }
            other => other.mismatch(NodeType::MemAlloc),
        }
    }

    fn cuGraphAddMemFreeNode(
        node: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, address: CUdeviceptr,
    ) {
        add(node, graph, (after, count), || Block::at(address).map(Work::Free))
    }

    fn cuGraphMemFreeNodeGetParams(node: Handle, address: Out<CUdeviceptr>) {
        match graph::work_of(node)? {
            Work::Free(block) => address.set(block.start),
            other => other.mismatch(NodeType::MemFree),
        }
    }

    fn cuGraphAddNode(
        node: Out<Handle>, graph: Handle, after: In<Handle>, count: usize,
        any: Out<CUgraphNodeParams>,
    ) {
        node.fill(|| add_any(graph, &edges(after, In::default(), count)?, any))
    }

    fn cuGraphAddNode_v2(
        node: Out<Handle>, graph: Handle, after: In<Handle>, data: In<CUgraphEdgeData>,
        count: usize, any: Out<CUgraphNodeParams>,
    ) {
        node.fill(|| add_any(graph, &edges(after, data, count)?, any))
    }

    fn cuGraphNodeSetParams(node: Handle, any: In<CUgraphNodeParams>) {
        let any = any.get()?;
        change(node, |old| child_in(any)?.map_or_else(|| params::any(any, Some(old)), clone_of))
    }

    fn cuGraphExecNodeSetParams(executable: Handle, node: Handle, any: In<CUgraphNodeParams>) {
        let any = any.get()?;
        match child_in(any)? {
            Some(child) => Executable::get(executable)?.set_child(node, &*Graph::get(child)?),
            None => change_in(executable, node, |old| params::any(any, Some(old))),
        }
    }
}
