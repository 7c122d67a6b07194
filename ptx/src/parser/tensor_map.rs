//! `tensormap`, with which a kernel changes a tensor map, and the fences that publish one.

use super::Parser;
use super::memory::{Address, Spelled};
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ir::Operand::Imm;
use crate::ir::*;
use crate::syntax::Type;
use crate::tensor_map::{AXES, ELEMENT_BYTES, TensorMap};
use std::mem::offset_of;

const MAP_BYTES: u64 = size_of::<TensorMap>() as u64;

#[derive(Clone, Copy)]
enum Field {
    Value(usize, Width),
    /// With one value for each of so many axes.
    List(usize, Width, usize),
    /// A constant, of which this many values are supported. One that has a single value is not kept.
    Mode(Option<usize>, usize),
}

const FIELDS: [(&str, Field); 11] = {
    use {Field::*, Width::*};
    [
        ("global_address", Value(offset_of!(TensorMap, address), B64)),
        ("rank", Value(offset_of!(TensorMap, last_axis), B32)),
        ("box_dim", List(offset_of!(TensorMap, box_sizes), B32, AXES)),
        ("global_dim", List(offset_of!(TensorMap, sizes), B32, AXES)),
        ("global_stride", List(offset_of!(TensorMap, strides), B64, AXES - 1)),
        ("element_stride", List(offset_of!(TensorMap, steps), B32, AXES)),
        ("elemtype", Mode(Some(offset_of!(TensorMap, element)), ELEMENT_BYTES.len())),
        ("swizzle_mode", Mode(Some(offset_of!(TensorMap, swizzle)), 4)),
        ("fill_mode", Mode(Some(offset_of!(TensorMap, fill)), 2)),
        ("interleave_layout", Mode(None, 1)),
        ("swizzle_atomicity", Mode(None, 1)),
    ]
};

impl Parser<'_, '_> {
    pub(super) fn tensor_map(&mut self) -> Result<()> {
        let replaces = self.modifiers.required(&[("replace", true), ("cp_fenceproxy", false)])?;
        if replaces { self.replace_field() } else { self.publish_map() }
    }

    fn replace_field(&mut self) -> Result<()> {
        ["tile", "b1024"].into_iter().try_for_each(|it| self.modifiers.require(it))?;
        let (name, field) = self.modifiers.required(&FIELDS.map(|it| (it.0, it)))?;
        let width = match field {
            Field::Value(_, width) | Field::List(_, width, _) => width,
            Field::Mode(..) => Width::B32,
        };
        let (ty, spelled) =
            (self.modifiers.ty_where(|ty| ty == Type::bits(width))?, self.spelled_space());
        let map = self.address(spelled)?;
        let (offset, value) = match field {
            Field::Value(offset, _) => (offset, self.src(ty)?),
            Field::List(first, _, count) => {
                let axis = self.src(Type::U32)?.imm().filter(|&axis| axis < count as u64);
                let axis = axis.ok_or_else(|| invalid!("the axis is a constant below {count}"))?;
                (first + axis as usize * width.bytes() as usize, self.src(ty)?)
            }
            Field::Mode(offset, count) => {
                let mode =
                    self.src(ty)?.imm().ok_or_else(|| invalid!("`.{name}` takes a constant"))?;
                if mode >= count as u64 {
                    return Err(unsupported!(
                        "a tensor map whose `.{name}` is {mode} is not supported"
                    ));
                }
                let Some(offset) = offset else { return Ok(()) };
                (offset, Imm(mode))
            }
        };
        let at = Address { offset: map.offset.wrapping_add(offset as i64), ..map };
        self.code.emit(MemoryOp::Store(at.access(ty, 1, Consistency::Weak)), &[], &[at.base, value])
    }

    /// The whole warp runs it, and each lane copies the whole map.
    fn publish_map(&mut self) -> Result<()> {
        let words = ["global", "shared::cta", "tensormap::generic", "release", "sync", "aligned"];
        words.into_iter().try_for_each(|it| self.modifiers.require(it))?;
        let scope = self.scope().ok_or_else(|| invalid!("it needs a scope, such as `.gpu`"))?;
        let to = self.address(Spelled::Space(Space::Global))?;
        let from = self.address(Spelled::Space(Space::Shared))?;
        self.map_size()?;
        self.code.emit(WarpOp::Sync, &[], &[Imm(u32::MAX.into())])?;
        self.code.copy_pieces(&to, &from, Imm(MAP_BYTES))?;
        self.code.emit(WarpOp::Sync, &[], &[Imm(u32::MAX.into())])?;
        self.code.emit(MemoryOp::Fence(Ordering::Release, scope), &[], &[])
    }

    /// Copies read a map as any other memory, so this is a plain fence.
    pub(super) fn tensor_map_fence(&mut self) -> Result<()> {
        let orderings = [("release", Ordering::Release), ("acquire", Ordering::Acquire)];
        let ordering = self.modifiers.required(&orderings)?;
        let scope = self.scope().ok_or_else(|| invalid!("it needs a scope, such as `.gpu`"))?;
        if ordering == Ordering::Acquire {
            self.address(Spelled::Space(Space::Generic))?;
            self.map_size()?;
        }
        self.code.emit(MemoryOp::Fence(ordering, scope), &[], &[])
    }

    fn map_size(&mut self) -> Result<()> {
        ensure!(self.src(Type::U32)? == Imm(MAP_BYTES), "the size is {MAP_BYTES}");
        Ok(())
    }
}
