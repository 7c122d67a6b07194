//! The kernel's two functions: one runs warps, and the entry calls it.

use super::lanes::Mask;
use super::queue::Queue;
use super::registers::Registers;
use super::rounds::Frames;
use super::suspend::{AT_YIELD, PATIENCE};
use super::{Emitter, Input, LANES, Variables, float_mode};
use crate::ir::cfg::{self, Loops};
use crate::ir::{BlockId, MemoryOp, Op};
use crate::llvm::{Builder, Function, Type, Value};
use crate::lower::Native;
use anywarp_contract::cpu::{Block, Schedule, Warp};
use std::mem::offset_of;

pub const ENTRY: &str = "kernel";

/// What a warp's run gives in place of a point, when no lane is left.
pub const FINISHED: u32 = !AT_YIELD;

/// Each scattered access that is written out adds milliseconds of compile time.
const MAX_INLINE_SCATTERED: usize = 8;

pub fn kernel(b: &Builder<'_>, input: &Input<'_>) {
    super::calls::callees(b, input);
    let function = block_function(b, input);
    let entry = b.function(ENTRY, Type::VOID, &[Type::POINTER]);
    b.flag(entry, None, "nounwind");
    let block = b.begin(entry, &[Type::POINTER])[0];
    let run = |block| {
        let mut frame = b.load(Type::POINTER, b.field(block, offset_of!(Block, frames)), 8);
        if input.frame.schedule != Schedule::Rounds {
            let warp = b.load(Type::I32, b.field(block, offset_of!(Block, warp)), 4);
            frame = b.offset(frame, b.mul(b.resize(warp, 64, false), u64::from(input.frame.bytes)));
        }
        let shared = b.load(Type::POINTER, b.field(block, offset_of!(Block, shared)), 8);
        align_spills(b);
        b.call(
            function,
            &[block, frame, b.field(frame, input.frame.local_offset as usize), shared],
        );
    };
    if input.flushes {
        float_mode::leave_open(b, entry);
        float_mode::switched(b, "block", true, &[block], |it| run(it[0]));
    } else {
        run(block);
    }
    b.ret(None);
}

/// Without a frame pointer LLVM cannot align the stack, and most spilled vectors straddle two lines.
fn align_spills(b: &Builder<'_>) {
    b.option(b.current_function(), "frame-pointer", "all");
}

/// `fn(block, frame, local memory, shared memory)`, of the warp that the device's scheduler names, or else of the
/// first of all. It is a function only so that LLVM knows that nothing else reaches the frames.
fn block_function(b: &Builder<'_>, input: &Input<'_>) -> Function {
    let types = [Type::POINTER; 4];
    let function = b.function("warps", Type::VOID, &types);
    b.make_internal(function);
    b.flag(function, None, "alwaysinline");
    b.flag(function, Some(1), "noalias");
    let [block, frame, local, shared] = b.begin(function, &types)[..] else {
        unreachable!("it has four parameters")
    };
    let word = |pointer, offset| b.load(Type::I32, b.field(pointer, offset), 4);
    let (warp, alive) =
        (word(block, offset_of!(Block, warp)), word(frame, offset_of!(Warp, alive)));
    let run = Run { block, frame, local, warp, lanes: b.i32(0), alive };
    let mut emitter = Emitter::new(b, input, run, &[]);
    emitter.shared = Some(shared);
    if input.frame.schedule == Schedule::Rounds {
        emitter.rounds(Frames([frame, local]));
        emitter.run_stragglers();
    } else {
        emitter.run_from(word(frame, offset_of!(Warp, resume_point)));
    }
    b.ret(None);
    function
}

impl Emitter<'_, '_> {
    /// Runs the warp from any point, and returns the one at which it is suspended.
    pub(super) fn run_from(&mut self, point: Value) -> Value {
        let (b, points) = (self.b, &self.input.frame.points);
        let blocks = Vec::from_iter(self.input.kernel.ids());
        self.begin_run(&blocks);
        let starts = Vec::from_iter(points.iter().map(|&id| (self.point(id).into(), b.label())));
        b.switch(point, self.finish, &starts);
        for (&(_, start), &target) in starts.iter().zip(points) {
            b.move_to(start);
            self.resume(target);
        }
        self.end_run(&blocks)
    }

    /// Runs the lanes through a body in which they never wait.
    pub(super) fn run_through(&mut self) {
        let blocks = Vec::from_iter(self.input.kernel.ids());
        self.begin_run(&blocks);
        self.b.jump(self.label(BlockId(0)));
        self.end_run(&blocks);
    }

    /// Starts a copy of these blocks, in which nothing is left of the warp before.
    pub(super) fn begin_run(&mut self, blocks: &[BlockId]) {
        let b = self.b;
        self.finish = b.label();
        for id in blocks {
            self.labels[id.index()] = Some(b.label());
            self.store_i32(b.i32(0), self.variables.waiting[id.index()]);
        }
        self.forget(blocks, None);
        self.store_i32(b.i32(FINISHED), self.variables.suspended_at);
    }

    /// Writes the blocks, and returns the point at which the warp is suspended.
    pub(super) fn end_run(&mut self, blocks: &[BlockId]) -> Value {
        self.blocks(blocks);
        blocks.iter().for_each(|id| self.labels[id.index()] = None);
        self.b.move_to(self.finish);
        self.load_i32(self.variables.suspended_at)
    }

    pub(super) fn lanes_with_threads(&self) -> Value {
        let (b, threads, lanes) = (self.b, self.input.threads, self.input.lanes);
        match threads % lanes {
            0 => b.i32(Mask::all(lanes)),
            last => {
                let is_last = b.eq(self.warp, u64::from(threads / lanes));
                b.select(is_last, b.i32(Mask::all(last)), b.i32(Mask::all(lanes)))
            }
        }
    }
}

/// What the run of a warp or of a callee starts with.
pub(super) struct Run {
    pub block: Value,
    pub frame: Value,
    pub local: Value,
    pub warp: Value,
    pub lanes: Value,
    pub alive: Value,
}

impl<'a, 'ctx> Emitter<'a, 'ctx> {
    /// The builder must be in the function's first block.
    pub(super) fn new(
        b: &'a Builder<'ctx>,
        input: &'a Input<'a>,
        run: Run,
        parameters: &'a [Value],
    ) -> Self {
        let Run { block, frame, local, warp, lanes, alive } = run;
        if input.flushes {
            float_mode::leave_open(b, b.current_function());
        }
        align_spills(b);
        let word = |initial: Value| {
            let variable = b.variable(Type::I32);
            b.store(initial, variable, 4);
            variable
        };
        let variables = Variables {
            waiting: input.kernel.ids().map(|_| word(b.i32(0))).collect(),
            running: word(lanes),
            alive: word(alive),
            suspended_at: word(b.i32(FINISHED)),
            patience: word(b.i32(PATIENCE)),
            traded_values: b.variable(Type::I32.with_lanes(LANES)),
            traded_votes: b.variable(Type::I32),
            queue: input.frame.tail.as_ref().map(|tail| Queue::new(b, input, tail)),
            open_votes: [0, 0].map(|it| word(b.i32(it))),
            closed_votes: [0, 0].map(|it| word(b.i32(it))),
        };
        let scattered = input.kernel.instructions().filter(|instruction| match instruction.op {
            Op::Memory(MemoryOp::Load(access) | MemoryOp::Store(access)) => {
                super::memory::is_scattered(
                    access,
                    &input.analysis.fact(instruction.src[0], access.space.address_width()),
                    input,
                )
            }
            _ => false,
        });
        Self {
            b,
            input,
            native: Native { flushes: input.flushes, ..crate::cpu::native(input.features) },
            block,
            frame,
            local,
            shared: None,
            warp,
            parameters,
            loops: Loops::new(&cfg::predecessors(input.kernel)),
            labels: vec![None; input.kernel.blocks.len()],
            finish: b.here(),
            variables,
            registers: Registers::new(b, input),
            tiles: Default::default(),
            current: BlockId(0),
            mask: Mask { bits: lanes, full: false, lanes: input.lanes },
            inline_scattered: input.callees.is_empty() && scattered.count() <= MAX_INLINE_SCATTERED,
            shuffled: Default::default(),
            accesses: super::streams::Accesses::new(input),
        }
    }
}
