//! Lays out a warp's frame: the registers that outlive a wait, then local memory.
//!
//! Such a register is stored where it is defined and loaded where it is used. A wait then needs no
//! code of its own to save anything, and a loop's invariants are stored once.

use super::regions::{self, Region};
use super::stragglers::Tail;
use super::tiles::Room;
use super::{Analysis, coalesce};
use crate::analysis::liveness::{Liveness, Reader};
use crate::analysis::waiting::{Request, Wait};
use crate::ir::{BarrierKind, BlockId, Body, LocalVariable, Operand, Reg};
use anywarp_contract::cpu::{LANES, Schedule, Warp};

pub const SCALAR_BYTES: u32 = 8;
pub const ALIGNMENT: u32 = 64;

pub struct Frame {
    /// The block at which each point resumes. Point 0 is the entry.
    pub points: Vec<BlockId>,
    /// The registers that are live at each point.
    live: Vec<Vec<Reg>>,
    /// One for each point, if the block runs region by region.
    pub regions: Option<Vec<Region>>,
    /// What runs the threads that stay long in a loop.
    pub tail: Option<Box<Tail>>,
    /// Where each register lives, if in the frame.
    pub offsets: Vec<Option<u32>>,
    /// Which registers are read outside the block that defines them.
    pub escapes_block: Vec<bool>,
    pub local_offset: u32,
    pub local_bytes_per_lane: u32,
    pub tiles: Room,
    pub tiles_offset: u32,
    pub bytes: u32,
    pub schedule: Schedule,
}

impl Frame {
    pub fn new(kernel: &Body, analysis: &Analysis, local: LocalVariable) -> Self {
        let points: Vec<BlockId> = kernel
            .ids()
            .filter(|id| id.0 == 0 || analysis.flow[id.index()].wait.is_some())
            .collect();
        let liveness = Liveness::new(kernel, &points[1..], Reader::Thread);
        let live = [vec![Vec::new()], liveness.live_into(&points[1..], |_| true)].concat();
        let registers = (0..kernel.registers.len() as u32).map(Reg);
        let escapes_block = registers.map(|reg| liveness.escapes_block(reg)).collect();
        let scalar_count = |reg: Reg| {
            analysis
                .fact(reg.into(), kernel.width(reg))
                .affine()
                .map(|affine| affine.scalars() as u32)
        };

        let mut residents: Vec<Reg> = live.concat();
        residents.sort_by_cached_key(|&reg| (scalar_count(reg).is_none(), reg));
        residents.dedup();
        let in_rounds = runs_in_rounds(kernel, analysis, &points[1..]);
        let mut partners = Default::default();
        if in_rounds && !residents.is_empty() {
            let set = rustc_hash::FxHashSet::from_iter(&residents);
            partners = coalesce::partners(kernel, analysis, &liveness, |reg| set.contains(&reg));
            partners.retain(|&next, phi| scalar_count(next) == scalar_count(*phi));
        }
        residents.retain(|reg| !partners.contains_key(reg));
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
        partners.iter().for_each(|(next, phi)| offsets[next.index()] = offsets[phi.index()]);

        let schedule = if in_rounds {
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
        Self {
            points,
            live,
            regions: None,
            tail: None,
            offsets,
            escapes_block,
            local_offset,
            local_bytes_per_lane,
            tiles: Room::default(),
            tiles_offset: bytes,
            bytes,
            schedule,
        }
    }

    /// Has a block of so many threads run region by region, if it can.
    pub fn plan_regions(&mut self, kernel: &Body, analysis: &Analysis, threads: u32) {
        if self.schedule == Schedule::Rounds && self.points.len() > 1 {
            self.regions = regions::plan(kernel, analysis, threads, &self.points, &self.live);
        }
        let common = self.regions.iter().flatten().flat_map(|region| &region.common);
        common.for_each(|reg| self.offsets[reg.index()] = None);
    }

    pub fn region_at(&self, point: BlockId) -> Option<&Region> {
        Some(&self.regions.as_ref()?[self.points.binary_search(&point).ok()?])
    }

    /// Adds the accumulators of matrix products at the end.
    pub fn add_tiles(&mut self, tiles: Room) {
        self.tiles = tiles;
        self.bytes += tiles.frame;
    }

    /// The device's scheduler knows only whole warps, and each slice has a warp's local memory.
    pub fn can_be_sliced(&self) -> bool {
        const MAX_LOCAL_BYTES: u32 = 1024;
        self.schedule == Schedule::Rounds && self.local_bytes_per_lane <= MAX_LOCAL_BYTES
    }
}

/// Whether every point is a yield to the other warps or `__syncthreads()`, with or without a vote,
/// met by whole warps.
fn runs_in_rounds(kernel: &Body, analysis: &Analysis, points: &[BlockId]) -> bool {
    points.iter().all(|id| {
        let (first, flow) =
            (&kernel.blocks[id.index()].instructions[0], &analysis.flow[id.index()]);
        let whole_block = matches!(Request::of(first), Some(Request::Barrier { kind, number: Operand::Imm(0), threads: Operand::Imm(0), .. }) if kind != BarrierKind::Arrive);
        (whole_block || flow.wait == Some(Wait::YieldToWarps)) && flow.others.converged()
    })
}
