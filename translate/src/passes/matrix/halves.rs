//! Carries a fragment round a loop in whole words, where the program splits each into halves.
//!
//! ```text
//! a, b = unpack(x); loop { w = pack(a, b); ...; a, b = unpack(y) }   =>   w = x; loop { ...; w = y }
//! ```

use crate::ir::{BlockId, Body, ConvertOp, Op, Operand, Phi};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

type Parts = SmallVec<[Operand; 4]>;

/// Returns whether anything changed, and leaves dead code.
pub fn join_phis(kernel: &mut Body) -> bool {
    let unpacks =
        kernel.instructions().filter(|it| matches!(it.op, Op::Convert(ConvertOp::Unpack { .. })));
    let wholes: FxHashMap<Parts, Operand> =
        unpacks.map(|it| (it.dst.iter().map(|&reg| reg.into()).collect(), it.src[0])).collect();
    let phis: FxHashMap<Operand, (BlockId, Phi)> = (kernel.ids().zip(&kernel.blocks))
        .flat_map(|(id, block)| {
            block.phis.iter().map(move |phi| (phi.dst.into(), (id, phi.clone())))
        })
        .collect();
    let incoming = |parts: &[Operand]| {
        let parts: Vec<&(BlockId, Phi)> =
            parts.iter().map(|it| phis.get(it)).collect::<Option<_>>()?;
        let (block, first) = parts.iter().all(|it| it.0 == parts[0].0).then_some(parts[0])?;
        let whole = |&(from, _): &(BlockId, Operand)| {
            Some((from, *wholes.get(&Parts::from_iter(parts.iter().map(|it| it.1.from(from))))?))
        };
        Some((*block, first.incoming.iter().map(whole).collect::<Option<_>>()?))
    };
    let mut joined = Vec::new();
    kernel.rewrite(|editor, instruction| {
        if let Op::Convert(ConvertOp::Pack { part, count }) = instruction.op
            && let Some((block, incoming)) = incoming(&instruction.src)
        {
            let dst = editor.register(part.times(count.into()));
            joined.push((block, Phi { dst, incoming }));
            return editor.assign(instruction.dst[0], dst.into());
        }
        editor.keep(instruction)
    });
    let changed = !joined.is_empty();
    joined.into_iter().for_each(|(block, phi)| kernel.blocks[block.index()].phis.push(phi));
    changed
}
