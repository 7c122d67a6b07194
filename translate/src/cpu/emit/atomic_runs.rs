//! Atomic sums at neighbouring addresses, 16 bytes at a time. A locked instruction takes as long for
//! those as for one word.

use super::registers::Held;
use super::{Emitter, lanes, scattered};
use crate::ir::{Atomic, AtomicOp, Space};
use crate::llvm::{AtomicOrdering, IntPredicate, SyncScope, Synchronisation, Type, Value};
use crate::lower;
use anywarp_contract::CpuLevel;

const PIECE_BYTES: u32 = 16;

impl Emitter<'_, '_> {
    /// An atomic operation whose result nothing reads.
    pub(super) fn reduce_in_memory(&self, atomic: Atomic, operands: &[Held]) {
        let (b, address, count) = (self.b, &operands[0], self.input.lanes);
        let bytes = u64::from(atomic.op.width().bytes());
        let by_lane = || _ = self.atomic(atomic, operands, false);
        let may_be_a_run = match address.shape.affine() {
            Some(affine) => affine.distance(0, 1) == bytes as i64,
            None => !address.is_data(),
        };
        let is_sum = matches!(atomic.op, AtomicOp::Add(_) | AtomicOp::FloatAdd { .. });
        // The first processors with SSE2 and 64 bits lack the instruction.
        let is_known = self.input.level >= CpuLevel::Avx2 && matches!(bytes, 4 | 8);
        if !(may_be_a_run && is_sum && is_known && atomic.space == Space::Global) {
            return by_lane();
        }
        let addresses = b.freeze(address.vector(b));
        let first = b.extract(addresses, b.i32(0));
        let steps = b.ints(Type::I64, (0..count.into()).map(|lane: u64| lane * bytes));
        let strays = lanes::to_bits(b, b.ne(addresses, b.add(b.splat(first, count), steps)));
        let askew = b.and(b.add(first, atomic.offset as u64), u64::from(PIECE_BYTES - 1));
        let is_run = b.and(self.mask.is_all(b), b.and(b.eq(strays, 0), b.eq(askew, 0)));
        let base = self.pointer(atomic.space, b.int(Type::I64, 0), atomic.offset);
        let together = || {
            self.add_run(atomic.op, scattered::pointer(b, base, first), operands[1].vector(b));
        };
        b.if_else(is_run, together, by_lane)
    }

    fn add_run(&self, op: AtomicOp, start: Value, terms: Value) {
        let b = self.b;
        let name = format!("atomic_run.{op:?}.{}", self.input.flushes)
            .replace(|c: char| !c.is_alphanumeric(), ".");
        b.call_outlined(&name, Type::VOID, &[start, terms], |params| {
            b.flag(b.current_function(), None, "noinline");
            let (whole, bytes) = (Type::int(8 * PIECE_BYTES), op.width().bytes());
            let (piece, spilled) = (terms.ty.with_lanes(PIECE_BYTES / bytes), b.variable(terms.ty));
            let ordering = AtomicOrdering::SequentiallyConsistent;
            let locked = Synchronisation { ordering, scope: SyncScope::System };
            b.store(params[1], spilled, 1);
            b.repeat(&[b.int(Type::I64, 0)], |at| {
                let (pointer, terms) =
                    (b.offset(params[0], at[0]), b.load(piece, b.offset(spilled, at[0]), 1));
                // If this is torn, the exchange fails.
                let guess = b.make_volatile(b.load(piece, pointer, PIECE_BYTES));
                b.repeat(&[guess], |old| {
                    let flush = b.int(Type::I1, 1);
                    let new = lower::atomic_update(b, &self.native, op, old[0], &[terms], flush);
                    let [old, new] = [old[0], new].map(|it| b.bitcast(it, whole));
                    let found = b.compare_exchange(pointer, old, new, locked);
                    (vec![b.bitcast(found, piece)], b.ne(found, old))
                });
                let next = b.add(at[0], u64::from(PIECE_BYTES));
                (vec![next], b.icmp(IntPredicate::ULT, next, u64::from(self.input.lanes * bytes)))
            });
            None
        });
    }
}
