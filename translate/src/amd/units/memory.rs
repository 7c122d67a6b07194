//! Loads and stores a matrix in the unit's layout, in place of the accesses that PTX's needs.

use super::addresses::{self, Linear, ONE};
use super::layout::{Layout, Slot, Word};
use super::place::{Place, Placer};
use super::tables::{self, Table};
use crate::ir::IntegerOp::{Add, MulLo};
use crate::ir::Operand::{self, Imm};
use crate::ir::{
    Access, Consistency, ControlOp, Editor, Instruction, IntType, LaneOp, MatrixOp, MemoryOp, Op,
    Space, Width,
};
use indexmap::IndexSet;

/// The words of `ldmatrix`'s rows.
const ROW_WORDS: usize = 4;

fn is_plain(access: Access) -> bool {
    matches!(access.consistency, Consistency::Weak | Consistency::ReadOnly)
}

/// Whether a load may give another value after this.
fn may_change_memory(op: Op) -> bool {
    match op {
        Op::Memory(MemoryOp::Load(access)) => !is_plain(access),
        Op::Memory(op) => {
            matches!(op, MemoryOp::Store(_) | MemoryOp::Atomic(_) | MemoryOp::Fence(..))
        }
        Op::Control(op) => !matches!(op, ControlOp::Special(_)),
        _ => op.reports_failure(),
    }
}

/// Lanes now access each other's words, which LLVM must not reorder with their own.
fn ordered<T>(editor: &mut Editor<'_>, accesses: impl FnOnce(&mut Editor<'_>) -> T) -> T {
    editor.emit(Op::Lanes(LaneOp::SyncConverged), &[], &[]);
    let result = accesses(editor);
    editor.emit(Op::Lanes(LaneOp::SyncConverged), &[], &[]);
    result
}

fn words(space: Space, offset: i64, count: usize) -> Access {
    Access { space, offset, width: Width::B32, count: count as u8, consistency: Consistency::Weak }
}

/// The addresses of a matrix's words.
struct Matrix {
    layout: Layout,
    space: Space,
    /// For each register of PTX's layout.
    addresses: Vec<Linear>,
}

impl Matrix {
    fn values(&self) -> IndexSet<Operand> {
        self.addresses.iter().flat_map(|linear| linear.keys().copied()).collect()
    }

    fn factor(&self, value: Operand, word: Word) -> u64 {
        let Slot { register, lane } = self.layout.in_ptx(word);
        let factor = self.addresses[register].get(&value).map_or(0, |pattern| pattern[lane]);
        factor & self.space.address_width().mask()
    }

    /// Whether lines and words are evenly spaced, and one of them adjacent. If two words of one
    /// lane overlap then, so do words of two lanes, and no order among the stores is promised.
    fn is_regular(&self) -> bool {
        let mask = self.space.address_width().mask();
        let mut adjacent = [true; 2];
        let even = self.values().into_iter().all(|value| {
            let at = |line, index| self.factor(value, Word { line, index });
            let steps = [at(1, 0), at(0, 1)].map(|it| it.wrapping_sub(at(0, 0)) & mask);
            for (adjacent, step) in adjacent.iter_mut().zip(steps) {
                *adjacent &= step == if value == ONE { 4 } else { 0 };
            }
            self.layout.all_words().all(|Word { line, index }| {
                let distance = steps[0]
                    .wrapping_mul(line as u64)
                    .wrapping_add(steps[1].wrapping_mul(index as u64));
                at(0, 0).wrapping_add(distance) & mask == at(line, index)
            })
        });
        even && adjacent.contains(&true)
    }

    /// The access to one register of the unit's layout, and its address.
    fn reach(&self, editor: &mut Editor<'_>, register: usize) -> (Access, Operand) {
        let (width, contents) = (self.space.address_width(), self.layout.contents(register));
        let (int, mut address) = (IntType::unsigned(width), Imm(0));
        let start = self.factor(ONE, contents[0]);
        for value in self.values() {
            let less = if value == ONE { start } else { 0 };
            let factors: Table =
                contents.iter().map(|&word| self.factor(value, word).wrapping_sub(less)).collect();
            let factor = tables::emit(editor, width, &factors);
            let term = editor.integer(MulLo, int, value, factor);
            address = editor.integer(Add, int, address, term);
        }
        (words(self.space, width.sign_extend(start), 1), address)
    }
}

impl Placer<'_> {
    /// The place after the last of these instructions, if all are in one block that the whole warp
    /// runs, with no `obstacle` among them.
    fn after_all(&self, places: &[Place], obstacle: impl Fn(Op) -> bool) -> Option<Place> {
        let (first, last) = (*places.iter().min()?, *places.iter().max()?);
        let others = (first.index..last.index).map(|index| Place { index, ..first });
        (first.block == last.block
            && self.is_whole(first.block)
            && !others
                .filter(|it| !places.contains(it))
                .any(|it| obstacle(self.instruction(it).op)))
        .then(|| last.next())
    }

    /// `accesses` has, for each register, an instruction and which of its values it is.
    fn matrix(&self, layout: Layout, accesses: &[(&Instruction, usize)]) -> Option<Matrix> {
        let address = |&(instruction, index): &(&Instruction, usize)| {
            let Op::Memory(MemoryOp::Load(access) | MemoryOp::Store(access)) = instruction.op
            else {
                return None;
            };
            let same_for_all = match access.space {
                Space::Generic => self.kernel.locals.is_empty(),
                space => matches!(space, Space::Global | Space::Shared),
            };
            let offset = addresses::constant((access.offset as u64).wrapping_add(4 * index as u64));
            let linear = addresses::sum(self.addresses.linear(instruction.src[0])?, offset);
            (same_for_all && is_plain(access) && access.width == Width::B32)
                .then_some((access.space, linear))
        };
        let (spaces, addresses): (Vec<Space>, _) =
            accesses.iter().map(address).collect::<Option<_>>()?;
        spaces.iter().all(|&it| it == spaces[0]).then(|| Matrix {
            layout,
            space: spaces[0],
            addresses,
        })
    }

    /// The unit's registers for a matrix that PTX's registers have straight from memory.
    pub(super) fn reload(&mut self, registers: &[Operand], layout: Layout) -> Option<Vec<Operand>> {
        let sources: Vec<(Place, usize)> =
            registers.iter().map(|&it| self.result_of(it)).collect::<Option<_>>()?;
        let place =
            self.after_all(&Vec::from_iter(sources.iter().map(|it| it.0)), may_change_memory)?;
        let loads =
            Vec::from_iter(sources.iter().map(|&(place, index)| (self.instruction(place), index)));
        if loads.iter().all(|(load, _)| matches!(load.op, Op::Matrix(MatrixOp::Load(_)))) {
            return (!layout.is_accumulator()).then(|| {
                ordered(&mut self.editor(place), |editor| load_rows(editor, layout, &loads))
            });
        }
        let matrix = self.matrix(layout, &loads)?;
        let load = |editor: &mut Editor<'_>, register| {
            let (access, address) = matrix.reach(editor, register);
            editor.value(Op::Memory(MemoryOp::Load(access)), &[address])
        };
        Some(ordered(&mut self.editor(place), |editor| {
            (0..layout.registers()).map(|it| load(editor, it)).collect()
        }))
    }

    /// Stores `held` in place of these stores, one for each of PTX's registers.
    pub(super) fn restore(
        &mut self,
        stores: &[(Place, usize)],
        layout: Layout,
        held: &[Operand],
    ) -> Option<()> {
        let places = IndexSet::<Place>::from_iter(stores.iter().map(|it| it.0));
        let values: usize = places.iter().map(|&it| self.instruction(it).src.len() - 1).sum();
        let touches = |op| {
            may_change_memory(op) || matches!(op, Op::Memory(MemoryOp::Load(_)) | Op::Matrix(_))
        };
        let place = self.after_all(&Vec::from_iter(places.iter().copied()), touches)?;
        let accesses =
            Vec::from_iter(stores.iter().map(|&(place, index)| (self.instruction(place), index)));
        let matrix = self
            .matrix(layout, &accesses)
            .filter(|it| values == stores.len() && it.is_regular())?;
        ordered(&mut self.editor(place), |editor| {
            for (register, &value) in held.iter().enumerate() {
                let (access, address) = matrix.reach(editor, register);
                editor.emit(Op::Memory(MemoryOp::Store(access)), &[], &[address, value]);
            }
        });
        self.removed.extend(places);
        Some(())
    }
}

/// Each lane takes its rows' addresses from the lanes that gave them to `ldmatrix`.
fn load_rows(
    editor: &mut Editor<'_>,
    layout: Layout,
    tiles: &[(&Instruction, usize)],
) -> Vec<Operand> {
    let rows = Vec::from_iter(tiles.iter().map(|(load, _)| load.src[0]));
    let offset = |register: usize| match tiles[register].0.op {
        Op::Matrix(MatrixOp::Load(tiles)) => i64::from(tiles.offset),
        _ => unreachable!("these are tiles"),
    };
    let count = layout.registers().min(ROW_WORDS);
    let mut loaded = Vec::new();
    for register in (0..layout.registers()).step_by(count) {
        let slots =
            Vec::from_iter(layout.contents(register).into_iter().map(|word| layout.in_ptx(word)));
        let giver = |it: &Slot| Slot { lane: 8 * tiles[it.register].1 + it.lane / 4, ..*it };
        let row = tables::gather(editor, &rows, &Vec::from_iter(slots.iter().map(giver)));
        let start = offset(slots[0].register);
        let within = |it: &Slot| (offset(it.register) - start + 4 * (it.lane % 4) as i64) as u64;
        let within = tables::emit(editor, Width::B32, &Table::from_iter(slots.iter().map(within)));
        let address = editor.u32(Add, row, within);
        let load = Op::Memory(MemoryOp::Load(words(Space::Shared, start, count)));
        loaded.extend(editor.results(load, &[address]).into_iter().map(Operand::Reg));
    }
    loaded
}
