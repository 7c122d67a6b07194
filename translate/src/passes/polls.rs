//! Makes a relaxed load of each `ld.cg` that a loop repeats while it waits.
//!
//! NVIDIA's GPUs read such an address afresh each time, so programs poll with it, fenced or not:
//!
//! ```text
//! while (__ldcg(flag) == 0) {}                    polls
//! for (i = 0; __ldcg(text + i) != 0; i++) {}      does not: the address moves on
//! ```

use crate::analysis::spin_loops::{self, dependents, depends};
use crate::ir::{Body, Consistency, Instruction, MemoryOp, Op, Ordering, Scope};
use rustc_hash::FxHashSet;

fn is_uncached(instruction: &Instruction) -> bool {
    matches!(instruction.op, Op::Memory(MemoryOp::Load(it)) if it.consistency == Consistency::Uncached)
}

pub fn promote(kernel: &mut Body) {
    if !kernel.instructions().any(is_uncached) {
        return;
    }
    let mut polled = FxHashSet::default();
    for (header, body) in spin_loops::bodies(kernel) {
        let blocks = Vec::from_iter(body.iter().map(|id| &kernel.blocks[id.index()]));
        let carried = kernel.blocks[header.index()].phis.iter().map(|phi| phi.dst);
        let moving = dependents(&blocks, carried.collect());
        let loads =
            blocks.iter().flat_map(|block| &block.instructions).filter(|it| is_uncached(it));
        let repeated = loads.filter(|load| !depends(&moving, &load.src[0]));
        let results = FxHashSet::from_iter(repeated.flat_map(|load| load.dst.clone()));
        let observed = dependents(&blocks, results.clone());
        if blocks.iter().filter_map(|block| block.condition()).any(|it| depends(&observed, &it)) {
            polled.extend(results);
        }
    }
    for instruction in kernel.blocks.iter_mut().flat_map(|block| &mut block.instructions) {
        if let Op::Memory(MemoryOp::Load(access)) = &mut instruction.op
            && polled.contains(&instruction.dst[0])
        {
            access.consistency = Consistency::Atomic(Ordering::Relaxed, Scope::Device);
        }
    }
}
