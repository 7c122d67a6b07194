//! Where each 32-bit word of a matrix lies, in PTX's layout and in a unit's.
//!
//! The unit computes the transposed product, B by A. A lane then holds neighbouring words of one
//! row of the accumulator, as it does of the factors.

use super::Unit;
use crate::ir::{MatrixType, Product};

const ACCUMULATOR_RUN: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Role {
    A,
    B,
    /// 32-bit elements.
    Accumulator,
    /// Two f16 to a word.
    PackedAccumulator,
}

/// A matrix of 8 or 16 lines: rows, or for B columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    unit: Unit,
    role: Role,
    lines: usize,
    /// In each line.
    words: usize,
}

/// A word of the matrix.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Word {
    pub line: usize,
    pub index: usize,
}

/// A word of the registers.
#[derive(Clone, Copy)]
pub struct Slot {
    pub register: usize,
    pub lane: usize,
}

impl Layout {
    /// Of A, B, C and D.
    pub fn all(unit: Unit, product: Product) -> [Self; 4] {
        let (m, n) = (usize::from(product.m), usize::from(product.n));
        let words = usize::from(product.k) / product.a.per_register() as usize;
        let accumulator = |ty| match ty {
            MatrixType::F16 => Self { unit, role: Role::PackedAccumulator, lines: m, words: n / 2 },
            _ => Self { unit, role: Role::Accumulator, lines: m, words: n },
        };
        let [a, b] =
            [(Role::A, m), (Role::B, n)].map(|(role, lines)| Self { unit, role, lines, words });
        [a, b, accumulator(product.c), accumulator(product.d)]
    }

    pub fn is_accumulator(self) -> bool {
        matches!(self.role, Role::Accumulator | Role::PackedAccumulator)
    }

    /// How many the unit's layout takes. On RDNA 3 a lane holds a factor's whole line.
    pub fn registers(self) -> usize {
        let whole = self.unit == Unit::Rdna3 && !self.is_accumulator();
        if whole { self.words } else { self.words / self.unit.groups() }
    }

    pub fn all_words(self) -> impl Iterator<Item = Word> {
        (0..self.lines).flat_map(move |line| (0..self.words).map(move |index| Word { line, index }))
    }

    /// What the unit's layout holds in one register, for each lane of the wave. A matrix of 8
    /// lines is there twice.
    pub fn contents(self, register: usize) -> Vec<Word> {
        let word = |lane: usize| Word {
            line: if self.role == Role::B { self.column(lane % 16) } else { lane % self.lines },
            index: self.index(self.run(), lane / 16, register) % self.words,
        };
        (0..self.unit.lanes()).map(word).collect()
    }

    /// How many neighbouring words a lane holds. Short runs of an accumulator make for fewer trades
    /// with PTX's layout, and long ones of factors for fewer loads.
    fn run(self) -> usize {
        match self.role {
            Role::A | Role::B => self.registers(),
            Role::Accumulator => self.registers().min(ACCUMULATOR_RUN),
            Role::PackedAccumulator => self.registers().min(ACCUMULATOR_RUN / 2),
        }
    }

    /// A line's runs are dealt to the groups of lanes in turn.
    fn index(self, run: usize, group: usize, register: usize) -> usize {
        (register / run * self.unit.groups() + group) * run + register % run
    }

    /// The column of B that must be the unit's `row`, for the result to lie as [`Self::contents`] says.
    fn column(self, row: usize) -> usize {
        let (groups, accumulator) = (self.unit.groups(), self.unit.accumulator_registers());
        let (group, register) = match self.unit {
            Unit::Rdna3 => (row % groups, row / groups),
            Unit::Rdna4 | Unit::Cdna3 => (row / accumulator, row % accumulator),
        };
        let used = self.lines / groups;
        self.index(used.min(ACCUMULATOR_RUN), group, register % used)
    }

    /// For an accumulator.
    pub fn in_unit(self, Word { line, index }: Word) -> Slot {
        let (run, groups) = (self.run(), self.unit.groups());
        Slot {
            register: index / run / groups * run + index % run,
            lane: index / run % groups * 16 + line,
        }
    }

    pub fn in_ptx(self, Word { line, index }: Word) -> Slot {
        let (down, tile) = (self.lines / 8, line / 8);
        let (register, member) = match self.role {
            Role::A | Role::PackedAccumulator => (index / 4 * down + tile, index % 4),
            Role::B => (tile * self.words / 4 + index / 4, index % 4),
            Role::Accumulator => ((index / 8 * down + tile) * 2 + index % 2, index % 8 / 2),
        };
        Slot { register, lane: line % 8 * 4 + member }
    }

    /// The same as [`Self::contents`] for PTX's layout.
    pub fn ptx_contents(self, register: usize) -> Vec<Word> {
        let mut words = vec![Word { line: 0, index: 0 }; 32];
        for word in self.all_words() {
            let slot = self.in_ptx(word);
            if slot.register == register {
                words[slot.lane] = word;
            }
        }
        words.repeat(self.unit.lanes() / 32)
    }
}
