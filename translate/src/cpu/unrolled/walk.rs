//! Runs all of a block's threads in lock step: always the earliest basic block at which any wait.

use super::Outcome;
use super::graph::{Cell, Graph, Node};
use crate::ir::cfg::{self, Loops, Predecessors};
use crate::ir::{
    BlockId, Body, ControlOp, Instruction, LaneOp, MemoryOp, Op, Operand, Reg, Special, WARP_SIZE,
    Width,
};
use anywarp_contract::launch::{self, Header};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::mem::offset_of;

pub const WARP: usize = WARP_SIZE as usize;

/// These bound the size of the code, and the time that it takes to find it.
const MAX_NODES: usize = 16_000;
const MAX_THREAD_INSTRUCTIONS: usize = 2 << 20;

pub struct Known {
    /// Where the parameters start in the argument block, and the known words in that.
    pub parameters: usize,
    pub sizes: FxHashMap<u32, u32>,
    pub threads: usize,
    /// How many 32-bit values a register holds.
    pub lanes: usize,
}

pub struct Walk<'a> {
    pub kernel: &'a Body,
    pub known: &'a Known,
    pub predecessors: Predecessors,
    pub loops: Loops,
    /// The predicates on which branches depend.
    pub decides: FxHashSet<Reg>,
    pub graph: Graph,
    /// For each register and thread.
    cells: Vec<Vec<Cell>>,
    pub shared: BTreeMap<u32, (Cell, Width)>,
    /// The threads that are running, in order, and those that wait at each basic block.
    pub threads: Vec<usize>,
    pub waiting: BTreeMap<BlockId, Vec<usize>>,
    /// While both sides of a branch are computed: its condition, and the side.
    pub side: Option<(Operand, bool)>,
    work: usize,
}

pub fn run(kernel: &Body, known: &Known) -> Outcome<Graph> {
    let predecessors = cfg::predecessors(kernel);
    let mut walk = Walk {
        kernel,
        known,
        loops: Loops::new(&predecessors),
        predecessors,
        decides: deciding(kernel),
        graph: Graph::default(),
        cells: vec![Vec::new(); kernel.registers.len()],
        shared: BTreeMap::new(),
        threads: Vec::new(),
        waiting: BTreeMap::from([(BlockId(0), (0..known.threads).collect())]),
        side: None,
        work: 0,
    };
    while let Some((id, threads)) = walk.waiting.pop_first() {
        walk.threads = threads;
        walk.threads.sort_unstable();
        walk.graph.step += 1;
        walk.instructions(id)?;
        walk.terminator(id)?;
    }
    Ok(walk.graph)
}

fn deciding(kernel: &Body) -> FxHashSet<Reg> {
    let mut found =
        FxHashSet::from_iter(kernel.blocks.iter().filter_map(|it| it.condition()?.reg()));
    for it in kernel.blocks.iter().rev().flat_map(|block| block.instructions.iter().rev()) {
        if matches!(it.op, Op::Integer(_, ty) if ty.width == Width::Pred)
            && found.contains(&it.dst[0])
        {
            found.extend(it.src.iter().filter_map(|it| it.reg()));
        }
    }
    found
}

impl Walk<'_> {
    pub fn cell(&self, operand: Operand, thread: usize) -> Cell {
        match operand {
            Operand::Imm(bits) => Cell::Constant(bits),
            Operand::Reg(reg) => self.cells[reg.index()][thread],
        }
    }

    /// The cell of each running thread.
    pub fn column(&self, operand: Operand) -> Vec<Cell> {
        self.threads.iter().map(|&thread| self.cell(operand, thread)).collect()
    }

    pub fn define(&mut self, reg: Reg, column: impl IntoIterator<Item = Cell>) {
        let cells = &mut self.cells[reg.index()];
        cells.resize(self.known.threads, Cell::Constant(0));
        self.threads.iter().zip(column).for_each(|(&thread, cell)| cells[thread] = cell);
    }

    pub fn instructions(&mut self, id: BlockId) -> Outcome {
        let mut rest = &self.kernel.blocks[id.index()].instructions[..];
        self.work += (rest.len() + 1) * self.threads.len().max(WARP);
        while let [first, ..] = rest {
            if self.work > MAX_THREAD_INSTRUCTIONS || self.graph.nodes.len() > MAX_NODES {
                return Err("so much work");
            }
            let count = if first.op.is_arithmetic() {
                self.arithmetic(rest)
            } else {
                self.instruction(first).map(|()| 1)?
            };
            rest = &rest[count..];
        }
        if self.work > MAX_THREAD_INSTRUCTIONS { Err("so much work") } else { Ok(()) }
    }

    fn instruction(&mut self, instruction: &Instruction) -> Outcome {
        let (src, threads) = (&instruction.src, self.threads.clone());
        let numbers = |of: fn(usize) -> usize| {
            Vec::from_iter(threads.iter().map(|&it| Cell::Constant(of(it) as u64)))
        };
        let mut same = |node| vec![Cell::Scalar(self.graph.add(node), 0); threads.len()];
        let column = match instruction.op {
            Op::Control(ControlOp::Special(Special::LaneId)) => numbers(|it| it % WARP),
            Op::Control(ControlOp::Special(Special::WarpId)) => numbers(|it| it / WARP),
            Op::Control(ControlOp::Special(Special::BlockId(axis))) => same(Node::BlockId(axis)),
            Op::Control(ControlOp::Special(Special::GridSize(axis))) => {
                same(Node::Argument(offset_of!(Header, grid) + 4 * usize::from(axis), Width::B32))
            }
            Op::Memory(MemoryOp::GlobalAddress(index)) => {
                same(Node::Argument(launch::global_offset(index), Width::B64))
            }
            Op::Memory(MemoryOp::Load(access)) => return self.load(access, instruction),
            Op::Memory(MemoryOp::Store(access)) => return self.store(access, src),
            Op::Lanes(LaneOp::Sync) => return self.meet(src[0]),
            Op::Lanes(LaneOp::Read) => {
                self.meet(src[2])?;
                let read = |&thread: &usize| {
                    let Cell::Constant(lane) = self.cell(src[1], thread) else { return None };
                    let source = thread / WARP * WARP + lane as usize % WARP;
                    threads.binary_search(&source).is_ok().then(|| self.cell(src[0], source))
                };
                let column: Option<_> = threads.iter().map(read).collect();
                column.ok_or("a shuffle from an unknown or absent lane")?
            }
            op if op.is_barrier() => {
                let is_whole = src[0].imm().is_some() && src[1] == Operand::Imm(0);
                return if is_whole && self.waiting.is_empty() {
                    Ok(())
                } else {
                    Err("this barrier")
                };
            }
            _ => return Err("this instruction"),
        };
        self.define(instruction.dst[0], column);
        Ok(())
    }

    /// Checks that no member is elsewhere.
    fn meet(&self, members: Operand) -> Outcome {
        let mut elsewhere = vec![0; self.known.threads.div_ceil(WARP)];
        self.waiting.values().flatten().for_each(|it| elsewhere[it / WARP] |= 1 << (it % WARP));
        let has_met = |&thread: &usize| {
            let absent: u64 = elsewhere[thread / WARP];
            matches!(self.cell(members, thread), Cell::Constant(lanes) if lanes & absent == 0)
        };
        self.threads.iter().all(has_met).then_some(()).ok_or("a meeting of lanes that are apart")
    }
}
