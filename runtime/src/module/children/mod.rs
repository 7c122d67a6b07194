//! Launches from a kernel.
//!
//! A kernel's calls of the device runtime only append records to a mailbox. When the grid has
//! ended, the host reads them and queues them on the grid's own queue, depth first, with a grid's
//! tail launches after its others. That order satisfies every stream and event of the device:
//!
//! ```text
//! P launches T (tail), A and B; A launches C.     The queue runs P, A, C, B, T.
//! ```
//!
//! The whole family takes the place of the first launch, so whatever follows that follows them all.

mod environment;
mod facts;
mod inbox;
mod layout;

pub use environment::Environment;
pub use facts::{INTERFACE, Interface};

use super::launch::try_to_prepare;
use super::{Arguments, Function};
use crate::memory::{self, Access};
use crate::{Context, Error, Status, log};
use anywarp_contract::launch::global_offset;
use anywarp_device::{Command, Family, Fault, Fill, KernelFault, Launch, Place, Steps, Transfer};
use anywarp_ptx::Global;
use facts::Facts;
use inbox::Inbox;
use layout::Request;
use std::sync::Arc;

/// A launch of a kernel that uses the mailbox, with all that it will launch.
pub(super) struct Root {
    pub function: Arc<Function>,
    pub launch: Launch,
    pub environment: Option<Arc<Environment>>,
}

/// Why a family stops.
enum Stop {
    Error(Error),
    Fault(Fault),
}

impl<T: Into<Error>> From<T> for Stop {
    fn from(error: T) -> Self {
        Self::Error(error.into())
    }
}

struct Run<'a> {
    context: &'a Arc<Context>,
    queue: &'a dyn Steps,
    environment: Option<&'a Environment>,
    facts: Facts,
    inbox: Inbox<'a>,
    /// With the name of the kernel that asked. The last is the next to run.
    pending: Vec<(Arc<str>, Request)>,
    /// The causes that have had their line.
    reported: u32,
}

impl Family for Root {
    unsafe fn run(&self, queue: &dyn Steps) {
        let (monitor, mut kernel) =
            (&self.function.module.context.monitor, self.launch.name.clone());
        // SAFETY: the caller vouches for the kernel, and so for what that launches.
        let fault = match unsafe { self.try_to_run(queue, &mut kernel) } {
            Ok(()) | Err(Stop::Error(Error { status: Status::Deinitialized, .. })) => return,
            Err(Stop::Fault(fault)) => fault,
            Err(Stop::Error(error)) => {
                error.message.inspect(|it| log::error(format_args!("in kernel {kernel}: {it}")));
                Fault::Child
            }
        };
        monitor.fail(KernelFault { kernel, fault });
    }
}

impl Root {
    /// Leaves in `asker` the kernel whose request was the last to be looked at.
    unsafe fn try_to_run(&self, queue: &dyn Steps, asker: &mut Arc<str>) -> Result<(), Stop> {
        let module = &self.function.module;
        let context = &module.context;
        if context.monitor.is_cancelled() {
            return Ok(());
        }
        let environment = self.environment.as_deref();
        let facts = Facts::of(module, environment)?;
        let inbox = Inbox::open(context, &facts, queue)?;
        let mut run =
            Run { context, queue, environment, facts, inbox, pending: Vec::new(), reported: 0 };
        // SAFETY: the caller's promise.
        unsafe {
            run.launch(&self.function, &self.launch)?;
            while let Some((name, request)) =
                run.pending.pop_if(|_| !context.monitor.is_cancelled())
            {
                *asker = name;
                run.serve(request)?;
            }
        }
        Ok(())
    }
}

impl Run<'_> {
    /// Runs a kernel that uses the mailbox, and puts its requests ahead of the others.
    unsafe fn launch(&mut self, function: &Function, launch: &Launch) -> Result<(), Stop> {
        let mut launch = Launch { family: None, ..launch.clone() };
        let name = launch.name.clone();
        fill_in(&mut launch, function, Global::Mailbox, self.inbox.address());
        self.inbox.clear(self.pending.len())?;
        // SAFETY: the caller vouches for the kernel's accesses.
        unsafe { self.queue.submit(Command::Launch(launch.into())) }?;
        let (causes, records) = self.inbox.collect()?;
        if self.context.monitor.has_stopped() {
            return Ok(());
        }
        for cause in layout::causes(causes & !self.reported) {
            log::error(format_args!("in kernel {name}, a call of the runtime failed: {cause}"));
        }
        self.reported |= causes;
        let requests =
            layout::requests(&records).ok_or(Stop::Fault(Fault::IllegalAddress(None)))?;
        self.pending.extend(requests.into_iter().rev().map(|it| (name.clone(), it)));
        Ok(())
    }

    unsafe fn serve(&mut self, request: Request) -> Result<(), Stop> {
        let command = match request {
            Request::Launch { kernel, shape, params } => {
                let function = self.facts.kernel_at(kernel);
                let function = function.ok_or(Stop::Fault(Fault::ForeignFunction))?.clone();
                // A failure here is the family's fault, and no refusal that a thread could look at.
                function.kernel.try_description()?;
                let arguments = Arguments::Packed(&params);
                // SAFETY: the caller vouches for what the parent passes.
                let child = unsafe {
                    try_to_prepare(function.handle, shape, arguments, self.context, &|| false)
                }?;
                let launch = child.launch();
                if launch.family.is_some() {
                    // SAFETY: the same.
                    return unsafe { self.launch(&function, &launch) };
                }
                Command::Launch(launch)
            }
            Request::Graph { handle, is_tail } => {
                self.environment.inspect(|it| it.note(handle, is_tail));
                return Ok(());
            }
            Request::Copy { to, from, extent } => Command::Transfer(Transfer {
                to: locate(self.context, to, extent, Access::ReadWrite)?,
                from: locate(self.context, from, extent, Access::Read)?,
                extent,
            }),
            Request::Set { to, value, extent } => {
                let to = locate(self.context, to, extent, Access::ReadWrite)?;
                Command::Fill(Fill { to, pattern: [value; 4], extent })
            }
        };
        // SAFETY: the boxes lie in allocations, and freeing those waits for the queues.
        Ok(unsafe { self.queue.submit(command) }?)
    }
}

/// Sets one of the addresses in the argument block, which was left as 0.
fn fill_in(launch: &mut Launch, function: &Function, global: Global, value: u64) {
    let description = function.kernel.try_description().ok();
    if let Some(slot) = description.and_then(|it| it.globals.iter().position(|&it| it == global)) {
        let offset = global_offset(slot as u32);
        launch.arguments[offset / 16] |= u128::from(value) << (offset % 16 * 8);
    }
}

/// The place for a queue of a box that a kernel has named, in an allocation or in the heap.
fn locate(context: &Context, at: Place, extent: [usize; 3], needed: Access) -> Result<Place, Stop> {
    let found = || {
        let [width, rows, slices] = extent;
        let row = rows.checked_sub(1)?.checked_mul(at.row_pitch)?;
        let slice = slices.checked_sub(1)?.checked_mul(at.slice_pitch)?;
        let span = width.checked_add(row)?.checked_add(slice).filter(|_| width != 0)?;
        let address = memory::registered_as(at.address).unwrap_or(at.address);
        let Some(allocation) = memory::find(address) else {
            return (span as u64 <= context.provided_around(address)?.end - address).then_some(at);
        };
        allocation.check_holds(address, span, needed).ok()?;
        Some(Place { address, on_host: allocation.kind.is_host(), ..at })
    };
    found().ok_or(Stop::Fault(Fault::IllegalAddress(Some(at.address))))
}
