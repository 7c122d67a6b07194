//! Packs the few threads that stay long in a loop, from all of a block's warps, into warps of their own.
//!
//! A warp runs a loop until its last lane leaves, and one lane costs as much as all. So when few
//! lanes have been left for some trips, they hand their values over to a queue and exit. Once the
//! block's warps have ended, a copy of the rest of the kernel, the tail, runs the queue's threads.
//!
//! ```text
//! kernel: x = ...; loop { x = f(x); if done(x) break; if few { HandOver(x, p); exit } }; *p = x
//! tail(x, p):      loop { x = f(x); if done(x) break }; *p = x
//! ```
//!
//! A thread must not be able to tell. So the tail has no warp operation and no memory of the block's,
//! and it does not both read and write global memory, which lock step would have kept in order.

use super::frame::Frame;
use super::{Analysis, analyse_lanes};
use crate::analysis::divergence::shape::Shape;
use crate::analysis::remainder_loops;
use crate::ir::Operand::{self, Imm};
use crate::ir::cfg::{self, Loops};
use crate::ir::{
    Block, BlockId, Body, CallOp, Consistency, ControlOp, Instruction, IntType, IntegerOp, LaneOp,
    LocalVariable, MemoryOp, Op, Phi, Reg, Relation, Space, Special, Terminator, Width,
};
use crate::passes::{self, Pass, ssa, structure};
use indexmap::IndexSet;
use rustc_hash::FxHashSet;

/// Lanes are few if they are no more than one in so many.
pub const FEW: u32 = 4;

/// Few lanes first run about as many instructions as it costs to hand them over.
const HAND_OVER_COST: usize = 32;
const MAX_TAIL_INSTRUCTIONS: usize = 400;
const MAX_VALUES: usize = 48;
/// A scattered access costs in proportion to the lanes that are on, so packing gains nothing there.
const INSTRUCTIONS_PER_ACCESS: usize = 8;

pub struct Tail {
    pub body: Body,
    pub analysis: Analysis,
    pub frame: Frame,
}

/// For an arranged kernel that never waits. Its analysis is out of date if this returns a tail.
pub fn hand_over(kernel: &mut Body, analysis: &Analysis) -> Option<Tail> {
    let (header, latch, size) = longest_uneven_loop(kernel, analysis)?;
    let (mut body, values) = tail(kernel, header, latch)?;
    passes::optimise(&mut body);
    structure::arrange(&mut body);
    let own = analyse_lanes(&body, analysis.lanes, false);
    let frame = Frame::new(&body, &own, LocalVariable { size: 0, align: 1 });
    // Cut off from its start, a loop of atomics may look like polling. A tail has no frame to wait in.
    if frame.points.len() > 1 {
        return None;
    }
    let trips = (HAND_OVER_COST / size).max(2) as u64;
    kernel.run(Pass::Stragglers, |it| leave(it, [header, latch], &values, analysis.lanes, trips));
    kernel.run(Pass::CloseLoops, ssa::close_loops);
    Some(Tail { body, analysis: own, frame })
}

/// The header, the latch and the size of an outermost loop that each lane leaves when its data says so.
fn longest_uneven_loop(kernel: &Body, analysis: &Analysis) -> Option<(BlockId, BlockId, usize)> {
    let predecessors = cfg::predecessors(kernel);
    let (loops, mut short) = (Loops::new(&predecessors), remainder_loops::conditions(kernel));
    // The lanes of a counter reach its limit within a trip of each other.
    let is_data =
        |it: &Operand| it.reg().and_then(|it| analysis.fact_of(it)) == Some(&Shape::Varying);
    let counted = kernel.instructions().filter(|it| !it.src.iter().any(is_data));
    short.extend(counted.flat_map(|it| &it.dst).map(|&reg| Operand::from(reg)));

    let headers = kernel.ids().filter(|&id| loops.around(id).eq([id]));
    let candidates = headers.filter_map(|header| {
        let latch = *predecessors[header.index()].iter().max()?;
        let blocks = || (header.0..=latch.0).map(|id| (BlockId(id), &kernel.blocks[id as usize]));
        let is_uneven = blocks().any(|(id, block)| {
            analysis.diverges(block)
                && block.condition().is_some_and(|it| !short.contains(&it))
                && block.terminator.successors().iter().any(|&next| loops.leaves(id, next))
                && loops.innermost(id) == Some(header)
        });
        let instructions = || blocks().flat_map(|it| &it.1.instructions);
        let accesses = instructions().filter(|it| !it.op.is_repeatable()).count();
        let size = instructions().count().max(1);
        let jumps = kernel.blocks[latch.index()].terminator == Terminator::Jump(header);
        (is_uneven && jumps && accesses * INSTRUCTIONS_PER_ACCESS <= size)
            .then_some((header, latch, size))
    });
    candidates.max_by_key(|it| it.2)
}

/// Whether every thread of a block gets the same from the same operands.
fn is_steady(op: Op) -> bool {
    op.is_repeatable()
        && !matches!(op, Op::SpaceBase(_) | Op::Memory(MemoryOp::IsSpace(_)))
        && !matches!(op, Op::Control(ControlOp::Special(Special::LaneId | Special::WarpId)))
}

fn can_run_elsewhere(body: &Body) -> bool {
    let mut kinds = FxHashSet::default();
    let suits = |op| match op {
        Op::Memory(kind @ (MemoryOp::Load(it) | MemoryOp::Store(it)))
            if it.space == Space::Global =>
        {
            kinds.extend(
                (it.consistency != Consistency::ReadOnly).then(|| std::mem::discriminant(&kind)),
            );
            !it.consistency.is_strong()
        }
        Op::Memory(kind @ MemoryOp::Atomic(it)) => {
            kinds.insert(std::mem::discriminant(&kind));
            it.space == Space::Global
        }
        op => is_steady(op),
    };
    body.instructions().map(|it| it.op).all(suits)
        && kinds.len() <= 1
        && body.instructions().count() <= MAX_TAIL_INSTRUCTIONS
        && body.blocks.iter().all(|block| block.terminator != Terminator::Trap)
}

/// The kernel from the top of the loop on, and the values at the latch that it takes as parameters.
fn tail(kernel: &Body, header: BlockId, latch: BlockId) -> Option<(Body, Vec<Reg>)> {
    let mut body = Body { callees: Vec::new(), ..kernel.clone() };
    body.blocks[0] = Block::new(Vec::new(), Terminator::Jump(header));
    body.sort();
    if !can_run_elsewhere(&body) {
        return None;
    }

    // What the whole block has in common is computed again, so that it stays a scalar.
    let mut known = FxHashSet::from_iter(body.blocks.iter().flat_map(Block::definitions));
    let (mut steady, mut again) = (FxHashSet::default(), Vec::new());
    for it in kernel.blocks[..header.index()].iter().flat_map(|block| &block.instructions) {
        if is_steady(it.op)
            && it.src.iter().filter_map(|it| it.reg()).all(|it| steady.contains(&it))
        {
            steady.extend(it.dst.iter().copied());
            again.push(it.clone());
        }
    }
    known.extend(steady);
    let used = body.blocks.iter_mut().flat_map(Block::operands_mut).filter_map(|it| it.reg());
    let outer = IndexSet::<Reg>::from_iter(used.filter(|reg| !known.contains(reg)));

    // Each of these pairs a register of the tail with one of the kernel.
    let mut pairs = Vec::from_iter(outer.into_iter().map(|reg| (reg, reg)));
    for (index, phi) in kernel.blocks[header.index()].phis.iter().enumerate() {
        let next = phi.from(latch);
        let first = next.reg().map(|next| (body.new_register(kernel.width(next)), next));
        pairs.extend(first);
        let incoming = &mut body.blocks[1].phis[index].incoming;
        incoming.retain(|(from, _)| from.0 != 0);
        incoming.push((BlockId(0), first.map_or(next, |it| it.0.into())));
    }
    pairs.sort_by_key(|it| kernel.width(it.1) != Width::B64);
    if pairs.len() > MAX_VALUES {
        return None;
    }

    body.parameters = pairs.iter().map(|it| queued_width(kernel.width(it.1))).collect();
    body.blocks[0].instructions = again;
    let mut editor = body.append_to(BlockId(0));
    for (index, &(own, theirs)) in (0..).zip(&pairs) {
        let (width, is_uniform) = (queued_width(kernel.width(theirs)), false);
        let value = editor.value(Op::Call(CallOp::Parameter { index, width, is_uniform }), &[]);
        let value = match kernel.width(theirs) {
            Width::Pred => editor.u32(IntegerOp::Compare(Relation::Ne), value, Imm(0)),
            narrow if narrow != width => editor.resize(value, IntType::U32, narrow),
            _ => value,
        };
        editor.assign(own, value);
    }
    Some((body, pairs.into_iter().map(|it| it.1).collect()))
}

fn queued_width(width: Width) -> Width {
    if width == Width::B64 { width } else { Width::B32 }
}

/// Has the lanes hand `values` over, once they have been few for so many `trips`.
fn leave(kernel: &mut Body, [header, latch]: [BlockId; 2], values: &[Reg], lanes: u32, trips: u64) {
    let mut order = Vec::from_iter(kernel.ids());
    let before = kernel.new_register(Width::B32);
    let mut editor = kernel.append_to(latch);
    let active = editor.value(Op::Lanes(LaneOp::ActiveMask), &[]);
    let count = editor.value(Op::Integer(IntegerOp::Popc, IntType::U32), &[active]);
    let are_few = editor.u32(IntegerOp::Compare(Relation::Le), count, Imm((lanes / FEW).into()));
    let step = editor.select(Width::B32, are_few, Imm(1), Imm(0));
    let after = editor.u32(IntegerOp::Add, before.into(), step);
    let condition = editor.u32(IntegerOp::Compare(Relation::Eq), after, Imm(trips));

    let if_false = kernel.split_block(latch, kernel.blocks[latch.index()].instructions.len());
    let if_true = kernel.add_block(Block::new(Vec::new(), Terminator::Exit));
    kernel.blocks[latch.index()].terminator = Terminator::Branch { condition, if_true, if_false };
    let start = |&from: &BlockId| (from, if from == if_false { after } else { Imm(0) });
    let incoming = cfg::predecessors(kernel)[header.index()].iter().map(start).collect();
    kernel.blocks[header.index()].phis.push(Phi { dst: before, incoming });

    let widths = Vec::from_iter(values.iter().map(|&reg| kernel.width(reg)));
    let mut editor = kernel.append_to(if_true);
    let queued = values.iter().zip(&widths).map(|(&reg, &width)| match width {
        Width::B32 | Width::B64 => reg.into(),
        Width::Pred => editor.select(Width::B32, reg.into(), Imm(1), Imm(0)),
        _ => editor.resize(reg.into(), IntType::unsigned(width), Width::B32),
    });
    let queued = Vec::from_iter(queued);
    let wide = widths.iter().filter(|&&width| width == Width::B64).count() as u8;
    let op = Op::Call(CallOp::HandOver { wide, narrow: widths.len() as u8 - wide });
    editor.keep(Instruction::effect(op, &queued));
    order.splice(latch.index() + 1..latch.index() + 1, [if_false, if_true]);
    kernel.reorder(&order);
}
