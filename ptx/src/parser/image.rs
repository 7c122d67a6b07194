//! What texture and surface instructions share, and their queries.
//!
//! Each instruction becomes a call of a function in `kernels/texture/`. Its first argument is the
//! sampler's mode, 0 until a launch builds it in. The second is the instruction's form, whose bits
//! `kernels/texture/form.h` lists, and the third is the handle.

use super::Parser;
use super::operands::{Fit, Named, Sources};
use crate::error::{Result, ensure, unsupported};
use crate::ir::Operand::Imm;
use crate::ir::*;
use crate::module::link::Place;
use crate::syntax::Type;

#[derive(Clone, Copy)]
pub struct Geometry {
    /// How many coordinates follow the layer.
    pub axes: u8,
    pub layered: bool,
    pub cube: bool,
}

impl Geometry {
    pub fn form(self) -> u64 {
        let dimensions = if self.cube { 2 } else { self.axes };
        u64::from(dimensions) | u64::from(self.layered) << 2 | u64::from(self.cube) << 3
    }
}

/// In the order of `Query` in `kernels/texture/query.h`. The last is `istypep`'s.
const QUERIES: [&str; 16] = [
    "width",
    "height",
    "depth",
    "channel_data_type",
    "channel_order",
    "array_size",
    "memory_layout",
    "normalized_coords",
    "num_mipmap_levels",
    "num_samples",
    "force_unnormalized_coords",
    "filter_mode",
    "addr_mode_0",
    "addr_mode_1",
    "addr_mode_2",
    "",
];
const OF_SURFACE: u64 = 1 << 4;
const OF_SAMPLER: u64 = 1 << 5;

impl Parser<'_, '_> {
    pub(super) fn geometry(&mut self) -> Result<Geometry> {
        if self.modifiers.flag("2dms") || self.modifiers.flag("a2dms") {
            return Err(unsupported!("multi-sample textures are not supported"));
        }
        let (axes, layered, cube) = self.modifiers.required(&[
            ("1d", (1, false, false)),
            ("2d", (2, false, false)),
            ("3d", (3, false, false)),
            ("a1d", (1, true, false)),
            ("a2d", (2, true, false)),
            ("cube", (3, false, true)),
            ("acube", (3, true, true)),
        ])?;
        Ok(Geometry { axes, layered, cube })
    }

    /// An object in a register, or a reference among the module's variables or the parameters.
    pub(super) fn handle(&mut self) -> Result<Operand> {
        let start = self.lexer;
        if let Some(name) = self.lexer.identifier()
            && let Named::Address(place @ (Place::Fixed(..) | Place::CallParam(_)), offset) =
                self.named(name)?
        {
            let (space, address) = self.locate(place)?;
            let access = Access::weak(space, offset, Width::B64, 1);
            return self.code.compute(MemoryOp::Load(access), &[address]);
        }
        self.lexer = start;
        self.source_value(Type::U64, Fit::Exact)
    }

    /// Reads a vector of at least `needed` values of 32 bits, and gives 4, the rest of them 0.
    pub(super) fn padded_vector(&mut self, needed: u8) -> Result<Sources> {
        let length = self.vector_length().unwrap_or(1);
        ensure!((needed..=4).contains(&length), "expected a vector of {needed}");
        let mut values = self.vector_value(Type::B32, length, Fit::Exact)?;
        values.truncate(needed.into());
        values.resize(4, Imm(0));
        Ok(values)
    }

    /// Reads up to the `]`, and gives the layer and three coordinates.
    pub(super) fn coordinates(&mut self, geometry: Geometry) -> Result<Sources> {
        let mut values = self.padded_vector(geometry.axes + u8::from(geometry.layered))?;
        if !geometry.layered {
            values.rotate_right(1);
        }
        self.lexer.expect(b']').map(|()| values)
    }

    pub(super) fn call_image_function(
        &mut self,
        name: &str,
        results: &[Width],
        form: u64,
        arguments: &[Operand],
    ) -> Result<Vec<Operand>> {
        let function = self.linker.built_in(name)?;
        let dst: Vec<Reg> = results.iter().map(|&width| self.code.register(width)).collect();
        self.code.emit(Op::Call(function), &dst, &[&[Imm(0), Imm(form)], arguments].concat())?;
        Ok(dst.into_iter().map(Operand::Reg).collect())
    }

    fn ask(&mut self, form: u64, handle: Operand, level: Operand) -> Result<Operand> {
        Ok(self.call_image_function("__anywarp_query", &[Width::B32], form, &[handle, level])?[0])
    }

    pub(super) fn is_signed_surface(&mut self, handle: Operand) -> Result<Operand> {
        const CHANNEL_DATA_TYPE: u64 = 3;
        const SIGNED_INT32: u64 = 0x10d9;
        let ty = self.ask(CHANNEL_DATA_TYPE | OF_SURFACE, handle, Imm(0))?;
        self.code.u32(IntegerOp::Compare(Relation::Eq), ty, Imm(SIGNED_INT32))
    }

    /// `txq` and `suq`.
    pub(super) fn image_query(&mut self, of_surface: bool) -> Result<()> {
        let at_level = !of_surface && self.modifiers.flag("level");
        let exists = |&(query, _): &(u64, &str)| match query {
            3.. if at_level => false,
            6 => of_surface,
            7.. => !of_surface && query < 15,
            _ => true,
        };
        let queries: Vec<_> = (0..).zip(QUERIES).filter(exists).map(|(n, it)| (it, n)).collect();
        let query = self.modifiers.required(&queries)?;
        self.modifiers.require("b32")?;
        let dst = self.dst(Type::B32)?;
        self.next_operand()?;
        self.lexer.expect(b'[')?;
        let handle = self.handle()?;
        self.lexer.expect(b']')?;
        let level = if at_level { self.src(Type::S32)? } else { Imm(0) };
        let answer = self.ask(query | if of_surface { OF_SURFACE } else { 0 }, handle, level)?;
        self.code.copy(dst, answer)
    }

    pub(super) fn istypep(&mut self) -> Result<()> {
        let kinds = [("texref", 0), ("surfref", OF_SURFACE), ("samplerref", OF_SAMPLER)];
        let form = self.modifiers.required(&kinds)? | (QUERIES.len() as u64 - 1);
        let dst = self.dst(Type::PRED)?;
        self.next_operand()?;
        let handle = self.handle()?;
        let answer = self.ask(form, handle, Imm(0))?;
        self.code.emit((IntegerOp::Compare(Relation::Ne), IntType::U32), &[dst], &[answer, Imm(0)])
    }
}
