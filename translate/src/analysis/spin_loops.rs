//! Finds loops that may be waiting for another thread, and so must yield.
//!
//! Lanes that leave a loop normally wait for the rest. If the rest spin on a lock that a waiting
//! lane holds, or on a flag that another warp has yet to set, nobody would ever move.
//!
//! A loop spins if a value that another thread may just have written can steer it. That is the
//! result of an atomic or a volatile access, or of any load if the loop has a fence:
//!
//! ```text
//! while (atomicCAS(lock, 0, 1) != 0) {}       spins
//! for (i = 0; i < n; i++) atomicAdd(sum, i);  does not
//! do { seen = old; old = atomicCAS(p, seen, f(seen)); } while (old != seen);  nor does a retry
//! ```

use crate::ir::cfg::{self, Loops};
use crate::ir::{
    AtomicOp, Block, BlockId, Body, CallOp, Consistency, IntegerOp, MemoryOp, Op, Operand, Reg,
    Relation, Terminator,
};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

pub struct SpinLoop {
    pub header: BlockId,
    pub body: Vec<BlockId>,
    /// The results of its accesses that may see what another thread has just written.
    pub polled: FxHashSet<Reg>,
}

/// The blocks of each loop, by its header. Needs a reducible kernel in reverse postorder.
pub fn bodies(kernel: &Body) -> BTreeMap<BlockId, Vec<BlockId>> {
    let loops = Loops::new(&cfg::predecessors(kernel));
    let mut bodies = BTreeMap::<_, Vec<BlockId>>::new();
    for id in kernel.ids() {
        loops.around(id).for_each(|header| bodies.entry(header).or_default().push(id));
    }
    bodies
}

/// Needs the same as [`bodies`].
pub fn find(kernel: &Body) -> Vec<SpinLoop> {
    let spinning = bodies(kernel).into_iter().filter_map(|(header, body)| {
        let blocks = Vec::from_iter(body.iter().map(|id| &kernel.blocks[id.index()]));
        let polled = polled(&blocks);
        let spins = steers(&blocks, polled.clone()) && retries(&blocks, header, &body).is_none();
        spins.then_some(SpinLoop { header, body, polled })
    });
    spinning.collect()
}

/// `Some` if the loop goes round only when a compare-and-swap has found another value than its last
/// one did. That takes another thread's progress, and ends without any.
fn retries(body: &[&Block], header: BlockId, ids: &[BlockId]) -> Option<()> {
    let instructions = || body.iter().flat_map(|block| &block.instructions);
    let definition =
        |it: Operand| it.reg().and_then(|reg| instructions().find(|it| it.dst.contains(&reg)));
    let only_edge_to = |target: BlockId| {
        let leads = |(_, block): &(_, &&Block)| block.terminator.successors().contains(&target);
        let mut sources = ids.iter().copied().zip(body).filter(leads);
        sources.next().filter(|_| sources.next().is_none())
    };
    let (latch, last) = only_edge_to(header)?;
    let (onward, deciding) =
        if last.condition().is_some() { (header, last) } else { (latch, only_edge_to(latch)?.1) };
    let Terminator::Branch { condition, if_true, .. } = deciding.terminator else { return None };
    let relation = if if_true == onward { Relation::Ne } else { Relation::Eq };
    let test = definition(condition)
        .filter(|it| matches!(it.op, Op::Integer(IntegerOp::Compare(it), _) if it == relation))?;
    let swap = test.src.iter().filter_map(|&it| definition(it)).find(|swap| {
        matches!(swap.op, Op::Memory(MemoryOp::Atomic(it)) if matches!(it.op, AtomicOp::CompareExchange(_)))
    })?;
    let mut next = body[0].phis.iter().find(|phi| swap.src[1] == phi.dst.into())?.from(latch);
    if onward == latch
        && let Some(phi) = last.phis.iter().find(|phi| next == phi.dst.into())
    {
        next = phi.incoming[0].1;
    }
    let moving = dependents(body, body[0].phis.iter().map(|phi| phi.dst).collect());
    (test.src.contains(&swap.src[1])
        && next == swap.dst[0].into()
        && !depends(&moving, &swap.src[0]))
    .then_some(())
}

/// Whether a loop round a call of this body could be waiting for another thread.
pub fn polls(callee: &Body) -> bool {
    let blocks = Vec::from_iter(&callee.blocks);
    let polled = polled(&blocks);
    let carried = blocks.iter().flat_map(|it| &it.phis).flat_map(|it| &it.incoming).map(|it| it.1);
    let mut operands = blocks.iter().flat_map(|it| it.operands()).chain(carried);
    callee.instructions().any(|it| refreshes(it.op)) || operands.any(|it| depends(&polled, &it))
}

/// Whether any load after it may show something new. A call's results come through memory.
fn refreshes(op: Op) -> bool {
    matches!(op, Op::Memory(MemoryOp::Fence(..)) | Op::Call(CallOp::Call { polls: true, .. }))
}

fn polled(body: &[&Block]) -> FxHashSet<Reg> {
    let instructions = || body.iter().flat_map(|block| &block.instructions);
    let fenced = instructions().any(|it| refreshes(it.op));
    let observes = |op| match op {
        Op::Memory(MemoryOp::Load(access)) => match access.consistency {
            Consistency::ReadOnly => false,
            Consistency::Weak | Consistency::Uncached | Consistency::Asynchronous => fenced,
            Consistency::Volatile | Consistency::Atomic(..) => true,
        },
        op => matches!(op, Op::Memory(MemoryOp::Atomic(_))),
    };
    instructions().filter(|it| observes(it.op)).flat_map(|it| it.dst.clone()).collect()
}

pub fn depends(observed: &FxHashSet<Reg>, operand: &Operand) -> bool {
    operand.reg().is_some_and(|reg| observed.contains(&reg))
}

/// The `observed` values, and all that the loop computes from them.
pub fn dependents(body: &[&Block], mut observed: FxHashSet<Reg>) -> FxHashSet<Reg> {
    let mut known = 0;
    while std::mem::replace(&mut known, observed.len()) != observed.len() {
        for block in body {
            for phi in &block.phis {
                if phi.incoming.iter().any(|(_, value)| depends(&observed, value)) {
                    observed.insert(phi.dst);
                }
            }
            for instruction in &block.instructions {
                if instruction.src.iter().any(|source| depends(&observed, source)) {
                    observed.extend(&instruction.dst);
                }
            }
        }
    }
    observed
}

/// Whether the `observed` values can decide how the loop goes on.
fn steers(body: &[&Block], observed: FxHashSet<Reg>) -> bool {
    let observed = dependents(body, observed);
    // A value that is stored could come back through any load.
    let stored = (body.iter().flat_map(|block| &block.instructions))
        .filter(|instruction| matches!(instruction.op, Op::Memory(MemoryOp::Store(_))))
        .flat_map(|store| store.src[1..].iter().copied());
    body.iter()
        .filter_map(|block| block.condition())
        .chain(stored)
        .any(|operand| depends(&observed, &operand))
}
