//! Lets blocks that wait for each other share a worker.
//!
//! A GPU holds hundreds of blocks at once, so on it block 0 can wait for block 23. A worker starts
//! with one block. If that keeps yielding and no block of the launch ends, the worker takes on as
//! many again, and runs them in turn: 1, 2, 4 and so on, until the awaited one is among them. A
//! block whose registers are the same after a turn as before it is *idle*: it certainly waits. Then
//! more come soon, and otherwise only after a while, as the block may just be long.

use super::parking::{self, Stop};
use super::succession::HOLDS_BLOCKS;
use super::{CpuKernel, Launch, Running, Scratch, Slot, coordinates};
use crate::Fault;
use std::iter::Peekable;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

/// How many blocks and threads a launch keeps resident besides each worker's first: about what a
/// GPU of 64 multiprocessors does.
const MAX_BLOCKS: u32 = 1024;
const MAX_THREADS: u32 = 128 * 1024;

/// Long enough for a sleeping worker to take the awaited block instead.
const IDLE_PATIENCE: Duration = Duration::from_millis(1);
const BUSY_PATIENCE: Duration = Duration::from_millis(50);

/// Blocks that are not idle count as waiting after each so many rounds.
const ROUNDS_PER_PAUSE: u32 = 64;

/// For the start of a kernel whose blocks have had to be resident together before.
const HABITUAL_PATIENCE: Duration = Duration::from_micros(10);

/// What earlier launches of a kernel have shown.
#[derive(Default)]
pub struct Habits {
    /// A block has polled memory in vain.
    pub waits: AtomicBool,
    /// More blocks had to start before any could end.
    gathers: AtomicBool,
}

/// What the workers of one launch know of each other.
pub struct Residency<'a> {
    /// How long blocks may stall while others cannot start.
    limit: Option<Duration>,
    /// Hears that blocks may be waiting for something that is not running.
    on_wait: &'a (dyn Fn() + Sync),
    /// Hears, once, of a stall that cannot be told from slow work.
    on_doubt: &'a (dyn Fn() + Sync),
    has_doubted: AtomicBool,
    ended: AtomicU64,
    /// Resident blocks besides each worker's first.
    extra: AtomicU32,
    /// Workers with a block that is not idle.
    busy: AtomicU32,
}

impl<'a> Residency<'a> {
    pub fn new(
        limit: Option<Duration>,
        on_wait: &'a (dyn Fn() + Sync),
        on_doubt: &'a (dyn Fn() + Sync),
    ) -> Self {
        let (has_doubted, ended, extra, busy) = Default::default();
        Self { limit, on_wait, on_doubt, has_doubted, ended, extra, busy }
    }
}

/// A block in the slot of the same index.
struct Resident {
    id: [u32; 3],
    registers: Option<u64>,
}

struct Worker<'a> {
    kernel: &'a CpuKernel,
    launch: &'a Launch<'a>,
    blocks: Peekable<&'a mut dyn Iterator<Item = u64>>,
    scratch: &'a mut Scratch,
    residents: Vec<Resident>,
    is_busy: bool,
}

/// # Safety
/// As for [`CpuKernel::run`].
pub unsafe fn run(
    kernel: &CpuKernel,
    launch: &Launch<'_>,
    blocks: &mut dyn Iterator<Item = u64>,
    scratch: &mut Scratch,
) -> Result<(), Fault> {
    let (blocks, residents) = ((blocks as &mut dyn Iterator<Item = u64>).peekable(), Vec::new());
    let mut worker = Worker { kernel, launch, blocks, scratch, residents, is_busy: false };
    worker.set_busy(true);
    // SAFETY: the caller vouches for the kernel.
    let outcome = unsafe { worker.run() };
    worker.set_busy(false);
    HOLDS_BLOCKS.set(false);
    worker.shrink(1);
    outcome
}

impl Worker<'_> {
    unsafe fn run(&mut self) -> Result<(), Fault> {
        let (residency, habits) = (self.launch.residency, &self.kernel.habits);
        // How many blocks had ended when the present stall began, and when that was.
        let mut stall: Option<(u64, Instant)> = None;
        let mut rounds = 0u32;
        self.admit();
        while !self.residents.is_empty() && !self.launch.cancelled.load(Relaxed) {
            let before = self.residents.len();
            // SAFETY: the caller vouches for the kernel.
            let Some(is_idle) = (unsafe { self.run_round() })? else { break };
            self.set_busy(!is_idle);
            if self.residents.len() < before {
                self.admit();
                continue;
            }
            rounds = rounds.wrapping_add(1);
            if is_idle || rounds.is_multiple_of(ROUNDS_PER_PAUSE) {
                (residency.on_wait)();
                habits.waits.fetch_or(is_idle, Relaxed);
                // The awaited block's thread may have no core just now.
                std::thread::yield_now();
            }
            let ended = residency.ended.load(Relaxed);
            stall.take_if(|(then, _)| *then != ended);
            let waited = stall.get_or_insert_with(|| (ended, Instant::now())).1.elapsed();
            let patience = match is_idle {
                true if ended == 0 && habits.gathers.load(Relaxed) => HABITUAL_PATIENCE,
                true => IDLE_PATIENCE,
                false => BUSY_PATIENCE,
            };
            if waited < patience || self.blocks.peek().is_none() {
                continue;
            }
            if self.grow() {
                habits.gathers.fetch_or(is_idle && ended == 0, Relaxed);
                stall = None;
            } else if residency.limit.is_some_and(|limit| waited >= limit) {
                if residency.busy.load(Relaxed) == 0 {
                    return Err(Fault::Starvation);
                }
                if !residency.has_doubted.swap(true, Relaxed) {
                    (residency.on_doubt)();
                }
            }
        }
        Ok(())
    }

    /// Gives each resident a turn. Returns whether all were idle, or `None` if the launch is over.
    unsafe fn run_round(&mut self) -> Result<Option<bool>, Fault> {
        let (mut index, mut is_idle) = (0, true);
        while let Some(resident) = self.residents.get_mut(index) {
            let turn = |running: &mut Running<'_>| {
                running.block.id = resident.id;
                // SAFETY: the slot holds this block; the caller vouches for the rest.
                unsafe { parking::resume(running) }
            };
            let Scratch { worker, slots } = &mut *self.scratch;
            // SAFETY: as above.
            match unsafe { self.kernel.enter(self.launch, *worker, &mut slots[index], turn) }? {
                Stop::Abandoned => return Ok(None),
                Stop::Yielded(registers) => {
                    is_idle &= resident.registers.replace(registers) == Some(registers);
                    index += 1;
                }
                Stop::Ended => {
                    self.residents.swap_remove(index);
                    slots.swap(index, self.residents.len());
                    self.launch.residency.ended.fetch_add(1, Relaxed);
                    is_idle = false;
                }
            }
        }
        Ok(Some(is_idle))
    }

    /// Fills the places, and gives back those for which no block is left.
    fn admit(&mut self) {
        HOLDS_BLOCKS.set(!self.residents.is_empty());
        while self.residents.len() < self.places()
            && let Some(index) = self.blocks.next()
        {
            self.scratch.slots[self.residents.len()].scheduler.reset(self.kernel.threads);
            let id = coordinates(index, self.launch.header().grid);
            self.residents.push(Resident { id, registers: None });
            HOLDS_BLOCKS.set(true);
        }
        self.shrink(self.residents.len().max(1));
    }

    fn shrink(&mut self, places: usize) {
        if places < self.places() {
            self.launch.residency.extra.fetch_sub((self.places() - places) as u32, Relaxed);
            self.scratch.slots.truncate(places);
        }
    }

    fn places(&self) -> usize {
        self.scratch.slots.len()
    }

    /// Doubles the residents, as far as the launch's limit and memory allow. Returns whether it added any.
    fn grow(&mut self) -> bool {
        let (extra, before) = (&self.launch.residency.extra, self.places());
        let most = MAX_BLOCKS.min(MAX_THREADS / self.kernel.threads);
        let take = || extra.fetch_update(Relaxed, Relaxed, |it| (it < most).then_some(it + 1));
        while self.places() < 2 * before && self.blocks.peek().is_some() && take().is_ok() {
            let mut slot = Slot::default();
            if slot.reserve(self.kernel).is_err() {
                extra.fetch_sub(1, Relaxed);
                break;
            }
            self.scratch.slots.push(slot);
            self.admit();
        }
        self.places() > before
    }

    fn set_busy(&mut self, is_busy: bool) {
        let change = u32::from(is_busy).wrapping_sub(self.is_busy.into());
        if change != 0 {
            self.launch.residency.busy.fetch_add(change, Relaxed);
        }
        self.is_busy = is_busy;
    }
}
