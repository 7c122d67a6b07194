//! Stream memory operations: a stream writes a word, or waits for one.
//!
//! A host thread or a kernel does that, as the device's [`WordAccess`] says.

use crate::memory::{self, Access};
use crate::module::{self, Arguments, OwnKernel, Shape};
use crate::{Context, Result, Stream, fail};
use anywarp_device::{Advice, Command, Fault, KernelFault, Place, Transfer, WordAccess};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// A wait stays awake this long, and then naps for as long.
const SPIN: Duration = Duration::from_micros(50);

const NAME: &str = "anywarp_stream_value";

static KERNEL: OwnKernel = OwnKernel::new(include_str!("../../kernels/stream/values.ptx"), NAME);

/// The waits have the numbers of CUDA's flags, and the kernel knows them all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Until the word minus the value is not negative, in wrapping arithmetic.
    AtLeast = 0,
    Equal = 1,
    /// Until the word and the value share a bit.
    And = 2,
    /// Until some bit is in neither.
    Nor = 3,
    Write = 4,
    /// Needs no work: each operation is complete, and visible to all, before the next.
    Barrier,
}

#[derive(Clone, Copy)]
pub struct Operation {
    pub action: Action,
    pub address: u64,
    pub value: u64,
    /// 4 or 8.
    pub bytes: usize,
}

pub struct Batch {
    pub context: Arc<Context>,
    pub operations: Vec<Operation>,
    /// The operations in the program's form, which a graph's node reports back.
    pub given: Box<[[u64; 6]]>,
    commands: Vec<Command>,
}

impl Operation {
    /// The word's place for the host, which may be in the device's memory, and for a kernel.
    fn locate(&self, context: &Context) -> Result<(Place, u64)> {
        let Self { action, address, bytes, .. } = *self;
        if !address.is_multiple_of(bytes as u64) {
            fail!(InvalidValue, "{address:#x} is not aligned to {bytes} bytes");
        }
        let address = memory::registered_as(address).unwrap_or(address);
        let allocation = memory::containing(address, bytes)?;
        if action == Action::Write {
            allocation.check_holds(address, bytes, Access::ReadWrite)?;
        }
        let on_host = allocation.kind != memory::Kind::Device;
        if !on_host && allocation.ordinal != context.device.ordinal {
            fail!(InvalidValue, "{address:#x} is in another device's memory");
        }
        if allocation.kind == memory::Kind::Managed {
            context.device.backend.advise(address, bytes, Advice::Polled)?;
        }
        Ok((Place::linear(address, on_host), allocation.on_device(address)))
    }

    fn passes(&self, word: u64) -> bool {
        let shift = 64 - 8 * self.bytes;
        let (word, value) = (word << shift, self.value << shift);
        match self.action {
            Action::AtLeast => word.wrapping_sub(value).cast_signed() >= 0,
            Action::Equal => word == value,
            Action::And => word & value != 0,
            _ => !(word | value) >> shift != 0,
        }
    }

    /// # Safety
    /// The word is valid and aligned.
    unsafe fn read(&self, from: Place, context: &Context) -> Result<u64> {
        let mut word = 0u64;
        let to = Place::linear(&raw mut word as u64, true);
        // SAFETY: the caller's promise, and the copy has ended when the call returns.
        unsafe {
            match (from.on_host, self.bytes) {
                (true, 4) => word = AtomicU32::from_ptr(from.address as _).load(SeqCst).into(),
                (true, _) => word = AtomicU64::from_ptr(from.address as _).load(SeqCst),
                (false, bytes) => context.setup_queue.transfer_now(Transfer {
                    to,
                    from,
                    extent: [bytes, 1, 1],
                })?,
            }
        }
        Ok(word)
    }

    /// # Safety
    /// The word is valid and aligned, and for a write it is the host's.
    unsafe fn run_on_host(&self, place: Place, context: &Context) {
        let (start, Self { action, value, bytes, .. }) = (Instant::now(), *self);
        while !context.monitor.is_cancelled() {
            // SAFETY: the caller's promise.
            unsafe {
                match (action, bytes) {
                    (Action::Write, 4) => {
                        return AtomicU32::from_ptr(place.address as _).store(value as u32, SeqCst);
                    }
                    (Action::Write, _) => {
                        return AtomicU64::from_ptr(place.address as _).store(value, SeqCst);
                    }
                    _ => match self.read(place, context) {
                        Ok(word) if self.passes(word) => return,
                        Ok(_) if start.elapsed() < SPIN => std::thread::yield_now(),
                        Ok(_) => std::thread::sleep(SPIN),
                        // What follows the wait must not run as if it had passed.
                        Err(_) => context
                            .monitor
                            .fail(KernelFault { kernel: NAME.into(), fault: Fault::Device }),
                    },
                }
            }
        }
    }

    fn command(self, context: &Arc<Context>) -> Result<Command> {
        let (place, on_device) = self.locate(context)?;
        let for_host = match context.device.properties().word_access {
            WordAccess::Host => Some(Place { on_host: true, ..place }),
            WordAccess::KernelsWrite => (self.action != Action::Write).then_some(place),
            WordAccess::Kernels => None,
        };
        if let Some(place) = for_host {
            let context = context.clone();
            // SAFETY: the word is in an allocation, and freeing that waits for the queues.
            return Ok(Command::Call(Arc::new(move || unsafe {
                self.run_on_host(place, &context)
            })));
        }
        let words = [on_device, self.value, self.action as u64, self.bytes as u64];
        let arguments = Arguments::Packed(&words.map(u64::to_le_bytes).concat());
        let shape = Shape {
            grid: [1; 3],
            block: [1; 3],
            dynamic_shared_bytes: 0,
            cooperative: false,
            cluster: None,
        };
        // SAFETY: the words are the kernel's parameters.
        Ok(unsafe { module::prepare(KERNEL.handle()?, shape, arguments, context) }?.into_command())
    }
}

impl Batch {
    pub fn new(
        context: Arc<Context>,
        operations: Vec<Operation>,
        given: Box<[[u64; 6]]>,
    ) -> Result<Arc<Self>> {
        let with_work = operations.iter().filter(|it| it.action != Action::Barrier);
        let commands = with_work.map(|it| it.command(&context)).collect::<Result<_>>()?;
        Ok(Arc::new(Self { context, operations, given, commands }))
    }

    /// # Safety
    /// The stream is of the batch's context and not capturing, and the words are still allocated.
    pub(crate) unsafe fn enqueue(&self, stream: &Stream) -> Result<()> {
        // SAFETY: the caller's promise, and freeing waits for the queues.
        self.commands.iter().try_for_each(|command| unsafe { stream.enqueue(command.clone()) })
    }

    pub(crate) fn waits(&self) -> bool {
        self.operations.iter().any(|it| !matches!(it.action, Action::Write | Action::Barrier))
    }

    /// Whether only addresses, values and the tests of waits differ.
    pub(crate) fn is_shaped_like(&self, other: &Self) -> bool {
        let shape = |it: &Operation| (it.action == Action::Write, it.bytes);
        self.operations.iter().map(shape).eq(other.operations.iter().map(shape))
    }
}
