//! Replaces code that only stands in, a quick form or a general one, once it has run long enough.

use super::Kernel;
use super::key::Key;
use crate::compile::{History, Job, Outcome, Priority};
use crate::{DeviceSlot, Result, driver, fail, log};
use anywarp_device::{Code, Succession};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

/// What is left of the time for which this process's launches may wait for optimised forms.
static SPARE: Mutex<Duration> = Mutex::new(Duration::from_secs(1));

/// The history is written after this much running, and again whenever that has grown by a quarter.
const FIRST_LOOK: Duration = Duration::from_millis(1);

pub(super) struct Promotion {
    own: Weak<Self>,
    kernel: Weak<Kernel>,
    device: &'static DeviceSlot,
    key: Key,
    /// In this process. With `next_look`, it keeps the workers off the lock.
    nanoseconds: AtomicU64,
    next_look: AtomicU64,
    state: Mutex<State>,
    /// Whether the better code has been compiled.
    outcome: Outcome<bool>,
    successor: OnceLock<Arc<dyn Code>>,
}

struct State {
    history: History,
    /// How much of `nanoseconds` the history has.
    counted: u64,
    is_started: bool,
    compiling_since: Option<Instant>,
}

/// `code`, until the optimised form takes its place.
pub(super) fn of_quick(
    kernel: &Arc<Kernel>,
    device: &'static DeviceSlot,
    key: &Key,
    code: Arc<dyn Code>,
    history: History,
) -> Arc<dyn Code> {
    let patience = history.patience(*SPARE.lock());
    let promotion = Promotion::new(kernel, device, key, history);
    promotion.look(if patience.is_zero() { Priority::Background } else { Priority::Ahead });
    if !patience.is_zero() {
        let began = Instant::now();
        promotion.outcome.within(patience);
        promotion.look(Priority::Background);
        let mut spare = SPARE.lock();
        *spare = spare.saturating_sub(began.elapsed());
    }
    code.clone().until(promotion).unwrap_or(code)
}

impl Promotion {
    /// To the best code for `key`.
    pub fn new(
        kernel: &Arc<Kernel>,
        device: &'static DeviceSlot,
        key: &Key,
        history: History,
    ) -> Arc<Self> {
        let state = State { history, counted: 0, is_started: false, compiling_since: None };
        Arc::new_cyclic(|own| Self {
            own: own.clone(),
            kernel: Arc::downgrade(kernel),
            device,
            key: key.clone(),
            nanoseconds: 0.into(),
            next_look: (FIRST_LOOK.as_nanos() as u64).into(),
            state: state.into(),
            outcome: Outcome::default(),
            successor: OnceLock::new(),
        })
    }

    pub fn is_compiled(&self) -> bool {
        self.outcome.within(Duration::ZERO) == Some(true)
    }

    /// Brings the history up to date, and starts the job if that is due.
    fn look(&self, priority: Priority) {
        let (Ok(driver), mut state) = (driver::get(), self.state.lock()) else { return };
        let (State { history, counted, is_started, compiling_since }, now) =
            (&mut *state, self.nanoseconds.load(Relaxed));
        let before = history.clone();
        history.ran += Duration::from_nanos(now - std::mem::replace(counted, now));
        compiling_since.inspect(|since| history.note_unfinished(since.elapsed()));
        if !*is_started && (history.is_due() || priority != Priority::Background) {
            *is_started =
                self.own.upgrade().is_some_and(|job| driver.compiler.start(priority, job));
            history.tries += 1;
        }
        if *history != before {
            driver.compiler.keep(history);
        }
        self.next_look.store(now + (now / 4).max(FIRST_LOOK.as_nanos() as u64), Relaxed);
    }

    fn compile(&self, kernel: Arc<Kernel>, priority: Priority) -> Result<()> {
        let (request, _) = kernel.request(self.device, &self.key)?;
        let name = kernel.name.clone();
        // The program may unload it meanwhile.
        drop(kernel);
        let compiled = match driver::get()?.compiler.compile_as(&request, priority)?.0 {
            Ok(compiled) => compiled,
            Err(error) => fail!(Unknown, "{error}"),
        };
        // A GPU's driver is left to the program's own threads, which know when it is exiting.
        if self.device.properties().board.is_none() {
            let code = self.device.backend.load(&compiled)?;
            super::unrolling::offer(&name, &request, &compiled, &*code);
            let _ = self.successor.set(code);
        }
        Ok(())
    }
}

impl Succession for Promotion {
    fn ran(&self, time: Duration) {
        let time = time.as_nanos() as u64;
        if self.nanoseconds.fetch_add(time, Relaxed) + time >= self.next_look.load(Relaxed) {
            self.look(Priority::Background);
        }
    }

    fn successor(&self) -> Option<&Arc<dyn Code>> {
        self.successor.get()
    }
}

impl Job for Promotion {
    fn urgency(&self) -> f32 {
        // The state's lock may be held by a thread that waits for the queue's.
        self.nanoseconds.load(Relaxed) as f32
    }

    fn run(&self, priority: Priority) {
        let Some(kernel) = self.kernel.upgrade() else { return self.outcome.set(false) };
        let (start, name, key) = (Instant::now(), kernel.name.clone(), &self.key);
        self.state.lock().compiling_since = Some(start);
        let outcome = self.compile(kernel, priority);
        let (milliseconds, mut state) = (start.elapsed().as_secs_f64() * 1e3, self.state.lock());
        state.compiling_since = None;
        match &outcome {
            Ok(()) => log::info(format_args!("optimised {name} {key} in {milliseconds:.1} ms")),
            Err(cause) => {
                log::info(format_args!("cannot optimise {name} {key}: {cause}"));
                state.history.note_failure();
                driver::get().iter().for_each(|it| it.compiler.keep(&state.history));
            }
        }
        self.outcome.set(outcome.is_ok());
    }
}
