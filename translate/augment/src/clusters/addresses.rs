//! Shared addresses, in a space that holds the memories of all a cluster's blocks one after another.

use super::code::{Code, imm};
use super::frame::Frame;
use anywarp_ptx::ir::IntegerOp::*;
use anywarp_ptx::ir::*;

const BELOW: IntegerOp = Compare(Relation::Lt);

impl Frame {
    /// The result of an operation that makes or examines an address, unless it stays as it is.
    pub fn of_addresses(&self, code: &mut Code, instruction: &Instruction) -> Option<Operand> {
        let (src, stride) = (&instruction.src, self.plan.stride());
        Some(match instruction.op {
            Op::Memory(MemoryOp::Address(Space::Shared, offset)) => {
                let start = self.start_of(code, self.rank);
                code.u32(Add, start, imm(offset))
            }
            Op::Control(ControlOp::Cluster(ClusterOp::Map)) if stride.is_some() => {
                // A rank that does not exist must not lead out of the cluster.
                let rank = code.u32(Rem, src[1], imm(self.plan.layout.blocks()));
                let (start, offset) = (self.start_of(code, rank), self.offset(code, src[0]));
                code.u32(Add, start, offset)
            }
            Op::Control(ControlOp::Cluster(ClusterOp::Map)) => src[0],
            Op::Control(ControlOp::Cluster(ClusterOp::Owner)) => {
                stride.map_or(self.rank, |stride| {
                    let distance = code.u32(Sub, src[0], self.first);
                    code.u32(Div, distance, imm(stride))
                })
            }
            Op::Control(ControlOp::Cluster(ClusterOp::Room)) => self.room(code, src[0]),
            Op::Control(ControlOp::Cluster(ClusterOp::Holds)) => self.holds(code, src[0]),
            Op::Memory(MemoryOp::IsSpace(Space::Shared)) => {
                let (bytes, own) = (imm(stride?), self.start_of(code, self.rank));
                self.lies_within(code, src[0], own, bytes)
            }
            Op::Memory(MemoryOp::IsSpace(Space::Global)) if self.plan.relocates() => {
                let (is_global, is_shared) =
                    (code.value(instruction.op, src), self.holds(code, src[0]));
                code.select(Width::Pred, is_shared, [imm(0), is_global])
            }
            Op::Memory(MemoryOp::ToGeneric(Space::Shared)) => self.generic(code, src[0]),
            Op::Memory(MemoryOp::FromGeneric(Space::Shared)) => self.shared(code, src[0]),
            _ => return None,
        })
    }

    /// Has an address checked as the same place in a block of its own.
    pub fn check(&self, code: &mut Code, op: ControlOp, space: Space, mut address: Operand) {
        let is_generic = space == Space::Generic;
        if is_generic || space == Space::Shared {
            let shared = if is_generic { self.shared(code, address) } else { address };
            let start = code.value(MemoryOp::Address(Space::Shared, 0), &[]);
            let offset = self.offset(code, shared);
            let folded = code.u32(Add, start, offset);
            address = match is_generic {
                true => {
                    let folded = code.value(MemoryOp::ToGeneric(Space::Shared), &[folded]);
                    let is_shared = self.holds(code, address);
                    code.select(Width::B64, is_shared, [folded, address])
                }
                false => folded,
            };
        }
        code.emit(op, &[], &[address]);
    }

    fn start_of(&self, code: &mut Code, rank: Operand) -> Operand {
        self.plan.stride().map_or(self.first, |stride| code.mad(rank, imm(stride), self.first))
    }

    /// How far an address lies into its block's memory. One that is no block's lies beyond all.
    fn offset(&self, code: &mut Code, address: Operand) -> Operand {
        let distance = code.u32(Sub, address, self.first);
        let Some(stride) = self.plan.stride() else { return distance };
        let is_inside = code.u32(BELOW, distance, imm(stride * self.plan.layout.blocks()));
        let offset = code.u32(Rem, distance, imm(stride));
        code.select(Width::B32, is_inside, [offset, distance])
    }

    fn room(&self, code: &mut Code, address: Operand) -> Operand {
        let dynamic = self.dynamic_shared_bytes;
        let end = code.u32(Add, dynamic, imm(self.plan.usage.dynamic_shared_offset));
        let is_static = code.u32(Compare(Relation::Eq), dynamic, imm(0));
        let end = code.select(Width::B32, is_static, [imm(self.plan.static_shared_bytes), end]);
        let offset = self.offset(code, address);
        let used = code.u32(Min, offset, end);
        code.u32(Sub, end, used)
    }

    /// Whether a generic address lies in the shared memory of any of the cluster's blocks.
    pub fn holds(&self, code: &mut Code, generic: Operand) -> Operand {
        match self.plan.stride().filter(|_| self.plan.relocates()) {
            Some(stride) => {
                self.lies_within(code, generic, self.first, imm(stride * self.plan.layout.blocks()))
            }
            None => code.value(MemoryOp::IsSpace(Space::Shared), &[generic]),
        }
    }

    fn lies_within(
        &self,
        code: &mut Code,
        generic: Operand,
        start: Operand,
        bytes: Operand,
    ) -> Operand {
        let start = self.generic(code, start);
        let distance = code.u64(Sub, generic, start);
        code.u64(BELOW, distance, bytes)
    }

    /// The global address that the shared address 0 would have, if shared memory lies in the workspace.
    fn base(&self, code: &mut Code) -> Option<Operand> {
        let slot = self.slot.filter(|_| self.plan.relocates())?;
        Some(code.u64(Sub, slot.memory, self.first))
    }

    pub fn generic(&self, code: &mut Code, shared: Operand) -> Operand {
        let Some(base) = self.base(code) else {
            return code.value(MemoryOp::ToGeneric(Space::Shared), &[shared]);
        };
        // A pointer may lie before the first variable, until an access's offset is added.
        let wide = code.convert(shared, IntType::S32, IntType::S64);
        code.u64(Add, base, wide)
    }

    fn shared(&self, code: &mut Code, generic: Operand) -> Operand {
        let Some(base) = self.base(code) else {
            return code.value(MemoryOp::FromGeneric(Space::Shared), &[generic]);
        };
        let distance = code.u64(Sub, generic, base);
        code.convert(distance, IntType::U64, IntType::U32)
    }
}
