//! Rejects whatever LLVM's SPIR-V target or one of Intel's compilers is not known to get right.
//!
//! Several such constructs run on Intel's CPU runtime and are silently wrong on a GPU, so no test
//! without a GPU would notice them. That is why this lists what is allowed, not what is forbidden.

use super::binary::{self, EXECUTION_MODE};
use super::builtins::{GLOBAL_POINTER, LOCAL, LOCAL_MEMORY, plain_name, scope};
use super::dpas;
use super::legalise::{intrinsic_name, is_legal_width, observed_pointer};
use crate::analysis::lock_step;
use crate::gpu::hardware::GLOBAL;
use crate::ir::{Body, WARP_SIZE};
use crate::llvm::{Builder, Element, Function, Label, Opcode, SyncScope, Type, Value};
use crate::passes::structure;
use anywarp_contract::CompileError;
use anywarp_contract::intel::ENTRY_POINT;
use rustc_hash::{FxHashMap, FxHashSet};

const MOST_ARGUMENT_BYTES: usize = 2048;

/// Those that LLVM turns into an instruction of the same meaning.
const INTRINSICS: &str = "abs ceil copysign ctlz ctpop cttz exp2 fabs floor fma maxnum minnum \
    roundeven sadd.sat smax smin sqrt ssub.sat trunc uadd.sat umax umin usub.sat";

const BUILTINS: &str = "__spirv_GroupNonUniformBallot __spirv_GroupNonUniformShuffle \
    __spirv_GroupNonUniformShuffleXor __spirv_GroupNonUniformIAdd __spirv_GroupNonUniformSMin \
    __spirv_GroupNonUniformUMin __spirv_GroupNonUniformSMax __spirv_GroupNonUniformUMax \
    __spirv_GroupNonUniformBitwiseAnd __spirv_GroupNonUniformBitwiseOr \
    __spirv_GroupNonUniformBitwiseXor __spirv_SpecConstant \
    clock_read_sub_group dot_4x8packed_ss_int dot_4x8packed_uu_uint get_global_offset get_group_id \
    get_sub_group_id get_sub_group_local_id ldexp mul_hi rotate rsqrt";

fn rejection(what: impl std::fmt::Display) -> CompileError {
    CompileError::Bug(format!("the SPIR-V would have {what}"))
}

/// OpenCL's barrier must be reached by every thread of the block.
pub fn barriers(kernel: &Body, threads: u32) -> Result<(), CompileError> {
    if threads <= WARP_SIZE || !kernel.instructions().any(|it| it.op.is_barrier()) {
        return Ok(());
    }
    let mut arranged = kernel.clone();
    structure::arrange(&mut arranged);
    match lock_step::barriers_are_uniform(&arranged, threads) {
        true => Ok(()),
        false => Err(rejection("a barrier that some threads may not reach")),
    }
}

/// Checks what LLVM's SPIR-V target is about to get.
pub fn module(b: &Builder) -> Result<(), CompileError> {
    if let Some(&variable) = b.global_variables().first() {
        return Err(rejection(format_args!("a variable of the module: {}", b.describe(variable))));
    }
    let functions = b.definitions();
    for &function in &functions {
        // No argument takes more than 8 bytes, with its padding.
        if b.name(function) == ENTRY_POINT && 8 * b.params(function).len() > MOST_ARGUMENT_BYTES {
            return Err(rejection(format_args!("arguments of over {MOST_ARGUMENT_BYTES} bytes")));
        }
        if let Some(fault) = b.params(function).iter().find_map(|param| type_fault(param.ty)) {
            return Err(rejection(format_args!("{fault} as a parameter")));
        }
        if !is_reducible(b, function) {
            return Err(rejection("an irreducible loop"));
        }
        if calls_itself(b, function, &functions) {
            return Err(rejection("recursion"));
        }
        for instruction in b.instructions(function) {
            if let Some(fault) = fault(b, instruction, &functions) {
                return Err(rejection(format_args!("{fault}: {}", b.describe(instruction))));
            }
        }
    }
    Ok(())
}

fn type_fault(ty: Type) -> Option<&'static str> {
    match ty.element {
        _ if !matches!(ty.lanes, 1 | 2 | 4 | 8 | 16) => Some("a vector of an odd length"),
        Element::Int(bits) if !is_legal_width(bits) => Some("an integer of an odd width"),
        Element::Pointer(0 | GLOBAL | LOCAL) => None,
        Element::Pointer(_) => Some("a generic or constant pointer"),
        Element::BF16 | Element::Other => Some("a type that OpenCL lacks"),
        _ => None,
    }
}

fn fault(b: &Builder, instruction: Value, functions: &[Function]) -> Option<&'static str> {
    use Opcode::*;
    let operands = b.operands(instruction);
    let unless = |allowed: bool, fault| (!allowed).then_some(fault);
    let own = match b.opcode(instruction)? {
        LLVMFence => Some("LLVM's fence"),
        _ if b.synchronisation(instruction, &[]).is_some() => Some("LLVM's atomic access"),
        LLVMLoad | LLVMStore => unless(
            observed_pointer(b, instruction).is_none_or(|pointer| b.is_decorated(pointer)),
            "a volatile access that may stay in a cache",
        ),
        LLVMIntToPtr => unless(instruction.ty == GLOBAL_POINTER, "a number as a local address"),
        LLVMCall => call_fault(b, instruction, &operands, functions),
        LLVMAddrSpaceCast => Some("a generic or constant pointer"),
        LLVMSwitch | LLVMIndirectBr | LLVMFRem | LLVMFreeze => Some("an untried instruction"),
        _ => None,
    };
    own.or_else(|| unless(!b.is_relaxed(instruction), "approximate arithmetic"))
        .or_else(|| operands.iter().chain([&instruction]).find_map(|it| type_fault(it.ty)))
}

fn call_fault(
    b: &Builder,
    call: Value,
    operands: &[Value],
    functions: &[Function],
) -> Option<&'static str> {
    let Some(callee) = b.callee(call) else { return Some("an indirect call") };
    let unless = |allowed: bool, fault| (!allowed).then_some(fault);
    let among = |names: &str, name: &str| names.split(' ').any(|it| it == name);
    if let Some(name) = intrinsic_name(b, call) {
        return unless(among(INTRINSICS, &name), "an intrinsic that OpenCL lacks");
    }
    let last = operands.last().and_then(|&operand| b.constant(operand));
    let empty_fence = unless(
        last.is_some_and(|it| it as u32 & LOCAL_MEMORY != 0),
        "a fence that names no memory",
    );
    match plain_name(&b.name(callee)) {
        _ if functions.contains(&callee) || dpas::instruction::is_named(&b.name(callee)) => None,
        Some("get_local_id") => unless(last == Some(0), "a work-group of several dimensions"),
        Some("__spirv_MemoryBarrier") => empty_fence,
        Some("__spirv_ControlBarrier") => {
            unless(operands[0] == scope(b, SyncScope::Block), "a sub-group's barrier")
                .or(empty_fence)
        }
        Some("__spirv_AtomicLoad" | "__spirv_AtomicStore") if operands[0].ty == GLOBAL_POINTER => {
            Some("a load or a store that a GPU would make an atomic update")
        }
        Some(name) if name.starts_with("__spirv_Atomic") => {
            let is_word = |it: &Value| it.ty.lanes == 1 && matches!(it.ty.bits(), 0 | 32 | 64);
            unless(
                operands[1..].iter().chain([&call]).all(is_word),
                "an atomic on less than a word",
            )
        }
        name => unless(name.is_some_and(|name| among(BUILTINS, name)), "an unknown function"),
    }
}

/// Whether every way to the source of a backward edge leads through its target.
fn is_reducible(b: &Builder, function: Function) -> bool {
    let blocks = b.blocks(function);
    let numbers: FxHashMap<Label, usize> = blocks.iter().copied().zip(0..).collect();
    let mut predecessors = vec![Vec::new(); blocks.len()];
    for (from, &block) in blocks.iter().enumerate() {
        b.successors(block).iter().for_each(|to| predecessors[numbers[to]].push(from));
    }
    (0..blocks.len()).all(|header| {
        let mut work: Vec<usize> =
            predecessors[header].iter().copied().filter(|&from| from > header).collect();
        let mut seen = FxHashSet::from_iter([header]);
        while let Some(block) = work.pop() {
            if block < header {
                return false;
            } else if seen.insert(block) {
                work.extend(&predecessors[block]);
            }
        }
        true
    })
}

fn calls_itself(b: &Builder, function: Function, functions: &[Function]) -> bool {
    let (mut work, mut reached) = (vec![function], Vec::new());
    while let Some(caller) = work.pop() {
        for callee in b.instructions(caller).into_iter().filter_map(|it| b.callee(it)) {
            if functions.contains(&callee) && !reached.contains(&callee) {
                reached.push(callee);
                work.push(callee);
            }
        }
    }
    reached.contains(&function)
}

/// Checks the execution modes that LLVM's SPIR-V target has written.
pub fn binary(code: &[u8]) -> Result<(), CompileError> {
    const LOCAL_SIZE: u32 = 17;
    const CONTRACTION_OFF: u32 = 31;
    const SUBGROUP_SIZE: u32 = 35;
    let words = binary::words(code);
    let has = |wanted: fn(&[u32]) -> bool| binary::find(&words, EXECUTION_MODE).any(wanted);
    let faults = [
        (words.get(1).is_some_and(|&version| version <= 0x0001_0400), "a version above 1.4"),
        (has(|it| matches!(it, [_, SUBGROUP_SIZE, WARP_SIZE])), "no sub-group size of 32"),
        (has(|it| matches!(it, [_, LOCAL_SIZE, _, 1, 1])), "no work-group of one dimension"),
        (has(|it| matches!(it, [_, CONTRACTION_OFF])), "products and sums that may be fused"),
    ];
    faults.into_iter().find(|it| !it.0).map_or(Ok(()), |(_, fault)| Err(rejection(fault)))
}
