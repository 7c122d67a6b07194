//! Finds the parameters that choose among many pieces of a kernel, and builds their values in.
//!
//! PyTorch unrolls its index arithmetic for 25 dimensions, several times in a kernel, and
//! switches over every element type at each access. Once the number of dimensions and the types are
//! known, most of such a kernel is dead code.

use anywarp_ptx::ir::{
    ConvertOp, Function, Instruction, IntegerOp, MemoryOp, Op, Operand, Program, Reg, Relation,
    Space,
};
use smallvec::smallvec;
use std::collections::{BTreeMap, BTreeSet};

/// A selector is tested for equality with at least this many constants.
const MIN_CASES: usize = 16;

/// These two bound how many times one kernel is compiled.
const MAX_SELECTORS: usize = 8;
const MAX_VALUE: u8 = 32;

/// How many instructions a value is followed back through.
const MAX_DEPTH: usize = 8;

/// What one load reads of a kernel's parameters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Field {
    offset: usize,
    bytes: usize,
}

pub struct Selectors(Vec<Field>);

/// Each selector's value in one launch, unless it is too large to build in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selection([Option<u8>; MAX_SELECTORS]);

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
        Self(fields)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `params` is a launch's parameter block.
    pub fn read(&self, params: &[u8]) -> Selection {
        Selection(std::array::from_fn(|index| {
            let Field { offset, bytes } = *self.0.get(index)?;
            let (&low, high) = params.get(offset..)?.get(..bytes)?.split_first()?;
            (low <= MAX_VALUE && high.iter().all(|&byte| byte == 0)).then_some(low)
        }))
    }

    /// A selection's values, by their offsets in the parameter block.
    pub fn values(&self, selection: Selection) -> BTreeMap<usize, u8> {
        let fields = self.0.iter().zip(selection.0);
        fields.filter_map(|(field, value)| Some((field.offset, value?))).collect()
    }

    /// The reverse of [`Self::values`].
    pub fn select(&self, values: &BTreeMap<usize, u8>) -> Selection {
        let value = |index: usize| values.get(&self.0.get(index)?.offset).copied();
        Selection(std::array::from_fn(|index| value(index).filter(|&it| it <= MAX_VALUE)))
    }

    /// Follows each load of a selector with a move of its value, which the compiler folds.
    pub fn build_in(&self, selection: Selection, program: &mut Program) {
        let definitions = Definitions::new(program.kernel());
        let value_of = |load: &Instruction, index: usize| {
            let field = definitions.field(load, index)?;
            selection.0[self.0.iter().position(|&it| it == field)?]
        };
        let mut blocks = program.kernel().blocks.clone();
        for block in &mut blocks {
            for instruction in std::mem::take(&mut block.instructions) {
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

/// For each register that only one instruction assigns, that instruction.
struct Definitions<'a>(Vec<Option<&'a Instruction>>);

impl<'a> Definitions<'a> {
    fn new(function: &'a Function) -> Self {
        let mut only = vec![None; function.registers.len()];
        let mut assigned = vec![false; function.registers.len()];
        for instruction in function.instructions() {
            for dst in &instruction.dst {
                let again = std::mem::replace(&mut assigned[dst.index()], true);
                only[dst.index()] = (!again).then_some(instruction);
            }
        }
        Self(only)
    }

    /// The field from which `reg` is computed with constants alone.
    fn origin(&self, reg: Reg, depth: usize) -> Option<Field> {
        let instruction = self.0[reg.index()]?;
        if !instruction.op.is_arithmetic() {
            return self.field(instruction, instruction.dst.iter().position(|&dst| dst == reg)?);
        }
        let mut sources = instruction.src.iter().filter_map(|source| source.reg());
        let (Some(source), None) = (sources.next(), sources.next()) else { return None };
        self.origin(source, depth.checked_sub(1)?)
    }

    /// The field that an instruction loads as its `index`-th result.
    fn field(&self, instruction: &Instruction, index: usize) -> Option<Field> {
        let Op::Memory(MemoryOp::Load(access)) = instruction.op else { return None };
        if access.space != Space::Param {
            return None;
        }
        let address = i64::from(self.address(instruction.src[0], MAX_DEPTH)?);
        let start = usize::try_from(address.checked_add(access.offset)?).ok()?;
        let bytes = access.width.bytes() as usize;
        Some(Field { offset: start + bytes * index, bytes })
    }

    /// A constant offset among the parameters. PTX leaves a register undefined before its assignment.
    fn address(&self, operand: Operand, depth: usize) -> Option<u32> {
        let instruction = match operand {
            Operand::Imm(bits) => return bits.try_into().ok(),
            Operand::Reg(reg) => self.0[reg.index()]?,
        };
        let source = |index: usize| self.address(instruction.src[index], depth.checked_sub(1)?);
        match instruction.op {
            Op::Memory(MemoryOp::Address(Space::Param, offset)) => Some(offset),
            Op::Convert(ConvertOp::Move(_)) => source(0),
            // No width or sign changes a number this small.
            Op::Convert(ConvertOp::IntToInt { from, to, .. })
                if from.width.bits().min(to.width.bits()) >= 32 =>
            {
                source(0).filter(|&address| i32::try_from(address).is_ok())
            }
            Op::Integer(IntegerOp::Add, ty) if ty.width.bits() >= 32 => {
                source(0)?.checked_add(source(1)?)
            }
            _ => None,
        }
    }
}
