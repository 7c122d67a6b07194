//! `atom` and `red`.

use super::Parser;
use super::memory::Address;
use super::operands::Fit;
use crate::error::{Result, ensure, invalid};
use crate::ir::*;
use crate::syntax::{Kind, Type};

impl Parser<'_, '_> {
    fn atomic_op(&mut self, ty: Type, returns: bool) -> Result<AtomicOp> {
        use AtomicOp::*;
        if let Some(format) = ty.format() {
            let packed = matches!(ty.kind, Kind::FloatPair(_));
            if format.width() == Width::B16 {
                self.modifiers.require("noftz")?;
                if let Some(is_max) = self.modifiers.choice(&[("min", false), ("max", true)]) {
                    return Ok(FloatExtreme { ty: format, packed, is_max });
                }
            }
            self.modifiers.require("add")?;
            return Ok(FloatAdd { ty: format, packed });
        }
        let (width, int) = (ty.width, ty.as_int());
        let op = self.modifiers.pick(|name| match name {
            "and" if ty.is_bits() => Some(And(width)),
            "or" if ty.is_bits() => Some(Or(width)),
            "xor" if ty.is_bits() => Some(Xor(width)),
            "exch" if ty.is_bits() && returns => Some(Exchange(width)),
            "cas" if ty.is_bits() && returns => Some(CompareExchange(width)),
            "add" if ty.is_integer() => Some(Add(width)),
            "min" if ty.is_integer() => Some(Min(int)),
            "max" if ty.is_integer() => Some(Max(int)),
            "inc" if ty == Type::U32 => Some(Increment),
            "dec" if ty == Type::U32 => Some(Decrement),
            _ => None,
        });
        op.ok_or_else(|| invalid!("it needs an operation that {ty} has"))
    }

    /// `atom`, which `returns` the old value, or `red`.
    pub(super) fn atomic(&mut self, returns: bool, usual_scope: Scope) -> Result<()> {
        let spelled = self.spelled_space();
        if returns && self.modifiers.flag("b128") {
            return self.atom_wide(spelled);
        }
        let (ty, lanes) = (self.modifiers.ty()?, self.modifiers.lanes());
        if lanes > 1 {
            let bytes = ty.width.bytes() * u32::from(lanes);
            ensure!(ty.format().is_some() && ty.width != Width::B64, "it has no vectors of {ty}");
            ensure!(bytes <= 16, "the vector is too wide");
        }
        let op = self.atomic_op(ty, returns)?;
        let ordering = self.ordering().unwrap_or(Ordering::Relaxed);
        let scope = self.scope().unwrap_or(usual_scope);
        let mut dst = None;
        if returns {
            self.next_operand()?;
            dst = Some(self.vector_register(ty, lanes, Fit::Exact)?);
        }
        let Address { space, base, offset } = self.address(spelled)?;
        self.next_operand()?;
        let values = self.vector_value(ty, lanes, Fit::Exact)?;
        let replacement = matches!(op, AtomicOp::CompareExchange(_)).then(|| self.src(ty));
        let replacement = replacement.transpose()?;
        // Each element of a vector is an atomic operation of its own.
        let mut old = Vec::new();
        for (lane, value) in (0..).zip(values) {
            let offset = offset.wrapping_add(lane * i64::from(ty.width.bytes()));
            let src: Vec<Operand> = [base, value].into_iter().chain(replacement).collect();
            let atomic = MemoryOp::Atomic(Atomic { op, space, offset, ordering, scope });
            old.push(self.code.compute(atomic, &src)?);
        }
        dst.into_iter().flatten().zip(old).try_for_each(|(dst, old)| self.code.copy(dst, old))?;
        self.skip_cache_hints()
    }
}
