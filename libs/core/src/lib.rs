//! What anywarp's libraries share. They are clients of libcuda, and know nothing of its insides.
//!
//! Each shared object links a copy of this crate, with statics of its own. What must exist once in a
//! process is a [`Shared`].

mod buffer;
pub mod driver;
mod error;
pub mod exit;
pub mod kernel;
pub mod memory;
pub mod onemkl;
pub mod provider;
pub mod rocm;
mod shared;
mod stream;

pub use anywarp_interop::{Failure, Native, OpenCl, Processor, Site, float_mode};
pub use buffer::Buffer;
pub use error::{Error, Kind, Result};
pub use shared::{PerStream, Shared, lock};
pub use stream::Stream;
