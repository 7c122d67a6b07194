//! Accesses to shared memory that lies in the workspace, and so is global memory.

use super::code::{Code, imm};
use super::frame::Frame;
use anywarp_ptx::ir::IntegerOp::*;
use anywarp_ptx::ir::*;

const SUM: AtomicOp = AtomicOp::FloatAdd { ty: FloatType::F32, packed: false };

/// Any block may be another's peer in an access whose scope is its own, as in an mbarrier's.
fn widened(scope: Scope) -> Scope {
    if scope == Scope::Block { Scope::Device } else { scope }
}

impl Frame {
    /// Keeps an instruction, or makes it fit the place of shared memory.
    pub fn access(&self, code: &mut Code, mut it: Instruction) {
        let may_be_shared = |space| matches!(space, Space::Shared | Space::Generic);
        match &mut it.op {
            &mut Op::Control(op @ ControlOp::Check { space, .. }) => {
                return self.check(code, op, space, it.src[0]);
            }
            _ if !self.plan.relocates() => {}
            Op::Memory(MemoryOp::Load(access) | MemoryOp::Store(access))
                if may_be_shared(access.space) =>
            {
                access.consistency = match access.consistency {
                    Consistency::Atomic(ordering, scope) => {
                        Consistency::Atomic(ordering, widened(scope))
                    }
                    Consistency::Asynchronous => Consistency::Weak,
                    other => other,
                };
                self.relocate(code, &mut access.space, &mut access.offset, &mut it.src[0]);
            }
            Op::Memory(MemoryOp::Atomic(atomic)) if may_be_shared(atomic.space) => {
                atomic.scope = widened(atomic.scope);
                self.relocate(code, &mut atomic.space, &mut atomic.offset, &mut it.src[0]);
                if atomic.op == SUM {
                    return self.sum(code, *atomic, it.dst[0], &it.src);
                }
            }
            &mut Op::Matrix(MatrixOp::Load(tiles)) => return self.load_tiles(code, tiles, &it),
            &mut Op::Matrix(MatrixOp::Store(tiles)) => return self.store_tiles(code, tiles, &it),
            _ => {}
        }
        code.instructions.push(it);
    }

    fn relocate(
        &self,
        code: &mut Code,
        space: &mut Space,
        offset: &mut i64,
        address: &mut Operand,
    ) {
        if *space == Space::Shared {
            (*space, *offset) = (Space::Global, i64::from(*offset as i32));
            *address = self.generic(code, *address);
        }
    }

    fn sum(&self, code: &mut Code, atomic: Atomic, old: Reg, src: &[Operand]) {
        let fence = |code: &mut Code| {
            if atomic.ordering != Ordering::Relaxed {
                code.emit(MemoryOp::Fence(Ordering::AcquireRelease, atomic.scope), &[], &[]);
            }
        };
        let address = code.u64(Add, src[0], Operand::Imm(atomic.offset as u64));
        let is_shared =
            if atomic.space == Space::Generic { self.holds(code, address) } else { imm(1) };
        let is_shared = code.select(Width::B32, is_shared, [imm(1), imm(0)]);
        fence(code);
        code.call("spread_sum", &[old], &[address, src[1], is_shared]);
        fence(code);
    }

    /// The access to the lane's word of a tile, and its address. `rows` is the instruction's own.
    fn word_of(
        &self,
        code: &mut Code,
        tiles: Tiles,
        tile: u32,
        rows: Operand,
    ) -> (Access, Operand) {
        let lane = code.special(Special::LaneId);
        let (row, column) = (code.u32(Shr, lane, imm(2)), code.u32(And, lane, imm(3)));
        let giver = code.u32(Add, row, imm(8 * tile));
        let shuffle = WarpOp::Shuffle(ShuffleMode::Index);
        let start = code.value(shuffle, &[rows, giver, imm(WARP_SIZE - 1), imm(u32::MAX)]);
        let address = code.mad(column, imm(4), start);
        (
            Access::weak(Space::Global, tiles.offset.into(), Width::B32, 1),
            self.generic(code, address),
        )
    }

    fn load_tiles(&self, code: &mut Code, tiles: Tiles, it: &Instruction) {
        let load = |tile| {
            let (access, address) = self.word_of(code, tiles, tile, it.src[0]);
            let word = code.value(MemoryOp::Load(access), &[address]);
            if tiles.transposed { code.value(MatrixOp::Transpose, &[word]) } else { word }
        };
        let words = Vec::from_iter((0..tiles.count.into()).map(load));
        it.dst.iter().zip(words).for_each(|(&dst, word)| code.assign(dst, word));
    }

    fn store_tiles(&self, code: &mut Code, tiles: Tiles, it: &Instruction) {
        for (tile, &word) in (0..).zip(&it.src[1..]) {
            let word =
                if tiles.transposed { code.value(MatrixOp::Transpose, &[word]) } else { word };
            let (access, address) = self.word_of(code, tiles, tile, it.src[0]);
            code.emit(MemoryOp::Store(access), &[], &[address, word]);
        }
    }
}
