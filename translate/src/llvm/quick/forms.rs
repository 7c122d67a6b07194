//! Tells instructions apart by all that their code depends on.

use super::{constants, lacks};
use crate::llvm::edit::{type_of, value};
use crate::llvm::{Builder, Element, Function, Opcode, Type, Value};
use anywarp_contract::CompileError;
use indexmap::IndexMap;
use inkwell::llvm_sys::LLVMAttributeFunctionIndex;
use inkwell::llvm_sys::prelude::LLVMValueRef;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

/// Means the same in every module.
pub type Key = SmallVec<[u32; 12]>;
pub type Forms = IndexMap<Key, Form, FxBuildHasher>;

#[derive(Clone, Copy)]
pub struct Form {
    /// An instruction of this form, or a constant to store.
    pub sample: Value,
    /// The sample repeats one scalar, which is the only operand.
    pub is_splat: bool,
    pub has_effects: bool,
    /// It calls the host's code.
    pub leaves: bool,
}

fn code(ty: Type) -> u32 {
    let kind = match ty.element {
        Element::Void | Element::Other | Element::Int(_) => 0,
        Element::F16 | Element::F32 | Element::F64 => 1,
        Element::BF16 => 2,
        Element::Pointer(_) => 3,
    };
    kind | ty.bits() << 2 | ty.lanes << 16
}

fn attribute(function: LLVMValueRef, index: u32, name: &str) -> Option<u64> {
    let kind = llvm!(LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()));
    let attribute = llvm!(LLVMGetEnumAttributeAtIndex(function, index, kind));
    (!attribute.is_null()).then(|| llvm!(LLVMGetEnumAttributeValue(attribute)))
}

/// Each operand, a callee too, and whether the routine has it built in.
pub fn operands(b: &Builder<'_>, instruction: Value) -> SmallVec<[(Value, bool); 4]> {
    use Opcode::{LLVMSDiv, LLVMSRem, LLVMShuffleVector, LLVMUDiv, LLVMURem};
    let operand = |index: u32| {
        let it = value(llvm!(LLVMGetOperand(instruction.raw, index)));
        let is_constant = llvm!(LLVMIsConstant(it.raw)) != 0;
        let is_built_in = match (b.opcode(instruction), b.callee(instruction)) {
            (Some(Opcode::LLVMCall), None) => !llvm!(LLVMIsAInlineAsm(it.raw)).is_null(),
            _ if !is_constant => false,
            (_, Some(callee)) => {
                callee.raw == it.raw || attribute(callee.raw, index + 1, "immarg").is_some()
            }
            // x86 divides one lane at a time.
            (Some(LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem), _) => index == 1 && it.ty.lanes > 1,
            (Some(LLVMShuffleVector), _) => constants::is_undefined(it),
            _ => false,
        };
        (it, is_built_in)
    };
    (0..llvm!(LLVMGetNumOperands(instruction.raw)) as u32).map(operand).collect()
}

pub fn mask(shuffle: Value) -> impl Iterator<Item = u32> + Clone {
    (0..shuffle.ty.lanes).map(move |lane| llvm!(LLVMGetMaskValue(shuffle.raw, lane)) as u32)
}

impl Form {
    pub fn pure(sample: Value, is_splat: bool) -> Self {
        Self { sample, is_splat, has_effects: false, leaves: false }
    }

    pub fn of(b: &Builder<'_>, sample: Value) -> Self {
        use Opcode::{LLVMAtomicCmpXchg, LLVMAtomicRMW, LLVMCall, LLVMFence, LLVMLoad, LLVMStore};
        let (opcode, callee) = (b.opcode(sample), b.callee(sample));
        let has_effects = match opcode {
            Some(LLVMLoad) => b.is_volatile(sample) || llvm!(LLVMIsAtomic(sample.raw)) != 0,
            Some(LLVMCall) => callee.is_none_or(|it| !is_pure(it)),
            it => matches!(it, Some(LLVMStore | LLVMFence | LLVMAtomicRMW | LLVMAtomicCmpXchg)),
        };
        let leaves = opcode == Some(LLVMCall) && callee.is_none();
        Self { sample, is_splat: false, has_effects, leaves }
    }

    /// `operands` are those that [`operands`] gives, if the sample is an instruction.
    pub fn key(
        b: &Builder<'_>,
        sample: Value,
        operands: &[(Value, bool)],
    ) -> Result<Key, CompileError> {
        let mut key = Key::from_slice(&[code(sample.ty)]);
        match b.opcode(sample) {
            Some(opcode) => modifiers(b, sample, opcode, &mut key),
            None => spell(b, sample, &mut key)?,
        }
        for &(operand, is_built_in) in operands {
            key.push(code(operand.ty) | u32::from(is_built_in) << 31);
            if is_built_in {
                spell(b, operand, &mut key)?;
            }
        }
        Ok(key)
    }
}

fn is_pure(function: Function) -> bool {
    attribute(function.raw, LLVMAttributeFunctionIndex, "memory") == Some(0)
}

/// What an instruction has besides its operands, and that could change its code.
fn modifiers(b: &Builder<'_>, instruction: Value, opcode: Opcode, key: &mut Key) {
    use Opcode::*;
    let raw = instruction.raw;
    key.push(opcode as u32);
    match opcode {
        LLVMICmp => key.push(llvm!(LLVMGetICmpPredicate(raw)) as u32),
        LLVMFCmp => key.push(llvm!(LLVMGetFCmpPredicate(raw)) as u32),
        LLVMShuffleVector => key.extend(mask(instruction)),
        LLVMGetElementPtr => key.push(code(type_of(llvm!(LLVMGetGEPSourceElementType(raw))))),
        LLVMAtomicRMW => key.push(llvm!(LLVMGetAtomicRMWBinOp(raw)) as u32),
        LLVMLoad | LLVMStore => {
            key.extend([llvm!(LLVMGetAlignment(raw)), b.is_volatile(instruction).into()]);
        }
        LLVMUDiv | LLVMSDiv | LLVMLShr | LLVMAShr => key.push(llvm!(LLVMGetExact(raw)) as u32),
        LLVMOr => key.push(llvm!(LLVMGetIsDisjoint(raw)) as u32),
        LLVMZExt | LLVMUIToFP => key.push(llvm!(LLVMGetNNeg(raw)) as u32),
        _ => {}
    }
    if llvm!(LLVMCanValueUseFastMathFlags(raw)) != 0 {
        key.push(llvm!(LLVMGetFastMathFlags(raw)));
    }
    if let Some(it) = b.synchronisation(instruction, &[]) {
        key.extend([it.ordering as u32, llvm!(LLVMGetAtomicSyncScopeID(raw))]);
    }
}

/// Adds a constant, an intrinsic or a piece of assembly to the key.
fn spell(b: &Builder<'_>, constant: Value, key: &mut Key) -> Result<(), CompileError> {
    let is_function = !llvm!(LLVMIsAFunction(constant.raw)).is_null();
    let mut bytes = Vec::new();
    if is_function && llvm!(LLVMGetIntrinsicID(constant.raw)) != 0 {
        key.push(llvm!(LLVMGetIntrinsicID(constant.raw)));
    } else if constants::is_undefined(constant) {
        key.push(u32::MAX);
    } else {
        if llvm!(LLVMIsConstant(constant.raw)) == 0
            || constants::append(b, constant, &mut bytes).is_none()
        {
            bytes = b.describe(constant).into_bytes();
            if bytes.contains(&b'@') {
                return Err(lacks("a symbol's address"));
            }
        }
        key.push(bytes.len() as u32);
        key.extend(bytes.into_iter().map(u32::from));
    }
    Ok(())
}
