//! What the GPU targets share: a thread is a lane of a wave. The hardware handles divergence where
//! that is provably exact, and otherwise lanes yield to a scheduler; see [`plan`].

mod atomics;
mod bases;
mod callees;
mod control;
pub mod early_loads;
mod failures;
pub mod hardware;
mod memory;
mod mirror;
mod neighbours;
pub mod plan;
mod polling;
mod preload;
mod products;
mod reports;
mod rounds;
mod scheduler;
mod slab;
mod starvation;
mod warp;
mod yielding;

use crate::analysis::{patterns::Patterns, remainder_loops};
use crate::ir::{
    Body, Instruction, LaneOp, MatrixOp, MemoryOp, Op, Operand, Program, SchedulingOp, Space,
    Terminator, Width,
};
use crate::llvm::{Builder, Label, Type, Value};
use crate::lower::{self, Atomics, Native};
use anywarp_contract::{Variant, gpu};
use bases::Bases;
use hardware::Hardware;
use plan::Plan;
use rustc_hash::FxHashSet;
use slab::Split;
use smallvec::SmallVec;

pub fn dispatch_offset(program: &Program) -> usize {
    gpu::dispatch_offset(crate::params_offset(program) + program.param_bytes() as usize)
}

/// A kernel with its plan, and where its shared memory lies.
pub struct Planned<'a> {
    pub program: &'a Program,
    pub kernel: Body,
    pub plan: Plan,
    pub variant: Variant,
    pub bases: Bases,
    room: Room,
}

/// How many bytes a block can have on the chip, for its barriers and its shared memory.
#[derive(Clone, Copy)]
pub struct Room {
    /// On the largest GPU that the code is for.
    pub most: u32,
    /// On the smallest. That is what a block takes if it has a slab for the rest.
    pub least: u32,
}

impl<'a> Planned<'a> {
    /// Adds a slab if shared memory cannot fit on the chip.
    pub fn new(
        program: &'a Program,
        kernel: Body,
        plan: Plan,
        variant: Variant,
        room: Room,
    ) -> Self {
        let mut planned = Self { program, kernel, plan, variant, bases: Bases::default(), room };
        if planned.fixed_shared_bytes() > room.most {
            planned.variant = Variant::Slab;
        }
        planned
    }

    /// For a target whose launches give the extents of [`Self::bases`].
    pub fn find_bases(&mut self, of: Atomics) {
        self.bases = Bases::new(self.program, &self.kernel, |it| atomics::needs_extent(of, it));
    }

    /// What barriers keep on the chip before shared memory. A generic address shows its alignment.
    fn reserved_bytes(&self) -> u32 {
        let align = if self.escapes(Space::Shared) { self.program.shared_align } else { 1 };
        let least = if self.variant == Variant::Slab { slab::WIDEST_ACCESS } else { 1 };
        self.plan.barrier_bytes().next_multiple_of(align.max(least))
    }

    /// Whether the kernel makes generic addresses of this space.
    fn escapes(&self, space: Space) -> bool {
        self.kernel.all_instructions().any(|it| it.op == Op::Memory(MemoryOp::ToGeneric(space)))
    }

    /// What lies before the launch's dynamic shared memory.
    pub fn fixed_shared_bytes(&self) -> u32 {
        self.program.dynamic_shared_offset.saturating_add(self.reserved_bytes())
    }

    /// The thread's local memory, aligned to at most `max_align`. The builder must be in the
    /// function's first block.
    pub fn frame(&self, b: &Builder, max_align: u32) -> Value {
        let frame = self.kernel.locals.first();
        let (size, align) = frame.map_or((0, 1), |frame| (frame.size, frame.align));
        b.private_bytes(size.max(1), align.min(max_align))
    }

    /// Builds the rest of the current function, and its callees. The `context` is what those need to
    /// `begin`, followed by the [`Self::frame`].
    pub fn emit(
        &self,
        b: &Builder,
        hardware: &dyn Hardware,
        native: Native,
        context: &[Value],
        begin: &callees::Begin,
    ) {
        let Self { program, kernel, plan, variant, bases, room } = self;
        let (reserved_bytes, has_slab) = (self.reserved_bytes(), *variant == Variant::Slab);
        let is_window = |&space: &Space| {
            (hardware.windows().contains(&space) || space == Space::Shared && has_slab)
                && self.escapes(space)
        };
        let emitter = Emitter {
            b,
            hardware,
            native,
            program,
            frame: context[context.len() - 1],
            context,
            parameters: &[],
            bases,
            round: None,
            plan,
            variant: *variant,
            reserved_bytes,
            split: has_slab.then(|| Split::new(kernel, plan.threads, room.least - reserved_bytes)),
            windows: [Space::Shared, Space::Local].into_iter().filter(is_window).collect(),
            synchronises: kernel.all_instructions().any(|it| memory::synchronises(it.op)),
            patterns: Patterns::new(kernel),
            pieces: preload::Pieces::new(),
            remainder_loops: remainder_loops::conditions(kernel),
            registers: vec![None; kernel.registers.len()],
        };
        self.emit_callees(&emitter, begin);
        emitter.body(kernel);
    }
}

struct Emitter<'a, 'ctx> {
    b: &'a Builder<'ctx>,
    hardware: &'a dyn Hardware,
    native: Native,
    program: &'a Program,
    /// Points at the thread's local memory.
    frame: Value,
    /// What every callee is passed first.
    context: &'a [Value],
    /// Of a callee.
    parameters: &'a [Value],
    bases: &'a Bases,
    /// See [`Self::first_round`].
    round: Option<Value>,
    plan: &'a Plan,
    variant: Variant,
    reserved_bytes: u32,
    /// If a part of shared memory lies in a slab.
    split: Option<Split>,
    /// The spaces that the code itself must look for in a generic address.
    windows: Vec<Space>,
    /// Whether the kernel has anything by which it could know of another block's stores.
    synchronises: bool,
    patterns: Patterns,
    pieces: preload::Pieces,
    remainder_loops: FxHashSet<Operand>,
    registers: Vec<Option<Value>>,
}

impl Emitter<'_, '_> {
    /// A fresh one for another body of the same kernel.
    fn for_body(&self, body: &Body) -> Self {
        Self {
            split: None,
            windows: self.windows.clone(),
            patterns: Patterns::new(body),
            pieces: preload::Pieces::new(),
            remainder_loops: remainder_loops::conditions(body),
            registers: vec![None; body.registers.len()],
            ..*self
        }
    }

    fn body(mut self, kernel: &Body) {
        self.pieces = self.preload(kernel);
        if self.plan.watches {
            self.note_start();
        }
        if self.plan.counted_barriers || self.plan.rounds {
            self.clear_barriers();
        }
        self.round = self.plan.rounds.then(|| self.first_round());
        self.blocks(kernel);
    }

    fn blocks(mut self, kernel: &Body) {
        let b = self.b;
        let starts: Vec<Label> = kernel.blocks.iter().map(|_| b.label()).collect();
        // An instruction may add blocks, so a block need not end where it starts.
        let mut ends = Vec::new();
        b.jump(starts[0]);
        for (block, &start) in kernel.blocks.iter().zip(&starts) {
            b.move_to(start);
            for phi in &block.phis {
                self.registers[phi.dst.index()] = Some(b.phi(Type::of(kernel.width(phi.dst))));
            }
            match self.split {
                Some(_) => self.instructions_with_slab(&block.instructions),
                None => block.instructions.iter().for_each(|it| self.instruction(it)),
            }
            ends.push(b.here());
            self.terminator(block.terminator, &starts);
        }
        for phi in kernel.blocks.iter().flat_map(|block| &block.phis) {
            let value = |operand| self.operand(operand, kernel.width(phi.dst));
            for &(from, operand) in &phi.incoming {
                b.add_incoming(value(phi.dst.into()), value(operand), ends[from.index()]);
            }
        }
    }

    fn instruction(&mut self, instruction: &Instruction) {
        let op = instruction.op;
        let widths = op.signature().src;
        let operands = instruction.src.iter().zip(widths);
        let src: SmallVec<[Value; 4]> =
            operands.map(|(&operand, width)| self.operand(operand, width)).collect();
        let results = self.once_for_each_thread(op, || match op {
            _ if let Some(values) = self.preloaded(instruction) => values,
            Op::Memory(MemoryOp::Atomic(it)) => [self.atomic(it, instruction, &src)][..].into(),
            Op::Memory(op) => self.memory(op, &src, self.side(instruction)),
            Op::Call(op) => self.call(op, &src),
            Op::Lanes(op) => self.warp(op, &src, &instruction.src),
            Op::Control(op) => self.control(op, &src),
            Op::Fault(op) => self.fault(op, &src),
            Op::Scheduling(SchedulingOp::Schedule) => self.schedule(&src),
            Op::Scheduling(SchedulingOp::Reconverge) => self.warp(LaneOp::SyncConverged, &[], &[]),
            Op::Scheduling(SchedulingOp::LoadsIssued) => {
                self.hardware.keep_order();
                SmallVec::new()
            }
            Op::Matrix(MatrixOp::Multiply(product)) => self.product(product, &src),
            Op::Unit(op) => self.hardware.matrix_unit(op, &src).into(),
            Op::Intel(op) => self.hardware.intel(op, &src).into(),
            _ => lower::arithmetic(self.b, &self.native, op, &src),
        });
        for (reg, value) in instruction.dst.iter().zip(results) {
            self.registers[reg.index()] = Some(value);
        }
    }

    fn terminator(&self, terminator: Terminator, starts: &[Label]) {
        match terminator {
            Terminator::Jump(target) => self.b.jump(starts[target.index()]),
            Terminator::Branch { condition, if_true, if_false } => {
                let is_even = self.remainder_loops.contains(&condition);
                let branch = if is_even { Builder::branch_evenly } else { Builder::branch };
                let condition = self.operand(condition, Width::Pred);
                branch(self.b, condition, starts[if_true.index()], starts[if_false.index()]);
            }
            Terminator::Return | Terminator::Exit => self.b.ret(None),
            Terminator::Trap => unreachable!("a trap has become a report"),
        }
    }

    fn operand(&self, operand: Operand, width: Width) -> Value {
        match operand {
            Operand::Imm(bits) => self.b.int(Type::of(width), bits),
            Operand::Reg(reg) => self.registers[reg.index()].expect("a definition comes first"),
        }
    }

    /// Reads the argument block.
    fn argument(&self, ty: Type, offset: usize) -> Value {
        self.b.load(ty, self.b.field(self.hardware.arguments(), offset), ty.bits() / 8)
    }

    /// Reads the [`gpu::Dispatch`].
    fn dispatch(&self, ty: Type, offset: usize) -> Value {
        self.argument(ty, dispatch_offset(self.program) + offset)
    }
}
