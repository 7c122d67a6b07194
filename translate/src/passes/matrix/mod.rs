//! Spells matrix operations as arithmetic and reads of other lanes.

mod halves;
mod lanes;
mod product;
mod quad_pairs;

use super::Pass;
use crate::analysis::waiting::Wait;
use crate::ir::IntegerOp::{Add, And, MulLo, Or, Shl, Shr};
use crate::ir::Operand::{self, Imm};
use crate::ir::{
    Access, Block, Body, Editor, Instruction, LaneOp, MatrixOp, MemoryOp, Op, Reg, Space,
    Terminator, Tiles, Width,
};
pub use lanes::Lanes;

/// What suits a target.
#[derive(Clone, Copy, Default)]
pub struct Style {
    /// Reading another lane costs less than a conversion, so elements are converted first.
    pub cheap_reads: bool,
    /// f32 arithmetic is `.ftz`, which PTX allows here and lets a kernel keep to one mode.
    pub flushes: bool,
}

/// Makes the whole warp meet before each run of matrix operations. They need not wait after that.
pub fn gather_warps(kernel: &mut Body) {
    let meeting = |position| Instruction {
        op: Op::Lanes(LaneOp::Sync),
        dst: Default::default(),
        src: [Imm(u32::MAX.into())][..].into(),
        position,
    };
    for block in &mut kernel.blocks {
        let mut together = false;
        for instruction in std::mem::take(&mut block.instructions) {
            if matches!(instruction.op, Op::Matrix(_)) && !std::mem::replace(&mut together, true) {
                block.instructions.push(meeting(instruction.position));
            }
            if Wait::of(instruction.op).is_some() {
                together = instruction == meeting(instruction.position);
            }
            block.instructions.push(instruction);
        }
    }
}

/// Keeps fragments in whole words, in a kernel that has products.
pub fn join_phis(kernel: &mut Body) {
    let multiplies =
        kernel.instructions().any(|it| matches!(it.op, Op::Matrix(MatrixOp::Multiply(_))));
    if multiplies && kernel.run_if(Pass::JoinPhis, halves::join_phis) {
        super::optimise(kernel);
    }
}

/// Expands the operations that the target does not keep, in a kernel from [`super::prepare`].
pub fn expand(kernel: &mut Body, style: Style, keeps: impl Fn(MatrixOp) -> bool) {
    if kernel.run_if(Pass::Matrix, |it| spell_all(it, style, keeps)) {
        super::optimise(kernel);
    }
}

fn spell_all(kernel: &mut Body, style: Style, keeps: impl Fn(MatrixOp) -> bool) -> bool {
    let mut changed = false;
    kernel.rewrite(|editor, instruction| match instruction.op {
        Op::Matrix(op) if !keeps(op) => {
            let results = spell(editor, style, op, &instruction.src);
            instruction.dst.iter().zip(results).for_each(|(&dst, it)| editor.assign(dst, it));
            changed = true;
        }
        _ => editor.keep(instruction),
    });
    changed
}

/// Emits `op` with no branch, and returns its results. Its reads wait for nobody, and the lanes
/// that they read depend on the lane's number alone.
fn spell(editor: &mut Editor<'_>, style: Style, op: MatrixOp, src: &[Operand]) -> Vec<Operand> {
    let lanes = &mut Lanes::new(editor, style);
    match op {
        MatrixOp::Multiply(product) => product::multiply(lanes, product, src),
        MatrixOp::Transpose => vec![transpose(lanes, src[0])],
        MatrixOp::Load(tiles) => {
            let load = |tile| {
                let (access, address) = word(lanes, tiles, tile, src[0]);
                let value = lanes.compute(Op::Memory(MemoryOp::Load(access)), &[address]);
                if tiles.transposed { transpose(lanes, value) } else { value }
            };
            (0..tiles.count.into()).map(load).collect()
        }
        MatrixOp::Store(tiles) => {
            for (tile, &value) in (0..).zip(&src[1..]) {
                let value = if tiles.transposed { transpose(lanes, value) } else { value };
                let (access, address) = word(lanes, tiles, tile, src[0]);
                lanes.editor.emit(Op::Memory(MemoryOp::Store(access)), &[], &[address, value]);
            }
            lanes.editor.emit(Op::Lanes(LaneOp::SyncConverged), &[], &[]);
            Vec::new()
        }
    }
}

/// A kernel of just `op`, whose first registers are the operands, and its results.
pub fn spell_alone(style: Style, op: MatrixOp) -> (Body, Vec<Operand>) {
    let mut kernel = Body { registers: op.signature().src.to_vec(), ..Body::default() };
    let src = Vec::from_iter((0..kernel.registers.len() as u32).map(|index| Reg(index).into()));
    let id = kernel.add_block(Block::new(Vec::new(), Terminator::Exit));
    let results = spell(&mut kernel.append_to(id), style, op, &src);
    (kernel, results)
}

/// Where the lane's two elements of a tile lie.
fn word(lanes: &mut Lanes, tiles: Tiles, tile: u64, row: Operand) -> (Access, Operand) {
    let (group, member) = (lanes.lane_bits(2, 3), lanes.lane_bits(0, 2));
    let holder = lanes.u32(Or, group, Imm(8 * tile));
    let (row, within) = (lanes.read(row, holder), lanes.u32(MulLo, member, Imm(4)));
    let access = Access::weak(Space::Shared, tiles.offset.into(), Width::B32, 1);
    (access, lanes.u32(Add, row, within))
}

fn transpose(lanes: &mut Lanes, tile: Operand) -> Operand {
    let (member, odd, pair) = (lanes.lane_bits(0, 2), lanes.lane_bits(2, 1), lanes.lane_bits(3, 2));
    let (rows, shift) = (lanes.u32(Shl, member, Imm(3)), lanes.u32(Shl, odd, Imm(4)));
    let first = lanes.u32(Or, rows, pair);
    let [low, high] = [0, 4].map(|row| {
        let holder = lanes.u32(Or, first, Imm(row));
        let word = lanes.read(tile, holder);
        lanes.u32(Shr, word, shift)
    });
    let (low, high) = (lanes.u32(And, low, Imm(0xffff)), lanes.u32(Shl, high, Imm(16)));
    lanes.u32(Or, low, high)
}
