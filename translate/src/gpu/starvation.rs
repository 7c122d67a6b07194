//! Ends a launch whose running blocks wait for blocks that cannot start.
//!
//! A GPU keeps a block until it ends. If it holds fewer blocks at once than the one that a program
//! was written for, a block that waits for a later one would spin for ever. So each access by which
//! a small loop polls global memory counts how often in a row it has seen the same value. At
//! [`FaultOp::PollLimit`] the thread looks at how many blocks have yet to start, and reports a fault
//! if there are some, and as many as when it last looked. Its loop then ends as all others do.

use super::Emitter;
use super::reports::DEVICE;
use crate::analysis::spin_loops::{self, SpinLoop};
use crate::ir::IntegerOp::{Add, And, Compare};
use crate::ir::Operand::{self, Imm};
use crate::ir::{
    Block, BlockId, Body, Editor, FaultOp, Instruction, IntType, MemoryOp, Op, Reg, Relation,
    Space, Special, Terminator, Width, cfg,
};
use crate::llvm::{AtomicRMWBinOp, Type, Value};
use anywarp_contract::fault;
use anywarp_contract::gpu::Counters;
use std::mem::offset_of;

/// A longer loop is taken to be at work, whatever it looks at meanwhile.
const MAX_INSTRUCTIONS: usize = 128;

fn is_global(space: Space) -> bool {
    matches!(space, Space::Global | Space::Generic)
}

/// Returns whether the kernel has any such loop. If so, SSA form is left to be rebuilt.
pub fn watch(kernel: &mut Body) -> bool {
    let (predecessors, mut polls) = (cfg::predecessors(kernel), Vec::new());
    // Inner loops come first.
    for spin in spin_loops::find(kernel).iter().rev() {
        let entries = predecessors[spin.header.index()].iter().filter(|&&from| from < spin.header);
        let entries = Vec::from_iter(entries.copied());
        polls.extend(polls_of(kernel, spin).into_iter().map(|place| (place, entries.clone())));
    }
    if polls.is_empty() {
        return false;
    }
    polls.sort_by_key(|&(place, _)| place);
    polls.dedup_by_key(|&mut (place, _)| place);
    let watches = Vec::from_iter(polls.into_iter().map(|(place, entries)| {
        let state = [(); 3].map(|()| kernel.new_register(Width::B32));
        for entry in entries {
            state.into_iter().for_each(|reg| kernel.append_to(entry).assign(reg, Imm(0)));
        }
        (place, state)
    }));
    watches.into_iter().rev().for_each(|(place, state)| count(kernel, place, state));
    true
}

/// The block and the index of each access by which the loop polls, if it does little else.
fn polls_of(kernel: &Body, spin: &SpinLoop) -> Vec<(BlockId, usize)> {
    let blocks = || spin.body.iter().map(|&id| (id, &kernel.blocks[id.index()]));
    let instructions = Vec::from_iter(blocks().flat_map(|(id, block)| {
        block.instructions.iter().enumerate().map(move |(index, it)| ((id, index), it))
    }));
    let stores = |it: &Instruction| matches!(it.op, Op::Memory(MemoryOp::Store(it)) if it.space == Space::Global);
    if instructions.len() > MAX_INSTRUCTIONS
        || instructions.iter().any(|(_, it)| stores(it) || it.op.is_call())
    {
        return Vec::new();
    }
    let is_polled = |reg: &Reg| {
        spin.polled.contains(reg)
            && instructions.iter().any(|(_, it)| it.src.contains(&(*reg).into()))
    };
    let polls = instructions.iter().filter(|(_, it)| match it.op {
        Op::Memory(MemoryOp::Load(access)) => {
            is_global(access.space) && it.dst.iter().any(is_polled)
        }
        Op::Memory(MemoryOp::Atomic(atomic)) => is_global(atomic.space) && is_polled(&it.dst[0]),
        _ => false,
    });
    polls.map(|&(place, _)| place).collect()
}

fn read(editor: &mut Editor<'_>, op: FaultOp) -> Operand {
    editor.value(Op::Fault(op), &[])
}

fn count(kernel: &mut Body, (id, index): (BlockId, usize), [seen, polls, unstarted]: [Reg; 3]) {
    let rest = kernel.split_block(id, index + 1);
    let access = kernel.blocks[id.index()].instructions[index].clone();
    let parts = access.dst.iter().map(|&reg| (reg.into(), kernel.width(reg)));
    let parts = Vec::from_iter(parts.chain([(access.src[0], Width::B64)]));
    let [look, report] =
        [(); 2].map(|()| kernel.add_block(Block::new(Vec::new(), Terminator::Jump(rest))));

    let editor = &mut kernel.append_to(id);
    let digest = parts.into_iter().fold(Imm(0), |sum, (part, width)| {
        let word = editor.resize(part, IntType::unsigned(width), Width::B32);
        editor.u32(Add, sum, word)
    });
    let is_same = editor.u32(Compare(Relation::Eq), digest, seen.into());
    let more = editor.u32(Add, polls.into(), Imm(1));
    let count = editor.select(Width::B32, is_same, more, Imm(1));
    editor.assign_together(&[seen, polls], &[digest, count]);
    let limit = read(editor, FaultOp::PollLimit);
    let condition = editor.u32(Compare(Relation::Eq), count, limit);
    kernel.blocks[id.index()].terminator =
        Terminator::Branch { condition, if_true: look, if_false: rest };

    let editor = &mut kernel.append_to(look);
    let now = read(editor, FaultOp::UnstartedBlocks);
    let is_same = editor.u32(Compare(Relation::Eq), now, unstarted.into());
    let [some, is_on] = [now, limit].map(|it| editor.u32(Compare(Relation::Ne), it, Imm(0)));
    let matters = editor.integer(And, IntType::PRED, some, is_on);
    let condition = editor.integer(And, IntType::PRED, is_same, matters);
    editor.assign_together(&[unstarted, polls], &[now, Imm(0)]);
    kernel.blocks[look.index()].terminator =
        Terminator::Branch { condition, if_true: report, if_false: rest };
    let bits = Imm((fault::TRAP | fault::STARVATION).into());
    kernel.append_to(report).emit(Op::Fault(FaultOp::Report), &[], &[bits]);
}

impl Emitter<'_, '_> {
    /// Counts this block in [`Counters::started`]. The launch's first one starts the count afresh.
    pub(super) fn note_start(&self) {
        let b = self.b;
        b.when(b.eq(self.thread(), 0), || {
            let started = self.counters(offset_of!(Counters, started));
            let tag = b.shl(self.tag(), 32);
            b.read_modify_write(AtomicRMWBinOp::UMax, started, tag, DEVICE);
            b.read_modify_write(AtomicRMWBinOp::Add, started, b.int(Type::I64, 1), DEVICE);
        });
    }

    pub(super) fn unstarted_blocks(&self) -> Value {
        let b = self.b;
        let started = b.load(Type::I64, self.counters(offset_of!(Counters, started)), 8);
        let started = b.resize(b.make_atomic(started, DEVICE), 32, false);
        let blocks =
            (0..3).fold(b.i32(1), |all, axis| b.mul(all, self.special(Special::GridSize(axis))));
        // Once tags have wrapped the count is no longer reset, and so is too high.
        b.sub(blocks, b.lanewise("umin", &[started, blocks]))
    }
}
