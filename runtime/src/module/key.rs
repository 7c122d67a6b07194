//! Names one variant of a kernel.

use super::Description;
use crate::{Context, Limit};
use anywarp_augment::clusters::{Arrangement, Layout};
use anywarp_augment::{Selection, sizes};
use anywarp_contract::launch::Header;
use anywarp_contract::{Fit, Variant};
use std::fmt;

/// What a kernel's code depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    /// The device's ordinal.
    pub device: usize,
    pub block: [u32; 3],
    pub fit: Fit,
    pub selection: Selection,
    pub variant: Variant,
    pub stack_bytes: u32,
    pub cluster: Option<Layout>,
}

impl Key {
    pub fn plain(context: &Context, kernel: &Description, block: [u32; 3]) -> Self {
        let asked = if kernel.uses_stack { context.limit(Limit::StackBytes) } else { 0 };
        let (device, stack_bytes) = (context.device.ordinal, anywarp_contract::stack_bytes(asked));
        let (fit, selection, variant) = Default::default();
        Self { device, block, fit, selection, variant, stack_bytes, cluster: None }
    }

    pub fn of_launch(
        context: &Context,
        kernel: &Description,
        launch: &Header,
        selection: Selection,
        cluster: Option<Layout>,
    ) -> Self {
        let shared = kernel.static_shared_bytes + launch.dynamic_shared_bytes;
        let is_spread =
            cluster.is_some_and(|it| matches!(it.arrangement, Arrangement::Spread { .. }));
        let fits = is_spread || shared <= context.device.properties().shared_bytes;
        let variant = if fits { Variant::Plain } else { Variant::Slab };
        Self { selection, variant, cluster, ..Self::plain(context, kernel, launch.block) }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if sizes::are_in(&self.selection.values()) {
            write!(f, "sized ")?;
        }
        match (self.fit, self.block) {
            (Fit::Exact, [x, y, z]) => write!(f, "block {x}x{y}x{z}"),
            (Fit::Row, [x, ..]) => write!(f, "block up to {x}x1x1"),
            (Fit::Any, [x, ..]) => write!(f, "block of up to {x} threads"),
        }
    }
}
