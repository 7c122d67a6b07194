//! Steers the compiler of Intel's CPU runtime round its bugs.
//!
//! All that this adds depends on [`CPU_RUNTIME_CONSTANT`], so a GPU's compiler folds it away. It
//! runs last, since an optimiser would undo some of it.

use super::builtins;
use crate::llvm::{Builder, Function, IntPredicate, Label, Opcode, Type, Value};
use crate::ssa::cfg::{Dominators, Predecessors};
use anywarp_contract::intel::{CPU_RUNTIME_CONSTANT, LOOP_EXITS_CONSTANT};
use anywarp_ptx::ir::BlockId;
use rustc_hash::FxHashMap;

pub fn run(b: &Builder) {
    for function in b.definitions() {
        let (blocks, instructions) = (b.blocks(function), b.instructions(function));
        let start = instructions.iter().find(|&&it| b.opcode(it) != Some(Opcode::LLVMAlloca));
        b.move_before(*start.expect("a block has a terminator"));
        let guards = Guards::new(b, function);
        instructions.into_iter().for_each(|instruction| guards.hide_extension(instruction));

        let predecessors = predecessors(b, &blocks);
        let dominators = Dominators::new(&predecessors);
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
            // A sum keeps the stride, so neighbours are still loaded together.
            (Some(Opcode::LLVMSExt), &[value]) if value.ty == Type::I32 => {
                b.move_before(instruction);
                b.add(value, b.resize(self.zero, 32, false))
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
        b.phis(header).into_iter().for_each(|phi| b.bring_here(phi));
        b.branch(self.is_on, test, header);
        b.move_to(test);
        b.branch(b.and(self.has_exits, b.eq(self.anchor(), 0)), exit, header);
        b.move_to(exit);
        let result = b.result(self.function);
        b.ret((result != Type::VOID).then(|| b.undefined(result)));
    }
}
