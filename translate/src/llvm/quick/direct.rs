//! The commonest instructions that are one of x86's: plain accesses, and the sums in their addresses.

use super::read::{Outcome, Reader};
use super::steps::{Action, Integer, Kind, Place};
use super::stored::{self, is_exact};
use super::views::operand;
use crate::llvm::edit::type_of;
use crate::llvm::{Opcode, Type, Value};

impl Reader<'_, '_> {
    /// Returns whether it has dealt with the instruction.
    pub fn direct(&mut self, it: Value, opcode: Opcode) -> Outcome<bool> {
        use Opcode::*;
        if matches!(opcode, LLVMLoad | LLVMStore) {
            return self.access(it, opcode == LLVMStore);
        }
        if !matches!(it.ty, Type::I32 | Type::I64 | Type::POINTER) {
            return Ok(false);
        }
        let count = llvm!(LLVMGetNumOperands(it.raw)) as u32;
        let op = match opcode {
            LLVMAdd => Integer::Add,
            LLVMSub => Integer::Sub,
            LLVMMul => Integer::Mul,
            LLVMAnd => Integer::And,
            LLVMOr => Integer::Or,
            LLVMXor => Integer::Xor,
            LLVMSExt if operand(it, 0).ty == Type::I32 => Integer::SignExtend,
            LLVMZExt if operand(it, 0).ty == Type::I32 => Integer::ZeroExtend,
            LLVMGetElementPtr if stride(it) == Some(1) && operand(it, 1).ty == Type::I64 => {
                Integer::Add
            }
            _ => return Ok(false),
        };
        let places = [self.place(operand(it, 0))?, self.place(operand(it, count - 1))?];
        self.once(it, Action::Integer { op, bytes: stored::bytes(it.ty) }, &places);
        Ok(true)
    }

    fn access(&mut self, it: Value, stores: bool) -> Outcome<bool> {
        let accessed = if stores { operand(it, 0) } else { it };
        let (pointer, offset) = self.base_of(operand(it, stores.into()));
        let bytes = stored::bytes(accessed.ty);
        if let Some(place) = self.named(pointer, offset, accessed.ty) {
            let is_variable = self.kind(place) == Some(Kind::Variable);
            let contents = match self.contents.get(&place).copied() {
                _ if stores => {
                    self.copy(place, accessed)?;
                    self.place(accessed)?
                }
                Some(known) => *self.places.entry(it.raw).or_insert(known),
                None => {
                    let loaded = self.define(it, Kind::Value);
                    self.copy_bytes(loaded, place, bytes);
                    loaded
                }
            };
            self.contents.extend(is_variable.then_some((place, contents)));
            return Ok(true);
        }
        if !is_exact(accessed.ty) || self.b.is_volatile(it) || llvm!(LLVMIsAtomic(it.raw)) != 0 {
            return Ok(false);
        }
        let pointer = self.place(pointer)?;
        if stores {
            let value = self.place(accessed)?;
            self.step(Action::Store { bytes, offset }, None, &[pointer, value]);
        } else if llvm!(LLVMHasMetadata(it.raw)) != 0 && self.b.is_marked(it, "invariant.load") {
            self.once(it, Action::Load { bytes, offset }, &[pointer]);
        } else {
            let result = self.define(it, Kind::Value);
            self.step(Action::Load { bytes, offset }, Some(result), &[pointer]);
        }
        Ok(true)
    }

    /// The pointer as another one plus a constant.
    fn base_of(&self, mut pointer: Value) -> (Value, i32) {
        let mut offset = 0;
        while self.b.opcode(pointer) == Some(Opcode::LLVMGetElementPtr)
            && let Some(stride) = stride(pointer)
            && let index = llvm!(LLVMIsAConstantInt(operand(pointer, 1).raw))
            && !index.is_null()
            && let steps = i128::from(llvm!(LLVMConstIntGetSExtValue(index)))
            && let sum = i128::from(offset) + steps * i128::from(stride)
            && sum.abs() < 1 << 30
        {
            (pointer, offset) = (operand(pointer, 0), sum as i32);
        }
        (pointer, offset)
    }

    /// The place in an `alloca` that an access names, if that can be a copy.
    fn named(&self, pointer: Value, offset: i32, ty: Type) -> Option<Place> {
        if llvm!(LLVMIsAAllocaInst(pointer.raw)).is_null() {
            return None;
        }
        let (place, offset) = (self.places[&pointer.raw], u32::try_from(offset).ok()?);
        let storage = self.storages[place.storage()?];
        let fits = is_exact(ty) && offset + stored::bytes(ty) <= storage.bytes;
        (storage.kind == Kind::Variable || fits).then(|| place.plus(offset))
    }
}

/// The bytes that a `getelementptr` with one index counts in.
fn stride(address: Value) -> Option<u32> {
    let element = type_of(llvm!(LLVMGetGEPSourceElementType(address.raw)));
    let is_plain = llvm!(LLVMGetNumOperands(address.raw)) == 2 && element.lanes == 1;
    (is_plain && is_exact(element)).then(|| stored::bytes(element))
}
