//! Loads at a known pattern of addresses, as [`crate::cpu::access::pieces`] plans them.

use super::memory::part_of;
use super::registers::Held;
use super::scattered::Heat;
use super::windows::Guard;
use super::{Emitter, lanes, transposes};
use crate::analysis::divergence::shape::leaders;
use crate::cpu::access::pieces::{Cover, Place};
use crate::cpu::window::MAX_WINDOW_BYTES;
use crate::ir::{Access, Space};
use crate::llvm::{Builder, Type, Value};
use anywarp_contract::cpu;

impl Emitter<'_, '_> {
    pub(super) fn load_pieces(
        &self,
        access: Access,
        address: &Held,
        covers: &[Cover],
    ) -> Vec<Value> {
        let (b, vectors, parts) = (self.b, self.vectors_of(access, false), address.affine().parts);
        let extent = |first: usize| {
            let ends = |cover: &Cover| {
                let own = cover.pieces.iter().filter(|it| it.0 == first);
                Vec::from_iter(own.flat_map(|it| [it.1, it.1 + i64::from(cover.piece_bytes)]))
            };
            let ends = Vec::from_iter(covers.iter().flat_map(ends));
            Some((first, *ends.iter().min()?, *ends.iter().max()?))
        };
        let extents = Vec::from_iter(leaders(parts).filter_map(extent));
        let widest = extents.iter().map(|it| it.2 - it.1).fold(0, i64::max);
        let guard = match access.space {
            _ if self.mask.full => Guard::Full,
            Space::Shared if widest <= cpu::SHARED_SLACK as i64 => Guard::Slack,
            _ if widest <= MAX_WINDOW_BYTES => Guard::TestPage,
            _ => Guard::TestFull,
        };
        let span = |&(first, start, end): &(usize, i64, i64)| {
            let offset = access.offset.wrapping_add(start);
            let pointer = self.pointer(access.space, address.lane_unwrapped(b, first), offset);
            let is_read = guard != Guard::TestFull;
            let pointer =
                if is_read { self.if_any_is_on(pointer, part_of(first, parts)) } else { pointer };
            (pointer, (end - start) as u64)
        };
        let spans = Vec::from_iter(extents.iter().map(span));
        let pointer = |&(first, offset): &Place| {
            let part = first * parts / cpu::LANES;
            b.field(spans[part].0, (offset - extents[part].1) as usize)
        };
        let fast = || {
            let registers =
                Vec::from_iter(covers.iter().map(|it| fill(b, it, vectors.element, pointer)));
            transposes::split(b, &transposes::recut(b, &registers, vectors.lanes))
        };
        let slow = || self.gather(vectors, access, address, Heat::Cold);
        self.if_unwrapped(address, guard.condition(b, self.mask, &spans), fast, slow)
    }
}

fn fill(b: &Builder<'_>, cover: &Cover, element: Type, pointer: impl Fn(&Place) -> Value) -> Value {
    let ty = match cover.piece_bytes {
        bytes @ ..=8 => Type::int(8 * bytes),
        bytes => Type::int(8 * cover.unit_bytes).with_lanes(bytes / cover.unit_bytes),
    };
    let mut pieces = Vec::from_iter(cover.pieces.iter().map(|it| b.load(ty, pointer(it), 1)));
    pieces.resize(pieces.len().next_power_of_two().max(2), b.undefined(ty));
    let all = if ty.lanes == 1 { b.vector(&pieces) } else { lanes::concatenate(b, &pieces) };
    let cast = |value: Value, to: Type| {
        b.bitcast(value, to.with_lanes(value.ty.bits() * value.ty.lanes / to.bits()))
    };
    let units = cast(all, Type::int(8 * cover.unit_bytes));
    cast(b.permute(units, cover.sources.iter().copied()), element)
}
