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
    pub(super) fn gather(&self, access: Access, address: &Held, heat: Heat) -> Vec<Value> {
        let (b, count, lanes) = (self.b, u32::from(access.count), self.input.lanes);
        let result = Type::of(access.width).with_lanes(lanes * count);
        let all = self.call_scattered(access, address, heat, result, &[], |this, _| {
            let guard = |windows: &[Window]| Some(this.vectors.load_guard(windows, this.mask));
            let fast = |windows: &[Window], start, guard| {
                this.vectors.load(b, windows, |_| start, guard, this.mask)
            };
            let apart = || this.if_contiguous(b, guard, fast, || this.load_lanes(b));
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

    pub(super) fn scatter(&self, access: Access, address: &Held, heat: Heat, values: &[Value]) {
        let b = self.b;
        self.call_scattered(access, address, heat, Type::VOID, values, |this, values| {
            let guard = |windows: &[Window]| this.vectors.store_guard(windows, this.mask, false);
            let fast = |windows: &[Window], start, guard| {
                this.vectors.store(b, windows, |_| start, guard, this.mask, values)
            };
            this.if_contiguous(b, guard, fast, || this.store_lanes(b, values));
            None
        });
    }

    fn call_scattered(
        &self,
        access: Access,
        address: &Held,
        heat: Heat,
        result: Type,
        values: &[Value],
        body: impl FnOnce(Scattered, &[Value]) -> Option<Value>,
    ) -> Value {
        let (b, vectors, indivisible) = (self.b, self.vectors_of(access), is_indivisible(access));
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
            "scattered.{}.{indivisible}.{inline}.{scale}.{never_contiguous}",
            result.mangled()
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
    /// AVX2's gather is as fast as plain loads on Zen 3, and takes a mask without a loop.
    /// AVX-512's was no faster on Zen 5.
    fn can_gather(self, scale: u64) -> bool {
        self.level == CpuLevel::Avx2 && self.element == Type::I32 && self.count == 1 && scale <= 8
    }
}

impl Scattered {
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
            values.into_iter().map(|value| b.splat(value, lanes)).collect()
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
        if !self.vectors.can_gather(self.scale) || self.offsets.ty.bits() != 32 {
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

    fn load_lanes(self, b: &Builder<'_>) -> Vec<Value> {
        if let Some(gathered) = self.gathered(b) {
            return vec![gathered];
        }
        let Vectors { element, count, lanes, .. } = self.vectors;
        let load = |offset| self.vectors.load_lane(b, self.pointer(b, offset), self.indivisible);
        let outputs = vec![element; count as usize];
        let looped =
            || lanes::for_each(b, self.mask, &[self.offsets], &outputs, |_, it| load(it[0]));
        let is_quad =
            self.vectors.are_quads() || self.is_shared && (element, count) == (Type::I32, 4);
        let quads = is_quad && !self.indivisible;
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

    fn store_lanes(self, b: &Builder<'_>, values: &[Value]) {
        let looped = || {
            lanes::for_each(b, self.mask, &[&[self.offsets], values].concat(), &[], |_, lane| {
                self.vectors.store_lane(b, &lane[1..], self.pointer(b, lane[0]), self.indivisible);
                Vec::new()
            });
        };
        if !self.vectors.are_quads() || self.indivisible {
            return looped();
        }
        let unrolled = || {
            let offset = lanes::spill(b, self.offsets);
            self.vectors.store_quads(b, |lane| self.pointer(b, offset(b.i32(lane))), values)
        };
        b.if_else(self.mask.is_all(b), unrolled, looped)
    }
}
