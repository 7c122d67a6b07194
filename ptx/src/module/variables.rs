//! The module's `.global` and `.const` variables.

use super::dialect::Dialect;
use super::index::{Items, Linkage, VariableItem};
use super::initializer::Initializer;
use super::symbols::{Symbol, Symbols};
use super::{Global, Variable};
use crate::error::{Error, Result, ensure, invalid};
use crate::ir::Space;
use crate::syntax::{Lexer, Storage};
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Variables {
    pub list: Vec<Variable>,
    /// For each variable item, its index in `list` or why it has none.
    pub slots: Vec<Result<usize>>,
    pub const_bytes: u32,
    /// The functions whose addresses initialisers hold.
    pub functions: BTreeSet<usize>,
    relocations: usize,
    /// If so, `.extern` is ignored on a variable that nothing defines, as ptxas does.
    is_whole_program: bool,
}

impl Variables {
    pub fn build(
        items: &Items,
        symbols: &Symbols,
        units: &[String],
        is_whole_program: bool,
    ) -> Self {
        let mut variables = Self { is_whole_program, ..Self::default() };
        let mut built = Vec::with_capacity(items.variables.len());
        for (id, variable) in items.variables.iter().enumerate() {
            let item = &variable.item;
            let lexer = Lexer::resume(&units[item.unit], item.start);
            let result = variables.define(
                id,
                variable,
                symbols,
                &units[item.unit],
                items.dialects[item.unit],
            );
            built.push(result.map_err(|error| lexer.place(error, item.start)));
        }
        spread_faults(&mut built);
        for result in built {
            let slot = variables.list.len();
            variables
                .slots
                .push(result.map(|variable| variables.list.push(variable)).map(|()| slot));
        }
        for relocation in variables.list.iter_mut().flat_map(|v| &mut v.relocations) {
            if let Global::Variable(target) = &mut relocation.target
                && let Ok(slot) = variables.slots[*target]
            {
                *target = slot;
            }
        }
        variables
    }

    /// The relocations of the result still name items.
    fn define(
        &mut self,
        id: usize,
        item: &VariableItem,
        symbols: &Symbols,
        text: &str,
        dialect: Dialect,
    ) -> Result<Variable> {
        let shape = item.shape.as_ref().map_err(Clone::clone)?;
        let (name, unit, attributes) = (&*item.item.name, item.item.unit, shape.attributes);
        ensure!(attributes.opaque.is_none(), "`{name}` is a reference, which has no memory");
        let Storage::Memory(space @ (Space::Global | Space::Const)) = attributes.storage else {
            return Err(invalid!("the shared variable `{name}` has no address before a launch"));
        };
        if item.item.linkage == Linkage::Extern && !(self.is_whole_program && shape.size != 0) {
            return Err(Error::undefined(name));
        }
        let winner = symbols.find(unit, name).transpose()?;
        ensure!(winner == Some(Symbol::Variable(id)), "another `{name}` overrides this one");
        let mut variable = Variable {
            name: name.to_owned(),
            space,
            size: shape.size,
            align: attributes.align,
            managed: attributes.managed,
            const_offset: 0,
            initial: Vec::new(),
            relocations: Vec::new(),
        };
        if let Some(mark) = shape.initializer {
            let lexer = Lexer::resume(text, mark);
            let (functions, relocations) = (&mut self.functions, &mut self.relocations);
            let (scoped, variable) = (&*shape.scoped, &mut variable);
            Initializer { lexer, symbols, unit, dialect, scoped, functions, relocations, variable }
                .read(shape)?;
        }
        if space == Space::Const {
            let offset = u64::from(self.const_bytes).next_multiple_of(variable.align.into());
            ensure!(offset + variable.size <= i32::MAX as u64, "`{name}` is too large");
            variable.const_offset = offset as u32;
            self.const_bytes = (offset + variable.size) as u32;
        }
        Ok(variable)
    }
}

/// A variable that points at a faulty one is faulty too.
fn spread_faults(built: &mut [Result<Variable>]) {
    let mut pointers = vec![Vec::new(); built.len()];
    for (id, variable) in built.iter().enumerate() {
        for relocation in variable.iter().flat_map(|variable| &variable.relocations) {
            if let Global::Variable(target) = relocation.target {
                pointers[target].push(id);
            }
        }
    }
    let mut faulty: Vec<usize> = (0..built.len()).filter(|&id| built[id].is_err()).collect();
    while let Some(target) = faulty.pop() {
        for id in std::mem::take(&mut pointers[target]) {
            if built[id].is_ok() {
                built[id] = built[target].clone();
                faulty.push(id);
            }
        }
    }
}
