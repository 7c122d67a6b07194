//! Reads what kernels print, and their faults. `anywarp_contract::gpu::Reports` has the format.

use super::memory::Allocation;
use super::native::{Gpu, NativeStream};
use crate::{
    FailedAssertion, Fault, KernelFault, Memory, MemoryKind, Monitor, Record, Result, printf,
};
use anywarp_contract::fault;
use anywarp_contract::gpu::{Counters, Dispatch, RecordKind, Reports};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::mem::offset_of;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

/// The least size of a ring. A program may ask for more.
const RING_BYTES: usize = 4 << 20;

/// A record's kind takes the low bits of its first word, and its launch's tag the next.
const TAG_STEP: u32 = 4;

/// Kernels count polls and not time, which also passes while they are suspended. A poll goes to a
/// GPU's last cache and back, and is taken to last this long.
const POLLS_PER_SECOND: f64 = 2e6;

static NEXT_TAG: AtomicU32 = AtomicU32::new(0);

/// Every channel. The lock also keeps one from starting afresh while it is being halted.
pub(super) static CHANNELS: Mutex<Vec<Weak<Channel>>> = Mutex::new(Vec::new());

static LAST_READER: OnceLock<libc::pthread_t> = OnceLock::new();

/// For the thread that runs the exit handlers, among which the driver frees the channels' memory.
pub(super) fn leave_to_this_thread() {
    LAST_READER.get_or_init(this_thread);
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

/// What one stream's kernels report through.
pub struct Channel {
    pub(super) gpu: &'static dyn Gpu,
    pub stream: &'static dyn NativeStream,
    /// Whether the host has set [`Counters::stopped`].
    pub halted: AtomicBool,
    reports: Allocation,
    counters: Allocation,
    capacity: usize,
    /// The code of each kernel that has been launched: a multiple of [`fault::END`].
    fault_codes: Mutex<HashMap<Arc<str>, u64>>,
}

/// The channels of the queues that share a monitor.
#[derive(Default)]
pub(crate) struct Channels(Mutex<Vec<Arc<Channel>>>);

impl Channels {
    /// Moves what kernels have reported to `monitor`. It does not call the driver, so a callback may.
    pub(crate) fn collect(&self, monitor: &Monitor) {
        if LAST_READER.get().is_some_and(|&thread| thread != this_thread()) {
            return;
        }
        let channels = self.0.lock();
        // The faults come first, so that none is known without its record.
        let faults: Vec<_> = channels.iter().filter_map(|channel| channel.fault()).collect();
        let records = in_launch_order(NEXT_TAG.load(Relaxed), |wanted, records| {
            channels.iter().for_each(|channel| channel.read(wanted, records));
        });
        records.for_each(|record| monitor.record(record));
        faults.into_iter().for_each(|fault| monitor.fail(fault));
    }

    /// For a channel whose kernels have all ended.
    pub(super) fn detach(&self, channel: &Arc<Channel>, monitor: &Monitor) {
        self.collect(monitor);
        self.0.lock().retain(|other| !Arc::ptr_eq(other, channel));
    }

    pub(super) fn count(&self) -> usize {
        self.0.lock().len()
    }

    pub(super) fn all(&self) -> Vec<Arc<Channel>> {
        self.0.lock().clone()
    }

    fn has(&self, channel: &Arc<Channel>) -> bool {
        self.0.lock().iter().any(|other| Arc::ptr_eq(other, channel))
    }
}

/// Launches run in the order of their tags, if in any. Kernels go on while `read` visits the rings,
/// so a visited ring may gain a record that precedes one in the next. Further rounds fetch those.
fn in_launch_order<R>(
    next_tag: u32,
    mut read: impl FnMut(&dyn Fn(u32) -> bool, &mut Vec<(u32, R)>),
) -> impl Iterator<Item = R> {
    // Tags wrap, and other threads may launch meanwhile.
    let place = |tag: u32| tag.wrapping_sub(next_tag).wrapping_sub(1 << 30);
    let (mut records, mut before) = (Vec::new(), Some(u32::MAX));
    while let Some(limit) = before {
        let known = records.len();
        read(&|tag| place(tag) < limit, &mut records);
        before = records[known..].iter().map(|&(tag, _)| place(tag)).max();
    }
    records.sort_by_key(|&(tag, _)| place(tag));
    records.into_iter().map(|(_, record)| record)
}

impl Channel {
    /// Readies the stream's channel, which is kept in `slot`, for a launch of the kernel `name`.
    pub fn prepare(
        slot: &mut Option<Arc<Self>>,
        gpu: &'static dyn Gpu,
        stream: &'static dyn NativeStream,
        monitor: &Monitor,
        name: &Arc<str>,
        dispatch: &mut Dispatch,
    ) -> Result<()> {
        // This makes room in the ring.
        monitor.channels.collect(monitor);
        let channel = match &*slot {
            Some(channel) if monitor.channels.has(channel) => channel.clone(),
            _ => Self::attach(slot, gpu, stream, monitor)?,
        };
        let mut codes = channel.fault_codes.lock();
        let unused = u64::from(fault::END) * (codes.len() as u64 + 1);
        dispatch.fault_code = *codes.entry(name.clone()).or_insert(unused);
        dispatch.record_tag = NEXT_TAG.fetch_add(TAG_STEP, Relaxed).into();
        let polls = |limit: &Duration| (limit.as_secs_f64() * POLLS_PER_SECOND / 2.0).ceil() as u32;
        dispatch.poll_limit = monitor.stall_limit.get().map_or(0, polls);
        dispatch.reports = channel.reports.address();
        dispatch.counters = channel.counters.address();
        Ok(())
    }

    /// Starts afresh, with the channel of the stream's last queue if that is large enough.
    fn attach(
        slot: &mut Option<Arc<Self>>,
        gpu: &'static dyn Gpu,
        stream: &'static dyn NativeStream,
        monitor: &Monitor,
    ) -> Result<Arc<Self>> {
        let counters_kind =
            if gpu.has_host_atomics() { MemoryKind::Host } else { MemoryKind::Device };
        let capacity =
            monitor.print_bytes.load(Relaxed).clamp(RING_BYTES, 1 << 31).next_power_of_two();
        let allocate = |bytes, kind| {
            Allocation::new(gpu, bytes, kind).map_err(|it| it.or_no_room("what kernels print"))
        };
        let channel = match slot.take().filter(|channel| channel.capacity >= capacity) {
            Some(channel) => channel,
            None => Arc::new(Self {
                gpu,
                stream,
                halted: false.into(),
                reports: allocate(size_of::<Reports>() + capacity, MemoryKind::Host)?,
                counters: allocate(size_of::<Counters>(), counters_kind)?,
                capacity,
                fault_codes: Mutex::default(),
            }),
        };
        let mut known = CHANNELS.lock();
        known.retain(|other| other.strong_count() != 0 && other.as_ptr() != Arc::as_ptr(&channel));
        known.push(Arc::downgrade(&channel));
        channel.halted.store(false, Relaxed);
        drop(known);
        let (reports, counters) = (channel.reports.address(), channel.counters.address());
        // SAFETY: the memory has these sizes, and no kernel is using it.
        unsafe {
            (reports as *mut u8).write_bytes(0, size_of::<Reports>() + channel.capacity);
            stream.fill(counters, &[0], size_of::<Counters>())?;
        }
        channel.word(offset_of!(Reports, capacity)).store(channel.capacity as u64, Release);
        monitor.channels.0.lock().push(channel.clone());
        Ok(slot.insert(channel).clone())
    }

    /// Makes a prepared dispatch that of a graph's launch with this index.
    pub fn count_from_first_tag(dispatch: &mut Dispatch, index: usize) {
        dispatch.record_tag = index as u64 * u64::from(TAG_STEP);
        dispatch.first_tag_mask = u32::MAX;
    }

    /// Gives tags to the graph that is queued next, which has so many launches.
    pub fn set_first_tag(&self, launches: usize) -> Result<()> {
        let first = NEXT_TAG.fetch_add(launches as u32 * TAG_STEP, Relaxed).to_le_bytes();
        let address = self.counters.address() + offset_of!(Counters, first_tag) as u64;
        // SAFETY: the channel owns the word, and the stream keeps the channel.
        unsafe { self.stream.fill(address, &first, 1) }
    }

    /// Sets [`Counters::stopped`].
    pub fn stop(&self) -> Result<()> {
        let flag = self.counters.address() + offset_of!(Counters, stopped) as u64;
        // SAFETY: the channel owns the flag, which is in host memory if the GPU has host atomics.
        unsafe {
            if !self.gpu.has_host_atomics() {
                return self.gpu.raise(flag);
            }
            AtomicU32::from_ptr(flag as *mut u32).store(1, Release);
        }
        Ok(())
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8) && offset < size_of::<Reports>() + self.capacity);
        // SAFETY: the word is in our allocation, and the GPU's accesses to it are ordered with ours.
        unsafe { AtomicU64::from_ptr((self.reports.address() as usize + offset) as *mut u64) }
    }

    fn ring(&self, position: u64) -> &AtomicU64 {
        self.word(size_of::<Reports>() + (position as usize & (self.capacity - 8)))
    }

    fn fault(&self) -> Option<KernelFault> {
        let code =
            Some(self.word(offset_of!(Reports, fault)).load(Acquire)).filter(|&it| it != 0)?;
        let codes = self.fault_codes.lock();
        let bits = code % u64::from(fault::END);
        let name = codes.iter().find(|(_, known)| **known == code - bits).map(|(name, _)| name);
        let fault = Fault::from_bits(bits as u32);
        Some(KernelFault { kernel: name.cloned().unwrap_or_else(|| "(unknown)".into()), fault })
    }

    /// Takes the complete records, each with its tag, up to the first that is not `wanted`.
    fn read(&self, wanted: &dyn Fn(u32) -> bool, records: &mut Vec<(u32, Record)>) {
        let consumed = self.word(offset_of!(Reports, consumed));
        let start = consumed.load(Relaxed);
        let mut position = start;
        loop {
            let first = self.ring(position).load(Acquire);
            let (bytes, tagged_kind) = (first >> 32, first as u32);
            let (kind, tag) = (tagged_kind % TAG_STEP, tagged_kind / TAG_STEP * TAG_STEP);
            if !(8..=self.capacity as u64).contains(&bytes) || !wanted(tag) {
                break;
            }
            let words = (position..position + bytes).step_by(8).map(|at| {
                let word = self.ring(at).load(Relaxed);
                self.ring(at).store(0, Relaxed);
                word
            });
            let contents: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
            records.extend(decode(kind, &contents[8..]).map(|record| (tag, record)));
            position += bytes.next_multiple_of(8);
        }
        if position != start {
            consumed.store(position, Release);
        }
        let lost = self.word(offset_of!(Reports, lost));
        if lost.load(Relaxed) != 0 {
            lost.store(0, Relaxed);
            self.gpu.notify(format_args!(
                "some of what kernels printed is lost, since it exceeded {} bytes; synchronise \
                 more often, or raise cudaLimitPrintfFifoSize before the first launch",
                self.capacity
            ));
        }
    }
}

/// `None` only if a kernel's stray store has damaged the record.
fn decode(kind: u32, contents: &[u8]) -> Option<Record> {
    if kind == RecordKind::Print as u32 {
        let end = contents.iter().position(|&byte| byte == 0)?;
        return Some(Record::Print(printf::unpack(&contents[..end], &contents[end + 1..])));
    }
    let (numbers, strings) = contents.split_at_checked(28)?;
    let [x, y, z, thread, width, height, line] =
        std::array::from_fn(|index| u32::from_le_bytes(numbers.as_chunks().0[index]));
    let mut strings = strings.split(|&byte| byte == 0).map(|it| String::from_utf8_lossy(it).into());
    let row = thread.checked_div(width)?;
    Some(Record::Assert(FailedAssertion {
        block: [x, y, z],
        thread: [thread % width, row.checked_rem(height)?, row / height],
        message: strings.next()?,
        file: strings.next()?,
        function: strings.next()?,
        line,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::VecDeque;

    /// Launches alternate between two rings, and never stop. `pace` of them end after each visit.
    #[test]
    fn records_keep_their_order_while_kernels_go_on() {
        for (first_tag, pace) in [(0, 1), (0, 2), (0, 3), (u32::MAX - 19, 2)] {
            let tag = |launch: u32| first_tag.wrapping_add(launch * TAG_STEP);
            let (mut rings, mut ended) = ([VecDeque::new(), VecDeque::new()], 0);
            let mut printed = Vec::new();
            for _ in 0..10 {
                printed.extend(in_launch_order(tag(ended), |wanted, records| {
                    for ring in 0..2 {
                        while let Some(launch) = rings[ring].pop_front_if(|it| wanted(tag(*it))) {
                            records.push((tag(launch), launch));
                        }
                        (ended..ended + pace).for_each(|it| rings[it as usize % 2].push_back(it));
                        ended += pace;
                    }
                }));
            }
            assert!(printed.len() >= 10);
            assert_eq!(printed, Vec::from_iter(0..printed.len() as u32));
        }
    }
}
