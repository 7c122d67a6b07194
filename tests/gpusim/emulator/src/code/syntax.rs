//! Splits an instruction's text. A decoder takes what it understands, and what is left is an error.

use std::collections::VecDeque;

use super::operand::{Operand, integer};
use crate::descriptor::Target;
use crate::fault::{Result, fault, unknown};
use crate::{FaultKind, Generation};

pub struct Syntax<'a> {
    pub mnemonic: &'a str,
    pub target: &'a Target,
    /// The low half of the first word: an immediate that the text may give only by name.
    pub immediate: u16,
    operands: VecDeque<&'a str>,
    modifiers: Vec<(&'a str, &'a str)>,
}

impl<'a> Syntax<'a> {
    pub fn new(text: &'a str, first_word: u32, target: &'a Target) -> Self {
        let (mnemonic, rest) = text.split_once(' ').unwrap_or((text, ""));
        let (mut operands, mut modifiers) = (VecDeque::new(), Vec::new());
        let mut depth = 0;
        let tokens = rest.split(|character| {
            depth += i32::from(matches!(character, '(' | '['));
            depth -= i32::from(matches!(character, ')' | ']'));
            character == ' ' && depth == 0
        });
        let mut operand_follows = true;
        for token in tokens.filter(|token| !token.is_empty()) {
            let named = token.split_once(':').filter(|(name, _)| !name.contains('['));
            // Cache bits may follow a mnemonic that has no operands.
            if operand_follows && named.is_none() && !matches!(token, "sc0" | "sc1") {
                operands.push_back(token.trim_end_matches(','));
            } else {
                modifiers.push(named.unwrap_or((token, "")));
            }
            operand_follows = token.ends_with(',');
        }
        Syntax { mnemonic, target, immediate: first_word as u16, operands, modifiers }
    }

    pub fn is_gfx9(&self) -> bool {
        self.target.arch.generation() == Generation::Gfx9
    }

    pub fn operands_left(&self) -> usize {
        self.operands.len()
    }

    pub fn operand_text(&mut self) -> Result<&'a str> {
        match self.operands.pop_front() {
            Some(text) => Ok(text),
            None => fault(FaultKind::Unsupported, "fewer operands than expected"),
        }
    }

    pub fn operand(&mut self) -> Result<Operand> {
        Operand::parse(self.operand_text()?, self.target)
    }

    /// The value of `name:value`, or an empty one for a bare `name`.
    pub fn modifier(&mut self, name: &str) -> Option<&'a str> {
        let index = self.modifiers.iter().position(|modifier| modifier.0 == name)?;
        Some(self.modifiers.remove(index).1)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.modifier(name).is_some()
    }

    pub fn number(&mut self, name: &str) -> Result<Option<i64>> {
        self.modifier(name).map(integer).transpose()
    }

    /// The numbers of `name:[a,b,...]`.
    pub fn list(&mut self, name: &str) -> Result<Option<Vec<i64>>> {
        let parse = |list: &str| list.trim_matches(['[', ']']).split(',').map(integer).collect();
        self.modifier(name).map(parse).transpose()
    }

    /// A list of ones and zeros, padded with `default`.
    pub fn bits(&mut self, name: &str, default: bool) -> Result<[bool; 4]> {
        let list = self.list(name)?.unwrap_or_default();
        Ok(std::array::from_fn(|index| list.get(index).map_or(default, |&bit| bit != 0)))
    }

    /// For an instruction whose operands do not change what it does here.
    pub fn discard(&mut self) {
        self.operands.clear();
        self.modifiers.clear();
    }

    pub fn finish(&self) -> Result<()> {
        match (self.operands.front(), self.modifiers.first()) {
            (Some(operand), _) => unknown("operand", operand),
            (_, Some((name, _))) => unknown("modifier", name),
            _ => Ok(()),
        }
    }
}
