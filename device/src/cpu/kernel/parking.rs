//! Schedules a block whose lanes park: at locks, named barriers, or anything met while diverged.
//!
//! Lanes that park together form a group. Groups run in turn, and those that are ready at the same
//! point with the same scalars run as one again.

use super::{Fault, Running};
use anywarp_contract::cpu::{Block, LANES, Schedule, Wait, Warp};
use rustc_hash::FxHasher;
use std::hash::{Hash, Hasher};
use std::sync::atomic::Ordering;

const BARRIERS: usize = 16;

/// A block gives up its worker after this many passes in which some lanes yield.
const QUANTUM: u32 = 16;

#[derive(Default)]
pub struct Scheduler {
    warps: Vec<WarpState>,
    barriers: [Barrier; BARRIERS],
    has_yielded: bool,
    /// Emptied `Group::scalars`, so that parking does not allocate.
    spare: Vec<Vec<u64>>,
}

#[derive(Default)]
struct WarpState {
    alive: u32,
    groups: Vec<Group>,
    /// For each lane that `Wait::Members` released: who had arrived, and what they offered.
    trades: Vec<(u32, [u32; LANES])>,
}

struct Group {
    point: u32,
    lanes: u32,
    scalars: Vec<u64>,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Ready(Outcome),
    AwaitingMembers,
    /// At a barrier, which counts a warp only when all of its lanes are there.
    Gathering {
        barrier: usize,
        threads: u32,
        votes: u32,
        waits: bool,
    },
    AtBarrier(usize),
}

/// What a resuming group is told.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Nothing,
    Trade,
    Votes { yes: u32, no: u32 },
}

#[derive(Clone, Copy, Default)]
struct Barrier {
    warps: u32,
    /// The thread count that it waits for, or 0 for the whole block.
    threads: u32,
    yes: u32,
    no: u32,
}

fn each_lane(lanes: u32) -> impl Iterator<Item = usize> {
    (0..LANES).filter(move |lane| lanes >> lane & 1 != 0)
}

impl<'a> Running<'a> {
    fn frame(&self, warp: usize) -> *mut Warp {
        self.block.frames.wrapping_add(warp * self.kernel.frame_bytes).cast()
    }

    fn scalar_slots(
        &self,
        frame: *mut Warp,
        point: u32,
    ) -> impl Iterator<Item = *mut u64> + use<'a> {
        let offsets: &[u32] = match &self.kernel.schedule {
            Schedule::Parking { scalars, .. } => &scalars[point as usize],
            Schedule::Rounds => &[],
        };
        offsets.iter().map(move |&offset| frame.wrapping_byte_add(offset as usize).cast())
    }
}

pub(super) unsafe extern "C" fn park(
    block: *mut Block,
    frame: *mut Warp,
    point: u32,
    lanes: u32,
    wait: u32,
) {
    // SAFETY: every `Block` is the start of a `Running`.
    let running = unsafe { &mut *block.cast::<Running<'_>>() };
    let warp = running.block.warp as usize;
    let slots = running.scalar_slots(frame, point);
    // SAFETY: the code that owns the frame waits for this call.
    let frame = unsafe { &*frame };
    running.scheduler.has_yielded |= wait == Wait::Yield as u32;
    let state = match wait {
        _ if wait == Wait::Yield as u32 => State::Ready(Outcome::Nothing),
        _ if wait == Wait::Members as u32 => State::AwaitingMembers,
        _ => State::Gathering {
            barrier: frame.barrier as usize % BARRIERS,
            threads: frame.barrier_threads,
            votes: frame.votes & lanes,
            waits: wait == Wait::Barrier as u32,
        },
    };
    let mut scalars = running.scheduler.spare.pop().unwrap_or_default();
    // SAFETY: the slots lie in the frame.
    scalars.extend(slots.map(|slot| unsafe { *slot }));
    running.scheduler.warps[warp].groups.push(Group { point, lanes, scalars, state });
}

/// Why a block has stopped running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Ended,
    /// It has yielded so often that it may be waiting. This is a hash of its registers.
    Yielded(u64),
    /// It has trapped, or the launch is cancelled.
    Abandoned,
}

/// Runs a block until it stops.
///
/// # Safety
/// As for `CpuKernel::run`. `running` is a raw pointer because `park` reaches it during the calls.
pub(super) unsafe fn resume(running: *mut Running<'_>) -> Result<Stop, Fault> {
    // SAFETY: no kernel code is running. Each borrow below ends before the next call into it.
    let state = || unsafe { &mut *running };
    let entry = state().kernel.entry();
    let mut yields = 0;
    while yields < QUANTUM {
        let mut progress = false;
        for warp in 0..state().scheduler.warps.len() {
            // Groups that park during this turn wait for the next, so a spinning one starves nobody.
            for _ in 0..state().scheduler.warps[warp].groups.len() {
                let Some(lanes) = state().prepare_next(warp) else { break };
                // SAFETY: the frame now describes a point at which these lanes parked.
                unsafe { entry(running.cast()) };
                if state().block.trapped != 0 {
                    return Ok(Stop::Abandoned);
                }
                state().settle(warp, lanes);
                progress = true;
            }
        }
        let running = state();
        if running.scheduler.live_warps() == 0 {
            return Ok(Stop::Ended);
        }
        if running.launch.cancelled.load(Ordering::Relaxed) {
            return Ok(Stop::Abandoned);
        }
        if !progress && !running.forgive_absent_lanes() {
            return Err(Fault::Deadlock);
        }
        yields += u32::from(std::mem::take(&mut running.scheduler.has_yielded));
    }
    Ok(Stop::Yielded(state().hash_of_registers()))
}

impl Running<'_> {
    /// It stays the same while the block only polls, and sees nothing new.
    fn hash_of_registers(&self) -> u64 {
        let Schedule::Parking { register_bytes, .. } = self.kernel.schedule else { return 0 };
        let mut hasher = FxHasher::default();
        for (index, warp) in self.scheduler.warps.iter().enumerate() {
            // SAFETY: no kernel code is running, and a frame's bytes are all initialised.
            let frame = unsafe {
                std::slice::from_raw_parts(self.frame(index).cast(), register_bytes as usize)
            };
            hasher.write(&frame[size_of::<Warp>()..]);
            warp.groups.iter().for_each(|it| (it.point, it.lanes, &it.scalars).hash(&mut hasher));
        }
        hasher.finish()
    }

    /// Sets up the frame for the warp's oldest ready group, and returns its lanes.
    fn prepare_next(&mut self, warp: usize) -> Option<u32> {
        // SAFETY: no kernel code is running.
        let frame = unsafe { &mut *self.frame(warp) };
        let state = &mut self.scheduler.warps[warp];
        let index = state.groups.iter().position(|group| matches!(group.state, State::Ready(_)))?;
        let mut group = state.groups.remove(index);
        state.groups.retain(|other| {
            let joins = other.point == group.point
                && other.state == group.state
                && other.scalars == group.scalars;
            if joins {
                group.lanes |= other.lanes;
            }
            !joins
        });
        match group.state {
            State::Ready(Outcome::Votes { yes, no }) => {
                (frame.true_votes, frame.false_votes) = (yes, no)
            }
            State::Ready(Outcome::Trade) => {
                // Lanes released at different moments saw different offers, so they resume apart.
                let trade = state.trades[group.lanes.trailing_zeros() as usize];
                let later = each_lane(group.lanes)
                    .filter(|&lane| state.trades[lane] != trade)
                    .fold(0, |mask, lane| mask | 1 << lane);
                if later != 0 {
                    state.groups.push(Group {
                        lanes: later,
                        scalars: group.scalars.clone(),
                        ..group
                    });
                    group.lanes &= !later;
                }
                (frame.arrived, frame.received) = trade;
            }
            _ => {}
        }
        (frame.resume_point, frame.resume_lanes, frame.alive) =
            (group.point, group.lanes, state.alive);
        for (slot, value) in
            self.scalar_slots(self.frame(warp), group.point).zip(group.scalars.drain(..))
        {
            // SAFETY: the slot lies in the frame, past the `Warp`.
            unsafe { *slot = value };
        }
        if group.scalars.capacity() > 0 {
            self.scheduler.spare.push(group.scalars);
        }
        self.block.warp = warp as u32;
        Some(group.lanes)
    }

    /// After `lanes` have run: notes who exited, and wakes whoever can now go on.
    fn settle(&mut self, warp: usize, lanes: u32) {
        // SAFETY: no kernel code is running.
        let frame = unsafe { &*self.frame(warp) };
        let state = &mut self.scheduler.warps[warp];
        let exited = lanes & !state.lanes_where(|_| true);
        state.alive &= !exited;
        let awaiting = state.lanes_where(|state| state == State::AwaitingMembers);
        if awaiting != 0 {
            let complete = |lane: &usize| {
                let members = frame.members[*lane];
                each_lane(members & state.alive)
                    .all(|other| awaiting >> other & 1 != 0 && frame.members[other] == members)
            };
            let released =
                each_lane(awaiting).filter(complete).fold(0, |mask, lane| mask | 1 << lane);
            state.release_members(released, frame);
        }
        if state.alive == 0 {
            (0..BARRIERS).for_each(|barrier| self.scheduler.try_complete(barrier));
        } else if let Some(barrier) = state.gathering_barrier() {
            let gathered = state.lanes_where(
                |state| matches!(state, State::Gathering { barrier: b, .. } if b == barrier),
            );
            if gathered == state.alive {
                self.scheduler.arrive(warp, barrier);
            }
        }
    }

    /// When nothing can run, lets waiting lanes go on without the lanes of their warp that are
    /// stuck elsewhere. PTX leaves such programs undefined, but they tend to work on a GPU.
    fn forgive_absent_lanes(&mut self) -> bool {
        for warp in 0..self.scheduler.warps.len() {
            // SAFETY: no kernel code is running.
            let frame = unsafe { &*self.frame(warp) };
            let state = &mut self.scheduler.warps[warp];
            let awaiting = state.lanes_where(|state| state == State::AwaitingMembers);
            if awaiting != 0 {
                state.release_members(awaiting, frame);
                return true;
            }
        }
        false
    }
}

impl WarpState {
    fn lanes_where(&self, test: impl Fn(State) -> bool) -> u32 {
        self.groups
            .iter()
            .filter(|group| test(group.state))
            .fold(0, |lanes, group| lanes | group.lanes)
    }

    fn gathering_barrier(&self) -> Option<usize> {
        self.groups.iter().find_map(|group| match group.state {
            State::Gathering { barrier, .. } => Some(barrier),
            _ => None,
        })
    }

    fn release_members(&mut self, released: u32, frame: &Warp) {
        self.trades.resize(LANES, (0, [0; LANES]));
        for lane in each_lane(released) {
            self.trades[lane] = (released, frame.offered);
        }
        for index in 0..self.groups.len() {
            let group = &mut self.groups[index];
            let staying = group.lanes & !released;
            if staying == group.lanes {
                continue;
            }
            let rest = (staying != 0).then(|| Group {
                lanes: staying,
                scalars: group.scalars.clone(),
                ..*group
            });
            group.lanes &= released;
            group.state = State::Ready(Outcome::Trade);
            self.groups.extend(rest);
        }
    }
}

impl Scheduler {
    pub fn reset(&mut self, threads: u32) {
        self.has_yielded = false;
        self.barriers = Default::default();
        self.warps.resize_with((threads as usize).div_ceil(LANES), WarpState::default);
        for (index, warp) in self.warps.iter_mut().enumerate() {
            let count = (threads as usize - index * LANES).min(LANES);
            warp.alive = u32::MAX >> (LANES - count);
            warp.groups.clear();
            let scalars = self.spare.pop().unwrap_or_default();
            warp.groups.push(Group {
                point: 0,
                lanes: warp.alive,
                scalars,
                state: State::Ready(Outcome::Nothing),
            });
        }
    }

    fn live_warps(&self) -> u32 {
        self.warps.iter().filter(|warp| warp.alive != 0).count() as u32
    }

    /// Counts a warp whose lanes have all gathered at the barrier.
    fn arrive(&mut self, warp: usize, index: usize) {
        let barrier = &mut self.barriers[index];
        barrier.warps += 1;
        for group in &mut self.warps[warp].groups {
            if let State::Gathering { threads, votes, waits, .. } = group.state {
                barrier.threads = threads;
                barrier.yes += votes.count_ones();
                barrier.no += (group.lanes & !votes).count_ones();
                group.state =
                    if waits { State::AtBarrier(index) } else { State::Ready(Outcome::Nothing) };
            }
        }
        self.try_complete(index);
    }

    fn try_complete(&mut self, index: usize) {
        let Barrier { warps, threads, yes, no } = self.barriers[index];
        if warps == 0 {
            return;
        }
        let needed = if threads == 0 { self.live_warps() } else { threads.div_ceil(LANES as u32) };
        if warps < needed {
            return;
        }
        self.barriers[index] = Barrier::default();
        for group in self.warps.iter_mut().flat_map(|warp| &mut warp.groups) {
            if group.state == State::AtBarrier(index) {
                group.state = State::Ready(Outcome::Votes { yes, no });
            }
        }
    }
}
