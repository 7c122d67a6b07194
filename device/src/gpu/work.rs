//! The commands on one of the driver's streams, and what they keep alive.

use super::driver::Held;
use super::event::{self, Mark};
use super::memory::{self, Allocation};
use super::native::{Callback, Gpu, NativeStream, Route};
use super::state::GpuState;
use super::stream::Stream;
use super::transfer;
use crate::overlap;
use crate::{Code, Command, Event, Fill, Launch, Memory, MemoryKind, Monitor, Prefetch};
use crate::{Result, Sequence, Transfer};
use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

/// The pinned memory through which a stream copies between GPUs that cannot reach each other,
/// and between ranges that overlap, which drivers refuse or copy in any order.
const RELAY_BYTES: usize = 4 << 20;

/// A queue that nobody waits for records an event after this many held things, to release them.
const BATCH: usize = 256;
/// How many of those are searched for a kernel that is launched again.
const RECENT: usize = 8;

pub struct Work {
    gpu: &'static dyn Gpu,
    state: &'static GpuState,
    monitor: Arc<Monitor>,
    /// Taken at the first command: a driver spreads its streams over a few hardware queues.
    stream: Option<Stream>,
    /// Which kind it takes.
    pub is_apart: bool,
    pub submitted: u64,
    /// How many of those are known to have run.
    pub completed: u64,
    /// What the commands since the last batch hold.
    pub open: Vec<Held>,
    /// What earlier ones hold, until the event after them.
    batches: VecDeque<(Arc<Mark>, Vec<Held>)>,
    /// Streams on other GPUs that copy for this one, which waits for them.
    helpers: Vec<Work>,
}

impl Work {
    pub fn new(state: &'static GpuState, monitor: Arc<Monitor>) -> Self {
        let (open, batches, helpers) = Default::default();
        let gpu = state.driver;
        Self {
            gpu,
            state,
            monitor,
            stream: None,
            is_apart: false,
            submitted: 0,
            completed: 0,
            open,
            batches,
            helpers,
        }
    }

    /// The stream, for one more command.
    pub fn next(&mut self) -> Result<&mut Stream> {
        let stream = match self.stream.take() {
            Some(stream) => stream,
            None => (self.state.streams.take(self.gpu, &self.state.staging, self.is_apart))
                .inspect(|stream| stream.native.report_to(&self.monitor))?,
        };
        self.submitted += 1;
        Ok(self.stream.insert(stream))
    }

    /// The stream, unless all its commands are known to have run.
    pub fn pending(&self) -> Option<&'static dyn NativeStream> {
        Some(self.stream.as_ref().filter(|_| self.completed < self.submitted)?.native)
    }

    pub fn disown(&self) {
        self.stream.iter().for_each(|stream| stream.native.disown());
    }

    pub fn has_run(&mut self) -> bool {
        let Some(stream) = self.pending() else { return true };
        if event::settled(self.gpu, &self.monitor, stream.has_run()) {
            self.completed = self.submitted;
        }
        self.completed == self.submitted
    }

    pub fn mark(&mut self) -> Result<Arc<Mark>> {
        let event = self.next()?.native.record()?;
        let mark = Arc::new(Mark::new(self.gpu, self.monitor.clone(), event));
        if !self.open.is_empty() {
            self.batches.push_back((mark.clone(), std::mem::take(&mut self.open)));
        }
        Ok(mark)
    }

    /// Hands over what is no longer needed.
    pub fn release(&mut self) -> Vec<Held> {
        let idle = self.pending().is_none();
        let mut released = if idle { std::mem::take(&mut self.open) } else { Vec::new() };
        while let Some((_, held)) = self.batches.pop_front_if(|(end, _)| idle || end.has_happened())
        {
            released.extend(held);
        }
        released
    }

    fn call(&mut self, function: Callback) -> Result<()> {
        let (stream, function) = (self.next()?.native, Arc::new(function));
        self.open.push(Box::new(function.clone()));
        // SAFETY: the queue holds the function until the stream has passed it.
        unsafe { stream.call(&function) }
    }

    /// # Safety
    /// As for [`crate::Queue::submit`], and a transfer has a route that needs no wait.
    pub unsafe fn submit(&mut self, command: Command) -> Result<()> {
        if self.open.len() >= BATCH {
            self.mark()?;
        }
        match command {
            Command::Call(function) => self.call(function),
            Command::Wait(event) => match (&*event as &dyn Any).downcast_ref::<Mark>() {
                Some(mark) => self.next()?.native.wait_for(&mark.event),
                None => self.call(Arc::new(move || event.wait())),
            },
            _ if self.monitor.is_cancelled() => Ok(()),
            Command::Launch(command) if command.cooperative => {
                let mut latest = self.state.cooperation.lock();
                // SAFETY: a wait names no memory, and the caller vouches for the kernel.
                unsafe {
                    if let Some(end) = latest.clone() {
                        self.submit(Command::Wait(end))?;
                    }
                    self.launch(&command)?;
                }
                let earlier = latest.replace(self.mark()?);
                self.open.push(Box::new(earlier));
                Ok(())
            }
            // SAFETY: the caller vouches for the kernel's accesses.
            Command::Launch(command) => unsafe { self.launch(&command) },
            // SAFETY: the caller vouches for both sides.
            Command::Transfer(command) => unsafe { self.transfer(command) },
            // SAFETY: the caller vouches for the box.
            Command::Fill(command) => unsafe { self.fill(command) },
            // SAFETY: the caller vouches for the memory.
            Command::Prefetch(Prefetch { address, bytes, to }) => unsafe {
                match to.and_then(|it| it.as_gpu()).filter(|&target| target != self.gpu) {
                    Some(target) => self.run_on(target, command),
                    None => self.next()?.native.prefetch(address, bytes, to.is_none()),
                }
            },
            Command::Attach { address, bytes, scope } => {
                self.next()?.native.attach(address, bytes, scope)
            }
            Command::Outside(work) => {
                let outcome = self.next()?.native.run_outside(&work, &self.monitor);
                self.open.push(Box::new(work));
                outcome
            }
        }
    }

    /// See [`super::driver::GpuDriver::replay`].
    ///
    /// # Safety
    /// The kernels' accesses are valid.
    pub unsafe fn replay(&mut self, sequence: &mut Sequence) -> Result<bool> {
        if self.monitor.is_cancelled() {
            return Ok(true);
        }
        self.next()?;
        let stream = self.stream.as_mut().expect("`next` has taken one");
        // SAFETY: the caller vouches for the kernels' accesses.
        unsafe { self.state.driver.replay(sequence, stream, &self.monitor, &mut self.open) }
    }

    /// # Safety
    /// The kernel's accesses are valid.
    unsafe fn launch(&mut self, command: &Launch) -> Result<()> {
        self.next()?;
        let stream = self.stream.as_mut().expect("`next` has taken one");
        // SAFETY: the caller vouches for the kernel's accesses.
        let outcome =
            unsafe { self.state.driver.launch(command, stream, &self.monitor, &mut self.open) };
        // A program's launches mostly repeat a few kernels, which need holding only once.
        let is_same = |held: &Held| {
            held.downcast_ref::<Arc<dyn Code>>().is_some_and(|it| Arc::ptr_eq(it, &command.code))
        };
        if !self.open.iter().rev().take(RECENT).any(is_same) {
            self.open.push(Box::new(command.code.clone()));
        }
        outcome
    }

    /// # Safety
    /// The box stays valid until the fill has run.
    unsafe fn fill(&mut self, whole: Fill) -> Result<()> {
        let (gpu, Fill { to, extent, .. }) = (self.gpu, whole);
        // SAFETY: the caller vouches for the box. A seam cuts no element of the pattern.
        unsafe {
            if let Some(pieces) = transfer::cut_at_seams(Transfer { to, from: to, extent }) {
                let mut fills =
                    pieces.iter().map(|it| Fill { to: it.to, extent: it.extent, ..whole });
                return fills.try_for_each(|piece| self.fill(piece));
            }
            let Some(owner) = transfer::home(to, extent).other_than(gpu) else {
                return transfer::fill(gpu, self.next()?.native, &whole);
            };
            self.run_on(owner, Command::Fill(whole))?;
        }
        self.mark().map(|end| memory::keep_until(to.address, end))
    }

    /// # Safety
    /// Both sides stay valid until the transfer has run.
    unsafe fn transfer(&mut self, whole: Transfer) -> Result<()> {
        let overlaps = whole.may_overlap();
        if let Some(pieces) = transfer::cut_at_seams(whole).filter(|_| !overlaps) {
            // SAFETY: the caller vouches for both sides.
            return pieces.into_iter().try_for_each(|piece| unsafe { self.transfer(piece) });
        }
        let route = match overlaps {
            true if whole.is_in_place() => return Ok(()),
            true => Route::Relayed { to: self.gpu, from: self.gpu },
            false => Route::of(self.gpu, &whole),
        };
        if let Route::Relayed { to, from } = route {
            let (gpu, relay) = (self.gpu, &mut self.next()?.relay);
            let buffer = match relay {
                Some(buffer) => buffer,
                None => relay.insert(Allocation::new(gpu, RELAY_BYTES, MemoryKind::Host)?),
            };
            let address = buffer.address();
            for piece in overlap::in_safe_order(transfer::split(whole, RELAY_BYTES)) {
                let between = transfer::packed(address, piece.extent);
                // SAFETY: the stream keeps the buffer, and the legs take turns with it.
                unsafe {
                    self.run_on(from, Command::Transfer(Transfer { to: between, ..piece }))?;
                    self.run_on(to, Command::Transfer(Transfer { from: between, ..piece }))?;
                }
            }
        } else if let Some(owner) = route.abroad() {
            // SAFETY: the caller vouches for both sides.
            unsafe { self.run_on(owner, Command::Transfer(whole)) }?;
        } else {
            // SAFETY: the caller vouches for both sides.
            unsafe { transfer::queue(self.next()?.native, &whole, route) }?;
        }
        if route != Route::Local {
            let end = self.mark()?;
            memory::keep_until(whole.to.address, end.clone());
            memory::keep_until(whole.from.address, end);
        }
        Ok(())
    }

    /// Has `gpu` do a transfer, a fill or a prefetch in this stream's order.
    ///
    /// # Safety
    /// As for [`Self::submit`].
    unsafe fn run_on(&mut self, gpu: &'static dyn Gpu, command: Command) -> Result<()> {
        if gpu == self.gpu {
            // SAFETY: the caller vouches for the command.
            return unsafe { self.submit(command) };
        }
        let start = self.mark()?;
        let index = self.helpers.iter().position(|helper| helper.gpu == gpu).unwrap_or_else(|| {
            self.helpers.push(Self::new(GpuState::of(gpu), self.monitor.clone()));
            self.helpers.len() - 1
        });
        // SAFETY: a wait names no memory, and the caller vouches for the command.
        unsafe {
            self.helpers[index].submit(Command::Wait(start))?;
            self.helpers[index].submit(command)?;
            let end = self.helpers[index].mark()?;
            self.submit(Command::Wait(end))
        }
    }
}

/// The stream has run all its commands by now.
impl Drop for Work {
    fn drop(&mut self) {
        let Some(stream) = self.stream.take() else { return };
        stream
            .channel
            .iter()
            .for_each(|channel| self.monitor.channels.detach(channel, &self.monitor));
        self.state.streams.give_back(stream);
    }
}
