//! Writes an analysed kernel as LLVM IR.

mod atomic_runs;
mod atomics;
mod calls;
mod checks;
mod control;
mod entry;
pub mod float_mode;
mod lanes;
mod matrix;
mod memory;
mod pieces;
mod quads;
mod queue;
mod registers;
mod rounds;
mod scattered;
mod shortcuts;
mod special;
mod streams;
mod suspend;
mod tiles;
mod transposes;
mod warp;
mod windows;

pub use entry::{ENTRY, kernel};

use super::Analysis;
use super::callees::Callee;
use super::flushing;
use super::frame::Frame;
use crate::analysis::divergence::shape::{Affine, Shape, leaders};
use crate::analysis::waiting::Wait;
use crate::ir::cfg::Loops;
use crate::ir::{BlockId, Body, CallOp, ControlOp, FaultOp, Instruction, MemoryOp, Op, Program};
use crate::llvm::{Builder, Label, Type, Value};
use crate::lower::{self, Native};
use anywarp_contract::{CpuFeatures, CpuLevel, cpu};
use indexmap::IndexSet;
use lanes::Mask;
use registers::{Held, Registers};
use shortcuts::Shortcut;
use smallvec::{SmallVec, smallvec};
use std::cell::{Cell, RefCell};

const LANES: u32 = cpu::LANES as u32;

pub struct Input<'a> {
    pub program: &'a Program,
    /// The kernel or the callee that is being written.
    pub kernel: &'a Body,
    pub analysis: &'a Analysis,
    pub frame: &'a Frame,
    pub callees: &'a [Option<Callee>],
    /// Numbers the address patterns that have a function of their own.
    pub patterns: &'a RefCell<IndexSet<Affine>>,
    pub level: CpuLevel,
    pub features: CpuFeatures,
    /// Whether it runs in the flush mode.
    pub flushes: bool,
    pub threads: u32,
    /// How many run together. Warp and matrix operations only occur with all [`LANES`].
    pub lanes: u32,
}

/// Writes the code that runs one warp until all of its lanes are suspended or have exited.
struct Emitter<'a, 'ctx> {
    b: &'a Builder<'ctx>,
    input: &'a Input<'a>,
    native: Native,
    /// The `cpu::Block`, this warp's frame and local memory, and its index. With slices, each
    /// has a frame and an index of its own.
    block: Value,
    frame: Value,
    local: Value,
    warp: Value,
    /// Shared memory, where LLVM knows that it lies apart from the frames.
    shared: Option<Value>,
    /// Of a callee.
    parameters: &'a [Value],
    loops: Loops,
    /// Of the blocks in the run that is being written.
    labels: Vec<Option<Label>>,
    /// Where the run of a warp ends.
    finish: Label,
    variables: Variables,
    registers: Registers,
    tiles: tiles::State,
    /// The block being written, and its lanes.
    current: BlockId,
    mask: Mask,
    /// Whether the kernel has few enough scattered accesses to give each its own code.
    inline_scattered: bool,
    /// How many elements this block has loaded and shuffled, since the last fence against that.
    shuffled: Cell<usize>,
    accesses: streams::Accesses,
}

/// Stack slots for the state of a run; LLVM turns them into registers.
struct Variables {
    /// The lanes that wait at each block.
    waiting: Vec<Value>,
    /// The lanes of this run that are not suspended and have not exited.
    running: Value,
    /// The lanes of the warp that have not exited.
    alive: Value,
    /// What the function returns.
    suspended_at: Value,
    /// How many more chances to yield are passed up.
    patience: Value,
    /// What a shuffle or a ballot that may wait works on.
    traded_values: Value,
    traded_votes: Value,
    /// Without the device's scheduler: how many threads have brought a true and a false predicate to
    /// the barrier that is filling, and to the one before.
    open_votes: [Value; 2],
    closed_votes: [Value; 2],
    queue: Option<queue::Queue>,
}

impl Emitter<'_, '_> {
    fn instruction(&mut self, instruction: &Instruction) {
        let shape = |index: usize| self.result_shape(instruction.dst[index]);
        if (0..instruction.dst.len())
            .any(|index| shape(index).affine().is_some_and(|affine| affine.is_constant()))
        {
            return;
        }
        let widths = instruction.op.signature().src;
        // A wait has already handed over its instruction's operands, which may be gone by now.
        let operand = |index: usize| self.read(instruction.src[index], widths[index]);
        let operands = || (0..widths.len()).map(operand).collect::<Vec<_>>();
        let single = |values: &[Value]| values.iter().map(|&value| smallvec![value]).collect();
        let traded = self.input.analysis.flow[self.current.index()].wait.is_some()
            && Wait::of(instruction.op).is_some();
        let mut shortcut = None;
        let results: Vec<SmallVec<[Value; 4]>> = match instruction.op {
            Op::Memory(MemoryOp::Load(access)) => {
                shortcut = (shape(0) == Shape::Varying).then_some(Shortcut::Data);
                self.load(instruction, access, &operand(0))
            }
            Op::Memory(MemoryOp::Store(access)) => {
                return self.store(instruction, access, &operands());
            }
            Op::Memory(MemoryOp::Atomic(atomic)) => {
                if !self.registers.is_read[instruction.dst[0].index()] {
                    return self.reduce_in_memory(atomic, &operands());
                }
                single(&[self.atomic(atomic, &operands(), true)])
            }
            Op::Memory(MemoryOp::Fence(ordering, scope)) => return self.fence(ordering, scope),
            Op::Call(CallOp::Call { callee, .. }) => {
                return self.call(callee as usize, &operands());
            }
            Op::Call(CallOp::HandOver { .. }) => return self.hand_over(&operands()),
            Op::Call(CallOp::Parameter { index, .. }) => {
                single(&[self.parameters[usize::from(index)]])
            }
            Op::Lanes(op) => single(self.warp_operation(op, traded, operand).as_slice()),
            Op::Tile(op) => single(self.tile(op, &instruction.src, &operands()).as_slice()),
            Op::Matrix(op) => single(&self.matrix(op, &operands())),
            Op::Control(ControlOp::Special(special)) => single(&[self.special(special)]),
            Op::Control(ControlOp::Barrier(kind)) => single(self.barrier_result(kind).as_slice()),
            Op::Scheduling(_) | Op::Control(ControlOp::AwaitCopies) => return,
            Op::SpaceBase(space) => single(&[self.base_address(space)]),
            Op::Fault(FaultOp::Cause(cause)) => return self.note_trap(cause.fault_bit()),
            Op::Control(ControlOp::Check { site, space, bytes }) => {
                return self.check(site, space, bytes, &operand(0));
            }
            Op::Control(ControlOp::Printf) => single(&[self.printf(&operands())]),
            Op::Control(ControlOp::AssertFail) => return self.assert_fail(&operands()),
            op => {
                let (src, shape) = (operands(), shape(0));
                if shape == Shape::Varying {
                    shortcut = self.shortcut(instruction, &src);
                }
                self.pure(op, &src, &shape, instruction.dst.len())
            }
        };
        for (&dst, values) in instruction.dst.iter().zip(results) {
            self.define(dst, values);
            self.registers.shortcuts[dst.index()] = shortcut;
        }
    }

    /// Computes a function of the operands: once on vectors, or on each part's first lane.
    fn pure(&self, op: Op, src: &[Held], shape: &Shape, count: usize) -> Vec<SmallVec<[Value; 4]>> {
        let compute = |operand: &dyn Fn(&Held) -> Value| {
            let operands: SmallVec<[Value; 4]> = src.iter().map(operand).collect();
            match op {
                Op::Memory(op) => smallvec![self.address_operation(op, &operands)],
                _ if self.input.flushes && flushing::is_exception(op) => {
                    smallvec![self.keeping_subnormals(op, &operands)]
                }
                _ => lower::arithmetic(self.b, &self.native, op, &operands),
            }
        };
        let mut results = vec![SmallVec::new(); count];
        let mut collect = |values: SmallVec<[Value; 2]>| {
            results.iter_mut().zip(values).for_each(|(result, value)| result.push(value))
        };
        let Some(affine) = shape.affine() else {
            collect(compute(&|source| source.vector(self.b)));
            return results;
        };
        leaders(affine.parts)
            .for_each(|lane| collect(compute(&|source| source.lane(self.b, lane))));
        if !affine.wraps.is_empty() {
            match op {
                Op::Convert(_) => {
                    results[0].extend(leaders(affine.parts).map(|lane| src[0].lane(self.b, lane)))
                }
                _ => results[0]
                    .extend(src.iter().flat_map(|source| source.indices(self.b, affine.parts))),
            }
        }
        results
    }

    fn load_i32(&self, pointer: Value) -> Value {
        self.b.load(Type::I32, pointer, 4)
    }

    fn store_i32(&self, value: Value, pointer: Value) {
        self.b.store(value, pointer, 4);
    }
}
