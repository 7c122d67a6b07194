//! Replays a sequence of launches as one of HIP's graphs.
//!
//! HIP makes a packet and a copy of the arguments for each kernel of a chain when it is
//! instantiated, and a launch only copies the packets to the queue (`hip_graph_internal.cpp` in
//! clr). Making such a graph costs more than launching its kernels, so a sequence gets one when it
//! comes for the second time. Kernels whose arguments change are then updated in place.

use super::coarse::{self, Grants};
use super::hip::*;
use super::launch::{self, Shape};
use super::{Gpu, native};
use crate::gpu::driver::Held;
use crate::gpu::native::own;
use crate::gpu::reports::Channel;
use crate::gpu::stream::Stream;
use crate::{Launch, Memory, Monitor, Result, Sequence};
use anywarp_contract::gpu::Dispatch;
use anywarp_contract::launch::Header;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::{Arc, Weak};

/// A graph ends with a call back to the host, for which HIP 6 holds up the stream.
const FEWEST_LAUNCHES: usize = 16;

/// HIP walks a chain by recursion.
const MOST_NODES: usize = 2 * Sequence::MOST_LAUNCHES;

/// Each update takes new memory for the arguments, which HIP only frees with the graph. So a graph
/// is made afresh after this many updates for each of its nodes.
const UPDATES_FOR_EACH_NODE: usize = 16;

struct Node {
    shape: Shape,
    /// Kept out of the arguments, or each launch that is captured again would seem a new one.
    id: u64,
    arguments: Box<[u128]>,
}

/// The nodes of a sequence's launches, and all that they depend on.
struct Recording {
    graph: Option<Arc<Graph>>,
    updates: usize,
    nodes: Vec<Node>,
    launches: Arc<[Arc<Launch>]>,
    /// The name of a kernel that reports, and the channel that the nodes name.
    channel: Option<(Arc<str>, Weak<Channel>)>,
    slab: Option<u64>,
    workspace: Option<u64>,
    /// If some nodes have extents: the generation of those, and which are managed memory.
    extents: Option<(u64, Vec<Range<u64>>)>,
}

struct Graph {
    gpu: &'static Gpu,
    graph: Handle<ihipGraph>,
    nodes: Vec<Handle<hipGraphNode>>,
    executable: Handle<hipGraphExec>,
    /// Its kernels must outlive it.
    _launches: Arc<[Arc<Launch>]>,
}

impl Node {
    fn differs(&self, other: &Self) -> bool {
        self.shape != other.shape || self.arguments != other.arguments
    }

    fn with_parameters<T>(&self, call: impl FnOnce(&hipKernelNodeParams) -> T) -> T {
        let Shape { function, groups: [x, y, z], work_items, lds } = self.shape;
        let mut arguments = self.arguments.clone();
        // SAFETY: the arguments start with a header.
        unsafe { (*arguments.as_mut_ptr().cast::<Header>()).launch_id = self.id };
        launch::with_buffer(&arguments, |extra| {
            call(&hipKernelNodeParams {
                blockDim: dim3 { x: work_items, y: 1, z: 1 },
                extra,
                func: function as _,
                gridDim: dim3 { x, y, z },
                kernelParams: null_mut(),
                sharedMemBytes: lds,
            })
        })
    }
}

impl Graph {
    fn new(gpu: &'static Gpu, recording: &Recording) -> Result<Self> {
        let mut graph = null_mut();
        // SAFETY: each call writes one pointer, and HIP copies a node's parameters.
        unsafe {
            hip!(gpu, hipGraphCreate(&mut graph, 0))?;
            let (executable, _launches) = (Handle(null_mut()), recording.launches.clone());
            let mut new = Self { gpu, graph: Handle(graph), nodes: vec![], executable, _launches };
            for node in &recording.nodes {
                let (mut handle, last) = (null_mut(), new.nodes.last().map(|it| it.0));
                let (after, count) = (last.as_slice().as_ptr(), last.as_slice().len());
                node.with_parameters(|it| {
                    hip!(gpu, hipGraphAddKernelNode(&mut handle, graph, after, count, it))
                })?;
                new.nodes.push(Handle(handle));
            }
            let mut executable = null_mut();
            hip!(gpu, hipGraphInstantiate(&mut executable, graph, null_mut(), null_mut(), 0))?;
            new.executable.0 = executable;
            Ok(new)
        }
    }

    /// Launches that are queued already keep the arguments that they had.
    fn update(&self, index: usize, node: &Node) -> Result<()> {
        let (executable, handle) = (self.executable.0, self.nodes[index].0);
        // SAFETY: the node is this graph's, and HIP copies the parameters.
        node.with_parameters(|it| unsafe {
            hip!(self.gpu, hipGraphExecKernelNodeSetParams(executable, handle, it))
        })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: queues hold the graph until its launches have run.
        unsafe {
            if !self.executable.0.is_null() {
                self.gpu.mention(hip!(self.gpu, hipGraphExecDestroy(self.executable.0)));
            }
            self.gpu.mention(hip!(self.gpu, hipGraphDestroy(self.graph.0)));
        }
    }
}

impl Recording {
    /// Has nodes for all launches but the first.
    fn new(launches: &Arc<[Arc<Launch>]>, stream: &mut Stream, monitor: &Monitor) -> Result<Self> {
        let generation = coarse::generation();
        let (mut nodes, mut grants, mut reporter, mut has_slab) = (Vec::new(), None, None, false);
        for launch in &launches[1..] {
            launch::in_pieces(launch, stream, monitor, &mut grants, |shape, arguments| {
                let start = arguments.as_mut_ptr();
                // SAFETY: the arguments start with a header, and the dispatch follows the launch's.
                let (header, dispatch) = unsafe {
                    let dispatch = start.add(launch.arguments.len()).cast::<Dispatch>();
                    (&mut *start.cast::<Header>(), &mut *dispatch)
                };
                let id = std::mem::take(&mut header.launch_id);
                if dispatch.reports != 0 {
                    Channel::count_from_first_tag(dispatch, nodes.len());
                    reporter = Some(&launch.name);
                }
                has_slab |= dispatch.slab != 0;
                nodes.push(Node { shape, id, arguments: (*arguments).into() });
                Ok(())
            })?;
        }
        Ok(Self {
            graph: None,
            updates: 0,
            nodes,
            launches: launches.clone(),
            channel: reporter.cloned().zip(stream.channel.as_ref().map(Arc::downgrade)),
            slab: stream.slab.as_ref().filter(|_| has_slab).map(Memory::address),
            workspace: (stream.workspace.as_ref().map(Memory::address))
                .filter(|_| launches.iter().any(|it| it.workspace.is_some())),
            extents: grants.map(|it| (generation, it.managed)),
        })
    }

    fn is_current(&self, launches: &Arc<[Arc<Launch>]>, stream: &Stream) -> bool {
        let channel = stream.channel.as_ref().map(Arc::as_ptr);
        let workspace = stream.workspace.as_ref().filter(|_| stream.has_zeros).map(Memory::address);
        Arc::ptr_eq(&self.launches, launches)
            && self.workspace.is_none_or(|own| Some(own) == workspace)
            && self.channel.as_ref().is_none_or(|(_, own)| Some(own.as_ptr()) == channel)
            && self.slab.is_none_or(|own| Some(own) == stream.slab.as_ref().map(Memory::address))
            && self.extents.as_ref().is_none_or(|(own, _)| *own == coarse::generation())
    }

    /// Takes over the graph of an earlier recording. Returns whether the two are so alike that a
    /// graph pays. HIP checks a node's new shape against its old kernel, so no kernel may differ.
    fn succeed(&mut self, old: &Self) -> bool {
        let pairs = || self.nodes.iter().zip(&old.nodes);
        let changed = Vec::from_iter((0..).zip(pairs()).filter(|(_, (new, old))| new.differs(old)));
        let is_alike = self.nodes.len() == old.nodes.len()
            && 2 * changed.len() <= self.nodes.len()
            && pairs().all(|(new, old)| new.shape.function == old.shape.function);
        let updates = old.updates + changed.len();
        if let Some(graph) = &old.graph
            && is_alike
            && updates <= UPDATES_FOR_EACH_NODE * self.nodes.len()
            && changed.iter().all(|&(index, (node, _))| graph.update(index, node).is_ok())
        {
            (self.graph, self.updates) = (Some(graph.clone()), updates);
        }
        is_alike
    }
}

/// See [`crate::gpu::driver::GpuDriver::replay`].
///
/// # Safety
/// As for that.
pub unsafe fn replay(
    Sequence { launches, recording: slot }: &mut Sequence,
    stream: &mut Stream,
    monitor: &Monitor,
    held: &mut Vec<Held>,
) -> Result<bool> {
    if launches.len() < FEWEST_LAUNCHES {
        return Ok(false);
    }
    let Some(recording) = slot.as_mut().and_then(|it| it.downcast_mut::<Recording>()) else {
        *slot = Some(Box::new(Recording::new(launches, stream, monitor)?));
        return Ok(false);
    };
    let (native, mut grants) = (own::<native::Stream>(stream.native), Grants::begin());
    if let Some((name, _)) = &recording.channel {
        // This makes room in the ring, and gives a stream that is new to the graph its channel.
        let (slot, unused) = (&mut stream.channel, &mut Dispatch::default());
        Channel::prepare(slot, stream.gpu, stream.native, monitor, name, unused)?;
    }
    if !recording.is_current(launches, stream) {
        let old = std::mem::replace(recording, Recording::new(launches, stream, monitor)?);
        let is_alike = recording.succeed(&old);
        held.push(Box::new(old));
        if !is_alike {
            return Ok(false);
        }
    }
    if recording.graph.is_none() && recording.nodes.len() <= MOST_NODES {
        // Without one, as when memory is short, the kernels can still be launched.
        recording.graph = Graph::new(native.gpu, recording).ok().map(Arc::new);
    }
    let Some(graph) = &recording.graph else { return Ok(false) };
    held.push(Box::new((graph.clone(), launches.clone())));
    // Besides gathering managed memory, a plain launch flushes the host's writes of arguments to the
    // GPU's memory, which HIP omits after an update.
    // SAFETY: the caller's promise.
    unsafe { launch::run(&launches[0], stream, monitor) }?;
    if let Some(channel) = stream.channel.as_ref().filter(|_| recording.channel.is_some()) {
        launch::launched(channel.set_first_tag(recording.nodes.len()))?;
    }
    grants.managed.extend(recording.extents.iter().flat_map(|(_, managed)| managed).cloned());
    // SAFETY: the caller's promise, and the stream keeps its channel and its slab.
    let outcome = unsafe { hip!(native.gpu, hipGraphLaunch(graph.executable.0, native.handle.0)) };
    launch::launched(outcome.and(grants.finish(native))).map(|()| true)
}
