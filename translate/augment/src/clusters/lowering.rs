//! Rewrites each function: its ids, its barriers and its exits.

use super::code::{Code, Routines, imm};
use super::frame::{Carried, Frame, Plan, Slot};
use super::{Arrangement, Layout, Usage};
use anywarp_ptx::ir::IntegerOp::*;
use anywarp_ptx::ir::*;

/// The shared memory through which a spread block's first thread hands on the ticket.
const TICKET_BYTES: u32 = 16;

pub fn run(program: &mut Program, usage: Usage, layout: Layout, is_explicit: bool) {
    let plan = Plan {
        layout,
        usage,
        is_explicit,
        shared_origin: program.origin(Space::Shared),
        static_shared_bytes: program.static_shared_bytes,
        param_bytes: program.param_bytes(),
    };
    let mut routines = Routines { first: program.functions.len(), used: Vec::new() };
    for (index, function) in program.functions.iter_mut().enumerate() {
        rewrite(function, plan, &mut routines, index == 0);
    }
    program.functions.extend(routines.used);
    for bytes in [&mut program.static_shared_bytes, &mut program.dynamic_shared_offset] {
        *bytes = match layout.arrangement {
            Arrangement::Apart => *bytes,
            // The launch's dynamic memory is the last block's.
            Arrangement::Fused { stride } => {
                bytes.saturating_add(plan.barrier_bytes() + (layout.blocks() - 1) * stride)
            }
            Arrangement::Spread { stride: Some(_) } => TICKET_BYTES,
            Arrangement::Spread { stride: None } => TICKET_BYTES.max(*bytes),
        };
    }
}

fn rewrite(function: &mut Function, plan: Plan, routines: &mut Routines, is_kernel: bool) {
    let position = function.instructions().next().map(|it| it.position).unwrap_or_default();
    let Function { registers, params, results, blocks, .. } = function;
    let code = &mut Code { registers, routines, instructions: Vec::new(), position };
    let [ticket, token] = [(); 2].map(|()| code.register(Width::B32));
    let carries =
        plan.usage.splits || matches!(plan.layout.arrangement, Arrangement::Spread { .. });
    if carries && !is_kernel {
        params.extend([ticket, token]);
        results.push(token);
    }
    // Nothing jumps to the first block, so this runs once.
    let frame = Frame::new(code, plan, Carried { ticket, token }, is_kernel);
    for block in blocks {
        for mut instruction in std::mem::take(&mut block.instructions) {
            code.position = instruction.position;
            if carries && matches!(instruction.op, Op::Call(_)) {
                instruction.src.extend([ticket.into(), token.into()]);
                instruction.dst.push(token);
            }
            frame.lower(code, instruction);
        }
        if block.terminator == Terminator::Exit
            || is_kernel && block.terminator == Terminator::Return
        {
            frame.leave(code);
        }
        block.instructions = std::mem::take(&mut code.instructions);
    }
}

impl Frame {
    fn lower(&self, code: &mut Code, instruction: Instruction) {
        let value = match instruction.op {
            Op::Control(ControlOp::Cluster(ClusterOp::Size(axis))) => {
                imm(self.plan.layout.shape[usize::from(axis)])
            }
            Op::Control(ControlOp::Cluster(ClusterOp::IsExplicit)) => {
                imm(self.plan.is_explicit.into())
            }
            Op::Control(ControlOp::Cluster(ClusterOp::Arrive)) => return self.arrive(code),
            Op::Control(ControlOp::Cluster(ClusterOp::Wait)) => return self.wait(code),
            Op::Control(ControlOp::Barrier(_)) if self.plan.fused_blocks() > 1 => {
                return self.block_barrier(code);
            }
            Op::Control(ControlOp::Special(special)) => self.special(code, special),
            _ => match self.of_addresses(code, &instruction) {
                Some(value) => value,
                None => return self.access(code, instruction),
            },
        };
        code.assign(instruction.dst[0], value);
    }

    fn special(&self, code: &mut Code, special: Special) -> Operand {
        let (own, blocks) = (code.special(special), self.plan.fused_blocks());
        match special {
            Special::BlockId(axis) => self.block_id[usize::from(axis)],
            Special::GridSize(axis) => self.grid[usize::from(axis)],
            Special::DynamicSharedBytes => self.dynamic_shared_bytes,
            Special::BlockSize(2) if blocks > 1 => code.u32(Div, own, imm(blocks)),
            Special::ThreadId(2) if blocks > 1 => {
                let depth = self.special(code, Special::BlockSize(2));
                code.u32(Rem, own, depth)
            }
            Special::WarpId if blocks > 1 => {
                let warps = self.warps(code);
                code.u32(Rem, own, warps)
            }
            _ => own,
        }
    }

    /// The barrier of a fused cluster, which those of its blocks follow.
    fn cluster_word(&self, code: &mut Code) -> Operand {
        code.value(MemoryOp::Address(Space::Shared, 0), &[])
    }

    fn block_word(&self, code: &mut Code) -> Operand {
        let first = code.value(MemoryOp::Address(Space::Shared, 4), &[]);
        code.mad(self.rank, imm(4), first)
    }

    fn cluster_threads(&self, code: &mut Code) -> Operand {
        code.u32(MulLo, self.threads, imm(self.plan.layout.blocks()))
    }

    fn block_barrier(&self, code: &mut Code) {
        if self.plan.usage.keeps_block_barriers(self.plan.fused_blocks()) {
            let (word, token) = (self.block_word(code), code.register(Width::B32));
            code.call("fused_arrive", &[token], &[word, self.threads]);
            code.call("fused_wait", &[], &[word, token.into()]);
        } else {
            // This tells the blocks that are in `fused_meet` to wait on.
            code.value(ControlOp::Barrier(BarrierKind::All), &[imm(0), imm(0), imm(0)]);
        }
    }

    fn arrive(&self, code: &mut Code) {
        let (token, threads) = (self.carried.token, self.cluster_threads(code));
        if let Some(slot) = self.slot {
            code.call("spread_arrive", &[token], &[slot.workspace, slot.index, threads]);
        } else if self.plan.usage.splits {
            let word = self.cluster_word(code);
            code.call("fused_arrive", &[token], &[word, threads]);
        }
    }

    fn wait(&self, code: &mut Code) {
        let token = self.carried.token;
        if let Some(slot) = self.slot {
            code.call("spread_wait", &[], &[slot.workspace, slot.index, token.into()]);
        } else if self.plan.usage.splits {
            let word = self.cluster_word(code);
            code.call("fused_wait", &[], &[word, token.into()]);
        } else if self.plan.fused_blocks() > 1 && self.plan.usage.has_block_barriers {
            code.call("fused_meet", &[], &[]);
        } else {
            code.emit(ControlOp::Barrier(BarrierKind::Sync), &[], &[imm(0), imm(0)]);
        }
        code.assign(token, imm(0));
    }

    /// A barrier waits only for the threads that have not exited.
    fn leave(&self, code: &mut Code) {
        let (token, threads) = (self.carried.token.into(), self.cluster_threads(code));
        if self.plan.usage.keeps_block_barriers(self.plan.fused_blocks()) {
            let word = self.block_word(code);
            code.call("fused_leave", &[], &[word, self.threads, imm(0)]);
        }
        if let Some(Slot { workspace, slots, cluster, clusters, .. }) = self.slot {
            code.call("spread_leave", &[], &[workspace, slots, cluster, clusters, threads, token]);
        } else if self.plan.usage.splits {
            let word = self.cluster_word(code);
            code.call("fused_leave", &[], &[word, threads, token]);
        }
    }
}
