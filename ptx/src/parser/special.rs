//! Special registers.

use super::Parser;
use super::operands::{Fit, Sources, undeclared};
use crate::Global;
use crate::error::{Result, ensure, invalid};
use crate::ir::*;
use crate::module::link::SharedKey;
use crate::syntax::Type;

/// `%warpid` counts the warps of a block, which has at most 1,024 threads.
const WARP_ID_COUNT: u64 = 32;

/// What Cooperative Groups' headers expect at `%reserved_smem_offset_1`, for tiles over a warp.
const GROUP_SCRATCH_BYTES: u64 = 288;

/// Whether `name` is `prefix` and a number below `count`.
fn is_numbered(name: &str, prefix: &str, count: u8) -> bool {
    name.strip_prefix(prefix).is_some_and(|digits| (0..count).any(|n| n.to_string() == digits))
}

fn with_axes(name: &str) -> Option<fn(u8) -> Special> {
    match name {
        "%tid" => Some(Special::ThreadId),
        "%ntid" => Some(Special::BlockSize),
        "%ctaid" => Some(Special::BlockId),
        "%nctaid" => Some(Special::GridSize),
        _ => None,
    }
}

fn has_axes(name: &str) -> bool {
    matches!(name, "%clusterid" | "%nclusterid" | "%cluster_ctaid" | "%cluster_nctaid")
        || with_axes(name).is_some()
}

impl Parser<'_, '_> {
    pub(super) fn special_value(&mut self, name: &str, ty: Type, fit: Fit) -> Result<Operand> {
        if name == "%is_explicit_cluster" {
            ensure!(ty == Type::PRED, "`{name}` is .pred, where {ty} is needed");
            return self.of_cluster(ClusterOp::IsExplicit, &[]);
        }
        let (value, width) = self.special(name)?;
        // These were narrower in early PTX, and may still be read so.
        let may_narrow = fit == Fit::OrWider || name == "%gridid" || with_axes(name).is_some();
        ensure!(
            ty.admits(Type::U32)
                && (ty.width == width || may_narrow && ty.width.bits() < width.bits()),
            "`{name}` is .u{}, where {ty} is needed",
            width.bits()
        );
        self.code.resize(value, width, ty.width)
    }

    /// Reads a whole `%tid` or the like, if one is next.
    pub(super) fn special_vector(&mut self, ty: Type, lanes: u8) -> Result<Option<Sources>> {
        if !{ self.lexer }.identifier().is_some_and(has_axes) {
            return Ok(None);
        }
        let name = self.lexer.name()?;
        ensure!(lanes == 4 && ty.admits(Type::U32) && ty.width.bits() <= 32, "`{name}` is .v4.u32");
        let lane = |axis| {
            let value = self.axis(name, axis)?;
            self.code.resize(value, Width::B32, ty.width)
        };
        (0..4).map(lane).collect::<Result<_>>().map(Some)
    }

    fn axis(&mut self, name: &str, axis: u8) -> Result<Operand> {
        match with_axes(name) {
            _ if axis == 3 => Ok(Operand::Imm(0)),
            Some(register) => self.read_special(register(axis)),
            None => self.cluster_axis(name, axis),
        }
    }

    fn read_special(&mut self, special: Special) -> Result<Operand> {
        self.code.compute(ControlOp::Special(special), &[])
    }

    fn special(&mut self, name: &str) -> Result<(Operand, Width)> {
        let value = match name {
            "%clock64" => return Ok((self.read_special(Special::Clock)?, Width::B64)),
            "%globaltimer" => return Ok((self.read_special(Special::Timer)?, Width::B64)),
            "%anywarp_descriptors" => return Ok((self.provided(Global::Descriptors)?, Width::B64)),
            "%gridid" => return Ok((self.read_special(Special::LaunchId)?, Width::B64)),
            "%anywarp_heap" => return Ok((self.provided(Global::Heap)?, Width::B64)),
            "%anywarp_mailbox" => return Ok((self.provided(Global::Mailbox)?, Width::B64)),
            "%current_graph_exec" => return Ok((self.provided(Global::CurrentGraph)?, Width::B64)),
            "%envreg1" | "%envreg2" => {
                let workspace = self.provided(Global::GridWorkspace)?;
                self.code.halves(workspace, Width::B32)?[usize::from(name == "%envreg1")]
            }
            "%laneid" => self.read_special(Special::LaneId)?,
            "%warpid" => self.read_special(Special::WarpId)?,
            "%nwarpid" => Operand::Imm(WARP_ID_COUNT),
            "%smid" => self.read_special(Special::MultiprocessorId)?,
            "%nsmid" => self.read_special(Special::MultiprocessorCount)?,
            "%dynamic_smem_size" => self.read_special(Special::DynamicSharedBytes)?,
            "%total_smem_size" | "%aggr_smem_size" => {
                let dynamic = self.read_special(Special::DynamicSharedBytes)?;
                let offset = self.linker.dynamic_shared(1);
                self.displace(dynamic, offset.into(), Width::B32)?
            }
            "%reserved_smem_offset_begin"
            | "%reserved_smem_offset_0"
            | "%reserved_smem_offset_1" => self.reserved_shared(0)?,
            "%reserved_smem_offset_end" => self.reserved_shared(GROUP_SCRATCH_BYTES as u32)?,
            "%reserved_smem_offset_cap" => Operand::Imm(GROUP_SCRATCH_BYTES),
            "%clock" => self.half_of(Special::Clock, 0)?,
            "%clock_hi" => self.half_of(Special::Clock, 1)?,
            "%globaltimer_lo" => self.half_of(Special::Timer, 0)?,
            "%globaltimer_hi" => self.half_of(Special::Timer, 1)?,
            "%lanemask_eq" => self.lane_mask(1, false)?,
            "%lanemask_ge" => self.lane_mask(!0, false)?,
            "%lanemask_gt" => self.lane_mask(!1, false)?,
            "%lanemask_lt" => self.lane_mask(!0, true)?,
            "%lanemask_le" => self.lane_mask(!1, true)?,
            _ if is_numbered(name, "%envreg", 32) || is_numbered(name, "%pm", 8) => Operand::Imm(0),
            _ if name.strip_suffix("_64").is_some_and(|name| is_numbered(name, "%pm", 8)) => {
                return Ok((Operand::Imm(0), Width::B64));
            }
            "%cluster_ctarank" => self.cluster_ranks()?[0],
            "%cluster_nctarank" => self.cluster_ranks()?[1],
            _ if has_axes(name) => {
                let axis = self.special_axis(name)?;
                self.axis(name, axis)?
            }
            _ => return Err(undeclared(name)),
        };
        Ok((value, Width::B32))
    }

    fn special_axis(&mut self, name: &str) -> Result<u8> {
        self.component().ok_or_else(|| invalid!("`{name}` needs `.x`, `.y` or `.z`"))
    }

    pub(super) fn provided(&mut self, global: Global) -> Result<Operand> {
        self.code.compute(MemoryOp::GlobalAddress(self.linker.global(global)), &[])
    }

    fn reserved_shared(&mut self, offset: u32) -> Result<Operand> {
        let start = self.linker.static_shared(SharedKey::Reserved, GROUP_SCRATCH_BYTES, 16)?;
        self.code.compute(MemoryOp::Address(Space::Shared, start + offset), &[])
    }

    fn half_of(&mut self, special: Special, half: usize) -> Result<Operand> {
        let whole = self.read_special(special)?;
        Ok(self.code.halves(whole, Width::B32)?[half])
    }

    /// `pattern << %laneid`, or its complement.
    fn lane_mask(&mut self, pattern: u32, complement: bool) -> Result<Operand> {
        let operands = [Operand::Imm(pattern.into()), self.read_special(Special::LaneId)?];
        let mask = self.code.compute((IntegerOp::Shl, IntType::U32), &operands)?;
        if complement {
            self.code.compute((IntegerOp::Not, IntType::U32), &[mask])
        } else {
            Ok(mask)
        }
    }
}
