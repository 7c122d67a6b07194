//! The steps of [matrix products](crate::cpu::tiles). Each kind is a function of its own.

mod bfloats;
mod columns;
mod multiply;
mod pack;
mod rows;

use super::registers::Held;
use super::{Emitter, LANES};
use crate::cpu::tiles::IN_FRAME;
use crate::ir::tile::{REGISTER_BYTES, TileOp};
use crate::ir::{IntType, IntegerOp, Op, Operand, Width};
use crate::llvm::{Builder, Element, Label, Type, Value};
use crate::lower;
use std::cell::{Cell, OnceCell};
use std::fmt::Debug;

const WORDS: Type = Type::I32.with_lanes(LANES);

/// Of every slot.
const ALIGNMENT: u32 = 64;

#[derive(Default)]
pub struct State {
    scratch: OnceCell<Value>,
    /// Its header, and the number of the trip.
    open_loop: Cell<Option<(Label, Value)>>,
}

fn number(constant: &Held) -> u64 {
    constant.affine().number().expect("slots and offsets are constants")
}

fn fma(b: &Builder<'_>, operands: [Value; 3]) -> Value {
    b.bitcast(
        b.lanewise("fma", &operands.map(|it| b.reinterpret(it, Element::F32))),
        operands[2].ty,
    )
}

impl Emitter<'_, '_> {
    pub(super) fn tile(&self, op: TileOp, src: &[Operand], operands: &[Held]) -> Option<Value> {
        let (b, slot) = (self.b, |index: usize| self.slot(number(&operands[index])));
        let indexed = || b.index(slot(0), WORDS, operands[1].lane(b, 0));
        match op {
            TileOp::Get { .. } => return Some(b.load(WORDS, indexed(), ALIGNMENT)),
            TileOp::Put { .. } => drop(b.store(operands[2].vector(b), indexed(), ALIGNMENT)),
            TileOp::Repeat => {
                let (before, header) = (b.here(), b.label());
                b.jump(header);
                b.move_to(header);
                let trip = b.phi(Type::I32);
                b.add_incoming(trip, b.i32(0), before);
                self.tiles.open_loop.set(Some((header, trip)));
                return Some(trip);
            }
            TileOp::Again { trips } => {
                let (header, trip) = self.tiles.open_loop.take().expect("a loop has begun");
                let (next, after) = (b.add(trip, 1), b.label());
                b.add_incoming(trip, next, b.here());
                b.branch(b.ne(next, u64::from(trips)), header, after);
                b.move_to(after);
            }
            TileOp::Pack { factor, sources } => {
                self.require_whole_warp();
                let (tiles, mut arguments) = self.find_tiles(&sources, &src[1..], &operands[1..]);
                arguments.push(slot(0));
                self.call_step((factor, &tiles), &arguments, |params| {
                    let tiles = Vec::from_iter(tiles.iter().map(|it| it.load(b, params)));
                    self.pack(factor, &tiles, params[params.len() - 1]);
                });
            }
            TileOp::Multiply { kernel, adds } => {
                let arguments = [0, 1, 2].map(slot);
                self.call_step(op, &arguments, |it| {
                    self.multiply(kernel, adds, [it[0], it[1], it[2]])
                });
            }
        }
        None
    }

    fn call_step(&self, kind: impl Debug, arguments: &[Value], body: impl FnOnce(&[Value])) {
        let name = format!("{kind:?}").replace(|c: char| !c.is_alphanumeric() && c != '-', ".");
        // Nobody reads the result, but without a vector LLVM puts a `vzeroupper` on both sides of a call.
        let result = self.vector_type();
        self.b.call_outlined(&name, result, arguments, |params| {
            self.b.flag(self.b.current_function(), None, "noinline");
            body(params);
            Some(self.b.int(result, 0))
        });
    }

    fn slot(&self, slot: u64) -> Value {
        let offset = (slot & !IN_FRAME) as usize;
        match slot & IN_FRAME {
            0 => self.b.field(self.scratch(), rows::TABLE_BYTES + offset),
            _ => self.b.field(self.frame, self.input.frame.tiles_offset as usize + offset),
        }
    }

    /// The tables of rows, and then the slots on the stack.
    fn scratch(&self) -> Value {
        let bytes = rows::TABLE_BYTES as u32 + self.input.frame.tiles.stack;
        *self.tiles.scratch.get_or_init(|| self.b.variable(Type::I64.with_lanes(bytes / 8)))
    }

    fn register(&self, slot: Value, index: u32) -> Value {
        self.b.field(slot, (index * REGISTER_BYTES) as usize)
    }

    /// Adds the products of A's bytes with bytes of the other signedness.
    fn dot_bytes(&self, a_is_signed: bool, [x, y, sum]: [Value; 3]) -> Value {
        let ty = IntType { width: Width::B32, signed: a_is_signed };
        let op = Op::Integer(IntegerOp::Dot4 { b_signed: !a_is_signed }, ty);
        lower::arithmetic(self.b, &self.native, op, &[x, y, sum])[0]
    }
}
