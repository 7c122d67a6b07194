//! The scan of a unit's top level, which skips bodies and initialisers.

use super::dialect::Dialect;
use crate::error::{Error, ErrorKind, Result, ensure, invalid, unsupported};
use crate::ir::Space;
use crate::limits;
use crate::syntax::{Attributes, Declaration, Lexer, Mark, Storage};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    Private,
    Extern,
    Weak,
    Visible,
}

/// What every named item has.
pub struct Item {
    pub name: Arc<str>,
    pub unit: usize,
    pub linkage: Linkage,
    pub start: Mark,
}

pub struct FunctionItem {
    pub item: Item,
    pub is_kernel: bool,
    /// After `.entry` or `.func`.
    pub header: Mark,
    /// The offset at which the body ends; `None` for a declaration.
    pub end: Option<usize>,
    pub fault: Option<Error>,
}

pub struct VariableItem {
    pub item: Item,
    pub shape: Result<Shape>,
}

pub struct Shape {
    pub attributes: Attributes,
    pub dimensions: Vec<u64>,
    pub size: u64,
    pub initializer: Option<Mark>,
    /// The variables of its function that the initialiser names, in order, each with what the module
    /// calls it.
    pub scoped: Vec<(String, String)>,
}

pub struct Alias {
    pub unit: usize,
    pub name: Arc<str>,
    pub target: Arc<str>,
}

#[derive(Default)]
pub struct Items {
    /// Of each unit.
    pub dialects: Vec<Dialect>,
    pub functions: Vec<FunctionItem>,
    pub variables: Vec<VariableItem>,
    pub aliases: Vec<Alias>,
}

impl Items {
    pub fn scan(&mut self, unit: usize, text: &str) -> Result<()> {
        let mut lexer = Lexer::new(text);
        self.dialects.push(Dialect::parse(&mut lexer)?);
        let mut after_body = false;
        let mut broken = 0;
        while !lexer.at_end() {
            let (start, functions, variables) =
                (lexer.mark(), self.functions.len(), self.variables.len());
            if let Err(error) = lexer.statement(|lexer| self.item(lexer, unit)) {
                broken += 1;
                // After a body, stray text is most likely the rest of it, behind a `}` too many.
                let Some(function) =
                    self.functions.iter_mut().rfind(|it| it.end.is_some()).filter(|_| after_body)
                else {
                    return Err(error);
                };
                function.fault.get_or_insert(error);
                lexer = Lexer::resume(text, start);
                skip_to_next_item(&mut lexer);
            }
            after_body = self.functions.get(functions).is_some_and(|added| added.end.is_some());
            let faults = self.functions[functions..].iter().filter_map(|it| it.fault.as_ref());
            let faults = faults
                .chain(self.variables[variables..].iter().filter_map(|it| it.shape.as_ref().err()));
            broken += faults.filter(|fault| fault.kind == ErrorKind::Invalid).count();
            self.check_limits(broken).map_err(|error| lexer.place(error, start))?;
        }
        Ok(())
    }

    fn check_limits(&self, broken: usize) -> Result<()> {
        use limits::{BROKEN_ITEMS, ITEMS};
        let items = self.functions.len() + self.variables.len() + self.aliases.len();
        ensure!(items <= ITEMS, "the module is over the limit of {ITEMS} functions and variables");
        ensure!(
            broken <= BROKEN_ITEMS,
            "the module is over the limit of {BROKEN_ITEMS} broken declarations"
        );
        Ok(())
    }

    fn item(&mut self, lexer: &mut Lexer, unit: usize) -> Result<()> {
        if lexer.rest().starts_with(b"@@DWARF") {
            lexer.skip_line();
            return Ok(());
        }
        let start = lexer.mark();
        let mut word = lexer.dotted().ok_or_else(|| lexer.expected("a directive"))?;
        let linkage = match word {
            "extern" => Linkage::Extern,
            "weak" | "common" => Linkage::Weak,
            "visible" => Linkage::Visible,
            _ => Linkage::Private,
        };
        if linkage != Linkage::Private {
            word = lexer.dotted().ok_or_else(|| lexer.expected("a function or a variable"))?;
        }
        let item = |name: &str| Item { name: name.into(), unit, linkage, start };
        match word {
            "entry" | "func" => {
                let function = function(lexer, word == "entry", item)?;
                let declared = self.scan_scoped(lexer.fork(function.header), &function);
                self.functions.extend([function].into_iter().chain(declared));
            }
            "global" | "const" | "shared" | "local" | "tex" => self.variable(lexer, word, item)?,
            "alias" => {
                let name = lexer.name()?.into();
                lexer.expect(b',')?;
                self.aliases.push(Alias { unit, name, target: lexer.name()?.into() });
                lexer.expect(b';')?;
            }
            "address_size" => match lexer.integer()? {
                64 => {}
                32 => return Err(invalid!("32-bit addresses do not suit a 64-bit program")),
                _ => return Err(invalid!("the address size is 32 or 64")),
            },
            "target" => self.dialects[unit].add_target(lexer)?,
            "file" => lexer.skip_file()?,
            "pragma" => lexer.skip_pragma()?,
            "section" => {
                lexer.skip_to(b'{', b'{');
                ensure!(!lexer.at_end() && lexer.skip_block(), "the section has no end");
            }
            _ => return Err(invalid!("`.{word}` cannot stand outside a function")),
        }
        Ok(())
    }

    pub(super) fn variable(
        &mut self,
        lexer: &mut Lexer,
        space: &str,
        item: impl Fn(&str) -> Item,
    ) -> Result<()> {
        let (start, count) = (*lexer, self.variables.len());
        let Err(error) = self.declarators(lexer, space, &item) else { return Ok(()) };
        // Keep the fault under the variable's name, if it has one.
        self.variables.truncate(count);
        *lexer = start;
        while lexer.dotted().is_some() || !matches!(lexer.peek(), b';' | 0) {
            if let Some(name) = lexer.identifier() {
                let item = item(name);
                let shape = Err(lexer.place(error, item.start));
                self.variables.push(VariableItem { item, shape });
                while !lexer.at_end() && !starts_item(lexer) && !lexer.eat(b';') {
                    lexer.skip_token();
                }
                return Ok(());
            } else if lexer.peek() != b'.' || !lexer.byte(1).is_ascii_alphabetic() {
                lexer.skip_token();
            }
        }
        Err(error)
    }

    fn declarators(
        &mut self,
        lexer: &mut Lexer,
        space: &str,
        item: impl Fn(&str) -> Item,
    ) -> Result<()> {
        let storage = Storage::named(space)
            .filter(|&storage| storage != Storage::Memory(Space::Local))
            .ok_or_else(|| unsupported!("`.{space}` is not supported outside a function"))?;
        let attributes = Attributes::parse(lexer, storage)?;
        lexer.list(|lexer| {
            let declaration = Declaration::parse(lexer, attributes)?;
            let initializer = lexer.eat(b'=').then(|| lexer.mark());
            if initializer.is_some() {
                ensure!(space != "shared", "a shared variable cannot have an initialiser");
                ensure!(declaration.range.is_none(), "a range cannot have an initialiser");
                lexer.skip_initializer()?;
            }
            for name in declaration.names() {
                let (dimensions, size) = (declaration.dimensions.to_vec(), declaration.size());
                let shape = Shape { attributes, dimensions, size, initializer, scoped: Vec::new() };
                self.variables.push(VariableItem { item: item(&name), shape: Ok(shape) });
            }
            self.check_limits(0)
        })?;
        lexer.expect(b';')
    }
}

pub(super) fn function(
    lexer: &mut Lexer,
    is_kernel: bool,
    item: impl Fn(&str) -> Item,
) -> Result<FunctionItem> {
    let header = lexer.mark();
    if lexer.eat_dotted("attribute") {
        skip_parentheses(lexer);
    }
    skip_parentheses(lexer);
    let item = item(lexer.name()?);
    let after_name = *lexer;
    skip_parentheses(lexer);
    while !lexer.at_end() && !matches!(lexer.peek(), b'{' | b';') && !starts_item(lexer) {
        if !(lexer.eat_dotted("pragma") && lexer.skip_pragma().is_ok()) {
            lexer.skip_token();
        }
    }
    let mut function = FunctionItem { item, is_kernel, header, end: None, fault: None };
    // A kernel is declared without a body only so that its address can be taken.
    if !lexer.eat(b';') {
        if lexer.peek() != b'{' || !lexer.skip_block() {
            let error = invalid!("the body of {} is missing or has no `}}`", function.item.name);
            function.fault = Some(lexer.place(error, function.item.start));
            *lexer = after_name;
            skip_to_next_item(lexer);
        }
        function.end = Some(lexer.mark().offset);
    }
    Ok(function)
}

/// Stops early at a `{`, so that a missing `)` spoils one function only.
fn skip_parentheses(lexer: &mut Lexer) {
    if lexer.peek() == b'(' {
        lexer.skip_to(b')', b'{');
        while lexer.eat(b')') {}
    }
}

fn starts_item(lexer: &Lexer) -> bool {
    match { *lexer }.dotted() {
        Some("entry" | "func" | "visible" | "weak" | "common" | "alias") => true,
        // These can stand in a function too, but are then indented.
        Some("global" | "const" | "shared" | "extern") => lexer.mark().position().column == 1,
        _ => false,
    }
}

/// Recovers from a fault.
fn skip_to_next_item(lexer: &mut Lexer) {
    lexer.skip_token();
    while !lexer.at_end() && !starts_item(lexer) {
        lexer.skip_token();
    }
}
