//! Steers the compiler of Intel's CPU runtime round its bugs.
//!
//! All that this adds depends on [`CPU_RUNTIME_CONSTANT`], so a GPU's compiler folds it away. It
//! runs last, since an optimiser would undo some of it.

use super::builtins;
use crate::ir::BlockId;
use crate::ir::cfg::{Dominators, Loops, Predecessors};
use crate::llvm::{Builder, Element, Function, IntPredicate, Label, Opcode, Type, Value};
use anywarp_contract::intel::{CPU_RUNTIME_CONSTANT, LOOP_EXITS_CONSTANT};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

pub fn run(b: &Builder) {
    for function in b.definitions() {
        let (blocks, instructions) = (b.blocks(function), b.instructions(function));
        let is_array = |it: &&Value| b.opcode(**it) == Some(Opcode::LLVMAlloca);
        let arrays = Vec::from_iter(instructions.iter().filter(is_array).copied());
        b.move_before(*instructions.iter().find(|it| !is_array(it)).expect("a block has an end"));
        let guards = Guards::new(b, function);
        arrays.into_iter().for_each(|array| guards.hide_array(array));
        instructions.into_iter().for_each(|instruction| guards.hide_extension(instruction));

        let predecessors = predecessors(b, &blocks);
        let dominators = Dominators::new(&predecessors);
        for id in conditional_exits(&predecessors, &dominators) {
            guards.expose_exit(blocks[id.index()]);
        }
        for (index, &block) in blocks.iter().enumerate() {
            let (id, all) = (BlockId(index as u32), &predecessors[index]);
            let (entries, latches): (Vec<_>, Vec<_>) = all.iter().partition(|&&from| from < id);
            let fork = dominators.parent(id);
            let is_short =
                |from: &&BlockId| **from == fork || predecessors[from.index()][..] == [fork];
            let mut sources = Vec::from_iter(all.iter().map(|from| blocks[from.index()]));
            for edges in [&entries, &latches] {
                if edges.len() > 1 && !edges.iter().all(is_short) {
                    let from = blocks[edges[0].index()];
                    sources.retain(|&it| it != from);
                    sources.extend(guards.expose_join(from, block));
                }
            }
            if !latches.is_empty() {
                guards.pin_loop(block, &sources);
            }
        }
    }
}

fn predecessors(b: &Builder, blocks: &[Label]) -> Predecessors {
    let numbers: FxHashMap<Label, usize> = blocks.iter().copied().zip(0..).collect();
    let mut predecessors: Predecessors = vec![Default::default(); blocks.len()];
    for (from, &block) in (0..).zip(blocks) {
        let mut successors = b.successors(block);
        successors.dedup();
        successors.iter().for_each(|to| predecessors[numbers[to]].push(BlockId(from)));
    }
    predecessors
}

/// The blocks that can leave a loop, and that some trips through it do not pass.
fn conditional_exits(predecessors: &Predecessors, dominators: &Dominators) -> BTreeSet<BlockId> {
    let (loops, mut exits) = (Loops::new(predecessors), BTreeSet::new());
    let latches =
        |header: BlockId| predecessors[header.index()].iter().filter(move |&&it| it >= header);
    for (to, sources) in (0..).map(BlockId).zip(predecessors) {
        let is_left = |header: &BlockId| loops.around(to).all(|it| it != *header);
        for &from in sources {
            let mut ends = loops.around(from).take_while(is_left).flat_map(latches);
            if ends.any(|&latch| !dominators.dominates(from, latch)) {
                exits.insert(from);
            }
        }
    }
    exits
}

struct Guards<'a, 'ctx> {
    b: &'a Builder<'ctx>,
    function: Function,
    is_on: Value,
    has_exits: Value,
    /// A 0 that the runtime cannot know.
    zero: Value,
    /// False, but to the runtime it may differ between lanes.
    never: Value,
}

impl<'a, 'ctx> Guards<'a, 'ctx> {
    fn new(b: &'a Builder<'ctx>, function: Function) -> Self {
        let [is_on, has_exits] = [CPU_RUNTIME_CONSTANT, LOOP_EXITS_CONSTANT].map(|id| {
            b.compute_opencl("__spirv_SpecConstant", Type::I1, &[b.i32(id), b.int(Type::I1, 0)])
        });
        let [thread, offset] = ["get_local_id", "get_global_offset"]
            .map(|name| b.compute_opencl(name, Type::I64, &[b.i32(0)]));
        let zero = b.select(is_on, offset, 0);
        Self { b, function, is_on, has_exits, zero, never: b.icmp(IntPredicate::ULT, thread, zero) }
    }

    /// No pass moves, merges, copies or drops this. Its result is never 0.
    fn anchor(&self) -> Value {
        builtins::ballot(self.b, self.b.int(Type::I1, 1))
    }

    /// The vectoriser interleaves the lanes' private arrays by element, even if accesses have other
    /// sizes, and they then miss each other. It leaves an array alone whose address is a number.
    fn hide_array(&self, array: Value) {
        let b = self.b;
        self.wrap(array, || {
            b.offset(array, b.and(b.pointer_to_int(array, Element::Int(64)), self.zero))
        });
    }

    /// Has all that uses `value` so far use what `make` builds from it.
    fn wrap(&self, value: Value, make: impl FnOnce() -> Value) {
        let (b, users, new) = (self.b, self.b.users(value), make());
        for user in users {
            let places = (0..).zip(b.operands(user)).filter(|&(_, it)| it == value);
            places.for_each(|(index, _)| b.set_operand(user, index, new));
        }
    }

    /// The same number, which the compiler cannot know. It still knows the stride between lanes.
    fn plus_zero(&self, value: Value) -> Value {
        self.b.add(value, self.b.resize(self.zero, value.ty.bits(), false))
    }

    /// The vectoriser takes `(x << n) >> 32` for the sign extension of `x` whatever `n` is, and so
    /// gets the stride between lanes wrong. The optimiser makes that form from extensions too.
    fn hide_extension(&self, instruction: Value) {
        let b = self.b;
        if instruction.ty != Type::I64 {
            return;
        }
        let hidden = match (b.opcode(instruction), &b.operands(instruction)[..]) {
            (Some(Opcode::LLVMAShr), &[value, amount]) if b.constant(amount) == Some(32) => {
                b.move_before(instruction);
                b.xor(value, self.zero)
            }
            (Some(Opcode::LLVMSExt), &[value]) if value.ty == Type::I32 => {
                b.move_before(instruction);
                self.plus_zero(value)
            }
            _ => return,
        };
        b.set_operand(instruction, 0, hidden);
    }

    /// The vectoriser loses track of a divergent branch whose arms are both several blocks long.
    /// Where they join, it then gives all lanes the same arm's value. It does see the join of a
    /// short branch, so one that no lane takes goes on this edge. Returns the two new sources.
    fn expose_join(&self, from: Label, join: Label) -> [Label; 2] {
        let b = self.b;
        let sources @ [fork, detour] = [b.label(), b.label()];
        b.redirect(from, join, fork);
        b.move_to(fork);
        b.branch(self.never, detour, join);
        b.move_to(detour);
        self.anchor();
        b.jump(join);
        for old in b.phis(join) {
            b.move_before(old);
            let (new, mut moved) = (b.phi(old.ty), &sources[..]);
            for (value, source) in b.operands(old).into_iter().zip(b.incoming_blocks(old)) {
                let sources = if source == from { std::mem::take(&mut moved) } else { &[source] };
                sources.iter().for_each(|&source| b.add_incoming(new, value, source));
            }
            b.replace(old, new);
        }
        sources
    }

    /// It loses track likewise of a loop that lanes leave from a divergent branch's arm, and gives
    /// them all the last trip's values. It does see an exit whose own condition is divergent.
    fn expose_exit(&self, block: Label) {
        let (b, branch) = (self.b, self.b.terminator(block));
        b.move_before(branch);
        b.set_operand(branch, 0, b.xor(b.operands(branch)[0], self.never));
    }

    /// Starts each trip with an anchor. The loop optimiser crashes on some loops, and leaves those
    /// with an anchor alone. Nor is such a loop copied for each value of a condition, which would
    /// make joins that are not exposed.
    ///
    /// A kernel is not vectorised if it has a loop with no way out, or one that the optimiser can
    /// make so. An exit that no lane takes prevents that, but is slow to compile, and so optional.
    fn pin_loop(&self, header: Label, sources: &[Label]) {
        let b = self.b;
        let [top, test, exit] = [b.label(), b.label(), b.label()];
        sources.iter().for_each(|&from| b.redirect(from, header, top));
        b.move_to(top);
        let phis = b.phis(header);
        phis.iter().for_each(|&phi| b.bring_here(phi));
        // After it has peeled a trip off, the optimiser can miscount the rest.
        let is_counter =
            |it: &Value| it.ty.lanes == 1 && matches!(it.ty.element, Element::Int(8..));
        phis.into_iter().filter(is_counter).for_each(|phi| self.wrap(phi, || self.plus_zero(phi)));
        b.branch(self.is_on, test, header);
        b.move_to(test);
        b.branch(b.and(self.has_exits, b.eq(self.anchor(), 0)), exit, header);
        b.move_to(exit);
        let result = b.result(self.function);
        b.ret((result != Type::VOID).then(|| b.undefined(result)));
    }
}
