//! Rolls up an unrolled loop of products. That is less to compile, and fits the processor's cache of
//! decoded instructions. What differs between trips goes through arrays of registers:
//!
//! ```text
//!                                   put s9[0], x0;  put s9[1], x1;  ...
//! pack s1, p+0                      i = repeat 8
//! multiply s2, s0, s1                   pack s1, p + 64 * i
//! y0 = get(s2) + x0                     multiply s2, s0, s1
//! pack s3, p+64            =>           put s9[i], get(s2) + get(s9[i])
//! multiply s4, s0, s3               again
//! y1 = get(s4) + x1 ...             y0 = get(s9[0]);  y1 = get(s9[1]);  ...
//! ```

use super::repeats::{Mentions, Repeat, Search};
use crate::cpu::Analysis;
use crate::ir::IntegerOp::{Add, MulLo};
use crate::ir::Operand::{self, Imm};
use crate::ir::tile::TileOp;
use crate::ir::{BlockId, Body, Instruction, Op};
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

/// `slots` gives numbers that no slot has yet.
pub fn reroll(kernel: &mut Body, analysis: &Analysis, slots: &mut impl FnMut() -> Operand) {
    let mentions = &Mentions::new(kernel);
    for id in kernel.ids() {
        if let Some(repeat) = (Search { kernel, analysis, mentions, block: id.index() }).find() {
            let code = &mut kernel.blocks[id.index()].instructions;
            let after = code.split_off(repeat.start + repeat.period * repeat.trips);
            let body = code.drain(repeat.start..).take(repeat.period).collect();
            append_loop(kernel, id, &repeat, body, slots);
            kernel.blocks[id.index()].instructions.extend(after);
        }
    }
}

fn append_loop(
    kernel: &mut Body,
    id: BlockId,
    repeat: &Repeat,
    body: Vec<Instruction>,
    slots: &mut impl FnMut() -> Operand,
) {
    let (mut editor, registers) = (kernel.append_to(id), repeat.trips as u32);
    let (put, get) = (Op::Tile(TileOp::Put { registers }), Op::Tile(TileOp::Get { registers }));
    let places = body
        .iter()
        .enumerate()
        .flat_map(|(place, it)| (0..it.src.len()).map(move |index| (place, index)));
    let mut arrays = FxHashMap::default();
    for column in IndexSet::<_>::from_iter(places.filter_map(|it| repeat.inputs.get(&it))) {
        let slot = *arrays.entry(column).or_insert_with(&mut *slots);
        (0..)
            .zip(column)
            .for_each(|(trip, &value)| editor.emit(put, &[], &[slot, Imm(trip), value]));
    }

    let trip = editor.value(Op::Tile(TileOp::Repeat), &[]);
    // An array that this trip has read can take one of its results.
    let (mut renamed, mut moved, mut read, mut results) =
        (FxHashMap::default(), FxHashMap::default(), Vec::new(), Vec::new());
    let mut own = FxHashMap::<Operand, Operand>::default();
    for (place, Instruction { op, dst, mut src, .. }) in body.into_iter().enumerate() {
        let slot_count = if let Op::Tile(op) = op { op.slots().len() } else { 0 };
        for (index, operand) in src.iter_mut().enumerate().skip(slot_count) {
            *operand = match repeat.inputs.get(&(place, index)) {
                Some(column) => *renamed.entry(column).or_insert_with(|| {
                    read.push(arrays[column]);
                    editor.value(get, &[arrays[column], trip])
                }),
                None => own.get(operand).copied().unwrap_or(*operand),
            };
            if let Some(&stride) = repeat.strides.get(&(place, index)).filter(|&&it| it != 0) {
                *operand = *moved.entry((*operand, stride)).or_insert_with(|| {
                    let distance = editor.u32(MulLo, trip, Imm(stride.into()));
                    editor.u32(Add, *operand, distance)
                });
            }
        }
        for (index, (old, new)) in dst.into_iter().zip(editor.results(op, &src)).enumerate() {
            own.insert(old.into(), new.into());
            if let Some(column) = repeat.outputs.get(&(place, index)) {
                let slot = read.pop().unwrap_or_else(&mut *slots);
                editor.emit(put, &[], &[slot, trip, new.into()]);
                results.push((slot, column));
            }
        }
    }
    editor.emit(Op::Tile(TileOp::Again { trips: registers }), &[], &[]);

    for (slot, column) in results {
        let registers = (0..).zip(column.iter().filter_map(|it| it.reg()));
        registers.for_each(|(trip, dst)| editor.emit(get, &[dst], &[slot, Imm(trip)]));
    }
}
