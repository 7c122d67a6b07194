//! Keeps a strided loop's index in its shape after the remainder of an unrolled loop.
//!
//! nvcc splits `for (i = lane; i < n; i += 32)` into an unrolled loop and one for the odd trips.
//! Lanes may leave the first of them apart, so in the second `i` could be anything, and each access
//! would be a gather. In fact nearly every warp has made the same trips in all lanes, and the rest
//! have two kinds of lanes. So the second loop runs once for each kind:
//!
//! ```text
//! i = phi(start, next)            i = phi(start, next)
//! loop on i                =>     repeat: j = start + (i - start, as one lane has it)
//!                                         if j == i: loop on j, and leave
//! ```

use super::{Analysis, shape_of, weak_access};
use crate::analysis::divergence::shape::{Affine, LANES, Shape, leader};
use crate::ir::IntegerOp::{Add, And, Bfind, Compare, Sub};
use crate::ir::Operand::{self, Imm};
use crate::ir::cfg::{self, Dominators, Loops};
use crate::ir::{
    Block, BlockId, Body, ConvertOp, Editor, Instruction, IntType, LaneOp, Op, Phi, Reg, Relation,
    Terminator, Width,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// How many blocks may lie between the two loops.
const MAX_APPROACH: usize = 8;

/// A loop and what leads up to it.
struct Region {
    /// The first dominates the others.
    blocks: Vec<BlockId>,
    exit: BlockId,
    /// Each index, and its value before both loops.
    indices: Vec<(Reg, Operand)>,
}

struct Finder<'a> {
    kernel: &'a Body,
    analysis: &'a Analysis,
    dominators: Dominators,
    loops: Loops,
    homes: Vec<BlockId>,
}

/// Leaves SSA form and the order of the blocks to be rebuilt.
pub fn regroup(kernel: &mut Body, analysis: &Analysis) -> bool {
    let predecessors = cfg::predecessors(kernel);
    let mut homes = vec![BlockId(0); kernel.registers.len()];
    for (id, block) in kernel.ids().zip(&kernel.blocks) {
        block.definitions().for_each(|reg| homes[reg.index()] = id);
    }
    let (dominators, loops) = (Dominators::new(&predecessors), Loops::new(&predecessors));
    let finder = Finder { kernel, analysis, dominators, loops, homes };
    let mut regions: Vec<Region> = Vec::new();
    for id in kernel.ids().filter(|id| analysis.flow[id.index()].mixes) {
        if regions.last().is_none_or(|it| it.blocks.last() < Some(&id)) {
            regions.extend(finder.region_after(id));
        }
    }
    regions.iter().for_each(|region| repeat(kernel, region));
    !regions.is_empty()
}

impl Finder<'_> {
    /// The shape that a value would have if all lanes had left its loop together.
    fn in_step(&self, value: Operand) -> Option<&Affine> {
        shape_of(self.analysis, value)?.affine().or_else(|| {
            let phis = &self.kernel.blocks[self.homes[value.reg()?.index()].index()].phis;
            let [(_, inner)] = phis.iter().find(|it| value == it.dst.into())?.incoming[..] else {
                return None;
            };
            shape_of(self.analysis, inner)?.affine()
        })
    }

    fn start_of(&self, phi: &Phi, at: BlockId) -> Option<Operand> {
        let [(_, a), (_, b)] = phi.incoming[..] else { return None };
        let is_earlier = |it: &Operand| {
            it.reg().is_some_and(|reg| self.dominators.dominates(self.homes[reg.index()], at))
        };
        let (start, next) = if is_earlier(&a) { (a, b) } else { (b, a) };
        let (first, later) = (shape_of(self.analysis, start)?.affine()?, self.in_step(next)?);
        let span = (0..LANES).map(|it| first.distance(leader(it, first.parts), it).unsigned_abs());
        let span = span.max()?;
        // With a shorter step each lane has its own count of trips. A step of 0 is an unknown one.
        let step = first.width.sign_extend(later.offsets[0].wrapping_sub(first.offsets[0]));
        let is_strided = span > 0 && (step == 0 || step.unsigned_abs() > span);
        let is_lost = self.analysis.fact_of(phi.dst) == Some(&Shape::Varying);
        let has_looped = self.loops.around(self.homes[next.reg()?.index()]).count()
            > self.loops.around(at).count()
            || shape_of(self.analysis, next) == Some(&Shape::Varying);
        let suits =
            is_lost && has_looped && is_strided && is_earlier(&start) && first.width.bits() >= 32;
        first.meet(later, 1).filter(|_| suits).map(|_| start)
    }

    fn region_after(&self, join: BlockId) -> Option<Region> {
        let block = |id: BlockId| &self.kernel.blocks[id.index()];
        let starts =
            block(join).phis.iter().filter_map(|it| Some((it.dst, self.start_of(it, join)?)));
        let indices: Vec<_> = starts.collect();
        let onward = |from: BlockId| (from.0..self.kernel.blocks.len() as u32).map(BlockId);
        let mut approach = onward(join).skip(1).take(MAX_APPROACH).filter(|_| !indices.is_empty());
        let header = approach.find(|&id| self.loops.innermost(id) == Some(id))?;
        if !self.loops.around(header).skip(1).eq(self.loops.around(join)) {
            return None;
        }
        let last =
            onward(header).take_while(|&id| self.loops.around(id).any(|it| it == header)).last()?;
        let below = |top| {
            (join.0..=last.0).map(BlockId).filter(move |&id| self.dominators.dominates(top, id))
        };
        let instructions = || below(join).flat_map(|id| &block(id).instructions);
        let mut derived = FxHashSet::from_iter(indices.iter().map(|it| Operand::Reg(it.0)));
        let mut addresses = false;
        for id in below(join) {
            let phis = block(id)
                .phis
                .iter()
                .filter(|it| it.incoming.iter().any(|it| derived.contains(&it.1)));
            derived.extend(Vec::from_iter(phis.map(|it| Operand::Reg(it.dst))));
            for it in &block(id).instructions {
                addresses |=
                    id >= header && weak_access(it).is_some() && derived.contains(&it.src[0]);
                if it.op.is_arithmetic() && it.src.iter().any(|it| derived.contains(it)) {
                    derived.extend(it.dst.iter().map(|&it| Operand::Reg(it)));
                }
            }
        }
        if !addresses || !self.dominators.dominates(join, header) || !instructions().all(is_private)
        {
            return None;
        }
        // A warp that skips the loop should not pay for the test.
        let is_index = |operand: Operand| indices.iter().any(|it| operand == it.0.into());
        let mut top = self.dominators.parent(header);
        for id in below(join).filter(|&id| block(id).operands().any(is_index)) {
            while !self.dominators.dominates(top, id) {
                top = self.dominators.parent(top);
            }
        }
        let blocks = Vec::from_iter(below(top));
        let targets = blocks.iter().flat_map(|&id| block(id).terminator.successors());
        let exits = Vec::from_iter(targets.filter(|it| blocks.binary_search(it).is_err()));
        let exit = *exits.first()?;
        exits.iter().all(|&it| it == exit).then_some(Region { blocks, exit, indices })
    }
}

/// Whether it does the same whichever other lanes run with it.
fn is_private(it: &Instruction) -> bool {
    it.op.is_repeatable() || weak_access(it).is_some()
}

fn in_one_lane(editor: &mut Editor<'_>, value: Operand, width: Width) -> Operand {
    let active = editor.value(Op::Lanes(LaneOp::ActiveMask), &[]);
    let lane = editor.value(Op::Integer(Bfind { shift_amount: false }, IntType::U32), &[active]);
    let (part, read) = (Width::B32, Op::Lanes(LaneOp::ReadConverged));
    if width == part {
        return editor.value(read, &[value, lane]);
    }
    let halves = editor.results(Op::Convert(ConvertOp::Unpack { part, count: 2 }), &[value]);
    let halves = [0, 1].map(|it| editor.value(read, &[halves[it].into(), lane]));
    editor.value(Op::Convert(ConvertOp::Pack { part, count: 2 }), &halves)
}

fn repeat(kernel: &mut Body, region: &Region) {
    let (top, exit) = (region.blocks[0], region.exit);
    let blocks = [&[kernel.split_block(top, 0)], &region.blocks[1..]].concat();
    let [header, latch] =
        [(); 2].map(|_| kernel.add_block(Block::new(Vec::new(), Terminator::Exit)));
    let (mut condition, mut renamed) = (None, FxHashMap::default());
    for &(index, start) in &region.indices {
        let (ty, editor) = (IntType::unsigned(kernel.width(index)), &mut kernel.append_to(header));
        let travelled = editor.integer(Sub, ty, index.into(), start);
        let common = in_one_lane(editor, travelled, ty.width);
        renamed.insert(Operand::Reg(index), editor.integer(Add, ty, start, common));
        let agrees = editor.integer(Compare(Relation::Eq), ty, travelled, common);
        let both = |all| editor.integer(And, IntType::unsigned(Width::Pred), all, agrees);
        condition = Some(condition.map_or(agrees, both));
    }
    let condition = condition.expect("a region has an index");
    let branch = |if_true, if_false| Terminator::Branch { condition, if_true, if_false };
    kernel.blocks[top.index()].terminator = Terminator::Jump(header);
    kernel.blocks[header.index()].terminator = branch(blocks[0], latch);
    kernel.blocks[latch.index()].terminator = branch(exit, header);
    for id in &blocks {
        let block = &mut kernel.blocks[id.index()];
        block.operands_mut().for_each(|it| *it = renamed.get(it).copied().unwrap_or(*it));
        block.retarget(|target| if target == exit { latch } else { target });
    }
    let mut phis = std::mem::take(&mut kernel.blocks[exit.index()].phis);
    for phi in &mut phis {
        let inner = phi.incoming.extract_if(.., |(from, _)| blocks.contains(from));
        let incoming = inner.chain([(header, Imm(0))]).collect();
        let dst = kernel.new_register(kernel.width(phi.dst));
        kernel.blocks[latch.index()].phis.push(Phi { dst, incoming });
        phi.incoming.push((latch, dst.into()));
    }
    kernel.blocks[exit.index()].phis = phis;
}
