//! Turns cuBLAS's numbers into the runtime's types, and a routine's name into its work.

use anywarp_abi::cublas::{
    POINTER_MODE_DEVICE, compute, data, epilogue, is_gemm_algorithm, operation,
};
use anywarp_abi::private::{self, Routine};
use anywarp_runtime::blas::Symmetry::{Hermitian, Symmetric};
use anywarp_runtime::blas::{Activation, Bias, Extras};
use anywarp_runtime::blas::{Batches, Call, Element, Job, Operand, Reduction, Scalar, Update};
use anywarp_runtime::{Result, fail};
use std::ffi::c_int;

/// # Safety
/// The memory that the calls name is as cuBLAS's documentation asks.
pub unsafe fn run(routine: Routine, calls: &[private::Call]) -> Result<()> {
    // SAFETY: the caller's promise.
    let job = |call: &private::Call| unsafe {
        // Of the routines with an `info`, only the first argument can fail to decode.
        let report = |_: &_| (call.info as *mut c_int).as_mut().into_iter().for_each(|it| *it = -1);
        Job::new(call.context, call.stream, decode(call).inspect_err(report)?)
    };
    let jobs: Vec<Job> = calls.iter().map(job).collect::<Result<_>>()?;
    let Some(job) = jobs.first() else { return Ok(()) };
    match routine {
        Routine::Amax => job.search(Reduction::Largest),
        Routine::Amin => job.search(Reduction::Smallest),
        Routine::Asum => job.measure(Reduction::SumOfSizes),
        Routine::Nrm2 => job.measure(Reduction::Norm),
        Routine::Axpy => job.axpy(),
        Routine::Copy => job.copy(),
        Routine::Dot => job.dot(false),
        Routine::Dotc => job.dot(true),
        Routine::Rot => job.rot(),
        Routine::Rotg => job.rotg(),
        Routine::Rotm => job.rotm(),
        Routine::Rotmg => job.rotmg(),
        Routine::Scal => job.scal(),
        Routine::Swap => job.swap(),

        Routine::Gemv => job.gemv(),
        Routine::Ger => job.ger(false),
        Routine::Gerc => job.ger(true),
        Routine::Symv => job.symv(Symmetric),
        Routine::Hemv => job.symv(Hermitian),
        Routine::Syr => job.rank_one(Symmetric, Update::Square),
        Routine::Her => job.rank_one(Hermitian, Update::Square),
        Routine::Syr2 => job.rank_one(Symmetric, Update::Mirrored),
        Routine::Her2 => job.rank_one(Hermitian, Update::Mirrored),
        Routine::Trmv => job.trmv(),
        Routine::Trsv => job.trsv(),

        Routine::Gemm => Job::gemm(&jobs),
        Routine::Symm => job.symm(Symmetric),
        Routine::Hemm => job.symm(Hermitian),
        Routine::Syrk => job.rank_k(Symmetric, Update::Square),
        Routine::Herk => job.rank_k(Hermitian, Update::Square),
        Routine::Syrkx => job.rank_k(Symmetric, Update::Pair),
        Routine::Herkx => job.rank_k(Hermitian, Update::Pair),
        Routine::Syr2k => job.rank_k(Symmetric, Update::Mirrored),
        Routine::Her2k => job.rank_k(Hermitian, Update::Mirrored),
        Routine::Trmm => job.trmm(),
        Routine::Trsm => job.trsm(),

        Routine::Dgmm => job.dgmm(),
        Routine::Geam => job.geam(),
        Routine::Gels => job.gels(),
        Routine::Geqrf => job.geqrf(),
        Routine::Getrf => job.getrf(),
        Routine::Getrs => job.getrs(),
        Routine::Transform => job.transform(),
    }
}

/// # Safety
/// As for [`run`], unless only `useful_workspace` is asked for.
pub unsafe fn matmul(
    call: &private::Call,
    extras: &private::Extras,
    useful_workspace: Option<&mut usize>,
) -> Result<()> {
    let extras = decode_extras(extras)?;
    // SAFETY: the caller's promise.
    let job = unsafe { Job::new(call.context, call.stream, decode(call)?) }?;
    match useful_workspace {
        Some(bytes) => job.useful_workspace(&extras).map(|useful| *bytes = useful),
        None => job.matmul(&extras),
    }
}

fn decode_extras(extras: &private::Extras) -> Result<Extras> {
    use epilogue::*;
    let private::Extras { d, epilogue, vectors, alpha_stride, workspace, workspace_bytes } =
        *extras;
    if !exists(epilogue) {
        fail!(InvalidValue, "{epilogue} is not an epilogue");
    }
    let activation = match epilogue & (RELU | GELU | DRELU | DGELU) {
        RELU => Activation::Relu,
        GELU => Activation::Gelu,
        DRELU => Activation::ReluGradient,
        DGELU => Activation::GeluGradient,
        _ => Activation::None,
    };
    let bias = match epilogue & (BIAS | BGRAD | BGRADA | BGRADB) {
        BIAS => Bias::Added,
        BGRAD => Bias::SumOfResult,
        BGRADA => Bias::SumOfA,
        BGRADB => Bias::SumOfB,
        _ => Bias::None,
    };
    let (d, has_auxiliary) = (operand(d)?, epilogue & AUX != 0);
    Ok(Extras {
        d,
        activation,
        bias,
        has_auxiliary,
        vectors,
        alpha_stride,
        workspace,
        workspace_bytes,
    })
}

fn decode(call: &private::Call) -> Result<Call> {
    let private::Call { m, n, k, batches, pivots, infos, info, .. } = *call;
    if !is_gemm_algorithm(call.algorithm) {
        fail!(InvalidValue, "{} is not an algorithm", call.algorithm);
    }
    let mut scalars = [Scalar { address: 0, element: Element::F32 }; 5];
    for (to, from) in scalars.iter_mut().zip(call.scalars) {
        *to = Scalar { address: from.address, element: element(from.data_type)? };
    }
    Ok(Call {
        m,
        n,
        k,
        batches,
        a: operand(call.a)?,
        b: operand(call.b)?,
        c: operand(call.c)?,
        x: operand(call.x)?,
        y: operand(call.y)?,
        scalars,
        scalars_on_device: call.pointer_mode == POINTER_MODE_DEVICE,
        compute: compute_element(call.compute_type)?,
        index_bytes: call.integer_bytes,
        right_side: is_second("side", call.side, "CUBLAS_SIDE_LEFT or _RIGHT")?,
        upper: is_second("fill mode", call.fill_mode, "CUBLAS_FILL_MODE_LOWER or _UPPER")?,
        unit_diagonal: is_second("diagonal", call.diagonal, "CUBLAS_DIAG_NON_UNIT or _UNIT")?,
        pivots,
        infos,
        info,
    })
}

/// For an enumeration with the values 0 and 1.
fn is_second(what: &str, value: c_int, names: &str) -> Result<bool> {
    if !matches!(value, 0 | 1) {
        fail!(InvalidValue, "the {what} {value} is not {names}");
    }
    Ok(value == 1)
}

fn operand(from: private::Operand) -> Result<Operand> {
    let private::Operand { address, listed, stride, step, data_type, operation, row_major } = from;
    let (transposed, conjugated) = match operation {
        operation::N => (false, false),
        operation::T => (true, false),
        operation::C => (true, true),
        other => fail!(InvalidValue, "the operation {other} is not CUBLAS_OP_N, _T or _C"),
    };
    let batches =
        if listed { Batches::Listed(address) } else { Batches::Strided { first: address, stride } };
    let transposed = transposed != row_major;
    Ok(Operand { batches, element: element(data_type)?, step, transposed, conjugated })
}

fn element(data_type: c_int) -> Result<Element> {
    Ok(match data_type {
        data::R_16F => Element::F16,
        data::R_16BF => Element::Bf16,
        data::R_32F => Element::F32,
        data::R_64F => Element::F64,
        data::R_8I => Element::I8,
        data::R_32I => Element::I32,
        data::C_32F => Element::ComplexF32,
        data::C_64F => Element::ComplexF64,
        data::C_8I => Element::ComplexI8,
        other => fail!(NotSupported, "cudaDataType {other} is not supported"),
    })
}

/// The fast and emulated types only permit less precision. Level 1, and programs written before
/// CUDA 11, pass a data type here.
fn compute_element(compute_type: c_int) -> Result<Element> {
    use compute::*;
    match compute_type {
        F16 | F16_PEDANTIC => Ok(Element::F16),
        F32 | F32_PEDANTIC => Ok(Element::F32),
        F32_FAST_16F | F32_FAST_16BF | F32_FAST_TF32 | F32_EMULATED => Ok(Element::F32),
        F64 | F64_PEDANTIC | F64_EMULATED => Ok(Element::F64),
        I32 | I32_PEDANTIC => Ok(Element::I32),
        other => element(other).or_else(|_| fail!(NotSupported, "{other} is not a compute type")),
    }
}
