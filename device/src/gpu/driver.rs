//! What a vendor's interface supplies to run kernels.

use super::native::Gpu;
use super::stream::Stream;
use crate::{Code, Launch, Monitor, Native, Result, Sequence, Translate, VirtualMemory};
use anywarp_contract::{CompiledKernel, Target};
use std::any::Any;
use std::sync::Arc;

/// Dropping one may call the driver or drop a queue, so it happens neither under a lock nor in a callback.
pub type Held = Box<dyn Any + Send>;

pub trait GpuDriver: Gpu {
    /// `None` if the code is for another target.
    fn load(&'static self, kernel: &CompiledKernel) -> Option<Result<Arc<dyn Code>>>;

    /// See [`crate::Device::matrix_target`].
    fn matrix_target(&'static self, _: Translate) -> Option<Target> {
        None
    }

    /// Queues a launch on one of this GPU's streams. What goes into `held` lasts until it has run.
    ///
    /// # Safety
    /// The arguments suit the kernel, and its memory accesses are valid.
    unsafe fn launch(
        &self,
        launch: &Launch,
        stream: &mut Stream,
        monitor: &Monitor,
        held: &mut Vec<Held>,
    ) -> Result<()>;

    /// Queues all the launches at once, or returns false and queues none. Otherwise as [`Self::launch`].
    ///
    /// # Safety
    /// As for that.
    unsafe fn replay(
        &self,
        _: &mut Sequence,
        _: &mut Stream,
        _: &Monitor,
        _held: &mut Vec<Held>,
    ) -> Result<bool> {
        Ok(false)
    }

    /// The program will not use this GPU.
    fn hide(&self) {}

    /// See [`crate::Device::launches_cooperatively`].
    fn launches_cooperatively(&self) -> bool;

    /// See [`crate::Device::virtual_memory`]. Each mapping holds a [`super::memory::Listing`].
    fn virtual_memory(&'static self) -> Option<&'static dyn VirtualMemory> {
        None
    }

    /// See [`crate::Device::importer`].
    fn importer(&'static self) -> Option<Box<dyn crate::Importer>> {
        None
    }

    /// See [`crate::Device::native`].
    fn native(&self) -> Native;
}
