//! Spreads a graph's nodes over lanes, each of which becomes a stream.
//!
//! An event between streams costs more than a small kernel, so nodes share a lane unless that could
//! stop them: none goes behind a node that may wait, unless it depends on that node anyway. So the
//! waiting nodes of a lane form a chain, and those that a node depends on are told by the last one in
//! each lane: a vector clock. A node takes the first lane whose clock is not ahead of its own.
//!
//! ```text
//! A -> wait -> D         lane 0:  A  mark  wait         (for B)  D
//! A -> B ----> D         lane 1:     (for A)  B  mark
//! ```

use super::Work;
use super::conditional::Construct;
use super::plan::{Plan, Step};
use anywarp_device::Command;

/// As many as NVIDIA's driver has hardware queues. Further branches share them.
const LANES: usize = 8;

/// For each lane, how many entries there were up to its last waiting node.
type Clock = [usize; LANES];

#[derive(Default)]
pub struct Entry<'a> {
    /// `None` only joins its dependencies.
    pub step: Option<&'a Step>,
    pub lane: usize,
    /// The entries of other lanes that it must wait for.
    pub after: Vec<usize>,
    /// Whether it is in another's `after`.
    pub is_awaited: bool,
}

/// The steps in an order in which they can be submitted, with those of children in place.
pub fn assign(plan: &Plan) -> Vec<Entry<'_>> {
    let mut entries = Vec::with_capacity(plan.steps.len());
    if !plan.has_branches {
        plan.for_each_step(&mut |step| {
            entries.push(Entry { step: Some(step), ..Entry::default() })
        });
        return entries;
    }
    flatten(plan, None, &mut entries);
    let mut clocks = Vec::<Clock>::with_capacity(entries.len());
    // For each lane: the clock of its last entry, and how far it has waited for each other lane.
    let (mut tails, mut followed) = ([Clock::default(); LANES], [Clock::default(); LANES]);
    for index in 0..entries.len() {
        let mut after = std::mem::take(&mut entries[index].after);
        after.sort_unstable_by(|a, b| b.cmp(a));
        let clock = after.iter().map(|&it| clocks[it]).fold(Clock::default(), latest);
        let lane = tails.iter().position(|&tail| latest(tail, clock) == clock);
        let lane = lane.or(after.first().map(|&it| entries[it].lane)).unwrap_or(LANES - 1);
        tails[lane] = latest(tails[lane], clock);
        if entries[index].step.is_some_and(may_wait) {
            tails[lane][lane] = index + 1;
        }
        clocks.push(tails[lane]);
        after.retain(|&it| {
            let other = &mut entries[it];
            let is_needed = other.lane != lane && followed[lane][other.lane] <= it;
            if is_needed {
                (followed[lane][other.lane], other.is_awaited) = (it + 1, true);
            }
            is_needed
        });
        (entries[index].lane, entries[index].after) = (lane, after);
    }
    entries
}

fn latest(a: Clock, b: Clock) -> Clock {
    std::array::from_fn(|lane| a[lane].max(b[lane]))
}

/// Adds the steps with all their dependencies, behind `start`, and gives the entries of the exits.
fn flatten<'a>(plan: &'a Plan, start: Option<usize>, all: &mut Vec<Entry<'a>>) -> Vec<usize> {
    let mut places = vec![0; plan.steps.len()];
    for &index in &plan.order {
        let step = &plan.steps[index];
        let after = step.dependencies.iter().map(|&(from, _)| places[from]).chain(start).collect();
        all.push(Entry { step: step.has_work().then_some(step), after, ..Entry::default() });
        if let Work::Child(_) = step.work {
            let start = all.len() - 1;
            let mut after = flatten(&step.inner[0], Some(start), all);
            after.push(start);
            all.push(Entry { after, ..Entry::default() });
        }
        places[index] = all.len() - 1;
    }
    plan.exits().into_iter().map(|index| places[index]).collect()
}

/// Whether it may not end until something else has happened.
fn may_wait(step: &Step) -> bool {
    match &step.work {
        Work::Host(_) | Work::Wait(_) | Work::Library(_, Command::Call(_)) => true,
        Work::Batch(batch) => batch.waits(),
        Work::Kernel(it) => it.prepared.function.kernel.description().is_ok_and(|it| it.may_poll()),
        Work::Conditional(node) => {
            let mut waits = node.construct == Construct::While;
            for body in &step.inner {
                body.for_each_step(&mut |step| waits = waits || may_wait(step));
            }
            waits
        }
        _ => false,
    }
}
