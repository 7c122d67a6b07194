//! A queue in which the host can decide, in the queue's order, what the device does next.
//!
//! From a [`Steer`] on, commands stay on the host, and a thread passes them on in order. A mark among
//! them is a [`Promise`], and a queue that is to wait for one defers its own commands likewise. So a
//! device only ever waits for commands that it already has. Blocking its queue instead could block
//! the steered commands too, since a GPU's driver puts several queues on one of the hardware's.
//!
//! ```text
//! submitted to p:  A  steer  B  mark e        p's thread:  (waits for A, submits X)  B  mark e
//! submitted to q:  wait e  C                  q's thread:  (waits until p has e)  wait e  C
//! ```

mod promise;

pub(crate) use promise::actual;

use crate::cpu::{self, Signal};
use crate::{Command, Error, Event, Fault, KernelFault, Monitor, Notify, Queue, Result};
use crate::{Sequence, Transfer};
use parking_lot::{Mutex, RwLock};
use promise::Promise;
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// A host that runs this many commands ahead is made to wait, which bounds their memory.
const MAX_BACKLOG: u64 = 1 << 16;

/// The threads share this during each step.
static STEPPING: RwLock<()> = RwLock::new(());

/// For an exit, once calls into a driver fail: its destructors must not meet one that is under way.
/// A step may be waiting for the program, so this gives up after a while.
pub(crate) fn let_steps_end() {
    drop(STEPPING.try_write_for(Duration::from_secs(1)));
}

/// Gets the queue when that has been given all earlier commands, and none of the later ones. It may
/// wait for it and give it more. A failure is a fault, as a kernel's would be.
pub type Steer = Box<dyn FnOnce(&dyn Queue) -> Result<()> + Send>;

pub struct Deferring {
    shared: Arc<Shared>,
    /// Leads to the thread, from the first step that is deferred.
    steps: Mutex<Option<mpsc::Sender<Step>>>,
}

struct Shared {
    inner: Box<dyn Queue>,
    monitor: Arc<Monitor>,
    notify: Notify,
    deferred: Signal,
    passed_on: Signal,
}

enum Step {
    Command(Command),
    Timed(Command, [Arc<Promise>; 2]),
    Mark(Arc<Promise>),
    Steer(Steer),
}

impl Deferring {
    pub fn around(inner: Box<dyn Queue>, monitor: Arc<Monitor>, notify: Notify) -> Box<dyn Queue> {
        let (deferred, passed_on, steps) = Default::default();
        let shared = Arc::new(Shared { inner, monitor, notify, deferred, passed_on });
        Box::new(Self { shared, steps })
    }

    fn backlog(&self) -> u64 {
        self.shared.deferred.count().saturating_sub(self.shared.passed_on.count())
    }

    fn must_defer(&self, command: &Command) -> bool {
        self.backlog() != 0
            || command.family().is_some()
            || matches!(command, Command::Wait(it) if promise::is_open(&**it))
    }

    fn defer(&self, step: Step) -> Result<()> {
        if self.backlog() >= MAX_BACKLOG {
            self.shared.passed_on.wait_for(self.shared.deferred.count() - MAX_BACKLOG / 2);
        }
        let mut steps = self.steps.lock();
        let sender = match &*steps {
            Some(sender) => sender,
            None => {
                let ((sender, receiver), shared) = (mpsc::channel(), self.shared.clone());
                let serve = move || {
                    receiver.into_iter().for_each(|step| shared.pass_on(step));
                    // Dropping the queue inside calls its driver too.
                    let _guard = STEPPING.read_recursive();
                    drop(shared);
                };
                cpu::spawn("anywarp-steer", serve).map_err(|error| {
                    Error::OutOfMemory(format!("cannot start a thread for a queue: {error}"))
                })?;
                steps.insert(sender)
            }
        };
        self.shared.deferred.advance();
        sender.send(step).expect("the thread outlives the sender");
        Ok(())
    }

    /// The queue inside, once it has all the commands so far.
    fn drained(&self) -> &dyn Queue {
        self.shared.passed_on.wait_for(self.shared.deferred.count());
        &*self.shared.inner
    }
}

impl Shared {
    /// # Safety
    /// As for [`Queue::submit`].
    unsafe fn submit(&self, command: Command) -> Result<()> {
        let command = match command {
            Command::Wait(event) => match promise::redeem(event) {
                Some(event) => Command::Wait(event),
                None => return Ok(()),
            },
            other => other,
        };
        // SAFETY: the caller's promise.
        unsafe { self.inner.submit(command) }
    }

    fn pass_on(&self, step: Step) {
        // Not behind a waiting exit, since a step under way may need this one.
        let _guard = STEPPING.read_recursive();
        // SAFETY: whoever submitted a command vouched for its memory.
        let (promises, outcome) = unsafe {
            match step {
                Step::Command(command) => (vec![], self.submit(command).map(|()| vec![])),
                Step::Timed(command, both) => {
                    (both.into(), self.inner.submit_timed(command).map(Vec::from))
                }
                Step::Mark(promise) => (vec![promise], self.inner.mark().map(|it| vec![it])),
                Step::Steer(steer) => (vec![], steer(&*self.inner).map(|()| vec![])),
            }
        };
        // A program's function may have changed it.
        anywarp_interop::float_mode::reset();
        let events = outcome.map_err(|error| self.fail(error)).unwrap_or_default();
        Promise::keep(&promises, events, || self.passed_on.advance());
    }

    fn fail(&self, error: Error) {
        if error != Error::Exiting && !self.monitor.is_cancelled() {
            (self.notify)(format_args!("{error}"));
            self.monitor.fail(KernelFault { kernel: "(unknown)".into(), fault: Fault::Device });
        }
    }
}

impl Queue for Deferring {
    unsafe fn submit(&self, command: Command) -> Result<()> {
        if self.must_defer(&command) {
            return self.defer(Step::Command(command));
        }
        // SAFETY: the caller's promise.
        unsafe { self.shared.submit(command) }
    }

    unsafe fn submit_timed(&self, command: Command) -> Result<[Arc<dyn Event>; 2]> {
        if self.backlog() == 0 && command.family().is_none() {
            // SAFETY: the caller's promise.
            return unsafe { self.shared.inner.submit_timed(command) };
        }
        let both = <[Arc<Promise>; 2]>::default();
        self.defer(Step::Timed(command, both.clone())).map(|()| both.map(|it| it as _))
    }

    unsafe fn replay(&self, sequence: &mut Sequence) -> Result<bool> {
        if self.backlog() != 0 || sequence.launches.iter().any(|launch| launch.family.is_some()) {
            return Ok(false);
        }
        let inner = &*self.shared.inner;
        // SAFETY: the caller's promise.
        unsafe {
            if !inner.replay(sequence)? {
                // One look at the backlog serves for all.
                for launch in &*sequence.launches {
                    inner.submit(Command::Launch(launch.clone()))?;
                }
            }
        }
        Ok(true)
    }

    unsafe fn transfer_now(&self, transfer: Transfer) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.drained().transfer_now(transfer) }
    }

    unsafe fn upload(&self, transfer: Transfer) -> Result<bool> {
        // SAFETY: the caller's promise.
        Ok(self.backlog() == 0 && unsafe { self.shared.inner.upload(transfer) }?)
    }

    fn steer(&self, steer: Steer) -> Result<()> {
        self.defer(Step::Steer(steer))
    }

    fn mark(&self) -> Result<Arc<dyn Event>> {
        if self.backlog() == 0 {
            return self.shared.inner.mark();
        }
        let promise = Arc::<Promise>::default();
        self.defer(Step::Mark(promise.clone())).map(|()| promise as _)
    }

    fn is_idle(&self) -> bool {
        self.backlog() == 0 && self.shared.inner.is_idle()
    }

    fn finish(&self) -> Result<()> {
        self.drained().finish()
    }
}
