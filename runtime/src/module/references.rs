//! The texture and surface references that a module declares.

use super::Module;
use crate::context::Slot;
use crate::texture::{Reference, Role};
use crate::{Handle, Result, Status, objects};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Those that the program has asked for, by their index in the PTX. No other can be bound.
#[derive(Default)]
pub(super) struct References(Mutex<FxHashMap<usize, Arc<Reference>>>);

impl References {
    pub fn unlist(&self) {
        for reference in std::mem::take(&mut *self.0.lock()).into_values() {
            objects::discard::<Reference>(reference.handle);
        }
    }
}

impl Module {
    /// A name that is not there is a quiet error, as for a variable.
    pub fn reference(&self, role: Role, name: &str) -> Result<Handle> {
        let (ptx, is_surface) = (self.library.ptx()?, role == Role::Surface);
        let index =
            ptx.references().iter().position(|it| it.name == name && it.is_surface == is_surface);
        let (index, mut all) = (index.ok_or(Status::NotFound)?, self.references.0.lock());
        Ok(all.entry(index).or_insert_with(|| Reference::new(&self.context, role, true)).handle)
    }

    /// What a launch gives its kernel for a reference. It must hold `slots` until it is queued.
    pub(super) fn bound(&self, index: usize, slots: &mut Vec<Arc<Slot>>) -> Result<u64> {
        let Some(reference) = self.references.0.lock().get(&index).cloned() else { return Ok(0) };
        let Some(slot) = reference.slot(&self.context)? else { return Ok(0) };
        let handle = slot.handle;
        slots.push(slot);
        Ok(handle)
    }
}
