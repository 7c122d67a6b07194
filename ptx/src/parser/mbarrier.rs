//! `mbarrier`, as atomics on its 64 bits. A wait is a load, in a loop of the program's own.
//!
//! From the lowest bit up they hold the pending arrivals, the expected arrivals, the parity of the
//! phase and the pending transactions. Those may be negative, and then borrow from no other field.

use super::Parser;
use super::memory::Address;
use crate::error::Result;
use crate::ir::IntegerOp::*;
use crate::ir::Operand::Imm;
use crate::ir::*;
use crate::syntax::Type;

const COUNT: u64 = (1 << EXPECTED_SHIFT) - 1;
const EXPECTED_SHIFT: u64 = 20;
const PHASE_SHIFT: u64 = 40;
const PHASE: u64 = 1 << PHASE_SHIFT;
const TRANSACTIONS_SHIFT: u64 = 41;

/// What one of a count adds to the barrier.
const INITIAL: u64 = 1 << EXPECTED_SHIFT | 1;
const ARRIVAL: u64 = 1u64.wrapping_neg();
const DROP: u64 = INITIAL.wrapping_neg();
const EXPECTATION: u64 = 1 << TRANSACTIONS_SHIFT;
const COMPLETION: u64 = EXPECTATION.wrapping_neg();

const STATE: Type = Type::bits(Width::B64);

#[derive(Clone, Copy)]
enum Action {
    Init,
    Invalidate,
    Arrive(u64),
    Transact(u64),
    Wait { timed: bool },
    PendingCount,
}

impl Parser<'_, '_> {
    pub(super) fn mbarrier(&mut self) -> Result<()> {
        use Action::*;
        self.modifiers.require("b64")?;
        // `.expect_tx` is also a modifier of these.
        let arrival = self.modifiers.choice(&[("arrive", ARRIVAL), ("arrive_drop", DROP)]);
        let others = [
            ("init", Init),
            ("inval", Invalidate),
            ("expect_tx", Transact(EXPECTATION)),
            ("complete_tx", Transact(COMPLETION)),
            ("test_wait", Wait { timed: false }),
            ("try_wait", Wait { timed: true }),
            ("pending_count", PendingCount),
        ];
        match arrival.map_or_else(|| self.modifiers.required(&others), |it| Ok(Arrive(it)))? {
            Init => {
                let (at, word) = (self.barrier_address()?, self.counted(INITIAL)?);
                let access = at.access(STATE, 1, Consistency::Weak);
                self.code.emit(MemoryOp::Store(access), &[], &[at.base, word])
            }
            Invalidate => self.barrier_address().map(drop),
            Arrive(each) => self.arrive(each),
            Transact(each) => {
                let ordering = self.barrier_ordering(Ordering::Relaxed);
                let (at, change) = (self.barrier_address()?, self.counted(each)?);
                self.signal(&at, change, ordering).map(drop)
            }
            Wait { timed } => self.test_wait(timed),
            PendingCount => {
                let (dst, state) = (self.dst(Type::U32)?, self.src(STATE)?);
                let low = self.code.resize(state, Width::B64, Width::B32)?;
                self.code.emit((And, IntType::U32), &[dst], &[low, Imm(COUNT)])
            }
        }
    }

    /// `cp.async.mbarrier.arrive`. The copies are complete already, so it arrives at once, which
    /// without `.noinc` only publishes them.
    pub(super) fn arrive_after_copies(&mut self) -> Result<()> {
        self.modifiers.require("arrive")?;
        self.modifiers.require("b64")?;
        let change = Imm(if self.modifiers.flag("noinc") { ARRIVAL } else { 0 });
        let at = self.barrier_address()?;
        self.signal(&at, change, Ordering::Release).map(drop)
    }

    /// Publishes the `bytes` of a bulk copy, and counts them as transactions that are complete.
    pub(super) fn complete_copy(&mut self, at: &Address, bytes: Operand) -> Result<()> {
        let bytes = self.code.resize(bytes, Width::B32, Width::B64)?;
        let change = self.code.u64(MulLo, bytes, Imm(COMPLETION))?;
        self.signal(at, change, Ordering::Release).map(drop)
    }

    fn barrier_address(&mut self) -> Result<Address> {
        let spelled = self.spelled_space();
        self.address(spelled)
    }

    /// The scope is the block's. It is widened where a cluster's blocks run apart.
    fn barrier_ordering(&mut self, default: Ordering) -> Ordering {
        self.scope();
        self.ordering().unwrap_or(default)
    }

    /// Reads a count, and multiplies it by `each`.
    fn counted(&mut self, each: u64) -> Result<Operand> {
        let count = self.src(Type::U32)?;
        let count = self.code.resize(count, Width::B32, Width::B64)?;
        self.code.u64(MulLo, count, Imm(each))
    }

    fn arrive(&mut self, each: u64) -> Result<()> {
        // It is a promise, and the general case covers it.
        self.modifiers.flag("noComplete");
        let ordering = self.barrier_ordering(Ordering::Release);
        let (dst, at) = (self.dst(STATE)?, self.barrier_address()?);
        let change = if self.modifiers.flag("expect_tx") {
            let expectation = self.counted(EXPECTATION)?;
            self.code.u64(Add, expectation, Imm(each))?
        } else if self.has_operand() {
            self.counted(each)?
        } else {
            Imm(each)
        };
        let state = self.signal(&at, change, ordering)?;
        self.code.copy(dst, state)
    }

    /// Adds `change`, starts the next phase if nothing is pending then, and returns the old state.
    ///
    /// No thread may arrive between the two steps, as none has seen the phase end. If one expects
    /// transactions then, the swap fails, and the phase ends with them.
    fn signal(&mut self, at: &Address, change: Operand, ordering: Ordering) -> Result<Operand> {
        let (&Address { space, base, offset }, code) = (at, &mut self.code);
        let atomic =
            |op| MemoryOp::Atomic(Atomic { op, space, offset, ordering, scope: Scope::Block });
        let old = code.compute(atomic(AtomicOp::Add(Width::B64)), &[base, change])?;
        let new = code.u64(Add, old, change)?;
        let pending = code.u64(And, new, Imm(!(COUNT << EXPECTED_SHIFT | PHASE)))?;
        let is_pending = code.u64(Compare(Relation::Ne), pending, Imm(0))?;
        let skip = code.branch(is_pending, true);
        let expected = code.u64(Shr, new, Imm(EXPECTED_SHIFT))?;
        let expected = code.u64(And, expected, Imm(COUNT))?;
        let flipped = code.u64(Xor, new, Imm(PHASE))?;
        let next = code.u64(Or, flipped, expected)?;
        code.compute(atomic(AtomicOp::CompareExchange(Width::B64)), &[base, new, next])?;
        code.land(skip);
        Ok(old)
    }

    /// A `timed` wait may give up at any time, and here does so at once.
    fn test_wait(&mut self, timed: bool) -> Result<()> {
        let consistency =
            Consistency::Atomic(self.barrier_ordering(Ordering::Acquire), Scope::Block);
        let (dst, at) = (self.dst(Type::PRED)?, self.barrier_address()?);
        let awaited =
            if self.modifiers.flag("parity") { self.counted(PHASE)? } else { self.src(STATE)? };
        if timed && self.has_operand() {
            self.src(Type::U32)?;
        }
        let word =
            self.code.compute(MemoryOp::Load(at.access(STATE, 1, consistency)), &[at.base])?;
        let changed = self.code.u64(Xor, word, awaited)?;
        let phase = self.code.u64(And, changed, Imm(PHASE))?;
        self.code.emit((Compare(Relation::Ne), IntType::U64), &[dst], &[phase, Imm(0)])
    }
}
