//! Keeps the order of a kernel's accesses if its lanes talk through plain memory, with no sync.
//!
//! ```text
//! row[lane] = x;  y = row[lane + 1]
//! ```
//!
//! By CUDA's rules that is a race, which lock step wins, and cuSOLVER relies on it. To a compiler
//! that sees one thread the two accesses are unrelated, so it may swap them, or give some
//! lanes a copy of the code. Where a load and a store plainly meet in this way, the active lanes
//! sync around every store to that space.

use crate::ir::{
    Access, Body, Consistency, ControlOp, ConvertOp, Instruction, IntegerOp, LaneOp, MemoryOp, Op,
    Operand, Reg, Space, Special, WARP_SIZE,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// How a value grows from one lane to the next, and for how many lanes at most. It is a guess, as
/// every term that does not plainly follow the lane counts as uniform. A wrong one costs only time.
#[derive(Clone, Copy)]
struct Stride {
    step: i64,
    lanes: u64,
}

/// An access in which adjacent lanes take adjacent elements.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Row {
    address: Reg,
    access: Access,
    stores: bool,
}

/// Returns whether it changed anything.
pub fn keep_order(kernel: &mut Body) -> bool {
    let spaces = racing_spaces(kernel);
    let sync = || Instruction::effect(Op::Lanes(LaneOp::SyncConverged), &[]);
    for block in kernel.blocks.iter_mut().filter(|_| !spaces.is_empty()) {
        for instruction in std::mem::take(&mut block.instructions) {
            match instruction.op {
                Op::Memory(MemoryOp::Store(access)) if spaces.contains(&access.space) => {
                    block.instructions.extend([sync(), instruction, sync()])
                }
                _ => block.instructions.push(instruction),
            }
        }
    }
    !spaces.is_empty()
}

fn racing_spaces(kernel: &Body) -> FxHashSet<Space> {
    let strides = strides(kernel);
    let rows = Vec::from_iter(kernel.instructions().filter_map(|it| Row::of(it, &strides)));
    let addresses = |stores| rows.iter().filter(move |it| it.stores == stores).map(|it| it.address);
    let stored = FxHashSet::from_iter(addresses(true));
    let both = FxHashSet::from_iter(addresses(false).filter(|it| stored.contains(it)));

    // The accesses through those addresses since the last sync.
    let mut at_start = vec![FxHashSet::<Row>::default(); kernel.blocks.len()];
    let (mut spaces, mut changed) = (FxHashSet::default(), !both.is_empty());
    while std::mem::take(&mut changed) {
        for (index, block) in kernel.blocks.iter().enumerate() {
            let mut open = at_start[index].clone();
            for instruction in &block.instructions {
                let row = Row::of(instruction, &strides).filter(|it| both.contains(&it.address));
                if let Some(row) = row {
                    let mut meeting = row.of_neighbours(strides[&row.address]);
                    spaces.extend(meeting.any(|it| open.contains(&it)).then_some(row.access.space));
                    open.insert(row);
                } else if instruction.op.orders_memory() {
                    open.clear();
                }
            }
            for next in block.terminator.successors() {
                open.iter().for_each(|&row| changed |= at_start[next.index()].insert(row));
            }
        }
    }
    spaces
}

impl Row {
    fn of(instruction: &Instruction, strides: &FxHashMap<Reg, Stride>) -> Option<Self> {
        let (access, stores) = match instruction.op {
            Op::Memory(MemoryOp::Load(access)) => (access, false),
            Op::Memory(MemoryOp::Store(access)) => (access, true),
            _ => return None,
        };
        let address = instruction.src[0].reg()?;
        let bytes = access.width.bits() / 8 * u32::from(access.count);
        let is_row = strides.get(&address)?.step.unsigned_abs() == u64::from(bytes);
        let is_plain = access.consistency == Consistency::Weak && access.space != Space::Local;
        (is_row && is_plain).then_some(Self { address, access, stores })
    }

    /// The opposite accesses by which another lane would reach this one's element.
    fn of_neighbours(self, stride: Stride) -> impl Iterator<Item = Self> {
        (1..stride.lanes as i64).flat_map(|lanes| [lanes, -lanes]).map(move |lanes| {
            let offset = self.access.offset.wrapping_add(lanes * stride.step);
            Self { access: Access { offset, ..self.access }, stores: !self.stores, ..self }
        })
    }
}

fn strides(kernel: &Body) -> FxHashMap<Reg, Stride> {
    let mut strides = FxHashMap::default();
    for block in &kernel.blocks {
        for phi in &block.phis {
            let first = phi.incoming.iter().find_map(|(_, value)| strides.get(&value.reg()?));
            strides.extend(first.copied().map(|stride| (phi.dst, stride)));
        }
        for instruction in &block.instructions {
            strides.extend(stride(instruction, &strides).map(|it| (instruction.dst[0], it)));
        }
    }
    strides
}

fn stride(instruction: &Instruction, strides: &FxHashMap<Reg, Stride>) -> Option<Stride> {
    let of = |index: usize| strides.get(&instruction.src[index].reg()?).copied();
    let times = |it: Stride, factor: i64| Stride { step: it.step.wrapping_mul(factor), ..it };
    let sum = |a: Option<Stride>, b: Option<Stride>| {
        let add = |a: Stride, b: Stride| Stride {
            step: a.step.wrapping_add(b.step),
            lanes: a.lanes.min(b.lanes),
        };
        a.into_iter().chain(b).reduce(add)
    };
    match (instruction.op, &instruction.src[..]) {
        (Op::Control(ControlOp::Special(Special::LaneId)), _) => {
            Some(Stride { step: 1, lanes: WARP_SIZE.into() })
        }
        (Op::Convert(ConvertOp::IntToInt { .. }), _) => of(0),
        (Op::Integer(op, _), src) => match (op, src) {
            (IntegerOp::Add | IntegerOp::Or, _) => sum(of(0), of(1)),
            (IntegerOp::Sub, _) => sum(of(0), of(1).map(|it| times(it, -1))),
            (IntegerOp::Shl, &[_, Operand::Imm(bits @ ..32)]) => Some(times(of(0)?, 1 << bits)),
            (IntegerOp::MulLo | IntegerOp::MulWide, &[_, Operand::Imm(factor)]) => {
                Some(times(of(0)?, (factor as i32).into()))
            }
            // A block's narrow rows start afresh within a warp.
            (IntegerOp::And | IntegerOp::Rem, &[_, Operand::Imm(bound)]) => {
                let lanes = bound.saturating_add((op == IntegerOp::And).into());
                of(0).map(|it| Stride { lanes: it.lanes.min(lanes), ..it })
            }
            _ => None,
        },
        _ => None,
    }
}
