//! A variant that is compiled while the program goes on.
//!
//! It can stand for a launch's code. The stream then waits in the program's place, and the launches
//! that follow get their kernels compiled at the same time. That would make an error late, so it is
//! done only for a kernel that is far from every limit of the compiler's.

use super::key::Key;
use super::{Kernel, Prepared, record};
use crate::compile::{Built, Job, Outcome, Priority};
use crate::timeline::Compilation;
use crate::{DeviceSlot, Result, Status, Stream, driver, observer, trace};
use anywarp_contract::launch::{Header, MAX_PARAM_ALIGNMENT};
use anywarp_device::{Code, Command, Launch, Queue};
use anywarp_ptx::ir::{Function, Op, Program};
use std::any::Any;
use std::sync::{Arc, Weak};
use std::time::Instant;

const MOST_INSTRUCTIONS: usize = 50_000;
const MOST_LOCAL_BYTES: u64 = 16 << 10;

pub struct Ahead {
    kernel: Weak<Kernel>,
    device: &'static DeviceSlot,
    key: Key,
    pub(super) since: Instant,
    pub(super) outcome: Outcome<Result<Built>>,
}

/// Whether the compiler has no reason to refuse it, even with each call inlined.
pub(super) fn is_within_limits(program: &Program) -> bool {
    let callees = |it: &Function| {
        Vec::from_iter(
            it.instructions()
                .filter_map(|it| if let Op::Call(to) = it.op { Some(to) } else { None }),
        )
    };
    let (mut pending, mut instructions, mut local_bytes) = (vec![0], 0, 0);
    let mut alignment = program.shared_align.max(program.param_align);
    while let Some(function) = pending.pop().map(|it| &program.functions[it as usize]) {
        instructions += 1 + function.instructions().count();
        if instructions > MOST_INSTRUCTIONS {
            return false;
        }
        for local in &function.locals {
            local_bytes += u64::from(local.size) + u64::from(local.align);
            alignment = alignment.max(local.align);
        }
        pending.extend(callees(function));
    }
    local_bytes <= MOST_LOCAL_BYTES && alignment <= MAX_PARAM_ALIGNMENT && !program.uses_stack()
}

impl Kernel {
    /// Whether a launch can be sure of code that it does not wait for, and nobody watches it come.
    pub(super) fn may_be_late(&self, device: &DeviceSlot, key: &Key) -> Result<bool> {
        let (driver, description) = (driver::get()?, self.description()?);
        let is_watched = trace::is_on() || record::is_on() || observer::latest().is_some();
        // A quick form is too soon there to gain from this.
        Ok(device.properties().board.is_some()
            && driver.compiler.is_dependable()
            && !(is_watched || driver.launch_blocking || device.properties().compiles_on_load)
            && description.is_within_limits
            && key.cluster.is_none()
            && !description.may_poll()
            && !description.globals.contains(&anywarp_ptx::Global::Mailbox))
    }
}

impl Ahead {
    /// `None` if there is no thread for it.
    pub(super) fn start(
        kernel: &Arc<Kernel>,
        device: &'static DeviceSlot,
        key: &Key,
    ) -> Option<Arc<Self>> {
        let (kernel, key, since) = (Arc::downgrade(kernel), key.clone(), Instant::now());
        let ahead = Arc::new(Self { kernel, device, key, since, outcome: Outcome::default() });
        driver::get().ok()?.compiler.start(Priority::Ahead, ahead.clone()).then_some(ahead)
    }
}

impl Job for Ahead {
    fn run(&self, priority: Priority) {
        let kernel = self.kernel.upgrade().ok_or(Status::NotFound.into());
        self.outcome.set(kernel.and_then(|it| it.build(self.device, &self.key, priority)));
    }
}

impl Code for Ahead {}

impl Compilation for Ahead {
    fn wait(&self) {
        drop(self.outcome.wait());
    }
}

impl Prepared {
    #[inline]
    pub(crate) fn is_late(&self) -> bool {
        (&*self.launch.code as &dyn Any).is::<Ahead>()
    }

    /// Queues a launch that [`Self::is_late`].
    ///
    /// # Safety
    /// Its kernel's accesses are valid.
    #[cold]
    pub(crate) unsafe fn enqueue_late(self, stream: &Stream) -> Result<()> {
        let code: Arc<dyn Any + Send + Sync> = self.launch.code.clone();
        let ahead: Arc<Ahead> = code.downcast().expect("the launch is late");
        let compilation = Arc::downgrade(&ahead);
        let submit = move |queue: &dyn Queue| {
            ahead.wait();
            let Self { function, launch, .. } = &self;
            // SAFETY: an argument block starts with a header, and is aligned for it.
            let header = unsafe { &*launch.arguments.as_ptr().cast::<Header>() };
            let code = function.kernel.code(ahead.device, ahead.key.clone(), header, &|| false);
            let code = code.map_err(|error| match error.status {
                Status::Deinitialized => anywarp_device::Error::Exiting,
                _ => anywarp_device::Error::Failed(error.to_string()),
            })?;
            // SAFETY: the caller's promise.
            unsafe {
                queue.submit(Command::Launch(Launch { code, ..Launch::clone(launch) }.into()))
            }
        };
        stream.ordered_queue()?.steer(Box::new(submit))?;
        stream.timeline.note_late(compilation);
        Ok(())
    }
}
