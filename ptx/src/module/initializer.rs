//! A variable's initialiser, as bytes and relocations.

use super::dialect::Dialect;
use super::index::Shape;
use super::symbols::{Symbol, Symbols};
use super::{Global, Relocation, Variable, function_offset};
use crate::error::{Result, ensure, invalid};
use crate::ir::Width;
use crate::limits::RELOCATIONS;
use crate::syntax::{Lexer, MAX_VARIABLE_BYTES, Type};
use std::collections::BTreeSet;

pub struct Initializer<'a> {
    pub lexer: Lexer<'a>,
    pub symbols: &'a Symbols,
    pub unit: usize,
    pub dialect: Dialect,
    /// The variables of a function that it names, with what the module calls them.
    pub scoped: &'a [(String, String)],
    /// Collects the functions that the initialiser names.
    pub functions: &'a mut BTreeSet<usize>,
    /// Counts those of the whole module.
    pub relocations: &'a mut usize,
    pub variable: &'a mut Variable,
}

impl Initializer<'_> {
    pub fn read(mut self, shape: &Shape) -> Result<()> {
        let mut dimensions = shape.dimensions.clone();
        if shape.attributes.lanes > 1 {
            dimensions.push(shape.attributes.lanes.into());
        }
        let size = self.nested(shape.attributes.ty, &dimensions)?;
        ensure!(size <= MAX_VARIABLE_BYTES, "the variable is too large");
        self.variable.size = self.variable.size.max(size);
        match self.lexer.peek() {
            b',' | b';' => Ok(()),
            _ => Err(self.lexer.expected("`;`")),
        }
    }

    /// Reads one value or one pair of braces, and returns how many bytes that stands for.
    ///
    /// Values follow one another even after a short row. The ISA would pad it, but ptxas does not.
    fn nested(&mut self, ty: Type, dimensions: &[u64]) -> Result<u64> {
        let bytes = u64::from(ty.width.bytes());
        let [length, inner @ ..] = dimensions else {
            return self.value(ty).map(|()| bytes);
        };
        self.lexer.expect(b'{')?;
        let mut count = 0;
        while !self.lexer.eat(b'}') {
            if count > 0 {
                self.lexer.expect(b',')?;
            }
            ensure!(count < *length || *length == 0, "the initialiser has too many values");
            self.nested(ty, inner)?;
            count += 1;
        }
        Ok(inner.iter().fold(count * bytes, |size, &length| size.saturating_mul(length)))
    }

    fn value(&mut self, ty: Type) -> Result<()> {
        let offset = self.variable.initial.len() as u64;
        let bits = if self.at_address() {
            self.address(ty, offset, None).map(|()| 0)?
        } else {
            let constant = self.lexer.constant()?;
            if self.lexer.eat(b'(') {
                self.masked(constant.integer()?, ty, offset)?
            } else {
                self.dialect.encode(constant, ty)?
            }
        };
        let bytes = &bits.to_le_bytes()[..ty.width.bytes() as usize];
        self.variable.initial.extend_from_slice(bytes);
        Ok(())
    }

    fn at_address(&self) -> bool {
        { self.lexer }.identifier().is_some_and(|name| name != "WARP_SZ")
    }

    /// The rest of `0xFF00(value)`, which picks one byte.
    fn masked(&mut self, mask: u64, ty: Type, offset: u64) -> Result<u64> {
        let byte = (0..8u8).find(|byte| mask == 0xff << (8 * byte));
        let byte = byte.ok_or_else(|| invalid!("the mask {mask:#x} is not one byte"))?;
        let value = if self.at_address() {
            self.address(ty, offset, Some(byte)).map(|()| 0)?
        } else {
            self.lexer.constant()?.integer()?
        };
        self.lexer.expect(b')')?;
        Ok(value >> (8 * byte) & 0xff)
    }

    /// Reads an address, which becomes a relocation.
    fn address(&mut self, ty: Type, offset: u64, byte: Option<u8>) -> Result<()> {
        let mut name = self.lexer.name()?;
        let generic = name == "generic" && self.lexer.eat(b'(');
        if generic {
            name = self.lexer.name()?;
            self.lexer.expect(b')')?;
        }
        let addend = self.lexer.displacement()?;
        ensure!(
            ty.format().is_none() && (byte.is_some() || ty.width.bits() >= 32),
            "an address cannot be {ty}"
        );
        let scoped = self.scoped.binary_search_by_key(&name, |(own, _)| own);
        let symbol = self.symbols.find(self.unit, scoped.map_or(name, |at| &self.scoped[at].1));
        let (target, addend) =
            match symbol.ok_or_else(|| invalid!("`{name}` is not declared"))?? {
                Symbol::Function(id) => {
                    self.functions.insert(id);
                    (Global::Functions, addend.wrapping_add_unsigned(function_offset(id)))
                }
                Symbol::Variable(variable) => (Global::Variable(variable), addend),
            };
        ensure!(
            *self.relocations < RELOCATIONS,
            "the module's initialisers are over the limit of {RELOCATIONS} addresses"
        );
        let whole = Relocation { offset, target, addend, generic, byte };
        if byte.is_none() && ty.width == Width::B32 {
            let part = |n: u8| Relocation { offset: offset + u64::from(n), byte: Some(n), ..whole };
            self.variable.relocations.extend((0..4).map(part));
            *self.relocations += 4;
        } else {
            self.variable.relocations.push(whole);
            *self.relocations += 1;
        }
        Ok(())
    }
}
