//! Clusters: their special registers, their barrier, and the shared memory of other blocks.

use super::Parser;
use super::memory::Address;
use super::operands::Fit;
use crate::error::{Result, ensure, invalid};
use crate::ir::IntegerOp::{Add, Div, MulLo, Rem};
use crate::ir::Operand::Imm;
use crate::ir::*;
use crate::syntax::Type;

/// The opaque answer of `try_cancel` is two of these.
const HALF: Type = Type::bits(Width::B64);
const ANSWER_BYTES: u64 = 16;

impl Parser<'_, '_> {
    pub(super) fn of_cluster(&mut self, op: ClusterOp, src: &[Operand]) -> Result<Operand> {
        self.code.compute(ControlOp::Cluster(op), src)
    }

    /// One axis of `%clusterid`, `%nclusterid`, `%cluster_ctaid` or `%cluster_nctaid`.
    pub(super) fn cluster_axis(&mut self, name: &str, axis: u8) -> Result<Operand> {
        let size = self.of_cluster(ClusterOp::Size(axis), &[])?;
        let (op, of) = match name {
            "%clusterid" => (Div, Special::BlockId(axis)),
            "%nclusterid" => (Div, Special::GridSize(axis)),
            "%cluster_ctaid" => (Rem, Special::BlockId(axis)),
            _ => return Ok(size),
        };
        let whole = self.code.compute(ControlOp::Special(of), &[])?;
        self.code.u32(op, whole, size)
    }

    /// `%cluster_ctarank` and `%cluster_nctarank`.
    pub(super) fn cluster_ranks(&mut self) -> Result<[Operand; 2]> {
        (0..3).try_fold([Imm(0), Imm(1)], |[rank, count], axis| {
            let id = self.cluster_axis("%cluster_ctaid", axis)?;
            let size = self.cluster_axis("%cluster_nctaid", axis)?;
            let step = self.code.u32(MulLo, id, count)?;
            Ok([self.code.u32(Add, rank, step)?, self.code.u32(MulLo, count, size)?])
        })
    }

    pub(super) fn cluster_barrier(&mut self) -> Result<()> {
        use ClusterOp::{Arrive, Wait};
        let op = self.modifiers.required(&[("arrive", Arrive), ("wait", Wait)])?;
        // The barrier always orders memory, which `.relaxed` allows too.
        let orderings = [("release", ()), ("relaxed", ()), ("acquire", ())];
        self.modifiers.choice(if op == Arrive { &orderings[..2] } else { &orderings[2..] });
        self.modifiers.flag("aligned");
        self.code.emit(ControlOp::Cluster(op), &[], &[])
    }

    /// `mapa`, or `getctarank`.
    pub(super) fn remote_address(&mut self, maps: bool) -> Result<()> {
        let is_generic = !self.modifiers.flag("shared::cluster");
        let ty = self.modifiers.ty_where(|ty| ty == Type::U64 || ty == Type::U32 && !is_generic)?;
        let (dst, address) = (self.dst(if maps { ty } else { Type::U32 })?, self.src(ty)?);
        let address = match is_generic {
            true => self.code.compute(MemoryOp::FromGeneric(Space::Shared), &[address])?,
            false => self.code.resize(address, ty.width, Width::B32)?,
        };
        if !maps {
            return self.code.emit(ControlOp::Cluster(ClusterOp::Owner), &[dst], &[address]);
        }
        let rank = self.src(Type::U32)?;
        let theirs = self.of_cluster(ClusterOp::Map, &[address, rank])?;
        let theirs = match is_generic {
            true => self.code.compute(MemoryOp::ToGeneric(Space::Shared), &[theirs])?,
            false => self.code.resize(theirs, Width::B32, ty.width)?,
        };
        self.code.copy(dst, theirs)
    }

    /// `st.async` and `red.async`: an `access` that is made at once, and then counted by an mbarrier.
    pub(super) fn counted_access(&mut self, access: fn(&mut Self) -> Result<()>) -> Result<()> {
        if !self.modifiers.flag("mbarrier::complete_tx::bytes") {
            return access(self);
        }
        let modifiers = self.modifiers.clone();
        let spelled = self.spelled_space();
        let bytes = self.modifiers.ty()?.width.bytes() * u32::from(self.modifiers.lanes());
        self.modifiers = modifiers;
        access(self)?;
        let barrier = self.address(spelled)?;
        self.complete_copy(&barrier, Imm(bytes.into()))
    }

    /// An attempt to take over a block that has not started may always fail, and here it does.
    pub(super) fn cluster_launch_control(&mut self) -> Result<()> {
        let tries = self.modifiers.required(&[("try_cancel", true), ("query_cancel", false)])?;
        self.modifiers.require("b128")?;
        if tries { self.try_cancel() } else { self.query_cancel() }
    }

    fn try_cancel(&mut self) -> Result<()> {
        self.modifiers.require("async")?;
        self.modifiers.require("mbarrier::complete_tx::bytes")?;
        let spelled = self.spelled_space();
        let addresses = [self.address(spelled)?, self.address(spelled)?];
        let reply = |parser: &mut Self, _, [answer, barrier]: &[Address; 2]| {
            let store = MemoryOp::Store(answer.access(HALF, 2, Consistency::Weak));
            parser.code.emit(store, &[], &[answer.base, Imm(0), Imm(0)])?;
            parser.complete_copy(barrier, Imm(ANSWER_BYTES))
        };
        match self.modifiers.flag("multicast::cluster::all") {
            true => self.for_each_block(Imm(u32::MAX.into()), addresses, reply),
            false => reply(self, Imm(1), &addresses),
        }
    }

    /// Nothing was cancelled, so the block's index is undefined.
    fn query_cancel(&mut self) -> Result<()> {
        let query = self.modifiers.pick(|name| match name {
            "is_canceled" => Some((Type::PRED, 1)),
            "get_first_ctaid" => Some((Type::B32, 4)),
            "get_first_ctaid::x" | "get_first_ctaid::y" | "get_first_ctaid::z" => {
                Some((Type::B32, 1))
            }
            _ => None,
        });
        let (ty, lanes) = query.ok_or_else(|| invalid!("it needs something to query"))?;
        self.modifiers.ty_where(|found| found == ty)?;
        ensure!(self.modifiers.lanes() == lanes, "its result has {lanes} elements");
        self.next_operand()?;
        let dst = self.vector_register(ty, lanes, Fit::Exact)?;
        self.next_operand()?;
        self.vector_value(HALF, 2, Fit::Exact)?;
        dst.into_iter().try_for_each(|dst| self.code.copy(dst, Imm(0)))
    }
}
