//! Picks the code for a launch, and compiles it if this is the first launch that needs it.
//!
//! A kernel's code has its block shape and the values of its selectors built in, so one kernel has
//! several. Blocks of 128 and of 256 threads make two, and a third launch with more shared memory
//! than the GPU has makes another, of [`Variant::Slab`].

use super::{Description, Kernel};
use crate::{Context, DeviceSlot, Error, Limit, Result, log};
use anywarp_augment::Selection;
use anywarp_augment::clusters::{Arrangement, Layout};
use anywarp_contract::Variant;
use anywarp_contract::launch::Header;
use anywarp_device::Code;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

/// What a kernel's code depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    /// The device's ordinal.
    pub device: usize,
    pub block: [u32; 3],
    pub selection: Selection,
    pub variant: Variant,
    pub stack_bytes: u32,
    pub cluster: Option<Layout>,
}

/// The code for each key, or the refusal.
pub(super) type Variants = Mutex<FxHashMap<Key, Result<Arc<dyn Code>>>>;

impl Kernel {
    /// The code that can run this launch.
    pub(super) fn code(
        &self,
        context: &Context,
        launch: &Header,
        params: &[u8],
        globals: &[u8],
        cluster: Option<Layout>,
    ) -> Result<Arc<dyn Code>> {
        let (device, description) = (context.device, self.description()?);
        let (block, selection) = (launch.block, description.selectors.read(params, globals));
        let variant = |variant| {
            self.variant(context, &description, block, selection.clone(), variant, cluster)
        };
        let shared = description.static_shared_bytes + launch.dynamic_shared_bytes;
        let is_spread =
            cluster.is_some_and(|it| matches!(it.arrangement, Arrangement::Spread { .. }));
        let fits = is_spread || shared <= device.properties().shared_bytes;
        let first = if fits { Variant::Plain } else { Variant::Slab };
        let code = variant(first)?;
        code.variant_needed(launch).map_or(Ok(code), variant)
    }

    pub(crate) fn is_compiled(&self, device: &DeviceSlot, block: [u32; 3]) -> bool {
        // The lock is held while another thread compiles.
        let variants = self.variants.try_lock();
        variants.is_some_and(|it| {
            it.keys().any(|key| (key.device, key.block) == (device.ordinal, block))
        })
    }

    /// The code that a device has so far, each with its block.
    pub(super) fn compiled_for(&self, device: &DeviceSlot) -> Vec<([u32; 3], Arc<dyn Code>)> {
        let variants = self.variants.lock();
        let own = variants.iter().filter(|(key, _)| key.device == device.ordinal);
        own.filter_map(|(key, code)| Some((key.block, code.as_ref().ok()?.clone()))).collect()
    }

    pub(super) fn variant(
        &self,
        context: &Context,
        description: &Description,
        block: [u32; 3],
        selection: Selection,
        variant: Variant,
        cluster: Option<Layout>,
    ) -> Result<Arc<dyn Code>> {
        let asked = if description.uses_stack { context.limit(Limit::StackBytes) } else { 0 };
        let (device, stack_bytes) = (context.device, anywarp_contract::stack_bytes(asked));
        let key = Key { device: device.ordinal, block, selection, variant, stack_bytes, cluster };
        let mut variants = self.variants.lock();
        let known = match variants.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let key = entry.key().clone();
                let waiting =
                    || format!("compiling kernel {}; the cache will have it next time", self.name);
                let code = log::if_slow(waiting, || self.compile(device, key));
                if !matches!(code, Ok(Ok(_))) {
                    self.save();
                }
                entry.insert(code?)
            }
        };
        known.as_mut().map_err(Error::report).cloned()
    }
}
