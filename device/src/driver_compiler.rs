//! The compiler in a GPU's driver, which makes a binary of our code as that is loaded. See
//! [`crate::Properties::compiles_on_load`]. Only Intel's driver has one.
//!
//! It may crash or hang, so the device's user runs it in a child process, and caches what it makes.

pub use crate::intel::Builder;
pub use anywarp_contract::intel::{Build, Built};
pub use anywarp_contract::protocol::OPENCL_SUBCOMMAND as SUBCOMMAND;

use crate::Result;

/// What messages call the compiler, and its driver.
pub const NAME: &str = "Intel's compiler";
pub const DRIVER: &str = "the OpenCL driver";

/// The folder of the cache for its binaries.
pub const CACHE_FOLDER: &str = "opencl";

/// Where the driver's binaries come from.
pub trait Binaries: Sync {
    /// What an earlier build gave under this key. It may be forgotten, but is never damaged.
    fn cached(&self, key: &[u8]) -> Option<Vec<u8>>;

    /// Has a [`Builder`] in another process make the binary, and caches it.
    fn build(&self, key: &[u8], build: &Build) -> Result<Vec<u8>>;
}
