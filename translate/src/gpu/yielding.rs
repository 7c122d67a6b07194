//! Rebuilds a kernel as a loop in which each lane runs from one pause to the next.
//!
//! At the top of the loop all lanes are together, so [`super::scheduler`] can let them trade
//! values from different places in the code, and a lane that waits for a lock holds up no other.

use super::stowing;
use crate::passes::{self, reducible};
use crate::ssa::{Block, Kernel, cfg, construct};
use anywarp_ptx::ir::Operand::{self, Imm};
use anywarp_ptx::ir::{
    BarrierKind, BlockId, ControlOp, Instruction, IntegerOp, Op, Reg, Relation, Terminator, WarpOp,
    Width,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// Stands for the scheduler, as no real call is left. All but the last result have 32 bits:
/// `(wait, received, votes, leaves) = SCHEDULE(wait, offer, selector, group)`.
pub const SCHEDULE: Op = Op::Call(0);

/// Ends a round. It keeps LLVM from sending some lanes back to the top ahead of the others.
const JOIN: Op = Op::Warp(WarpOp::Sync);

/// What a lane waits for.
#[derive(Clone, Copy)]
pub enum Wait {
    Nothing,
    /// The other lanes' turn.
    Yield,
    /// The lanes in `group`. It then receives the `offer` of lane `selector`, and as `votes` the
    /// lanes whose offer is not 0.
    Members,
    /// Barrier number `selector`, for `group` threads. Its `votes` count the offers that are not 0
    /// in their low half, and the others in their high half.
    Barrier,
    /// As `Barrier`, but it goes on once it has been counted.
    Arrive,
    /// It has been counted at a barrier.
    Counted,
    Exit,
    /// It has exited, and stays in the loop until its block has.
    Gone,
}

impl Wait {
    fn operand(self) -> Operand {
        Imm(self as u64)
    }
}

/// The registers through which a lane talks to the scheduler.
struct Lane {
    point: Reg,
    request: [Reg; 4],
    received: Reg,
    votes: Reg,
}

/// Takes a kernel from `passes::structure::arrange`. Lanes pause at the instructions that `pause`.
/// Values wait in memory if pauses times the square of slots, which compile time follows, is over `budget`.
pub fn rebuild(kernel: &mut Kernel, pause: fn(&Instruction) -> bool, budget: usize) {
    replace_phis(kernel);
    let pauses: Vec<BlockId> = kernel
        .ids()
        .filter(|id| kernel.blocks[id.index()].instructions.first().is_some_and(pause))
        .collect();
    let mut word = || kernel.new_register(Width::B32);
    let lane =
        Lane { point: word(), request: [(); 4].map(|()| word()), received: word(), votes: word() };
    let requests: Vec<Block> = pauses.iter().map(|&id| split_pause(kernel, id, &lane)).collect();

    // What the first block computes stays outside the loop, and needs no saving.
    let start = kernel.split_block(BlockId(0), kernel.blocks[0].instructions.len());
    let live = live_registers(kernel, &pauses, &requests, &lane);
    let mut saved = Vec::from_iter(pauses.iter().map(|id| sorted(&live[id.index()])));
    let mut slots = Slots::assign(kernel, &saved);
    let mut in_memory = None;
    if slots.all.len().pow(2) * pauses.len() > budget {
        in_memory = Some(std::mem::take(&mut slots).throughout(kernel, live));
        saved.fill(Vec::new());
    }
    let predecessors = cfg::predecessors(kernel);
    let exits: Vec<BlockId> = kernel
        .ids()
        .filter(|id| kernel.blocks[id.index()].terminator == Terminator::Exit)
        .collect();

    let mut new_block = |terminator| kernel.add_block(Block::new(Vec::new(), terminator));
    let (top, end) = (new_block(Terminator::Exit), new_block(Terminator::Exit));
    let bottom = new_block(Terminator::Jump(top));
    let exit = new_block(Terminator::Jump(bottom));
    kernel.blocks[0].terminator = Terminator::Jump(top);
    kernel.append_to(bottom).emit(JOIN, &[], &[Imm(0)]);
    for id in exits {
        kernel.blocks[id.index()].terminator = Terminator::Jump(exit);
    }
    slots.save(kernel, exit, &[]);
    for (reg, value) in lane.request.into_iter().zip([Wait::Exit.operand(), Imm(0), Imm(0), Imm(0)])
    {
        kernel.append_to(exit).assign(reg, value);
    }

    let mut points = vec![start];
    for ((&id, request), saved) in pauses.iter().zip(requests).zip(&saved) {
        let park = kernel.add_block(Block { terminator: Terminator::Jump(bottom), ..request });
        kernel.append_to(park).assign(lane.point, Imm(points.len() as u64));
        slots.save(kernel, park, saved);
        for from in &predecessors[id.index()] {
            kernel.blocks[from.index()].retarget(|old| if old == id { park } else { old });
        }
        let resume = kernel.add_block(Block::new(Vec::new(), Terminator::Jump(id)));
        for reg in saved {
            kernel.append_to(resume).assign(*reg, slots.of[reg].into());
        }
        points.push(resume);
    }

    let wait = lane.request[0];
    let request = lane.request.map(Operand::Reg);
    let leaves = kernel.new_register(Width::Pred);
    kernel.append_to(top).emit(SCHEDULE, &[wait, lane.received, lane.votes, leaves], &request);
    let resume = choose(kernel, lane.point, 0, &points);
    let stay = branch(kernel, Relation::Eq, wait, Wait::Nothing.operand(), [resume, bottom]);
    kernel.blocks[top.index()].terminator =
        Terminator::Branch { condition: leaves.into(), if_true: end, if_false: stay };

    if let Some(slots) = in_memory {
        stowing::stow(kernel, &slots.all, &slots.of);
    }
    reducible::make_reducible(kernel);
    construct::construct(kernel);
    passes::optimise(kernel);
}

fn replace_phis(kernel: &mut Kernel) {
    for id in kernel.ids() {
        let rest = std::mem::take(&mut kernel.blocks[id.index()].instructions);
        let mut copies = Vec::new();
        for phi in std::mem::take(&mut kernel.blocks[id.index()].phis) {
            let carrier = kernel.new_register(kernel.width(phi.dst));
            kernel.append_to(id).assign(phi.dst, carrier.into());
            copies.extend(phi.incoming.into_iter().map(|(from, value)| (from, carrier, value)));
        }
        kernel.blocks[id.index()].instructions.extend(rest);
        for (from, carrier, value) in copies {
            kernel.append_to(from).assign(carrier, value);
        }
    }
}

/// Replaces the block's first instruction with code that takes its results from the scheduler, and
/// returns a block that makes the request.
fn split_pause(kernel: &mut Kernel, id: BlockId, lane: &Lane) -> Block {
    let mut rest = std::mem::take(&mut kernel.blocks[id.index()].instructions);
    let Instruction { op, dst, src, .. } = rest.remove(0);
    let editor = &mut kernel.append_to(id);
    let mut vote = |predicate| editor.select(Width::B32, predicate, Imm(1), Imm(0));
    let request = match op {
        Op::Warp(WarpOp::Shuffle(_)) => [Wait::Members.operand(), src[0], src[1], src[3]],
        Op::Warp(WarpOp::Vote(_)) => [Wait::Members.operand(), vote(src[0]), Imm(0), src[1]],
        Op::Warp(_) => [Wait::Members.operand(), Imm(0), Imm(0), src[0]],
        Op::Control(ControlOp::Barrier(kind)) => {
            let wait = if kind == BarrierKind::Arrive { Wait::Arrive } else { Wait::Barrier };
            [
                wait.operand(),
                src.get(2).map_or(Imm(0), |&predicate| vote(predicate)),
                src[0],
                src[1],
            ]
        }
        _ => [Wait::Yield.operand(), Imm(0), Imm(0), Imm(0)],
    };
    lane.request.into_iter().zip(request).for_each(|(reg, value)| editor.assign(reg, value));
    let request = std::mem::take(&mut kernel.blocks[id.index()].instructions);

    let editor = &mut kernel.append_to(id);
    let votes = lane.votes.into();
    let results = match op {
        Op::Warp(WarpOp::Shuffle(_)) => vec![lane.received.into(), Imm(1)],
        Op::Control(ControlOp::Barrier(kind)) => {
            let yes = editor.u32(IntegerOp::And, votes, Imm(0xffff));
            vec![match kind {
                BarrierKind::All => editor.u32(IntegerOp::Compare(Relation::Eq), yes, votes),
                BarrierKind::Any => editor.u32(IntegerOp::Compare(Relation::Ne), yes, Imm(0)),
                _ => yes,
            }]
        }
        _ => vec![votes],
    };
    dst.into_iter().zip(results).for_each(|(reg, value)| editor.assign(reg, value));
    kernel.blocks[id.index()].instructions.extend(rest);
    Block::new(request, Terminator::Exit)
}

/// For each block, the registers that it or a later one needs, and that a pause would lose.
fn live_registers(
    kernel: &Kernel,
    pauses: &[BlockId],
    requests: &[Block],
    lane: &Lane,
) -> Vec<FxHashSet<Reg>> {
    let mut kept: FxHashSet<Reg> = kernel.blocks[0].definitions().collect();
    // The carrier of a phi is assigned in several places.
    kernel.blocks[1..].iter().flat_map(Block::definitions).for_each(|reg| _ = kept.remove(&reg));
    kept.extend([lane.received, lane.votes]);
    let requests: FxHashMap<BlockId, &Block> = pauses.iter().copied().zip(requests).collect();
    let back_through = |block: &Block, live: &mut FxHashSet<Reg>| {
        live.extend(block.condition().and_then(Operand::reg));
        for instruction in block.instructions.iter().rev() {
            instruction.dst.iter().for_each(|reg| _ = live.remove(reg));
            live.extend(instruction.src.iter().filter_map(|source| source.reg()));
        }
        live.retain(|reg| !kept.contains(reg));
    };
    let mut live_in = vec![FxHashSet::default(); kernel.blocks.len()];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for id in kernel.ids().rev() {
            let block = &kernel.blocks[id.index()];
            let mut live = FxHashSet::default();
            for next in block.terminator.successors() {
                let mut needed = live_in[next.index()].clone();
                requests.get(&next).inspect(|request| back_through(request, &mut needed));
                live.extend(needed);
            }
            back_through(block, &mut live);
            changed |= live.len() != live_in[id.index()].len();
            live_in[id.index()] = live;
        }
    }
    live_in
}

fn sorted(registers: &FxHashSet<Reg>) -> Vec<Reg> {
    let mut registers = Vec::from_iter(registers.iter().copied());
    registers.sort_unstable();
    registers
}

/// The registers that carry values round the loop. Values that are never saved together share one,
/// or each would occupy a hardware register for the whole kernel.
#[derive(Default)]
struct Slots {
    all: Vec<Reg>,
    of: FxHashMap<Reg, Reg>,
}

impl Slots {
    fn assign(kernel: &mut Kernel, saved: &[Vec<Reg>]) -> Self {
        let mut pauses_of = indexmap::IndexMap::<Reg, Vec<usize>>::new();
        for (pause, saved) in saved.iter().enumerate() {
            saved.iter().for_each(|&reg| pauses_of.entry(reg).or_default().push(pause));
        }
        let (mut slots, mut taken) = (Self::default(), FxHashSet::default());
        for (reg, pauses) in pauses_of {
            let width = kernel.width(reg);
            let free = slots.all.iter().copied().find(|&slot| {
                kernel.width(slot) == width
                    && pauses.iter().all(|&pause| !taken.contains(&(slot, pause)))
            });
            let slot = free.unwrap_or_else(|| kernel.new_register(width));
            slots.all.extend(free.is_none().then_some(slot));
            taken.extend(pauses.into_iter().map(|pause| (slot, pause)));
            slots.of.insert(reg, slot);
        }
        slots
    }

    /// Slots for the same registers, which hold each from its definition to its last use.
    fn throughout(self, kernel: &mut Kernel, live: Vec<FxHashSet<Reg>>) -> Self {
        let held = live.into_iter().zip(&kernel.blocks).map(|(mut held, block)| {
            held.extend(block.definitions());
            held.retain(|reg| self.of.contains_key(reg));
            sorted(&held)
        });
        let held: Vec<_> = held.collect();
        Self::assign(kernel, &held)
    }

    /// Clears the other slots, so that their old values are not kept alive.
    fn save(&self, kernel: &mut Kernel, block: BlockId, saved: &[Reg]) {
        let values: FxHashMap<Reg, Reg> = saved.iter().map(|reg| (self.of[reg], *reg)).collect();
        for slot in &self.all {
            kernel
                .append_to(block)
                .assign(*slot, values.get(slot).map_or(Imm(0), |&reg| reg.into()));
        }
    }
}

/// A search for the block whose number, counted from `first`, is in `point`.
fn choose(kernel: &mut Kernel, point: Reg, first: usize, targets: &[BlockId]) -> BlockId {
    if let [only] = targets {
        return *only;
    }
    let (low, high) = targets.split_at(targets.len() / 2);
    let middle = first + low.len();
    let sides = [choose(kernel, point, first, low), choose(kernel, point, middle, high)];
    branch(kernel, Relation::Lt, point, Imm(middle as u64), sides)
}

fn branch(
    kernel: &mut Kernel,
    relation: Relation,
    a: Reg,
    b: Operand,
    [if_true, if_false]: [BlockId; 2],
) -> BlockId {
    let id = kernel.add_block(Block::new(Vec::new(), Terminator::Exit));
    let condition = kernel.append_to(id).u32(IntegerOp::Compare(relation), a.into(), b);
    kernel.blocks[id.index()].terminator = Terminator::Branch { condition, if_true, if_false };
    id
}
