//! `ldmatrix` and `stmatrix` on elements of 8 bits and fewer, as each lane's own loads and stores.
//!
//! A row is 16 bytes. Smaller elements are packed at its start, and each gets the low bits of a byte
//! in a register. Where the ISA has only a picture, the layouts are those of CUTLASS's `Copy_Traits`.

use super::Parser;
use super::builder::Builder;
use crate::error::{Result, ensure};
use crate::ir::IntegerOp::*;
use crate::ir::Operand::{self, Imm};
use crate::ir::{Access, MatrixType, MemoryOp, Space, WarpOp, Width};

const WHOLE_WARP: Operand = Imm(u32::MAX as u64);

impl Parser<'_, '_> {
    /// `.m8n16`, or `.m16n16.trans` if it `is_square`.
    pub(super) fn load_byte_tiles(&mut self, is_square: bool) -> Result<()> {
        self.whole_warp()?;
        let bits = if self.modifiers.flag("b8x16") {
            self.modifiers.required(&[("b6x16_p32", 6), ("b4x16_p64", 4)])?
        } else {
            self.modifiers.require(if is_square { "b8" } else { "b8x16" }).map(|()| 8)?
        };
        let count = u64::from(self.tile_count()?) << u8::from(is_square);
        ensure!(count <= 4, "it loads at most two such matrices");
        if is_square {
            self.modifiers.require("trans")?;
        }
        let dst = self.fragment_dst(MatrixType::U8, count as usize)?;
        let (rows, offset) = self.row_address()?;
        let code = &mut self.code;
        let (group, member) = code.group_and_member()?;
        let quad = code.u32(Shl, member, Imm(2))?;
        code.emit(WarpOp::Sync, &[], &[WHOLE_WARP])?;
        let mut words = vec![Imm(0); dst.len()];
        for (index, byte) in (0..count).flat_map(|index| (0..4).map(move |byte| (index, byte))) {
            let (row, column) = if is_square {
                let row = code.u32(Add, quad, Imm(index / 2 * 16 + byte))?;
                (row, code.u32(Add, group, Imm(index % 2 * 8))?)
            } else {
                (code.u32(Add, group, Imm(8 * index))?, code.u32(Add, quad, Imm(byte))?)
            };
            let start = code.read_lane(rows, row)?;
            let element = code.load_element(start, offset.into(), column, bits)?;
            let placed = code.u32(Shl, element, Imm(8 * byte))?;
            words[index as usize] = code.u32(Or, words[index as usize], placed)?;
        }
        dst.into_iter().zip(words).try_for_each(|(dst, word)| code.copy(dst, word))
    }

    /// `.m16n8.trans`. A lane has two rows of two columns, as it does of an accumulator.
    pub(super) fn store_byte_tiles(&mut self) -> Result<()> {
        self.whole_warp()?;
        self.modifiers.require("trans")?;
        self.modifiers.require("b8")?;
        let count = self.tile_count()?;
        let (rows, offset) = self.row_address()?;
        let words = self.fragment(MatrixType::U8, count.into())?;
        let code = &mut self.code;
        let (group, member) = code.group_and_member()?;
        let pair = code.u32(Shl, member, Imm(1))?;
        for (tile, word) in (0..).zip(words) {
            for byte in 0..4 {
                let row = code.u32(Add, pair, Imm(8 * tile + byte % 2))?;
                let start = code.read_lane(rows, row)?;
                let address = code.u32(Add, start, group)?;
                let value = code.field(word, 8 * byte, 8)?;
                let value = code.resize(value, Width::B32, Width::B8)?;
                let offset = i64::from(offset) + byte as i64 / 2 * 8;
                let store = MemoryOp::Store(Access::weak(Space::Shared, offset, Width::B8, 1));
                code.emit(store, &[], &[address, value])?;
            }
        }
        code.emit(WarpOp::Sync, &[], &[WHOLE_WARP])
    }
}

impl Builder {
    /// Six bits may lie in two bytes. The row's padding follows the last.
    fn load_element(
        &mut self,
        row: Operand,
        offset: i64,
        column: Operand,
        bits: u64,
    ) -> Result<Operand> {
        let first = self.u32(MulLo, column, Imm(bits))?;
        let (skipped, within) = (self.u32(Shr, first, Imm(3))?, self.u32(And, first, Imm(7))?);
        let (address, mut bytes) = (self.u32(Add, row, skipped)?, Imm(0));
        for index in 0..=u8::from(bits == 6) {
            let access = Access::weak(Space::Shared, offset + i64::from(index), Width::B8, 1);
            let byte = self.compute(MemoryOp::Load(access), &[address])?;
            let byte = self.resize(byte, Width::B8, Width::B32)?;
            let placed = self.u32(Shl, byte, Imm(8 * u64::from(index)))?;
            bytes = self.u32(Or, bytes, placed)?;
        }
        let element = self.u32(Shr, bytes, within)?;
        self.field(element, 0, bits)
    }
}
