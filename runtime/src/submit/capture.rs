//! Joins a capture to its graph.

use crate::graph::{Graph, NodeType, Owner, Work};
use crate::memory::Home;
use crate::timeline::{Attributes, CaptureGraph, CaptureMode, Edge};
use crate::{Handle, Result, Stream};
use rustc_hash::FxHashSet;
use std::any::Any;
use std::sync::Arc;

impl CaptureGraph for Arc<Graph> {
    fn handle(&self) -> Handle {
        self.handle
    }

    fn ancestry(&self, nodes: Vec<Handle>) -> FxHashSet<Handle> {
        Graph::ancestry(self, nodes)
    }

    fn give_back(&self) -> Result<()> {
        Graph::give_back(self)
    }

    fn dispose(&self) {
        Graph::dispose(self);
    }
}

pub(super) fn whole(graph: &dyn CaptureGraph) -> &Arc<Graph> {
    (graph as &dyn Any).downcast_ref().expect("every capture begins here")
}

impl Stream {
    /// Captures into a new graph, or into the one given, after those of its nodes.
    pub fn begin_capture(
        &self,
        mode: CaptureMode,
        into: Option<(Arc<Graph>, &[Edge])>,
    ) -> Result<()> {
        let (given, edges) = into.unzip();
        let (edges, is_new) = (edges.unwrap_or_default(), given.is_none());
        self.timeline.begin_capture(self.context.objects.fresh(), mode, edges, || {
            let graph = given.map_or_else(Graph::create, Ok)?;
            graph.check_members(edges)?;
            graph.hand_to(Owner::Capture)?;
            Ok((Box::new(graph), is_new))
        })
    }

    /// Returns the graph's handle. A new graph that is not `wanted` is destroyed.
    pub fn end_capture(&self, wanted: bool) -> Result<Handle> {
        self.timeline.end_capture(wanted)
    }

    /// Adds a node to the graph that the stream is capturing.
    pub fn capture(&self, work: Work) -> Result<()> {
        let is_kernel = work.node_type() == NodeType::Kernel;
        let attributes =
            if is_kernel { self.attributes(|it| it.clone()) } else { Attributes::default() };
        self.timeline.with_membership(|it| {
            it.advance(|graph, edges| Ok((whole(graph).insert(work, edges, attributes)?, ())))
        })
    }

    /// If the stream is capturing, adds an allocation node and returns its address.
    pub(super) fn capture_allocation(&self, home: Home, bytes: usize) -> Result<Option<u64>> {
        let mut membership = self.timeline.capture.lock();
        let added = membership
            .as_mut()
            .map(|it| it.advance(|graph, edges| whole(graph).add_allocation(home, bytes, edges)));
        added.transpose()
    }

    /// Adds to what the next captured node depends on, or with `replace` sets it.
    pub fn change_dependencies(&self, edges: &[Edge], replace: bool) -> Result<()> {
        self.timeline.with_membership(|it| {
            it.change_dependencies(edges, replace, |graph| whole(graph).check_members(edges))
        })
    }
}
