//! Gives each slot its place: on the stack if one run uses it, and otherwise in the warp's frame.

use super::runs::Run;
use crate::ir::Operand::{self, Imm};
use crate::ir::tile::TileOp;
use crate::ir::{Body, Instruction, Op};
use rustc_hash::FxHashMap;

/// Marks the offset of a slot in the frame.
pub const IN_FRAME: u64 = 1 << 31;

/// The bytes that the slots take.
#[derive(Clone, Copy, Default)]
pub struct Room {
    pub stack: u32,
    pub frame: u32,
}

struct Life {
    /// `None` if there are several.
    run: Option<usize>,
    uses: usize,
    offset: Option<u64>,
    starts_in_loop: bool,
}

fn sizes(instruction: &Instruction) -> Vec<u32> {
    if let Op::Tile(op) = instruction.op { op.slots() } else { Vec::new() }
}

pub fn assign(kernel: &mut Body, runs: &[Run]) -> Room {
    let mut lives: FxHashMap<Operand, Life> = FxHashMap::default();
    for (index, run) in runs.iter().enumerate() {
        for instruction in run.iter().flat_map(|id| &kernel.blocks[id.index()].instructions) {
            for &slot in &instruction.src[..sizes(instruction).len()] {
                let life = lives.entry(slot).or_insert(Life {
                    run: Some(index),
                    uses: 0,
                    offset: None,
                    starts_in_loop: false,
                });
                life.run = life.run.filter(|&it| it == index);
                life.uses += 1;
            }
        }
    }
    let (mut room, mut free) = (Room::default(), FxHashMap::<u32, Vec<u64>>::default());
    let take = |end: &mut u32, size| u64::from(std::mem::replace(end, *end + size));
    // In a loop, what was there before it must last for the next trip.
    let (mut ended, mut is_in_loop) = (Vec::new(), false);
    for instruction in kernel.blocks.iter_mut().flat_map(|it| &mut it.instructions) {
        is_in_loop ^= matches!(instruction.op, Op::Tile(TileOp::Repeat | TileOp::Again { .. }));
        // An array of a loop's results fills over all trips, so it cannot follow one trip's own slots.
        let fills_array = matches!(instruction.op, Op::Tile(TileOp::Put { .. }))
            && instruction.src[1].reg().is_some();
        for (size, slot) in sizes(instruction).into_iter().zip(&mut instruction.src) {
            let life = lives.get_mut(slot).expect("it was counted");
            life.starts_in_loop |= is_in_loop && life.offset.is_none();
            let offset = *life.offset.get_or_insert_with(|| match life.run {
                Some(_) => {
                    let reused = free.get_mut(&size).filter(|_| !fills_array).and_then(Vec::pop);
                    reused.unwrap_or_else(|| take(&mut room.stack, size))
                }
                None => take(&mut room.frame, size) | IN_FRAME,
            });
            *slot = Imm(offset);
            life.uses -= 1;
            ended.extend((life.uses == 0 && life.run.is_some()).then_some((
                size,
                offset,
                life.starts_in_loop,
            )));
        }
        let over = ended.extract_if(.., |&mut (.., starts_in_loop)| starts_in_loop || !is_in_loop);
        over.for_each(|(size, offset, _)| free.entry(size).or_default().push(offset));
    }
    room
}
