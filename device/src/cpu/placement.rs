//! Keeps the workers on different cores while the program waits for them.
//!
//! With the program's thread there is one more thread than there are cores. To Linux, two workers
//! on one core and the waiting thread on another are in balance, and it can leave them so for many
//! launches. A helper that finds itself there moves to a core without a worker. It is not bound to it.

use libc::cpu_set_t;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A move takes some microseconds, and on a crowded machine Linux may undo it.
const BETWEEN_MOVES: Duration = Duration::from_millis(1);

/// How many of the program's threads wait for the device.
static WAITERS: AtomicU32 = AtomicU32::new(0);

pub fn while_program_waits(wait: impl FnOnce()) {
    WAITERS.fetch_add(1, Relaxed);
    wait();
    WAITERS.fetch_sub(1, Relaxed);
}

/// The core on which each worker last ran.
pub struct Placement(Box<[AtomicI32]>);

impl Placement {
    pub fn new(workers: u32) -> Self {
        Self((0..workers).map(|_| AtomicI32::new(-1)).collect())
    }

    /// Gives the calling worker's core.
    pub fn note(&self, worker: u32) -> i32 {
        // SAFETY: it has no preconditions.
        let (core, known) = (unsafe { libc::sched_getcpu() }, &self.0[worker as usize]);
        if known.load(Relaxed) != core {
            known.store(core, Relaxed);
        }
        core
    }

    pub fn avoid_others(&self, worker: u32, last_move: &mut Option<Instant>) {
        let core = self.note(worker);
        if self.0[..worker as usize].iter().any(|other| other.load(Relaxed) == core)
            && WAITERS.load(Relaxed) != 0
            && last_move.is_none_or(|it| it.elapsed() > BETWEEN_MOVES)
        {
            self.move_away();
            self.note(worker);
            *last_move = Some(Instant::now());
        }
    }

    fn move_away(&self) {
        let size = size_of::<cpu_set_t>();
        // SAFETY: the sets are plain data of this size, and the numbers are within them.
        unsafe {
            let mut allowed: cpu_set_t = std::mem::zeroed();
            libc::sched_getaffinity(0, size, &mut allowed);
            let mut free = allowed;
            let taken = self.0.iter().map(|core| core.load(Relaxed));
            for core in taken.filter(|core| (0..libc::CPU_SETSIZE).contains(core)) {
                libc::CPU_CLR(core as usize, &mut free);
            }
            // Linux refuses an empty set.
            if libc::sched_setaffinity(0, size, &free) == 0 {
                libc::sched_setaffinity(0, size, &allowed);
            }
        }
    }
}
