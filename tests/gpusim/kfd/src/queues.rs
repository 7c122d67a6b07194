//! AQL queues: a thread for each takes its packets, one after another.

use crate::{
    Errno,
    abi::{CreateQueue, QUEUE_TYPE_AQL},
    fail,
    machine::{Gpu, MACHINE},
    packets,
};
use parking_lot::RwLock;
use std::{
    collections::BTreeMap,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering::*},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

/// The doorbells that fit the page which the runtime maps.
const LIMIT: u32 = 1024;
const PACKET_BYTES: u64 = 64;
/// Where the write index lies in the runtime's `amd_queue_t`.
const WRITE_INDEX_OFFSET: u64 = 56;

static QUEUES: RwLock<BTreeMap<u32, Served>> = RwLock::new(BTreeMap::new());

/// A bit for each GPU that runs nothing more for this process.
static EVICTED: AtomicU64 = AtomicU64::new(0);

type Served = (Arc<Queue>, JoinHandle<()>);

pub struct Queue {
    pub gpu: &'static Gpu,
    /// The address of the runtime's `amd_queue_t`.
    pub descriptor: u64,
    ring: u64,
    slots: u64,
    read_index: &'static AtomicU64,
    write_index: &'static AtomicU64,
    destroyed: AtomicBool,
}

/// # Safety
/// The ring and the indices must stay allocated until the queue is destroyed.
pub unsafe fn create(request: &mut CreateQueue) -> Result<(), Errno> {
    if request.kind != QUEUE_TYPE_AQL {
        fail("the copy engines are not simulated: set HSA_ENABLE_SDMA=0");
    }
    // SAFETY: the caller's promise.
    let index = |address| unsafe { AtomicU64::from_ptr(address as *mut u64) };
    let queue = Arc::new(Queue {
        gpu: MACHINE.gpu(request.gpu_id)?,
        descriptor: request.write_index - WRITE_INDEX_OFFSET,
        ring: request.ring,
        slots: u64::from(request.ring_bytes) / PACKET_BYTES,
        read_index: index(request.read_index),
        write_index: index(request.write_index),
        destroyed: AtomicBool::new(false),
    });
    let mut queues = QUEUES.write();
    let id = (0..LIMIT).find(|id| !queues.contains_key(id)).ok_or(libc::ENOMEM)?;
    let served = queue.clone();
    let thread = thread::Builder::new().name(format!("gpusim-queue-{id}")).spawn(move || {
        if panic::catch_unwind(AssertUnwindSafe(|| served.serve())).is_err() {
            fail("the simulation itself has a bug");
        }
    });
    queues.insert(id, (queue, thread.or(Err(libc::ENOMEM))?));
    request.queue_id = id;
    request.doorbell_offset = u64::from(id) * 8;
    Ok(())
}

pub fn destroy(id: u32) -> Result<(), Errno> {
    let (queue, thread) = QUEUES.write().remove(&id).ok_or(libc::EINVAL)?;
    queue.destroyed.store(true, Release);
    thread.thread().unpark();
    // A kernel that waits may still be running, which hardware would have stopped.
    if queue.is_evicted() { Ok(()) } else { thread.join().or(Err(libc::EIO)) }
}

pub fn evict(gpu: &Gpu) {
    EVICTED.fetch_or(1 << gpu.index, SeqCst);
}

/// Makes each queue that has packets look again, after a doorbell or a signal was written.
pub fn wake() {
    for (queue, thread) in QUEUES.read().values() {
        if queue.read_index.load(Acquire) != queue.write_index.load(Acquire) {
            thread.thread().unpark();
        }
    }
}

impl Queue {
    fn is_evicted(&self) -> bool {
        EVICTED.load(SeqCst) & (1 << self.gpu.index) != 0
    }

    fn serve(&self) -> Option<()> {
        loop {
            let index = self.read_index.load(Relaxed);
            let packet = self.ring + index % self.slots * PACKET_BYTES;
            // SAFETY: the slot lies in the ring.
            let header = unsafe { AtomicU16::from_ptr(packet as *mut u16) };
            self.wait_until(|| {
                self.write_index.load(Acquire) > index
                    && header.load(Acquire) as u8 != packets::INVALID
            })?;
            // SAFETY: the header says that the runtime has finished the packet.
            let completion = unsafe { packets::execute(self, packet, index) }?;
            if self.is_evicted() {
                return None;
            }
            header.store(packets::INVALID.into(), Release);
            self.read_index.store(index + 1, Release);
            completion.announce();
        }
    }

    /// Gives `None` if the queue is destroyed or evicted first.
    ///
    /// Most writes are followed by [`wake`], but not those from kernels and from within ROCr,
    /// so this also looks by itself, ever more rarely.
    pub fn wait_until(&self, ready: impl Fn() -> bool) -> Option<()> {
        let start = Instant::now();
        while !self.destroyed.load(Acquire) && !self.is_evicted() {
            if ready() {
                return Some(());
            }
            let pause = start.elapsed() / 8;
            thread::park_timeout(pause.clamp(Duration::from_micros(200), Duration::from_millis(4)));
        }
        None
    }
}
