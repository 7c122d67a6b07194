//! `tex` and `tld4`.

use super::Parser;
use super::image::Geometry;
use super::operands::Fit;
use crate::error::{Result, ensure};
use crate::ir::Operand::Imm;
use crate::ir::*;
use crate::syntax::{Kind, Type};

const WHOLE_COORDINATES: u64 = 1 << 4;
const LEVEL: u64 = 1 << 5;
const GRADIENTS: u64 = 1 << 6;
const OFFSET: u64 = 1 << 7;
const COMPARE: u64 = 1 << 8;
const SAMPLER: u64 = 1 << 9;
/// The channel follows, in two bits.
const GATHER: u64 = 1 << 10;

impl Parser<'_, '_> {
    pub(super) fn tex(&mut self) -> Result<()> {
        let form = self.modifiers.choice(&[("base", 0), ("level", LEVEL), ("grad", GRADIENTS)]);
        let geometry = self.geometry()?;
        self.sample(form.unwrap_or(0), geometry)
    }

    pub(super) fn tld4(&mut self) -> Result<()> {
        let channel = self.modifiers.required(&[("r", 0), ("g", 1), ("b", 2), ("a", 3)])?;
        let geometry = self.geometry()?;
        ensure!(geometry.axes == 2 || geometry.cube, "it gathers only in two dimensions");
        self.sample(GATHER | channel << 11, geometry)
    }

    fn sample(&mut self, mut form: u64, geometry: Geometry) -> Result<()> {
        let gathers = form & GATHER != 0;
        let ty = self.modifiers.ty_where(|ty| match ty.format() {
            Some(FloatType::F16) => !gathers,
            _ => [Type::U32, Type::S32, Type::F32].contains(&ty),
        })?;
        let lanes = if matches!(ty.kind, Kind::FloatPair(_)) { 2 } else { 4 };
        ensure!(self.modifiers.lanes() == lanes, "it needs `.v{lanes}`");
        let may_be_whole = !gathers && !geometry.cube;
        let coordinate =
            self.modifiers.ty_where(|ty| ty == Type::F32 || ty == Type::S32 && may_be_whole)?;
        form |= geometry.form() | if coordinate == Type::S32 { WHOLE_COORDINATES } else { 0 };

        self.next_operand()?;
        let dst = self.vector_register(ty, lanes, Fit::Exact)?;
        let resident = self.second_dst()?;
        self.next_operand()?;
        self.lexer.expect(b'[')?;
        let (handle, mut sampler) = (self.handle()?, Imm(0));
        self.lexer.expect(b',')?;
        let mut ahead = self.lexer;
        if ahead.identifier().is_some() && ahead.peek() == b',' {
            (form, sampler) = (form | SAMPLER, self.handle()?);
            self.lexer.expect(b',')?;
        }
        let place = self.coordinates(geometry)?;
        let level = if form & LEVEL != 0 { self.src(coordinate)? } else { Imm(0) };
        let mut vectors = [[Imm(0); 3]; 3];
        let [along_x, along_y, offset] = &mut vectors;
        if form & GRADIENTS != 0 {
            (*along_x, *along_y) = (self.per_axis(geometry)?, self.per_axis(geometry)?);
        }
        if self.has_vector_operand() {
            ensure!(!geometry.cube, "a cube map takes no offset");
            (form, *offset) = (form | OFFSET, self.per_axis(geometry)?);
        }
        let mut reference = Imm(0);
        if self.has_operand() {
            ensure!(geometry.axes < 3 || geometry.cube, "a 3D texture has no depth to compare");
            ensure!(coordinate == Type::F32, "a comparison needs `.f32` coordinates");
            (form, reference) = (form | COMPARE, self.src(Type::F32)?);
        }

        let (name, arguments) = if form & !SAMPLER == WHOLE_COORDINATES | 1 {
            ("__anywarp_fetch", vec![handle, place[1]])
        } else {
            let rest = [&place[..], &[level, reference], vectors.as_flattened()].concat();
            ("__anywarp_sample", [&[handle, sampler], &rest[..]].concat())
        };
        let pairs = self.call_image_function(name, &[Width::B64; 2], form, &arguments)?;
        self.deliver_texel(ty, &dst, &pairs)?;
        // No array is sparse.
        resident.map_or(Ok(()), |resident| self.code.copy(resident, Imm(1)))
    }

    fn has_vector_operand(&mut self) -> bool {
        let start = self.lexer;
        let found = self.lexer.eat(b',') && self.vector_length().is_some();
        self.lexer = start;
        found
    }

    fn per_axis(&mut self, geometry: Geometry) -> Result<[Operand; 3]> {
        self.next_operand()?;
        self.padded_vector(geometry.axes).map(|values| [values[0], values[1], values[2]])
    }

    fn deliver_texel(&mut self, ty: Type, dst: &[Reg], pairs: &[Operand]) -> Result<()> {
        let narrow = ConvertOp::FloatToFloat {
            from: FloatType::F32,
            to: FloatType::F16,
            rounding: Rounding::NearestEven,
            ftz: false,
            clamp: Clamp::None,
            finite: false,
        };
        for (&pair, dst) in pairs.iter().zip(dst.chunks(dst.len() / 2)) {
            let mut values = self.code.halves(pair, Width::B32)?;
            if ty.format() == Some(FloatType::F16) {
                for value in &mut values {
                    *value = self.code.compute(narrow, &[*value])?;
                }
            }
            match dst {
                [_] => self.code.emit(ConvertOp::Pack { part: Width::B16, count: 2 }, dst, &values),
                _ => dst.iter().zip(values).try_for_each(|(&dst, it)| self.code.copy(dst, it)),
            }?;
        }
        Ok(())
    }
}
