//! Conditional nodes, and what CUDA allows around and inside them.

use super::condition::Condition;
use super::executable::{Culprit, Flaw};
use super::{Edge, Graph, NodeType, Owner, State, Work};
use crate::{Context, Handle, Result, fail};
use rustc_hash::FxHashSet;
use std::sync::Arc;

const MOST_BODIES: u32 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Construct {
    /// A second body is its `else`.
    If,
    While,
    Switch,
}

pub struct Conditional {
    pub(super) condition: Arc<Condition>,
    pub(super) construct: Construct,
    pub(super) bodies: Vec<Arc<Graph>>,
    /// The array in which the program finds the bodies.
    pub handles: Box<[Handle]>,
}

impl Conditional {
    /// The index of the body that is to run now, which it may not have.
    pub(super) fn choice(&self) -> usize {
        match (self.construct, self.condition.value()) {
            (Construct::Switch, value) => value as usize,
            (_, value) => (value == 0).into(),
        }
    }

    pub(super) fn is_shaped_like(&self, other: &Self) -> bool {
        (self.construct, self.bodies.len()) == (other.construct, other.bodies.len())
    }
}

impl Graph {
    /// Adds a node with `size` empty bodies.
    pub fn add_conditional(
        self: &Arc<Self>,
        (handle, context): (u64, &Context),
        (construct, size): (Construct, u32),
        dependencies: &[Edge],
    ) -> Result<(Handle, Arc<Conditional>)> {
        let most = match construct {
            Construct::If => 2,
            Construct::While => 1,
            Construct::Switch => MOST_BODIES,
        };
        if !(1..=most).contains(&size) {
            fail!(InvalidValue, "a {construct:?} node has from 1 to {most} bodies, not {size}");
        }
        let condition = self.condition(handle)?;
        if condition.context.id != context.id {
            fail!(InvalidValue, "the conditional handle belongs to another context");
        }
        self.state.lock().check_may_have_conditionals()?;
        let bodies = Vec::from_iter((0..size).map(|_| Self::inside(Some(Arc::downgrade(self)))));
        let handles = bodies.iter().map(|body| body.handle).collect();
        let conditional = Arc::new(Conditional { condition, construct, bodies, handles });
        Ok((self.add(Work::Conditional(conditional.clone()), dependencies)?, conditional))
    }

    pub(super) fn forbid_body(&self, action: &str) -> Result<()> {
        if self.outer.is_some() {
            fail!(InvalidValue, "the body of a conditional node cannot {action}");
        }
        Ok(())
    }
}

impl State {
    pub(super) fn check_may_have_conditionals(&self) -> Result<()> {
        if self.owner == Owner::Node {
            fail!(NotSupported, "a child graph cannot have conditional nodes");
        }
        Ok(())
    }

    pub(super) fn forbid_conditionals(&self, action: &str) -> Result<()> {
        if self.nodes.values().any(|node| matches!(node.work, Work::Conditional(_))) {
            fail!(NotSupported, "a graph with conditional nodes cannot {action}");
        }
        Ok(())
    }

    /// `home` is the context of the conditional node around this graph. `used` gathers handles.
    pub(super) fn check_bodies(
        &self,
        home: Option<&Context>,
        used: &mut FxHashSet<u64>,
        culprit: &mut Culprit,
    ) -> Result<()> {
        if home.is_some() && self.owner == Owner::Capture {
            fail!(CaptureUnsupported, "the body of a conditional node is still being captured");
        }
        for (&node, work) in self.nodes.iter().map(|(handle, node)| (handle, &node.work)) {
            if let Some(home) = home {
                check_in_body(work, home, |flaw| *culprit = Culprit { node, flaw })?;
            }
            let mut inner = home;
            if let Work::Conditional(it) = work {
                used.insert(it.condition.handle);
                inner = Some(&it.condition.context);
            }
            for graph in work.graphs() {
                graph.state.lock().check_bodies(inner, used, culprit)?;
            }
        }
        if let Some(handle) = self.conditions.keys().find(|it| !used.contains(it)) {
            culprit.flaw = Flaw::UnusedHandle;
            fail!(InvalidValue, "no node has the conditional handle {handle:#x}");
        }
        Ok(())
    }
}

fn check_in_body(work: &Work, home: &Context, blame: impl FnOnce(Flaw)) -> Result<()> {
    match work.node_type() {
        NodeType::Kernel | NodeType::Conditional
            if work.context().is_some_and(|it| it.id != home.id) =>
        {
            blame(Flaw::Contexts);
            fail!(InvalidValue, "a node in a conditional node's body is of another context")
        }
        NodeType::Kernel | NodeType::Conditional | NodeType::Graph | NodeType::Empty => Ok(()),
        NodeType::Memcpy | NodeType::Memset => Ok(()),
        other => {
            blame(Flaw::Operation);
            fail!(NotSupported, "a conditional node's body cannot have a node of type {other:?}")
        }
    }
}
