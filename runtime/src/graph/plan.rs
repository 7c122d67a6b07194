//! A graph as it was at one moment, with an order in which its nodes can run.

use super::condition::Condition;
use super::{Graph, State, UserObject, Work};
use crate::Handle;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

#[derive(Clone)]
pub struct Plan {
    /// In the order of their handles.
    pub steps: Vec<Step>,
    pub order: Vec<usize>,
    /// Whether there is more than one such order, here or in a child.
    pub has_branches: bool,
    /// For each node inside a child graph or a body, the step that holds it and which of its plans.
    nested: FxHashMap<Handle, (usize, usize)>,
    pub conditions: Vec<Arc<Condition>>,
    pub objects: Vec<Arc<UserObject>>,
}

#[derive(Clone)]
pub struct Step {
    pub node: Handle,
    pub work: Work,
    /// Those of [`Work::graphs`].
    pub inner: Vec<Plan>,
    pub priority: i32,
    pub enabled: bool,
    /// Each a step's index, and the edge's data.
    pub dependencies: Vec<(usize, u64)>,
}

impl Step {
    /// Whether it is to be submitted itself.
    pub fn has_work(&self) -> bool {
        self.enabled && !matches!(self.work, Work::Empty | Work::Child(_))
    }
}

/// A node in or after a cycle.
pub struct Cycle(pub Handle);

impl Plan {
    pub fn of(graph: &Graph) -> Result<Self, Cycle> {
        Self::of_locked(&graph.state.lock())
    }

    pub(super) fn of_locked(state: &State) -> Result<Self, Cycle> {
        let mut steps = Vec::with_capacity(state.nodes.len());
        let handles = Vec::from_iter(state.nodes.keys().copied());
        for node in state.nodes.values() {
            let edges = state.edges.dependencies(node.handle);
            steps.push(Step {
                node: node.handle,
                work: node.work.clone(),
                inner: node
                    .work
                    .graphs()
                    .iter()
                    .map(|it| Self::of(it))
                    .collect::<Result<_, _>>()?,
                priority: node.attributes.priority,
                enabled: true,
                dependencies: edges
                    .flat_map(|it| Some((handles.binary_search(&it.node).ok()?, it.data)))
                    .collect(),
            });
        }
        let mut nested = FxHashMap::default();
        for (index, step) in steps.iter().enumerate() {
            for (which, plan) in step.inner.iter().enumerate() {
                let nodes = plan.steps.iter().map(|it| it.node).chain(plan.nested.keys().copied());
                nested.extend(nodes.map(|node| (node, (index, which))));
            }
        }
        let order = order(&steps)?;
        let follows = |pair: &[usize]| steps[pair[1]].dependencies.iter().any(|it| it.0 == pair[0]);
        let forks = |it: &Step| it.work.child().is_some() && it.inner[0].has_branches;
        Ok(Self {
            has_branches: !order.windows(2).all(follows) || steps.iter().any(forks),
            order,
            conditions: state.conditions.values().cloned().collect(),
            steps,
            nested,
            objects: state.objects.objects().collect(),
        })
    }

    /// The steps that no other depends on.
    pub fn exits(&self) -> Vec<usize> {
        let mut is_exit = vec![true; self.steps.len()];
        let edges = self.steps.iter().flat_map(|step| &step.dependencies);
        edges.for_each(|&(from, _)| is_exit[from] = false);
        (0..self.steps.len()).filter(|&index| is_exit[index]).collect()
    }

    /// Looks in children and bodies too.
    pub fn find(&mut self, node: Handle) -> Option<&mut Step> {
        match self.steps.binary_search_by_key(&node, |step| step.node) {
            Ok(index) => Some(&mut self.steps[index]),
            Err(_) => {
                let &(step, which) = self.nested.get(&node)?;
                self.steps[step].inner[which].find(node)
            }
        }
    }

    /// Visits the steps with work in order, those of children in place of their nodes.
    pub fn for_each_step<'a>(&'a self, visit: &mut impl FnMut(&'a Step)) {
        for step in self.order.iter().map(|&index| &self.steps[index]) {
            match step.work {
                Work::Child(_) => step.inner[0].for_each_step(visit),
                _ if step.has_work() => visit(step),
                _ => {}
            }
        }
    }
}

/// Of the steps that could come next, the oldest does: a capture replays as it was submitted.
fn order(steps: &[Step]) -> Result<Vec<usize>, Cycle> {
    let mut dependents = vec![Vec::new(); steps.len()];
    for (index, step) in steps.iter().enumerate() {
        step.dependencies.iter().for_each(|&(from, _)| dependents[from].push(index));
    }
    let mut awaited: Vec<_> = steps.iter().map(|step| step.dependencies.len()).collect();
    let mut ready: BinaryHeap<_> =
        (0..steps.len()).filter(|&index| awaited[index] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(steps.len());
    while let Some(Reverse(index)) = ready.pop() {
        order.push(index);
        for &next in &dependents[index] {
            awaited[next] -= 1;
            if awaited[next] == 0 {
                ready.push(Reverse(next));
            }
        }
    }
    awaited.iter().position(|&left| left != 0).map_or(Ok(order), |it| Err(Cycle(steps[it].node)))
}
