//! The names and labels of a function's nested `{ }` scopes.

use super::builder::{Builder, Edge};
use crate::error::{Result, ensure, invalid};
use crate::ir::{BlockId, Reg};
use crate::limits::{INSTRUCTIONS, NESTING, RANGES, REGISTERS};
use crate::module::link::{Place, SharedKey};
use crate::syntax::{Attributes, Mark, Type};
use rustc_hash::FxHashMap;
use std::borrow::Cow;

#[derive(Clone, Copy)]
pub enum Binding {
    /// A vector's lanes are consecutive registers.
    Register {
        first: Reg,
        lanes: u8,
        ty: Type,
    },
    /// With the size of an element.
    Place(Place, u32),
    /// Gets its place when it is first used.
    Shared {
        key: SharedKey,
        size: u32,
        align: u32,
        element: u32,
    },
    // These are read again, from the mark, at each use.
    Prototype(Mark),
    CallTargets(Mark),
    BranchTargets(Mark),
}

impl Binding {
    pub fn registers(code: &mut Builder, Attributes { ty, lanes, .. }: Attributes) -> Self {
        let first = code.register(ty.width);
        for _ in 1..lanes {
            code.register(ty.width);
        }
        Self::Register { first, lanes, ty }
    }
}

/// How far ahead of a range's other members one may be listed. It bounds the list's memory.
const MAX_GAP: usize = 64;

/// `%r<N>`. A member gets its register when it is first named.
struct Range<'a> {
    prefix: &'a str,
    count: u64,
    attributes: Attributes,
    /// The first register of each member. Those far beyond the rest are among the scope's names.
    members: Vec<Option<Reg>>,
    /// All the members of a range that is not of registers.
    variables: Vec<Binding>,
}

impl Range<'_> {
    #[inline]
    fn index_of(&self, name: &str) -> Option<u64> {
        let (start, digits) = name.as_bytes().split_at_checked(self.prefix.len())?;
        let is_plain = matches!(digits, [b'0'..=b'9'] | [b'1'..=b'9', ..]);
        // For two or three bytes this beats a call of `memcmp`.
        if !is_plain || !start.iter().zip(self.prefix.as_bytes()).all(|(a, b)| a == b) {
            return None;
        }
        let append = |sum: u64, &digit: &u8| {
            sum.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
        };
        digits.iter().try_fold(0, append).filter(|&index| index < self.count)
    }
}

#[derive(Default)]
struct Scope<'a> {
    id: usize,
    names: FxHashMap<&'a str, Binding>,
    ranges: Vec<Range<'a>>,
}

/// A use of a label, which may be defined further on.
pub struct Jump<'a> {
    pub edge: Edge,
    pub start: Mark,
    label: Cow<'a, str>,
    scope: usize,
}

pub struct Scopes<'a> {
    /// The outermost holds the function's parameters.
    open: Vec<Scope<'a>>,
    /// The enclosing scope of every scope so far, by id.
    parents: Vec<Option<usize>>,
    labels: FxHashMap<(usize, &'a str), BlockId>,
    pub jumps: Vec<Jump<'a>>,
}

impl<'a> Scopes<'a> {
    pub fn new() -> Self {
        Self {
            open: vec![Scope::default()],
            parents: vec![None],
            labels: FxHashMap::default(),
            jumps: Vec::new(),
        }
    }

    fn innermost(&mut self) -> &mut Scope<'a> {
        self.open.last_mut().expect("the parameters' scope is never closed")
    }

    pub fn open(&mut self) -> Result<()> {
        ensure!(self.open.len() <= NESTING, "the braces are over the limit of {NESTING} levels");
        let scopes = self.parents.len();
        ensure!(scopes <= INSTRUCTIONS, "the function is over the limit of {INSTRUCTIONS} scopes");
        let parent = self.innermost().id;
        self.open.push(Scope { id: self.parents.len(), ..Scope::default() });
        self.parents.push(Some(parent));
        Ok(())
    }

    pub fn close(&mut self) {
        self.open.pop();
    }

    pub fn in_body(&self) -> bool {
        self.open.len() > 1
    }

    pub fn declare(&mut self, name: &'a str, binding: Binding) -> Result<()> {
        let scope = self.innermost();
        let taken = scope.ranges.iter().any(|range| range.index_of(name).is_some());
        ensure!(
            !taken && scope.names.insert(name, binding).is_none(),
            "`{name}` is declared twice"
        );
        Ok(())
    }

    pub fn declare_range(
        &mut self,
        prefix: &'a str,
        count: u64,
        attributes: Attributes,
        variables: Vec<Binding>,
    ) -> Result<()> {
        let visible: usize = self.open.iter().map(|scope| scope.ranges.len()).sum();
        ensure!(visible < RANGES, "the scopes are over the limit of {RANGES} ranges of registers");
        let ranges = &mut self.innermost().ranges;
        ensure!(ranges.iter().all(|range| range.prefix != prefix), "`{prefix}` is declared twice");
        ranges.push(Range { prefix, count, attributes, members: Vec::new(), variables });
        Ok(())
    }

    pub fn find(&mut self, name: &'a str, code: &mut Builder) -> Option<Binding> {
        for scope in self.open.iter_mut().rev() {
            if let Some(&binding) = scope.names.get(name) {
                return Some(binding);
            }
            let mut ranges = scope.ranges.iter_mut();
            let Some((index, range)) =
                ranges.find_map(|it| Some((it.index_of(name)? as usize, it)))
            else {
                continue;
            };
            if let Some(&variable) = range.variables.get(index) {
                return Some(variable);
            }
            let Range {
                attributes: attributes @ Attributes { lanes, ty, .. },
                ref mut members,
                ..
            } = *range;
            if let Some(&Some(first)) = members.get(index) {
                return Some(Binding::Register { first, lanes, ty });
            }
            let binding = Binding::registers(code, attributes);
            match binding {
                Binding::Register { first, .. }
                    if index < (members.len() + MAX_GAP).min(REGISTERS) =>
                {
                    members.resize(members.len().max(index + 1), None);
                    members[index] = Some(first);
                }
                _ => _ = scope.names.insert(name, binding),
            }
            return Some(binding);
        }
        None
    }

    pub fn define_label(&mut self, name: &'a str, block: BlockId) -> Result<()> {
        let key = (self.innermost().id, name);
        let labels = self.labels.len();
        ensure!(labels < INSTRUCTIONS, "the function is over the limit of {INSTRUCTIONS} labels");
        ensure!(self.labels.insert(key, block).is_none(), "the label `{name}` is defined twice");
        Ok(())
    }

    pub fn jump(&mut self, edge: Edge, label: Cow<'a, str>, start: Mark) {
        let scope = self.innermost().id;
        self.jumps.push(Jump { edge, start, label, scope });
    }

    pub fn target(&self, jump: &Jump) -> Result<BlockId> {
        std::iter::successors(Some(jump.scope), |&scope| self.parents[scope])
            .find_map(|scope| self.labels.get(&(scope, &*jump.label)).copied())
            .ok_or_else(|| invalid!("the label `{}` is not defined", jump.label))
    }
}
