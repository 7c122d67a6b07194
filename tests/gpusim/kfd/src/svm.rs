//! Managed memory without XNACK, as Linux's `kfd_svm.c` has it: it moves to a GPU only by a
//! prefetch, and back when the host touches it.
//!
//! The bytes stay where they are. They are made shared memory, whose page table entries can be
//! dropped without loss. That is done while they count as a GPU's and no kernel uses them, so an
//! entry that is there again shows that the host has been there.

use crate::{
    Errno, fail,
    machine::{Gpu, MACHINE},
    memory, now,
    visits::Backing,
};
use parking_lot::Mutex;
use rangemap::{RangeMap, RangeSet};
use std::{
    fs::File,
    ops::Range,
    os::unix::fs::FileExt,
    sync::{
        LazyLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

const PREFERRED: u32 = 0;
const PREFETCH: u32 = 1;
const ACCESS: u32 = 2;
const ACCESS_IN_PLACE: u32 = 3;
const NO_ACCESS: u32 = 4;
const SET_FLAGS: u32 = 5;
const CLEAR_FLAGS: u32 = 6;

const HOST: u32 = 0;
const NOWHERE: u32 = u32::MAX;
const COHERENT: u32 = 2;

const MIGRATE_START: u32 = 5;
const BY_PREFETCH: u32 = 0;
const BY_CPU_FAULT: u32 = 2;
const LOG_BYTES: usize = 1024;

const PAGE: u64 = 4096;
/// How much a touch takes back.
const GRANULE: u64 = 2 << 20;

static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
/// Keeps the hooks of a process without managed memory off the lock.
static IS_USED: AtomicBool = AtomicBool::new(false);
pub static PREFETCHES: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
struct State {
    ranges: RangeMap<u64, Attributes>,
    /// The allocations that running kernels have touched.
    in_use: RangeSet<u64>,
    logs: Vec<Log>,
}

/// Places are the ids of GPUs, or [`HOST`].
#[derive(Clone, PartialEq)]
struct Attributes {
    allocation: Range<u64>,
    /// A bit for each GPU.
    access: u64,
    flags: u32,
    preferred: u32,
    prefetch: u32,
    place: u32,
}

struct Log {
    descriptor: i32,
    gpu_id: u32,
    text: Vec<u8>,
}

fn drop_entries(range: &Range<u64>) {
    // SAFETY: the memory is shared, so it keeps its contents.
    unsafe { libc::madvise(range.start as _, (range.end - range.start) as _, libc::MADV_DONTNEED) };
}

fn has_entries(range: &Range<u64>) -> bool {
    static MAP: LazyLock<File> = LazyLock::new(|| {
        File::open("/proc/self/pagemap").unwrap_or_else(|error| fail(format!("pagemap: {error}")))
    });
    let mut entries = vec![0; ((range.end - range.start) / PAGE * 8) as usize];
    if let Err(error) = MAP.read_exact_at(&mut entries, range.start / PAGE * 8) {
        fail(format!("pagemap: {error}"));
    }
    entries.chunks(8).any(|entry| entry[7] & 0x80 != 0)
}

impl State {
    fn parts(&self, range: &Range<u64>) -> Vec<(Range<u64>, Attributes)> {
        let clipped = |part: &Range<u64>| part.start.max(range.start)..part.end.min(range.end);
        self.ranges.overlapping(range).map(|(part, it)| (clipped(part), it.clone())).collect()
    }

    /// HIP gives access, and nothing else, to managed memory before anyone has written it.
    fn adopt(&mut self, range: Range<u64>) -> Result<(), Errno> {
        let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
        let (bytes, protection) = (range.end - range.start, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the memory holds nothing yet.
        if unsafe { libc::mmap(range.start as _, bytes as _, protection, flags, -1, 0) } as isize
            == -1
        {
            return Err(libc::ENOMEM);
        }
        IS_USED.store(true, Relaxed);
        let (allocation, [preferred, prefetch]) = (range.clone(), [NOWHERE; 2]);
        let new =
            Attributes { allocation, access: 0, flags: COHERENT, preferred, prefetch, place: HOST };
        self.ranges.insert(range, new);
        Ok(())
    }

    fn put(&mut self, part: Range<u64>, it: Attributes, to: u32, trigger: u32) {
        let Attributes { place: from, prefetch, preferred, .. } = it;
        let (first, count, process) =
            (part.start / PAGE, (part.end - part.start) / PAGE, std::process::id());
        let line = format!(
            "{MIGRATE_START:x} {} -{process} @{first:x}({count:x}) {from:x}->{to:x} \
             {prefetch:x}:{preferred:x} {trigger}\n",
            now()
        );
        for log in self.logs.iter_mut().filter(|log| from != to && [from, to].contains(&log.gpu_id))
        {
            let mut mask = 0u64;
            // SAFETY: the call writes those 8 bytes, from where the program has written its mask.
            unsafe { libc::pread(log.descriptor, (&raw mut mask).cast(), 8, 0) };
            if mask >> (MIGRATE_START - 1) & 1 != 0 && log.text.len() + line.len() <= LOG_BYTES {
                log.text.extend(line.bytes());
            }
        }
        if to != HOST {
            drop_entries(&part);
        }
        self.ranges.insert(part, Attributes { place: to, ..it });
    }

    /// Gives the host what it has touched.
    fn settle(&mut self, range: &Range<u64>) {
        for (part, it) in self.parts(range) {
            if it.place == HOST || self.in_use.contains(&part.start) {
                continue;
            }
            for base in (part.start / GRANULE * GRANULE..part.end).step_by(GRANULE as usize) {
                let granule = base.max(part.start)..(base + GRANULE).min(part.end);
                if has_entries(&granule) {
                    self.put(granule, it.clone(), HOST, BY_CPU_FAULT);
                }
            }
        }
    }
}

pub fn set(range: Range<u64>, attributes: &[[u32; 2]]) -> Result<(), Errno> {
    let mut state = STATE.lock();
    if !state.ranges.overlaps(&range) && attributes.iter().all(|[kind, _]| *kind == ACCESS) {
        state.adopt(range.clone())?;
    }
    if !state.ranges.overlaps(&range) {
        drop(state);
        // Registered memory or a queue's, whose other attributes are hints.
        for &[kind, id] in attributes.iter().filter(|it| matches!(it[0], ACCESS..=NO_ACCESS)) {
            memory::register(range.clone(), MACHINE.gpu(id)?, kind != NO_ACCESS);
        }
        return Ok(());
    }
    PREFETCHES.fetch_add(attributes.iter().any(|[kind, _]| *kind == PREFETCH).into(), Relaxed);
    state.settle(&range);
    for (part, mut it) in state.parts(&range) {
        for &[kind, value] in attributes {
            match kind {
                PREFERRED => it.preferred = value,
                PREFETCH => it.prefetch = value,
                ACCESS | ACCESS_IN_PLACE => it.access |= 1 << MACHINE.gpu(value)?.index,
                NO_ACCESS => it.access &= !(1 << MACHINE.gpu(value)?.index),
                SET_FLAGS => it.flags |= value,
                CLEAR_FLAGS => it.flags &= !value,
                _ => fail(format!("attribute {kind} of shared virtual memory is not simulated")),
            }
        }
        // Any change repeats the last prefetch. Over PCIe, what two GPUs may use stays on the host.
        let to = match it.prefetch {
            NOWHERE => it.place,
            HOST => HOST,
            id if it.access & !(1 << MACHINE.gpu(id)?.index) != 0 => HOST,
            id => id,
        };
        state.put(part, it, to, BY_PREFETCH);
    }
    Ok(())
}

/// Otherwise ROCr asks only to describe a fault, and gets the answer for memory that is not there.
pub fn get(address: u64, attributes: &mut [[u32; 2]]) -> Result<(), Errno> {
    let ([[PREFERRED, value]], Some(it)) = (attributes, STATE.lock().ranges.get(&address).cloned())
    else {
        return Err(libc::EFAULT);
    };
    *value = it.preferred;
    Ok(())
}

pub fn unmapped(range: Range<u64>) {
    if IS_USED.load(Relaxed) && !range.is_empty() {
        STATE.lock().ranges.remove(range);
    }
}

/// What a kernel finds at an address, if that is managed memory to which its GPU has access.
pub fn reach(address: u64, gpu: &Gpu) -> Option<Backing> {
    let mut state = IS_USED.load(Relaxed).then(|| STATE.lock())?;
    let allocation = state.ranges.get(&address)?.allocation.clone();
    state.settle(&allocation);
    state.in_use.insert(allocation);
    let (range, it) = state.ranges.get_key_value(&address)?;
    let owner = MACHINE.gpu(it.place).ok().map(|owner| owner.index);
    let backing = Backing { range: range.clone(), owner, is_coherent: it.flags & COHERENT != 0 };
    (it.access & 1 << gpu.index != 0).then_some(backing)
}

/// For when no kernel runs any more.
pub fn rest() {
    let Some(mut state) = IS_USED.load(Relaxed).then(|| STATE.lock()) else { return };
    for used in std::mem::take(&mut state.in_use) {
        state
            .parts(&used)
            .iter()
            .filter(|it| it.1.place != HOST)
            .for_each(|it| drop_entries(&it.0));
    }
}

/// The descriptor is a plain file, which takes the mask of events. Reading it is hooked.
pub fn open_log(gpu: &Gpu) -> i32 {
    // SAFETY: the name is a C string, and the new descriptor is the program's.
    let descriptor = unsafe { libc::memfd_create(c"kfd_smi_ev".as_ptr(), 0) };
    STATE.lock().logs.push(Log { descriptor, gpu_id: gpu.id(), text: Vec::new() });
    descriptor
}

/// Up to so many bytes of a log, or `None` if the descriptor is anything else.
pub fn read_log(descriptor: i32, most: usize) -> Option<Vec<u8>> {
    let mut state = IS_USED.load(Relaxed).then(|| STATE.lock())?;
    let index = state.logs.iter().position(|log| log.descriptor == descriptor)?;
    state.settle(&(0..u64::MAX));
    let text = &mut state.logs[index].text;
    Some(text.drain(..most.min(text.len())).collect())
}
