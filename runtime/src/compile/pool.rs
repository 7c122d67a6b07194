//! The compiler's processes, and who gets one next.
//!
//! The first may take all of `ANYWARP_COMPILE_MEMORY`. The others have [`SMALL_BYTES`] each and no
//! more than the first together, and a kernel that fails in one of them is tried again in the first.

use super::process::{Environment, Process, Role};
use super::watched::Watched;
use crate::Result;
use crate::settings::Caps;
use blake3::Hash;
use std::path::PathBuf;
use std::sync::Arc;

const SMALL_BYTES: u64 = 1 << 30;
const MOST_SMALL: usize = 7;
const LARGE: usize = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// The program has other code to run meanwhile.
    Background,
    /// The program will need it soon.
    Ahead,
    /// One of the program's threads waits.
    Awaited,
}

pub struct Pool {
    pub executable: PathBuf,
    pub caps: Caps,
    environment: Environment,
    state: Watched<State>,
}

struct State {
    places: Vec<Place>,
    /// How many threads of each priority wait for a place.
    waiting: [usize; 3],
}

#[derive(Default)]
struct Place {
    /// With the identity that its executable had when it started.
    process: Option<(Arc<Process>, Vec<u8>)>,
    user: Option<(Priority, Hash)>,
    is_preempted: bool,
}

/// The use of one place.
pub struct Lease<'a> {
    pool: &'a Pool,
    index: usize,
}

impl Pool {
    pub fn new(executable: PathBuf, caps: Caps, cores: usize) -> Self {
        let small = cores.min(MOST_SMALL).min((caps.memory_bytes / SMALL_BYTES) as usize);
        let places = (0..=small).map(|_| Place::default()).collect();
        let state = Watched::new(State { places, waiting: [0; 3] });
        Self { executable, caps, environment: Role::translators_environment(), state }
    }

    /// Waits for a place, and until no other thread is compiling `key`. Work in the background
    /// loses its place to any other that finds none.
    pub fn lease(&self, priority: Priority, key: Hash, needs_large: bool) -> Lease<'_> {
        let mut state = self.state.lock();
        loop {
            let State { places, waiting } = &mut *state;
            let is_duplicate = places.iter().any(|it| it.user.is_some_and(|user| user.1 == key));
            if !is_duplicate && waiting[priority as usize + 1..].iter().all(|&count| count == 0) {
                let mut order = Vec::from_iter(0..if needs_large { 1 } else { places.len() });
                if priority == Priority::Background {
                    order.rotate_left(1);
                }
                if let Some(&index) = order.iter().find(|&&it| places[it].user.is_none()) {
                    (places[index].user, places[index].is_preempted) =
                        (Some((priority, key)), false);
                    self.state.notify();
                    return Lease { pool: self, index };
                }
                let yields =
                    |&it: &usize| matches!(places[it].user, Some((Priority::Background, _)));
                if let Some(index) = order.into_iter().find(yields)
                    && priority != Priority::Background
                {
                    places[index].is_preempted = true;
                    places[index].process.take().inspect(|it| it.0.stop());
                }
            }
            waiting[priority as usize] += usize::from(!is_duplicate);
            state = self.state.wait(state);
            state.waiting[priority as usize] -= usize::from(!is_duplicate);
        }
    }

    /// Ends the small processes that are idle, for their memory.
    pub fn trim(&self) {
        let mut state = self.state.lock();
        let small = state.places.iter_mut().skip(LARGE + 1);
        small.filter(|it| it.user.is_none()).for_each(|it| it.process = None);
    }
}

impl Lease<'_> {
    pub fn is_large(&self) -> bool {
        self.index == LARGE
    }

    pub fn is_preempted(&self) -> bool {
        self.pool.state.lock().places[self.index].is_preempted
    }

    /// The place's process, started if need be.
    pub fn process(&self, identity: &[u8]) -> Result<Arc<Process>> {
        let Pool { executable, caps, environment, state, .. } = self.pool;
        let known = state.lock().places[self.index].process.take();
        let process = match known.filter(|it| it.1 == identity && it.0.is_running()) {
            Some((process, _)) => process,
            None => {
                let memory_bytes = if self.is_large() { caps.memory_bytes } else { SMALL_BYTES };
                let (role, caps) =
                    (Role::Translator { environment }, Caps { memory_bytes, ..*caps });
                Arc::new(Process::start(executable, role, caps)?)
            }
        };
        let place = &mut state.lock().places[self.index];
        match place.is_preempted {
            true => process.stop(),
            false => place.process = Some((process.clone(), identity.into())),
        }
        Ok(process)
    }

    pub fn discard_process(&self) {
        self.pool.state.lock().places[self.index].process = None;
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.pool.state.lock().places[self.index].user = None;
        self.pool.state.notify();
    }
}
