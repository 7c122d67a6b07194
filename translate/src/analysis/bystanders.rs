//! What the other lanes of a wave are kept from while some of them run a block in lock step.
//!
//! A loop that polls must let them run only if it could be waiting for them. It cannot if there
//! are none, or if they do nothing that another thread could notice before their next barrier:
//!
//! ```text
//! if (tid == 0) while (!*flag) {}     the others are idle
//! __syncthreads();
//!
//! if (tid == 0) while (!*flag) {}     they are not
//! else *flag = 1;
//! ```

use super::divergence::flow::BlockFlow;
use super::lock_step::{self, has, is_warp_operation};
use crate::ir::cfg::{self, Predecessors};
use crate::ir::{BlockId, Body, ControlOp, MatrixOp, MemoryOp, Op, Space};

pub struct Bystanders {
    flow: Vec<BlockFlow>,
    predecessors: Predecessors,
    /// Whether lanes that wait at a block do something noticeable before a barrier.
    is_busy: Vec<bool>,
    /// The blocks that do so while other lanes wait.
    branches: Vec<BlockId>,
}

fn is_noticeable(op: Op) -> bool {
    match op {
        Op::Memory(MemoryOp::Store(access)) => access.space != Space::Local,
        Op::Memory(MemoryOp::Atomic(_))
        | Op::Matrix(MatrixOp::Store(_))
        | Op::Control(ControlOp::Printf) => true,
        _ => op.is_call() || op.reports_failure() || is_warp_operation(op),
    }
}

impl Bystanders {
    /// For waves of `lanes` threads, in a kernel from `passes::structure::arrange`.
    pub fn new(kernel: &Body, lanes: u32) -> Self {
        let flow = lock_step::uniformity(kernel, lanes).flow;
        let predecessors = cfg::predecessors(kernel);
        let is_busy = lock_step::reaching(kernel, &predecessors, is_noticeable, Op::is_barrier);
        let is_branch = |id: &BlockId| {
            !flow[id.index()].others.converged() && has(&kernel.blocks[id.index()], is_noticeable)
        };
        let branches = kernel.ids().filter(is_branch).collect();
        Self { flow, predecessors, is_busy, branches }
    }

    pub fn are_idle(&self, id: BlockId) -> bool {
        !self.waiting(id).iter().any(|it| self.is_busy[it.index()]) && !self.may_lag(id)
    }

    /// Whether all lanes that have not ended run the block together.
    pub fn are_absent(&self, id: BlockId) -> bool {
        self.waiting(id).is_empty() && !self.may_lag(id)
    }

    fn waiting(&self, id: BlockId) -> &[BlockId] {
        &self.flow[id.index()].others.waiting
    }

    /// Whether other lanes may still have to run a side of a branch that comes earlier here. The
    /// target's compiler picks its own order for blocks of which neither leads to the other.
    fn may_lag(&self, id: BlockId) -> bool {
        let [straight, at_all] = [false, true].map(|loops| self.leading_to(id, loops));
        self.branches.iter().filter(|it| !straight[it.index()]).any(|&branch| {
            let rivals = if at_all[branch.index()] { &straight } else { &at_all };
            self.waiting(branch).iter().any(|it| rivals[it.index()])
        })
    }

    /// The blocks from which one is reached, with or without going round `loops`.
    fn leading_to(&self, id: BlockId, loops: bool) -> Vec<bool> {
        let (mut leads, mut work) = (vec![false; self.flow.len()], vec![id]);
        while let Some(id) = work.pop() {
            if !std::mem::replace(&mut leads[id.index()], true) {
                work.extend(self.predecessors[id.index()].iter().filter(|&&it| loops || it < id));
            }
        }
        leads
    }
}
