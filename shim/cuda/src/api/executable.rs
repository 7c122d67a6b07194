//! Instantiating, updating and launching graphs.

use crate::entry::{In, Out};
use anywarp_abi::cuda::*;
use anywarp_runtime::graph::{Culprit, Executable, Graph, Options};
use anywarp_runtime::{Handle, Result, Status, Stream, fail};
use std::cell::Cell;
use std::ptr::null_mut;

const AUTO_FREE: u64 = CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH as u64;
const UPLOAD: u64 = CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD as u64;
const DEVICE_LAUNCH: u64 = CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH as u64;
const NODE_PRIORITY: u64 = CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY as u64;

/// A node that is at fault goes to `culprit`.
fn instantiate(
    executable: Out<Handle>,
    graph: Handle,
    flags: u64,
    upload: Option<Stream>,
    culprit: &mut Culprit,
) -> Result<()> {
    if flags & !(AUTO_FREE | DEVICE_LAUNCH | NODE_PRIORITY) != 0 {
        fail!(InvalidValue, "the flags {flags:#x} are not valid here");
    }
    if flags & DEVICE_LAUNCH != 0 && flags & AUTO_FREE != 0 {
        fail!(InvalidValue, "a graph for the device cannot free memory at its launch");
    }
    let options = Options {
        frees_on_launch: flags & AUTO_FREE != 0,
        uses_node_priority: flags & NODE_PRIORITY != 0,
        is_for_device: flags & DEVICE_LAUNCH != 0,
    };
    executable.fill(|| {
        let handle = Graph::get(graph)?.instantiate(options, culprit)?;
        let uploaded = upload.map_or(Ok(()), |stream| Executable::get(handle)?.upload(&stream));
        uploaded.map(|()| handle).inspect_err(|_| _ = Executable::destroy(handle))
    })
}

fn update(
    executable: Handle,
    graph: Handle,
    report: impl Fn(CUgraphExecUpdateResultInfo),
) -> Result<()> {
    let found = Executable::get(executable).and_then(|it| Ok((it, Graph::get(graph)?)));
    let (executable, graph) = found.inspect_err(|_| report(super::node_params::blank()))?;
    let outcome = executable.update(&graph);
    let (result, errorNode, errorFromNode) = match outcome {
        Ok(None) => (CU_GRAPH_EXEC_UPDATE_SUCCESS, null_mut(), null_mut()),
        Ok(Some(it)) => (it.change as _, it.node as _, it.dependency as _),
        Err(_) => (CU_GRAPH_EXEC_UPDATE_ERROR, null_mut(), null_mut()),
    };
    report(CUgraphExecUpdateResultInfo { result, errorNode, errorFromNode });
    // Programs try an update, and instantiate again if it fails.
    outcome?.map_or(Ok(()), |_| Err(Status::GraphExecUpdateFailure.into()))
}

entry_points! {
    fn cuGraphInstantiate | cuGraphInstantiate_v2(
        executable: Out<Handle>, graph: Handle, node: Out<Handle>, log: Out<u8>, room: usize,
    ) {
        let mut culprit = Culprit::default();
        let outcome = instantiate(executable, graph, 0, None, &mut culprit);
        node.offer(culprit.node);
        if log.is_wanted() && room != 0 {
            let text = outcome.as_ref().err().map(ToString::to_string).unwrap_or_default();
            log.set_text(room.try_into().unwrap_or(i32::MAX), &text)?;
        }
        outcome
    }

    fn cuGraphInstantiateWithFlags(executable: Out<Handle>, graph: Handle, flags: u64) {
        instantiate(executable, graph, flags, None, &mut Culprit::default())
    }

    fn cuGraphInstantiateWithParams | cuGraphInstantiateWithParams_ptsz(
        executable: Out<Handle>, graph: Handle, params: In<Cell<CUDA_GRAPH_INSTANTIATE_PARAMS>>,
    ) {
        let (given, mut culprit) = (params.get()?.get(), Culprit::default());
        let stream = (given.flags & UPLOAD != 0).then(|| Stream::resolve(given.hUploadStream as _, DEFAULT));
        let flags = given.flags & !UPLOAD;
        let outcome = stream.transpose().and_then(|it| instantiate(executable, graph, flags, it, &mut culprit));
        let result_out = if outcome.is_ok() { CUDA_GRAPH_INSTANTIATE_SUCCESS } else { culprit.flaw as _ };
        params.get()?.set(CUDA_GRAPH_INSTANTIATE_PARAMS { hErrNode_out: culprit.node as _, result_out, ..given });
        outcome
    }

    fn cuGraphExecGetFlags(executable: Handle, flags: Out<u64>) {
        let Options { frees_on_launch, uses_node_priority, is_for_device } = Executable::get(executable)?.options;
        let each = [(frees_on_launch, AUTO_FREE), (uses_node_priority, NODE_PRIORITY), (is_for_device, DEVICE_LAUNCH)];
        flags.set(each.into_iter().map(|(is_set, flag)| u64::from(is_set) * flag).sum())
    }

    fn cuGraphExecDestroy(executable: Handle) {
        Executable::destroy(executable)
    }

    fn cuGraphExecUpdate(
        executable: Handle, graph: Handle, node: Out<CUgraphNode>,
        result: Out<CUgraphExecUpdateResult>,
    ) {
        update(executable, graph, |info| {
            node.offer(info.errorNode);
            // As NVIDIA's driver answers in this form alone.
            let is_empty = || Graph::get(graph).is_ok_and(|it| it.nodes().is_empty());
            result.offer(match info.result {
                CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED if is_empty() => {
                    CU_GRAPH_EXEC_UPDATE_ERROR_NOT_SUPPORTED
                }
                other => other,
            });
        })
    }

    fn cuGraphExecUpdate_v2(
        executable: Handle, graph: Handle, info: Out<CUgraphExecUpdateResultInfo>,
    ) {
        update(executable, graph, |it| info.offer(it))
    }

    fn cuGraphNodeSetEnabled(executable: Handle, node: Handle, enabled: u32) {
        Executable::get(executable)?.enabled(node, |it| *it = enabled != 0)
    }

    fn cuGraphNodeGetEnabled(executable: Handle, node: Handle, enabled: Out<u32>) {
        enabled.set(Executable::get(executable)?.enabled(node, |it| (*it).into())?)
    }

    fn cuGraphUpload | cuGraphUpload_ptsz(executable: Handle, stream: Handle) {
        Executable::get(executable)?.upload(&Stream::resolve(stream, DEFAULT)?)
    }

    fn cuGraphLaunch | cuGraphLaunch_ptsz(executable: Handle, stream: Handle) {
        // SAFETY: the program keeps the memory that its graph uses.
        unsafe { Executable::get(executable)?.launch(&Stream::resolve(stream, DEFAULT)?) }
    }
}
