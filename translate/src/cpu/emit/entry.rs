//! The kernel's two functions: one runs a warp from a point, and the entry calls it.

use super::lanes::Mask;
use super::registers::Registers;
use super::suspend::{AT_YIELD, PATIENCE};
use super::{Emitter, Input, LANES, Variables, float_mode};
use crate::analysis::waiting::Wait;
use crate::ir::{BlockId, MemoryOp, Op};
use crate::llvm::{Builder, Function, IntPredicate, Type, Value};
use crate::lower::Native;
use anywarp_contract::cpu::{Block, Schedule, Warp};
use std::mem::offset_of;

pub const ENTRY: &str = "kernel";

/// What the warp function returns in place of a point, when no lane is left.
const FINISHED: u32 = !AT_YIELD;

/// Each scattered access that is written out adds milliseconds of compile time.
const MAX_INLINE_SCATTERED: usize = 8;

pub fn kernel(b: &Builder<'_>, input: &Input<'_>) {
    super::calls::callees(b, input);
    let run_warp = warp_function(b, input);
    let entry = b.function(ENTRY, Type::VOID, &[Type::POINTER]);
    b.flag(entry, None, "nounwind");
    let block = b.begin(entry, &[Type::POINTER])[0];
    if input.flushes {
        float_mode::leave_open(b, entry);
        float_mode::switched(b, "block", true, &[block], |it| run_block(b, input, run_warp, it[0]));
    } else {
        run_block(b, input, run_warp, block);
    }
    b.ret(None);
}

fn run_block(b: &Builder<'_>, input: &Input<'_>, run_warp: Function, block: Value) {
    let word = |pointer, offset| b.load(Type::I32, b.field(pointer, offset), 4);
    let frames = b.load(Type::POINTER, b.field(block, offset_of!(Block, frames)), 8);
    let frame_of =
        |warp| b.offset(frames, b.mul(b.resize(warp, 64, false), u64::from(input.frame.bytes)));
    let run = |warp, frame, point| {
        b.call(
            run_warp,
            &[block, frame, b.field(frame, input.frame.local_offset as usize), warp, point],
        )
    };
    // Returns the bitwise or of what `body` gives.
    let each_warp = |body: &dyn Fn(Value) -> Value| {
        b.repeat(&[b.i32(0), b.i32(0)], |state| {
            let (any, next) = (b.or(state[1], body(state[0])), b.add(state[0], 1));
            (
                vec![next, any],
                b.icmp(IntPredicate::ULT, next, u64::from(input.threads.div_ceil(input.lanes))),
            )
        })[1]
    };

    if input.frame.schedule != Schedule::Rounds {
        let warp = word(block, offset_of!(Block, warp));
        let frame = frame_of(warp);
        run(warp, frame, word(frame, offset_of!(Warp, resume_point)));
    } else if input.frame.points.len() == 1 {
        // No warp is suspended, so one frame serves them all and stays in the cache.
        each_warp(&|warp| run(warp, frames, b.i32(0)));
    } else {
        let slot = |warp| b.field(frame_of(warp), offset_of!(Warp, resume_point));
        let has_yields =
            input.analysis.flow.iter().any(|flow| flow.wait == Some(Wait::YieldToWarps));
        let is_at_yield =
            |point| b.ne(b.and(point, u64::from(if has_yields { AT_YIELD } else { 0 })), 0);
        b.repeat(&[b.int(Type::I1, 1), b.int(Type::I1, 0)], |state| {
            let (first_round, yields_only) = (state[0], state[1]);
            let unfinished = each_warp(&|warp| {
                let point = b.select(first_round, b.i32(0), b.load(Type::I32, slot(warp), 4));
                let stays = b.and(yields_only, b.not(is_at_yield(point)));
                let next =
                    b.if_else(stays, || vec![point], || vec![run(warp, frame_of(warp), point)])[0];
                b.store(next, slot(warp), 4);
                b.xor(next, u64::from(FINISHED))
            });
            let again =
                b.and(b.ne(unfinished, 0), b.eq(word(block, offset_of!(Block, trapped)), 0));
            (vec![b.int(Type::I1, 0), is_at_yield(unfinished)], again)
        });
    }
}

/// `fn(block, frame, local memory, warp, point) -> the point at which the warp is suspended`.
fn warp_function(b: &Builder<'_>, input: &Input<'_>) -> Function {
    let types = [Type::POINTER, Type::POINTER, Type::POINTER, Type::I32, Type::I32];
    let function = b.function("warp", Type::I32, &types);
    b.make_internal(function);
    b.flag(function, None, "alwaysinline");
    b.flag(function, Some(1), "noalias");
    let [block, frame, local, warp, point] = b.begin(function, &types)[..] else {
        unreachable!("it has five parameters")
    };

    let all = b.i32(Mask::all(input.lanes));
    let lanes = match input.threads % input.lanes {
        0 => all,
        last => {
            let is_last = b.eq(warp, u64::from(input.threads / input.lanes));
            b.select(is_last, b.i32(Mask::all(last)), all)
        }
    };
    let alive = b.load(Type::I32, b.field(frame, offset_of!(Warp, alive)), 4);
    let mut emitter = Emitter::new(b, input, Run { block, frame, local, warp, lanes, alive }, &[]);

    let starts: Vec<_> = input
        .frame
        .points
        .iter()
        .map(|&target| (emitter.point(target).into(), b.label()))
        .collect();
    b.switch(point, emitter.finish, &starts);
    for (&(_, start), &target) in starts.iter().zip(&input.frame.points) {
        b.move_to(start);
        if target.0 == 0 { b.jump(emitter.labels[0]) } else { emitter.resume(target) }
    }
    b.move_to(emitter.finish);
    b.ret(Some(emitter.load_i32(emitter.variables.suspended_at)));
    emitter.blocks();
    function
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
            warp,
            parameters,
            labels: input.kernel.ids().map(|_| b.label()).collect(),
            finish: b.label(),
            variables,
            registers: Registers::new(b, input),
            current: BlockId(0),
            mask: Mask { bits: lanes, full: false, lanes: input.lanes },
            inline_scattered: input.callees.is_empty() && scattered.count() <= MAX_INLINE_SCATTERED,
            shuffled: Default::default(),
        }
    }
}
