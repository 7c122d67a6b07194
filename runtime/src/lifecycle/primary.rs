//! A device's primary context: one lasting handle, with a new context behind it after each reset.

use crate::context::{MAP_HOST, check_flags};
use crate::{Context, DeviceSlot, Handle, Result, Status, driver, fail};
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock};

pub struct Primary {
    device: &'static DeviceSlot,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    retains: u64,
    flags: u32,
    context: Option<Arc<Context>>,
}

impl Primary {
    pub fn of(ordinal: i32) -> Result<&'static Self> {
        static ALL: OnceLock<Vec<Primary>> = OnceLock::new();
        let (index, devices) = (driver::device(ordinal)?.ordinal, &driver::get()?.devices);
        let new = |device| Self { device, state: Mutex::default() };
        Ok(&ALL.get_or_init(|| devices.iter().map(new).collect())[index])
    }

    /// Makes the context anew if it was reset.
    pub fn retain(&self) -> Result<Handle> {
        let mut state = self.state.lock();
        if state.context.is_none() {
            state.context =
                Some(Context::open(self.device.primary_handle, self.device, state.flags)?);
        }
        state.retains += 1;
        Ok(self.device.primary_handle)
    }

    pub fn release(&self) -> Result<()> {
        let mut state = self.state.lock();
        if state.retains == 0 {
            return Err(Status::InvalidContext.into());
        }
        state.retains -= 1;
        if state.retains == 0 {
            drop(state);
            self.reset();
        }
        Ok(())
    }

    pub fn reset(&self) {
        // Destructors call back into the driver, so they run before the context goes, unlocked.
        let Some(context) = self.state.lock().context.clone() else { return };
        context.run_destructors();
        let mut state = self.state.lock();
        if state.context.take_if(|active| Arc::ptr_eq(active, &context)).is_some() {
            state.flags = 0;
            context.unlist();
            drop(state);
            super::close(context);
        }
    }

    /// Its flags, and whether it is active.
    pub fn state(&self) -> (u32, bool) {
        let state = self.state.lock();
        let flags = state.context.as_ref().map_or(state.flags, |it| it.flags() & !MAP_HOST);
        (flags, state.context.is_some())
    }

    pub fn set_flags(&self, flags: u32) -> Result<()> {
        check_flags(flags)?;
        if flags & MAP_HOST != 0 {
            fail!(
                InvalidValue,
                "a primary context always maps host memory, and takes no such flag"
            );
        }
        let mut state = self.state.lock();
        state.flags = flags;
        state.context.as_ref().map_or(Ok(()), |context| context.set_flags(flags))
    }
}
