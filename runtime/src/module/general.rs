//! Keeps a kernel that is launched in ever new ways from being compiled for each.
//!
//! After a few block shapes a new one runs in a form for all blocks up to the next power of two, and
//! after a few values of the selectors a new one runs in the form that has none built in. So blocks
//! of 1 to 256 threads, in that order, take code for 1, 2, 3 and 4, and for up to 32, 64, 128 and 256.

use super::ahead::Ahead;
use super::key::Key;
use super::promotion::Promotion;
use super::variants::{Form, Variants};
use super::{Description, Kernel};
use crate::compile::History;
use crate::{DeviceSlot, Result, driver};
use anywarp_augment::Selection;
use anywarp_contract::{Fit, Variant};
use std::sync::Arc;
use std::time::{Duration, Instant};

const MOST_BLOCKS: usize = 4;
const MOST_SELECTIONS: usize = 12;

/// What a launch's own code is taken to cost, beside the time that it runs in a general form.
const OWN_FORMS_COST: Duration = Duration::from_secs(1);

/// Without its selectors' values a kernel can take far longer to compile. Launches get code of
/// their own until that is done, if it takes longer than this.
const GENERAL_PATIENCE: Duration = Duration::from_millis(300);

/// What a kernel's launches have had code made for.
#[derive(Default)]
pub(super) struct Seen {
    blocks: Vec<[u32; 3]>,
    selections: Vec<Selection>,
}

/// Whether `value` is among the first few.
fn admit<T: Clone + PartialEq>(seen: &mut Vec<T>, most: usize, value: &T) -> bool {
    if seen.len() < most && !seen.contains(value) {
        seen.push(value.clone());
    }
    seen.contains(value)
}

impl Seen {
    /// The form for a key that has no code yet, if that is not to be its own.
    fn generalise(&mut self, key: &Key, kernel: &Description, is_gpu: bool) -> Option<Key> {
        // On a GPU, blocks that wait for each other count on the occupancy of their own code.
        let is_special = kernel.multiplies_matrices || is_gpu && kernel.habits().may_wait;
        if is_special || key.cluster.is_some() || key.variant != Variant::Plain {
            return None;
        }
        let mut general = key.clone();
        if !admit(&mut self.blocks, MOST_BLOCKS, &key.block) {
            let threads = key.block.iter().product::<u32>();
            general.block = [threads.next_power_of_two().max(32).min(kernel.max_threads), 1, 1];
            general.fit = if threads == key.block[0] { Fit::Row } else { Fit::Any };
        }
        if !admit(&mut self.selections, MOST_SELECTIONS, &key.selection) {
            general.selection = Selection::default();
        }
        (general != *key).then_some(general)
    }
}

impl Kernel {
    /// `None` if the key is to have its own code, as it does if the cache has that.
    pub(super) fn general_form(
        self: &Arc<Self>,
        variants: &mut Variants,
        device: &'static DeviceSlot,
        key: &Key,
    ) -> Result<Option<Form>> {
        if driver::get()?.compiler.only_tier.is_some() {
            return Ok(None);
        }
        let is_gpu = device.properties().board.is_some();
        let Some(general) = variants.seen.generalise(key, &*self.description()?, is_gpu) else {
            return Ok(None);
        };
        let start = Instant::now();
        if let Some(built) = self.find(device, key)? {
            return self.load(device, key, built, start).map(|it| Some(Form::Own(it)));
        }
        if general.selection != key.selection && !variants.forms.contains_key(&general) {
            let form = match self.find(device, &general)? {
                Some(built) => Some(Form::Own(self.load(device, &general, built, start)?)),
                None => Ahead::start(self, device, &general)
                    .inspect(|ahead| _ = ahead.outcome.within(GENERAL_PATIENCE))
                    .map(Form::Compiling),
            };
            variants.forms.extend(form.map(|form| (general.clone(), form)));
        }
        if let Some(Form::Compiling(ahead)) = variants.forms.get(&general)
            && !matches!(ahead.outcome.within(Duration::ZERO), Some(Ok(_)))
        {
            return Ok(None);
        }
        // The launch's own form may compile where this one does not.
        let Ok(code) = self.form(variants, device, &general).flatten() else { return Ok(None) };
        let promotion = Promotion::new(self, device, key, History::costing(OWN_FORMS_COST));
        Ok(Some(match code.clone().until(promotion.clone()) {
            Some(code) => Form::General(code, None),
            None => Form::General(code, Some(promotion)),
        }))
    }
}
