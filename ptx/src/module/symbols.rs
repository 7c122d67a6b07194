//! Which definition each name means, within a unit and across units.

use super::index::{Item, Items, Linkage};
use crate::error::{Error, Result, invalid};
use crate::syntax::Lexer;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// An index into the module's [`Items`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symbol {
    Function(usize),
    Variable(usize),
}

/// How strong a claim an item has on its name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    Declared,
    Weak,
    Strong,
}

#[derive(Clone)]
struct Claim {
    symbol: Result<Symbol>,
    strength: Strength,
    shared: bool,
}

type Table = FxHashMap<Arc<str>, Claim>;

pub struct Symbols {
    units: Vec<Table>,
    exported: Table,
    kernels: FxHashMap<Arc<str>, (Strength, usize)>,
}

impl Symbols {
    pub fn resolve(items: &Items, units: &[String]) -> Self {
        let mut symbols = Self {
            units: vec![Table::default(); units.len()],
            exported: Table::default(),
            kernels: FxHashMap::default(),
        };
        for (id, function) in items.functions.iter().enumerate() {
            let (item, defined) = (&function.item, function.end.is_some());
            let strength = symbols.add(item, Symbol::Function(id), defined, units);
            if function.is_kernel && defined {
                let best = symbols.kernels.entry(item.name.clone()).or_insert((strength, id));
                if strength > best.0 {
                    *best = (strength, id);
                }
            }
        }
        for (id, variable) in items.variables.iter().enumerate() {
            let item = &variable.item;
            symbols.add(item, Symbol::Variable(id), item.linkage != Linkage::Extern, units);
        }
        for alias in &items.aliases {
            if let Some(symbol) = symbols.find(alias.unit, &alias.target) {
                let table = &mut symbols.units[alias.unit];
                let shared = table.get(&alias.name).is_some_and(|declared| declared.shared);
                let claim = Claim { symbol, strength: Strength::Strong, shared };
                table.insert(alias.name.clone(), claim.clone());
                if shared {
                    symbols.exported.insert(alias.name.clone(), claim);
                }
            }
        }
        symbols
    }

    fn add(&mut self, item: &Item, symbol: Symbol, defined: bool, units: &[String]) -> Strength {
        let strength = match item.linkage {
            _ if !defined => Strength::Declared,
            Linkage::Weak => Strength::Weak,
            _ => Strength::Strong,
        };
        let claim =
            Claim { symbol: Ok(symbol), strength, shared: item.linkage != Linkage::Private };
        let twice = || {
            let error = invalid!("`{}` is defined twice", item.name);
            Lexer::resume(&units[item.unit], item.start).place(error, item.start)
        };
        // Each unit's `.extern .shared` array keeps its own alignment and element type.
        if claim.shared && (defined || matches!(symbol, Symbol::Function(_))) {
            enter(&mut self.exported, &item.name, claim.clone(), twice);
        }
        enter(&mut self.units[item.unit], &item.name, claim, twice);
        strength
    }

    /// What `name` means in `unit`; `None` if the unit does not declare it.
    pub fn find(&self, unit: usize, name: &str) -> Option<Result<Symbol>> {
        let own = self.units[unit].get(name)?;
        let yields = own.shared && own.strength != Strength::Strong;
        Some(self.exported.get(name).filter(|_| yields).unwrap_or(own).symbol.clone())
    }

    pub fn exported(&self, name: &str) -> Option<Result<Symbol>> {
        Some(self.exported.get(name)?.symbol.clone())
    }

    /// Among the names that two units define, the error of the first in alphabetical order.
    pub fn first_clash(&self) -> Option<&Error> {
        let clashes = self.exported.iter().filter(|(_, claim)| claim.symbol.is_err());
        clashes.min_by_key(|(name, _)| *name)?.1.symbol.as_ref().err()
    }

    /// Fails if the unit itself defines the name twice.
    pub fn check_unique(&self, unit: usize, name: &str) -> Result<()> {
        self.units[unit].get(name).map_or(Ok(()), |claim| claim.symbol.clone().map(drop))
    }

    pub fn kernel(&self, name: &str) -> Option<usize> {
        self.kernels.get(name).map(|&(_, id)| id)
    }
}

fn enter(table: &mut Table, name: &Arc<str>, claim: Claim, twice: impl Fn() -> Error) {
    match table.get_mut(name) {
        None => drop(table.insert(name.clone(), claim)),
        Some(old) if claim.strength > old.strength => *old = claim,
        Some(old) if claim.strength == Strength::Strong => old.symbol = Err(twice()),
        Some(_) => {}
    }
}
