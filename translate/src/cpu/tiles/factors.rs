//! Finds the rows in memory from which a factor's registers were loaded, so that it can be packed
//! straight from there.

use super::steps::Steps;
use crate::ir::Operand::{self, Imm};
use crate::ir::tile::{Factor, Source, TileOp};
use crate::ir::{ConvertOp, Instruction, MatrixOp, MatrixType, MemoryOp, Op, Reg, Space, Width};
use rustc_hash::FxHashMap;

/// The instructions of a run.
pub struct Origins<'a> {
    code: &'a [Instruction],
    steps: &'a [Option<Steps>],
    /// Only then does every lane have a valid address.
    is_full: bool,
    definitions: FxHashMap<Reg, usize>,
    /// The places of the instructions across which no load may be moved.
    writes: Vec<usize>,
}

struct Tile {
    source: Source,
    operands: Vec<Operand>,
    /// The places of its loads.
    loads: Vec<usize>,
}

fn may_write(op: Op) -> bool {
    match op {
        Op::Memory(MemoryOp::Store(access)) => access.space != Space::Local,
        Op::Lanes(_) => false,
        _ => op.has_effects(),
    }
}

impl<'a> Origins<'a> {
    pub fn new(code: &'a [Instruction], steps: &'a [Option<Steps>], is_full: bool) -> Self {
        let results =
            code.iter().zip(0..).flat_map(|(it, at)| it.dst.iter().map(move |&dst| (dst, at)));
        let writes = (0..code.len()).filter(|&at| may_write(code[at].op)).collect();
        Self { code, steps, is_full, definitions: results.collect(), writes }
    }

    /// Packs a factor whose first user is at `user`. Also returns the place before which to do so.
    pub fn pack(
        &self,
        factor: Factor,
        slot: Operand,
        registers: &[Operand],
        user: usize,
    ) -> (Instruction, usize) {
        let plain =
            |&register| Tile { source: Source::Register, operands: vec![register], loads: vec![] };
        let mut tiles =
            Vec::from_iter(registers.iter().map(|it| self.tile(*it).unwrap_or_else(|| plain(it))));
        let first = tiles.iter().flat_map(|it| &it.loads).min().unwrap_or(&user);
        let write = self.writes.get(self.writes.partition_point(|it| it < first));
        let mut place = write.map_or(user, |&write| write.min(user));
        // Packed floats take twice the cache, so only integers are packed as soon as they can be.
        let last = registers.iter().filter_map(|&it| self.place_of(it)).max();
        if let Some(last) = last.filter(|_| factor.kernel.product.d == MatrixType::S32) {
            place = place.min(last + 1);
        }
        let is_ready = |it: &Operand| self.place_of(*it).is_none_or(|at| at < place);
        if !registers.iter().all(is_ready) {
            (tiles, place) = (registers.iter().map(plain).collect(), user);
        }
        let sources = std::array::from_fn(|n| tiles.get(n).map_or(Source::Absent, |it| it.source));
        let src =
            Vec::from_iter([slot].into_iter().chain(tiles.into_iter().flat_map(|it| it.operands)));
        (Instruction::effect(Op::Tile(TileOp::Pack { factor, sources }), &src), place)
    }

    fn place_of(&self, operand: Operand) -> Option<usize> {
        self.definitions.get(&operand.reg()?).copied()
    }

    fn tile(&self, register: Operand) -> Option<Tile> {
        let at = self.place_of(register)?;
        let Instruction { op, dst, src, .. } = &self.code[at];
        match *op {
            Op::Matrix(MatrixOp::Load(tiles)) => {
                let tile = dst.iter().position(|&it| register == it.into())? as u8;
                let source = Source::Rows { tile, transposed: tiles.transposed };
                let operands = vec![src[0], Imm(i64::from(tiles.offset) as u64)];
                Some(Tile { source, operands, loads: vec![at] })
            }
            Op::Convert(ConvertOp::Pack { part: Width::B16, count: 2 }) => {
                let half = |half| self.load(half, Source::Halves, &[(2, 2), (3, 4), (4, 8)]);
                let (low, high) = (half(src[0])?, half(src[1])?);
                (low.source == high.source).then(|| Tile {
                    source: low.source,
                    operands: [low.operands, high.operands].concat(),
                    loads: [low.loads, high.loads].concat(),
                })
            }
            _ => self.load(register, Source::Words, &[(0, 4), (1, 8)]),
        }
    }

    /// A plain load whose address has these steps for these bits of the lane's number.
    fn load(
        &self,
        value: Operand,
        source: fn(Space) -> Source,
        wanted: &[(usize, u64)],
    ) -> Option<Tile> {
        let at = self.place_of(value).filter(|_| self.is_full)?;
        let Op::Memory(MemoryOp::Load(access)) = self.code[at].op else { return None };
        let address = self.code[at].src[0];
        let steps = self.steps[address.reg()?.index()]?;
        let fits = access.count == 1
            && !access.consistency.is_strong()
            && matches!(access.space, Space::Shared | Space::Global | Space::Generic)
            && wanted.iter().all(|&(bit, step)| steps[bit] == Some(step));
        let operands = vec![address, Imm(access.offset as u64)];
        fits.then(|| Tile { source: source(access.space), operands, loads: vec![at] })
    }
}
