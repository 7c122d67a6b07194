//! The instructions and address spaces of OpenCL.
//!
//! OpenCL's generic pointers are not used: `to_local` cannot be trusted, and a private array whose
//! address escapes is slow. Shared and local memory appear in windows that no real address lies in.

use super::builtins::{self, ALL_MEMORY, LOCAL_MEMORY, across_lanes, convergent};
use super::dpas::{self, LaneOrder};
use super::lanes;
use crate::analysis::lock_step;
use crate::analysis::patterns::Pattern;
use crate::gpu::Planned;
use crate::gpu::hardware::{GLOBAL, Hardware};
use crate::gpu::plan::Form;
use crate::ir::{Consistency, ControlOp, IntelOp, MemoryOp, Op, Reduction, Space, WARP_SIZE};
use crate::llvm::{AtomicOrdering, Builder, Element, SyncScope, Synchronisation, Type, Value};
use anywarp_contract::Variant;
use anywarp_contract::intel::{Dpas, LOCAL_BYTES};

/// The high half of the generic addresses in a space's window.
fn window(space: Space) -> u64 {
    if space == Space::Shared { 0x4000_0000 } else { 0x5000_0000 }
}

/// Whether a barrier may follow an access to global memory that is not read-only.
fn orders_global_memory(planned: &Planned) -> bool {
    let is_global = |space| matches!(space, Space::Global | Space::Generic);
    let takes_part = |op| match op {
        Op::Memory(MemoryOp::Load(access) | MemoryOp::Store(access)) => {
            is_global(access.space) && access.consistency != Consistency::ReadOnly
        }
        Op::Memory(MemoryOp::Atomic(atomic)) => is_global(atomic.space),
        Op::Memory(MemoryOp::Fence(..)) | Op::Control(ControlOp::Printf) => true,
        op => op.is_call(),
    };
    planned.variant == Variant::Slab
        || planned.plan.form != Form::LockStep
        || lock_step::may_precede(&planned.kernel, takes_part, Op::orders_memory)
}

pub struct SubGroup<'a, 'ctx> {
    b: &'a Builder<'ctx>,
    arguments: Value,
    local_memory: Value,
    threads: u32,
    /// Its number in the sub-group, and that one's in the work-group.
    work_item: Value,
    warp: Value,
    dpas: Option<Dpas>,
    order: LaneOrder,
    /// The memory that barriers order.
    ordered: u32,
}

impl<'a, 'ctx> SubGroup<'a, 'ctx> {
    pub fn new(
        b: &'a Builder<'ctx>,
        planned: &Planned,
        dpas: Option<Dpas>,
        [arguments, local]: [Value; 2],
    ) -> Self {
        let threads = planned.plan.threads;
        // From these, and not from its place in the work-group, the GPU's compiler knows which values
        // a warp shares. It keeps those in one word each.
        let id = |name, limit: u32| b.within(b.compute_opencl(name, Type::I32, &[]), limit.into());
        let work_item = id("get_sub_group_local_id", threads.min(WARP_SIZE));
        let warp = id("get_sub_group_id", threads.div_ceil(WARP_SIZE));
        let order = dpas.map_or(LaneOrder::NATURAL, LaneOrder::of);
        // If the GPU's compiler knew an address's bits, it would turn the sum with a
        // constant into an `or`, which takes an instruction and a register of its own.
        let zero = builtins::unknown_zero(b);
        let local_memory = b.offset(local, b.and(zero, u64::from(LOCAL_BYTES - 16)));
        let ordered = if orders_global_memory(planned) { ALL_MEMORY } else { LOCAL_MEMORY };
        Self { b, arguments, local_memory, threads, work_item, warp, dpas, order, ordered }
    }
}

impl Hardware for SubGroup<'_, '_> {
    fn arguments(&self) -> Value {
        self.arguments
    }

    fn on_chip(&self, address: Value, offset: u32) -> Value {
        // The sum wraps at 32 bits. A valid one with a small offset does not need that, and then
        // the offset can become part of the instruction.
        let b = self.b;
        let (early, late) =
            if (offset as i32).unsigned_abs() < 1 << 24 { (0, offset) } else { (offset, 0) };
        b.offset(b.offset(self.local_memory, b.add(address, u64::from(early))), b.i32(late))
    }

    fn generic_space(&self) -> u32 {
        GLOBAL
    }

    fn windows(&self) -> &[Space] {
        &[Space::Shared, Space::Local]
    }

    fn generic_address(&self, space: Space, start: Value, offset: Value) -> Value {
        let b = self.b;
        if start.ty == builtins::GLOBAL_POINTER {
            return b.pointer_to_int(b.offset(start, offset), Element::Int(64));
        }
        b.add(offset, window(space) << 32)
    }

    fn is_in(&self, space: Space, generic: Value) -> Value {
        self.b.eq(self.b.resize(self.b.lshr(generic, 32), 32, false), window(space))
    }

    fn work_group(&self, axis: u8) -> Value {
        let b = self.b;
        b.resize(b.compute_opencl("get_group_id", Type::I64, &[b.i32(axis.into())]), 32, false)
    }

    fn lane(&self) -> Value {
        self.order.lane(self.b, self.work_item)
    }

    fn warp_index(&self) -> Value {
        self.warp
    }

    fn time(&self) -> Value {
        convergent(self.b, "clock_read_sub_group", Type::I64, &[])
    }

    fn read_lane(&self, value: Value, lane: Value) -> Value {
        across_lanes(self.b, "Shuffle", Type::I32, &[value, self.order.work_item(self.b, lane)])
    }

    /// The GPU's compiler looks for ladders of butterflies on integers, and crashes on some, so it
    /// must not see which value this is.
    fn permute(&self, value: Value, sources: &Pattern) -> Option<Value> {
        let (b, mask) = (self.b, sources[0]);
        let is_butterfly = mask != 0 && (0..).zip(sources).all(|(lane, &it)| lane ^ mask == it);
        is_butterfly.then(|| {
            let value = if lanes::is_float(b, value) { value } else { builtins::hidden(b, value) };
            lanes::butterfly(b, value, self.order.work_item(b, b.i32(mask as u32)))
        })
    }

    fn reduce(&self, kind: Reduction, value: Value, scan: bool) -> Value {
        const REDUCE: u32 = 0;
        const INCLUSIVE_SCAN: u32 = 1;
        let name = match kind {
            Reduction::Add => "IAdd",
            Reduction::Min { signed: true } => "SMin",
            Reduction::Min { signed: false } => "UMin",
            Reduction::Max { signed: true } => "SMax",
            Reduction::Max { signed: false } => "UMax",
            Reduction::And => "BitwiseAnd",
            Reduction::Or => "BitwiseOr",
            Reduction::Xor => "BitwiseXor",
        };
        across_lanes(
            self.b,
            name,
            Type::I32,
            &[self.b.i32(if scan { INCLUSIVE_SCAN } else { REDUCE }), value],
        )
    }

    fn intel(&self, op: IntelOp, src: &[Value]) -> Vec<Value> {
        match op {
            IntelOp::Exchange => lanes::exchange(self.b, self.work_item, src[0], src[1]),
            IntelOp::Dpas { a, b, .. } => {
                let dpas = self.dpas.expect("the kernel was adapted to one");
                dpas::instruction::multiply(self.b, dpas, [a, b], src)
            }
            IntelOp::UnknownZero => vec![builtins::hidden(self.b, self.b.i32(0))],
            IntelOp::PinnedZero => {
                vec![builtins::ballot(self.b, self.b.ne(builtins::unknown_zero(self.b), 0))]
            }
        }
    }

    fn ballot(&self, predicate: Value) -> Value {
        self.order.ballot(self.b, predicate)
    }

    fn any_in_wave(&self, predicate: Value) -> Value {
        self.b.ne(builtins::ballot(self.b, predicate), 0)
    }

    /// The CPU runtime takes a sub-group's barrier for the work-group's. Lanes in lock step need
    /// only a fence, and any operation across lanes makes the runtime keep them so.
    fn meet_warp(&self) {
        builtins::ballot(self.b, self.b.int(Type::I1, 1));
        let sync =
            Synchronisation { ordering: AtomicOrdering::AcquireRelease, scope: SyncScope::Warp };
        builtins::fence(self.b, sync, self.ordered);
    }

    fn meet_block(&self) {
        if self.threads > WARP_SIZE {
            builtins::barrier(self.b, self.ordered)
        } else {
            self.meet_warp()
        }
    }
}
