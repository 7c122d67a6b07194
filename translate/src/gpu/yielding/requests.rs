//! What a lane asks of the scheduler at a wait, and what it makes of the answer.

use crate::analysis::waiting::{Offer, Request};
use crate::ir::Operand::{self, Imm};
use crate::ir::{BarrierKind, Block, BlockId, Body, IntegerOp, Reg, Relation, Terminator, Width};

/// What a lane waits for.
#[derive(Clone, Copy)]
pub enum State {
    Nothing,
    /// The other lanes to run.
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

impl State {
    pub fn operand(self) -> Operand {
        Imm(self as u64)
    }
}

/// The registers through which a lane talks to the scheduler.
pub struct Lane {
    /// Where it resumes.
    pub point: Reg,
    /// Its [`State`], `offer`, `selector` and `group`.
    pub request: [Reg; 4],
    pub received: Reg,
    pub votes: Reg,
}

/// Replaces the block's first instruction with code that takes its results from the scheduler, and
/// returns a block that makes the request.
pub fn split_wait(kernel: &mut Body, id: BlockId, lane: &Lane) -> Block {
    let mut rest = std::mem::take(&mut kernel.blocks[id.index()].instructions);
    let instruction = rest.remove(0);
    let asked = Request::of(&instruction).expect("it may wait");
    let editor = &mut kernel.append_to(id);
    let mut vote = |predicate| editor.select(Width::B32, predicate, Imm(1), Imm(0));
    let request = match asked {
        Request::Members { members, offer } => {
            let [offer, selector] = match offer {
                Offer::Value { value, lane } => [value, lane],
                Offer::Vote(predicate) => [vote(predicate), Imm(0)],
                Offer::Nothing => [Imm(0); 2],
            };
            [State::Members.operand(), offer, selector, members]
        }
        Request::Barrier { kind, number, threads, vote: predicate } => {
            let state = if kind == BarrierKind::Arrive { State::Arrive } else { State::Barrier };
            [state.operand(), predicate.map_or(Imm(0), vote), number, threads]
        }
        Request::Yield => [State::Yield.operand(), Imm(0), Imm(0), Imm(0)],
    };
    lane.request.into_iter().zip(request).for_each(|(reg, value)| editor.assign(reg, value));
    let request = std::mem::take(&mut kernel.blocks[id.index()].instructions);

    let editor = &mut kernel.append_to(id);
    let votes = lane.votes.into();
    let result = match asked {
        Request::Members { offer: Offer::Value { .. }, .. } => lane.received.into(),
        Request::Barrier { kind, .. } => {
            let yes = editor.u32(IntegerOp::And, votes, Imm(0xffff));
            match kind {
                BarrierKind::All => editor.u32(IntegerOp::Compare(Relation::Eq), yes, votes),
                BarrierKind::Any => editor.u32(IntegerOp::Compare(Relation::Ne), yes, Imm(0)),
                _ => yes,
            }
        }
        _ => votes,
    };
    instruction.dst.into_iter().for_each(|reg| editor.assign(reg, result));
    kernel.blocks[id.index()].instructions.extend(rest);
    Block::new(request, Terminator::Exit)
}
