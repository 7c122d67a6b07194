//! Blocks and branches, in the order that the divergence analysis describes.

use super::Emitter;
use super::lanes::Mask;
use super::shortcuts::Shortcut;
use crate::analysis::divergence::flow::Others;
use crate::ir::{BlockId, FloatOp, IntegerOp, Op, Terminator, Width};
use crate::llvm::{Label, Value};
use anywarp_contract::cpu;
use rustc_hash::FxHashMap;
use std::mem::offset_of;

/// How often a loop is taken to go round.
const TRIPS: u32 = 8;

const MAX_UNTESTED: usize = 4;

impl<'a> Emitter<'a, '_> {
    pub(super) fn blocks(&mut self, ids: &[BlockId]) {
        let mut bodies = FxHashMap::<_, Vec<_>>::default();
        for &id in ids {
            self.loops
                .innermost(id)
                .into_iter()
                .for_each(|it| bodies.entry(it).or_default().push(id));
        }
        for &id in ids {
            let block = &self.input.kernel.blocks[id.index()];
            self.b.move_to(self.label(id));
            if !self.input.analysis.flow[id.index()].reached {
                self.b.unreachable();
                continue;
            }
            self.enter(id);
            self.shuffled.set(0);
            self.forget(bodies.get(&id).map_or(&[], |body| body), Some(id));
            for phi in &block.phis {
                self.define(phi.dst, self.registers.incoming[phi.dst.index()].load(self.b));
            }
            block.instructions.iter().for_each(|instruction| self.instruction(instruction));
            self.terminator(block.terminator);
        }
    }

    pub(super) fn label(&self, id: BlockId) -> Label {
        self.labels[id.index()].expect("a run has every block that it can reach")
    }

    pub(super) fn others(&self) -> &'a Others {
        &self.input.analysis.flow[self.current.index()].others
    }

    /// Where control goes once the running lanes have been sent to `targets`.
    pub(super) fn next(&self, targets: &[BlockId]) -> Label {
        self.others()
            .next(&self.input.analysis.flow, targets)
            .map_or(self.finish, |id| self.label(id))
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
        if self.input.analysis.flow[id.index()].may_be_empty
            && !self.mask.full
            && !self.is_cheaper_than_a_test(id)
        {
            let body = b.label();
            b.branch(b.ne(bits, 0), body, self.next(&[]));
            b.move_to(body);
        }
    }

    /// Whether the block is a little arithmetic on the way to lanes that wait. It does no harm with no
    /// lane on, and a test of the mask would be hard to predict.
    fn is_cheaper_than_a_test(&self, id: BlockId) -> bool {
        let block = &self.input.kernel.blocks[id.index()];
        let is_cheap = |op| match op {
            Op::Integer(op, _) => !matches!(op, IntegerOp::Div | IntegerOp::Rem),
            Op::Float(op, _) => matches!(
                op,
                FloatOp::Add | FloatOp::Sub | FloatOp::Mul | FloatOp::Fma | FloatOp::Neg
            ),
            _ => false,
        };
        self.others()
            .waiting
            .first()
            .is_some_and(|&next| block.terminator == Terminator::Jump(next))
            && block.phis.is_empty()
            && block.instructions.len() <= MAX_UNTESTED
            && block.instructions.iter().all(|it| is_cheap(it.op))
    }

    /// Without this, a value whose block can be skipped would look live all round the loop.
    pub(super) fn forget(&self, body: &[BlockId], header: Option<BlockId>) {
        for &id in body {
            let block = &self.input.kernel.blocks[id.index()];
            block.definitions().for_each(|reg| self.registers.slots[reg.index()].forget(self.b));
            if Some(id) != header {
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
                    if matches!(condition.shortcut, Some(Shortcut::Bits(_))) {
                        self.unless_all_stay([(if_true, mask), (if_false, b.i32(0))], taken);
                    }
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

    /// Lanes that count leave a loop only in its last trips, so the others can do without the blends
    /// for those that leave. Each side comes with what is `taken` if all lanes go there.
    fn unless_all_stay(&self, sides: [(BlockId, Value); 2], taken: Value) {
        let (target, all) = match sides.map(|it| self.loops.leaves(self.current, it.0)) {
            [false, true] => sides[0],
            [true, false] => sides[1],
            _ => return,
        };
        let (b, stay, part) = (self.b, self.b.label(), self.b.label());
        b.branch_with_odds(b.ne(taken, all), part, stay, TRIPS);
        b.move_to(stay);
        self.go(target);
        b.move_to(part);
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
