//! Rebuilds a kernel as a loop in which each lane runs from one wait to the next.
//!
//! At the top of the loop all lanes have reconverged, so [`super::scheduler`] can let them trade
//! values from different places in the code, and a lane that waits for a lock holds up no other.
//! Each wait becomes a request and a jump to the bottom, and its block a point at which to resume:
//!
//! ```text
//!                              loop {
//! a();                             state, received = schedule(request);
//! y = read(x, lane);     =>        if (state == Nothing) switch (point) {
//! b(y);                                0: a(); request = (Members, x, lane); point = 1;
//!                                      1: b(received); request = Exit;
//!                                  }
//!                                  reconverge;
//!                              }
//! ```

mod requests;
mod slots;
mod spill;

pub use requests::State;

use crate::analysis::liveness::{Liveness, Reader};
use crate::analysis::waiting::Wait;
use crate::ir::Operand::{self, Imm};
use crate::ir::{
    Block, BlockId, Body, IntegerOp, Op, Reg, Relation, SchedulingOp, Terminator, Width, cfg,
};
use crate::passes::{self, Pass, reducible, ssa};
use requests::Lane;
use slots::Slots;

/// Takes a kernel from `passes::structure::arrange`. Lanes go back to the scheduler at each wait
/// that `yields`.
pub fn rebuild(kernel: &mut Body, yields: impl Fn(Wait) -> bool, spill_threshold: usize) {
    if let Some(slots) = kernel.run(Pass::YieldLoop, |it| build_loop(it, yields, spill_threshold)) {
        kernel.run(Pass::Spill, |it| spill::spill(it, &slots.all, &slots.of));
    }
    kernel.run(Pass::Reducible, reducible::make_reducible);
    kernel.run(Pass::Ssa, ssa::construct);
    passes::optimise(kernel);
}

/// Returns the slots that are left to be spilled, if there are too many for registers.
fn build_loop(kernel: &mut Body, yields: impl Fn(Wait) -> bool, threshold: usize) -> Option<Slots> {
    let is_wait = |id: &BlockId| Wait::at_start_of(&kernel.blocks[id.index()]).is_some_and(&yields);
    let waits = Vec::from_iter(kernel.ids().filter(is_wait));
    let liveness = Liveness::new(kernel, &waits, Reader::Scheduler);
    // What the first block computes stays outside the loop, and needs no saving.
    let mut saved = liveness.live_into(&waits, |reg| liveness.home(reg) != BlockId(0));

    replace_phis(kernel);
    let mut word = || kernel.new_register(Width::B32);
    let lane =
        Lane { point: word(), request: [(); 4].map(|()| word()), received: word(), votes: word() };
    let requests = Vec::from_iter(waits.iter().map(|&id| requests::split_wait(kernel, id, &lane)));
    let start = kernel.split_block(BlockId(0), kernel.blocks[0].instructions.len());
    let mut slots = Slots::assign(kernel, &saved);
    let mut in_memory = None;
    if slots.all.len().pow(2) * waits.len() > threshold {
        in_memory = Some(std::mem::take(&mut slots).throughout(kernel, &liveness));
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
    kernel.append_to(bottom).emit(Op::Scheduling(SchedulingOp::Reconverge), &[], &[]);
    for id in exits {
        kernel.blocks[id.index()].terminator = Terminator::Jump(exit);
    }
    slots.save(kernel, exit, &[]);
    for (reg, value) in
        lane.request.into_iter().zip([State::Exit.operand(), Imm(0), Imm(0), Imm(0)])
    {
        kernel.append_to(exit).assign(reg, value);
    }

    let mut points = vec![start];
    for ((&id, request), saved) in waits.iter().zip(requests).zip(&saved) {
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

    let state = lane.request[0];
    let request = lane.request.map(Operand::Reg);
    let leaves = kernel.new_register(Width::Pred);
    let schedule = Op::Scheduling(SchedulingOp::Schedule);
    kernel.append_to(top).emit(schedule, &[state, lane.received, lane.votes, leaves], &request);
    let resume = choose(kernel, lane.point, 0, &points);
    let stay = branch(kernel, Relation::Eq, state, State::Nothing.operand(), [resume, bottom]);
    kernel.blocks[top.index()].terminator =
        Terminator::Branch { condition: leaves.into(), if_true: end, if_false: stay };
    in_memory
}

fn replace_phis(kernel: &mut Body) {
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

/// A search for the block whose number, counted from `first`, is in `point`.
fn choose(kernel: &mut Body, point: Reg, first: usize, targets: &[BlockId]) -> BlockId {
    if let [only] = targets {
        return *only;
    }
    let (low, high) = targets.split_at(targets.len() / 2);
    let middle = first + low.len();
    let sides = [choose(kernel, point, first, low), choose(kernel, point, middle, high)];
    branch(kernel, Relation::Lt, point, Imm(middle as u64), sides)
}

fn branch(
    kernel: &mut Body,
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
