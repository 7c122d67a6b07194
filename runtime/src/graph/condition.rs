//! The value that kernels set and a conditional node tests. It lies in pinned memory, so the host
//! needs no copy to read it.

use super::{Graph, UserObject};
use crate::memory::{Block, Home, Kind};
use crate::{Context, Result, Stream, fail, process};
use anywarp_augment::conditions::{self, Slot};
use anywarp_device::Event;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub struct Condition {
    /// What the program passes to its kernels.
    pub handle: u64,
    pub context: Arc<Context>,
    /// What each launch starts with. Without one, the last value stays.
    default: Option<u32>,
    block: Arc<Block>,
    /// The end of the latest launch, whose executable may be gone.
    last_use: Mutex<Option<Arc<dyn Event>>>,
}

impl Condition {
    fn slot(&self) -> *mut Slot {
        self.block.start as *mut Slot
    }

    /// The kernels that set it have ended.
    pub(super) fn value(&self) -> u32 {
        // SAFETY: the block is the slot.
        unsafe { (&raw const (*self.slot()).value).read_volatile() }
    }

    fn reset(&self) {
        // SAFETY: the block is the slot.
        self.default.inspect(|&it| unsafe { (&raw mut (*self.slot()).value).write_volatile(it) });
    }

    /// Gives them their defaults for the stream's next work, after their earlier launches.
    pub(super) fn begin_launch(all: &[Arc<Self>], stream: &Stream) -> Result<()> {
        let mut ends = Vec::from_iter(all.iter().filter_map(|it| it.last_use.lock().clone()));
        ends.dedup_by(|a, b| Arc::ptr_eq(a, b));
        if ends.iter().all(|end| end.has_happened()) {
            all.iter().for_each(|it| it.reset());
            return Ok(());
        }
        let all = all.to_vec();
        Ok(stream.queue().steer(Box::new(move |_| {
            ends.iter().for_each(|end| end.wait());
            all.iter().for_each(|it| it.reset());
            Ok(())
        }))?)
    }

    pub(super) fn end_launch(all: &[Arc<Self>], end: &Arc<dyn Event>) {
        all.iter().for_each(|it| *it.last_use.lock() = Some(end.clone()));
    }
}

impl Drop for Condition {
    fn drop(&mut self) {
        // A GPU's driver takes its pinned memory along at exit.
        if !process::is_exiting() {
            // SAFETY: the block is the slot, and every launch has let go.
            unsafe { self.slot().write_volatile(Slot { handle: 0, value: 0 }) };
        }
    }
}

impl Graph {
    /// Returns the handle of a new condition, for a node of this graph or of a body inside it.
    pub fn add_condition(&self, context: Arc<Context>, default: Option<u32>) -> Result<u64> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        context.check()?;
        self.state.lock().check_may_have_conditionals()?;
        let home = Home { kind: Kind::Pinned(0), ordinal: context.device.ordinal };
        let block = Block::new(home, size_of::<Slot>())?;
        let handle = conditions::handle(block.start, SERIAL.fetch_add(1, Relaxed));
        let last_use = Mutex::default();
        let condition = Arc::new(Condition { handle, context, default, block, last_use });
        // SAFETY: the block is the slot, and nothing else knows of it.
        unsafe { condition.slot().write_volatile(Slot { handle, value: 0 }) };
        // Kernels may set it until a launch's very end.
        self.retain(&UserObject::holding(condition.clone())?, 1, true)?;
        self.state.lock().conditions.insert(handle, condition);
        Ok(handle)
    }

    pub(super) fn condition(self: &Arc<Self>, handle: u64) -> Result<Arc<Condition>> {
        let mut around =
            std::iter::successors(Some(self.clone()), |it| it.outer.as_ref()?.upgrade());
        match around.find_map(|graph| graph.state.lock().conditions.get(&handle).cloned()) {
            Some(condition) => Ok(condition),
            None => fail!(
                InvalidValue,
                "{handle:#x} is not a conditional handle of this graph, or of one around it"
            ),
        }
    }
}
