//! A plan as the list of what each launch submits, in which a run of kernels is one item.

use super::Work;
use super::lanes::{self, Entry};
use super::plan::Plan;
use super::steering::Steering;
use super::submit::Helpers;
use crate::{Context, Handle};
use anywarp_device::Sequence;
use std::sync::Arc;

pub struct Item {
    pub lane: usize,
    pub action: Action,
}

pub enum Action {
    /// With its node.
    Work(Handle, Work),
    Kernels(Arc<Context>, Sequence),
    Conditional(Arc<Steering>),
    /// Records an event under this number, for other lanes.
    Mark(usize),
    Wait(usize),
}

impl Action {
    pub fn context(&self) -> Option<&Arc<Context>> {
        match self {
            Self::Work(_, work) => work.context(),
            Self::Kernels(context, _) => Some(context),
            Self::Conditional(it) => Some(&it.node.condition.context),
            Self::Mark(_) | Self::Wait(_) => None,
        }
    }
}

#[derive(Default)]
pub struct Schedule {
    pub items: Vec<Item>,
    pub lanes: usize,
    pub helpers: Helpers,
}

/// The context of a kernel that can be part of a run.
fn run_context<'a>(entry: &Entry<'a>) -> Option<&'a Arc<Context>> {
    let work = &entry.step?.work;
    work.context().filter(|_| matches!(work, Work::Kernel(_)) && !work.is_cooperative())
}

fn continues_run(last: &Entry, next: &Entry) -> bool {
    let is_adjacent = last.lane == next.lane && !last.is_awaited && next.after.is_empty();
    is_adjacent && run_context(last).zip(run_context(next)).is_some_and(|(a, b)| a.id == b.id)
}

impl Schedule {
    pub fn of(plan: &Plan) -> Self {
        let mut schedule = Self::default();
        schedule.refresh(plan, true);
        schedule
    }

    /// For a plan that has changed. Only the sequences stay, for what devices have recorded of them.
    pub fn expire(&mut self) {
        self.items.retain(|item| matches!(item.action, Action::Kernels(..)));
    }

    pub fn refresh(&mut self, plan: &Plan, has_runs: bool) {
        self.expire();
        let mut earlier = std::mem::take(&mut self.items).into_iter().map(|item| item.action);
        let mut entries = Vec::from_iter(lanes::assign(plan).into_iter().enumerate());
        entries.retain(|(_, it)| it.step.is_some() || it.is_awaited || !it.after.is_empty());
        self.lanes = entries.iter().map(|(_, it)| it.lane + 1).max().unwrap_or(1);
        let runs = entries.chunk_by(|(_, a), (_, b)| has_runs && continues_run(a, b));
        for run in runs.flat_map(|run| run.chunks(Sequence::MOST_LAUNCHES)) {
            let ((_, first), (number, last)) = (&run[0], &run[run.len() - 1]);
            let action = match run_context(first).filter(|_| run.len() > 1) {
                Some(context) => {
                    let mut sequence = match earlier.next() {
                        Some(Action::Kernels(old, sequence)) if old.id == context.id => sequence,
                        _ => Sequence::default(),
                    };
                    let launches = run.iter().filter_map(|(_, it)| match &it.step?.work {
                        Work::Kernel(kernel) => Some(kernel.prepared.launch()),
                        _ => None,
                    });
                    sequence.launches = launches.collect();
                    Some(Action::Kernels(context.clone(), sequence))
                }
                None => first.step.map(|step| match &step.work {
                    Work::Conditional(it) => {
                        Action::Conditional(Steering::new(it.clone(), &step.inner))
                    }
                    work => Action::Work(step.node, work.clone()),
                }),
            };
            let waits = first.after.iter().copied().map(Action::Wait);
            let actions =
                waits.chain(action).chain(last.is_awaited.then_some(Action::Mark(*number)));
            self.items.extend(actions.map(|action| Item { lane: first.lane, action }));
        }
    }
}
