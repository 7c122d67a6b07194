//! What each function works out at its start: which block it runs as, and where its cluster's memory is.
//! The compiler drops what is not used, and merges the rest where it inlines.

use super::code::{Code, imm};
use super::{Arrangement, CONTROL_BYTES, Layout, SpreadParams, Usage};
use anywarp_ptx::ir::IntegerOp::*;
use anywarp_ptx::ir::*;
use std::mem::offset_of;

/// What all functions of a program share.
#[derive(Clone, Copy)]
pub struct Plan {
    pub layout: Layout,
    pub usage: Usage,
    pub is_explicit: bool,
    /// The program's own, before any change.
    pub shared_origin: u32,
    pub static_shared_bytes: u32,
    pub param_bytes: u32,
}

/// The values that pass from function to function, as further arguments.
#[derive(Clone, Copy)]
pub struct Carried {
    /// A spread block's.
    pub ticket: Reg,
    /// From the thread's arrival at the cluster's barrier, until it has waited. It is a result too.
    pub token: Reg,
}

pub struct Frame {
    pub plan: Plan,
    pub carried: Carried,
    pub rank: Operand,
    pub block_id: [Operand; 3],
    pub grid: [Operand; 3],
    /// Of one block.
    pub threads: Operand,
    pub dynamic_shared_bytes: Operand,
    /// The address at which the shared memory of rank 0 starts.
    pub first: Operand,
    pub slot: Option<Slot>,
}

/// A spread cluster's place in the workspace.
#[derive(Clone, Copy)]
pub struct Slot {
    pub workspace: Operand,
    pub slots: Operand,
    pub cluster: Operand,
    pub clusters: Operand,
    pub index: Operand,
    /// The global address of [`Frame::first`].
    pub memory: Operand,
}

impl Plan {
    /// The distance between the blocks' shared memories, if there are several in one space.
    pub fn stride(self) -> Option<u32> {
        match self.layout.arrangement {
            Arrangement::Fused { stride } => (self.layout.blocks() > 1).then_some(stride),
            Arrangement::Spread { stride } => stride,
            Arrangement::Apart => None,
        }
    }

    /// How many blocks one of the device's stands for.
    pub fn fused_blocks(self) -> u32 {
        if let Arrangement::Fused { .. } = self.layout.arrangement {
            self.layout.blocks()
        } else {
            1
        }
    }

    pub fn barrier_bytes(self) -> u32 {
        match self.layout.arrangement {
            Arrangement::Fused { .. } => self.usage.barrier_bytes(self.layout.blocks()),
            _ => 0,
        }
    }

    /// Whether shared memory lies in the workspace.
    pub fn relocates(self) -> bool {
        matches!(self.layout.arrangement, Arrangement::Spread { stride: Some(_) })
    }
}

impl Frame {
    pub fn new(code: &mut Code, plan: Plan, carried: Carried, is_kernel: bool) -> Self {
        let block = code.axes(Special::BlockSize);
        let threads = code.volume(block);
        let mut frame = Self {
            plan,
            carried,
            rank: imm(0),
            block_id: code.axes(Special::BlockId),
            grid: code.axes(Special::GridSize),
            threads: code.u32(Div, threads, imm(plan.fused_blocks())),
            dynamic_shared_bytes: code.special(Special::DynamicSharedBytes),
            first: code.value(MemoryOp::Address(Space::Shared, plan.barrier_bytes()), &[]),
            slot: None,
        };
        if is_kernel {
            code.assign(carried.token, imm(0));
            code.assign(carried.ticket, imm(0));
        }
        match plan.layout.arrangement {
            Arrangement::Apart => frame.stay_apart(code),
            Arrangement::Fused { .. } => frame.fuse(code, is_kernel),
            Arrangement::Spread { .. } => frame.spread(code, is_kernel),
        }
        frame
    }

    pub fn warps(&self, code: &mut Code) -> Operand {
        code.u32(Div, self.threads, imm(WARP_SIZE))
    }

    fn stay_apart(&mut self, code: &mut Code) {
        for (id, size) in self.block_id.into_iter().zip(self.plan.layout.shape).rev() {
            let within = code.u32(Rem, id, imm(size));
            self.rank = code.mad(self.rank, imm(size), within);
        }
    }

    fn fuse(&mut self, code: &mut Code, is_kernel: bool) {
        let Layout { shape, .. } = self.plan.layout;
        if is_kernel && self.plan.barrier_bytes() > 0 {
            let words = code.value(MemoryOp::Address(Space::Shared, 0), &[]);
            code.call("fused_start", &[], &[words, imm(1 + self.plan.layout.blocks())]);
        }
        if self.plan.layout.blocks() > 1 {
            let (warp, warps) = (code.special(Special::WarpId), self.warps(code));
            self.rank = code.u32(Div, warp, warps);
            self.take_ids(code, self.block_id);
            self.grid = [0, 1, 2].map(|axis| code.u32(MulLo, self.grid[axis], imm(shape[axis])));
        }
    }

    fn spread(&mut self, code: &mut Code, is_kernel: bool) {
        let Plan { layout, param_bytes, shared_origin, .. } = self.plan;
        let mut param = |field: usize, width| {
            let offset = SpreadParams::offset(param_bytes) + field as u32;
            let address = code.value(MemoryOp::Address(Space::Param, offset), &[]);
            code.value(MemoryOp::Load(Access::weak(Space::Param, 0, width, 1)), &[address])
        };
        let workspace = param(offset_of!(SpreadParams, workspace), Width::B64);
        let slots = param(offset_of!(SpreadParams, slots), Width::B32);
        self.dynamic_shared_bytes =
            param(offset_of!(SpreadParams, dynamic_shared_bytes), Width::B32);
        let across = [0, 1, 2].map(|axis| code.u32(Div, self.grid[axis], imm(layout.shape[axis])));
        let (clusters, size, ticket) =
            (code.volume(across), imm(layout.blocks()), self.carried.ticket);
        if is_kernel {
            code.call("spread_start", &[ticket], &[workspace, slots, size, clusters, self.first]);
        }
        let cluster = code.u32(Div, ticket.into(), size);
        self.rank = code.u32(Rem, ticket.into(), size);
        let cluster_id = code.coordinates(cluster, across);
        self.take_ids(code, cluster_id);

        let index = code.u32(Rem, cluster, slots);
        let bytes = layout.blocks() * self.plan.stride().unwrap_or(0);
        let offset = code.mad(index, imm(bytes), imm(CONTROL_BYTES));
        let offset = code.convert(offset, IntType::U32, IntType::U64);
        let memory = code.u64(Add, workspace, offset);
        self.slot = Some(Slot { workspace, slots, cluster, clusters, index, memory });
        if self.plan.relocates() {
            self.first = imm(shared_origin);
        }
    }

    fn take_ids(&mut self, code: &mut Code, cluster_id: [Operand; 3]) {
        let shape = self.plan.layout.shape.map(imm);
        let within = code.coordinates(self.rank, shape);
        self.block_id = [0, 1, 2].map(|axis| code.mad(cluster_id[axis], shape[axis], within[axis]));
    }
}
