//! The attributes that a program can set on a kernel or a function.

use super::{Description, Kernel};
use crate::{Result, fail};
use anywarp_device::MAX_SHARED_BYTES;

/// The shared memory that a block may have without asking for more.
pub const DEFAULT_SHARED_BYTES: u32 = 48 * 1024;

#[derive(Clone, Copy, Default)]
pub struct Preferences {
    pub dynamic_shared_bytes: Option<u32>,
    /// A hint that is only reported back.
    pub carveout: Option<i32>,
    /// The cluster that launches must have.
    pub cluster: [Option<u32>; 3],
    pub allows_large_clusters: Option<bool>,
    /// Another such hint.
    pub cluster_policy: Option<u32>,
}

pub enum Preference {
    DynamicSharedBytes(i32),
    Carveout(i32),
    ClusterSize { axis: usize, size: i32 },
    LargeClusters(bool),
    ClusterPolicy(i32),
}

impl Preferences {
    pub(super) fn set(&mut self, kernel: &Kernel, to: Preference) -> Result<()> {
        match to {
            Preference::DynamicSharedBytes(bytes) => {
                let (name, fixed) = (&kernel.name, kernel.description()?.static_shared_bytes);
                let room = MAX_SHARED_BYTES.saturating_sub(fixed);
                let Some(bytes) = u32::try_from(bytes).ok().filter(|&bytes| bytes <= room) else {
                    fail!(
                        InvalidValue,
                        "kernel {name} can have {room} bytes of dynamic shared memory, not {bytes}"
                    );
                };
                self.dynamic_shared_bytes = Some(bytes);
            }
            Preference::ClusterSize { .. } if kernel.description()?.cluster.required.is_some() => {
                fail!(NotPermitted, "kernel {} was compiled for one shape of cluster", kernel.name)
            }
            Preference::ClusterSize { axis, size: size @ 0.. } => {
                self.cluster[axis] = Some(size as u32)
            }
            Preference::ClusterSize { size, .. } => {
                fail!(InvalidValue, "a cluster cannot be {size} blocks long")
            }
            Preference::LargeClusters(allows) => self.allows_large_clusters = Some(allows),
            Preference::ClusterPolicy(policy @ 0..=2) => self.cluster_policy = Some(policy as u32),
            Preference::ClusterPolicy(other) => {
                fail!(InvalidValue, "{other} is not a policy for clusters")
            }
            Preference::Carveout(percent @ -1..=100) => self.carveout = Some(percent),
            Preference::Carveout(other) => {
                fail!(InvalidValue, "a carveout of {other}% is impossible")
            }
        }
        Ok(())
    }

    /// The most dynamic shared memory that a launch may ask for.
    pub fn dynamic_shared_limit(&self, description: &Description) -> u32 {
        let default = DEFAULT_SHARED_BYTES.saturating_sub(description.static_shared_bytes);
        self.dynamic_shared_bytes.unwrap_or(default)
    }
}
