//! Atomic operations, which go one lane at a time.

use super::lanes::{self, Mask};
use super::memory::COMPILER_ONLY;
use super::registers::Held;
use super::{Emitter, scattered};
use crate::ir::{Atomic, AtomicOp, Space};
use crate::llvm::{AtomicOrdering, IntPredicate, SyncScope, Synchronisation, Type, Value};
use crate::lower;

const LOCKED: Synchronisation =
    Synchronisation { ordering: AtomicOrdering::SequentiallyConsistent, scope: SyncScope::System };

/// A warp's operation, as its function sees it.
#[derive(Clone, Copy)]
struct Update<'a> {
    op: AtomicOp,
    base: Value,
    mask: Mask,
    /// The lanes in which an f32 sum flushes subnormals.
    flushing: Value,
    /// The offsets from `base`, and then the operands.
    inputs: &'a [Value],
    /// The type of the old values, if they are read.
    outputs: &'a [Type],
}

impl Emitter<'_, '_> {
    pub(super) fn atomic(&self, atomic: Atomic, operands: &[Held], is_read: bool) -> Value {
        let (b, ty, op) = (self.b, Type::of(atomic.op.width()), atomic.op);
        let (base, addresses) =
            (self.pointer(atomic.space, b.int(Type::I64, 0), atomic.offset), operands[0].vector(b));
        let flushing = match atomic.space {
            Space::Generic => b.not(lanes::to_bits(b, self.is_in(Space::Shared, addresses))),
            space => b.i32(if space == Space::Global { u32::MAX } else { 0 }),
        };
        let mut arguments = vec![base, self.mask.bits, flushing, addresses];
        let value = |it: &Held| if it.shape.is_uniform() { it.lane(b, 0) } else { it.vector(b) };
        arguments.extend(operands[1..].iter().map(value));
        // One thread runs a block, so nothing races on its own memory.
        let private = atomic.space.address_width().bits() == 32;
        let may_coincide = operands[0].shape.affine().is_none_or(|it| it.is_uniform_in(it.parts))
            && !matches!(op, AtomicOp::CompareExchange(_) | AtomicOp::Exchange(_))
            && ty.bits() <= 64;
        let name =
            format!("atomic.{op:?}.{private}.{is_read}.{}.{may_coincide}", self.input.flushes)
                .replace(|c: char| !c.is_alphanumeric(), ".");
        let result = ty.with_lanes(self.input.lanes);
        let outlined = |name: &str,
                        inline,
                        arguments: &[Value],
                        body: &dyn Fn(Update, &[Value]) -> Vec<Value>| {
            b.call_outlined(name, result, arguments, |params| {
                b.flag(
                    b.current_function(),
                    None,
                    if inline { "alwaysinline" } else { "noinline" },
                );
                let mask = Mask { bits: params[1], full: false, ..self.mask };
                let (base, flushing, inputs) = (params[0], params[2], &params[3..]);
                let outputs = &[ty][..is_read.into()];
                b.fence(COMPILER_ONLY);
                let mut old = body(Update { op, base, mask, flushing, inputs, outputs }, params);
                b.fence(COMPILER_ONLY);
                old.pop().or(Some(b.undefined(result)))
            })
        };
        outlined(&name, self.inline_scattered && !private, &arguments, &|update, params| {
            if private || !may_coincide {
                return self.update_each(update, private);
            }
            let together = || {
                let old = outlined(&format!("{name}.together"), false, params, &|it, _| {
                    self.update_together(it)
                });
                Vec::from_iter(is_read.then_some(old))
            };
            b.if_else(self.coincide(update), together, || self.update_each(update, false))
        })
    }

    fn update_each(&self, update: Update, private: bool) -> Vec<Value> {
        let (b, Update { op, base, mask, flushing, inputs, outputs }) = (self.b, update);
        let body = |lane, values: &[Value]| {
            let pointer = scattered::pointer(b, base, values[0]);
            let flush = b.resize(b.lshr(flushing, lane), 1, false);
            if !private {
                return vec![lower::atomic(
                    b,
                    &self.native,
                    op,
                    pointer,
                    &values[1..],
                    flush,
                    LOCKED,
                )];
            }
            let old = b.load(Type::of(op.width()), pointer, 1);
            b.store(
                lower::atomic_update(b, &self.native, op, old, &values[1..], flush),
                pointer,
                1,
            );
            vec![old]
        };
        let each = || lanes::visit(b, mask, inputs, outputs, false, body);
        let is_uniform = inputs[1..].iter().all(|it| it.ty.lanes == 1);
        if !private || !outputs.is_empty() || !is_uniform {
            return lanes::visit(b, mask, inputs, outputs, private, body);
        }
        // Counting is bound by loads, so each fetches two lanes' offsets.
        let in_pairs = || {
            let pair = lanes::spill(b, b.bitcast(inputs[0], Type::I64.with_lanes(mask.lanes / 2)));
            for first in (0..mask.lanes).step_by(8) {
                let pairs = [0, 1, 2, 3].map(|it| pair(b.i32(first / 2 + it)));
                let offsets = pairs.into_iter().flat_map(|it| [it, b.ashr(it, 32)]);
                for (lane, offset) in (first..).zip(offsets) {
                    body(b.i32(lane), &[&[b.resize(offset, 32, false)], &inputs[1..]].concat());
                }
            }
            Vec::new()
        };
        b.if_else(mask.is_all(b), in_pairs, each)
    }

    /// Whether several lanes are on, and all at one address.
    fn coincide(&self, Update { mask, inputs, .. }: Update) -> Value {
        let (b, offsets) = (self.b, self.b.freeze(inputs[0]));
        let first = b.splat(b.extract(offsets, lanes::first(b, mask.bits)), mask.lanes);
        let strays = b.and(lanes::to_bits(b, b.ne(offsets, first)), mask.bits);
        b.and(b.eq(strays, 0), b.icmp(IntPredicate::UGT, b.lanewise("ctpop", &[mask.bits]), 2))
    }

    /// The lanes update a register in turn, and one locked instruction puts it in place.
    fn update_together(&self, update: Update) -> Vec<Value> {
        let (b, Update { op, base, mask, flushing, inputs, outputs }) = (self.b, update);
        let (ty, first) = (Type::of(op.width()), lanes::first(b, mask.bits));
        let pointer = scattered::pointer(b, base, b.extract(inputs[0], first));
        let (flush, total) = (b.resize(b.lshr(flushing, first), 1, false), b.variable(ty));
        let start = b.load(ty, pointer, op.width().bytes());
        b.make_atomic(start, Synchronisation { ordering: AtomicOrdering::Monotonic, ..LOCKED });
        let mut olds = Vec::new();
        b.repeat(&[start], |expected| {
            b.store(expected[0], total, 1);
            olds = lanes::for_each(b, mask, &inputs[1..], outputs, |_, values| {
                let old = b.load(ty, total, 1);
                b.store(lower::atomic_update(b, &self.native, op, old, values, flush), total, 1);
                vec![old]
            });
            let found = b.compare_exchange(pointer, expected[0], b.load(ty, total, 1), LOCKED);
            (vec![found], b.ne(found, expected[0]))
        });
        olds
    }
}
