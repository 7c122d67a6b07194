//! That threads, streams and the host see each other's work when CUDA says that they do.

use crate::check::Check;
use crate::session::{Place, Session, compare, release_later};
use anyhow::{Result, ensure};
use anywarp_driver::abi::{self, CUstream};
use anywarp_driver::call;
use std::sync::atomic::{AtomicU32, Ordering::Acquire};
use std::time::{Duration, Instant};
use std::{ffi::c_void, fs, ptr::null_mut, thread};

const PTX: &str = include_str!("../../kernels/selftest/ordering.ptx");

/// As the kernel's `Way`.
const WAYS: [&str; 4] = ["fences", "acquire and release", "ld.cg and st.cg", "atomics"];

const WORDS: usize = 256;
const PATIENCE: Duration = Duration::from_secs(60);

pub fn checks() -> Vec<Check> {
    let by =
        |(way, name)| Check::plain(format!("ordering/blocks by {name}"), move |it| relay(it, way));
    let others = [
        Check::plain("ordering/a lock", lock),
        Check::plain("ordering/barriers of the largest block", barriers),
        Check::plain("ordering/streams behind a host function", streams),
        Check::plain("ordering/a kernel's flag in pinned memory", kernels_flag),
        Check::plain("ordering/a stream's flag in pinned memory", streams_flag),
        Check::plain("ordering/printf", printf),
        Check::plain("ordering/a trap", trap),
    ];
    (0..).zip(WAYS).map(by).chain(others).collect()
}

fn relay(session: &Session, way: u64) -> Result<()> {
    const BLOCKS: u32 = 128;
    const SLOT_WORDS: usize = 128;
    let mut slots = vec![0u32; (BLOCKS as usize + 1) * SLOT_WORDS];
    // The first block's flag.
    slots[SLOT_WORDS / 2] = 1;
    let (tickets, slots) =
        (session.place(Place::Device, &[0u32])?, session.place(Place::Device, &slots)?);
    // SAFETY: each block has a slot, and one more follows.
    unsafe { session.run(PTX, c"relay", [BLOCKS, 32], &[tickets, slots, way]) }?;
    let last = slots + u64::from(BLOCKS) * 4 * SLOT_WORDS as u64;
    session.expect(last, &Vec::from_iter((1..=32).map(|step| step * BLOCKS)))
}

fn lock(session: &Session) -> Result<()> {
    let words = session.place(Place::Device, &[0u32; WORDS])?;
    // SAFETY: the kernel touches those two words.
    unsafe { session.run(PTX, c"count_under_lock", [8, 64], &[words, words + 512]) }?;
    session.expect(words + 512, &[8 * 64u32])
}

fn barriers(session: &Session) -> Result<()> {
    const ROUNDS: u32 = 20;
    let threads =
        session.driver.attribute(0, abi::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)? as u32;
    let expected = Vec::from_iter((0..4 * threads).map(|it| (it + 33 * ROUNDS) % threads));
    let results = session.allocate(Place::Device, size_of_val(&*expected))?;
    // SAFETY: each thread has a word.
    unsafe { session.run(PTX, c"rotate", [4, threads], &[results, ROUNDS.into()]) }?;
    session.expect(results, &expected)
}

fn new_stream(session: &Session) -> Result<CUstream> {
    let mut stream = null_mut();
    // SAFETY: the call writes one handle.
    unsafe { call!(session.driver, cuStreamCreate(&mut stream, abi::CU_STREAM_NON_BLOCKING)) }?;
    release_later!(session, cuStreamDestroy_v2(stream));
    Ok(stream)
}

/// The kernels are queued while the function still runs, and are the first to use their outputs.
fn streams(session: &Session) -> Result<()> {
    unsafe extern "C" fn fill_late(words: *mut c_void) {
        thread::sleep(Duration::from_millis(200));
        // SAFETY: it is `input`, which the first kernel has yet to read.
        unsafe { *words.cast() = [7u32; WORDS] };
    }
    let (driver, kernel) = (&session.driver, session.kernel(PTX, c"increment")?);
    let (first, second, shape) = (new_stream(session)?, new_stream(session)?, [1, WORDS as u32]);
    let (input, mut event) = (session.place(Place::Pinned, &[0u32; WORDS])?, null_mut());
    let (between, output) =
        (session.allocate(Place::Device, 4 * WORDS)?, session.allocate(Place::Device, 4 * WORDS)?);
    // SAFETY: each buffer has a word for each thread.
    unsafe {
        // This compiles it, so that the next launches come in time.
        session.launch((kernel, first), shape, &[input, input])?;
        call!(driver, cuEventCreate(&mut event, 0))?;
        call!(driver, cuLaunchHostFunc(first, Some(fill_late), input as _))?;
        session.launch((kernel, first), shape, &[between, input])?;
        call!(driver, cuEventRecord(event, first))?;
        call!(driver, cuStreamWaitEvent(second, event, 0))?;
        session.launch((kernel, second), shape, &[output, between])?;
        call!(driver, cuStreamSynchronize(second))?;
    }
    session.expect(output, &[9u32; WORDS])
}

/// Polls with no call to the driver.
///
/// # Safety
/// The word is pinned memory.
unsafe fn await_flag(word: u64) -> Result<()> {
    // SAFETY: the caller's promise.
    let (flag, start) = (unsafe { AtomicU32::from_ptr(word as _) }, Instant::now());
    while flag.load(Acquire) == 0 {
        ensure!(start.elapsed() < PATIENCE, "the host never saw the flag");
        thread::yield_now();
    }
    Ok(())
}

fn kernels_flag(session: &Session) -> Result<()> {
    let (words, flag) =
        (session.place(Place::Pinned, &[0u32; WORDS])?, session.place(Place::Pinned, &[0u32])?);
    // SAFETY: each thread has a word, and none is written once the flag is raised.
    let found = unsafe {
        session.launch(
            (session.kernel(PTX, c"publish")?, null_mut()),
            [1, WORDS as u32],
            &[words, flag],
        )?;
        await_flag(flag)?;
        *(words as *const [u32; WORDS])
    };
    compare(&found, &Vec::from_iter(1..=WORDS as u32))
}

fn streams_flag(session: &Session) -> Result<()> {
    let (stream, flag) = (new_stream(session)?, session.place(Place::Pinned, &[0u32])?);
    // SAFETY: it is a word of pinned memory.
    unsafe {
        call!(session.driver, cuStreamWriteValue32_v2(stream, flag, 1, 0))?;
        await_flag(flag)
    }
}

fn printf(session: &Session) -> Result<()> {
    const BLOCKS: u32 = 8;
    let format = session.place(Place::Device, c"block %u\n".to_bytes_with_nul())?;
    let arguments = session.allocate(Place::Device, 8 * BLOCKS as usize)?;
    // SAFETY: each block has room for its argument, and a null stream stands for all.
    unsafe {
        session.run(PTX, c"print", [BLOCKS, 1], &[format, arguments])?;
        libc::fflush(null_mut());
    }
    let printed = fs::read("/proc/self/fd/1")?;
    let printed = String::from_utf8_lossy(&printed);
    let count = |block| printed.lines().filter(|line| *line == format!("block {block}")).count();
    compare(&Vec::from_iter((0..BLOCKS).map(count)), &[1; BLOCKS as usize])
}

fn trap(session: &Session) -> Result<()> {
    // SAFETY: the kernel touches no memory.
    let outcome = unsafe { session.run(PTX, c"stop", [4, 32], &[70]) };
    let codes = [outcome, session.driver.synchronize()].map(|it| it.err().map_or(0, |it| it.code));
    compare(&codes, &[abi::CUDA_ERROR_LAUNCH_FAILED; 2])
}
