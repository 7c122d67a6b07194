//! `suld`, `sust` and `sured`: ordinary accesses, at an address that a function finds and checks.

use super::Parser;
use super::operands::{Fit, Sources};
use crate::error::{Result, ensure};
use crate::ir::Operand::Imm;
use crate::ir::*;
use crate::syntax::Type;

/// `.p`: x counts texels, not bytes.
const FORMATTED: u64 = 1 << 4;
const CLAMP: u64 = 1 << 5;
const ZERO: u64 = 1 << 6;
/// The lowest bit of the logarithm of the access's size.
const SIZE: u32 = 7;

impl Parser<'_, '_> {
    fn surface_form(&mut self, formats: &[(&str, u64)]) -> Result<(u64, Sources)> {
        let form = self.modifiers.required(formats)?;
        let range = self.modifiers.choice(&[("trap", 0), ("clamp", CLAMP), ("zero", ZERO)]);
        let geometry = self.geometry()?;
        ensure!(!geometry.cube, "a cube map is a layered surface");
        self.next_operand()?;
        self.lexer.expect(b'[')?;
        let handle = self.handle()?;
        self.lexer.expect(b',')?;
        let mut arguments = self.coordinates(geometry)?;
        arguments.insert(0, handle);
        Ok((form | range.unwrap_or(0) | geometry.form(), arguments))
    }

    fn surface_data(&mut self) -> Result<(Type, u8)> {
        let ty = self.modifiers.ty_where(Type::is_bits)?;
        let lanes = self.modifiers.lanes();
        ensure!(lanes <= 4 && ty.width.bytes() * u32::from(lanes) <= 16, "the vector is too wide");
        Ok((ty, lanes))
    }

    /// Emits `access`, which `.zero` skips where the place is outside.
    fn at_surface(
        &mut self,
        (form, arguments): &(u64, Sources),
        bytes: u32,
        access: impl FnOnce(&mut Self, Operand) -> Result<()>,
    ) -> Result<()> {
        let form = form | u64::from(bytes.ilog2()) << SIZE;
        let address =
            self.call_image_function("__anywarp_locate", &[Width::B64], form, arguments)?[0];
        if form & ZERO == 0 {
            return access(self, address);
        }
        let is_outside = self.code.u64(IntegerOp::Compare(Relation::Eq), address, Imm(0))?;
        let skip = self.code.branch(is_outside, true);
        access(self, address)?;
        self.code.land(skip);
        Ok(())
    }

    fn surface_access(&mut self, ty: Type, lanes: u8, operators: &[&str]) -> Access {
        let operator = self.modifiers.pick(|name| operators.iter().position(|&it| it == name));
        let consistency = match operator.map(|index| operators[index]) {
            Some("cg" | "wt") => Consistency::Uncached,
            Some("cv") => Consistency::Volatile,
            _ => Consistency::Weak,
        };
        Access { consistency, ..Access::weak(Space::Global, 0, ty.width, lanes) }
    }

    pub(super) fn suld(&mut self) -> Result<()> {
        let (ty, lanes) = self.surface_data()?;
        let load = MemoryOp::Load(self.surface_access(ty, lanes, &["ca", "cg", "cs", "cv"]));
        self.next_operand()?;
        let dst = self.vector_register(ty, lanes, Fit::OrWider)?;
        let place = self.surface_form(&[("b", 0)])?;
        let values: Vec<Reg> = dst.iter().map(|_| self.code.register(ty.width)).collect();
        values.iter().try_for_each(|&value| self.code.copy(value, Imm(0)))?;
        self.at_surface(&place, ty.width.bytes() * u32::from(lanes), |parser, address| {
            parser.code.emit(load, &values, &[address])
        })?;
        dst.into_iter().zip(values).try_for_each(|(dst, value)| self.code.copy(dst, value.into()))
    }

    pub(super) fn sust(&mut self) -> Result<()> {
        let (ty, lanes) = self.surface_data()?;
        let store = MemoryOp::Store(self.surface_access(ty, lanes, &["wb", "cg", "cs", "wt"]));
        let place = self.surface_form(&[("b", 0), ("p", FORMATTED)])?;
        self.next_operand()?;
        let mut values = self.vector_value(ty, lanes, Fit::OrWider)?;
        if let (form, arguments) = &place
            && form & FORMATTED != 0
        {
            ensure!(ty.width == Width::B32, "`.p` takes `.b32`");
            values.resize(4, Imm(0));
            let arguments = [&arguments[..], &values].concat();
            return self.call_image_function("__anywarp_store", &[], *form, &arguments).map(drop);
        }
        self.at_surface(&place, ty.width.bytes() * u32::from(lanes), |parser, address| {
            values.insert(0, address);
            parser.code.emit(store, &[], &values)
        })
    }

    pub(super) fn sured(&mut self) -> Result<()> {
        use AtomicOp::*;
        let ty = self.modifiers.ty_where(|ty| ty.admits(Type::U32) && ty.width.bits() >= 32)?;
        let (width, int) = (ty.width, ty.as_int());
        let op = self.modifiers.required(&[
            ("add", Add(width)),
            ("min", Min(int)),
            ("max", Max(int)),
            ("and", And(width)),
            ("or", Or(width)),
        ])?;
        let place = self.surface_form(&[("b", 0), ("p", FORMATTED)])?;
        let value = self.src(ty)?;
        let reduce = |parser: &mut Self, op, address| {
            let (space, ordering, scope) = (Space::Global, Ordering::Relaxed, Scope::Device);
            let atomic = MemoryOp::Atomic(Atomic { op, space, offset: 0, ordering, scope });
            parser.code.compute(atomic, &[address, value]).map(drop)
        };
        let signed = IntType { signed: true, ..int };
        self.at_surface(&place, width.bytes(), |parser, address| {
            let if_signed = match op {
                Min(_) if place.0 & FORMATTED != 0 => Min(signed),
                Max(_) if place.0 & FORMATTED != 0 => Max(signed),
                _ => return reduce(parser, op, address),
            };
            let is_signed = parser.is_signed_surface(place.1[0])?;
            let unsigned = parser.code.branch(is_signed, false);
            reduce(parser, if_signed, address)?;
            let done = parser.code.jump();
            parser.code.land(unsigned);
            reduce(parser, op, address)?;
            parser.code.land(done);
            Ok(())
        })
    }
}
