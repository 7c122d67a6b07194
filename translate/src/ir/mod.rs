//! The middle end's IR: a kernel as one function with phis.
//!
//! It shares its types, operands and families of operations with the front end's IR, and re-exports
//! them. [`Op`], [`Instruction`] and [`Block`] are its own.

pub mod cfg;
mod editor;
pub mod fold;
mod op;
mod print;
pub mod tile;

pub use anywarp_ptx::ir::*;
pub use editor::Editor;
pub use op::{CallOp, FaultOp, IntelOp, LaneOp, Op, SchedulingOp, TrapCause, UnitOp};

use crate::verify::Invariants;
use smallvec::SmallVec;

/// A kernel or a callee, with its other calls inlined.
#[derive(Clone, Debug, Default)]
pub struct Body {
    pub registers: Vec<Width>,
    pub locals: Vec<LocalVariable>,
    /// The first block is the entry, and nothing jumps to it.
    pub blocks: Vec<Block>,
    /// Of a kernel: the bodies that it reaches, each before those that call it. They share its local
    /// memory, and in them `Exit` returns.
    pub callees: Vec<Body>,
    /// Of a callee.
    pub parameters: Vec<Width>,
    /// What the passes so far have promised. [`Self::run`] keeps it.
    pub invariants: Invariants,
}

/// All sources are read before any destination is written.
#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub op: Op,
    pub dst: SmallVec<[Reg; 4]>,
    pub src: SmallVec<[Operand; 3]>,
    pub position: Position,
}

impl Instruction {
    /// One that has no results, and no place in the PTX.
    pub fn effect(op: Op, src: &[Operand]) -> Self {
        Self { op, dst: SmallVec::new(), src: src.into(), position: Position::default() }
    }
}

#[derive(Clone, Debug)]
pub struct Block {
    pub phis: Vec<Phi>,
    pub instructions: Vec<Instruction>,
    /// Never `Return`. A branch has two different targets.
    pub terminator: Terminator,
}

#[derive(Clone, Debug)]
pub struct Phi {
    pub dst: Reg,
    /// One for each predecessor.
    pub incoming: Vec<(BlockId, Operand)>,
}

impl Phi {
    pub fn from(&self, predecessor: BlockId) -> Operand {
        self.incoming
            .iter()
            .find(|(from, _)| *from == predecessor)
            .expect("a phi covers every predecessor")
            .1
    }
}

impl Block {
    pub fn new(instructions: Vec<Instruction>, terminator: Terminator) -> Self {
        Self { phis: Vec::new(), instructions, terminator }
    }

    /// Whether lanes that go to this block have nothing left to do.
    pub fn is_exit(&self) -> bool {
        self.instructions.is_empty() && self.terminator == Terminator::Exit
    }

    pub fn definitions(&self) -> impl Iterator<Item = Reg> {
        let results = self.instructions.iter().flat_map(|instruction| &instruction.dst);
        self.phis.iter().map(|phi| phi.dst).chain(results.copied())
    }

    pub fn condition(&self) -> Option<Operand> {
        match self.terminator {
            Terminator::Branch { condition, .. } => Some(condition),
            _ => None,
        }
    }

    /// What the instructions and the terminator read. Phis read at the end of a predecessor.
    pub fn operands(&self) -> impl Iterator<Item = Operand> {
        self.instructions
            .iter()
            .flat_map(|instruction| &instruction.src)
            .copied()
            .chain(self.condition())
    }

    /// Every operand, those of phis too.
    pub fn operands_mut(&mut self) -> impl Iterator<Item = &mut Operand> {
        let incoming =
            self.phis.iter_mut().flat_map(|phi| &mut phi.incoming).map(|(_, operand)| operand);
        let sources = self.instructions.iter_mut().flat_map(|instruction| &mut instruction.src);
        let condition = match &mut self.terminator {
            Terminator::Branch { condition, .. } => Some(condition),
            _ => None,
        };
        incoming.chain(sources).chain(condition)
    }

    pub fn retarget(&mut self, mut new: impl FnMut(BlockId) -> BlockId) {
        match &mut self.terminator {
            Terminator::Jump(target) => *target = new(*target),
            Terminator::Branch { if_true, if_false, .. } => {
                (*if_true, *if_false) = (new(*if_true), new(*if_false))
            }
            Terminator::Return | Terminator::Exit | Terminator::Trap => {}
        }
    }
}

impl Body {
    pub fn width(&self, reg: Reg) -> Width {
        self.registers[reg.index()]
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = BlockId> + use<> {
        (0..self.blocks.len() as u32).map(BlockId)
    }

    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.blocks.iter().flat_map(|block| &block.instructions)
    }

    /// Those of its callees too.
    pub fn all_instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.instructions().chain(self.callees.iter().flat_map(Self::instructions))
    }

    pub fn for_each_body(&mut self, mut work: impl FnMut(&mut Self)) {
        self.callees.iter_mut().for_each(&mut work);
        work(self);
    }

    pub fn new_register(&mut self, width: Width) -> Reg {
        self.registers.push(width);
        Reg(self.registers.len() as u32 - 1)
    }

    pub fn add_block(&mut self, block: Block) -> BlockId {
        self.blocks.push(block);
        BlockId(self.blocks.len() as u32 - 1)
    }

    /// Moves the instructions from `index` on into a new block, to which `id` then jumps.
    pub fn split_block(&mut self, id: BlockId, index: usize) -> BlockId {
        let block = &mut self.blocks[id.index()];
        let tail = Block::new(block.instructions.split_off(index), block.terminator);
        let tail = self.add_block(tail);
        self.blocks[id.index()].terminator = Terminator::Jump(tail);
        self.rename_predecessor(id, tail);
        tail
    }

    /// Tells the phis after `new` that it has taken over the terminator of `old`.
    pub fn rename_predecessor(&mut self, old: BlockId, new: BlockId) {
        for successor in self.blocks[new.index()].terminator.successors() {
            let incoming =
                self.blocks[successor.index()].phis.iter_mut().flat_map(|phi| &mut phi.incoming);
            incoming.filter(|(from, _)| *from == old).for_each(|(from, _)| *from = new);
        }
    }

    /// Keeps just these blocks, in this order.
    pub fn reorder(&mut self, order: &[BlockId]) {
        let mut new_ids = vec![None; self.blocks.len()];
        for (new, old) in (0..).zip(order) {
            new_ids[old.index()] = Some(BlockId(new));
        }
        let mut blocks: Vec<_> = std::mem::take(&mut self.blocks).into_iter().map(Some).collect();
        for old in order {
            let mut block = blocks[old.index()].take().expect("an order names a block once");
            block.retarget(|target| new_ids[target.index()].expect("successors are kept"));
            for phi in &mut block.phis {
                phi.incoming
                    .retain_mut(|(from, _)| new_ids[from.index()].map(|new| *from = new).is_some());
            }
            self.blocks.push(block);
        }
    }

    /// Drops unreachable blocks, and puts the rest in reverse postorder.
    pub fn sort(&mut self) {
        self.reorder(&cfg::reverse_postorder(self));
    }

    /// Replaces each instruction with whatever `rewrite` gives to the editor.
    pub fn rewrite(&mut self, mut rewrite: impl FnMut(&mut Editor<'_>, Instruction)) {
        for block in &mut self.blocks {
            for instruction in std::mem::take(&mut block.instructions) {
                let mut editor =
                    Editor::new(&mut self.registers, &mut block.instructions, instruction.position);
                rewrite(&mut editor, instruction);
            }
        }
    }

    /// An editor that appends to the block.
    pub fn append_to(&mut self, id: BlockId) -> Editor<'_> {
        let instructions = &mut self.blocks[id.index()].instructions;
        let position = instructions.last().map(|last| last.position).unwrap_or_default();
        Editor::new(&mut self.registers, instructions, position)
    }
}
