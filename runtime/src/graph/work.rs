//! What a node does.

use super::{Conditional, Graph, Owner};
use crate::memory::{Block, CheckedCopy, CheckedSet};
use crate::module::{self, Arguments, Function, OwnKernel, Prepared, Shape};
use crate::stream::HostFunction;
use crate::{Batch, Context, Event, Result, fail};
use anywarp_device::Command;
use std::sync::{Arc, OnceLock};

#[derive(Clone)]
pub enum Work {
    Empty,
    Kernel(Arc<KernelNode>),
    /// A library's call, such as a matrix product, which counts as a kernel without parameters.
    Library(Arc<Context>, Command),
    Copy(Arc<Context>, Arc<CheckedCopy>),
    Set(Arc<Context>, Arc<CheckedSet>),
    Host(HostFunction),
    /// The node owns the graph.
    Child(Arc<Graph>),
    /// The node owns the bodies.
    Conditional(Arc<Conditional>),
    Wait(Arc<Event>),
    Record(Arc<Event>),
    /// With the bytes that were asked for.
    Allocate(Arc<Block>, usize),
    Free(Arc<Block>),
    Batch(Arc<Batch>),
}

/// With the numbers of `CUgraphNodeType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeType {
    Kernel = 0,
    Memcpy = 1,
    Memset = 2,
    Host = 3,
    Graph = 4,
    Empty = 5,
    EventWait = 6,
    EventRecord = 7,
    MemAlloc = 10,
    MemFree = 11,
    BatchMemOp = 12,
    Conditional = 13,
}

pub struct KernelNode {
    pub prepared: Prepared,
    /// The list through which the program reads the arguments, which must live as long as they do.
    pub listing: OnceLock<Box<[usize]>>,
}

/// What the node of a library's call gives as its function, since cudart 12 crashes on a null one.
/// Its grid is given as empty, so no node can be made from such a description.
pub fn library_function(context: &Arc<Context>) -> Result<Arc<Function>> {
    const PTX: &str = ".version 7.0\n.target sm_70\n.address_size 64\n\
                       .visible .entry anywarp_library_call() { trap; }";
    static KERNEL: OwnKernel = OwnKernel::new(PTX, "anywarp_library_call");
    Function::resolve(KERNEL.handle()?, || Ok(context.clone()))
}

impl KernelNode {
    pub fn with_cooperation(&self, cooperative: bool) -> Result<Work> {
        self.with_shape(Shape { cooperative, ..self.prepared.shape })
    }

    pub fn with_shape(&self, shape: Shape) -> Result<Work> {
        let Prepared { function, was_packed, .. } = &self.prepared;
        let context = &function.module.context;
        let arguments = Arguments::Packed(self.prepared.arguments());
        // SAFETY: the arguments are those that the kernel had.
        let mut prepared = unsafe { module::prepare(function.handle, shape, arguments, context) }?;
        prepared.was_packed = *was_packed;
        Ok(Work::kernel(prepared))
    }
}

impl Work {
    pub fn kernel(prepared: Prepared) -> Self {
        Self::Kernel(Arc::new(KernelNode { prepared, listing: OnceLock::new() }))
    }

    pub fn child_clone(graph: &Graph) -> Result<Self> {
        let clone = graph.duplicate()?;
        clone.hand_to(Owner::Node).map(|()| Self::Child(clone))
    }

    pub(super) fn child(&self) -> Option<&Arc<Graph>> {
        if let Self::Child(graph) = self { Some(graph) } else { None }
    }

    /// Its child, or its bodies.
    pub(super) fn graphs(&self) -> &[Arc<Graph>] {
        match self {
            Self::Child(graph) => std::slice::from_ref(graph),
            Self::Conditional(it) => &it.bodies,
            _ => &[],
        }
    }

    /// Ends the handles of graphs that no node has any more.
    pub(super) fn discard(&self) {
        self.graphs().iter().for_each(|graph| graph.dispose());
    }

    pub fn node_type(&self) -> NodeType {
        match self {
            Self::Empty => NodeType::Empty,
            Self::Kernel(_) | Self::Library(..) => NodeType::Kernel,
            Self::Copy(..) => NodeType::Memcpy,
            Self::Set(..) => NodeType::Memset,
            Self::Host(_) => NodeType::Host,
            Self::Child(_) => NodeType::Graph,
            Self::Conditional(_) => NodeType::Conditional,
            Self::Wait(_) => NodeType::EventWait,
            Self::Record(_) => NodeType::EventRecord,
            Self::Allocate(..) => NodeType::MemAlloc,
            Self::Free(_) => NodeType::MemFree,
            Self::Batch(_) => NodeType::BatchMemOp,
        }
    }

    pub fn is_cooperative(&self) -> bool {
        matches!(self, Self::Kernel(kernel) if kernel.prepared.shape.cooperative)
    }

    pub fn cluster(&self) -> Option<[u32; 3]> {
        if let Self::Kernel(kernel) = self { kernel.prepared.shape.cluster } else { None }
    }

    /// The context in which it must run, if that matters.
    pub fn context(&self) -> Option<&Arc<Context>> {
        match self {
            Self::Kernel(kernel) => Some(&kernel.prepared.function.module.context),
            Self::Library(context, _) | Self::Copy(context, _) | Self::Set(context, _) => {
                Some(context)
            }
            Self::Conditional(it) => Some(&it.condition.context),
            Self::Record(event) => Some(&event.context),
            Self::Batch(batch) => Some(&batch.context),
            _ => None,
        }
    }

    pub fn mismatch<T>(&self, wanted: NodeType) -> Result<T> {
        fail!(InvalidValue, "the node's type is {:?}, not {wanted:?}", self.node_type())
    }

    pub fn expect(&self, wanted: NodeType) -> Result<()> {
        if self.node_type() == wanted { Ok(()) } else { self.mismatch(wanted) }
    }
}
