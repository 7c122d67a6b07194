//! Which values and branches differ between the threads of a group, and where those threads are.
//!
//! The two questions depend on each other. A branch on a value that differs sends lanes apart, and
//! a phi at which lanes reconverge differs even if each of its inputs is uniform:
//!
//! ```text
//! b0: %1 = LaneId; %2 = %1 < 8      %2 differs, so the branch diverges
//!     Branch %2, b1, b2
//! b1: Jump b2                       here some lanes wait at b2
//! b2: %3 = Phi b0: 5, b1: 7         so b2 mixes lanes, and %3 differs
//! ```
//!
//! One solver answers both for every target. It starts from the hope that nothing diverges, and
//! gives ground until that is consistent. [`flow`] follows the lanes, and a [`Lattice`] says how
//! much is known of a value: the CPU needs each lane's exact offset ([`Shapes`]), while a GPU needs
//! only uniformity, but for groups of up to a whole block ([`VaryingBits`]).

mod bits;
pub mod flow;
pub mod shape;
mod shape_rules;

pub use bits::VaryingBits;
pub use shape_rules::Shapes;

use crate::instrument::timers;
use crate::ir::tile::TileOp;
use crate::ir::{
    Block, BlockId, Body, CallOp, ControlOp, FaultOp, Instruction, IntelOp, LaneOp, MemoryOp, Op,
    Operand, Reg, Special, WARP_SIZE, Width,
};
use flow::{BlockFlow, Flow};
use smallvec::SmallVec;
use std::fmt::Display;

/// What can be known of how a value differs between lanes.
pub trait Lattice {
    type Fact: Clone + PartialEq;

    fn constant(width: Width, bits: u64) -> Self::Fact;

    fn uniform(width: Width) -> Self::Fact;

    fn varying(width: Width) -> Self::Fact;

    fn is_uniform(fact: &Self::Fact) -> bool;

    /// What holds of a value that is one or the other, for all lanes alike.
    fn merge(a: &Self::Fact, b: &Self::Fact, width: Width) -> Self::Fact;

    /// Of a result of this `width` that follows from the operands or from the thread's number.
    fn result(&self, it: &Instruction, width: Width, src: &[Self::Fact], lanes: u32) -> Self::Fact;
}

/// The threads that run together.
pub struct Group<'a> {
    /// A slice of a warp, a warp, a wave or a block.
    pub lanes: u32,
    /// Whether every lane has a thread at the start.
    pub is_full: bool,
    /// Whether lanes are suspended at a wait while the rest go on, as they are not in lock step.
    pub suspends: bool,
    /// Whether lanes that go to a block no longer matter to the others.
    pub is_left_at: &'a dyn Fn(BlockId) -> bool,
}

pub struct Divergence<L: Lattice> {
    pub lanes: u32,
    pub flow: Vec<BlockFlow>,
    /// `None` until a register's definition has been reached.
    facts: Vec<Option<L::Fact>>,
    lattice: L,
}

/// The widest group that shares a result, whatever the operands.
enum Sharing {
    Thread,
    Warp,
    Block,
}

/// `None` where the lattice decides.
fn sharing(op: Op) -> Option<Sharing> {
    Some(match op {
        Op::Control(ControlOp::Special(special)) => match special {
            Special::LaneId | Special::WarpId => return None,
            Special::ThreadId(_) => Sharing::Thread,
            // Warps do not read these at the same moment.
            Special::Clock | Special::Timer => Sharing::Warp,
            _ => Sharing::Block,
        },
        Op::Control(ControlOp::Barrier(_)) | Op::Fault(FaultOp::PollLimit) => Sharing::Block,
        Op::Intel(IntelOp::UnknownZero | IntelOp::PinnedZero) => Sharing::Block,
        Op::Lanes(LaneOp::Ballot | LaneOp::ActiveMask | LaneOp::Reduce(_))
        | Op::Fault(_)
        | Op::SpaceBase(_) => Sharing::Warp,
        Op::Call(CallOp::Parameter { is_uniform: true, .. }) => Sharing::Warp,
        Op::Call(_) | Op::Memory(MemoryOp::Atomic(_)) => Sharing::Thread,
        Op::Integer(..) | Op::Float(..) | Op::Convert(_) | Op::Memory(_) => return None,
        Op::Lanes(LaneOp::Read | LaneOp::ReadConverged) => return None,
        Op::Control(_) | Op::Lanes(_) | Op::Warp(_) | Op::Scheduling(_) => Sharing::Thread,
        Op::Tile(TileOp::Repeat) => Sharing::Warp,
        Op::Matrix(_) | Op::Tile(_) | Op::Unit(_) | Op::Intel(_) => Sharing::Thread,
    })
}

impl<L: Lattice> Divergence<L> {
    /// For a kernel from `passes::structure`.
    pub fn new(kernel: &Body, lattice: L, group: &Group) -> Self {
        let facts = vec![None; kernel.registers.len()];
        let mut this = Self { lanes: group.lanes, flow: Vec::new(), facts, lattice };
        this.flow = timers::time("divergence analysis", || this.solve(kernel, group));
        this
    }

    fn solve(&mut self, kernel: &Body, group: &Group) -> Vec<BlockFlow> {
        let mut flow = Flow::new(kernel, group);
        loop {
            // An instruction needs another look only if an operand changed in this sweep.
            let mut changed = vec![false; kernel.registers.len()];
            for (id, block) in kernel.ids().zip(&kernel.blocks) {
                if flow.blocks[id.index()].reached {
                    self.visit(kernel, block, flow.blocks[id.index()].mixes, &mut changed);
                    flow.step(id, self.diverges(block));
                }
            }
            if !std::mem::take(&mut flow.changed) && !changed.contains(&true) {
                return flow.blocks;
            }
        }
    }

    fn visit(&mut self, kernel: &Body, block: &Block, mixes: bool, changed: &mut [bool]) {
        for phi in &block.phis {
            let width = kernel.width(phi.dst);
            let incoming = phi.incoming.iter().filter_map(|&(_, value)| self.known(value, width));
            let so_far = self.facts[phi.dst.index()].clone();
            let all = so_far.into_iter().chain(mixes.then(|| L::varying(width))).chain(incoming);
            let fact = all.reduce(|a, b| L::merge(&a, &b, width));
            changed[phi.dst.index()] = self.set(phi.dst, fact);
        }
        for instruction in block.instructions.iter().filter(|it| !it.dst.is_empty()) {
            let mut registers = instruction.src.iter().filter_map(|source| source.reg());
            let is_known = self.facts[instruction.dst[0].index()].is_some();
            if is_known && !registers.any(|reg| changed[reg.index()]) {
                continue;
            }
            let operands = instruction.src.iter().zip(instruction.op.signature().src);
            let src: Option<SmallVec<[L::Fact; 4]>> =
                operands.map(|(&source, width)| self.known(source, width)).collect();
            for &dst in &instruction.dst {
                let fact = src.as_ref().map(|src| self.result(instruction, kernel.width(dst), src));
                changed[dst.index()] = self.set(dst, fact);
            }
        }
    }

    fn result(&self, instruction: &Instruction, width: Width, src: &[L::Fact]) -> L::Fact {
        match sharing(instruction.op) {
            None => self.lattice.result(instruction, width, src, self.lanes),
            Some(Sharing::Block) => L::uniform(width),
            Some(Sharing::Warp) if self.lanes <= WARP_SIZE => L::uniform(width),
            Some(Sharing::Warp | Sharing::Thread) => L::varying(width),
        }
    }

    /// Returns whether that is news.
    fn set(&mut self, reg: Reg, fact: Option<L::Fact>) -> bool {
        let old = std::mem::replace(&mut self.facts[reg.index()], fact);
        old != self.facts[reg.index()]
    }

    fn known(&self, operand: Operand, width: Width) -> Option<L::Fact> {
        match operand {
            Operand::Reg(reg) => self.facts[reg.index()].clone(),
            Operand::Imm(bits) => Some(L::constant(width, bits)),
        }
    }

    pub fn fact(&self, operand: Operand, width: Width) -> L::Fact {
        self.known(operand, width).expect("every definition is reached")
    }

    /// `None` for a register that nothing reachable defines.
    pub fn fact_of(&self, reg: Reg) -> Option<&L::Fact> {
        self.facts[reg.index()].as_ref()
    }

    /// Whether the value may differ between the lanes that compute it together.
    pub fn varies(&self, operand: Operand) -> bool {
        operand.reg().and_then(|reg| self.fact_of(reg)).is_some_and(|fact| !L::is_uniform(fact))
    }

    /// Whether the block ends in a branch that may send lanes apart.
    pub fn diverges(&self, block: &Block) -> bool {
        block.condition().is_some_and(|condition| self.varies(condition))
    }

    pub fn to_text(&self, kernel: &Body) -> String
    where
        L::Fact: Display,
    {
        let fact = |reg: Reg| self.fact_of(reg).map_or(String::new(), |fact| format!(" <{fact}>"));
        let blocks = kernel.to_text(|id| format!(" {:?}", self.flow[id.index()]), fact);
        format!("{} lanes\n{blocks}", self.lanes)
    }
}
