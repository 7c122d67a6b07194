//! Branches, and the values that they carry to phis.

use super::read::{Outcome, Reader};
use super::steps::{Action, Kind};
use super::{lacks, stored};
use crate::llvm::edit::value;
use crate::llvm::{Label, Opcode, Type, Value};
use smallvec::SmallVec;

impl Reader<'_, '_> {
    /// At a loop's header the next value may arrive while this one is still in use.
    pub fn phi(&mut self, phi: Value, block: Label) {
        let arrival = self.arrivals[&phi.raw];
        let goes_back = |from| self.numbers.get(from) >= self.numbers.get(&block);
        if self.b.incoming_blocks(phi).iter().any(goes_back) {
            self.storages[arrival.storage().expect("it has one")].kind = Kind::Variable;
            let place = self.define(phi, Kind::Value);
            self.copy_bytes(place, arrival, stored::size_of(phi));
        } else {
            self.places.insert(phi.raw, arrival);
        }
    }

    pub fn branch(&mut self, branch: Value, block: Label) -> Outcome {
        let (b, successors) = (self.b, self.b.successors(block));
        for phi in successors.iter().flat_map(|&it| b.phis(it)) {
            if !self.arrivals.contains_key(&phi.raw) {
                let arrival = self.storage(stored::size_of(phi), Kind::Value);
                self.arrivals.insert(phi.raw, arrival);
            }
            let index = b.incoming_blocks(phi).iter().position(|&it| it == block);
            let index = index.expect("a phi covers every predecessor") as u32;
            self.copy(self.arrivals[&phi.raw], value(llvm!(LLVMGetIncomingValue(phi.raw, index))))?;
        }
        let mut targets: SmallVec<[u32; 2]> =
            successors.iter().map(|it| self.numbers[it]).collect();
        let next = self.numbers[&block] + 1;
        if b.opcode(branch) == Some(Opcode::LLVMSwitch) {
            let chooser = value(llvm!(LLVMGetOperand(branch.raw, 0)));
            let (place, bytes) = (self.place(chooser)?, stored::bytes(chooser.ty));
            if !matches!(chooser.ty, Type::I32 | Type::I64) {
                return Err(lacks("so narrow a switch"));
            }
            for (index, &target) in (0..).zip(&targets).skip(1) {
                let case = self.place(value(llvm!(LLVMGetSwitchCaseValue(branch.raw, index))))?;
                self.step(Action::Case { bytes, target }, None, &[place, case]);
            }
        } else if targets.len() == 2 {
            let condition = self.place(value(llvm!(LLVMGetCondition(branch.raw))))?;
            let if_true = targets[0] != next;
            targets.rotate_left(if_true.into());
            self.step(Action::JumpIf(if_true, targets[1]), None, &[condition]);
        }
        if targets[0] != next {
            self.step(Action::Jump(targets[0]), None, &[]);
        }
        Ok(())
    }
}
