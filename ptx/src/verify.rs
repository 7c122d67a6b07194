//! Checks the rules that the interpreter and the compiler rely on.

use crate::error::{Result, ensure};
use crate::ir::*;

/// Checks operand counts and widths, indices, and that each operation exists for its types.
pub fn verify(program: &Program) -> Result<()> {
    ensure!(!program.functions.is_empty(), "the program has no kernel");
    let kernel = program.kernel();
    check_program(program).map_err(|error| error.in_kernel(&kernel.name))
}

fn check_program(program: &Program) -> Result<()> {
    let kernel = program.kernel();
    ensure!(
        kernel.params.is_empty() && kernel.results.is_empty(),
        "a kernel has no parameter or result registers"
    );
    ensure!(
        program.dynamic_shared_offset >= program.static_shared_bytes,
        "dynamic shared memory overlaps the static variables"
    );
    ensure!(
        program.shared_align.is_power_of_two() && program.param_align.is_power_of_two(),
        "an alignment is not a power of two"
    );
    let mut end = 0;
    for param in &program.params {
        ensure!(u64::from(param.offset) >= end, "the kernel's parameters overlap");
        end = u64::from(param.offset) + u64::from(param.size);
    }
    ensure!(end <= u32::MAX.into(), "the kernel's parameters are too large");
    for function in &program.functions {
        for &reg in function.params.iter().chain(&function.results) {
            width(function, reg)?;
        }
    }
    program.functions.iter().try_for_each(|function| check_function(program, function))
}

fn check_function(program: &Program, function: &Function) -> Result<()> {
    let name = &function.name;
    ensure!(!function.blocks.is_empty(), "{name} has no blocks");
    ensure!(
        function.locals.iter().all(|local| local.align.is_power_of_two()),
        "a local variable of {name} has an alignment that is not a power of two"
    );
    for block in &function.blocks {
        for instruction in &block.instructions {
            check_instruction(program, function, instruction).map_err(|error| {
                error.at(instruction.position, &format!("{:?}", instruction.op))
            })?;
        }
        if let Terminator::Branch { condition, .. } = block.terminator {
            check_operand(function, condition, Width::Pred)?;
        }
        for target in block.terminator.successors() {
            ensure!(target.index() < function.blocks.len(), "{name} has no block {}", target.0);
        }
    }
    Ok(())
}

fn width(function: &Function, reg: Reg) -> Result<Width> {
    ensure!(reg.index() < function.registers.len(), "{} has no register {}", function.name, reg.0);
    Ok(function.registers[reg.index()])
}

fn check_operand(function: &Function, operand: Operand, expected: Width) -> Result<()> {
    match operand {
        Operand::Reg(reg) => {
            let found = width(function, reg)?;
            ensure!(found == expected, "register {} is {found:?}, not {expected:?}", reg.0);
        }
        Operand::Imm(bits) => ensure!(bits <= expected.mask(), "{bits:#x} exceeds {expected:?}"),
    }
    Ok(())
}

fn check_instruction(program: &Program, function: &Function, it: &Instruction) -> Result<()> {
    let signature = match it.op {
        Op::Call(index) => {
            let index = index as usize;
            ensure!((1..program.functions.len()).contains(&index), "no such device function");
            let callee = &program.functions[index];
            let width = |reg: &Reg| callee.registers[reg.index()];
            Signature {
                dst: callee.results.iter().map(width).collect(),
                src: callee.params.iter().map(width).collect(),
            }
        }
        op => op.signature().expect("only a call has no signature"),
    };
    ensure!(
        (it.dst.len(), it.src.len()) == (signature.dst.len(), signature.src.len()),
        "it takes {} destinations and {} sources",
        signature.dst.len(),
        signature.src.len()
    );
    for (&reg, &width) in it.dst.iter().zip(&signature.dst) {
        check_operand(function, reg.into(), width)?;
    }
    for (&operand, &width) in it.src.iter().zip(&signature.src) {
        check_operand(function, operand, width)?;
    }
    match it.op {
        Op::Memory(MemoryOp::GlobalAddress(index)) => {
            ensure!(index < program.global_count, "no such module variable");
        }
        Op::Memory(MemoryOp::LocalAddress(index)) => {
            ensure!((index as usize) < function.locals.len(), "no such local variable");
        }
        op => ensure!(exists(op), "its types and modifiers do not go together"),
    }
    Ok(())
}

/// Whether an operation's types and modifiers go together.
pub fn exists(op: Op) -> bool {
    match op {
        Op::Integer(op, ty) => integer_exists(op, ty),
        Op::Float(op, mode) => float_exists(op, mode),
        Op::Convert(op) => conversion_exists(op),
        Op::Memory(op) => memory_exists(op),
        Op::Matrix(op) => matrix_exists(op),
        Op::Warp(WarpOp::MatchAny(width) | WarpOp::MatchAll(width)) => width.bits() >= 32,
        Op::Control(ControlOp::Special(
            Special::ThreadId(axis)
            | Special::BlockSize(axis)
            | Special::BlockId(axis)
            | Special::GridSize(axis),
        )) => axis < 3,
        Op::Warp(_) | Op::Control(_) | Op::Call(_) => true,
    }
}

fn integer_exists(op: IntegerOp, ty: IntType) -> bool {
    use IntegerOp::*;
    let bits = ty.width.bits();
    match op {
        And | Or | Xor | Not => true,
        Add | Sub | MulLo | MulHi | Div | Rem | Neg | Abs | Min | Max | Compare(_) | Shl | Shr => {
            bits >= 16
        }
        MulWide => bits == 16 || bits == 32,
        AddSaturate | SubSaturate => ty == IntType::S32,
        AddCarry | SubBorrow | Popc | Clz | Brev | Bfind { .. } | Bfe | Bfi => bits >= 32,
        Mul24Lo | Mul24Hi | Dot4 { .. } | Dot2 { .. } | Lookup3(_) | FunnelShift { .. } => {
            bits == 32
        }
        Bmsk { .. } | Szext { .. } | Fns | Prmt(_) => bits == 32,
    }
}

fn float_exists(op: FloatOp, mode: FloatMode) -> bool {
    use {Approximation as A, FloatOp::*, FloatType::*};
    let half = matches!(mode.ty, F16 | BF16);
    let typed = match op {
        Add | Sub | Mul | Fma | Neg | Abs | Approx(A::Ex2 | A::Tanh) if half => true,
        Add | Sub | Mul | Fma | Neg | Abs | Div | Rcp | Sqrt | CopySign | Test(_) => !half,
        Min(how) | Max(how) => mode.ty != F64 || !(how.propagate_nan || how.xorsign_abs),
        Compare(_) => !mode.packed,
        Approx(A::Rcp | A::Rsqrt) => !half,
        DivApprox | Approx(_) => mode.ty == F32,
    };
    let rounds = matches!(op, Add | Sub | Mul | Fma | Div | Rcp | Sqrt) && !half;
    let flushes = match mode.ty {
        F16 => !matches!(op, Approx(_)),
        F32 => !matches!(op, CopySign | Test(_) | Approx(A::Tanh)),
        BF16 => op == Approx(A::Ex2),
        F64 => matches!(op, Approx(_)),
    };
    let clamp_fits = match mode.clamp {
        Clamp::None => true,
        Clamp::Unit => matches!(op, Add | Sub | Mul | Fma) && matches!(mode.ty, F16 | F32),
        Clamp::Relu => op == Fma && half,
    };
    typed
        && clamp_fits
        && (half || !mode.packed)
        && (rounds || mode.rounding == Rounding::NearestEven)
        && (flushes || !mode.ftz)
}

fn conversion_exists(op: ConvertOp) -> bool {
    use ConvertOp::*;
    match op {
        Move(_) | Select(_) => true,
        Pack { part, count } | Unpack { part, count } => {
            part != Width::Pred
                && count >= 2
                && Width::from_bits(part.bits() * u32::from(count)).is_some()
        }
        IntToInt { from, to, .. } => from.width != Width::Pred && to.width != Width::Pred,
        IntToFloat { from: ty, .. } | FloatToInt { to: ty, .. } => ty.width != Width::Pred,
        FloatToFloat { from, to, rounding, ftz, clamp, finite } => {
            let special = from == FloatType::F32
                && to.width() == Width::B16
                && !ftz
                && clamp != Clamp::Unit
                && matches!(rounding, Rounding::NearestEven | Rounding::Zero);
            special || !(finite || clamp == Clamp::Relu)
        }
        RoundToIntegral { clamp, .. } => clamp != Clamp::Relu,
    }
}

fn memory_exists(op: MemoryOp) -> bool {
    use Ordering::*;
    let shaped = |a: Access| a.width != Width::Pred && matches!(a.count, 1 | 2 | 4 | 8);
    match op {
        MemoryOp::Load(access) => {
            shaped(access)
                && !matches!(access.consistency, Consistency::Atomic(Release | AcquireRelease, _))
        }
        MemoryOp::Store(access) => {
            shaped(access)
                && !matches!(access.space, Space::Const | Space::Param)
                && !matches!(
                    access.consistency,
                    Consistency::ReadOnly | Consistency::Atomic(Acquire | AcquireRelease, _)
                )
        }
        MemoryOp::Atomic(Atomic { op, space, .. }) => {
            let bits = op.width().bits();
            matches!(space, Space::Generic | Space::Global | Space::Shared)
                && match op {
                    AtomicOp::FloatAdd { ty, packed } => !packed || ty.width() == Width::B16,
                    AtomicOp::FloatExtreme { ty, .. } => ty.width() == Width::B16,
                    AtomicOp::CompareExchange(_) => bits >= 16,
                    _ => bits >= 32,
                }
        }
        MemoryOp::Fence(ordering, _) => ordering != Relaxed,
        MemoryOp::Address(space, _) | MemoryOp::ToGeneric(space) | MemoryOp::FromGeneric(space) => {
            !matches!(space, Space::Generic | Space::Global)
        }
        MemoryOp::IsSpace(space) => space != Space::Generic,
        MemoryOp::Stack(StackOp::Allocate { align }) => align.is_power_of_two(),
        MemoryOp::GlobalAddress(_) | MemoryOp::LocalAddress(_) | MemoryOp::Stack(_) => true,
    }
}

fn matrix_exists(op: MatrixOp) -> bool {
    use {MatrixType::*, ProductMode::*};
    let Product { m, n, k, a, b, c, d, mode } = match op {
        MatrixOp::Multiply(product) => product,
        MatrixOp::Load(tiles) | MatrixOp::Store(tiles) => return matches!(tiles.count, 1 | 2 | 4),
        MatrixOp::Transpose => return true,
    };
    let typed = match (a, b, mode) {
        (F16, F16, QuadPairs { .. }) => {
            return (m, n, k) == (8, 8, 4) && matches!((c, d), (F16, F16 | F32) | (F32, F32));
        }
        (F16, F16, Plain) | (E4M3 | E5M2, E4M3 | E5M2, Plain) => {
            matches!((c, d), (F16 | F32, F16 | F32))
        }
        (BF16, BF16, Plain) | (TF32, TF32, Plain) => (c, d) == (F32, F32),
        (F64, F64, Fused(_)) => (c, d) == (F64, F64),
        (S8 | U8, S8 | U8, Plain | Saturate)
        | (S4 | U4, S4 | U4, Plain | Saturate)
        | (B1, B1, And | Xor) => (c, d) == (S32, S32),
        _ => false,
    };
    let tile = 4 * a.per_register() as u16;
    typed
        && matches!((m, n), (8 | 16, 8) | (16, 16))
        && (k == tile || k == 2 * tile || a == F64 && k == 4 * tile)
}
