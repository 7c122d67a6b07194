//! Blocks and branches, in the order that the divergence analysis describes.

use super::Emitter;
use super::lanes::Mask;
use crate::analysis::divergence::flow::Others;
use crate::ir::cfg::{self, Loops};
use crate::ir::{BlockId, Terminator, Width};
use crate::llvm::{Label, Value};
use anywarp_contract::cpu;
use std::mem::offset_of;

impl<'a> Emitter<'a, '_> {
    pub(super) fn blocks(&mut self) {
        let kernel = self.input.kernel;
        let loops = Loops::new(&cfg::predecessors(kernel));
        let mut bodies = vec![Vec::new(); kernel.blocks.len()];
        kernel.ids().for_each(|id| {
            loops.innermost(id).into_iter().for_each(|header| bodies[header.index()].push(id))
        });
        for (id, block) in kernel.ids().zip(&kernel.blocks) {
            self.b.move_to(self.labels[id.index()]);
            if !self.input.analysis.flow[id.index()].reached {
                self.b.unreachable();
                continue;
            }
            self.enter(id);
            self.shuffled.set(0);
            self.start_iteration(&bodies[id.index()]);
            for phi in &block.phis {
                self.define(phi.dst, self.registers.incoming[phi.dst.index()].load(self.b));
            }
            block.instructions.iter().for_each(|instruction| self.instruction(instruction));
            self.terminator(block.terminator);
        }
    }

    pub(super) fn others(&self) -> &'a Others {
        &self.input.analysis.flow[self.current.index()].others
    }

    /// Where control goes once the running lanes have been sent to `targets`.
    pub(super) fn next(&self, targets: &[BlockId]) -> Label {
        self.others()
            .next(&self.input.analysis.flow, targets)
            .map_or(self.finish, |id| self.labels[id.index()])
    }

    fn enter(&mut self, id: BlockId) {
        self.current = id;
        let (b, others, waiting) = (self.b, self.others(), self.variables.waiting[id.index()]);
        let bits = match others.waiting[..] {
            [] if others.none() => b.i32(Mask::all(self.input.lanes)),
            [] => self.load_i32(self.variables.running),
            _ => self.load_i32(waiting),
        };
        self.store_i32(b.i32(0), waiting);
        self.mask = Mask { bits, full: others.none(), lanes: self.input.lanes };
        if self.input.analysis.flow[id.index()].may_be_empty && !self.mask.full {
            let body = b.label();
            b.branch(b.ne(bits, 0), body, self.next(&[]));
            b.move_to(body);
        }
    }

    /// Without this, a value whose block can be skipped would look live all round the loop.
    fn start_iteration(&self, body: &[BlockId]) {
        for &id in body {
            let block = &self.input.kernel.blocks[id.index()];
            block.definitions().for_each(|reg| self.registers.slots[reg.index()].forget(self.b));
            if id != self.current {
                block
                    .phis
                    .iter()
                    .for_each(|phi| self.registers.incoming[phi.dst.index()].forget(self.b));
            }
        }
    }

    fn terminator(&self, terminator: Terminator) {
        let (b, mask) = (self.b, self.mask.bits);
        match terminator {
            Terminator::Jump(target) => match self.input.analysis.flow[target.index()].wait {
                Some(wait) => self.suspend(wait, target),
                None => self.go(target),
            },
            Terminator::Branch { condition, if_true, if_false } => {
                let condition = self.read(condition, Width::Pred);
                if condition.shape.is_uniform() {
                    let edges = [b.label(), b.label()];
                    b.branch(condition.lane(b, 0), edges[0], edges[1]);
                    for (edge, target) in edges.into_iter().zip([if_true, if_false]) {
                        b.move_to(edge);
                        self.go(target);
                    }
                } else {
                    let taken = b.and(condition.bits(b), mask);
                    self.send(taken, if_true);
                    self.send(b.xor(taken, mask), if_false);
                    b.jump(self.next(&[if_true, if_false]));
                }
            }
            Terminator::Return | Terminator::Exit => {
                self.exit(mask);
                b.jump(self.next(&[]));
            }
            Terminator::Trap => {
                self.note_trap(anywarp_contract::fault::TRAP);
                b.jump(self.finish);
            }
        }
    }

    pub(super) fn note_trap(&self, bits: u32) {
        let trapped = self.b.field(self.block, offset_of!(cpu::Block, trapped));
        self.store_i32(self.b.or(self.load_i32(trapped), u64::from(bits)), trapped);
    }

    pub(super) fn trap_unless(&self, condition: Value) {
        let (b, goes_on, stops) = (self.b, self.b.label(), self.b.label());
        b.branch(b.likely(condition), goes_on, stops);
        b.move_to(stops);
        self.note_trap(anywarp_contract::fault::TRAP);
        b.jump(self.finish);
        b.move_to(goes_on);
    }

    /// Sends all running lanes to `target`, and goes on.
    pub(super) fn go(&self, target: BlockId) {
        self.send(self.mask.bits, target);
        self.b.jump(self.next(&[target]));
    }

    fn send(&self, lanes: Value, target: BlockId) {
        let (b, block) = (self.b, &self.input.kernel.blocks[target.index()]);
        if block.is_exit() {
            return self.exit(lanes);
        }
        let joins = self.others().waiting.contains(&target);
        for phi in &block.phis {
            let slots = &self.registers.incoming[phi.dst.index()];
            let mut components = self
                .read(phi.from(self.current), self.input.kernel.width(phi.dst))
                .loosened(b, &self.result_shape(phi.dst));
            if joins {
                components[0] = b.select(self.mask_vector(lanes), components[0], slots.load(b)[0]);
            }
            slots.store(b, &components);
        }
        let waiting = self.variables.waiting[target.index()];
        self.store_i32(if joins { b.or(self.load_i32(waiting), lanes) } else { lanes }, waiting);
    }

    fn exit(&self, lanes: Value) {
        self.remove(lanes, self.variables.running);
        self.remove(lanes, self.variables.alive);
    }

    pub(super) fn remove(&self, lanes: Value, variable: Value) {
        self.store_i32(self.b.and(self.load_i32(variable), self.b.not(lanes)), variable);
    }
}
