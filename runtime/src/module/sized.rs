//! Gives a launch on the CPU a form with its [sizes] built in, once they have run for long enough.
//!
//! Each set of values has a [`Promotion`] that counts its time. If there come to be many sets that
//! do not recur, the size with the most values is given up. So a kernel that is launched for each
//! column of a matrix gets one form, which knows the matrix's shape and not the column.

use super::key::Key;
use super::promotion::Promotion;
use super::{Description, Kernel};
use crate::compile::History;
use crate::settings::{self, Timing};
use crate::{DeviceSlot, Result};
use anywarp_augment::sizes::{self, Size};
use anywarp_contract::Fit;
use anywarp_device::Code;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

/// Launches with further values run as they are.
const MOST_SETS: usize = 256;
const MOST_USED_ONCE: usize = 48;

/// What a form is taken to cost. It is compiled after a quarter of that.
const COST: Duration = Duration::from_millis(400);

static SIZING: LazyLock<Timing> = LazyLock::new(settings::sizing);

/// Of one [`Key`].
pub(super) struct Sets {
    sizes: Vec<Size>,
    forms: FxHashMap<Vec<u32>, Set>,
    /// Of the current launch. Kept for its memory.
    values: Vec<u32>,
}

struct Set {
    code: Arc<dyn Code>,
    has_recurred: bool,
}

impl Sets {
    fn new(description: &Description, key: &Key) -> Self {
        let sizes = sizes::find(&description.parsed(), &key.selection);
        Self { sizes, forms: FxHashMap::default(), values: Vec::new() }
    }

    fn add(&mut self, code: &Arc<dyn Code>, has_recurred: bool) {
        self.forms.insert(self.values.clone(), Set { code: code.clone(), has_recurred });
        if self.forms.values().filter(|it| !it.has_recurred).count() <= MOST_USED_ONCE {
            return;
        }
        let count = |at: usize| FxHashSet::from_iter(self.forms.keys().map(|it| it[at])).len();
        let counts = Vec::from_iter((0..self.sizes.len()).map(count));
        let (most, mut each) = (counts.iter().max(), counts.iter());
        self.sizes.retain(|_| each.next() != most);
        self.forms.clear();
    }
}

impl Kernel {
    /// What runs a launch with these `params` in the place of `code`, which is for `key`.
    pub(super) fn sized(
        self: &Arc<Self>,
        device: &'static DeviceSlot,
        (description, key): (&Description, &Key),
        params: &[u8],
        code: Arc<dyn Code>,
    ) -> Result<Arc<dyn Code>> {
        let suits = device.properties().board.is_none() && !description.multiplies_matrices;
        if *SIZING == Timing::Never || !suits || key.fit != Fit::Exact || key.cluster.is_some() {
            return Ok(code);
        }
        let (mut all, at_once) = (self.sets.lock(), *SIZING == Timing::AtOnce);
        let sets = match all.get_mut(key) {
            Some(Some(sets)) => sets,
            // Most kernels of a short program are launched once.
            None if !at_once => {
                all.insert(key.clone(), None);
                return Ok(code);
            }
            _ => all.entry(key.clone()).or_default().insert(Sets::new(description, key)),
        };
        sets.values.clear();
        sets.values.extend(sets.sizes.iter().map(|it| it.read(params)));
        let count = sets.forms.len();
        let waits = match sets.forms.get_mut(&sets.values) {
            Some(set) if set.has_recurred || !at_once => {
                set.has_recurred = true;
                return Ok(set.code.clone());
            }
            Some(_) => true,
            None if count == MOST_SETS || sets.values.iter().all(|&it| it == Size::UNFIT) => {
                return Ok(code);
            }
            None => at_once && count == 0,
        };
        let selection = sizes::select(&key.selection, &sets.sizes, &sets.values);
        let own = Key { selection, ..key.clone() };
        let sized = match waits {
            true => Some(self.compile(device, &own)??),
            // Code that is still being compiled gives nothing here.
            false => code.clone().until(Promotion::new(self, device, &own, History::costing(COST))),
        };
        Ok(sized.inspect(|it| sets.add(it, waits)).unwrap_or(code))
    }
}
