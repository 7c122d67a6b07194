//! Loads a word whole where the program builds it from two halves.
//!
//! A GPU needs each access aligned, so a word in a struct of 34 bytes takes two loads. x86 does not.

use super::weak_access;
use crate::ir::{Access, Body, Consistency, ConvertOp, MemoryOp, Op, Operand, Space, Width};
use rustc_hash::FxHashMap;

/// Leaves the halves' loads for `dead_code`.
pub fn pair_loads(kernel: &mut Body) -> bool {
    let mut changed = false;
    for block in &mut kernel.blocks {
        // The loads that would give the same again, and of those the ones that a store can spoil.
        let mut loads = FxHashMap::<Operand, (Access, Operand)>::default();
        let mut mutable = Vec::new();
        for instruction in &mut block.instructions {
            match (instruction.op, &instruction.src[..]) {
                (Op::Memory(MemoryOp::Load(access)), &[address])
                    if weak_access(instruction).is_some()
                        && (access.width, access.count) == (Width::B16, 1)
                        && access.space != Space::Local =>
                {
                    let half = instruction.dst[0].into();
                    loads.insert(half, (access, address));
                    mutable.extend((access.consistency != Consistency::ReadOnly).then_some(half));
                }
                (Op::Convert(ConvertOp::Pack { part: Width::B16, count: 2 }), [low, high]) => {
                    if let Some(&(access, address)) = loads.get(low)
                        && loads.get(high)
                            == Some(&(
                                Access { offset: access.offset.wrapping_add(2), ..access },
                                address,
                            ))
                    {
                        instruction.op =
                            Op::Memory(MemoryOp::Load(Access { width: Width::B32, ..access }));
                        instruction.src = [address][..].into();
                        changed = true;
                    }
                }
                (op, _) if op.has_effects() => {
                    for half in mutable.drain(..) {
                        loads.remove(&half);
                    }
                }
                _ => {}
            }
        }
    }
    changed
}
