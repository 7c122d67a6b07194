//! Looks through a program for what matters to its clusters.

use anywarp_ptx::ir::*;
use std::collections::BTreeSet;

/// Blocks' shared memories start at multiples of this, which keeps the patterns of swizzles.
const LEAST_ALIGNMENT: u32 = 1024;

/// What a kernel does that decides its arrangement.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// Whether it has any [`ClusterOp`].
    pub depends: bool,
    /// Whether it has the cluster's barrier.
    pub meets: bool,
    /// Whether it makes addresses in other blocks.
    pub maps: bool,
    /// Whether a barrier of the block has a thread count, does not wait, or reduces.
    pub has_rich_barriers: bool,
    pub(super) has_block_barriers: bool,
    /// Whether anything comes between an arrival at the cluster's barrier and the wait.
    pub(super) splits: bool,
    polls: bool,
    shared_align: u32,
    pub(super) dynamic_shared_offset: u32,
}

impl Usage {
    pub fn of(program: &Program) -> Self {
        const ARRIVE: Op = Op::Control(ControlOp::Cluster(ClusterOp::Arrive));
        const WAIT: Op = Op::Control(ControlOp::Cluster(ClusterOp::Wait));
        let mut usage = Self {
            shared_align: program.shared_align.max(LEAST_ALIGNMENT),
            dynamic_shared_offset: program.dynamic_shared_offset,
            ..Self::default()
        };
        for block in program.functions.iter().flat_map(|function| &function.blocks) {
            let mut has_arrived = false;
            for instruction in &block.instructions {
                usage.splits |= has_arrived != (instruction.op == WAIT);
                has_arrived = instruction.op == ARRIVE;
                match instruction.op {
                    Op::Control(ControlOp::Cluster(op)) => {
                        usage.depends = true;
                        usage.meets |= matches!(op, ClusterOp::Arrive | ClusterOp::Wait);
                        usage.maps |= op == ClusterOp::Map;
                    }
                    Op::Control(ControlOp::Barrier(kind)) => {
                        usage.has_block_barriers = true;
                        usage.has_rich_barriers |=
                            kind != BarrierKind::Sync || instruction.src[1] != Operand::Imm(0);
                    }
                    _ => {}
                }
            }
            usage.splits |= has_arrived;
        }
        usage.polls = (usage.meets || usage.maps) && program.functions.iter().any(may_poll);
        usage
    }

    /// The distance between blocks' shared memories.
    pub fn stride(self, dynamic_shared_bytes: u32) -> u32 {
        let bytes = self.dynamic_shared_offset.saturating_add(dynamic_shared_bytes).max(1);
        bytes.next_multiple_of(self.shared_align)
    }

    /// Whether so many fused blocks each have a barrier in memory. Otherwise they all use the device's,
    /// and so wait for each other, which harms only blocks that wait in another way too.
    pub(super) fn keeps_block_barriers(self, blocks: u32) -> bool {
        blocks > 1 && self.has_block_barriers && (self.splits || self.polls)
    }

    /// What so many fused blocks keep before their shared memories, for barriers that are not the device's.
    pub fn barrier_bytes(self, blocks: u32) -> u32 {
        if self.splits || self.keeps_block_barriers(blocks) { self.shared_align } else { 0 }
    }
}

/// Whether a thread could notice what another does, other than after a barrier.
fn may_poll(function: &Function) -> bool {
    let sources = function.instructions().flat_map(|it| &it.src).filter_map(|it| it.reg());
    let read: BTreeSet<Reg> = sources.chain(function.results.iter().copied()).collect();
    function.instructions().any(|it| match it.op {
        Op::Memory(MemoryOp::Load(access)) => {
            !matches!(access.consistency, Consistency::Weak | Consistency::ReadOnly)
        }
        Op::Memory(MemoryOp::Atomic(_)) => read.contains(&it.dst[0]),
        op => matches!(op, Op::Memory(MemoryOp::Fence(..))),
    })
}
