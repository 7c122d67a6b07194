//! Finds the parameters that a kernel's addresses and branches are made of, and builds their values in.
//!
//! A library's kernel takes its sizes and strides as parameters, so the compiler must expect any.
//! With their values it sees that a stride is 1, that a row holds whole warps, and which branches
//! are dead.

use crate::definitions::{Definitions, Field, MAX_DEPTH};
use crate::selectors::Selection;
use anywarp_ptx::ir::{
    ConvertOp, Function, Instruction, IntegerOp, MemoryOp, Op, Operand, Program, Relation, Space,
    Terminator,
};
use smallvec::smallvec;
use std::collections::{BTreeMap, BTreeSet};

/// Each launch reads them all.
const MAX_SIZES: usize = 96;

/// A [`Selection`] names a size by its offset, plus this for each of its bytes.
const PER_BYTE: usize = 1 << 17;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Size(Field);

impl Size {
    /// Stands for a value that is not built in, such as a pointer.
    pub const UNFIT: u32 = u32::MAX;

    fn name(self) -> usize {
        self.0.offset + PER_BYTE * self.0.bytes
    }

    pub fn read(self, params: &[u8]) -> u32 {
        match params.get(self.0.offset..self.0.offset + self.0.bytes) {
            Some(&[a]) => a.into(),
            Some(&[a, b]) => u16::from_le_bytes([a, b]).into(),
            Some(&[a, b, c, d] | &[a, b, c, d, 0, 0, 0, 0]) => u32::from_le_bytes([a, b, c, d]),
            _ => Self::UNFIT,
        }
    }
}

/// Those in the code that the selectors leave alive. The rest often hold rubbish.
pub fn find(program: &Program, selection: &Selection) -> Vec<Size> {
    let (kernel, selected) = (program.kernel(), selection.values());
    let definitions = Definitions::new(kernel);
    let (mut assignments, mut work) = (vec![Vec::new(); kernel.registers.len()], Vec::new());
    for block in alive(kernel, &|it| evaluate(&definitions, &selected, it, MAX_DEPTH)) {
        if let Terminator::Branch { condition, .. } = kernel.blocks[block].terminator {
            work.push(condition);
        }
        for it in &kernel.blocks[block].instructions {
            it.dst.iter().enumerate().for_each(|(at, reg)| assignments[reg.index()].push((it, at)));
            work.extend(match it.op {
                // An array of indices passes through local memory.
                Op::Memory(MemoryOp::Store(access)) if access.space == Space::Local => &it.src[..],
                Op::Memory(MemoryOp::Load(_) | MemoryOp::Store(_) | MemoryOp::Atomic(_)) => {
                    &it.src[..1]
                }
                _ => &[],
            });
        }
    }
    let mut fields = BTreeSet::new();
    while let Some(operand) = work.pop() {
        let Some(reg) = operand.reg() else { continue };
        for (it, index) in std::mem::take(&mut assignments[reg.index()]) {
            fields.extend(definitions.field(it, index));
            if keeps_integers(it.op) {
                work.extend(&it.src);
            }
        }
    }
    let open = fields.into_iter().filter(|it| !selected.contains_key(&it.offset));
    open.take(MAX_SIZES).map(Size).collect()
}

fn keeps_integers(op: Op) -> bool {
    use ConvertOp::{IntToInt, Move, Pack, Select, Unpack};
    matches!(
        op,
        Op::Integer(..)
            | Op::Convert(IntToInt { .. } | Move(_) | Pack { .. } | Select(_) | Unpack { .. })
    )
}

fn alive(kernel: &Function, evaluate: &dyn Fn(Operand) -> Option<i64>) -> BTreeSet<usize> {
    let (mut alive, mut work) = (BTreeSet::new(), vec![0]);
    while let Some(block) = work.pop() {
        match kernel.blocks[block].terminator {
            _ if !alive.insert(block) => {}
            Terminator::Branch { condition, if_true, if_false }
                if let Some(value) = evaluate(condition) =>
            {
                work.push(if value == 0 { if_false } else { if_true }.index())
            }
            other => work.extend(other.successors().iter().map(|it| it.index())),
        }
    }
    alive
}

/// Just enough for the tests of a selector. A mistake could only cost speed.
fn evaluate(
    definitions: &Definitions,
    selected: &BTreeMap<usize, u32>,
    operand: Operand,
    depth: usize,
) -> Option<i64> {
    let reg = match operand {
        Operand::Imm(bits) => return Some((bits as i32).into()),
        Operand::Reg(reg) => reg,
    };
    let it = definitions.of(reg)?;
    let source = |at: usize| evaluate(definitions, selected, it.src[at], depth.checked_sub(1)?);
    match it.op {
        Op::Convert(ConvertOp::Move(_) | ConvertOp::IntToInt { .. }) => source(0),
        Op::Integer(IntegerOp::Add, _) => Some(source(0)? + source(1)?),
        Op::Integer(IntegerOp::Compare(relation @ (Relation::Eq | Relation::Ne)), _) => {
            Some(((source(0)? == source(1)?) == (relation == Relation::Eq)).into())
        }
        _ => {
            let field = definitions.field(it, it.dst.iter().position(|&dst| dst == reg)?)?;
            selected.get(&field.offset).map(|&value| value.into())
        }
    }
}

/// `selection`, and these values.
pub fn select(selection: &Selection, sizes: &[Size], values: &[u32]) -> Selection {
    let named = sizes.iter().map(|it| it.name()).zip(values.iter().copied());
    selection.with(named.filter(|it| it.1 != Size::UNFIT))
}

/// Whether a selection's `values` have a size.
pub fn are_in(values: &BTreeMap<usize, u32>) -> bool {
    values.range(PER_BYTE..).next().is_some()
}

/// Follows each load of a size in `values` with a move, which the compiler folds.
pub fn build_in(values: &BTreeMap<usize, u32>, program: &mut Program) {
    let (kernel, mut blocks) = (program.kernel(), program.kernel().blocks.clone());
    let definitions = Definitions::new(kernel);
    for block in &mut blocks {
        for load in std::mem::take(&mut block.instructions) {
            block.instructions.push(load.clone());
            block.instructions.extend(load.dst.iter().enumerate().filter_map(|(index, &dst)| {
                let value = *values.get(&Size(definitions.field(&load, index)?).name())?;
                Some(Instruction {
                    op: Op::Convert(ConvertOp::Move(kernel.registers[dst.index()])),
                    dst: smallvec![dst],
                    src: smallvec![Operand::Imm(value.into())],
                    position: load.position,
                })
            }));
        }
    }
    program.functions[0].blocks = blocks;
}
