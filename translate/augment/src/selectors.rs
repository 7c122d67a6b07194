//! Finds the parameters that choose among many pieces of a kernel, and builds their values in.
//!
//! PyTorch unrolls its index arithmetic for 25 dimensions, several times in a kernel, and
//! switches over every element type at each access. Once the number of dimensions and the types are
//! known, most of such a kernel is dead code.
//!
//! The high half of a texture's handle is a selector too: it is the mode of its sampler.

use crate::definitions::{Definitions, Field, GLOBALS, MAX_DEPTH};
use crate::textures;
use anywarp_contract::texture::mode;
use anywarp_ptx::ir::{ConvertOp, Instruction, IntegerOp, Op, Operand, Program, Relation};
use smallvec::{SmallVec, smallvec};
use std::collections::{BTreeMap, BTreeSet};

/// A selector is tested for equality with at least this many constants.
const MIN_CASES: usize = 16;

/// These two bound how many times one kernel is compiled.
const MAX_SELECTORS: usize = 8;
const MAX_VALUE: u32 = 32;

/// Beyond these, a kernel's textures are sampled by the general code.
const MAX_MODES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Selector {
    Case(Field),
    Mode(Field),
}

impl Selector {
    fn field(self) -> Field {
        let (Self::Case(field) | Self::Mode(field)) = self;
        field
    }

    fn admits(self, value: u32) -> bool {
        match self {
            Self::Case(_) => value <= MAX_VALUE,
            Self::Mode(_) => mode::is_of_texture(value),
        }
    }
}

pub struct Selectors(Vec<Selector>);

/// Each selector's value in one launch, unless it cannot be built in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selection(SmallVec<[(usize, u32); 4]>);

impl Selection {
    /// By their offsets in the parameter block. Those of references lie from 65,536 on.
    pub fn values(&self) -> BTreeMap<usize, u32> {
        self.0.iter().copied().collect()
    }

    pub(crate) fn with(&self, more: impl Iterator<Item = (usize, u32)>) -> Self {
        Self(self.0.iter().copied().chain(more).collect())
    }
}

impl Selectors {
    pub fn find(program: &Program) -> Self {
        let definitions = Definitions::new(program.kernel());
        let mut cases = BTreeMap::<Field, BTreeSet<u64>>::new();
        for instruction in program.kernel().instructions() {
            if let Op::Integer(IntegerOp::Compare(Relation::Eq | Relation::Ne), _) = instruction.op
                && let [Operand::Reg(reg), Operand::Imm(constant)] = instruction.src[..]
                && let Some(field) = definitions.origin(reg, MAX_DEPTH)
            {
                cases.entry(field).or_default().insert(constant);
            }
        }
        cases.retain(|_, constants| constants.len() >= MIN_CASES);
        // An offset names a selector, so of the fields that start at one the narrowest is taken.
        let mut fields: Vec<Field> = cases.into_keys().collect();
        fields.dedup_by_key(|field| field.offset);
        fields.truncate(MAX_SELECTORS);
        let calls = program.kernel().instructions();
        let mut modes: BTreeSet<_> = calls.filter_map(|it| definitions.mode(program, it)).collect();
        modes.retain(|mode| fields.iter().all(|field| field.offset != mode.offset));
        let modes = modes.into_iter().take(MAX_MODES).map(Selector::Mode);
        Self(fields.into_iter().map(Selector::Case).chain(modes).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn choose(&self, value: impl Fn(Field) -> Option<u32>) -> Selection {
        let admitted = self.0.iter().filter_map(|selector| {
            let field = selector.field();
            Some((field.offset, value(field).filter(|&it| selector.admits(it))?))
        });
        Selection(admitted.collect())
    }

    /// `params` is a launch's parameter block, and `globals` has the addresses that precede it.
    pub fn read(&self, params: &[u8], globals: &[u8]) -> Selection {
        self.choose(|Field { offset, bytes }| {
            let (block, offset) =
                offset.checked_sub(GLOBALS).map_or((params, offset), |at| (globals, at));
            let bytes = block.get(offset..)?.get(..bytes)?.iter();
            bytes.rfold(0, |value, &byte| value << 8 | u64::from(byte)).try_into().ok()
        })
    }

    /// The reverse of [`Selection::values`].
    pub fn select(&self, values: &BTreeMap<usize, u32>) -> Selection {
        self.choose(|field| values.get(&field.offset).copied())
    }

    /// Follows each load of a selector with a move of its value, which the compiler folds. A mode
    /// becomes the first argument of the calls that sample its texture.
    pub fn build_in(&self, selection: &Selection, program: &mut Program) {
        let definitions = Definitions::new(program.kernel());
        let values = selection.values();
        let value = |selector: Selector| {
            values.get(&selector.field().offset).copied().filter(|_| self.0.contains(&selector))
        };
        let value_of = |load: &_, index| value(Selector::Case(definitions.field(load, index)?));
        let mut blocks = program.kernel().blocks.clone();
        for block in &mut blocks {
            for mut instruction in std::mem::take(&mut block.instructions) {
                let mode = definitions.mode(program, &instruction).map(Selector::Mode);
                if let Some(mode) = mode.and_then(value) {
                    instruction.src[textures::MODE] = Operand::Imm(mode.into());
                }
                let moves = instruction.dst.iter().enumerate().filter_map(|(index, &dst)| {
                    Some(Instruction {
                        op: Op::Convert(ConvertOp::Move(program.kernel().registers[dst.index()])),
                        dst: smallvec![dst],
                        src: smallvec![Operand::Imm(value_of(&instruction, index)?.into())],
                        position: instruction.position,
                    })
                });
                block.instructions.push(instruction.clone());
                block.instructions.extend(moves);
            }
        }
        program.functions[0].blocks = blocks;
    }
}
