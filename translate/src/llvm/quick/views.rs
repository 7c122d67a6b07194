//! Instructions that only name or move bytes, and so need no routine.

use super::forms::{self, Form, Key};
use super::read::{Outcome, Reader};
use super::steps::Kind;
use super::stored::{self, is_exact, lane_bytes};
use crate::llvm::edit::value;
use crate::llvm::{Opcode, Value};

pub fn operand(instruction: Value, index: u32) -> Value {
    value(llvm!(LLVMGetOperand(instruction.raw, index)))
}

fn has_one_use(value: Value) -> bool {
    llvm!(LLVMGetNextUse(inkwell::llvm_sys::core::LLVMGetFirstUse(value.raw))).is_null()
}

impl Reader<'_, '_> {
    /// Returns whether it has dealt with the instruction.
    pub fn without_routine(&mut self, it: Value, opcode: Opcode) -> Outcome<bool> {
        match opcode {
            Opcode::LLVMInsertElement => return self.insert(it),
            Opcode::LLVMShuffleVector if forms::mask(it).all(|lane| lane == 0) => {
                let source = operand(it, 0);
                let is_inserted = self.b.opcode(source) == Some(Opcode::LLVMInsertElement)
                    && self.b.constant(operand(source, 2)) == Some(0);
                let scalar = self.place(if is_inserted { operand(source, 1) } else { source })?;
                let key = Key::from_slice(&[u32::MAX, it.ty.bits(), it.ty.lanes]);
                self.routine(it, key, || Form::pure(it, true), &[scalar]);
            }
            _ => {
                let Some((whole, offset)) = self.part(it, opcode) else { return Ok(false) };
                let place = self.place(whole)?.plus(offset);
                self.places.insert(it.raw, place);
            }
        }
        Ok(true)
    }

    /// The operand whose bytes, from some offset on, are the result's.
    fn part(&self, it: Value, opcode: Opcode) -> Option<(Value, u32)> {
        use Opcode::*;
        let (b, first) = (self.b, || operand(it, 0));
        let lane = |index: u32| Some((first(), index * lane_bytes(it.ty)));
        match opcode {
            LLVMFreeze => lane(0),
            LLVMTrunc if it.ty.lanes == 1 => lane(0),
            LLVMBitCast | LLVMPtrToInt | LLVMIntToPtr => {
                let from = first().ty;
                let is_same = stored::bytes(from) == stored::bytes(it.ty);
                lane(0).filter(|_| is_same && is_exact(from) && is_exact(it.ty))
            }
            LLVMExtractElement => lane(self.lane_of(first(), operand(it, 1))?),
            LLVMExtractValue => Some((first(), stored::fields(first())[b.field_index(it)].0)),
            LLVMShuffleVector => {
                let start = forms::mask(it).next()?;
                let is_inside = start.checked_add(it.ty.lanes)? <= first().ty.lanes;
                lane(start).filter(|_| is_inside && forms::mask(it).eq(start..start + it.ty.lanes))
            }
            LLVMCall if it.ty.bits() == 1 && it.ty.lanes == 1 => {
                b.name(b.callee(it)?).starts_with("llvm.expect.").then(|| lane(0))?
            }
            _ => None,
        }
    }

    fn lane_of(&self, vector: Value, index: Value) -> Option<u32> {
        self.b.constant(index).filter(|&it| it < vector.ty.lanes.into()).map(|it| it as u32)
    }

    /// A chain of insertions fills one place.
    fn insert(&mut self, it: Value) -> Outcome<bool> {
        let (vector, block) = (operand(it, 0), |it: Value| llvm!(LLVMGetInstructionParent(it.raw)));
        let Some(lane) = self.lane_of(vector, operand(it, 2)) else { return Ok(false) };
        let is_link = self.b.opcode(vector) == Some(Opcode::LLVMInsertElement)
            && self.lane_of(vector, operand(vector, 2)).is_some()
            && has_one_use(vector)
            && block(vector) == block(it);
        let place = if is_link { self.place(vector)? } else { self.define(it, Kind::Value) };
        if !is_link {
            self.copy(place, vector)?;
        }
        self.places.insert(it.raw, place);
        self.copy(place.plus(lane * lane_bytes(it.ty)), operand(it, 1))?;
        Ok(true)
    }
}
