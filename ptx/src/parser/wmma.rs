//! `wmma`. PTX leaves the layout of its fragments open, but programs look into them, so it is the
//! H100's: tiles as for `mma`, in groups of 16 lines. Each lane loads and stores its own elements.
//!
//! `m32n8k16` is two `mma.m16n8k16`. `m8n32k16` is the same for the transposed product, so A and B
//! trade places.

use super::Parser;
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ir::IntegerOp::{Add, And, MulLo, Shr};
use crate::ir::Operand::Imm;
use crate::ir::*;
use crate::syntax::Type;

/// A and B of f16 always take this many registers, by repeating themselves.
const F16_REGISTERS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    A,
    B,
    Accumulator,
}

/// A matrix in memory, and the part of it that a lane holds.
struct Fragment {
    role: Role,
    ty: MatrixType,
    /// The number of lines (rows, or the columns of B), and their length.
    lines: u32,
    length: u32,
    /// Whether the elements of a line are neighbours in memory.
    contiguous: bool,
}

impl Fragment {
    /// How many elements of a tile a lane holds.
    fn run(&self) -> u32 {
        if self.role == Role::Accumulator { 2 } else { self.ty.per_register() }
    }

    /// The line and the place in it of each element of lane 0.
    fn elements(&self) -> Vec<(u32, u32)> {
        let (run, down, along) = (self.run(), self.lines / 8, self.length / (4 * self.run()));
        let tile = |index| match self.role {
            Role::B => (index / along, index % along),
            _ if down == 1 => (0, index),
            _ => (index / (2 * along) * 2 + index % 2, index / 2 % along),
        };
        let elements = |(line, place)| (0..run).map(move |n| (8 * line, 4 * run * place + n));
        (0..down * along).map(tile).flat_map(elements).collect()
    }

    fn registers(&self) -> usize {
        (self.lines * self.length / WARP_SIZE / self.ty.per_register()) as usize
    }

    /// How many accesses a register takes, and their width.
    fn pieces(&self) -> (u8, Width) {
        match Width::from_bits(self.ty.bits()) {
            Some(width) if !self.contiguous => (self.ty.per_register() as u8, width),
            _ => (1, self.ty.register()),
        }
    }
}

/// Whether `wmma` has this shape for a matrix of this type, in any role.
fn has_shape(shape: (u8, u8, u16), ty: MatrixType) -> bool {
    use MatrixType::*;
    match shape {
        (16, 16, 16) | (32, 8, 16) | (8, 32, 16) => matches!(ty, F16 | BF16 | F32 | S8 | U8 | S32),
        (16, 16, 8) => matches!(ty, TF32 | F32),
        (8, 8, 4) => ty == F64,
        (8, 8, 32) => matches!(ty, S4 | U4 | S32),
        (8, 8, 128) => matches!(ty, B1 | S32),
        _ => false,
    }
}

fn half_of<T>(all: &[T], index: usize) -> &[T] {
    &all[index * all.len() / 2..][..all.len() / 2]
}

impl Parser<'_, '_> {
    pub(super) fn wmma(&mut self) -> Result<()> {
        self.whole_warp()?;
        if self.modifiers.flag("load") {
            let roles = [("a", Role::A), ("b", Role::B), ("c", Role::Accumulator)];
            let role = self.modifiers.required(&roles)?;
            self.wmma_load(role)
        } else if self.modifiers.flag("store") {
            self.modifiers.require("d")?;
            self.wmma_store()
        } else {
            self.modifiers.require("mma")?;
            self.wmma_multiply()
        }
    }

    fn wmma_multiply(&mut self) -> Result<()> {
        let (m, n, k) = self.product_shape()?;
        // The loads have dealt with the layouts.
        self.by_row().and(self.by_row())?;
        let [d, a, b, c] = match self.matrix_types()[..] {
            [d, c] => [d, MatrixType::F16, MatrixType::F16, c],
            [d, a, b, c] => [d, a, b, c],
            _ => return Err(invalid!("it needs two types or four")),
        };
        ensure!(has_shape((m, n, k), a), "`wmma` does not have this shape for this type");
        let (mode, is_f16) = (self.product_mode(a)?, a == MatrixType::F16);
        if is_f16 && mode == ProductMode::Saturate {
            return Err(unsupported!("`wmma` with `.satfinite` on floats is not supported"));
        }
        let whole = Product { m, n, k, a, b, c, d, mode };
        let (dst, src) = self.product_operands(whole, if is_f16 { F16_REGISTERS } else { 0 })?;
        let [first, second, sums] = whole.fragments(&src);
        let (tall, narrow, half) = match (m, n) {
            (32, 8) => (first, second, Product { m: 16, ..whole }),
            (8, 32) => (second, first, Product { m: 16, n: 8, a: b, b: a, ..whole }),
            _ => return self.code.emit(MatrixOp::Multiply(whole), &dst, &src),
        };
        let results: Vec<Reg> = dst.iter().map(|_| self.code.register(d.register())).collect();
        for index in 0..2 {
            let src = [half_of(tall, index), narrow, half_of(sums, index)].concat();
            self.code.emit(MatrixOp::Multiply(half), half_of(&results, index), &src)?;
        }
        dst.into_iter().zip(results).try_for_each(|(dst, it)| self.code.copy(dst, it.into()))
    }

    fn wmma_fragment(&mut self, role: Role) -> Result<Fragment> {
        use MatrixType::{F16, F32, F64, S32};
        let (shape, contiguous) = (self.product_shape()?, self.by_row()? != (role == Role::B));
        let [ty] = self.matrix_types()[..] else { return Err(invalid!("it needs one type")) };
        let accumulates = matches!(ty, F32 | S32);
        let fits = matches!(ty, F16 | F64) || accumulates == (role == Role::Accumulator);
        ensure!(fits && has_shape(shape, ty), "`wmma` does not have this shape for this type");
        ensure!(contiguous || ty.bits() >= 8, "this type needs A by row and B by column");
        let (m, n, k) = (shape.0.into(), shape.1.into(), shape.2.into());
        let (lines, length) = match role {
            Role::A => (m, k),
            Role::B => (n, k),
            Role::Accumulator => (m, n),
        };
        Ok(match role {
            Role::B if n == 32 => Fragment { role: Role::A, ty, lines, length, contiguous },
            Role::Accumulator if n == 32 => {
                Fragment { role, ty, lines: n, length: m, contiguous: !contiguous }
            }
            _ => Fragment { role, ty, lines, length, contiguous },
        })
    }

    /// Reads the optional stride, and returns each of the lane's accesses with its address.
    fn accesses(
        &mut self,
        fragment: &Fragment,
        space: Space,
        base: Operand,
        offset: i64,
    ) -> Result<Vec<(Access, Operand)>> {
        let &Fragment { ty, lines, length, contiguous, .. } = fragment;
        let packed = Imm(if contiguous { length } else { lines }.into());
        let stride = if self.has_operand() { self.src(Type::U32)? } else { packed };
        let lane = self.code.compute(ControlOp::Special(Special::LaneId), &[])?;
        let [lane, stride] =
            [lane, stride].map(|it| self.code.resize(it, Width::B32, space.address_width()));
        let (lane, int) = (lane?, IntType::unsigned(space.address_width()));
        let mut compute = |op, a, b| self.code.compute((op, int), &[a, b]);

        let (line, quarter) = (compute(Shr, lane, Imm(2))?, compute(And, lane, Imm(3))?);
        let place = compute(MulLo, quarter, Imm(fragment.run().into()))?;
        let (major, minor) = if contiguous { (line, place) } else { (place, line) };
        let mut bytes = |elements| match ty.bits() {
            bits @ ..8 => compute(Shr, elements, Imm((8 / bits).ilog2().into())),
            bits => compute(MulLo, elements, Imm((bits / 8).into())),
        };
        let (pitch, within) = (bytes(stride?)?, bytes(minor)?);
        let (down, start) = (compute(MulLo, major, pitch)?, compute(Add, base, within)?);
        let start = compute(Add, start, down)?;

        let (pieces, width) = fragment.pieces();
        let step = ty.per_register() as usize / usize::from(pieces);
        let access = |(line, place): (u32, u32)| {
            let (major, minor) = if contiguous { (line, place) } else { (place, line) };
            let down = compute(MulLo, pitch, Imm(major.into()))?;
            let offset = offset.wrapping_add((minor * ty.bits() / 8).into());
            let access = Access::weak(space, offset, width, 1);
            Ok((access, compute(Add, start, down)?))
        };
        fragment.elements().into_iter().step_by(step).map(access).collect()
    }

    fn wait_for_warp(&mut self) -> Result<()> {
        self.code.emit(WarpOp::Sync, &[], &[Imm(u32::MAX.into())])
    }

    fn wmma_load(&mut self, role: Role) -> Result<()> {
        let (fragment, spelled) = (self.wmma_fragment(role)?, self.spelled_space());
        let repeats = fragment.ty == MatrixType::F16 && role != Role::Accumulator;
        let count = if repeats { F16_REGISTERS } else { fragment.registers() };
        let (dst, address) = (self.fragment_dst(fragment.ty, count)?, self.address(spelled)?);
        let accesses = self.accesses(&fragment, address.space, address.base, address.offset)?;
        self.wait_for_warp()?;
        let ((count, part), mut values) = (fragment.pieces(), Vec::new());
        for register in accesses.chunks(count.into()) {
            let load = |&(access, address)| self.code.compute(MemoryOp::Load(access), &[address]);
            let pieces: Vec<Operand> = register.iter().map(load).collect::<Result<_>>()?;
            values.push(match pieces[..] {
                [whole] => whole,
                _ => self.code.compute(ConvertOp::Pack { part, count }, &pieces)?,
            });
        }
        let mut copies = dst.into_iter().zip(values.into_iter().cycle());
        copies.try_for_each(|(dst, value)| self.code.copy(dst, value))
    }

    fn wmma_store(&mut self) -> Result<()> {
        let (fragment, spelled) = (self.wmma_fragment(Role::Accumulator)?, self.spelled_space());
        let address = self.address(spelled)?;
        let mut values = self.fragment(fragment.ty, fragment.registers())?;
        if let (2, part) = fragment.pieces() {
            for whole in std::mem::take(&mut values) {
                values.extend(self.code.halves(whole, part)?);
            }
        }
        let accesses = self.accesses(&fragment, address.space, address.base, address.offset)?;
        self.wait_for_warp()?;
        for ((access, address), value) in accesses.into_iter().zip(values) {
            self.code.emit(MemoryOp::Store(access), &[], &[address, value])?;
        }
        // Programs go on to read other lanes' elements with no barrier of their own.
        self.wait_for_warp()
    }
}
