//! An instruction's modifiers. Its parser takes those that it implements, in any order, and any
//! that is left over is an error: none can be dropped by accident.

use crate::error::{Error, ErrorKind, Result, ensure, invalid, unsupported};
use crate::ir::Rounding;
use crate::syntax::{Lexer, Type};

/// Modifiers that PTX has, on instructions that we otherwise support, and that we lack.
const LACKING: &[&str] = &["e2m1x4", "e2m3x4", "e3m2x4", "e4m3x4", "e5m2x4", "rs", "unified"];

#[derive(Clone, Default)]
pub struct Modifiers<'a> {
    left: Vec<&'a str>,
}

impl<'a> Modifiers<'a> {
    pub fn read(&mut self, lexer: &mut Lexer<'a>) {
        self.left.clear();
        while let Some(modifier) = lexer.dotted() {
            self.left.push(modifier);
        }
    }

    /// Takes the first modifier that `meaning` knows.
    #[inline]
    pub fn pick<T>(&mut self, meaning: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (index, value) =
            self.left.iter().enumerate().find_map(|(i, name)| Some((i, meaning(name)?)))?;
        self.left.remove(index);
        Some(value)
    }

    /// Whether a type that is left comes before the modifier `name`.
    pub fn has_type_before(&self, name: &str) -> bool {
        self.left.iter().take_while(|&&found| found != name).any(|it| Type::named(it).is_some())
    }

    /// The types that are left, which stay.
    pub fn types(&self) -> Vec<Type> {
        self.left.iter().filter_map(|name| Type::named(name)).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.left.contains(&name)
    }

    /// Adds one that the text may leave out.
    pub fn imply(&mut self, name: &'a str) {
        if !self.has(name) {
            self.left.push(name);
        }
    }

    #[inline]
    pub fn flag(&mut self, name: &str) -> bool {
        self.pick(|found| (found == name).then_some(())).is_some()
    }

    #[inline]
    pub fn choice<T: Copy>(&mut self, options: &[(&str, T)]) -> Option<T> {
        self.pick(|found| options.iter().find(|(name, _)| *name == found).map(|&(_, value)| value))
    }

    pub fn required<T: Copy>(&mut self, options: &[(&str, T)]) -> Result<T> {
        self.choice(options).ok_or_else(|| {
            let names: Vec<_> = options.iter().map(|(name, _)| format!("`.{name}`")).collect();
            invalid!("it needs {}", names.join(" or "))
        })
    }

    pub fn require(&mut self, name: &str) -> Result<()> {
        self.required(&[(name, ())])
    }

    /// Takes the next type. Only types have an order.
    pub fn ty(&mut self) -> Result<Type> {
        self.pick(Type::named).ok_or_else(|| match self.left.last() {
            Some(last) => invalid!("a type is missing, and `.{last}` is not one"),
            None => invalid!("a type is missing"),
        })
    }

    /// Takes the next type, which must be one that the instruction has.
    pub fn ty_where(&mut self, allowed: impl Fn(Type) -> bool) -> Result<Type> {
        let ty = self.ty()?;
        ensure!(allowed(ty), "it does not take the type {ty}");
        Ok(ty)
    }

    pub fn rounding(&mut self) -> Option<Rounding> {
        use Rounding::*;
        self.choice(&[("rn", NearestEven), ("rz", Zero), ("rm", Down), ("rp", Up)])
    }

    /// The length of a vector; 1 for a scalar.
    pub fn lanes(&mut self) -> u8 {
        self.choice(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1)
    }

    pub fn finish(&self, opcode: &str) -> Result<()> {
        match self.left.first() {
            Some(modifier) => Err(invalid!("`{opcode}` does not take `.{modifier}` here")),
            None => Ok(()),
        }
    }

    /// A modifier that we lack makes its instruction look invalid in all sorts of ways.
    #[cold]
    pub fn explain(&self, opcode: &str, error: Error) -> Error {
        let lacking = |name: &&&str| LACKING.contains(name);
        match self.left.iter().find(lacking) {
            Some(modifier) if error.kind == ErrorKind::Invalid => {
                unsupported!("`{opcode}` with `.{modifier}` is not supported")
            }
            _ => error,
        }
    }
}
