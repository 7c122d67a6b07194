//! The threads that have kernels compiled while the program goes on. Nothing ever joins them, and
//! they end soon after their last job.

use super::watched::Watched;
use super::{Compiler, Priority};
use std::sync::Arc;
use std::time::Duration;

/// How long an idle thread, and with it a small compiler, stays for more work.
const LINGER: Duration = Duration::from_secs(1);

pub trait Job: Send + Sync {
    /// The greatest is taken first, and of equal ones the oldest.
    fn urgency(&self) -> f32 {
        0.0
    }

    fn run(&self, priority: Priority);
}

/// The jobs of one priority.
pub struct Jobs {
    most_threads: usize,
    state: Watched<State>,
}

#[derive(Default)]
struct State {
    queue: Vec<Arc<dyn Job>>,
    threads: usize,
    idle: usize,
}

impl Jobs {
    pub fn new(most_threads: usize) -> Self {
        Self { most_threads, state: Watched::default() }
    }

    fn next(&self) -> Option<Arc<dyn Job>> {
        let mut state = self.state.lock();
        if state.queue.is_empty() {
            state.idle += 1;
            state = self.state.wait_while(state, LINGER, |it| it.queue.is_empty());
            state.idle -= 1;
        }
        let urgencies = state.queue.iter().map(|job| job.urgency()).enumerate().rev();
        let first = urgencies.max_by(|a, b| a.1.total_cmp(&b.1));
        state.threads -= usize::from(first.is_none());
        Some(state.queue.remove(first?.0))
    }
}

impl Compiler {
    /// Returns false if there is no thread to be had for it.
    pub fn start(&'static self, priority: Priority, job: Arc<dyn Job>) -> bool {
        let jobs = if priority == Priority::Background { &self.background } else { &self.ahead };
        let mut state = jobs.state.lock();
        if state.queue.len() >= state.idle && state.threads < jobs.most_threads {
            let serve = move || {
                std::iter::from_fn(|| jobs.next()).for_each(|job| job.run(priority));
                self.pool.trim();
            };
            state.threads +=
                usize::from(anywarp_device::cpu::spawn("anywarp-compile", serve).is_ok());
        }
        if state.threads != 0 {
            state.queue.push(job);
            jobs.state.notify();
        }
        state.threads != 0
    }
}
