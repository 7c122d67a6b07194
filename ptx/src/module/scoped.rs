//! `.global` and `.const` variables, and other functions, that are declared inside a function.

use super::index::{self, FunctionItem, Item, Items, Linkage};
use crate::limits::ITEMS;
use crate::syntax::{Lexer, Mark};
use memchr::memmem::Finder;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// What the module calls a variable that `statement` declares. No identifier is spelled so.
pub fn name(variable: &str, statement: Mark) -> String {
    format!("{variable}@{}", statement.offset)
}

/// A quick test, as nearly every `.global` in a body follows an opcode or a modifier.
fn may_declare(body: &[u8]) -> bool {
    static SPACES: LazyLock<[Finder; 3]> =
        LazyLock::new(|| [".global", ".const", ".func"].map(Finder::new));
    let stands_alone = |at: usize| !body[..at].last().is_some_and(u8::is_ascii_alphanumeric);
    SPACES.iter().any(|space| space.find_iter(body).any(stands_alone))
}

/// What the module calls the variables in the open scopes, the innermost of each name last.
#[derive(Default)]
struct Visible {
    names: FxHashMap<String, Vec<String>>,
    scopes: Vec<Vec<String>>,
}

impl Visible {
    fn add(&mut self, full: &str) {
        let own = full.split('@').next().unwrap_or(full);
        self.names.entry(own.into()).or_default().push(full.into());
        self.scopes.last_mut().into_iter().for_each(|scope| scope.push(own.into()));
    }

    fn close(&mut self) {
        for own in self.scopes.pop().unwrap_or_default() {
            self.names.get_mut(&own).and_then(Vec::pop);
        }
    }

    /// Those that the initialiser at `lexer` names.
    fn named_by(&self, mut lexer: Lexer) -> Vec<(String, String)> {
        let (mut end, mut named) = (lexer, BTreeMap::new());
        let _ = end.skip_initializer();
        while lexer.mark().offset < end.mark().offset {
            let word = { lexer }.identifier().unwrap_or_default();
            named.extend(
                self.names.get(word).and_then(|it| Some((word.into(), it.last()?.clone()))),
            );
            lexer.skip_token();
        }
        named.into_iter().collect()
    }
}

impl Items {
    /// Adds the variables, and returns the functions. `lexer` stands at the function's header.
    /// Faults are left for the parser to find.
    pub(super) fn scan_scoped(
        &mut self,
        mut lexer: Lexer,
        function: &FunctionItem,
    ) -> Vec<FunctionItem> {
        let (mut visible, mut declared) = (Visible::default(), Vec::new());
        let (Some(end), None) = (function.end, &function.fault) else { return declared };
        lexer.skip_to(b'{', b'{');
        if !may_declare(&lexer.rest()[..end.saturating_sub(lexer.mark().offset)]) {
            return declared;
        }
        while lexer.mark().offset < end && self.variables.len() <= ITEMS {
            let (start, unit) = (lexer.mark(), function.item.unit);
            let is_extern = lexer.eat_dotted("extern");
            let linkage = if is_extern { Linkage::Extern } else { Linkage::Private };
            match lexer.dotted() {
                Some(space @ ("global" | "const")) if !is_extern => {
                    let item =
                        |it: &str| Item { name: name(it, start).into(), unit, linkage, start };
                    let count = self.variables.len();
                    let _ = self.variable(&mut lexer, space, item);
                    for variable in &mut self.variables[count..] {
                        if let Ok(shape) = &mut variable.shape
                            && let Some(mark) = shape.initializer
                        {
                            shape.scoped = visible.named_by(lexer.fork(mark));
                        }
                        visible.add(&variable.item.name);
                    }
                }
                Some("func") => {
                    let item = |name: &str| Item { name: name.into(), unit, linkage, start };
                    let found = index::function(&mut lexer, false, item);
                    declared.extend(found.ok().filter(|it| it.end.is_none()));
                }
                // These have no semicolon.
                Some("loc" | "file") => lexer.skip_line(),
                Some(_) => lexer.skip_to(b';', b';'),
                None if lexer.eat(b'{') => visible.scopes.push(Vec::new()),
                None if lexer.eat(b'}') => visible.close(),
                None if lexer.identifier().is_none() => lexer.skip_token(),
                None if lexer.eat(b':') => {}
                None => lexer.skip_to(b';', b';'),
            }
        }
        declared
    }
}
