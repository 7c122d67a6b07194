//! Matrix operations. A kernel may have hundreds, so each kind is a function of its own.

use super::registers::Held;
use super::{Emitter, LANES, lanes};
use crate::ir::{MatrixOp, Op, Operand, Space, Tiles, fold};
use crate::llvm::{Type, Value};
use crate::lower;
use crate::passes::matrix::{self, Style};
use anywarp_contract::cpu;
use smallvec::SmallVec;

/// A register of an expansion.
#[derive(Clone, Copy)]
struct Known {
    vector: Value,
    /// Each lane's value, if that depends on the lane's number alone.
    pattern: Option<[u64; cpu::LANES]>,
}

impl Emitter<'_, '_> {
    pub(super) fn matrix(&self, op: MatrixOp, operands: &[Held]) -> Vec<Value> {
        let b = self.b;
        self.require_whole_warp();
        let mut arguments: Vec<Value> = operands.iter().map(|operand| operand.vector(b)).collect();
        let mut kind = op;
        if let MatrixOp::Load(Tiles { offset, .. }) = &mut kind {
            let offset = std::mem::take(offset).into();
            arguments.push(self.pointer(Space::Shared, b.i32(0), offset));
        }
        let widths = op.signature().dst;
        let count = widths.len() as u32;
        let name = format!("{kind:?}").replace(|c: char| !c.is_alphanumeric(), ".");
        let result = Type::of(widths[0]).with_lanes(LANES * count);
        let all = b.call_outlined(&name, result, &arguments, |params| {
            b.flag(b.current_function(), None, "noinline");
            let results = match op {
                MatrixOp::Load(tiles) => self.load_tiles(tiles, params[0], params[1]),
                _ => self.spelled_out(op, params),
            };
            Some(lanes::concatenate(b, &results))
        });
        (0..count).map(|index| b.permute(all, index * LANES..(index + 1) * LANES)).collect()
    }

    /// Lanes that parked apart have met, but resume apart if their scalars differ. That traps.
    pub(super) fn require_whole_warp(&self) {
        let b = self.b;
        if self.others().parked {
            let elsewhere = b.and(self.load_i32(self.variables.alive), b.not(self.mask.bits));
            self.trap_unless(b.eq(elsewhere, 0));
        }
    }

    /// A tile's register is its eight rows, one after the other.
    fn load_tiles(&self, tiles: Tiles, addresses: Value, base: Value) -> Vec<Value> {
        let (b, address) = (self.b, lanes::spill(self.b, addresses));
        let row = |lane| b.load(Type::I32.with_lanes(4), b.offset(base, address(b.i32(lane))), 1);
        let tile = |index: u32| {
            let rows: Vec<Value> = (8 * index..8 * index + 8).map(row).collect();
            let tile = lanes::concatenate(b, &rows);
            if tiles.transposed { self.spelled_out(MatrixOp::Transpose, &[tile])[0] } else { tile }
        };
        (0..tiles.count.into()).map(tile).collect()
    }

    /// The shared expansion on vectors, where each shuffle is a fixed permutation.
    fn spelled_out(&self, op: MatrixOp, params: &[Value]) -> Vec<Value> {
        let b = self.b;
        let (kernel, results) =
            matrix::spell_alone(Style { cheap_reads: true, flushes: false }, op);

        let mut known: Vec<Option<Known>> = vec![None; kernel.registers.len()];
        for (slot, &vector) in known.iter_mut().zip(params) {
            *slot = Some(Known { vector, pattern: None });
        }
        let constant = |width, pattern: [u64; cpu::LANES]| Known {
            vector: b.ints(Type::of(width), pattern),
            pattern: Some(pattern),
        };
        let read = |known: &[Option<Known>], operand, width| match operand {
            Operand::Reg(reg) => known[reg.index()].expect("a definition comes first"),
            Operand::Imm(bits) => constant(width, [bits; cpu::LANES]),
        };
        for instruction in kernel.instructions() {
            let (op, dst) = (instruction.op, instruction.dst[0]);
            let operands = instruction.src.iter().zip(op.signature().src);
            let src: Vec<Known> = operands.map(|(&it, width)| read(&known, it, width)).collect();
            let varying = |vector| Known { vector, pattern: None };
            known[dst.index()] = Some(match (op, folded(op, &src)) {
                (_, Some(pattern)) => constant(kernel.width(dst), pattern),
                (Op::Lanes(_), _) => {
                    let sources = src[1].pattern.expect("the lanes to read are fixed");
                    varying(b.permute(src[0].vector, sources.map(|lane| lane as u32)))
                }
                _ => {
                    let src: Vec<Value> = src.iter().map(|source| source.vector).collect();
                    varying(lower::arithmetic(b, &self.native, op, &src)[0])
                }
            });
        }
        let results = results.into_iter().zip(op.signature().dst);
        results.map(|(result, width)| read(&known, result, width).vector).collect()
    }
}

/// The result in each lane, if the operands' are known. Only the lane's number has no operands.
fn folded(op: Op, src: &[Known]) -> Option<[u64; cpu::LANES]> {
    let mut pattern = std::array::from_fn(|lane| lane as u64);
    for (lane, value) in pattern.iter_mut().enumerate().filter(|_| !src.is_empty()) {
        let src: Option<SmallVec<[u64; 4]>> =
            src.iter().map(|it| Some(it.pattern?[lane])).collect();
        *value = fold::evaluate(op, &src?)?;
    }
    Some(pattern)
}
