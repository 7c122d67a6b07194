//! What the AMD and Intel devices share: everything above their vendors' interfaces, which
//! [`native`] and [`driver`] describe. `runtime/tests/layers.rs` says which file may use which.

pub mod device;
pub mod dispatch;
pub mod driver;
pub mod event;
pub mod halt;
pub mod memory;
pub mod native;
pub mod nodes;
mod pieces;
mod queue;
pub mod reports;
pub mod staging;
mod state;
pub mod stream;
pub mod transfer;
mod work;

pub use native::{Gpu, Handle};
