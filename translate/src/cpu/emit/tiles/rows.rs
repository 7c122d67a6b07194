//! Loads a tile as its eight rows of 16 bytes.
//!
//! Rows that lie a constant distance apart take one pointer, and the distances are built into the
//! function. For any others the caller leaves its lanes' addresses in a table.

use super::super::registers::Held;
use super::super::{Emitter, LANES, lanes};
use super::number;
use crate::analysis::divergence::shape::leader;
use crate::ir::tile::Source;
use crate::ir::{Operand, Space};
use crate::llvm::{Builder, Type, Value};
use rustc_hash::FxHashMap;

/// Of one table, and of as many as a factor can need.
const ADDRESSES_BYTES: usize = 8 * LANES as usize;
pub const TABLE_BYTES: usize = 8 * ADDRESSES_BYTES;

/// A parameter's number, and a distance from that pointer.
#[derive(Clone, Copy, Debug)]
pub struct At(usize, i64);

/// A row's place. It may have a further distance in a table, with so many bits.
#[derive(Debug)]
pub struct Row(At, Option<(At, u32)>);

/// Where a function finds a tile.
#[derive(Debug)]
pub enum Tile {
    Parameter(usize),
    Rows { rows: Vec<Row>, transposed: bool },
}

impl Tile {
    /// Its 64 halves, and whether they are transposed.
    pub fn load(&self, b: &Builder<'_>, params: &[Value]) -> (Value, bool) {
        let halves = |words| b.bitcast(words, Type::int(16).with_lanes(2 * LANES));
        let pointer = |At(param, bytes)| b.offset(params[param], b.int(Type::I64, bytes as u64));
        let load = |&Row(start, listed): &Row| {
            let further = listed.map(|(at, bits)| b.load(Type::int(bits), pointer(at), 1));
            let row = further.into_iter().fold(pointer(start), |row, it| b.offset(row, it));
            b.load(Type::I32.with_lanes(4), row, 1)
        };
        match self {
            Self::Parameter(param) => (halves(params[*param]), false),
            Self::Rows { rows, transposed } => {
                (halves(lanes::concatenate(b, &Vec::from_iter(rows.iter().map(load)))), *transposed)
            }
        }
    }
}

/// Gathers the arguments of one call.
struct Call<'a, 'e, 'ctx> {
    emitter: &'a Emitter<'e, 'ctx>,
    arguments: Vec<Value>,
    /// For an address in one part of the warp: the pointer that was passed, as its parameter, lane and offset.
    pointers: FxHashMap<(Space, Operand, usize), (usize, usize, i64)>,
    /// The addresses that have a table, and the parameter that points to the first.
    listed: Vec<Operand>,
    tables: Option<usize>,
}

impl Call<'_, '_, '_> {
    fn pass(arguments: &mut Vec<Value>, value: Value) -> usize {
        arguments.push(value);
        arguments.len() - 1
    }

    /// The row at one lane's address. `held` has the address and its offset.
    fn row(&mut self, space: Space, address: Operand, held: &[Held], lane: usize) -> Row {
        let (emitter, b, offset) = (self.emitter, self.emitter.b, number(&held[1]) as i64);
        let shape = held[0].shape.affine().filter(|it| it.wraps.is_empty());
        let (part, bits) =
            (shape.map_or(0, |it| leader(lane, it.parts)), space.address_width().bits());
        let (param, first, passed) =
            *self.pointers.entry((space, address, part)).or_insert_with(|| {
                let start = shape.map_or(b.int(Type::int(bits), 0), |_| held[0].lane(b, lane));
                (
                    Self::pass(&mut self.arguments, emitter.pointer(space, start, offset)),
                    lane,
                    offset,
                )
            });
        let distance = offset.wrapping_sub(passed);
        if let Some(shape) = shape {
            return Row(At(param, distance.wrapping_add(shape.distance(first, lane))), None);
        }
        let tables =
            *self.tables.get_or_insert_with(|| Self::pass(&mut self.arguments, emitter.scratch()));
        let table = self.listed.iter().position(|&it| it == address).unwrap_or_else(|| {
            let table = b.field(emitter.scratch(), self.listed.len() * ADDRESSES_BYTES);
            b.store(held[0].vector(b), table, super::ALIGNMENT);
            self.listed.push(address);
            self.listed.len() - 1
        });
        let entry = table * ADDRESSES_BYTES + lane * bits as usize / 8;
        Row(At(param, distance), Some((At(tables, entry as i64), bits)))
    }
}

impl Emitter<'_, '_> {
    /// Also returns the arguments for the function that loads them.
    pub(super) fn find_tiles(
        &self,
        sources: &[Source],
        mut src: &[Operand],
        mut held: &[Held],
    ) -> (Vec<Tile>, Vec<Value>) {
        let (arguments, pointers, listed) = Default::default();
        let mut call = Call { emitter: self, arguments, pointers, listed, tables: None };
        let mut tiles = Vec::new();
        for &source in sources {
            let mut rows =
                |space, transposed, operand_and_lane: &dyn Fn(usize) -> (usize, usize)| {
                    let row = |(index, lane): (usize, _)| {
                        call.row(space, src[index], &held[index..], lane)
                    };
                    Tile::Rows { rows: (0..8).map(operand_and_lane).map(row).collect(), transposed }
                };
            tiles.push(match source {
                Source::Absent => break,
                Source::Register => {
                    Tile::Parameter(Call::pass(&mut call.arguments, held[0].vector(self.b)))
                }
                Source::Rows { tile, transposed } => {
                    rows(Space::Shared, transposed, &|row| (0, 8 * usize::from(tile) + row))
                }
                Source::Words(space) => rows(space, false, &|row| (0, 4 * row)),
                Source::Halves(space) => rows(space, true, &|row| (row % 2 * 2, row / 2)),
            });
            let count = source.operands().len();
            (src, held) = (&src[count..], &held[count..]);
        }
        (tiles, call.arguments)
    }
}
