//! Runs the blocks of a compiled kernel on the calling thread.

mod checks;
mod parking;
mod residents;
pub(super) mod signals;
mod succession;
mod unrolled;

pub use residents::Residency;

use super::pace::Pace;
use super::pages::Pages;
use crate::{Checker, Fault};
use anywarp_contract::cpu::{self, Block, Helpers, Image, Schedule};
use anywarp_contract::launch::{Header, MAX_VARIABLE_ALIGNMENT};
use parking::Scheduler;
use std::ffi::c_char;
use std::io;
use std::ops::Range;
use std::sync::Arc;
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
    pub residency: &'a Residency<'a>,
}

impl Launch<'_> {
    fn header(&self) -> Header {
        // SAFETY: an argument block starts with a header.
        unsafe { self.arguments.cast::<Header>().read_unaligned() }
    }
}

/// One worker's memory for the blocks that it runs, kept between launches.
pub struct Scratch {
    worker: u32,
    /// Never empty. A worker has several blocks only while they wait.
    slots: Vec<Slot>,
}

/// One block's memory, and where its lanes are.
#[derive(Default)]
struct Slot {
    memory: Option<Pages>,
    scheduler: Scheduler,
}

/// Shared memory has slack on both sides, and its alignment may push it on by as much again.
const FRAMES_OFFSET: usize = (cpu::SHARED_BYTES as usize + 3 * cpu::SHARED_SLACK)
    .next_multiple_of(MAX_VARIABLE_ALIGNMENT as usize);
const _: () = assert!(cpu::SHARED_SLACK.is_multiple_of(MAX_VARIABLE_ALIGNMENT as usize));

impl Scratch {
    /// `worker` is what kernels see as their multiprocessor's number.
    pub fn new(worker: u32) -> Self {
        Self { worker, slots: vec![Slot::default()] }
    }

    /// Gives back what a kernel with very large frames took.
    pub fn trim(&mut self) {
        const KEPT_BYTES: usize = 32 << 20;
        self.slots[0].memory.take_if(|memory| memory.len() > KEPT_BYTES);
    }
}

impl Slot {
    fn reserve(&mut self, kernel: &CpuKernel) -> Result<*mut u8, Fault> {
        let bytes = FRAMES_OFFSET + kernel.all_frames_bytes();
        if self.memory.as_ref().is_none_or(|memory| memory.len() < bytes) {
            self.memory = Pages::zeroed(bytes).ok();
        }
        self.memory.as_ref().map(Pages::start).ok_or(Fault::OutOfMemory)
    }
}

type Entry = unsafe extern "C" fn(*mut Block);

/// A kernel's code, mapped into this process.
#[derive(Clone)]
pub struct CpuKernel {
    code: Arc<Pages>,
    /// If it only stands in for better code.
    interim: Option<succession::Interim>,
    entry: usize,
    threads: u32,
    frame_bytes: usize,
    argument_align: usize,
    schedule: Schedule,
    forms: Option<Arc<unrolled::Forms>>,
    pace: Arc<Pace>,
    habits: Arc<residents::Habits>,
}

/// The [`Block`] that code sees, followed by what the helpers need.
#[repr(C)]
struct Running<'a> {
    block: Block,
    kernel: &'a CpuKernel,
    launch: &'a Launch<'a>,
    scheduler: &'a mut Scheduler,
    /// What a helper found, which counts for more than the trap that follows it.
    fault: Option<Fault>,
    /// The block stopped at a bad access, which this worker or another has reported.
    is_abandoned: bool,
    recent: checks::Recent,
}

impl Running<'_> {
    fn has_stopped(&self) -> bool {
        self.block.trapped != 0
            || self.fault.is_some()
            || self.launch.cancelled.load(Ordering::Relaxed)
    }
}

impl CpuKernel {
    pub fn load(image: &Image) -> io::Result<Self> {
        if image.entry as usize >= image.code.len() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Self {
            code: Pages::executable(&image.code)?.into(),
            interim: None,
            entry: image.entry as usize,
            threads: image.threads,
            frame_bytes: image.frame_bytes as usize,
            argument_align: image.argument_align as usize,
            schedule: image.schedule.clone(),
            forms: image.sizes.as_deref().map(|it| unrolled::Forms::new(it).into()),
            pace: Arc::default(),
            habits: Arc::default(),
        })
    }

    pub(super) fn set_unroller(&self, unroller: Box<dyn crate::Unroller>) {
        if let Some(forms) = &self.forms {
            forms.unroller.get_or_init(|| unroller);
        }
    }

    pub fn argument_align(&self) -> usize {
        self.argument_align
    }

    /// The pace of its blocks, if none can wait for another.
    pub(super) fn independent_blocks(&self) -> Option<&Pace> {
        let current = self.current();
        (current.schedule == Schedule::Rounds).then_some(&current.pace)
    }

    pub(super) fn has_waited(&self) -> bool {
        self.current().habits.waits.load(Ordering::Relaxed)
    }

    /// Runs the blocks with these linear indices, begun in order, and stops at the first fault.
    ///
    /// # Safety
    /// `launch.arguments` is this kernel's argument block, with the block shape that it was
    /// compiled for, and the kernel's accesses are valid or else fault.
    pub unsafe fn run(
        &self,
        launch: &Launch<'_>,
        blocks: &mut dyn Iterator<Item = Range<u64>>,
        scratch: &mut Scratch,
    ) -> Result<(), Fault> {
        if let Some(interim) = &self.interim {
            // SAFETY: the caller vouches for all.
            return unsafe { interim.run(launch, blocks, scratch) };
        }
        if self.schedule != Schedule::Rounds {
            // SAFETY: the caller vouches for all.
            return unsafe { residents::run(self, launch, &mut blocks.flatten(), scratch) };
        }
        let grid = launch.header().grid;
        let mut count = 0;
        let mut run_all = |running: &mut Running<'_>, unrolled: Option<cpu::UnrolledEntry>| {
            for mut range in &mut *blocks {
                count += range.end - range.start;
                if let Some(entry) = unrolled {
                    // SAFETY: it was chosen for this launch.
                    unsafe { self.run_unrolled(entry, running, &mut range) };
                }
                running.block.id = coordinates(range.start, grid);
                for _ in range {
                    if running.has_stopped() {
                        return Ok(0);
                    }
                    // SAFETY: the block is set up as the code expects; the caller vouches for the rest.
                    unsafe { self.entry()((&raw mut *running).cast()) };
                    advance(&mut running.block.id, grid);
                }
            }
            Ok(count)
        };
        let (worker, slot) = (scratch.worker, &mut scratch.slots[0]);
        // SAFETY: the caller vouches for the kernel.
        let mut run =
            |unrolled| unsafe { self.enter(launch, worker, slot, |it| run_all(it, unrolled)) };
        match &self.forms {
            // SAFETY: the caller vouches for the arguments.
            Some(forms) => unsafe { forms.choose(launch, run) },
            None => run(None).map(drop),
        }
    }

    /// Calls `body`, which runs the kernel's code in this slot. A fault takes the place of its result.
    ///
    /// # Safety
    /// As for [`Self::run`]. While it runs that code, `body` holds no lock and owns nothing to drop.
    unsafe fn enter<T>(
        &self,
        launch: &Launch<'_>,
        worker: u32,
        slot: &mut Slot,
        body: impl FnOnce(&mut Running<'_>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let memory = slot.reserve(self)?;
        let mut running = Running {
            block: Block {
                arguments: launch.arguments,
                shared: memory.wrapping_add(cpu::SHARED_SLACK),
                frames: memory.wrapping_add(FRAMES_OFFSET),
                id: [0; 3],
                worker,
                warp: 0,
                trapped: 0,
                cache_bytes: *super::caches::BYTES,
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
            scheduler: &mut slot.scheduler,
            fault: None,
            is_abandoned: false,
            recent: Default::default(),
        };
        let (mut body, mut outcome) = (Some(body), Err(Fault::Device));
        let mut call = || body.take().into_iter().for_each(|body| outcome = body(&mut running));
        // SAFETY: the caller vouches for the arguments. Only the kernel's code and the reading of
        // its strings can fault, and neither holds a lock.
        let caught = unsafe { signals::catch(&mut call) };
        // SAFETY: every x86-64 has it. It orders the kernel's stores past the cache before later ones.
        unsafe { std::arch::x86_64::_mm_sfence() };
        caught?;
        match (running.fault, running.block.trapped) {
            (Some(fault), _) => Err(fault),
            (None, bits) if bits != 0 && !running.is_abandoned => Err(Fault::from_bits(bits)),
            (None, _) => outcome,
        }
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
    let thread = coordinates(thread.into(), running.launch.header().block);
    let assertion = Assertion { block: running.block.id, thread, message, file, line, function };
    // SAFETY: the kernel vouches for its strings.
    unsafe { running.launch.reporter.assert_failed(assertion) }
}

extern "C" fn nanoseconds() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as u64)
}
