//! CUDA's semantics, once for all devices.

pub mod array;
pub mod blas;
pub mod cache;
mod capability;
mod check;
mod compile;
mod context;
mod discover;
pub mod driver;
mod error;
mod event;
pub mod graph;
mod handle;
pub mod journal;
pub mod log;
pub mod memory;
pub mod module;
mod primary;
pub mod settings;
mod stream;
pub mod survey;
mod thread;
pub mod trace;

pub use anywarp_device::Properties;
pub use anywarp_device::intel::Builder as OpenClBuilder;
pub use capability::is_nvidias;
pub use compile::{Destination, Precompiler, Source};
pub use context::{Context, Limit, StorageDestructor, current};
pub use discover::{Missing, check_device_settings, describe_devices};
pub use driver::{DeviceSlot, list_devices};
pub use error::{Error, Result, Status};
pub use event::Event;
pub use handle::Handle;
pub use primary::Primary;
pub use stream::{Action, Attributes, Batch, CaptureMode, CaptureStatus, DefaultStream};
pub use stream::{Operation, PRIORITIES, Stream};
