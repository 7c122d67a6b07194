//! Writes the graph as LLVM IR: a loop over blocks, with their assumptions tested first.

use super::graph::{Assumption, Graph, Id, Node};
use super::order::{self, Task};
use super::prefetch::Prefetches;
use super::windows::Readable;
use crate::cpu::emit::{ENTRY, float_mode};
use crate::ir::Op;
use crate::llvm::{Builder, Element, IntPredicate, Type, Value};
use crate::lower::{self, Native};
use anywarp_contract::cpu::Block;
use anywarp_contract::{CpuFeatures, CpuLevel};
use std::mem::offset_of;

pub struct Emitter<'a, 'ctx> {
    pub b: &'a Builder<'ctx>,
    pub graph: &'a Graph,
    pub level: CpuLevel,
    pub readable: Readable,
    pub prefetches: Prefetches,
    native: Native,
    block: Value,
    /// `blockIdx.x`.
    pub x: Value,
    pub values: Vec<Option<Value>>,
}

pub fn kernel(b: &Builder<'_>, graph: &Graph, features: CpuFeatures, flushes: bool) {
    let types = [Type::POINTER, Type::I32];
    let entry = b.function(ENTRY, Type::I32, &types);
    b.flag(entry, None, "nounwind");
    let mut arguments = b.begin(entry, &types);
    let done = b.variable(Type::I32);
    arguments.push(done);
    let run = |arguments: &[Value]| {
        let block = arguments[0];
        let mut emitter = Emitter {
            b,
            graph,
            level: features.level,
            readable: Readable::new(graph),
            prefetches: Prefetches::default(),
            native: Native { flushes, ..crate::cpu::native(features) },
            block,
            x: b.load(Type::I32, b.field(block, offset_of!(Block, id)), 4),
            values: vec![None; graph.nodes.len()],
        };
        b.store(emitter.blocks(arguments[1]), arguments[2], 4);
    };
    if flushes {
        float_mode::leave_open(b, entry);
        float_mode::switched(b, "blocks", true, &arguments, run);
    } else {
        run(&arguments);
    }
    b.ret(Some(b.load(Type::I32, done, 4)));
}

impl Emitter<'_, '_> {
    /// Returns how many have run.
    fn blocks(&mut self, count: Value) -> Value {
        let (b, graph, first) = (self.b, self.graph, self.x);
        let (once, tasks) = order::plan(graph);
        let (finish, done) = (b.label(), b.variable(Type::I32));
        let check = |this: &mut Self, only_varying: bool| {
            for (&assumption, &bounds) in &graph.assumptions {
                let (Assumption::Is(id, _) | Assumption::Within(id, _)) = assumption;
                if graph.facts[id].varies || !only_varying {
                    let (holds, next) = (this.holds(assumption, bounds), b.label());
                    b.branch(b.likely(holds), next, finish);
                    b.move_to(next);
                }
            }
        };
        // Only a block that passes is sure to make the loads that all blocks share.
        b.store(b.i32(0), done, 4);
        check(self, false);
        once.into_iter().for_each(|id| _ = self.value(id));
        self.values
            .iter_mut()
            .zip(&graph.facts)
            .filter(|it| it.1.varies)
            .for_each(|it| *it.0 = None);
        b.repeat(&[b.i32(0)], |index| {
            self.x = b.add(first, index[0]);
            self.look_ahead();
            check(self, true);
            for task in tasks {
                match task {
                    Task::Compute(id) => _ = self.value(id),
                    Task::Store(store) => {
                        let mut value = self.value(store.value);
                        if value.ty.lanes as usize > store.count {
                            value = b.permute(value, 0..store.count as u32);
                        }
                        let base = b.int_to_pointer(self.value(store.base), Element::Pointer(0));
                        b.store(value, b.field(base, store.offset as usize), 1);
                    }
                }
            }
            let next = b.add(index[0], 1);
            b.store(next, done, 4);
            (vec![next], b.ne(next, count))
        });
        b.jump(finish);
        b.move_to(finish);
        b.load(Type::I32, done, 4)
    }

    fn holds(&mut self, assumption: Assumption, (least, most): (i64, i64)) -> Value {
        let b = self.b;
        match assumption {
            Assumption::Is(id, truth) => b.eq(self.value(id), u64::from(truth)),
            Assumption::Within(id, ty) => {
                let value = b.resize(self.value(id), 64, ty.signed);
                let is_above = b.icmp(IntPredicate::SGE, value, least as u64);
                b.and(is_above, b.icmp(IntPredicate::SLE, value, most as u64))
            }
        }
    }

    pub fn value(&mut self, id: Id) -> Value {
        if let Some(value) = self.values[id] {
            return value;
        }
        let (b, graph) = (self.b, self.graph);
        let fixed =
            |ty, pointer, at| b.annotate(b.load(ty, b.field(pointer, at), 1), "invariant.load");
        let value = match graph.nodes[id] {
            Node::Argument(offset, width) => {
                let arguments = fixed(Type::POINTER, self.block, offset_of!(Block, arguments));
                fixed(Type::of(width), arguments, offset)
            }
            Node::BlockId(0) => self.x,
            Node::BlockId(axis) => {
                fixed(Type::I32, self.block, offset_of!(Block, id) + 4 * usize::from(axis))
            }
            Node::Memory { base, .. } => b.int_to_pointer(self.value(base), Element::Pointer(0)),
            Node::LoadIf { memory, offset, width, condition, truth } => {
                let (pointer, ty) = (b.field(self.value(memory), offset as usize), Type::of(width));
                let is_due = b.eq(self.value(condition), u64::from(truth));
                b.if_else(is_due, || vec![b.load(ty, pointer, 1)], || vec![b.int(ty, 0)])[0]
            }
            Node::Apply { op, ref operands, result } => {
                let operands = Vec::from_iter(operands.iter().map(|&it| self.operand(op, it)));
                lower::arithmetic(b, &self.native, op, &operands)[result]
            }
            Node::Assemble(width, ref cells) => self.assemble(width, cells, false),
        };
        *self.values[id].insert(value)
    }

    /// An instruction that flushes its operands can take them from before their own flush.
    fn operand(&mut self, user: Op, id: Id) -> Value {
        let graph = self.graph;
        match graph.nodes[id] {
            Node::Assemble(width, ref cells)
                if lower::flushes_by_itself(&self.native, user) && self.values[id].is_none() =>
            {
                self.assemble(width, cells, true)
            }
            _ => self.value(id),
        }
    }
}
