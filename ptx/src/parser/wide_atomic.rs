//! Atomic accesses of 128 bits, which AMD's and Intel's GPUs lack. Each takes one of the context's
//! locks, chosen by its address.
//!
//! The access is made in the trip of the loop that wins the lock, so a holder never waits for the
//! other lanes of its warp.

use super::Parser;
use super::memory::{Address, Spelled};
use super::operands::Fit;
use crate::error::{Result, ensure};
use crate::ir::Operand::Imm;
use crate::ir::*;
use crate::syntax::Type;
use crate::{Global, LOCK_BYTES};

const HALF: Type = Type::bits(Width::B64);

pub(super) enum WideAccess<'a> {
    Load,
    Store(&'a [Operand]),
    Exchange(&'a [Operand]),
    CompareExchange { expected: &'a [Operand], new: &'a [Operand] },
}

/// PTX counts a volatile access as a relaxed one for the whole system.
pub(super) fn atomicity(consistency: Consistency) -> Option<(Ordering, Scope)> {
    match consistency {
        Consistency::Atomic(ordering, scope) => Some((ordering, scope)),
        Consistency::Volatile => Some((Ordering::Relaxed, Scope::System)),
        _ => None,
    }
}

impl Parser<'_, '_> {
    pub(super) fn atom_wide(&mut self, spelled: Spelled) -> Result<()> {
        let compares = self.modifiers.required(&[("exch", false), ("cas", true)])?;
        let ordering = self.ordering().unwrap_or(Ordering::Relaxed);
        let scope = self.scope().unwrap_or(Scope::Device);
        self.next_operand()?;
        let dst = self.vector_register(HALF, 2, Fit::Exact)?;
        let (at, mut values) = (self.address(spelled)?, Vec::new());
        let is_shared = matches!(at.space, Space::Generic | Space::Global | Space::Shared);
        ensure!(is_shared, "these types and modifiers do not go together");
        for _ in 0..=u8::from(compares) {
            self.next_operand()?;
            values.extend(self.vector_value(HALF, 2, Fit::Exact)?);
        }
        let access = match values.split_at(2) {
            (new, []) => WideAccess::Exchange(new),
            (expected, new) => WideAccess::CompareExchange { expected, new },
        };
        self.locked(&at, ordering, scope, access, &dst)?;
        self.skip_cache_hints()
    }

    /// `dst` gets the old value, unless it is a store.
    pub(super) fn locked(
        &mut self,
        at: &Address,
        ordering: Ordering,
        scope: Scope,
        access: WideAccess,
        dst: &[Reg],
    ) -> Result<()> {
        use Ordering::*;
        let lock = self.lock_of(at)?;
        let code = &mut self.code;
        let (old, is_done) =
            ([(); 2].map(|()| code.register(Width::B64)), code.register(Width::Pred));
        if matches!(ordering, Release | AcquireRelease) {
            code.emit(MemoryOp::Fence(AcquireRelease, scope), &[], &[])?;
        }
        let on_lock = |op, ordering| {
            let (space, scope) = (Space::Global, Scope::Device);
            MemoryOp::Atomic(Atomic { op, space, offset: 0, ordering, scope })
        };
        let retry = code.label_here();
        let was_held =
            code.compute(on_lock(AtomicOp::Exchange(Width::B32), Acquire), &[lock, Imm(1)])?;
        let is_free = (IntegerOp::Compare(Relation::Eq), IntType::U32);
        code.emit(is_free, &[is_done], &[was_held, Imm(0)])?;
        let lost = code.branch(is_done.into(), false);

        let cell = at.access(HALF, 2, Consistency::Atomic(Relaxed, scope));
        if !matches!(access, WideAccess::Store(_)) {
            code.emit(MemoryOp::Load(cell), &old, &[at.base])?;
        }
        let (new, differs) = match access {
            WideAccess::Load => (None, None),
            WideAccess::Store(new) | WideAccess::Exchange(new) => (Some(new), None),
            WideAccess::CompareExchange { expected, new } => {
                let low = code.u64(IntegerOp::Xor, old[0].into(), expected[0])?;
                let high = code.u64(IntegerOp::Xor, old[1].into(), expected[1])?;
                let both = code.u64(IntegerOp::Or, low, high)?;
                let differs = code.u64(IntegerOp::Compare(Relation::Ne), both, Imm(0))?;
                (Some(new), Some(code.branch(differs, true)))
            }
        };
        if let Some(new) = new {
            code.emit(MemoryOp::Store(cell), &[], &[at.base, new[0], new[1]])?;
        }
        differs.into_iter().for_each(|edge| code.land(edge));
        code.compute(on_lock(AtomicOp::Exchange(Width::B32), Release), &[lock, Imm(0)])?;

        code.land(lost);
        let again = code.branch(is_done.into(), false);
        code.connect(again, retry);
        if matches!(ordering, Acquire | AcquireRelease) {
            code.emit(MemoryOp::Fence(AcquireRelease, scope), &[], &[])?;
        }
        dst.iter().zip(old).try_for_each(|(&dst, old)| code.copy(dst, old.into()))
    }

    /// Only the place within a page counts, so that two mappings of one cell have one lock.
    fn lock_of(&mut self, at: &Address) -> Result<Operand> {
        let width = at.space.address_width();
        let address = self.displace(at.base, at.offset, width)?;
        let locks = self.provided(Global::Locks)?;
        let code = &mut self.code;
        let mut place = code.resize(address, width, Width::B32)?;
        if at.space == Space::Generic {
            let is_shared = code.compute(MemoryOp::IsSpace(Space::Shared), &[address])?;
            let shared = code.compute(MemoryOp::FromGeneric(Space::Shared), &[address])?;
            place = code.select(Width::B32, is_shared, shared, place)?;
        }
        let offset = code.u32(IntegerOp::And, place, Imm(LOCK_BYTES as u64 - 16))?;
        let offset = code.resize(offset, Width::B32, Width::B64)?;
        code.u64(IntegerOp::Add, locks, offset)
    }
}
