//! Operands, read straight into the IR with their types checked.
//!
//! The `*_value` and `*_register` methods read at the lexer; the others first pass the comma that
//! separates operands. An expansion must write its destinations last, as they may also be sources.

use super::Parser;
use super::scopes::Binding;
use crate::error::{Error, Result, ensure, invalid};
use crate::ir::*;
use crate::module::link::Place;
use crate::syntax::{Kind, Type};
use smallvec::SmallVec;

pub type Sources = SmallVec<[Operand; 8]>;
pub type Destinations = SmallVec<[Reg; 8]>;

/// A result that is extended into its register once the instruction is done.
pub struct Widening {
    result: Reg,
    from: IntType,
    register: Reg,
    to: IntType,
}

/// How a register's type must relate to its operand's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    Exact,
    /// `ld`, `st` and `cvt` take wider registers.
    OrWider,
}

/// What a name among the operands turns out to be.
pub enum Named {
    Register(Reg, Type),
    /// With the constant offset that follows it.
    Address(Place, i64),
    /// Perhaps a special register.
    Unknown,
}

#[cold]
pub fn undeclared(name: &str) -> Error {
    invalid!("`{name}` is not declared")
}

fn check(name: &str, found: Type, ty: Type, fit: Fit) -> Result<()> {
    let wide_enough = match fit {
        Fit::Exact => found.width == ty.width,
        Fit::OrWider => found.width.bits() >= ty.width.bits(),
    };
    ensure!(wide_enough && ty.admits(found), "`{name}` is {found}, where {ty} is needed");
    Ok(())
}

impl<'a> Parser<'a, '_> {
    pub(super) fn next_operand(&mut self) -> Result<()> {
        ensure!(self.lexer.peek() != b';', "too few operands");
        self.operands_read += 1;
        if self.operands_read > 1 { self.lexer.expect(b',') } else { Ok(()) }
    }

    pub(super) fn has_operand(&self) -> bool {
        self.lexer.peek() == b','
    }

    /// Looks up the name just read, and reads the `.x`, `[2]` or `+8` that belongs to it.
    #[inline]
    pub(super) fn named(&mut self, name: &'a str) -> Result<Named> {
        match self.scopes.find(name, &mut self.code) {
            Some(Binding::Register { first, lanes: 1, ty }) => Ok(Named::Register(first, ty)),
            binding => self.named_otherwise(name, binding),
        }
    }

    fn named_otherwise(&mut self, name: &str, binding: Option<Binding>) -> Result<Named> {
        let (place, element) = match binding {
            Some(Binding::Register { first, lanes, ty }) => {
                let lane = self.component().filter(|&lane| lane < lanes);
                let lane = lane.ok_or_else(|| invalid!("`{name}` is a vector of {lanes}"))?;
                return Ok(Named::Register(Reg(first.0 + u32::from(lane)), ty));
            }
            Some(Binding::Place(place, element)) => (place, element),
            Some(Binding::Shared { key, size, align, element }) => {
                let address = self.linker.static_shared(key, size.into(), align)?;
                (Place::Fixed(Space::Shared, address), element)
            }
            Some(_) => return Err(invalid!("`{name}` is not a value")),
            None => match self.linker.find(self.unit, name)? {
                Some(found) => found,
                None => return Ok(Named::Unknown),
            },
        };
        if !self.lexer.eat(b'[') {
            return Ok(Named::Address(place, self.lexer.displacement()?));
        }
        let (place, index) = match { self.lexer }.identifier() {
            Some("WARP_SZ") | None => (place, self.lexer.constant()?.integer()? as i64),
            Some(_) => (self.indexed(place, element)?, self.lexer.displacement()?),
        };
        self.lexer.expect(b']')?;
        Ok(Named::Address(place, index.wrapping_mul(element.into())))
    }

    /// The element of the array at `place` that the next register numbers.
    fn indexed(&mut self, place: Place, element: u32) -> Result<Place> {
        let name = self.lexer.name()?;
        let Some(Binding::Register { first, lanes: 1, ty }) =
            self.scopes.find(name, &mut self.code)
        else {
            return Err(invalid!("the index `{name}` is not a register"));
        };
        ensure!(ty.admits(Type::U32), "the index `{name}` is {ty}");
        let (space, base) = self.locate(place)?;
        let to = IntType::unsigned(space.address_width());
        let resize = ConvertOp::IntToInt { from: ty.as_int(), to, saturate: false };
        let index = self.code.compute(resize, &[first.into()])?;
        let size = Operand::Imm(element.into());
        let offset = self.code.compute((IntegerOp::MulLo, to), &[index, size])?;
        let address = self.code.register(to.width);
        self.code.emit((IntegerOp::Add, to), &[address], &[base, offset])?;
        Ok(Place::Computed { space, address, is_call_param: place.is_call_param() })
    }

    /// The lane that `.x` to `.w` or `.r` to `.a` selects.
    pub(super) fn component(&mut self) -> Option<u8> {
        match self.lexer.dotted()? {
            "x" | "r" => Some(0),
            "y" | "g" => Some(1),
            "z" | "b" => Some(2),
            "w" | "a" => Some(3),
            _ => None,
        }
    }

    fn any_register(&mut self, name: &'a str) -> Result<(Reg, Type)> {
        match self.named(name)? {
            Named::Register(reg, ty) => Ok((reg, ty)),
            Named::Address(..) => Err(invalid!("`{name}` is not a register")),
            Named::Unknown => Err(undeclared(name)),
        }
    }

    pub(super) fn typed_register(&mut self, name: &'a str, ty: Type) -> Result<Reg> {
        let (reg, found) = self.any_register(name)?;
        check(name, found, ty, Fit::Exact)?;
        Ok(reg)
    }

    /// A register to write, or the sink `_`.
    pub(super) fn destination_register(&mut self, ty: Type, fit: Fit) -> Result<Reg> {
        let name = self.lexer.identifier().ok_or_else(|| self.lexer.expected("a register"))?;
        if name == "_" {
            return Ok(self.code.register(ty.width));
        }
        let (register, found) = self.any_register(name)?;
        check(name, found, ty, fit)?;
        if found.width == ty.width {
            return Ok(register);
        }
        let (result, from) = (self.code.register(ty.width), ty.as_int());
        let to = IntType { width: found.width, ..from };
        self.widenings.push(Widening { result, from, register, to });
        Ok(result)
    }

    pub(super) fn widen_results(&mut self) -> Result<()> {
        for Widening { result, from, register, to } in self.widenings.drain(..) {
            let extend = ConvertOp::IntToInt { from, to, saturate: false };
            self.code.emit(extend, &[register], &[result.into()])?;
        }
        Ok(())
    }

    /// A register, a negated predicate, a constant, an address or a special register.
    pub(super) fn source_value(&mut self, ty: Type, fit: Fit) -> Result<Operand> {
        let start = self.lexer;
        let negated = ty.kind == Kind::Pred && self.lexer.eat(b'!');
        let Some(name) = self.lexer.identifier().filter(|&name| name != "WARP_SZ") else {
            self.lexer = start;
            return Ok(Operand::Imm(self.dialect.encode(self.lexer.constant()?, ty)?));
        };
        match self.named(name)? {
            Named::Register(reg, found) => {
                check(name, found, ty, fit)?;
                if negated {
                    return self.code.not(reg.into());
                }
                let value = self.code.resize(reg.into(), found.width, ty.width)?;
                if matches!(self.lexer.peek(), b'+' | b'-') && ty.admits(Type::U32) {
                    let offset = self.lexer.displacement()?;
                    return self.displace(value, offset, ty.width);
                }
                Ok(value)
            }
            Named::Address(place, offset) => {
                let (address, width) = self.address_of(place, offset)?;
                ensure!(ty.admits(Type::U32), "the address of `{name}` cannot be {ty}");
                self.code.resize(address, width, ty.width)
            }
            Named::Unknown => self.special_value(name, ty, fit),
        }
    }

    pub(super) fn displace(
        &mut self,
        value: Operand,
        offset: i64,
        width: Width,
    ) -> Result<Operand> {
        match value {
            _ if offset == 0 => Ok(value),
            Operand::Imm(bits) => Ok(Operand::Imm(bits.wrapping_add_signed(offset) & width.mask())),
            Operand::Reg(_) => {
                let offset = Operand::Imm(offset as u64 & width.mask());
                self.code.compute((IntegerOp::Add, IntType::unsigned(width)), &[value, offset])
            }
        }
    }

    pub(super) fn dst(&mut self, ty: Type) -> Result<Reg> {
        self.next_operand()?;
        self.destination_register(ty, Fit::Exact)
    }

    /// The `|p` after a destination.
    pub(super) fn second_dst(&mut self) -> Result<Option<Reg>> {
        self.lexer.eat(b'|').then(|| self.destination_register(Type::PRED, Fit::Exact)).transpose()
    }

    pub(super) fn src(&mut self, ty: Type) -> Result<Operand> {
        self.next_operand()?;
        self.source_value(ty, Fit::Exact)
    }

    pub(super) fn srcs<const N: usize>(&mut self, types: [Type; N]) -> Result<[Operand; N]> {
        let mut operands = [Operand::Imm(0); N];
        for (operand, ty) in operands.iter_mut().zip(types) {
            *operand = self.src(ty)?;
        }
        Ok(operands)
    }

    /// Reads a destination and the sources, and emits `op` on them.
    pub(super) fn simple(&mut self, op: impl Into<Op>, dst: Type, src: &[Type]) -> Result<()> {
        let dst = self.dst(dst)?;
        let src = self.src_list(src)?;
        self.code.emit(op, &[dst], &src)
    }

    pub(super) fn src_list(&mut self, types: &[Type]) -> Result<Sources> {
        let mut operands = Sources::new();
        for &ty in types {
            operands.push(self.src(ty)?);
        }
        Ok(operands)
    }

    /// The length of the vector at the lexer, `{a, b}` or a whole vector register, if it is one.
    pub(super) fn vector_length(&mut self) -> Option<u8> {
        let mut ahead = self.lexer;
        if !ahead.eat(b'{') {
            return match self.scopes.find(ahead.identifier()?, &mut self.code)? {
                Binding::Register { lanes: lanes @ 2.., .. } if ahead.peek() != b'.' => Some(lanes),
                _ => None,
            };
        }
        let mut length = 1u8;
        while !matches!(ahead.peek(), b'}' | b';' | 0) {
            length = length.saturating_add((ahead.peek() == b',').into());
            ahead.skip_token();
        }
        Some(length)
    }

    /// Reads `lanes` values of `ty`: a scalar, `{a, b}` or a vector register.
    fn vector<T: From<Reg>>(
        &mut self,
        ty: Type,
        lanes: u8,
        mut element: impl FnMut(&mut Self, Type) -> Result<T>,
    ) -> Result<SmallVec<[T; 8]>> {
        let mut values = SmallVec::new();
        if self.lexer.eat(b'{') {
            for lane in 1..=lanes {
                // Within braces, ptxas lets integer and float registers pass for each other.
                let loose = ty.kind != Kind::Signed && ty != Type::PRED && { self.lexer }
                    .identifier()
                    .is_some();
                values.push(element(self, if loose { Type::bits(ty.width) } else { ty })?);
                let end = if lane == lanes { b'}' } else { b',' };
                ensure!(self.lexer.eat(end), "expected a vector of {lanes}");
            }
        } else if lanes == 1 {
            values.push(element(self, ty)?);
        } else {
            let name = self.lexer.identifier().ok_or_else(|| self.lexer.expected("a vector"))?;
            match self.scopes.find(name, &mut self.code).ok_or_else(|| undeclared(name))? {
                Binding::Register { first, lanes: length, ty: found } if length == lanes => {
                    check(name, found, ty, Fit::Exact)?;
                    values.extend((first.0..).take(lanes.into()).map(|reg| Reg(reg).into()));
                }
                _ => return Err(invalid!("`{name}` is not a vector of {lanes}")),
            }
        }
        Ok(values)
    }

    pub(super) fn vector_register(
        &mut self,
        ty: Type,
        lanes: u8,
        fit: Fit,
    ) -> Result<Destinations> {
        self.vector(ty, lanes, |parser, ty| parser.destination_register(ty, fit))
    }

    pub(super) fn vector_value(&mut self, ty: Type, lanes: u8, fit: Fit) -> Result<Sources> {
        self.vector(ty, lanes, |parser, ty| parser.source_value(ty, fit))
    }
}
