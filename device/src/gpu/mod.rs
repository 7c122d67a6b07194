//! What the AMD and Intel devices share: everything above their vendors' interfaces, which
//! [`native`] describes.

pub mod dispatch;
pub mod event;
pub mod halt;
pub mod memory;
pub mod native;
mod pieces;
pub mod queue;
pub mod reports;
pub mod staging;
pub mod stream;
pub mod transfer;
pub mod work;

pub use native::Gpu;

use crate::{Error, Result};
use std::fmt::Arguments;

/// Tells the user one line.
pub type Notify = fn(Arguments);

/// One of a driver's opaque pointers, which any thread may use.
pub struct Handle<T>(pub *mut T);

// SAFETY: the drivers lock their own objects.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

/// What one GPU keeps for reuse.
#[derive(Default)]
pub struct Pools {
    streams: stream::Pool,
    staging: staging::Pool,
    cooperation: work::Cooperation,
}

impl Pools {
    /// This may wait for the GPU.
    pub fn trim(&self) {
        self.streams.trim();
        self.staging.trim();
    }
}

pub struct Found<D> {
    /// Never empty.
    pub gpus: Vec<D>,
    /// Why other GPUs are left out.
    pub unusable: Vec<String>,
}

/// Why there is no GPU to use, as one line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    /// The machine has no driver, or no GPU.
    #[error("{0}")]
    Absent(String),
    /// It has both, so its user expects the GPU to work.
    #[error("{0}")]
    Unusable(String),
}

impl Unavailable {
    pub(crate) fn denied(node: &str) -> Self {
        Self::Unusable(format!(
            "there is no permission to use {node}; join the group that owns it, usually with \
             `sudo usermod -aG render,video $USER`, and log in again"
        ))
    }
}

pub fn render_nodes() -> impl Iterator<Item = std::path::PathBuf> {
    let nodes = std::fs::read_dir("/dev/dri").into_iter().flatten().flatten();
    let nodes = nodes.filter(|node| node.file_name().as_encoded_bytes().starts_with(b"renderD"));
    nodes.map(|node| node.path())
}

pub fn is_forbidden(node: &std::path::Path) -> bool {
    let opened = std::fs::File::options().read(true).write(true).open(node);
    opened.is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
}

impl PartialEq for dyn Gpu {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::addr_eq(self, other)
    }
}

impl dyn Gpu {
    /// For a failure that no caller can be told of.
    pub fn mention(&self, outcome: Result<()>) {
        match outcome {
            Ok(()) | Err(Error::Exiting) => {}
            Err(error) => self.notify(format_args!("{error}")),
        }
    }
}

impl Error {
    /// Names what the memory was for, if memory is what ran out.
    pub(crate) fn or_no_room(self, purpose: &str) -> Self {
        match self {
            Self::OutOfMemory(_) => Self::OutOfMemory(format!("there is no room for {purpose}")),
            other => other,
        }
    }
}
