//! Joins accesses that together fill the memory between neighbouring lanes.
//!
//! Each alone leaves gaps, and so needs masks and a shuffle of the whole range. Here lanes lie 32
//! bytes apart:
//!
//! ```text
//! store.v4 [p], a, b, c, d
//! store.v4 [p+16], e, f, g, h      =>      store.v8 [p], a, b, c, d, e, f, g, h
//! ```

use super::{Analysis, bytes_of, stride, weak_access};
use crate::ir::{Access, Body, Consistency, Instruction, MemoryOp, Op, Operand, Space};
use rustc_hash::FxHashMap;

const MAX_COUNT: i64 = 16;

/// Accesses that differ in their offsets alone: the place of each in its block, by offset.
type Groups = FxHashMap<(Op, Operand), FxHashMap<i64, usize>>;

pub fn join_accesses(kernel: &mut Body, analysis: &Analysis) -> bool {
    let mut changed = false;
    for block in &mut kernel.blocks {
        let mut instructions: Vec<_> = block.instructions.drain(..).map(Some).collect();
        let (mut loads, mut stores) = (Groups::default(), Groups::default());
        for index in 0..instructions.len() {
            let instruction = instructions[index].as_ref().expect("only earlier ones are taken");
            let Some(access) = weak_access(instruction) else {
                if !instruction.op.is_repeatable() {
                    (loads, stores) = Default::default();
                }
                continue;
            };
            let is_load = !instruction.dst.is_empty();
            let key = (like(instruction, Access { offset: 0, ..access }), instruction.src[0]);
            // Loads move up to the first of them, and stores down to the last.
            if !is_load {
                loads = Groups::default();
            }
            if !is_constant(access) {
                stores.retain(|other, _| *other == key);
            }
            let Some(offsets) = run_around(access, stride(analysis, key.1)) else {
                stores.remove(&key);
                continue;
            };
            let group = if is_load { &mut loads } else { &mut stores }.entry(key).or_default();
            let is_new = group.insert(access.offset, index).is_none();
            let places: Option<Vec<usize>> =
                offsets.iter().map(|it| group.get(it).copied()).collect();
            // A store to one of the group's other offsets may overlap the next lane's.
            if let Some(places) = places.filter(|it| is_load || is_new && it.len() == group.len()) {
                group.retain(|offset, _| !offsets.contains(offset));
                let place =
                    if is_load { *places.iter().min().expect("a run is not empty") } else { index };
                let parts =
                    places.iter().map(|&it| instructions[it].take().expect("it is in one run"));
                instructions[place] = Some(joined(parts.collect()));
                changed = true;
            }
        }
        block.instructions = instructions.into_iter().flatten().collect();
    }
    changed
}

fn is_constant(access: Access) -> bool {
    access.consistency == Consistency::ReadOnly
        || matches!(access.space, Space::Param | Space::Const)
}

/// The offsets of the accesses like this one that would fill a lane's stride.
fn run_around(access: Access, stride: Option<i64>) -> Option<Vec<i64>> {
    let (stride, bytes) = (stride?, bytes_of(access));
    let fits = stride > bytes
        && stride.count_ones() == 1
        && stride <= (MAX_COUNT * i64::from(access.width.bytes())).min(64)
        && access.offset % bytes == 0
        && access.offset.unsigned_abs() < 1 << 24
        && access.space != Space::Local;
    let first = fits.then(|| access.offset - access.offset.rem_euclid(stride))?;
    Some((first..first + stride).step_by(bytes as usize).collect())
}

fn like(instruction: &Instruction, access: Access) -> Op {
    Op::Memory(if instruction.dst.is_empty() {
        MemoryOp::Store(access)
    } else {
        MemoryOp::Load(access)
    })
}

fn joined(parts: Vec<Instruction>) -> Instruction {
    let access = weak_access(&parts[0]).expect("only those are grouped");
    let values = parts.iter().flat_map(|it| &it.src[1..]);
    Instruction {
        op: like(&parts[0], Access { count: access.count * parts.len() as u8, ..access }),
        dst: parts.iter().flat_map(|it| &it.dst).copied().collect(),
        src: parts[0].src[..1].iter().chain(values).copied().collect(),
        position: parts[0].position,
    }
}
