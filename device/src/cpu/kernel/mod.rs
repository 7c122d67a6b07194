//! Runs the blocks of a compiled kernel on the calling thread.

mod checks;
mod parking;
pub(super) mod signals;

use super::pages::Pages;
use crate::Checker;
use anywarp_contract::cpu::{self, Block, Helpers, Image, Schedule};
use anywarp_contract::launch::Header;
use parking::Scheduler;
use std::ffi::c_char;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

/// The stack that a thread needs to run kernels: big ones spill many vectors.
pub const STACK_BYTES: usize = 64 << 20;

/// Receives what a kernel has to say. The pointers are the kernel's, valid during the call only.
pub trait Reporter: Sync {
    /// Returns the number of arguments that the format consumed.
    ///
    /// # Safety
    /// `format` is null or a C string, and `arguments` holds what it asks for, naturally aligned.
    unsafe fn printf(&self, format: *const c_char, arguments: *const u8) -> i32;

    /// # Safety
    /// The strings in `assertion` are C strings.
    unsafe fn assert_failed(&self, assertion: Assertion);
}

pub struct Assertion {
    pub block: [u32; 3],
    pub thread: [u32; 3],
    pub message: *const c_char,
    pub file: *const c_char,
    pub line: u32,
    pub function: *const c_char,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("it executed `trap`")]
    Trap,
    #[error("it accessed an illegal address{}", .0.map(|it| format!(", {it:#x}")).unwrap_or_default())]
    IllegalAddress(Option<u64>),
    #[error("it accessed a misaligned address")]
    MisalignedAddress,
    #[error("a thread's stack overflowed")]
    StackOverflow,
    #[error("an assertion failed")]
    Assert,
    #[error("its threads wait at barriers that can never complete")]
    Deadlock,
    #[error("there is no memory for its threads' registers and local variables")]
    OutOfMemory,
    #[error("the device reported an error")]
    Device,
}

/// What all workers of one launch share.
pub struct Launch<'a> {
    /// The argument block of `anywarp_contract::launch`.
    pub arguments: *const u8,
    pub reporter: &'a dyn Reporter,
    /// Once set, workers give up, even in a block that waits for another.
    pub cancelled: &'a AtomicBool,
    pub checker: Option<&'a dyn Checker>,
    /// Whether a worker has given the checker a bad access.
    pub reported: &'a AtomicBool,
}

/// One worker's memory for the block that it runs, kept between launches.
pub struct Scratch {
    worker: u32,
    memory: Option<Pages>,
    scheduler: Scheduler,
}

const FRAMES_OFFSET: usize = cpu::SHARED_BYTES as usize + 2 * cpu::SHARED_SLACK;

impl Scratch {
    /// `worker` is what kernels see as their multiprocessor's number.
    pub fn new(worker: u32) -> Self {
        Self { worker, memory: None, scheduler: Scheduler::default() }
    }

    fn reserve(&mut self, bytes: usize) -> io::Result<*mut u8> {
        match &self.memory {
            Some(memory) if memory.len() >= bytes => Ok(memory.start()),
            _ => Ok(self.memory.insert(Pages::zeroed(bytes)?).start()),
        }
    }
}

type Entry = unsafe extern "C" fn(*mut Block);

/// A kernel's code, mapped into this process.
pub struct Kernel {
    code: Pages,
    entry: usize,
    threads: u32,
    frame_bytes: usize,
    schedule: Schedule,
}

/// The [`Block`] that code sees, followed by what the helpers need.
#[repr(C)]
struct Running<'a> {
    block: Block,
    kernel: &'a Kernel,
    launch: &'a Launch<'a>,
    scheduler: &'a mut Scheduler,
    shape: [u32; 3],
    /// What a helper found, which counts for more than the trap that follows it.
    fault: Option<Fault>,
    /// The block stopped at a bad access, which this worker or another has reported.
    is_abandoned: bool,
    recent: checks::Recent,
}

impl Kernel {
    pub fn load(image: &Image) -> io::Result<Self> {
        if image.entry as usize >= image.code.len() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Self {
            code: Pages::executable(&image.code)?,
            entry: image.entry as usize,
            threads: image.threads,
            frame_bytes: image.frame_bytes as usize,
            schedule: image.schedule.clone(),
        })
    }

    /// Runs the blocks with these linear indices, in order, and stops at the first fault.
    ///
    /// # Safety
    /// `launch.arguments` is this kernel's argument block, with the block shape that it was
    /// compiled for, and the kernel's accesses are valid or else fault.
    pub unsafe fn run(
        &self,
        launch: &Launch<'_>,
        blocks: Range<u64>,
        scratch: &mut Scratch,
    ) -> Result<(), Fault> {
        let memory = scratch
            .reserve(FRAMES_OFFSET + self.all_frames_bytes())
            .map_err(|_| Fault::OutOfMemory)?;
        // SAFETY: an argument block starts with a header.
        let header = unsafe { launch.arguments.cast::<Header>().read_unaligned() };
        let mut running = Running {
            block: Block {
                arguments: launch.arguments,
                shared: memory.wrapping_add(cpu::SHARED_SLACK),
                frames: memory.wrapping_add(FRAMES_OFFSET),
                id: coordinates(blocks.start, header.grid),
                worker: scratch.worker,
                warp: 0,
                trapped: 0,
                helpers: Helpers {
                    park: parking::park,
                    printf,
                    assert_failed,
                    nanoseconds,
                    check: checks::check,
                },
            },
            kernel: self,
            launch,
            scheduler: &mut scratch.scheduler,
            shape: header.block,
            fault: None,
            is_abandoned: false,
            recent: Default::default(),
        };
        let mut outcome = Ok(());
        // SAFETY: the caller vouches for the arguments. Only the kernel's code and the reading of
        // its strings can fault, and neither holds a lock.
        unsafe {
            signals::catch(&mut || {
                outcome = self.run_blocks(&mut running, blocks.end - blocks.start)
            })
        }?;
        outcome
    }

    /// # Safety
    /// As for [`Self::run`].
    unsafe fn run_blocks(&self, running: &mut Running<'_>, count: u64) -> Result<(), Fault> {
        // SAFETY: an argument block starts with a header.
        let grid = unsafe { running.block.arguments.cast::<Header>().read_unaligned() }.grid;
        for _ in 0..count {
            if running.launch.cancelled.load(Ordering::Relaxed) {
                break;
            }
            let outcome = match self.schedule {
                // SAFETY: the block is set up as the code expects; the caller vouches for the rest.
                Schedule::Rounds => unsafe {
                    self.entry()((&raw mut *running).cast());
                    Ok(())
                },
                // SAFETY: as above.
                Schedule::Parking { .. } => unsafe { parking::run_block(running) },
            };
            match (running.fault, running.block.trapped) {
                (Some(fault), _) => return Err(fault),
                _ if running.is_abandoned => break,
                (None, 0) => outcome?,
                (None, bits) if bits & cpu::STACK_OVERFLOW != 0 => {
                    return Err(Fault::StackOverflow);
                }
                (None, _) => return Err(Fault::Trap),
            }
            advance(&mut running.block.id, grid);
        }
        Ok(())
    }

    fn all_frames_bytes(&self) -> usize {
        (self.threads as usize).div_ceil(cpu::LANES) * self.frame_bytes
    }

    fn entry(&self) -> Entry {
        // SAFETY: the compiler put a function of this type at this offset.
        unsafe { std::mem::transmute::<*mut u8, Entry>(self.code.start().wrapping_add(self.entry)) }
    }
}

fn coordinates(index: u64, [x, y, _]: [u32; 3]) -> [u32; 3] {
    let (x, y) = (u64::from(x), u64::from(y));
    [(index % x) as u32, (index / x % y) as u32, (index / x / y) as u32]
}

fn advance(id: &mut [u32; 3], grid: [u32; 3]) {
    for (coordinate, size) in id.iter_mut().zip(grid) {
        *coordinate += 1;
        if *coordinate < size {
            return;
        }
        *coordinate = 0;
    }
}

unsafe extern "C" fn printf(block: *mut Block, format: *const c_char, arguments: *const u8) -> i32 {
    // SAFETY: every `Block` is the start of a `Running`, and the kernel vouches for its pointers.
    unsafe { (*block.cast::<Running<'_>>()).launch.reporter.printf(format, arguments) }
}

unsafe extern "C" fn assert_failed(
    block: *mut Block,
    thread: u32,
    message: *const c_char,
    file: *const c_char,
    line: u32,
    function: *const c_char,
) {
    // SAFETY: every `Block` is the start of a `Running`.
    let running = unsafe { &mut *block.cast::<Running<'_>>() };
    running.fault = Some(Fault::Assert);
    let thread = coordinates(thread.into(), running.shape);
    let assertion = Assertion { block: running.block.id, thread, message, file, line, function };
    // SAFETY: the kernel vouches for its strings.
    unsafe { running.launch.reporter.assert_failed(assertion) }
}

extern "C" fn nanoseconds() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as u64)
}
