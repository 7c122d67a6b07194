//! Graphs as a whole, their edges, and the user objects that they hold.

use crate::entry::{In, Out, check_flags};
use anywarp_abi::cuda::*;
use anywarp_runtime::graph::{self, Edge, Graph, HostFunction, UserObject};
use anywarp_runtime::{Handle, Result, fail};
use std::cell::Cell;
use std::ffi::{OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

/// A count that says how much room there is, and is then set to how much was used.
type Count = In<Cell<usize>>;

fn edge_data(data: &CUgraphEdgeData) -> Result<u64> {
    let CUgraphEdgeData { from_port, to_port, type_, reserved } = *data;
    if u32::from(from_port) > CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER
        || u32::from(type_) > CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC
        || to_port != 0
        || reserved != [0; 5]
    {
        fail!(InvalidValue, "an edge has an unknown port or type");
    }
    Ok(u64::from_le_bytes([from_port, 0, type_, 0, 0, 0, 0, 0]))
}

/// `data` may be null.
pub(super) fn edges(
    nodes: In<Handle>,
    data: In<CUgraphEdgeData>,
    count: usize,
) -> Result<Vec<Edge>> {
    let mut edges: Vec<_> = nodes.list(count)?.iter().copied().map(Edge::plain).collect();
    for (edge, data) in edges.iter_mut().zip(data.list(count).unwrap_or_default()) {
        edge.data = edge_data(data)?;
    }
    Ok(edges)
}

fn pairs(
    from: In<Handle>,
    to: In<Handle>,
    data: In<CUgraphEdgeData>,
    count: usize,
) -> Result<Vec<(Edge, Handle)>> {
    Ok(edges(from, data, count)?.into_iter().zip(to.list(count)?.iter().copied()).collect())
}

/// For a query that has no room for edge data.
pub(super) fn forbid_loss(data: impl IntoIterator<Item = u64>) -> Result<()> {
    if data.into_iter().any(|data| data != 0) {
        fail!(LossyQuery, "an edge has a port or a type, which this query cannot return");
    }
    Ok(())
}

/// Fills the array, padded with zeros. Without an array, only the count is set.
fn list<T: Default>(array: Out<T>, count: &Count, values: Vec<T>) -> Result<()> {
    let (count, length) = (count.get()?, values.len());
    if !array.is_wanted() {
        count.set(length);
        return Ok(());
    }
    if count.get() == 0 && length != 0 {
        fail!(InvalidValue, "the array's length is 0: pass a null array to learn the count");
    }
    let room = count.replace(length.min(count.get()));
    array.set_all(room, values.into_iter().chain(std::iter::repeat_with(T::default)))
}

fn list_edges(nodes: Out<Handle>, data: Out<u64>, count: &Count, edges: Vec<Edge>) -> Result<()> {
    let values = edges.iter().map(|edge| edge.data);
    match (nodes.is_wanted(), data.is_wanted()) {
        (true, true) => data.set_all(count.get()?.get(), values.chain(std::iter::repeat(0)))?,
        (true, false) => forbid_loss(values)?,
        (false, true) => fail!(InvalidValue, "edge data is only given with the nodes"),
        (false, false) => {}
    }
    list(nodes, count, edges.iter().map(|edge| edge.node).collect())
}

fn list_pairs(
    graph: Handle,
    from: Out<Handle>,
    to: Out<Handle>,
    data: Out<u64>,
    count: Count,
) -> Result<()> {
    if from.is_wanted() != to.is_wanted() {
        fail!(InvalidValue, "only one of the arrays for the edges' ends is null");
    }
    let (sources, targets): (Vec<_>, Vec<_>) = Graph::get(graph)?.edges().into_iter().unzip();
    if to.is_wanted() {
        to.set_all(count.get()?.get(), targets.into_iter().chain(std::iter::repeat(0)))?;
    }
    list_edges(from, data, &count, sources)
}

pub(super) fn host_function(function: CUhostFn, data: usize) -> Result<HostFunction> {
    let Some(function) = function else { fail!(InvalidValue, "the host function is null") };
    Ok(HostFunction { function, data })
}

entry_points! {
    fn cuGraphCreate(graph: Out<Handle>, flags: u32) {
        check_flags(flags, 0)?;
        graph.fill(|| Ok(Graph::create()?.handle))
    }

    fn cuGraphDestroy(graph: Handle) {
        Graph::get(graph)?.destroy()
    }

    fn cuGraphClone(clone: Out<Handle>, graph: Handle) {
        clone.fill(|| Ok(Graph::get(graph)?.duplicate()?.handle))
    }

    fn cuGraphNodeFindInClone(node: Out<Handle>, original: Handle, clone: Handle) {
        node.set(Graph::get(clone)?.find_clone_of(original)?)
    }

    fn cuGraphNodeGetType(node: Handle, kind: Out<CUgraphNodeType>) {
        kind.set(graph::work_of(node)?.node_type() as CUgraphNodeType)
    }

    fn cuGraphDestroyNode(node: Handle) {
        Graph::of_node(node)?.remove(node)
    }

    fn cuGraphGetNodes(graph: Handle, nodes: Out<Handle>, count: Count) {
        list(nodes, &count, Graph::get(graph)?.nodes())
    }

    fn cuGraphGetRootNodes(graph: Handle, nodes: Out<Handle>, count: Count) {
        list(nodes, &count, Graph::get(graph)?.roots())
    }

    fn cuGraphGetEdges(graph: Handle, from: Out<Handle>, to: Out<Handle>, count: Count) {
        list_pairs(graph, from, to, Out::default(), count)
    }

    fn cuGraphGetEdges_v2(
        graph: Handle, from: Out<Handle>, to: Out<Handle>, data: Out<u64>, count: Count,
    ) {
        list_pairs(graph, from, to, data, count)
    }

    fn cuGraphNodeGetDependencies(node: Handle, nodes: Out<Handle>, count: Count) {
        list_edges(nodes, Out::default(), &count, Graph::dependencies(node)?)
    }

    fn cuGraphNodeGetDependencies_v2(
        node: Handle, nodes: Out<Handle>, data: Out<u64>, count: Count,
    ) {
        list_edges(nodes, data, &count, Graph::dependencies(node)?)
    }

    fn cuGraphNodeGetDependentNodes(node: Handle, nodes: Out<Handle>, count: Count) {
        list_edges(nodes, Out::default(), &count, Graph::dependents(node)?)
    }

    fn cuGraphNodeGetDependentNodes_v2(
        node: Handle, nodes: Out<Handle>, data: Out<u64>, count: Count,
    ) {
        list_edges(nodes, data, &count, Graph::dependents(node)?)
    }

    fn cuGraphAddDependencies(graph: Handle, from: In<Handle>, to: In<Handle>, count: usize) {
        Graph::get(graph)?.connect(&pairs(from, to, In::default(), count)?)
    }

    fn cuGraphAddDependencies_v2(
        graph: Handle, from: In<Handle>, to: In<Handle>, data: In<CUgraphEdgeData>, count: usize,
    ) {
        Graph::get(graph)?.connect(&pairs(from, to, data, count)?)
    }

    fn cuGraphRemoveDependencies(graph: Handle, from: In<Handle>, to: In<Handle>, count: usize) {
        Graph::get(graph)?.disconnect(&pairs(from, to, In::default(), count)?)
    }

    fn cuGraphRemoveDependencies_v2(
        graph: Handle, from: In<Handle>, to: In<Handle>, data: In<CUgraphEdgeData>, count: usize,
    ) {
        Graph::get(graph)?.disconnect(&pairs(from, to, data, count)?)
    }

    fn cuGraphDebugDotPrint(graph: Handle, path: In<c_char>, flags: u32) {
        let (graph, path) = (Graph::get(graph)?, OsStr::from_bytes(path.c_str()?.to_bytes()));
        std::fs::write(path, graph.to_dot(flags != 0))
            .or_else(|error| fail!(OperatingSystem, "cannot write {}: {error}", path.display()))
    }

    fn cuUserObjectCreate(
        object: Out<Handle>, data: usize, destructor: CUhostFn, count: u32, flags: u32,
    ) {
        if flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC {
            fail!(InvalidValue, "the flags must be CU_USER_OBJECT_NO_DESTRUCTOR_SYNC");
        }
        object.fill(|| UserObject::create(host_function(destructor, data)?, count))
    }

    fn cuUserObjectRetain(object: Handle, count: u32) {
        UserObject::get(object)?.retain(count)
    }

    fn cuUserObjectRelease(object: Handle, count: u32) {
        UserObject::get(object)?.release(count)
    }

    fn cuGraphRetainUserObject(graph: Handle, object: Handle, count: u32, flags: u32) {
        check_flags(flags, CU_GRAPH_USER_OBJECT_MOVE)?;
        Graph::get(graph)?.retain(&UserObject::get(object)?, count, flags != 0)
    }

    fn cuGraphReleaseUserObject(graph: Handle, object: Handle, count: u32) {
        Graph::get(graph)?.release(&UserObject::get(object)?, count)
    }
}
