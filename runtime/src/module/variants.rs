//! Picks the code for a launch, and compiles it if this is the first launch that needs it.
//!
//! A kernel's code has its block shape and the values of its selectors built in, so one kernel has
//! several. Blocks of 128 and of 256 threads make two, and a third launch with more shared memory
//! than the GPU has makes another, of `Variant::Slab`.

use super::Kernel;
use super::ahead::Ahead;
use super::general::Seen;
use super::key::Key;
use super::promotion::Promotion;
use super::translation::Loaded;
use crate::{DeviceSlot, Error, Result, log};
use anywarp_contract::Fit;
use anywarp_contract::launch::Header;
use anywarp_device::{Code, Succession};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// What a launch counts as, on a device that does not time them.
const LAUNCH_TIME: Duration = Duration::from_millis(1);

pub(super) enum Form {
    /// The code, or the refusal.
    Own(Result<Arc<dyn Code>>),
    /// A general form that the device replaces by itself, or else with what does so here.
    General(Arc<dyn Code>, Option<Arc<Promotion>>),
    Compiling(Arc<Ahead>),
}

#[derive(Default)]
pub(super) struct Variants {
    pub forms: FxHashMap<Key, Form>,
    pub seen: Seen,
}

impl Kernel {
    /// The code that can run this launch, or if it `may_be_late` an [`Ahead`].
    pub(super) fn code(
        self: &Arc<Self>,
        device: &'static DeviceSlot,
        key: Key,
        launch: &Header,
        may_be_late: &dyn Fn() -> bool,
    ) -> Result<Arc<dyn Code>> {
        let code = self.any_form(device, &key, may_be_late)?;
        match code.variant_needed(launch) {
            None => Ok(code),
            Some(variant) => self.variant(device, &Key { variant, ..key }),
        }
    }

    fn any_form(
        self: &Arc<Self>,
        device: &'static DeviceSlot,
        key: &Key,
        may_be_late: &dyn Fn() -> bool,
    ) -> Result<Arc<dyn Code>> {
        let may_be_late = || Ok::<_, Error>(may_be_late() && self.may_be_late(device, key)?);
        let mut variants = self.variants.lock();
        match variants.forms.get(key) {
            Some(Form::Own(Ok(code)) | Form::General(code, None)) => return Ok(code.clone()),
            Some(Form::General(code, Some(promotion))) if !promotion.is_compiled() => {
                promotion.ran(LAUNCH_TIME);
                return Ok(code.clone());
            }
            Some(Form::Compiling(ahead)) if !ahead.outcome.is_set() && may_be_late()? => {
                return Ok(ahead.clone());
            }
            Some(_) => return self.own_form(&mut variants, device, key),
            None => {}
        }
        if let Some(form) = self.general_form(&mut variants, device, key)? {
            variants.forms.insert(key.clone(), form);
            drop(variants);
            self.record(key);
            return self.any_form(device, key, &|| false);
        }
        if may_be_late()? {
            let start = Instant::now();
            if let Some(built) = self.find(device, key)? {
                let loaded = self.load(device, key, built, start)?;
                variants.forms.insert(key.clone(), Form::Own(loaded));
            } else if let Some(ahead) = Ahead::start(self, device, key) {
                variants.forms.insert(key.clone(), Form::Compiling(ahead.clone()));
                return Ok(ahead);
            }
        }
        self.own_form(&mut variants, device, key)
    }

    pub(super) fn variant(
        self: &Arc<Self>,
        device: &'static DeviceSlot,
        key: &Key,
    ) -> Result<Arc<dyn Code>> {
        self.own_form(&mut self.variants.lock(), device, key)
    }

    fn own_form(
        self: &Arc<Self>,
        variants: &mut Variants,
        device: &'static DeviceSlot,
        key: &Key,
    ) -> Result<Arc<dyn Code>> {
        let is_new = !matches!(variants.forms.get(key), Some(Form::Own(_)));
        let loaded = self.form(variants, device, key);
        match loaded {
            _ if !is_new => {}
            Ok(Ok(_)) => self.record(key),
            _ => self.save(),
        }
        match variants.forms.get_mut(key) {
            Some(Form::Own(Err(refusal))) => Err(Error::report(refusal)),
            _ => loaded.flatten(),
        }
    }

    /// Compiles the code for just this key, unless that has been done.
    pub(super) fn form(
        self: &Arc<Self>,
        variants: &mut Variants,
        device: &'static DeviceSlot,
        key: &Key,
    ) -> Loaded {
        let waiting =
            || format!("compiling kernel {}; the cache will have it next time", self.name);
        let loaded = match variants.forms.get(key) {
            Some(Form::Own(known)) => return Ok(known.clone()),
            Some(Form::Compiling(ahead)) => match log::if_slow(waiting, || ahead.outcome.wait()) {
                Ok(built) => self.load(device, key, built, ahead.since),
                Err(_) => log::if_slow(waiting, || self.compile(device, key)),
            },
            _ => log::if_slow(waiting, || self.compile(device, key)),
        }?;
        variants.forms.insert(key.clone(), Form::Own(loaded.clone()));
        Ok(loaded)
    }

    pub(crate) fn is_compiled(&self, device: &DeviceSlot, block: [u32; 3]) -> bool {
        // The lock is held while another thread compiles.
        self.variants.try_lock().is_some_and(|it| {
            let mut ready = it.forms.iter().filter(|it| !matches!(it.1, Form::Compiling(_)));
            ready.any(|(key, _)| {
                (key.device, key.block, key.fit) == (device.ordinal, block, Fit::Exact)
            })
        })
    }

    /// The code that a device has so far, each with its block.
    pub(super) fn compiled_for(&self, device: &DeviceSlot) -> Vec<([u32; 3], Arc<dyn Code>)> {
        let variants = self.variants.lock();
        let own = variants.forms.iter().filter_map(|(key, form)| match form {
            Form::Own(Ok(code)) if key.device == device.ordinal => Some((key.block, code.clone())),
            _ => None,
        });
        own.collect()
    }
}
