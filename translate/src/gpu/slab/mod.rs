//! Shared memory that does not fit on the chip. A window of it stays there, and what lies before
//! and after that is in the block's slab of global memory.
//!
//! An access goes straight to one of them if the range of its address says which, and otherwise
//! tests the address. None lies in both, since each is aligned to its size.

mod runs;

use super::Emitter;
use super::hardware::GLOBAL;
use crate::analysis::ranges::Ranges;
use crate::ir::cfg::{self, Loops};
use crate::ir::{Access, Atomic, Body, Instruction, MemoryOp, Op, Space};
use crate::llvm::{Element, IntPredicate, Merge, Type, Value};
use anywarp_contract::gpu::Dispatch;
use std::mem::offset_of;
use std::ops::Range;

pub const WIDEST_ACCESS: u32 = 32;

/// How often a loop is taken to run.
const GUESSED_TRIPS: f64 = 8.0;

/// Where an access to shared memory lies, as seen from the window.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Before,
    Within,
    After,
    /// Before or after.
    Outside,
    Unknown,
}

pub struct Split {
    /// The addresses on the chip.
    window: Range<u32>,
    ranges: Ranges,
}

impl Split {
    /// The window has `bytes`. It lies at the start of shared memory, or at the end of what the
    /// kernel is known to use if that leaves fewer accesses outside.
    pub fn new(kernel: &Body, threads: u32, bytes: u32) -> Self {
        assert!(bytes.is_multiple_of(WIDEST_ACCESS), "no access may straddle the window's end");
        let (ranges, loops) =
            (Ranges::new(kernel, threads), Loops::new(&cfg::predecessors(kernel)));
        // The device makes a slab at least this large.
        let furthest = bytes / 2 / WIDEST_ACCESS * WIDEST_ACCESS;
        let mut known = Vec::new();
        for (id, block) in kernel.ids().zip(&kernel.blocks) {
            let runs = GUESSED_TRIPS.powi(loops.around(id).count() as i32);
            let spans = block.instructions.iter().filter_map(|it| span(&ranges, it));
            known.extend(spans.filter(|it| it.end <= bytes + furthest).map(|it| (it, runs)));
        }
        let outside = |window: &Range<u32>| {
            let share = |(span, runs): &(Range<u32>, f64)| {
                let within = span.start.max(window.start)..span.end.min(window.end);
                runs * (1.0 - within.len() as f64 / span.len() as f64)
            };
            known.iter().map(share).sum::<f64>()
        };
        let end =
            known.iter().map(|it| it.0.end).fold(bytes, u32::max).next_multiple_of(WIDEST_ACCESS);
        let (first, last) = (0..bytes, end - bytes..end);
        Self { window: if outside(&last) < outside(&first) { last } else { first }, ranges }
    }

    pub fn for_callee(&self, callee: &Body, threads: u32) -> Self {
        Self { window: self.window.clone(), ranges: Ranges::new(callee, threads) }
    }
}

/// The addresses at which an access to shared memory may start.
fn span(ranges: &Ranges, instruction: &Instruction) -> Option<Range<u32>> {
    let Op::Memory(
        MemoryOp::Load(Access { space: Space::Shared, offset, .. })
        | MemoryOp::Store(Access { space: Space::Shared, offset, .. })
        | MemoryOp::Atomic(Atomic { space: Space::Shared, offset, .. }),
    ) = instruction.op
    else {
        return None;
    };
    // No valid address is negative.
    let (first, last) = ranges.of_address(instruction.src[0], offset).into_inner();
    Some(first.max(0) as u32..last.max(0) as u32 + 1)
}

impl Emitter<'_, '_> {
    pub(super) fn side(&self, instruction: &Instruction) -> Side {
        let Some(Split { window, ranges }) = &self.split else { return Side::Unknown };
        match span(ranges, instruction) {
            Some(span) if span.end <= window.start => Side::Before,
            Some(span) if span.start >= window.end => Side::After,
            Some(span) if span.start >= window.start && span.end <= window.end => Side::Within,
            _ => Side::Unknown,
        }
    }

    /// Builds an `access` for each memory that the address may turn out to lie in.
    pub(super) fn reach_shared<T: Merge>(
        &self,
        address: Value,
        offset: i64,
        side: Side,
        access: &dyn Fn(Value) -> T,
    ) -> T {
        let Some(Split { window, .. }) = &self.split else {
            return access(self.pointer(Space::Shared, address, offset));
        };
        let on_chip =
            || access(self.pointer(Space::Shared, address, offset - i64::from(window.start)));
        let in_slab = || access(self.in_slab(window, address, offset, side));
        match side {
            Side::Within => on_chip(),
            Side::Before | Side::After | Side::Outside => in_slab(),
            Side::Unknown => {
                self.b.if_else(self.in_window(window, address, [offset; 2]).0, on_chip, in_slab)
            }
        }
    }

    /// Whether the address lies in the window at all these offsets, and how far past its start the
    /// first does.
    fn in_window(
        &self,
        window: &Range<u32>,
        address: Value,
        [first, last]: [i64; 2],
    ) -> (Value, Value) {
        let distance = self.b.add(address, u64::from((first as u32).wrapping_sub(window.start)));
        let room = window.len() as u64 - last.abs_diff(first);
        (self.b.icmp(IntPredicate::ULT, distance, room), distance)
    }

    /// Points at an address outside the window. The slab leaves no gap for that.
    fn in_slab(&self, window: &Range<u32>, address: Value, offset: i64, side: Side) -> Value {
        let b = self.b;
        let before = b.add(address, u64::from(offset as u32));
        let after = b.sub(before, window.len() as u64);
        let index = match side {
            Side::Before => before,
            _ if side == Side::After || window.start == 0 => after,
            _ => b.lanewise("umin", &[before, after]),
        };
        b.offset(self.slab(), b.resize(index, 64, false))
    }

    /// Points at the block's slab.
    fn slab(&self) -> Value {
        let b = self.b;
        let offset = (0..3).fold(b.i32(0), |sum, axis| {
            let stride = offset_of!(Dispatch, slab_strides) + 4 * usize::from(axis);
            b.add(sum, b.mul(self.hardware.work_group(axis), self.dispatch(Type::I32, stride)))
        });
        let first = self.dispatch(Type::I64, offset_of!(Dispatch, slab));
        b.offset(b.int_to_pointer(first, Element::Pointer(GLOBAL)), b.resize(offset, 64, false))
    }
}
