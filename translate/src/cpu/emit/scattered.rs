//! Accesses at any addresses. Their code is long, so each kind is a function of its own.

use super::Emitter;
use super::lanes::{self, Mask};
use super::memory::is_indivisible;
use super::registers::Held;
use super::windows::{Guard, Vectors};
use crate::analysis::divergence::shape::Affine;
use crate::cpu::window::{self, Window};
use crate::ir::{Access, Space, Width};
use crate::llvm::{Builder, IntPredicate, Merge, Type, Value};
use anywarp_contract::CpuLevel;

/// An access, as its function sees it.
#[derive(Clone, Copy)]
struct Scattered {
    vectors: Vectors,
    indivisible: bool,
    base: Value,
    /// Signed steps from `base`, for each lane.
    offsets: Value,
    /// The bytes in a step.
    scale: u64,
    mask: Mask,
    /// The address's shape says that the lanes lie apart, or it is made of what they loaded.
    never_contiguous: bool,
    /// Many accesses call this code, so it can be longer.
    is_shared: bool,
}

/// Whether an access is expected to run often.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Heat {
    Hot,
    Cold,
}

/// With 64-bit offsets the address is in the offset, and the base is only a displacement.
pub fn pointer(b: &Builder<'_>, base: Value, offset: Value) -> Value {
    match offset.ty.bits() {
        64 => b.offset(
            b.int_to_pointer(offset, base.ty.element),
            b.pointer_to_int(base, Type::I64.element),
        ),
        _ => b.offset(base, offset),
    }
}

impl Emitter<'_, '_> {
    pub(super) fn gather(
        &self,
        vectors: Vectors,
        access: Access,
        address: &Held,
        heat: Heat,
    ) -> Vec<Value> {
        let (b, count, lanes) = (self.b, u32::from(access.count), self.input.lanes);
        let all = self.call_scattered(vectors, access, address, heat, &[], |this, _| {
            let guard = |windows: &[Window]| Some(this.vectors.load_guard(windows, this.mask));
            let fast = |windows: &[Window], start, guard| {
                this.vectors.load(b, windows, |_| start, guard, this.mask)
            };
            let lanes = || this.vectors.of_elements(b, this.by_elements().load_lanes(b));
            let apart = || this.if_contiguous(b, guard, fast, lanes);
            // Where the code is shared, the test costs little beside the call.
            let is_tested = !self.inline_scattered
                && address.shape.affine().is_none()
                && access.space != Space::Local;
            Some(lanes::concatenate(
                b,
                &if is_tested { this.if_all_same(b, apart) } else { apart() },
            ))
        });
        (0..count).map(|index| b.permute(all, index * lanes..(index + 1) * lanes)).collect()
    }

    pub(super) fn scatter(
        &self,
        vectors: Vectors,
        access: Access,
        address: &Held,
        heat: Heat,
        values: &[Value],
    ) {
        let b = self.b;
        self.call_scattered(vectors, access, address, heat, values, |this, values| {
            let guard = |windows: &[Window]| this.vectors.store_guard(windows, this.mask, false);
            let fast = |windows: &[Window], start, guard| {
                this.vectors.store(b, windows, |_| start, guard, this.mask, values)
            };
            let lanes =
                || this.by_elements().store_lanes(b, &this.vectors.elements(b, values), heat);
            let (offsets, pointer) = ((this.offsets, this.scale), |it| this.pointer(b, it));
            let apart = || self.store_columns_or(offsets, pointer, this.mask, values, lanes);
            this.if_contiguous(b, guard, fast, apart);
            None
        });
    }

    fn call_scattered(
        &self,
        vectors: Vectors,
        access: Access,
        address: &Held,
        heat: Heat,
        values: &[Value],
        body: impl FnOnce(Scattered, &[Value]) -> Option<Value>,
    ) -> Value {
        let (b, indivisible) = (self.b, is_indivisible(access));
        let loaded = vectors.element.with_lanes(vectors.lanes * vectors.count);
        let result = if values.is_empty() { loaded } else { Type::VOID };
        let never_contiguous = heat == Heat::Hot
            && (address.shape.affine().is_some()
                || address.is_data() && access.space != Space::Local);
        let indexed = address.indexed().filter(|it| it.scale.is_power_of_two() && it.scale <= 16);
        let scale = indexed.map_or(1, |it| it.scale);
        let is_narrow = indexed.is_some() || access.space.address_width() == Width::B32;
        let is_short =
            never_contiguous && values.is_empty() && is_narrow && vectors.can_gather(scale);
        let inline = heat == Heat::Hot && (self.inline_scattered || is_short);
        let name = format!(
            "scattered.{}.{indivisible}.{inline}.{scale}.{never_contiguous}.{}.{}",
            result.mangled(),
            vectors.in_memory_order,
            heat == Heat::Hot
        );
        let call = |common: &[Value], offsets: Value| {
            b.call_outlined(&name, result, &[&[offsets], common].concat(), |params| {
                b.flag(
                    b.current_function(),
                    None,
                    if inline { "alwaysinline" } else { "noinline" },
                );
                let (offsets, base) = (params[0], params[1]);
                let mask = Mask { bits: params[2], full: false, ..self.mask };
                let access = Scattered {
                    vectors,
                    indivisible,
                    base,
                    offsets,
                    scale,
                    mask,
                    never_contiguous,
                    is_shared: !self.inline_scattered && !inline,
                };
                body(access, &params[3..])
            })
        };
        let start = indexed.map_or(b.int(Type::I64, 0), |it| it.base);
        let base = self.pointer(access.space, start, access.offset);
        let common = [&[base, self.mask.bits], values].concat();
        let Some(affine) = address.shape.affine().filter(|_| !inline) else {
            return call(&common, indexed.map_or_else(|| address.vector(b), |it| it.indices));
        };

        // Spelling out 32 addresses takes more code than the access. Like patterns share it.
        let pattern = self.input.patterns.borrow_mut().insert_full(affine.pattern()).0;
        b.call_outlined(
            &format!("{name}.{pattern}"),
            result,
            &[&common, &address.components[..]].concat(),
            |params| {
                b.flag(b.current_function(), None, "noinline");
                let (common, components) = params.split_at(common.len());
                let (shape, components) = (address.shape.clone(), components.into());
                let value = call(common, Held { shape, components, ..*address }.vector(b));
                (result != Type::VOID).then_some(value)
            },
        )
    }
}

impl Vectors {
    /// The instruction is about as fast as plain loads on Zen 3 and Zen 5, and takes a mask without a loop.
    fn can_gather(self, scale: u64) -> bool {
        let is_native = match self.level {
            CpuLevel::Sse2 => false,
            CpuLevel::Avx2 => self.element == Type::I32,
            CpuLevel::Avx512 => self.element.bits() >= 32,
        };
        is_native && self.count == 1 && scale <= 8
    }
}

impl Scattered {
    fn by_elements(self) -> Self {
        Self { vectors: Vectors { in_memory_order: false, ..self.vectors }, ..self }
    }

    fn pointer(self, b: &Builder<'_>, offset: Value) -> Value {
        match self.scale {
            1 => pointer(b, self.base, offset),
            scale => b.offset(self.base, b.mul(b.resize(offset, 64, true), scale)),
        }
    }

    /// Lanes often follow their own pointers to the same place.
    fn if_all_same(self, b: &Builder<'_>, apart: impl FnOnce() -> Vec<Value>) -> Vec<Value> {
        let (offsets, lanes) = (b.freeze(self.offsets), self.vectors.lanes);
        let offset = b.extract(offsets, lanes::first(b, self.mask.bits));
        let strays =
            b.and(lanes::to_bits(b, b.ne(offsets, b.splat(offset, lanes))), self.mask.bits);
        let once = || {
            let values = self.vectors.load_lane(b, self.pointer(b, offset), self.indivisible);
            self.vectors
                .of_elements(b, values.into_iter().map(|value| b.splat(value, lanes)).collect())
        };
        b.if_else(b.eq(strays, 0), once, apart)
    }

    /// Many addresses that the analysis gave up on turn out to be contiguous after all.
    fn if_contiguous<T: Merge>(
        self,
        b: &Builder<'_>,
        guard: impl Fn(&[Window]) -> Option<Guard>,
        fast: impl FnOnce(&[Window], Value, Guard) -> T,
        slow: impl FnOnce() -> T,
    ) -> T {
        let Vectors { element, count, lanes, .. } = self.vectors;
        let stride = u64::from(element.bits() / 8 * count);
        let pattern = Affine::new(Width::B64, 1, 0, |lane| lane as u64 * stride);
        let may_help = !(self.indivisible || self.never_contiguous);
        let windows = window::plan(&pattern, element.bits() / 8, count, lanes)
            .filter(|windows| windows.len() == 1 && may_help && stride.is_multiple_of(self.scale));
        let Some((guard, windows)) = windows.and_then(|windows| Some((guard(&windows)?, windows)))
        else {
            return slow();
        };

        let step = stride / self.scale;
        let steps =
            b.ints(self.offsets.ty.with_lanes(1), (0..lanes.into()).map(|it: u64| it * step));
        let starts = b.sub(b.freeze(self.offsets), steps);
        let start = b.extract(starts, lanes::first(b, self.mask.bits));
        let strays = b.and(lanes::to_bits(b, b.ne(starts, b.splat(start, lanes))), self.mask.bits);
        let last_start = i32::MAX as u64 - u64::from(lanes) * step;
        let unwrapped =
            (start.ty.bits() == 32).then(|| b.icmp(IntPredicate::SLE, start, last_start));
        let span = [(self.pointer(b, start), self.vectors.bytes_in(&windows[0]))];
        let conditions = guard.condition(b, self.mask, &span).into_iter().chain(unwrapped);
        let contiguous = conditions.fold(b.eq(strays, 0), |all, condition| b.and(all, condition));
        b.if_else(contiguous, || fast(&windows, span[0].0, guard), slow)
    }

    fn gathered(self, b: &Builder<'_>) -> Option<Value> {
        const EIGHT: Type = Type::I32.with_lanes(8);
        let lanes = self.vectors.lanes;
        if !self.vectors.can_gather(self.scale) {
            return None;
        } else if self.vectors.level == CpuLevel::Avx512 {
            return Some(self.gathered_wide(b));
        } else if self.offsets.ty.bits() != 32 {
            return None;
        }
        let eight = |first: u32| {
            // The instruction looks at each lane's sign.
            let shifts = b.ints(Type::I32, (first..first + 8).map(|lane| (31 - lane).into()));
            let on = b.shl(b.splat(self.mask.bits, 8), shifts);
            let indices = b.freeze(b.permute(self.offsets, first..first + 8));
            let arguments =
                [b.int(EIGHT, 0), self.base, indices, on, b.int(Type::int(8), self.scale)];
            b.intrinsic("x86.avx2.gather.d.d.256", &[], EIGHT, &arguments)
        };
        Some(lanes::concatenate(b, &Vec::from_iter((0..lanes).step_by(8).map(eight))))
    }

    /// A gather takes as long with no lane on as with all, so such a one is skipped.
    fn gathered_wide(self, b: &Builder<'_>) -> Value {
        let (element, index_bits) = (self.vectors.element, self.offsets.ty.bits());
        let lanes = 512 / element.bits().max(index_bits);
        let letter = |bits| if bits == 32 { 'd' } else { 'q' };
        let kind = if element.bits() == 32 { 'i' } else { 'q' };
        let name = format!("x86.avx512.mask.gather.{}p{kind}.512", letter(index_bits));
        let (result, offsets) = (element.with_lanes(lanes), b.freeze(self.offsets));
        let register = |first: u32| {
            let bits = b.resize(b.lshr(self.mask.bits, u64::from(first)), lanes, false);
            let (on, none) = (b.bitcast(bits, Type::I1.with_lanes(lanes)), b.int(result, 0));
            let indices = b.permute(offsets, first..first + lanes);
            let arguments = [none, self.base, indices, on, b.i32(self.scale as u32)];
            let gather = || vec![b.intrinsic(&name, &[], result, &arguments)];
            if first == 0 { gather() } else { b.if_else(b.ne(bits, 0), gather, || vec![none]) }
        };
        let registers = (0..self.vectors.lanes).step_by(lanes as usize).flat_map(register);
        lanes::concatenate(b, &Vec::from_iter(registers))
    }

    fn load_lanes(self, b: &Builder<'_>) -> Vec<Value> {
        if let Some(gathered) = self.gathered(b) {
            return vec![gathered];
        }
        let Vectors { element, count, lanes, .. } = self.vectors;
        let load = |offset| self.vectors.load_lane(b, self.pointer(b, offset), self.indivisible);
        let outputs = vec![element; count as usize];
        let looped =
            || lanes::for_each(b, self.mask, &[self.offsets], &outputs, |_, it| load(it[0]));
        let quads = self.vectors.has_quads() && count == 4 && !self.indivisible;
        if count > 1 && !quads {
            return looped();
        }
        let unrolled = |offsets| {
            let offset = lanes::spill(b, offsets);
            if quads {
                return self.vectors.load_quads(b, |lane| self.pointer(b, offset(b.i32(lane))));
            }
            let insert = |vector, lane| b.insert(vector, lane, load(offset(lane))[0]);
            let empty = b.undefined(element.with_lanes(lanes));
            vec![(0..lanes).map(|lane| b.i32(lane)).fold(empty, insert)]
        };
        if !self.is_shared || self.indivisible {
            return b.if_else(self.mask.is_all(b), || unrolled(self.offsets), looped);
        }
        // The loop's end is hard to predict, so lanes that are off repeat the first one's load.
        let repeating = || {
            let (offsets, on) = (b.freeze(self.offsets), (0..lanes).map(|lane| 1 << lane));
            let first = b.splat(b.extract(offsets, lanes::first(b, self.mask.bits)), lanes);
            unrolled(b.select(lanes::any_of(b, self.mask.bits, on), offsets, first))
        };
        let active = b.lanewise("ctpop", &[self.mask.bits]);
        b.if_else(b.icmp(IntPredicate::UGT, active, u64::from(lanes / 8)), repeating, looped)
    }

    fn store_lanes(self, b: &Builder<'_>, values: &[Value], heat: Heat) {
        let each = |unrolled| {
            let inputs = [&[self.offsets], values].concat();
            lanes::visit(b, self.mask, &inputs, &[], unrolled, |_, lane| {
                self.vectors.store_lane(b, &lane[1..], self.pointer(b, lane[0]), self.indivisible);
                Vec::new()
            });
        };
        if !self.vectors.has_quads() || self.indivisible || heat == Heat::Cold && values.len() > 4 {
            return each(heat == Heat::Hot && values.len() == 1);
        }
        let unrolled = || {
            let offset = lanes::spill(b, self.offsets);
            self.vectors.store_quads(b, |lane| self.pointer(b, offset(b.i32(lane))), values)
        };
        b.if_else(self.mask.is_all(b), unrolled, || each(false))
    }
}
