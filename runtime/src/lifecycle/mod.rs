//! How contexts begin and end.

mod primary;

pub use primary::Primary;

use crate::context::check_flags;
use crate::handle::{self, Handle};
use crate::{Context, DeviceSlot, Green, Result, current, driver, fail, memory};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

impl Context {
    /// Makes a context, and makes it current.
    pub fn create(device: &'static DeviceSlot, flags: u32) -> Result<Handle> {
        check_flags(flags)?;
        let handle = Self::open(handle::fresh(), device, flags)?.handle;
        current::push(handle).map(|()| handle)
    }

    pub fn destroy(handle: Handle) -> Result<()> {
        if driver::get()?.with_primary(handle).is_some() {
            fail!(InvalidContext, "a primary context is released, not destroyed");
        }
        if Green::behind(handle).is_some() {
            fail!(InvalidContext, "a green context is destroyed by cuGreenCtxDestroy");
        }
        let context = Self::get(handle)?;
        context.run_destructors();
        context.unlist();
        close(context);
        if current::handle() == handle {
            current::pop()?;
        }
        Ok(())
    }

    /// Counts one more user beside the context's creator.
    pub fn attach(&self) -> Handle {
        self.attachments.fetch_add(1, Relaxed);
        self.handle
    }

    /// The last user destroys the context.
    pub fn detach(&self) -> Result<()> {
        let counted = self.attachments.fetch_update(Relaxed, Relaxed, |it| it.checked_sub(1));
        counted.map(drop).or_else(|_| Self::destroy(self.handle))
    }
}

impl Green {
    /// It retains the device's primary context.
    pub fn create(device: &'static DeviceSlot, multiprocessors: u32) -> Result<Handle> {
        Primary::of(device.ordinal as i32)?.retain()?;
        Ok(Self::list(device, multiprocessors))
    }

    pub fn destroy(&self) -> Result<()> {
        self.unlist()?;
        if current::handle() == self.as_context {
            current::pop()?;
        }
        Primary::of(self.device.ordinal as i32)?.release()
    }
}

fn close(context: Arc<Context>) {
    let device = context.device;
    // Its queues leave their buffers to the device.
    if context.close() {
        memory::give_back_spare(device);
    }
}
