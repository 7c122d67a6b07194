//! Checks the ranges of copies and sets.

use super::{Access, Allocation, Kind, Source, containing, find, is_mapped, mapped};
use crate::{Context, Handle, Result, fail};
use anywarp_device::{Fill, Place, Transfer};
use std::sync::atomic::Ordering::Relaxed;

/// What the program says about an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// It must be in an allocation.
    Device,
    /// It is the memory of this array, which a graph's node reports back.
    Array(Handle),
    /// It is pageable host memory unless it is in an allocation.
    Any,
    /// As `Any`, but the program called it host memory, which a graph's node reports back.
    Host,
}

/// One end of a copy: a box inside an array of rows and slices.
#[derive(Clone, Copy, Debug)]
pub struct Side {
    pub address: u64,
    pub location: Location,
    /// The box's first byte, row and slice.
    pub origin: [usize; 3],
    pub pitch: usize,
    /// The rows in each slice of the array.
    pub height: usize,
}

/// What holds the memory on one side.
#[derive(Clone, Copy)]
struct Holder {
    kind: Kind,
    ordinal: usize,
    /// Whether an operation without `Async` may return before it is done.
    may_lag: bool,
    /// The start of the block, if it is a graph's.
    block: Option<u64>,
}

/// A copy whose ranges are valid.
pub struct CheckedCopy {
    pub to: Side,
    pub from: Side,
    /// Bytes, rows and slices.
    pub extent: [usize; 3],
    pub(crate) transfer: Transfer,
    /// Of `to` and `from`; `None` for pageable memory.
    holders: [Option<Holder>; 2],
}

/// A set whose range is valid.
pub struct CheckedSet {
    /// 1, 2 or 4.
    pub element_bytes: usize,
    pub fill: Fill,
    holder: Option<Holder>,
}

impl Holder {
    fn of(allocation: &Allocation) -> Self {
        let Allocation { kind, ordinal, ref hints, .. } = *allocation;
        let may_lag = kind == Kind::Device && !hints.synchronous.load(Relaxed);
        let block = matches!(allocation.source, Source::Graph).then_some(allocation.start);
        Self { kind, ordinal, may_lag, block }
    }
}

/// The device whose own memory it is.
fn device_of(holder: Option<Holder>) -> Option<usize> {
    holder.filter(|it| it.kind == Kind::Device).map(|it| it.ordinal)
}

impl Side {
    pub fn linear(address: u64, location: Location) -> Self {
        Self { address, location, origin: [0; 3], pitch: 0, height: 0 }
    }

    fn check(&self, extent: [usize; 3], needed: Access) -> Result<(Place, Option<Holder>)> {
        let [width, rows, slices] = extent;
        let Self { origin: [x, y, z], pitch, height, .. } = *self;
        if let Some(address) = super::registered_as(self.address) {
            return Self { address, ..*self }.check(extent, needed);
        }
        if self.address == 0 {
            fail!(InvalidValue, "the address is null");
        }
        if (rows > 1 || slices > 1) && pitch < x.saturating_add(width) {
            fail!(InvalidValue, "rows of {width} bytes from byte {x} exceed the pitch, {pitch}");
        }
        if slices > 1 && height < y.saturating_add(rows) {
            fail!(InvalidValue, "{rows} rows from row {y} exceed the height, {height}");
        }
        let slice_pitch = pitch.saturating_mul(height);
        let offset = |x: usize, y: usize, z: usize| {
            x.saturating_add(y.saturating_mul(pitch)).saturating_add(z.saturating_mul(slice_pitch))
        };
        let (first, span) = (offset(x, y, z), offset(width, rows - 1, slices - 1));
        let reach = first.saturating_add(span);
        let found = match self.location {
            Location::Device | Location::Array(_) => Some(containing(self.address, 0)?),
            Location::Any | Location::Host => find(self.address),
        };
        let allocation = match found.map(|it| (it.check_holds(self.address, reach, needed), it)) {
            // The program's array may go on beyond the part that it registered.
            Some((Err(_), it))
                if matches!(it.kind, Kind::Registered(_)) && self.location != Location::Device =>
            {
                None
            }
            Some((holds, allocation)) => holds.map(|()| Some(allocation))?,
            None => None,
        };
        let holder = allocation.as_deref().map(Holder::of);
        if holder.is_none()
            && (!is_mapped(self.address, reach) || mapped::is_reserved(self.address))
        {
            let address = self.address;
            fail!(
                InvalidValue,
                "{reach} bytes at {address:#x} are not all in host or device memory"
            );
        }
        let (address, on_host) =
            (self.address + first as u64, holder.is_none_or(|it| it.kind.is_host()));
        Ok((Place { address, row_pitch: pitch, slice_pitch, on_host }, holder))
    }
}

impl CheckedCopy {
    pub fn new(to: Side, from: Side, extent: [usize; 3]) -> Result<Self> {
        if extent.contains(&0) {
            fail!(InvalidValue, "the copy has no bytes");
        }
        let (target, source) =
            (to.check(extent, Access::ReadWrite)?, from.check(extent, Access::Read)?);
        let transfer = Transfer { to: target.0, from: source.0, extent };
        Ok(Self { to, from, extent, transfer, holders: [target.1, source.1] })
    }

    /// For each side, the device whose own memory it is.
    pub(crate) fn devices(&self) -> [Option<usize>; 2] {
        self.holders.map(device_of)
    }

    /// The starts of the graphs' blocks that it touches.
    pub(crate) fn blocks(&self) -> impl Iterator<Item = u64> {
        self.holders.into_iter().filter_map(|it| it?.block)
    }

    pub(crate) fn has_pageable_side(&self) -> bool {
        self.holders.iter().any(Option::is_none)
    }

    /// Whether it may return before it is done, even without `Async`.
    pub(crate) fn may_lag(&self) -> bool {
        self.holders.iter().all(|it| it.is_some_and(|it| it.may_lag))
    }
}

impl CheckedSet {
    /// `rows` rows of `count` elements, each a copy of the 1, 2 or 4 bytes of `element`.
    pub fn new(
        (address, pitch): (u64, usize),
        element: &[u8],
        [count, rows]: [usize; 2],
    ) -> Result<Self> {
        let size = element.len();
        let extent = [count.saturating_mul(size), rows, 1];
        if extent.contains(&0) {
            fail!(InvalidValue, "the set has no bytes");
        }
        if !address.is_multiple_of(size as u64) || (rows > 1 && !pitch.is_multiple_of(size)) {
            fail!(
                InvalidValue,
                "the address {address:#x} or the pitch is not a multiple of {size}"
            );
        }
        let side = Side { pitch, ..Side::linear(address, Location::Device) };
        let (to, holder) = side.check(extent, Access::ReadWrite)?;
        let pattern = std::array::from_fn(|index| element[index % size]);
        Ok(Self { element_bytes: size, fill: Fill { to, pattern, extent }, holder })
    }

    /// The device whose own memory is set.
    pub(crate) fn device(&self) -> Option<usize> {
        device_of(self.holder)
    }

    /// As [`CheckedCopy::blocks`].
    pub(crate) fn block(&self) -> Option<u64> {
        self.holder?.block
    }

    /// As [`CheckedCopy::may_lag`].
    pub(crate) fn may_lag(&self) -> bool {
        self.holder.is_some_and(|it| it.may_lag)
    }

    /// Whether a context can do the set.
    pub fn check_reach(&self, context: &Context) -> Result<()> {
        if self.device().is_some_and(|ordinal| ordinal != context.device.ordinal) {
            fail!(InvalidValue, "the memory to set is on another device than the context");
        }
        Ok(())
    }
}
