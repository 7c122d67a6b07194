//! The edges of a graph.

use super::{Graph, NodeType, State};
use crate::timeline::Edge;
use crate::{Handle, Result, fail};
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, VecDeque};

/// Each edge has a serial number, since programs see a node's dependencies in the order of their making.
#[derive(Default)]
pub(super) struct Edges {
    /// By the node that they lead to, and their serial.
    incoming: BTreeMap<(Handle, u64), Edge>,
    /// The serials, by the nodes that they come from and lead to.
    serials: BTreeMap<(Handle, Handle), u64>,
    made: u64,
}

impl Edges {
    pub fn add(&mut self, from: Edge, to: Handle) {
        self.made += 1;
        self.incoming.insert((to, self.made), from);
        self.serials.insert((from.node, to), self.made);
    }

    /// How many there have ever been.
    pub fn made(&self) -> usize {
        self.made as usize
    }

    fn between(&self, from: Handle, to: Handle) -> Option<Edge> {
        self.serials.get(&(from, to)).map(|&serial| self.incoming[&(to, serial)])
    }

    fn remove(&mut self, from: Handle, to: Handle) {
        self.serials.remove(&(from, to)).map(|serial| self.incoming.remove(&(to, serial)));
    }

    pub fn remove_all_at(&mut self, node: Handle) {
        let before = self.dependencies(node).map(|from| (from.node, node));
        let pairs = Vec::from_iter(before.chain(self.dependents(node).map(|to| (node, to.node))));
        pairs.into_iter().for_each(|(from, to)| self.remove(from, to));
    }

    pub fn dependencies(&self, node: Handle) -> impl Iterator<Item = Edge> {
        self.incoming.range((node, 0)..=(node, u64::MAX)).map(|(_, &from)| from)
    }

    fn dependents(&self, node: Handle) -> impl Iterator<Item = Edge> {
        let serials = self.serials.range((node, 0)..=(node, Handle::MAX));
        serials.map(|(&(_, to), &serial)| Edge { node: to, ..self.incoming[&(to, serial)] })
    }

    pub fn all(&self) -> impl Iterator<Item = (Edge, Handle)> {
        self.incoming.iter().map(|(&(to, _), &from)| (from, to))
    }

    /// These nodes and all that they follow, the nearest first, each once for each edge to it.
    pub fn ancestry(
        &self,
        nodes: impl IntoIterator<Item = Handle>,
    ) -> impl Iterator<Item = Handle> {
        let (mut first, mut seen) = (nodes.into_iter(), FxHashSet::default());
        let (mut waiting, mut edges) = (VecDeque::new(), None);
        std::iter::from_fn(move || {
            let mut found = first.next();
            while found.is_none() {
                found = edges.as_mut().and_then(Iterator::next).map(|from: Edge| from.node);
                if found.is_none() {
                    edges = Some(self.dependencies(waiting.pop_front()?));
                }
            }
            waiting.extend(found.filter(|&node| seen.insert(node)));
            found
        })
    }
}

impl State {
    fn check_edge(&self, from: Edge, to: NodeType) -> Result<()> {
        let ends = [self.node(from.node)?.work.node_type(), to];
        if from.data != 0 && ends != [NodeType::Kernel; 2] {
            fail!(InvalidValue, "only an edge between kernel nodes can have a port or a type");
        }
        Ok(())
    }

    pub(super) fn check_dependencies(&self, dependencies: &[Edge], to: NodeType) -> Result<()> {
        let mut seen = FxHashSet::default();
        for &edge in dependencies {
            self.check_edge(edge, to)?;
            if !seen.insert(edge.node) {
                fail!(InvalidValue, "the dependency on {:#x} is given twice", edge.node);
            }
        }
        Ok(())
    }
}

impl Graph {
    pub(crate) fn ancestry(&self, nodes: Vec<Handle>) -> FxHashSet<Handle> {
        self.state.lock().edges.ancestry(nodes).collect()
    }

    pub(crate) fn check_members(&self, edges: &[Edge]) -> Result<()> {
        self.state.lock().check_dependencies(edges, NodeType::Kernel)
    }

    pub fn roots(&self) -> Vec<Handle> {
        let state = self.state.lock();
        let is_root = |node: &Handle| state.edges.dependencies(*node).next().is_none();
        state.nodes.keys().copied().filter(is_root).collect()
    }

    /// Where each edge comes from, and the node that it leads to.
    pub fn edges(&self) -> Vec<(Edge, Handle)> {
        self.state.lock().edges.all().collect()
    }

    pub fn dependencies(node: Handle) -> Result<Vec<Edge>> {
        Ok(Self::of_node(node)?.state.lock().edges.dependencies(node).collect())
    }

    pub fn dependents(node: Handle) -> Result<Vec<Edge>> {
        Ok(Self::of_node(node)?.state.lock().edges.dependents(node).collect())
    }

    /// Adds all of the edges or none. A cycle is only found by instantiation.
    pub fn connect(&self, edges: &[(Edge, Handle)]) -> Result<()> {
        let (mut state, mut seen) = (self.state.lock(), FxHashSet::default());
        for &(from, to) in edges {
            let (target, source) = (state.node(to)?, from.node);
            state.check_edge(from, target.work.node_type())?;
            if source == to {
                fail!(InvalidValue, "the node {to:#x} cannot depend on itself");
            }
            if !seen.insert((source, to)) || state.edges.between(source, to).is_some() {
                fail!(InvalidValue, "the edge from {source:#x} to {to:#x} exists already");
            }
        }
        edges.iter().for_each(|&(from, to)| state.edges.add(from, to));
        Ok(())
    }

    /// Removes all of the edges or none.
    pub fn disconnect(&self, edges: &[(Edge, Handle)]) -> Result<()> {
        let mut state = self.state.lock();
        state.forbid_memory_nodes("lose edges")?;
        for &(from, to) in edges {
            state.node(to)?;
            if state.edges.between(from.node, to) != Some(from) {
                fail!(InvalidValue, "there is no such edge from {:#x} to {to:#x}", from.node);
            }
        }
        edges.iter().for_each(|&(from, to)| state.edges.remove(from.node, to));
        Ok(())
    }
}
