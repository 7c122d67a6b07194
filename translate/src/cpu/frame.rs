//! Lays out a warp's frame: the registers that outlive a pause, then local memory.
//!
//! Such a register is stored where it is defined and loaded where it is used. A pause then needs no
//! code of its own to save anything, and a loop's invariants are stored once.

use super::analysis::Analysis;
use super::flow::Pause;
use crate::ssa::{Kernel, cfg};
use anywarp_contract::cpu::{LANES, Schedule, Warp};
use anywarp_ptx::ir::{BarrierKind, BlockId, ControlOp, LocalVariable, Op, Operand, Reg, WarpOp};

pub const SCALAR_BYTES: u32 = 8;
pub const ALIGNMENT: u32 = 64;

pub struct Frame {
    /// The block at which each point resumes. Point 0 is the entry.
    pub points: Vec<BlockId>,
    /// Where each register lives, if in the frame.
    pub offsets: Vec<Option<u32>>,
    /// Which registers are read outside the block that defines them.
    pub escapes_block: Vec<bool>,
    pub local_offset: u32,
    pub local_bytes_per_lane: u32,
    pub bytes: u32,
    pub schedule: Schedule,
}

impl Frame {
    pub fn new(kernel: &Kernel, analysis: &Analysis, local: LocalVariable) -> Self {
        let points: Vec<BlockId> = kernel
            .ids()
            .filter(|id| id.0 == 0 || analysis.flow[id.index()].pause.is_some())
            .collect();
        let (live, escapes_block) = liveness(kernel, analysis, &points);
        let scalar_count = |reg: Reg| {
            analysis
                .shape(reg.into(), kernel.width(reg))
                .affine()
                .map(|affine| affine.scalars() as u32)
        };

        let mut residents: Vec<Reg> = live.concat();
        residents.sort_by_cached_key(|&reg| (scalar_count(reg).is_none(), reg));
        residents.dedup();
        let mut offsets = vec![None; kernel.registers.len()];
        let mut end = size_of::<Warp>() as u32;
        for reg in residents {
            let (size, align) = match scalar_count(reg) {
                Some(count) => (count * SCALAR_BYTES, SCALAR_BYTES),
                None => {
                    // A predicate is kept as a 32-bit mask.
                    let size = (kernel.width(reg).bits() * analysis.lanes / 8).max(4);
                    (size, size.min(ALIGNMENT))
                }
            };
            offsets[reg.index()] = Some(end.next_multiple_of(align));
            end = end.next_multiple_of(align) + size;
        }

        let schedule = if runs_in_rounds(kernel, analysis, &points[1..]) {
            Schedule::Rounds
        } else {
            let slots = |&reg: &Reg| {
                let start = offsets[reg.index()].expect("it is live at a point");
                (0..scalar_count(reg).unwrap_or(0)).map(move |index| start + index * SCALAR_BYTES)
            };
            Schedule::Parking {
                scalars: live.iter().map(|live| live.iter().flat_map(slots).collect()).collect(),
                register_bytes: end,
            }
        };
        let (align, local_bytes_per_lane) = (local.align.max(ALIGNMENT), local.size);
        let local_offset = end.next_multiple_of(align);
        // An odd number of cache lines spreads the warps' frames over the cache's sets.
        let bytes = (local_offset + local_bytes_per_lane * LANES as u32) | align;
        Self { points, offsets, escapes_block, local_offset, local_bytes_per_lane, bytes, schedule }
    }

    /// The device's scheduler knows only whole warps, and each slice has a warp's local memory.
    pub fn can_be_sliced(&self) -> bool {
        const MAX_LOCAL_BYTES: u32 = 1024;
        self.schedule == Schedule::Rounds && self.local_bytes_per_lane <= MAX_LOCAL_BYTES
    }
}

/// Whether every pause is a turn or `__syncthreads()`, met by whole warps.
fn runs_in_rounds(kernel: &Kernel, analysis: &Analysis, points: &[BlockId]) -> bool {
    points.iter().all(|id| {
        let (first, flow) =
            (&kernel.blocks[id.index()].instructions[0], &analysis.flow[id.index()]);
        let whole_block = first.op == Op::Control(ControlOp::Barrier(BarrierKind::Sync))
            && first.src[..] == [Operand::Imm(0); 2];
        (whole_block || flow.pause == Some(Pause::Turn)) && flow.others.converged()
    })
}

/// The registers in use at each point, and those that are read outside their own block.
fn liveness(
    kernel: &Kernel,
    analysis: &Analysis,
    points: &[BlockId],
) -> (Vec<Vec<Reg>>, Vec<bool>) {
    let mut homes = vec![BlockId(0); kernel.registers.len()];
    let mut readers = vec![Vec::new(); kernel.registers.len()];
    for (id, block) in kernel.ids().zip(&kernel.blocks) {
        block.definitions().for_each(|reg| homes[reg.index()] = id);
        // Lanes hand over a pausing instruction's operands before they stop, but for a shuffle's lane.
        let early = match (analysis.flow[id.index()].pause, block.instructions.first()) {
            (Some(Pause::Barrier | Pause::Members), Some(first)) => first.src.len(),
            _ => 0,
        };
        let is_lane =
            |index| index == 1 && matches!(block.instructions[0].op, Op::Warp(WarpOp::Shuffle(_)));
        let direct = block.operands().enumerate().map(|(index, operand)| {
            (if index < early && !is_lane(index) { BlockId(id.0 - 1) } else { id }, operand)
        });
        for (reader, operand) in
            direct.chain(block.phis.iter().flat_map(|phi| phi.incoming.iter().copied()))
        {
            operand.reg().into_iter().for_each(|reg| readers[reg.index()].push(reader));
        }
    }

    let predecessors = cfg::predecessors(kernel);
    let mut live = vec![Vec::new(); points.len()];
    let mut escapes = vec![false; kernel.registers.len()];
    let mut visited_for = vec![None; kernel.blocks.len()];
    for (reg, mut work) in (0..).map(Reg).zip(readers) {
        escapes[reg.index()] = work.iter().any(|&id| id != homes[reg.index()]);
        while let Some(id) = work.pop().filter(|_| points.len() > 1) {
            if id != homes[reg.index()] && visited_for[id.index()].replace(reg) != Some(reg) {
                points.binary_search(&id).into_iter().for_each(|point| live[point].push(reg));
                work.extend(&predecessors[id.index()]);
            }
        }
    }
    (live, escapes)
}
