//! What each launch of a plan needs beside its streams, at any depth.

use super::condition::Condition;
use super::plan::Plan;
use super::{UserObject, Work, on_device};
use crate::memory::{Block, Segment};
use crate::{Result, fail};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

#[derive(Default)]
pub struct Demands {
    pub objects: Vec<Arc<UserObject>>,
    pub conditions: Vec<Arc<Condition>>,
    /// Those of its allocations, each once.
    pub segments: Vec<Arc<Segment>>,
    /// Whether a kernel launches graphs, or asks which one it is in.
    pub environment: bool,
    /// In order, each block that is allocated (true) or freed.
    changes: Vec<(Arc<Block>, bool)>,
    /// The starts of other graphs' blocks that are copied or set.
    borrowed: FxHashSet<u64>,
}

impl Demands {
    pub fn of(plan: &Plan) -> Self {
        let mut demands = Self::default();
        demands.gather(plan);
        for (block, _) in demands.changes.iter().filter(|(_, allocates)| *allocates) {
            demands.borrowed.remove(&block.start);
            demands.segments.extend(block.segment.clone());
        }
        demands.segments.sort_by_key(|it| it.start);
        demands.segments.dedup_by_key(|it| it.start);
        demands
    }

    fn gather(&mut self, plan: &Plan) {
        self.objects.extend_from_slice(&plan.objects);
        self.conditions.extend_from_slice(&plan.conditions);
        for step in plan.order.iter().map(|&index| &plan.steps[index]).filter(|it| it.enabled) {
            match &step.work {
                Work::Allocate(block, _) => self.changes.push((block.clone(), true)),
                Work::Free(block) => self.changes.push((block.clone(), false)),
                work @ Work::Kernel(_) => self.environment |= on_device::needs_environment(work),
                Work::Copy(_, copy) => self.borrowed.extend(copy.blocks()),
                Work::Set(_, set) => self.borrowed.extend(set.block()),
                _ => step.inner.iter().for_each(|inner| self.gather(inner)),
            }
        }
    }

    /// Finds what would stop a launch, before any of it is submitted.
    pub fn check(&self, frees_on_launch: bool) -> Result<()> {
        self.borrowed.iter().try_for_each(|&start| Block::check_has_memory(start))?;
        let mut allocated = FxHashMap::default();
        for &(ref block, allocates) in &self.changes {
            let start = block.start;
            let was = allocated.insert(start, allocates).unwrap_or_else(|| block.is_allocated());
            if was && allocates && !frees_on_launch {
                fail!(InvalidValue, "the last launch's allocation at {start:#x} was not freed");
            }
            if !was && !allocates {
                fail!(InvalidValue, "the graph frees {start:#x}, which is not allocated");
            }
        }
        Ok(())
    }
}
