//! What a kernel gets from the launch and the host: ids, the spaces' bases, printf and assert.

use super::registers::Held;
use super::{Emitter, LANES, lanes};
use crate::ir::{MemoryOp, Space, Special};
use crate::llvm::{Element, IntPredicate, Type, Value};
use anywarp_contract::cpu::{self, Block, Helpers};
use anywarp_contract::launch::{self, Header};
use std::mem::offset_of;

impl Emitter<'_, '_> {
    /// Loads something that stays the same while a block runs.
    fn fixed(&self, ty: Type, pointer: Value, offset: usize) -> Value {
        self.b.annotate(self.b.load(ty, self.b.field(pointer, offset), 4), "invariant.load")
    }

    fn arguments(&self) -> Value {
        self.fixed(Type::POINTER, self.block, offset_of!(Block, arguments))
    }

    fn argument(&self, ty: Type, offset: usize) -> Value {
        self.fixed(ty, self.arguments(), offset)
    }

    pub(super) fn helper(&self, offset: usize) -> Value {
        self.fixed(Type::POINTER, self.block, offset_of!(Block, helpers) + offset)
    }

    pub(super) fn call_helper(&self, offset: usize, result: Type, arguments: &[Value]) -> Value {
        self.b.call_pointer(self.helper(offset), result, arguments)
    }

    pub(super) fn first_thread(&self) -> Value {
        self.b.mul(self.warp, u64::from(self.input.lanes))
    }

    pub(super) fn special(&self, special: Special) -> Value {
        match special {
            Special::BlockId(axis) => {
                self.fixed(Type::I32, self.block, offset_of!(Block, id) + 4 * usize::from(axis))
            }
            Special::GridSize(axis) => {
                self.argument(Type::I32, offset_of!(Header, grid) + 4 * usize::from(axis))
            }
            Special::WarpId => {
                self.b.lshr(self.warp, u64::from((LANES / self.input.lanes).ilog2()))
            }
            Special::LaneId => self.b.and(self.first_thread(), u64::from(LANES - 1)),
            Special::MultiprocessorId => {
                self.fixed(Type::I32, self.block, offset_of!(Block, worker))
            }
            Special::MultiprocessorCount => {
                self.argument(Type::I32, offset_of!(Header, multiprocessor_count))
            }
            Special::DynamicSharedBytes => {
                self.argument(Type::I32, offset_of!(Header, dynamic_shared_bytes))
            }
            Special::LaunchId => self.argument(Type::I64, offset_of!(Header, launch_id)),
            Special::Clock | Special::Timer => {
                self.call_helper(offset_of!(Helpers, nanoseconds), Type::I64, &[])
            }
            Special::BlockSize(axis) => {
                self.argument(Type::I32, offset_of!(Header, block) + 4 * usize::from(axis))
            }
            Special::ThreadId(_) => {
                unreachable!("it is arithmetic on the warp and the lane by now")
            }
        }
    }

    /// Where a space starts, unless its addresses are the host's own.
    pub(super) fn base(&self, space: Space) -> Option<Value> {
        match space {
            Space::Generic | Space::Global => None,
            Space::Shared => self
                .shared
                .or_else(|| Some(self.fixed(Type::POINTER, self.block, offset_of!(Block, shared)))),
            Space::Local => Some(self.local),
            Space::Const => Some(self.argument(Type::POINTER, offset_of!(Header, const_base))),
            Space::Param => {
                Some(self.b.field(self.arguments(), crate::params_offset(self.input.program)))
            }
        }
    }

    pub(super) fn base_address(&self, space: Space) -> Value {
        self.base(space)
            .map_or(self.b.int(Type::I64, 0), |base| self.b.pointer_to_int(base, Element::Int(64)))
    }

    pub(super) fn address_operation(&self, op: MemoryOp, operands: &[Value]) -> Value {
        match op {
            MemoryOp::GlobalAddress(index) => {
                self.argument(Type::I64, launch::global_offset(index))
            }
            MemoryOp::IsSpace(space) => self.is_in(space, operands[0]),
            _ => unreachable!("`cpu::addresses` has replaced {op:?}"),
        }
    }

    pub(super) fn is_in(&self, space: Space, address: Value) -> Value {
        let b = self.b;
        let bytes = match space {
            Space::Generic | Space::Global => {
                let [shared, local, constant] = [Space::Shared, Space::Local, Space::Const]
                    .map(|space| self.is_in(space, address));
                return b.not(b.or(b.or(shared, local), constant));
            }
            Space::Shared => {
                // Aligning dynamic shared memory may take it this far.
                b.int(Type::I64, u64::from(cpu::SHARED_BYTES) + cpu::SHARED_SLACK as u64)
            }
            Space::Local => {
                b.int(Type::I64, (self.input.frame.local_bytes_per_lane * LANES).into())
            }
            Space::Const => self.argument(Type::I64, offset_of!(Header, const_bytes)),
            Space::Param => b.int(Type::I64, self.input.program.param_bytes().into()),
        };
        let [base, bytes] =
            [self.base_address(space), bytes].map(|scalar| b.splat(scalar, address.ty.lanes));
        b.icmp(IntPredicate::ULT, b.sub(address, base), bytes)
    }

    fn vectors(&self, operands: &[Held]) -> Vec<Value> {
        operands.iter().map(|operand| operand.vector(self.b)).collect()
    }

    pub(super) fn printf(&self, operands: &[Held]) -> Value {
        let call = |_, lane: &[Value]| {
            vec![self.call_helper(
                offset_of!(Helpers, printf),
                Type::I32,
                &[self.block, lane[0], lane[1]],
            )]
        };
        lanes::for_each(self.b, self.mask, &self.vectors(operands), &[Type::I32], call)[0]
    }

    pub(super) fn assert_fail(&self, operands: &[Held]) {
        lanes::for_each(self.b, self.mask, &self.vectors(operands), &[], |lane, values| {
            let thread = self.b.add(self.first_thread(), lane);
            self.call_helper(
                offset_of!(Helpers, assert_failed),
                Type::VOID,
                &[&[self.block, thread], values].concat(),
            );
            Vec::new()
        });
    }
}
