//! What the queues of one GPU share.

use super::driver::GpuDriver;
use super::event::Mark;
use super::native::Gpu;
use super::{staging, stream};
use parking_lot::Mutex;
use std::sync::Arc;

/// Drivers cannot be unloaded, so these are never freed.
static ALL: Mutex<Vec<&'static GpuState>> = Mutex::new(Vec::new());

pub struct GpuState {
    pub driver: &'static dyn GpuDriver,
    pub streams: stream::Pool,
    pub staging: staging::Pool,
    /// The end of the latest cooperative launch, which the next one waits for. Two at once could
    /// each hold the multiprocessors that the other needs.
    pub cooperation: Mutex<Option<Arc<Mark>>>,
}

impl GpuState {
    pub fn new(driver: &'static dyn GpuDriver) -> &'static Self {
        let (streams, staging, cooperation) = Default::default();
        let state = Box::leak(Box::new(Self { driver, streams, staging, cooperation }));
        ALL.lock().push(state);
        state
    }

    /// For work that one GPU hands to another.
    pub fn of(gpu: &'static dyn Gpu) -> &'static Self {
        let is_its = |state: &&Self| state.driver as &dyn Gpu == gpu;
        ALL.lock().iter().copied().find(is_its).expect("only a device allocates memory")
    }
}
