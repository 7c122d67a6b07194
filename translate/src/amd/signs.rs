//! Keeps operations on sign bits out of vectors.
//!
//! LLVM 22 folds an integer `and`, `or` or `xor` of the sign bit into the modifiers of a user that
//! reads a float. If that user reads one element of a pair, instruction selection may crash.

use crate::llvm::{Builder, Opcode, Type};

const SIGN: u64 = 1 << 31;

pub fn split_pairs(b: &Builder) {
    for pair in b.all_instructions().into_iter().filter(|it| it.ty == Type::I32.with_lanes(2)) {
        let operation = match b.opcode(pair) {
            Some(Opcode::LLVMAnd) => Builder::and,
            Some(Opcode::LLVMOr) => Builder::or,
            Some(Opcode::LLVMXor) => Builder::xor,
            _ => continue,
        };
        let operands = b.operands(pair);
        if let Some(mask) = b.constant(operands[1]).filter(|&it| it == SIGN || it == SIGN - 1) {
            b.move_before(pair);
            let element = |lane| operation(b, b.extract(operands[0], b.i32(lane)), mask);
            b.replace(pair, b.vector(&[element(0), element(1)]));
        }
    }
}
