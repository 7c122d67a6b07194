//! Which changes an executable graph takes. The rules are those of NVIDIA's driver.

use super::Work;
use super::plan::{Plan, Step};
use crate::Handle;
use crate::memory::{CheckedCopy, CheckedSet};

/// With the numbers of `CUgraphExecUpdateResult`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Topology = 2,
    NodeType = 3,
    Parameters = 5,
    Function = 7,
    Attributes = 8,
}

/// The nodes are those of the new graph, or 0.
#[derive(Clone, Copy, Debug)]
pub struct Mismatch {
    pub change: Change,
    pub node: Handle,
    pub dependency: Handle,
}

fn topology(node: Handle, dependency: Handle) -> Mismatch {
    Mismatch { change: Change::Topology, node, dependency }
}

/// For each old step its new one: exits pair in their order, and so do each pair's dependencies.
fn pair(old: &Plan, new: &Plan) -> Result<Vec<usize>, Mismatch> {
    const NONE: usize = usize::MAX;
    let (old_exits, new_exits) = (old.exits(), new.exits());
    if old.steps.len() != new.steps.len() {
        return Err(topology(0, 0));
    }
    if old_exits.len() != new_exits.len() {
        return Err(topology(
            new_exits.get(old_exits.len()).map_or(0, |&it| new.steps[it].node),
            0,
        ));
    }
    let (mut partners, mut taken) = (vec![NONE; old.steps.len()], vec![false; new.steps.len()]);
    let mut pending: Vec<_> = old_exits.into_iter().zip(new_exits).collect();
    pending.iter().for_each(|&(this, that)| (partners[this], taken[that]) = (that, true));
    while let Some((this, that)) = pending.pop() {
        let (this, that) = (&old.steps[this], &new.steps[that]);
        if this.dependencies.len() != that.dependencies.len() {
            return Err(topology(that.node, 0));
        }
        for (&(before, old_data), &(after, data)) in
            this.dependencies.iter().zip(&that.dependencies)
        {
            if partners[before] == NONE && !taken[after] {
                (partners[before], taken[after]) = (after, true);
                pending.push((before, after));
            }
            if partners[before] != after || old_data != data {
                return Err(topology(that.node, new.steps[after].node));
            }
        }
    }
    Ok(partners)
}

/// Memory may change between the host's and a device's, but not between two devices'.
fn stays(old: Option<usize>, new: Option<usize>) -> bool {
    old.zip(new).is_none_or(|(old, new)| old == new)
}

fn copy_may_become(old: &CheckedCopy, new: &CheckedCopy) -> bool {
    let shape = |it: &CheckedCopy| (it.extent[1..] != [1, 1]).then_some(it.extent);
    let mut sides = old.devices().into_iter().zip(new.devices());
    sides.all(|(old, new)| stays(old, new)) && shape(old) == shape(new)
}

fn set_may_become(old: &CheckedSet, new: &CheckedSet) -> bool {
    let shape = |it: &CheckedSet| {
        (it.fill.extent[1] > 1).then_some((it.fill.extent, it.fill.to.row_pitch, it.element_bytes))
    };
    stays(old.device(), new.device()) && shape(old) == shape(new)
}

/// Why work cannot take the place of other work.
pub fn obstacle(old: &Work, new: &Work) -> Option<Change> {
    let is_same_context = old.context().map(|it| it.id) == new.context().map(|it| it.id);
    let is_allowed = match (old, new) {
        _ if old.node_type() != new.node_type() => return Some(Change::NodeType),
        (Work::Kernel(_) | Work::Library(..), _) if !is_same_context => {
            return Some(Change::Function);
        }
        _ if old.is_cooperative() != new.is_cooperative() => return Some(Change::Attributes),
        (Work::Copy(_, old), Work::Copy(_, new)) => copy_may_become(old, new),
        (Work::Set(_, old), Work::Set(_, new)) => set_may_become(old, new),
        (Work::Batch(old), Work::Batch(new)) => is_same_context && old.is_shaped_like(new),
        (Work::Conditional(old), Work::Conditional(new)) => {
            is_same_context && old.is_shaped_like(new)
        }
        _ => true,
    };
    (!is_allowed).then_some(Change::Parameters)
}

impl Plan {
    /// This plan's nodes, with the work of `new`.
    pub fn updated(&self, new: &Self, priorities_count: bool) -> Result<Self, Mismatch> {
        let mut plan = self.clone();
        for (step, partner) in plan.steps.iter_mut().zip(pair(self, new)?) {
            let Step { node, work, inner, priority, .. } = &new.steps[partner];
            let attributes =
                (priorities_count && step.priority != *priority).then_some(Change::Attributes);
            if let Some(change) = obstacle(&step.work, work).or(attributes) {
                return Err(Mismatch { change, node: *node, dependency: 0 });
            }
            step.work = work.clone();
            for (old, new) in step.inner.iter_mut().zip(inner) {
                *old = old.updated(new, priorities_count)?;
            }
        }
        plan.objects = new.objects.clone();
        plan.conditions = new.conditions.clone();
        Ok(plan)
    }
}
