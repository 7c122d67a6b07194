//! What the matrix instructions share, and `ldmatrix`, `stmatrix` and `movmatrix`.

use super::Parser;
use super::builder::Builder;
use super::memory::Spelled;
use super::operands::{Destinations, Fit, Sources};
use crate::error::{Result, ensure, invalid};
use crate::ir::*;
use crate::syntax::Type;

pub(super) const TYPES: [(&str, MatrixType); 13] = {
    use MatrixType::*;
    [
        ("b1", B1),
        ("s4", S4),
        ("u4", U4),
        ("s8", S8),
        ("u8", U8),
        ("s32", S32),
        ("e4m3", E4M3),
        ("e5m2", E5M2),
        ("f16", F16),
        ("bf16", BF16),
        ("tf32", TF32),
        ("f32", F32),
        ("f64", F64),
    ]
};

/// `m16n8k32` as its three numbers.
fn shape(name: &str) -> Option<(u8, u8, u16)> {
    let (m, rest) = name.strip_prefix('m')?.split_once('n')?;
    let (n, k) = rest.split_once('k')?;
    Some((m.parse().ok()?, n.parse().ok()?, k.parse().ok()?))
}

fn register_type(ty: MatrixType) -> Type {
    match ty {
        MatrixType::F32 => Type::F32,
        MatrixType::F64 => Type::float(FloatType::F64),
        _ => Type::B32,
    }
}

impl Parser<'_, '_> {
    /// Takes the modifiers that every instruction of the family has.
    pub(super) fn whole_warp(&mut self) -> Result<()> {
        // It went without saying before PTX 6.3.
        self.modifiers.flag("aligned");
        self.modifiers.require("sync")
    }

    pub(super) fn product_shape(&mut self) -> Result<(u8, u8, u16)> {
        self.modifiers.pick(shape).ok_or_else(|| invalid!("it needs a shape"))
    }

    pub(super) fn by_row(&mut self) -> Result<bool> {
        self.modifiers.required(&[("row", true), ("col", false)])
    }

    /// All of the instruction's types, in order.
    pub(super) fn matrix_types(&mut self) -> Vec<MatrixType> {
        std::iter::from_fn(|| self.modifiers.choice(&TYPES)).collect()
    }

    pub(super) fn product_mode(&mut self, a: MatrixType) -> Result<ProductMode> {
        Ok(match a {
            MatrixType::B1 => {
                self.modifiers.require("popc")?;
                self.modifiers.required(&[("and", ProductMode::And), ("xor", ProductMode::Xor)])?
            }
            MatrixType::F64 => {
                ProductMode::Fused(self.modifiers.rounding().unwrap_or(Rounding::NearestEven))
            }
            _ if self.modifiers.flag("satfinite") => ProductMode::Saturate,
            _ => ProductMode::Plain,
        })
    }

    pub(super) fn fragment_dst(&mut self, ty: MatrixType, count: usize) -> Result<Destinations> {
        self.next_operand()?;
        self.vector_register(register_type(ty), count as u8, Fit::Exact)
    }

    pub(super) fn fragment(&mut self, ty: MatrixType, count: usize) -> Result<Sources> {
        self.next_operand()?;
        self.vector_value(register_type(ty), count as u8, Fit::Exact)
    }

    /// Reads the operands, where A and B are written with at least `padded` registers each.
    pub(super) fn product_operands(
        &mut self,
        product: Product,
        padded: usize,
    ) -> Result<(Destinations, Sources)> {
        let tile = MatrixOp::Multiply(Product { m: 8, n: 8, ..product });
        let is_shaped = matches!(product.m, 8 | 16 | 32) && matches!(product.n, 8 | 16 | 32);
        ensure!(
            is_shaped && crate::verify::exists(tile.into()),
            "this shape and these types do not go together"
        );
        let [a, b, c, d] = product.registers();
        let dst = self.fragment_dst(product.d, d)?;
        let mut src = Sources::new();
        for (ty, count) in [(product.a, a), (product.b, b)] {
            src.extend_from_slice(&self.fragment(ty, count.max(padded))?[..count]);
        }
        src.extend(self.fragment(product.c, c)?);
        Ok((dst, src))
    }

    /// The modifiers of an instruction that moves tiles. Returns whether it has `.trans`.
    fn tile_modifiers(&mut self) -> Result<bool> {
        self.whole_warp()?;
        self.modifiers.require("m8n8")?;
        self.modifiers.require("b16")?;
        Ok(self.modifiers.flag("trans"))
    }

    fn tiles(&mut self) -> Result<Tiles> {
        let transposed = self.tile_modifiers()?;
        Ok(Tiles { count: self.tile_count()?, transposed, offset: 0 })
    }

    pub(super) fn tile_count(&mut self) -> Result<u8> {
        self.modifiers.required(&[("x1", 1), ("x2", 2), ("x4", 4)])
    }

    /// The shared address of a row, and a small offset. A generic address must lie there too.
    pub(super) fn row_address(&mut self) -> Result<(Operand, i16)> {
        let spelled = self.spelled_space();
        ensure!(spelled != Spelled::AnyParam, "the matrices must be in shared memory");
        let address = self.address(spelled)?;
        let base = match address.space {
            Space::Shared => address.base,
            Space::Generic => {
                self.code.compute(MemoryOp::FromGeneric(Space::Shared), &[address.base])?
            }
            _ => return Err(invalid!("the matrices must be in shared memory")),
        };
        match i16::try_from(address.offset) {
            Ok(offset) => Ok((base, offset)),
            Err(_) => Ok((self.displace(base, address.offset, Width::B32)?, 0)),
        }
    }

    pub(super) fn ldmatrix(&mut self) -> Result<()> {
        if let Some(is_square) = self.modifiers.choice(&[("m8n16", false), ("m16n16", true)]) {
            return self.load_byte_tiles(is_square);
        }
        let tiles = self.tiles()?;
        let dst = self.fragment_dst(MatrixType::F16, tiles.count.into())?;
        let (address, offset) = self.row_address()?;
        self.code.emit(MatrixOp::Load(Tiles { offset, ..tiles }), &dst, &[address])
    }

    pub(super) fn stmatrix(&mut self) -> Result<()> {
        if self.modifiers.flag("m16n8") {
            return self.store_byte_tiles();
        }
        let tiles = self.tiles()?;
        let (address, offset) = self.row_address()?;
        let mut src = self.fragment(MatrixType::F16, tiles.count.into())?;
        src.insert(0, address);
        self.code.emit(MatrixOp::Store(Tiles { offset, ..tiles }), &[], &src)
    }

    pub(super) fn movmatrix(&mut self) -> Result<()> {
        ensure!(self.tile_modifiers()?, "it needs `.trans`");
        self.simple(MatrixOp::Transpose, Type::B32, &[Type::B32])
    }
}

impl Builder {
    /// The lane's group of four, which holds a row or a column, and its place in that.
    pub(super) fn group_and_member(&mut self) -> Result<(Operand, Operand)> {
        let lane = self.compute(ControlOp::Special(Special::LaneId), &[])?;
        Ok((self.field(lane, 2, 3)?, self.field(lane, 0, 2)?))
    }

    pub(super) fn read_member(
        &mut self,
        word: Operand,
        group: Operand,
        member: Operand,
    ) -> Result<Operand> {
        let first = self.u32(IntegerOp::Shl, group, Operand::Imm(2))?;
        let lane = self.u32(IntegerOp::Add, first, member)?;
        self.read_lane(word, lane)
    }

    /// All lanes of the warp take part.
    pub(super) fn read_lane(&mut self, word: Operand, lane: Operand) -> Result<Operand> {
        if word.imm().is_some() {
            return Ok(word);
        }
        let dst = [self.register(Width::B32), self.register(Width::Pred)];
        let src = [word, lane, Operand::Imm(31), Operand::Imm(u32::MAX.into())];
        self.emit(WarpOp::Shuffle(ShuffleMode::Index), &dst, &src).map(|()| dst[0].into())
    }
}
