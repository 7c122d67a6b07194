//! Where a group's lanes can be while each block runs.
//!
//! The group always runs the earliest block at which lanes wait, with just those lanes on. A branch
//! adds lanes to its targets' masks, so lanes reconverge as soon as they can. This module works out
//! which masks can be non-empty where. On the CPU that turns "the earliest" into a fixed jump.
//!
//! ```text
//! b0: if (divergent) b1 else b2
//! b1: jump b3                       lanes may wait at b2, which runs next
//! b2: jump b3                       lanes may wait at b3
//! b3: ...                           converged, and its phis mix lanes
//! ```

use super::Group;
use crate::analysis::waiting::Wait;
use crate::ir::{BlockId, Body, Terminator};

/// What may have become of the lanes that are not running a block.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Others {
    /// The later blocks at which they may wait, in order.
    pub waiting: Vec<BlockId>,
    /// They may have exited, or never have existed.
    pub gone: bool,
    /// They may be parked, to be resumed apart.
    pub parked: bool,
}

impl Others {
    /// Every lane that has not exited is running.
    pub fn converged(&self) -> bool {
        self.waiting.is_empty() && !self.parked
    }

    /// All lanes are running.
    pub fn none(&self) -> bool {
        self.converged() && !self.gone
    }

    /// Once lanes have also been sent to `targets`: the block that runs next, if any.
    pub fn next(&self, flow: &[BlockFlow], targets: &[BlockId]) -> Option<BlockId> {
        self.waiting
            .first()
            .into_iter()
            .chain(targets)
            .copied()
            .filter(|id| !flow[id.index()].is_left)
            .min()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BlockFlow {
    /// Lanes that go here count as gone, so the block is never reached.
    pub is_left: bool,
    pub reached: bool,
    pub others: Others,
    /// Control may come here with no lane to run.
    pub may_be_empty: bool,
    /// Lanes may arrive by different edges, or in different iterations, and then run together.
    pub mixes: bool,
    /// Whether lanes may be suspended before the first instruction.
    pub wait: Option<Wait>,
}

pub(super) struct Flow<'a> {
    kernel: &'a Body,
    suspends: bool,
    pub blocks: Vec<BlockFlow>,
    pub changed: bool,
}

impl<'a> Flow<'a> {
    pub fn new(kernel: &'a Body, group: &Group) -> Self {
        let start = |id| BlockFlow { is_left: (group.is_left_at)(id), ..Default::default() };
        let mut blocks = Vec::from_iter(kernel.ids().map(start));
        (blocks[0].reached, blocks[0].others.gone) = (true, !group.is_full);
        Self { kernel, suspends: group.suspends, blocks, changed: false }
    }

    /// Carries what is known at a block to wherever control goes from it.
    pub fn step(&mut self, id: BlockId, diverges: bool) {
        let BlockFlow { others, may_be_empty, .. } = self.blocks[id.index()].clone();
        if may_be_empty {
            self.go_on(others.clone(), &[]);
        }
        match self.kernel.blocks[id.index()].terminator {
            Terminator::Branch { if_true, if_false, .. } if diverges => {
                self.go_on(others, &[if_true, if_false])
            }
            Terminator::Branch { if_true, if_false, .. } => {
                self.go_on(others.clone(), &[if_true]);
                self.go_on(others, &[if_false]);
            }
            Terminator::Jump(target) => self.jump(others, target),
            Terminator::Return | Terminator::Exit => {
                self.go_on(Others { gone: true, ..others }, &[])
            }
            Terminator::Trap => {}
        }
    }

    fn jump(&mut self, others: Others, target: BlockId) {
        let wait = Wait::at_start_of(&self.kernel.blocks[target.index()])
            .filter(|&wait| self.suspends && (wait != Wait::Members || !others.converged()));
        if wait.is_some() {
            self.update(target, |flow| flow.wait = wait);
            self.go_on(Others { parked: true, ..others.clone() }, &[]);
            self.go_on(
                Others { waiting: Vec::new(), gone: others.gone, parked: !others.converged() },
                &[target],
            );
        }
        if !matches!(wait, Some(Wait::Barrier | Wait::YieldToWarps)) {
            self.go_on(others, &[target]);
        }
    }

    /// The running lanes, if any, are shared out among `targets`.
    fn go_on(&mut self, mut others: Others, targets: &[BlockId]) {
        let next = others.next(&self.blocks, targets);
        for &target in targets {
            match others.waiting.binary_search(&target) {
                _ if self.blocks[target.index()].is_left => others.gone = true,
                Ok(_) => self.update(target, |flow| flow.mixes = true),
                Err(index) => others.waiting.insert(index, target),
            }
        }
        let Some(next) = next else { return };
        self.update(next, |flow| {
            flow.reached = true;
            flow.may_be_empty |= targets != [next];
            flow.others.gone |= others.gone;
            flow.others.parked |= others.parked;
            flow.others.waiting.extend(&others.waiting[1..]);
            flow.others.waiting.sort_unstable();
            flow.others.waiting.dedup();
        });
    }

    fn update(&mut self, id: BlockId, change: impl FnOnce(&mut BlockFlow)) {
        let before = self.blocks[id.index()].clone();
        change(&mut self.blocks[id.index()]);
        self.changed |= self.blocks[id.index()] != before;
    }
}
