//! Runs one block: its threads are independent, and take turns.

use super::barrier::{self, Barriers};
use super::control::{self, Identity, coordinates};
use super::memory::{Spaces, UNINITIALISED};
use super::thread::{State, Thread};
use super::{
    Error, Fault, Interpreter, Launch, Place, convert, float, integer, matrix, printf, warp,
};
use anywarp_ptx::ir::{ControlOp, MemoryOp, Op, Program, Space, WARP_SIZE};
use smallvec::smallvec;

/// The most steps in one turn.
const TURN: u32 = 256;

/// `activemask` waits at most this many rounds for other lanes, which may be spinning.
const PATIENCE: u64 = 64;

/// What all blocks of a launch have in common.
pub struct Grid<'a> {
    pub program: &'a Program,
    pub launch: &'a Launch,
    /// The address of each module variable that the program names.
    pub globals: Vec<u64>,
    /// The interpreter's step count at which to give up.
    pub last_step: u64,
}

pub struct Block<'a> {
    interpreter: &'a mut Interpreter,
    grid: &'a Grid<'a>,
    id: [u32; 3],
    params: Vec<u8>,
    shared: Vec<u8>,
    threads: Vec<Thread<'a>>,
}

impl<'a> Block<'a> {
    pub fn new(interpreter: &'a mut Interpreter, grid: &'a Grid, id: [u32; 3]) -> Self {
        let Grid { program, launch, .. } = grid;
        let shared_bytes = match launch.dynamic_shared_bytes {
            0 => program.static_shared_bytes as usize,
            dynamic => program.dynamic_shared_offset as usize + dynamic as usize,
        };
        let threads =
            (0..launch.block.iter().product()).map(|_: u32| Thread::new(program.kernel()));
        let (params, shared) = (launch.params.clone(), vec![UNINITIALISED; shared_bytes]);
        Self { interpreter, grid, id, params, shared, threads: threads.collect() }
    }

    pub fn run(mut self) -> Result<(), Error> {
        let is_running = |thread: &Thread| thread.state == State::Running;
        let mut barriers = Barriers::default();
        let mut round = 0u64;
        while let Some(first) = self.threads.iter().position(|t| t.state != State::Exited) {
            if !self.threads.iter().any(is_running) {
                return Err(self.blame(first, Fault::Deadlock));
            }
            for index in first..self.threads.len() {
                self.take_turn(index).map_err(|fault| self.blame(index, fault))?;
            }
            round += 1;
            for lanes in self.threads.chunks_mut(WARP_SIZE as usize) {
                warp::resolve(lanes);
                if round.is_multiple_of(PATIENCE) || !lanes.iter().any(is_running) {
                    warp::resolve_active_mask(lanes);
                }
            }
            self.resolve_matrices()?;
            barriers.resolve(&mut self.threads);
        }
        Ok(())
    }

    fn resolve_matrices(&mut self) -> Result<(), Error> {
        for first in (0..self.threads.len()).step_by(WARP_SIZE as usize) {
            let end = self.threads.len().min(first + WARP_SIZE as usize);
            let origin = self.grid.program.origin(Space::Shared);
            matrix::resolve(&mut self.threads[first..end], &mut self.shared, origin)
                .map_err(|fault| self.blame(first, fault))?;
        }
        Ok(())
    }

    fn take_turn(&mut self, index: usize) -> Result<(), Fault> {
        for _ in 0..TURN {
            let thread = &mut self.threads[index];
            if thread.state != State::Running {
                break;
            }
            self.interpreter.steps += 1;
            if self.interpreter.steps > self.grid.last_step {
                return Err(Fault::StepLimit);
            }
            let Some(instruction) = thread.instruction() else {
                thread.leave_block()?;
                continue;
            };
            thread.position = instruction.position;
            self.execute(index, instruction.op)?;
            if may_spin(instruction.op) {
                break;
            }
        }
        Ok(())
    }

    fn execute(&mut self, index: usize, op: Op) -> Result<(), Fault> {
        let Self { interpreter, grid, .. } = self;
        let thread = &mut self.threads[index];
        let src = thread.sources();
        let mut spaces = Spaces {
            program: grid.program,
            heap: &mut interpreter.heap,
            const_base: interpreter.const_base,
            globals: &grid.globals,
            params: &mut self.params,
            shared: &mut self.shared,
            local: &mut thread.local,
            locals: &thread.frame.locals,
        };
        let results = match op {
            Op::Integer(op, ty) => integer::evaluate(op, ty, &src),
            Op::Float(op, mode) => smallvec![float::evaluate(op, mode, &src)],
            Op::Convert(op) => convert::evaluate(op, &src),
            Op::Memory(op) => spaces.execute(op, &src)?,
            Op::Call(callee) => return thread.call(&grid.program.functions[callee as usize], &src),
            Op::Warp(op) => {
                thread.state = State::Waiting;
                return warp::check_membership(op, index % WARP_SIZE as usize, &src);
            }
            Op::Matrix(_) => {
                thread.state = State::Waiting;
                return Ok(());
            }
            Op::Control(ControlOp::Barrier(_)) => {
                thread.state = State::Waiting;
                return barrier::check_operands(&src);
            }
            Op::Control(ControlOp::Special(special)) => {
                let identity = Identity {
                    launch: grid.launch,
                    launch_id: interpreter.launches,
                    block: self.id,
                    thread: index as u32,
                    steps: interpreter.steps,
                };
                smallvec![identity.special(special)]
            }
            Op::Control(ControlOp::Sleep | ControlOp::AwaitCopies) => smallvec![],
            Op::Control(ControlOp::Cluster(_)) => unreachable!("the launch has spelled it out"),
            // The interpreter makes its own checks.
            Op::Control(ControlOp::ImageFault { .. }) => smallvec![],
            Op::Control(ControlOp::Check { .. } | ControlOp::ForeignCall) => smallvec![],
            Op::Control(ControlOp::Printf) => {
                let count = printf::print(&mut spaces, src[0], src[1], &mut interpreter.printed)?;
                smallvec![count as u64]
            }
            Op::Control(ControlOp::AssertFail) => {
                return Err(control::failed_assertion(&mut spaces, &src)?);
            }
        };
        thread.complete(&results);
        Ok(())
    }

    fn blame(&self, index: usize, fault: Fault) -> Error {
        let thread = &self.threads[index];
        let place = Place {
            function: thread.frame.function.name.clone(),
            position: thread.position,
            block: self.id,
            thread: coordinates(index as u64, self.grid.launch.block),
        };
        Error { fault, place: Some(Box::new(place)) }
    }
}

/// Whether a thread could be using this operation to wait for another, which should then run.
fn may_spin(op: Op) -> bool {
    match op {
        Op::Memory(MemoryOp::Load(access)) => access.consistency.is_strong(),
        Op::Memory(MemoryOp::Atomic(_)) | Op::Control(ControlOp::Sleep) => true,
        _ => false,
    }
}
