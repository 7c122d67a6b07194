//! Bulk copies that use a tensor map or reduce, as calls of `kernels/cluster/tensor_copy.cu`.

use super::Parser;
use super::memory::{Address, Spelled};
use super::operands::{Fit, Named, Sources};
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ir::Operand::Imm;
use crate::ir::*;
use crate::syntax::Type;
use crate::tensor_map::AXES;

const SHARED: Spelled = Spelled::Space(Space::Shared);
const GLOBAL: Spelled = Spelled::Space(Space::Global);

/// In the order of `kernels/cluster/reduce.h`.
const OPERATIONS: [&str; 8] = ["add", "min", "max", "inc", "dec", "and", "or", "xor"];
const ELEMENTS: [(&str, u64); 10] = [
    ("u32", 2),
    ("b32", 2),
    ("s32", 3),
    ("u64", 4),
    ("b64", 4),
    ("s64", 5),
    ("f16", 6),
    ("f32", 7),
    ("f64", 9),
    ("bf16", 10),
];

/// `[map, {coordinates}]`.
struct Tensor {
    map: Operand,
    /// That of the box, or of each of the rows that are gathered or scattered.
    corners: Vec<Sources>,
}

impl Parser<'_, '_> {
    /// Whether the modifiers that are next are a tensor copy's.
    pub(super) fn copies_tensor(&self) -> bool {
        let mut ahead = self.lexer;
        std::iter::from_fn(|| ahead.dotted()).any(|modifier| modifier == "tensor")
    }

    /// It is not skipped where its guard `wants` is false, so that those lanes can share the work.
    pub(super) fn tensor_copy(&mut self, wants: Operand) -> Result<()> {
        ["async", "bulk", "tensor"].into_iter().try_for_each(|it| self.modifiers.require(it))?;
        let lacking = |name: &str| name.starts_with("im2col") || name == "cta_group::2";
        if let Some(name) = self.modifiers.pick(|name| lacking(name).then(|| name.to_owned())) {
            return Err(unsupported!("a tensor copy with `.{name}` is not supported"));
        }
        self.modifiers.flag("cta_group::1");
        if self.modifiers.flag("prefetch") {
            ["L2", "global"].into_iter().try_for_each(|it| self.modifiers.require(it))?;
            self.tensor("tile::gather4")?;
            return self.skip_cache_hints();
        }
        let operation = self.modifiers.flag("reduce").then(|| self.reduction()).transpose()?;
        match [self.spelled_space(), self.spelled_space()] {
            [SHARED, GLOBAL] if operation.is_none() => {
                self.modifiers.require("mbarrier::complete_tx::bytes")?;
                let (to, tensor) = (self.address(SHARED)?, self.tensor("tile::gather4")?);
                let barrier = self.address(SHARED)?;
                self.for_each_receiver(wants, [to, barrier], |parser, wants, [to, barrier]| {
                    let bytes = parser.move_box("load", wants, &tensor, to, None)?;
                    let skip = parser.code.branch(wants, false);
                    parser.complete_copy(barrier, bytes)?;
                    parser.code.land(skip);
                    Ok(())
                })?;
            }
            [GLOBAL, SHARED] => {
                self.modifiers.require("bulk_group")?;
                let (tensor, from) = (self.tensor("tile::scatter4")?, self.address(SHARED)?);
                let action = if operation.is_some() { "reduce" } else { "store" };
                self.move_box(action, wants, &tensor, &from, operation)?;
            }
            _ => return Err(invalid!("it cannot copy between these state spaces")),
        }
        self.skip_cache_hints()
    }

    fn reduction(&mut self) -> Result<Operand> {
        let index = self.modifiers.pick(|name| OPERATIONS.iter().position(|&it| it == name));
        Ok(Imm(index.ok_or_else(|| invalid!("it needs an operation, such as `.add`"))? as u64))
    }

    /// `by_rows` is the mode in which the coordinates are a column and four rows.
    fn tensor(&mut self, by_rows: &str) -> Result<Tensor> {
        let rank =
            self.modifiers.required(&[("1d", 1), ("2d", 2), ("3d", 3), ("4d", 4), ("5d", 5)])?;
        let has_rows = self.modifiers.choice(&[("tile", false), (by_rows, true)]) == Some(true);
        ensure!(!has_rows || rank == 2, "`.{by_rows}` needs `.2d`");
        self.next_operand()?;
        self.lexer.expect(b'[')?;
        let start = self.lexer;
        let map = match self.lexer.identifier().map(|name| self.named(name)).transpose()? {
            Some(Named::Address(place, offset)) => {
                let (space, base) = self.locate(place)?;
                self.generic_address(&Address { space, base, offset })?
            }
            _ => {
                self.lexer = start;
                self.source_value(Type::U64, Fit::Exact)?
            }
        };
        self.lexer.expect(b',')?;
        let all = self.vector_value(Type::S32, if has_rows { 5 } else { rank }, Fit::Exact)?;
        self.lexer.expect(b']')?;
        let rows = all[1..].iter().map(|&row| Sources::from_slice(&[all[0], row]));
        Ok(Tensor { map, corners: if has_rows { rows.collect() } else { vec![all] } })
    }

    fn generic_address(&mut self, address: &Address) -> Result<Operand> {
        let own = self.displace(address.base, address.offset, address.space.address_width())?;
        match address.space {
            Space::Global | Space::Generic => Ok(own),
            space => self.code.compute(MemoryOp::ToGeneric(space), &[own]),
        }
    }

    /// Gives the bytes that were moved.
    fn move_box(
        &mut self,
        action: &str,
        wants: Operand,
        tensor: &Tensor,
        shared: &Address,
        operation: Option<Operand>,
    ) -> Result<Operand> {
        let routine = Op::Call(self.linker.built_in(&format!("__anywarp_tensor_{action}"))?);
        let shared = self.displace(shared.base, shared.offset, Width::B32)?;
        let room = self.of_cluster(ClusterOp::Room, &[shared])?;
        let wants = self.code.select(Width::B32, wants, Imm(1), Imm(0))?;
        (0..).zip(&tensor.corners).try_fold(Imm(0), |sum, (row, corner)| {
            let mut src = vec![wants, Imm(corner.len() as u64), tensor.map, shared, room, Imm(row)];
            src.extend((0..AXES).map(|axis| corner.get(axis).copied().unwrap_or(Imm(0))));
            src.extend(operation);
            let bytes = self.code.register(Width::B32);
            self.code.emit(routine, &[bytes], &src)?;
            self.code.u32(IntegerOp::Add, sum, bytes.into())
        })
    }

    /// `cp.reduce.async.bulk` without a tensor map.
    pub(super) fn bulk_reduce(&mut self) -> Result<()> {
        let (operation, element) = (self.reduction()?, self.modifiers.required(&ELEMENTS)?);
        self.modifiers.flag("noftz");
        let (space, source) = (self.spelled_space(), self.spelled_space());
        ensure!(
            source == SHARED && [SHARED, GLOBAL].contains(&space),
            "it cannot copy between these state spaces"
        );
        let signals = space == SHARED;
        self.modifiers.require(if signals {
            "mbarrier::complete_tx::bytes"
        } else {
            "bulk_group"
        })?;
        let (to, from, bytes) = (self.address(space)?, self.address(SHARED)?, self.bulk_size()?);
        let (to, from) =
            (self.generic_address(&to)?, self.displace(from.base, from.offset, Width::B32)?);
        let routine = Op::Call(self.linker.built_in("__anywarp_bulk_reduce")?);
        self.code.emit(routine, &[], &[to, from, bytes, Imm(element), operation])?;
        if signals {
            let barrier = self.address(SHARED)?;
            self.complete_copy(&barrier, bytes)?;
        }
        self.skip_cache_hints()
    }
}
