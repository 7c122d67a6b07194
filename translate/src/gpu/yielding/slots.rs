//! Gives the values that outlive a wait registers in which to go round the yield loop.

use crate::analysis::liveness::Liveness;
use crate::ir::Operand::Imm;
use crate::ir::{BlockId, Body, Reg};
use rustc_hash::{FxHashMap, FxHashSet};

/// Values that are never saved together share a slot, or each would occupy a hardware register for
/// the whole kernel.
#[derive(Default)]
pub struct Slots {
    pub all: Vec<Reg>,
    pub of: FxHashMap<Reg, Reg>,
}

impl Slots {
    /// `saved` has the registers that each wait must keep.
    pub fn assign(kernel: &mut Body, saved: &[Vec<Reg>]) -> Self {
        let mut waits_of = indexmap::IndexMap::<Reg, Vec<usize>>::new();
        for (wait, saved) in saved.iter().enumerate() {
            saved.iter().for_each(|&reg| waits_of.entry(reg).or_default().push(wait));
        }
        let (mut slots, mut taken) = (Self::default(), FxHashSet::default());
        for (reg, waits) in waits_of {
            let width = kernel.width(reg);
            let free = slots.all.iter().copied().find(|&slot| {
                kernel.width(slot) == width
                    && waits.iter().all(|&wait| !taken.contains(&(slot, wait)))
            });
            let slot = free.unwrap_or_else(|| kernel.new_register(width));
            slots.all.extend(free.is_none().then_some(slot));
            taken.extend(waits.into_iter().map(|wait| (slot, wait)));
            slots.of.insert(reg, slot);
        }
        slots
    }

    /// Slots for the same registers, which hold each from its definition to its last use.
    pub fn throughout(self, kernel: &mut Body, liveness: &Liveness) -> Self {
        let is_saved = |reg| self.of.contains_key(&reg);
        let mut held = liveness.live_into(&Vec::from_iter(kernel.ids()), is_saved);
        for (held, block) in held.iter_mut().zip(&kernel.blocks) {
            held.extend(block.definitions().filter(|&reg| is_saved(reg)));
            held.sort_unstable();
        }
        Self::assign(kernel, &held)
    }

    /// Clears the other slots, so that their old values are not kept alive.
    pub fn save(&self, kernel: &mut Body, block: BlockId, saved: &[Reg]) {
        let values: FxHashMap<Reg, Reg> = saved.iter().map(|reg| (self.of[reg], *reg)).collect();
        for slot in &self.all {
            kernel
                .append_to(block)
                .assign(*slot, values.get(slot).map_or(Imm(0), |&reg| reg.into()));
        }
    }
}
