//! Lays out the local variables that each activation of a recursive function needs for itself.
//!
//! Most of a function's variables are the `.param`s of its calls, which are written and read back at
//! once. Those stay off the stack, so that a level of recursion takes about what NVIDIA's does.

use super::stack::STACK_ALIGN;
use anywarp_ptx::ir::{Function, MemoryOp, Op, Operand, Space};
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Frame {
    /// For each local variable that is on the stack.
    pub offsets: Vec<Option<u64>>,
    /// With room to align its start.
    pub bytes: u64,
    pub align: u32,
}

impl Frame {
    pub fn of(function: &Function) -> Self {
        let (mut end, mut align) = (0u64, STACK_ALIGN);
        let variables = function.locals.iter().zip(lasting(function));
        let offsets = Vec::from_iter(variables.map(|(variable, lasts)| {
            lasts.then(|| {
                let offset = end.next_multiple_of(variable.align.into());
                (end, align) = (offset + u64::from(variable.size), align.max(variable.align));
                offset
            })
        }));
        let bytes = end.next_multiple_of(STACK_ALIGN.into()) + u64::from(align - STACK_ALIGN);
        Self { offsets, bytes, align }
    }
}

/// For each variable, whether it may hold something across a call. It does not if it is only
/// accessed by name, and each load follows stores of the same bytes with no call or branch between.
fn lasting(function: &Function) -> Vec<bool> {
    let mut lasts = vec![false; function.locals.len()];
    let (mut named, mut assignments) = (FxHashMap::default(), vec![0; function.registers.len()]);
    for instruction in function.instructions() {
        instruction.dst.iter().for_each(|reg| assignments[reg.index()] += 1);
        if let Op::Memory(MemoryOp::LocalAddress(variable)) = instruction.op {
            named.insert(instruction.dst[0], variable as usize);
        }
    }
    named.iter().for_each(|(reg, &variable)| lasts[variable] |= assignments[reg.index()] > 1);
    let variable_at = |operand: &Operand| named.get(&operand.reg()?).copied();
    for block in &function.blocks {
        let mut written = FxHashSet::default();
        for instruction in &block.instructions {
            let mut others = &instruction.src[..];
            match (instruction.op, others.first().and_then(variable_at)) {
                (
                    Op::Memory(op @ (MemoryOp::Load(access) | MemoryOp::Store(access))),
                    Some(variable),
                ) if access.space == Space::Local => {
                    let size = access.width.bytes() * u32::from(access.count);
                    let mut bytes =
                        (0..size).map(|at| (variable, access.offset.wrapping_add(at.into())));
                    match op {
                        MemoryOp::Store(_) => written.extend(bytes),
                        _ => lasts[variable] |= !bytes.all(|byte| written.contains(&byte)),
                    }
                    others = &others[1..];
                }
                (Op::Call(_), _) => written.clear(),
                _ => {}
            }
            others.iter().filter_map(variable_at).for_each(|variable| lasts[variable] = true);
        }
    }
    lasts
}
