//! Atomic updates: by the GPU's own instruction wherever that gives NVIDIA's result, and elsewhere
//! by compare-and-swap. Two things that decide this may only be known when the kernel runs.
//!
//! - Many GPUs drop an update of fine-grained memory that PCIe lacks. So the address must lie within
//!   the extent of one of its [bases](super::bases).
//! - NVIDIA flushes subnormals in an f32 sum in global memory, and in no other. GPUs differ in that,
//!   but an addend that is not tiny hides a subnormal in the cell, and cannot leave one there.

use super::Emitter;
use super::hardware::GLOBAL;
use super::memory::synchronisation;
use crate::ir::{Atomic, AtomicOp, FloatType, Instruction, Operand, Space};
use crate::llvm::IntPredicate::{UGE, ULT};
use crate::llvm::{AtomicOrdering, Element, Synchronisation, Type, Value};
use crate::lower::{self, Atomics, Subnormals};
use anywarp_contract::amd::EXTENTS_OFFSET;

/// What lets LLVM's AMDGPU target use the instruction.
const NOTES: [&str; 2] = ["amdgpu.no.fine.grained.memory", "amdgpu.ignore.denormal.mode"];

fn is_on_pcie(op: AtomicOp) -> bool {
    matches!(op, AtomicOp::Add(_) | AtomicOp::Exchange(_) | AtomicOp::CompareExchange(_))
}

/// Whether it is an instruction beyond PCIe's on a GPU that adds these floats.
fn is_special(op: AtomicOp, sums: &[FloatType]) -> bool {
    match op {
        AtomicOp::FloatAdd { ty, .. } => op.width().bits() >= 32 && sums.contains(&ty),
        AtomicOp::FloatExtreme { .. } => false,
        _ => !is_on_pcie(op),
    }
}

/// Whether the GPU's instruction serves only on coarse-grained memory.
pub fn needs_extent(atomics: Atomics, Atomic { op, space, scope, .. }: Atomic) -> bool {
    matches!(space, Space::Global | Space::Generic)
        && is_special(op, atomics.sums_in_memory)
        && !atomics.safe_scopes.contains(&scope)
}

impl Emitter<'_, '_> {
    pub(super) fn atomic(&self, atomic: Atomic, instruction: &Instruction, src: &[Value]) -> Value {
        let (b, Atomic { op, space, offset, ordering, .. }) = (self.b, atomic);
        let (address, operands) = (src[0], &src[1..]);
        let access = |space, pointer| {
            if space != Space::Local {
                let atomic = Atomic { space, ..atomic };
                return vec![self.update(atomic, pointer, (instruction.src[0], address), operands)];
            }
            let (ty, size) = (Type::of(op.width()), op.width().bytes());
            let (old, flush) = (b.load(ty, pointer, size), b.int(Type::I1, 1));
            b.store(lower::atomic_update(b, &self.native, op, old, operands, flush), pointer, size);
            vec![old]
        };
        let reach = || self.reach(space, address, offset, self.side(instruction), &access);
        // Shared memory has other instructions and rules, even where an address can lead to both.
        let is_flat = space == Space::Generic && self.hardware.generic_space() != GLOBAL;
        let old = if is_flat && !is_on_pcie(op) && !self.windows.contains(&Space::Shared) {
            self.reach_among(&[Space::Shared], b.add(address, offset as u64), &access, &reach)
        } else {
            reach()
        };
        self.follow(ordering);
        old[0]
    }

    /// `address` is what the `pointer` was made from.
    fn update(
        &self,
        atomic: Atomic,
        pointer: Value,
        address: (Operand, Value),
        operands: &[Value],
    ) -> Value {
        let (b, native, Atomic { op, space, ordering, scope, .. }) = (self.b, &self.native, atomic);
        let (atomics, sync) = (native.atomics, synchronisation(ordering, scope, space));
        let flush = b.int(Type::I1, (space != Space::Shared).into());
        let is_on_chip = space == Space::Shared && pointer.ty.element != Element::Pointer(GLOBAL);
        let sums = if is_on_chip { atomics.sums_on_chip } else { atomics.sums_in_memory };
        let needs_extent = needs_extent(atomics, atomic);
        if !is_special(op, sums) || needs_extent && self.bases.of(address.0).next().is_none() {
            return lower::atomic(b, native, op, pointer, operands, flush, sync);
        }
        let instruction = |is_rare| {
            let (update, old) = lower::atomic_instruction(b, op, pointer, operands, sync);
            NOTES.iter().for_each(|note| _ = b.annotate(update, note));
            // LLVM would otherwise merge it with the usual one, and drop the notes.
            if is_rare {
                b.make_volatile(update);
            }
            vec![old]
        };
        let serves = |extent: Type, addend, subnormals| {
            let is_coarse = needs_extent.then(|| self.is_within(extent, atomic, address));
            let is_exact = self.hides_subnormals(atomic, addend, subnormals);
            is_coarse.into_iter().chain(is_exact).reduce(|x, y| b.and(x, y))
        };
        let (addend, subnormals) = (operands[0], atomics.subnormals);
        let Some(usual) = serves(Type::I32, addend, subnormals).filter(|_| !is_on_chip) else {
            return instruction(false)[0];
        };
        let retry = || vec![lower::atomic_loop(b, native, op, pointer, operands, flush, sync)];
        if !atomics.has_scalar_branches {
            return b.if_else(usual, || instruction(false), retry)[0];
        }
        // The rare ways test the addend afresh, so that the usual one keeps nothing for them.
        let again = |extent, rule| serves(extent, b.opaque(addend), rule).expect("as above");
        let all = |serves| b.likely(b.not(self.hardware.any_in_wave(b.not(serves))));
        let each_lane = || b.if_else(again(Type::I64, subnormals), || instruction(true), retry);
        // Zero is a common addend, and needs no flushing unless the cell is subnormal.
        let with_zeros = || {
            let relaxed = Synchronisation { ordering: AtomicOrdering::Monotonic, ..sync };
            let cell = b.make_atomic(b.load(Type::I32, pointer, 4), relaxed);
            let rule = Subnormals::SinglesFlushed;
            let is_plain = self.hides_subnormals(atomic, cell, rule).expect("as above");
            b.if_else(all(b.and(again(Type::I32, rule), is_plain)), || instruction(true), each_lane)
        };
        let is_single = matches!(op, AtomicOp::FloatAdd { ty: FloatType::F32, .. });
        let minds_zeros = is_single && subnormals == Subnormals::Kept;
        let otherwise = || if minds_zeros { with_zeros() } else { each_lane() };
        b.if_else(all(usual), || instruction(false), otherwise)[0]
    }

    /// Whether the address lies within the `extent` of one of its bases. That may be only the low
    /// half of the extent, which is cheaper to compare with.
    fn is_within(
        &self,
        extent: Type,
        atomic: Atomic,
        (source, address): (Operand, Value),
    ) -> Value {
        let b = self.b;
        self.bases.of(source).fold(b.int(Type::I1, 0), |any, (index, offset)| {
            let base = self.argument(Type::I64, offset as usize);
            let extent = b.resize(self.dispatch(extent, EXTENTS_OFFSET + 8 * index), 64, false);
            b.or(any, b.icmp(ULT, b.add(b.sub(address, base), atomic.offset as u64), extent))
        })
    }

    /// Whether the instruction for memory gives NVIDIA's sum with this addend, whatever the cell
    /// holds. `None` if it always does.
    fn hides_subnormals(
        &self,
        Atomic { op, space, .. }: Atomic,
        addend: Value,
        subnormals: Subnormals,
    ) -> Option<Value> {
        let b = self.b;
        let AtomicOp::FloatAdd { ty, .. } = op else { return None };
        let (fraction_bits, must_flush) = match ty {
            FloatType::F32 => (23, space != Space::Shared),
            FloatType::F64 if subnormals == Subnormals::Unknown => (52, false),
            _ => return None,
        };
        // From here up, every subnormal is less than half the step to the addend's neighbours.
        let least: u64 = (fraction_bits + 3) << fraction_bits;
        let magnitude = b.shl(addend, 1);
        match (subnormals, must_flush) {
            (Subnormals::Kept, false) => None,
            // With zero, only what becomes of the cell's own subnormal matters.
            (Subnormals::SinglesFlushed, true) => {
                Some(b.icmp(UGE, b.sub(magnitude, 1), 2 * least - 1))
            }
            _ => Some(b.icmp(UGE, magnitude, 2 * least)),
        }
    }
}
