//! Conditional nodes and their handles.

use super::node_params::context;
use crate::entry::{Out, check_flags};
use anywarp_abi::cuda::*;
use anywarp_runtime::graph::{Construct, Edge, Graph};
use anywarp_runtime::{Handle, Result, fail};
use std::mem::offset_of;
use std::sync::Arc;

/// `CU_GRAPH_COND_ASSIGN_DEFAULT`
const ASSIGN_DEFAULT: u32 = 1;

/// Writes the array of bodies to `given`.
pub(super) fn add(
    graph: &Arc<Graph>,
    edges: &[Edge],
    given: Out<CUgraphNodeParams>,
) -> Result<Handle> {
    // SAFETY: the union is plain data.
    let it = unsafe { given.read()?.__bindgen_anon_1.conditional };
    let construct = match it.type_ {
        CU_GRAPH_COND_TYPE_IF => Construct::If,
        CU_GRAPH_COND_TYPE_WHILE => Construct::While,
        CU_GRAPH_COND_TYPE_SWITCH => Construct::Switch,
        other => fail!(InvalidValue, "{other} is not a type of conditional node"),
    };
    let (node, conditional) =
        graph.add_conditional((it.handle, &*context(it.ctx)?), (construct, it.size), edges)?;
    let bodies = offset_of!(CUgraphNodeParams, __bindgen_anon_1.conditional.phGraph_out);
    given.field(bodies).set(conditional.handles.as_ptr()).map(|()| node)
}

entry_points! {
    fn cuGraphConditionalHandleCreate(
        handle: Out<u64>, graph: Handle, home: CUcontext, default: u32, flags: u32,
    ) {
        check_flags(flags, ASSIGN_DEFAULT)?;
        let default = (flags == ASSIGN_DEFAULT).then_some(default);
        handle.fill(|| Graph::get(graph)?.add_condition(context(home)?, default))
    }
}
