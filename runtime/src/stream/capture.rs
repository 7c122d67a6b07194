//! Stream capture: what is submitted becomes the nodes of a graph.

use super::modes::{self, CaptureMode};
use super::timeline::{Kind, Timeline};
use super::{Attributes, Stream};
use crate::graph::{Edge, Graph, NodeType, Owner, Work};
use crate::memory::Home;
use crate::{Handle, Result, Status, fail, handle};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::sync::Arc;

/// A stream's membership is locked before this state, and that before the graph.
pub struct Capture {
    id: usize,
    origin: Handle,
    pub(super) graph: Arc<Graph>,
    /// Whether the graph was made for it, rather than given.
    made_graph: bool,
    pub(super) context_id: usize,
    pub(super) mode: CaptureMode,
    pub(super) thread: libc::pid_t,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    members: Vec<Arc<Timeline>>,
    /// Nodes that the program took out of a stream's dependencies, which need no joining.
    excused: Vec<Handle>,
    invalid: bool,
    ended: bool,
}

/// A point in a capture: where a stream is now, or where an event was recorded.
#[derive(Clone)]
pub struct Membership {
    pub capture: Arc<Capture>,
    /// What the next node depends on, as the two arrays that the program may look at.
    nodes: Vec<Handle>,
    edge_data: Vec<u64>,
    /// The first of `nodes`, as many as a join has needed to look among.
    known: FxHashSet<Handle>,
}

/// The arrays are valid until the stream's next work.
pub enum CaptureStatus {
    None,
    Active { id: usize, graph: Handle, nodes: *const [Handle], edge_data: *const [u64] },
    Invalidated,
}

impl State {
    fn check_not_ended(&self) -> Result<()> {
        if self.ended {
            fail!(InvalidValue, "the event belongs to a capture that has ended");
        }
        Ok(())
    }
}

impl Capture {
    pub fn invalidate(&self) {
        self.state.lock().invalid = true;
    }

    /// Refuses to use one of its events once it has ended.
    pub fn check_not_ended(&self) -> Result<()> {
        self.state.lock().check_not_ended()
    }

    /// Ends it without a graph.
    pub(super) fn abandon(&self) {
        self.invalidate();
        let _ = self.finish();
    }

    fn check(&self) -> Result<()> {
        if self.state.lock().invalid { Err(Status::CaptureInvalidated.into()) } else { Ok(()) }
    }

    /// Frees the streams. Gives the graph to the program, unless the capture failed.
    fn finish(&self) -> Result<Handle> {
        let ended = State { ended: true, ..State::default() };
        let mut state = std::mem::replace(&mut *self.state.lock(), ended);
        modes::leave(self);
        let mut others = Vec::new();
        for member in state.members {
            let ends = if member.id == self.origin { &mut state.excused } else { &mut others };
            ends.extend(member.capture.lock().take().into_iter().flat_map(|it| it.nodes));
        }
        let is_joined = others.is_empty() || {
            let joined = self.graph.ancestry(state.excused);
            others.iter().all(|node| joined.contains(node))
        };
        self.graph.hand_to(Owner::Program)?;
        if self.made_graph && (state.invalid || !is_joined) {
            self.graph.dispose();
        }
        match (state.invalid, is_joined) {
            (true, _) => Err(Status::CaptureInvalidated.into()),
            (_, false) => {
                fail!(CaptureUnjoined, "a stream that joined the capture was not waited for")
            }
            _ => Ok(self.graph.handle),
        }
    }
}

impl Membership {
    fn edges(&self) -> impl Iterator<Item = Edge> {
        self.nodes.iter().zip(&self.edge_data).map(|(&node, &data)| Edge { node, data })
    }

    fn depend_on(&mut self, edges: impl IntoIterator<Item = Edge>) {
        self.known.extend(&self.nodes[self.known.len()..]);
        for Edge { node, data } in edges {
            if self.known.insert(node) {
                self.nodes.push(node);
                self.edge_data.push(data);
            }
        }
    }

    /// Adds a node with `add`, and moves on to it. A failure spoils the capture.
    fn advance<T>(
        &mut self,
        add: impl FnOnce(&Arc<Graph>, &[Edge]) -> Result<(Handle, T)>,
    ) -> Result<T> {
        self.capture.check()?;
        let added = add(&self.capture.graph, &self.edges().collect::<Vec<_>>());
        let (node, value) = added.inspect_err(|_| self.capture.invalidate())?;
        (self.nodes, self.edge_data, self.known) = (vec![node], vec![0], FxHashSet::default());
        Ok(value)
    }
}

impl Stream {
    /// Captures into a new graph, or into the one given, after those of its nodes.
    pub fn begin_capture(
        &self,
        mode: CaptureMode,
        into: Option<(Arc<Graph>, &[Edge])>,
    ) -> Result<()> {
        if self.timeline.kind == Kind::Legacy {
            fail!(CaptureUnsupported, "the legacy stream cannot be captured");
        }
        let mut membership = self.timeline.capture.lock();
        if membership.is_some() {
            fail!(IllegalState, "the stream is already capturing");
        }
        let made_graph = into.is_none();
        let (graph, edges) = into.map_or_else(|| Graph::create().map(|it| (it, &[][..])), Ok)?;
        graph.check_members(edges)?;
        graph.hand_to(Owner::Capture)?;
        let capture = Arc::new(Capture {
            id: handle::fresh(),
            origin: self.timeline.id,
            graph,
            made_graph,
            context_id: self.context.id,
            mode,
            thread: crate::thread::id(),
            state: Mutex::new(State { members: vec![self.timeline.clone()], ..State::default() }),
        });
        modes::enter(capture.clone());
        let (nodes, edge_data, known) = Default::default();
        let start = Membership { capture, nodes, edge_data, known };
        membership.insert(start).depend_on(edges.iter().copied());
        Ok(())
    }

    /// Returns the graph's handle. A new graph that is not `wanted` is destroyed.
    pub fn end_capture(&self, wanted: bool) -> Result<Handle> {
        let Some(Membership { capture, .. }) = self.capture_point() else {
            fail!(IllegalState, "the stream is not capturing");
        };
        if capture.origin != self.timeline.id {
            capture.invalidate();
            fail!(CaptureUnmatched, "a capture must end on the stream where it began");
        }
        if capture.mode != CaptureMode::Relaxed && capture.thread != crate::thread::id() {
            capture.abandon();
            fail!(CaptureWrongThread, "only a relaxed capture may end on another thread");
        }
        let graph = capture.finish()?;
        if capture.made_graph && !wanted {
            capture.graph.dispose();
        }
        Ok(graph)
    }

    /// A capture that began here can no longer end, and would block the legacy stream for ever.
    pub(super) fn abandon_capture(&self) {
        if let Some(Membership { capture, .. }) = self.capture_point()
            && capture.origin == self.timeline.id
        {
            capture.abandon();
        }
    }

    pub fn capture_status(&self) -> Result<CaptureStatus> {
        let is_capturing = |other: &Arc<Timeline>| other.capture.lock().is_some();
        if self.timeline.kind == Kind::Legacy
            && self.context.timelines.blocking().iter().any(is_capturing)
        {
            // Libraries ask this of whatever stream they are given.
            return Err(Status::CaptureImplicit.into());
        }
        Ok(match &*self.timeline.capture.lock() {
            None => CaptureStatus::None,
            Some(point) if point.capture.check().is_err() => CaptureStatus::Invalidated,
            Some(Membership { capture, nodes, edge_data, .. }) => {
                let (id, graph) = (capture.id, capture.graph.handle);
                CaptureStatus::Active { id, graph, nodes: &nodes[..], edge_data: &edge_data[..] }
            }
        })
    }

    pub fn is_capturing(&self) -> bool {
        self.timeline.capture.lock().is_some()
    }

    pub(crate) fn capture_point(&self) -> Option<Membership> {
        self.timeline.capture.lock().clone()
    }

    fn with_membership<T>(&self, action: impl FnOnce(&mut Membership) -> Result<T>) -> Result<T> {
        match &mut *self.timeline.capture.lock() {
            Some(membership) => action(membership),
            None => fail!(IllegalState, "the stream is not capturing"),
        }
    }

    /// Adds a node to the graph that the stream is capturing.
    pub fn capture(&self, work: Work) -> Result<()> {
        let is_kernel = work.node_type() == NodeType::Kernel;
        let attributes =
            if is_kernel { self.attributes(|it| it.clone()) } else { Attributes::default() };
        self.with_membership(|it| {
            it.advance(|graph, edges| Ok((graph.insert(work, edges, attributes)?, ())))
        })
    }

    /// If the stream is capturing, adds an allocation node and returns its address.
    pub(crate) fn capture_allocation(&self, home: Home, bytes: usize) -> Result<Option<u64>> {
        let mut membership = self.timeline.capture.lock();
        let add = |graph: &Arc<Graph>, edges: &[Edge]| graph.add_allocation(home, bytes, edges);
        membership.as_mut().map(|it| it.advance(add)).transpose()
    }

    /// Adds to what the next captured node depends on, or with `replace` sets it.
    pub fn change_dependencies(&self, edges: &[Edge], replace: bool) -> Result<()> {
        self.with_membership(|membership| {
            membership.capture.check()?;
            membership.capture.graph.check_members(edges)?;
            if replace {
                membership.capture.state.lock().excused.append(&mut membership.nodes);
                membership.edge_data.clear();
                membership.known.clear();
            }
            membership.depend_on(edges.iter().copied());
            Ok(())
        })
    }

    /// Waits for a captured event, which draws the stream into that capture.
    pub(crate) fn join_capture(&self, point: &Membership) -> Result<()> {
        let mut membership = self.timeline.capture.lock();
        let mut state = point.capture.state.lock();
        state.check_not_ended()?;
        match &mut *membership {
            None if self.timeline.kind == Kind::Legacy => {
                state.invalid = true;
                fail!(CaptureImplicit, "the legacy stream cannot wait for a captured event")
            }
            None => {
                state.members.push(self.timeline.clone());
                *membership = Some(point.clone());
            }
            Some(own) if Arc::ptr_eq(&own.capture, &point.capture) => own.depend_on(point.edges()),
            Some(own) => {
                state.invalid = true;
                drop(state);
                own.capture.invalidate();
                fail!(CaptureMerge, "the stream and the event belong to different captures")
            }
        }
        Ok(())
    }
}
