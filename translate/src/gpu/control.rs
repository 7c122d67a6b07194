//! Special registers and the hardware's barrier.

use super::Emitter;
use super::scheduler::RELAXED;
use crate::ir::{BarrierKind, ControlOp, FaultOp, Special};
use crate::llvm::{AtomicOrdering, AtomicRMWBinOp, SyncScope, Synchronisation, Type, Value};
use anywarp_contract::Variant;
use anywarp_contract::gpu::Dispatch;
use anywarp_contract::launch::Header;
use smallvec::{SmallVec, smallvec};
use std::mem::offset_of;

impl Emitter<'_, '_> {
    pub(super) fn control(&self, op: ControlOp, src: &[Value]) -> SmallVec<[Value; 2]> {
        match op {
            ControlOp::Special(special) => smallvec![self.special(special)],
            ControlOp::Barrier(kind) => self.barrier(kind, src),
            ControlOp::Check { .. } => unreachable!("only the CPU gets {op:?}"),
            ControlOp::Cluster(_) => unreachable!("clusters are spelled out before the passes"),
            ControlOp::AwaitCopies => smallvec![],
            ControlOp::Printf => smallvec![self.print(src[0], src[1])],
            ControlOp::AssertFail => {
                self.fail_assertion(src);
                smallvec![]
            }
            ControlOp::Sleep | ControlOp::ForeignCall | ControlOp::ImageFault { .. } => {
                unreachable!("the inliner replaces {op:?}")
            }
        }
    }

    pub(super) fn fault(&self, op: FaultOp, src: &[Value]) -> SmallVec<[Value; 2]> {
        match op {
            FaultOp::Cause(_) => unreachable!("a trap has become a report"),
            FaultOp::Report => {
                self.stop(src[0]);
                smallvec![]
            }
            FaultOp::PollLimit => {
                smallvec![self.dispatch(Type::I32, offset_of!(Dispatch, poll_limit))]
            }
            FaultOp::UnstartedBlocks => smallvec![self.unstarted_blocks()],
            FaultOp::Stopped => smallvec![self.stopped()],
        }
    }

    pub(super) fn special(&self, special: Special) -> Value {
        let b = self.b;
        let header = |offset| self.argument(Type::of(special.width()), offset);
        let along = |offset: usize, axis: u8| offset + 4 * usize::from(axis);
        match special {
            Special::ThreadId(_) => unreachable!("the block's shape is built in"),
            Special::BlockSize(axis) => header(along(offset_of!(Header, block), axis)),
            Special::BlockId(axis) if self.variant == Variant::Plain => {
                self.hardware.work_group(axis)
            }
            Special::BlockId(axis) => b.add(
                self.hardware.work_group(axis),
                self.dispatch(Type::I32, along(offset_of!(Dispatch, first_block), axis)),
            ),
            Special::GridSize(axis) => header(along(offset_of!(Header, grid), axis)),
            Special::LaneId => self.hardware.lane(),
            Special::WarpId => self.hardware.warp_index(),
            // The hardware's numbers have gaps, so blocks are dealt to multiprocessors in order.
            Special::MultiprocessorId => {
                let block = [2, 1, 0].into_iter().fold(b.i32(0), |outer, axis| {
                    let outer = b.mul(outer, self.special(Special::GridSize(axis)));
                    b.add(outer, self.special(Special::BlockId(axis)))
                });
                b.urem(block, self.special(Special::MultiprocessorCount))
            }
            Special::MultiprocessorCount => header(offset_of!(Header, multiprocessor_count)),
            Special::DynamicSharedBytes => header(offset_of!(Header, dynamic_shared_bytes)),
            Special::Clock | Special::Timer => self.hardware.time(),
            Special::LaunchId => header(offset_of!(Header, launch_id)),
        }
    }

    /// A barrier's number does not matter while each one waits for the whole block.
    fn barrier(&self, kind: BarrierKind, src: &[Value]) -> SmallVec<[Value; 2]> {
        let b = self.b;
        let count = |predicate| self.sum_in_block(b.resize(predicate, 32, false));
        match kind {
            BarrierKind::Arrive => unreachable!("the scheduler keeps counted barriers"),
            BarrierKind::Sync => {
                self.hardware.meet_block();
                smallvec![]
            }
            BarrierKind::Count => smallvec![count(src[2])],
            BarrierKind::All => smallvec![b.eq(count(b.not(src[2])), 0)],
            BarrierKind::Any => smallvec![b.ne(count(src[2]), 0)],
        }
    }

    pub(super) fn sum_in_block(&self, value: Value) -> Value {
        let (b, total) = (self.b, self.on_chip(self.b.i32(0)));
        // Other threads may still be reading the last sum.
        self.hardware.meet_block();
        b.make_atomic(b.store(b.i32(0), total, 4), RELAXED);
        self.hardware.meet_block();
        b.read_modify_write(AtomicRMWBinOp::Add, total, value, RELAXED);
        self.hardware.meet_block();
        b.load(Type::I32, total, 4)
    }

    pub(super) fn fence(&self, ordering: AtomicOrdering, scope: SyncScope) {
        self.b.fence(Synchronisation { ordering, scope });
    }
}
