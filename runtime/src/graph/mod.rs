//! Graphs: nodes of work, and the edges that order them.

mod condition;
mod conditional;
mod demands;
mod dot;
mod edges;
mod executable;
mod lanes;
mod memory;
mod objects;
mod on_device;
mod plan;
mod replay;
mod schedule;
mod steering;
mod submit;
mod update;
mod work;

pub use crate::stream::HostFunction;
pub use crate::timeline::Edge;
pub use conditional::{Conditional, Construct};
pub use executable::{Culprit, Executable, Options};
pub use objects::UserObject;
pub use update::{Change, Mismatch};
pub use work::{KernelNode, NodeType, Work, library_function};

use crate::handle::{self, Handle, Table};
use crate::observer::{self, Resource};
use crate::{Attributes, Error, Result, Status, driver, fail};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

static GRAPHS: Table<Arc<Graph>> = Table::new("graph");

/// The graph of each node.
static NODES: Table<Arc<Graph>> = Table::new("graph node");

/// A graph is locked before its children.
pub struct Graph {
    pub handle: Handle,
    /// For the body of a conditional node, the graph of that node.
    outer: Option<Weak<Graph>>,
    state: Mutex<State>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Owner {
    #[default]
    Program,
    Capture,
    /// A child graph node.
    Node,
}

#[derive(Default)]
struct State {
    owner: Owner,
    /// In the order of their making, which is also that of their handles.
    nodes: BTreeMap<Handle, Node>,
    edges: edges::Edges,
    /// In a clone, its node for each of the original's.
    clones: FxHashMap<Handle, Handle>,
    objects: objects::References,
    memory: memory::Ledger,
    /// By their handles.
    conditions: BTreeMap<u64, Arc<condition::Condition>>,
    /// The latest; a graph with memory nodes or conditional ones may have only one.
    executable: Weak<Executable>,
}

#[derive(Clone)]
struct Node {
    handle: Handle,
    work: Work,
    attributes: Attributes,
}

/// CUDA calls a bad handle of a graph, a node or a user object an invalid value.
fn checked<T>(found: Result<T>) -> Result<T> {
    driver::get()?;
    found.map_err(|error| Error { status: Status::InvalidValue, ..error })
}

fn foreign(node: Handle) -> Error {
    Error::new(Status::InvalidValue, format!("{node:#x} is not a node of this graph"))
}

impl State {
    fn node(&self, node: Handle) -> Result<&Node> {
        self.nodes.get(&node).ok_or_else(|| foreign(node))
    }

    fn forbid_memory_nodes(&self, action: &str) -> Result<()> {
        if self.memory.has_nodes {
            fail!(NotSupported, "a graph with allocation or free nodes cannot {action}");
        }
        Ok(())
    }

    fn children(&self) -> impl Iterator<Item = &Arc<Graph>> {
        self.nodes.values().flat_map(|node| node.work.graphs())
    }

    /// `dependencies` have been checked.
    fn push(&mut self, graph: &Arc<Graph>, work: Work, dependencies: &[Edge]) -> &mut Node {
        let (handle, attributes) = (NODES.add(graph.clone()), Attributes::default());
        dependencies.iter().for_each(|&from| self.edges.add(from, handle));
        let kind = work.node_type() as u32;
        observer::tell(Resource::NodeCreated { graph: graph.handle, node: handle, kind });
        self.nodes.entry(handle).or_insert(Node { handle, work, attributes })
    }
}

impl Graph {
    pub fn create() -> Result<Arc<Self>> {
        driver::get().map(|_| Self::inside(None))
    }

    fn inside(outer: Option<Weak<Self>>) -> Arc<Self> {
        let graph = Arc::new(Self { handle: handle::fresh(), outer, state: Mutex::default() });
        GRAPHS.insert(graph.handle, graph.clone());
        observer::tell(Resource::GraphCreated(graph.handle));
        graph
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        checked(GRAPHS.get(handle))
    }

    pub fn of_node(node: Handle) -> Result<Arc<Self>> {
        checked(NODES.get(node))
    }

    /// Takes the graph from the program, or gives it back.
    pub(crate) fn hand_to(&self, owner: Owner) -> Result<()> {
        let mut state = self.state.lock();
        match state.owner {
            _ if owner == Owner::Program => {}
            Owner::Program => {}
            Owner::Capture => fail!(IllegalState, "the graph is being captured"),
            Owner::Node => fail!(InvalidValue, "the graph belongs to a child graph node"),
        }
        state.owner = owner;
        Ok(())
    }

    /// For the end of a capture. A body's node may have been destroyed meanwhile.
    pub(crate) fn give_back(&self) -> Result<()> {
        if GRAPHS.find(self.handle).is_none() {
            self.dispose();
        }
        self.hand_to(Owner::Program)
    }

    pub fn destroy(&self) -> Result<()> {
        self.forbid_body("be destroyed without its node")?;
        self.hand_to(Owner::Node).map(|()| self.dispose())
    }

    pub(crate) fn dispose(&self) {
        let _ = GRAPHS.remove(self.handle);
        let state = std::mem::take(&mut *self.state.lock());
        state.nodes.values().for_each(Node::dispose);
    }

    pub fn duplicate(&self) -> Result<Arc<Self>> {
        let state = self.state.lock();
        state.forbid_memory_nodes("be cloned")?;
        state.forbid_conditionals("be cloned, or be a child")?;
        let clone = Self::create()?;
        let mut copy = clone.state.lock();
        for node in state.nodes.values() {
            let work = match node.work.child() {
                Some(child) => Work::child_clone(child)?,
                None => node.work.clone(),
            };
            let added = copy.push(&clone, work, &[]);
            added.attributes = node.attributes.clone();
            let added = added.handle;
            copy.clones.insert(node.handle, added);
            let (kind, original) = (node.work.node_type() as u32, [self.handle, node.handle]);
            observer::tell(Resource::NodeCloned {
                graph: clone.handle,
                node: added,
                kind,
                original,
            });
        }
        for (from, to) in state.edges.all() {
            let [node, to] = [from.node, to].map(|original| copy.clones[&original]);
            copy.edges.add(Edge { node, ..from }, to);
        }
        copy.objects = state.objects.clone();
        drop(copy);
        observer::tell(Resource::GraphCloned { graph: clone.handle, original: self.handle });
        Ok(clone)
    }

    pub fn find_clone_of(&self, original: Handle) -> Result<Handle> {
        Self::of_node(original)?;
        let state = self.state.lock();
        match state.clones.get(&original).filter(|clone| state.nodes.contains_key(clone)) {
            Some(&clone) => Ok(clone),
            None => fail!(InvalidValue, "the graph has no clone of the node {original:#x}"),
        }
    }

    /// Whether `other` is this graph, or lies anywhere inside it.
    fn contains(&self, other: &Self) -> bool {
        self.handle == other.handle || self.state.lock().children().any(|it| it.contains(other))
    }

    /// Adds a node whose child is `child` itself, and no clone of it.
    pub fn adopt(self: &Arc<Self>, child: Arc<Self>, dependencies: &[Edge]) -> Result<Handle> {
        if child.contains(self) {
            fail!(InvalidValue, "a graph cannot be moved into itself");
        }
        child.forbid_body("be moved")?;
        child.state.lock().forbid_conditionals("be a child")?;
        child.hand_to(Owner::Node)?;
        self.insert(Work::Child(child.clone()), dependencies, Attributes::default())
            .or_else(|error| child.hand_to(Owner::Program).and(Err(error)))
    }

    pub fn add(self: &Arc<Self>, work: Work, dependencies: &[Edge]) -> Result<Handle> {
        self.insert(work.clone(), dependencies, Attributes::default())
            .inspect_err(|_| work.discard())
    }

    pub(crate) fn insert(
        self: &Arc<Self>,
        work: Work,
        dependencies: &[Edge],
        attributes: Attributes,
    ) -> Result<Handle> {
        let mut state = self.state.lock();
        state.check_dependencies(dependencies, work.node_type())?;
        state.check_memory(&work)?;
        let node = state.push(self, work.clone(), dependencies);
        node.attributes = attributes;
        let handle = node.handle;
        state.memory.note(&work, handle);
        Ok(handle)
    }

    pub fn nodes(&self) -> Vec<Handle> {
        self.state.lock().nodes.keys().copied().collect()
    }

    pub fn remove(&self, node: Handle) -> Result<()> {
        let mut state = self.state.lock();
        state.forbid_memory_nodes("lose nodes")?;
        if state.owner == Owner::Capture {
            fail!(IllegalState, "a graph that is being captured cannot lose nodes");
        }
        let removed = state.nodes.remove(&node).ok_or_else(|| foreign(node))?;
        state.edges.remove_all_at(node);
        drop(state);
        removed.dispose();
        Ok(())
    }
}

impl Node {
    fn dispose(&self) {
        let _ = NODES.remove(self.handle);
        self.work.discard();
    }
}

fn with_node<T>(node: Handle, action: impl FnOnce(&mut Node) -> T) -> Result<T> {
    let graph = Graph::of_node(node)?;
    let mut state = graph.state.lock();
    state.nodes.get_mut(&node).map(action).ok_or_else(|| foreign(node))
}

pub fn work_of(node: Handle) -> Result<Work> {
    with_node(node, |node| node.work.clone())
}

/// Gives a node other work of the same type.
pub fn set_work(node: Handle, work: Work) -> Result<()> {
    let outcome = with_node(node, |node| {
        node.work.expect(work.node_type())?;
        if node.work.child().is_some_and(|child| child.state.lock().memory.has_nodes) {
            fail!(NotSupported, "a child graph with allocation or free nodes cannot be replaced");
        }
        Ok(std::mem::replace(&mut node.work, work.clone()))
    });
    outcome.flatten().inspect_err(|_| work.discard()).map(|old| old.discard())
}

/// Reads or changes the attributes of a kernel node.
pub fn attributes<T>(node: Handle, action: impl FnOnce(&mut Attributes) -> T) -> Result<T> {
    with_node(node, |node| {
        node.work.expect(NodeType::Kernel).map(|()| action(&mut node.attributes))
    })?
}
