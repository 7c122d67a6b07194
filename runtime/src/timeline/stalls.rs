//! The spans in which a stream stood idle because anywarp was compiling its next kernel.
//!
//! Programs time a first launch with events to tune themselves, or to refuse a device as too slow.
//! So the time between two events leaves these spans out.

use crate::Result;
use anywarp_device::Event;
use std::sync::{Arc, OnceLock};

/// A stream's time between two stalls. It links forward, so only an old event keeps old stalls.
#[derive(Default)]
pub struct Period(OnceLock<Stall>);

struct Stall {
    from: Arc<dyn Event>,
    to: Arc<dyn Event>,
    next: Arc<Period>,
}

impl Period {
    /// Whether an event was recorded in this period or an earlier one, and still exists.
    pub fn is_timed(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1
    }

    /// Ends this period and becomes the next. If the stream had work meanwhile, `from` came late.
    pub fn end(self: &mut Arc<Self>, from: Arc<dyn Event>, to: Arc<dyn Event>) {
        *self = self.0.get_or_init(|| Stall { from, to, next: Arc::default() }).next.clone();
    }

    /// The stalls before `later` began, which it has. There are none if it is another stream's.
    pub fn stalled_milliseconds_until(self: &Arc<Self>, later: &Arc<Self>) -> Result<f32> {
        let (mut period, mut stalls) = (self, Vec::new());
        while !Arc::ptr_eq(period, later) {
            let Some(stall) = period.0.get() else { return Ok(0.0) };
            stalls.push(stall);
            period = &stall.next;
        }
        stalls.iter().map(|stall| Ok(stall.from.milliseconds_until(&*stall.to)?)).sum()
    }
}

impl Drop for Period {
    /// A loop, since a long chain would overflow the stack.
    fn drop(&mut self) {
        let mut stall = self.0.take();
        while let Some(mut period) = stall.and_then(|stall| Arc::into_inner(stall.next)) {
            stall = period.0.take();
        }
    }
}
