//! The export table through which anywarp's other libraries reach its libcuda.
//!
//! Change [`VERSION`] with any change to this file: a library refuses a table of another version.

use std::ffi::{c_char, c_int, c_uint};

/// For `cuGetExportTable`.
pub const TABLE_ID: [u8; 16] = *b"anywarp.private\0";

pub const VERSION: usize = 5;

/// A `CUresult`. A failure has been logged under the name of the calling function.
pub type Outcome = c_uint;

#[repr(C)]
pub struct Table {
    pub version: usize,
    /// Writes a line about a function that failed, as `ANYWARP_LOG` allows.
    pub log: unsafe extern "C" fn(function: *const c_char, cause: *const c_char),
    /// Adds a call that has just returned to the trace, if there is one.
    pub trace: unsafe extern "C" fn(
        function: *const c_char,
        arguments: *const c_char,
        result: *const c_char,
        nanoseconds: u64,
    ),
    /// Starts the driver, and makes a context current if none is.
    pub attach: unsafe extern "C" fn(function: *const c_char, context: &mut usize) -> Outcome,
    pub open_blas: unsafe extern "C" fn(function: *const c_char) -> Outcome,
    /// Checks a call and queues it. Only the groups of a grouped product are more than one.
    pub blas: unsafe extern "C" fn(
        function: *const c_char,
        routine: Routine,
        calls: *const Call,
        count: usize,
    ) -> Outcome,
    /// cuBLASLt's product. With `useful_workspace` it reads no address and queues nothing: it checks
    /// the rest, and gives the bytes of workspace that the product could use.
    pub matmul: unsafe extern "C" fn(
        function: *const c_char,
        call: &Call,
        extras: &Extras,
        useful_workspace: Option<&mut usize>,
    ) -> Outcome,

    /// What `cuDriverGetVersion` gives.
    pub driver_version: c_int,
    /// These three do not start the driver, and see the devices that `CUDA_VISIBLE_DEVICES` hides.
    pub count_devices: unsafe extern "C" fn(function: *const c_char, count: &mut usize) -> Outcome,
    pub describe_device: unsafe extern "C" fn(
        function: *const c_char,
        index: usize,
        to: &mut Description,
    ) -> Outcome,
    pub measure: unsafe extern "C" fn(
        function: *const c_char,
        index: usize,
        quantity: Quantity,
        value: &mut u64,
    ) -> Outcome,
}

#[repr(C)]
pub struct Description {
    /// A C string, as long as NVML's buffers allow.
    pub name: [u8; 96],
    pub uuid: [u8; 16],
    /// The domain, the bus and the device.
    pub pci_address: [u32; 3],
    pub memory_bytes: u64,
}

impl Description {
    pub const EMPTY: Self =
        Self { name: [0; 96], uuid: [0; 16], pci_address: [0; 3], memory_bytes: 0 };
}

/// What may change while a process runs.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum Quantity {
    /// 86 for 8.6.
    Capability,
    FreeBytes,
    /// What this process has allocated, or [`NOT_STARTED`].
    OwnBytes,
}

/// The process has not called `cuInit`, or cannot see the device.
pub const NOT_STARTED: u64 = u64::MAX;

/// cuBLAS's routines, whatever their types and batches.
#[repr(C)]
#[derive(Clone, Copy)]
#[rustfmt::skip]
pub enum Routine {
    Amax, Amin, Asum, Axpy, Copy, Dot, Dotc, Nrm2, Rot, Rotg, Rotm, Rotmg, Scal, Swap,
    Gemv, Ger, Gerc, Hemv, Her, Her2, Symv, Syr, Syr2, Trmv, Trsv,
    Gemm, Hemm, Her2k, Herk, Herkx, Symm, Syr2k, Syrk, Syrkx, Trmm, Trsm,
    Dgmm, Geam, Gels, Geqrf, Getrf, Getrs, Transform,
}

/// The arguments of any routine, unchecked and in cuBLAS's own numbers.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Call {
    pub context: usize,
    pub stream: usize,
    pub pointer_mode: c_int,
    /// A `cublasComputeType_t` or a `cudaDataType`.
    pub compute_type: c_int,
    pub algorithm: c_int,
    pub side: c_int,
    pub fill_mode: c_int,
    pub diagonal: c_int,
    /// The size of the function's integers.
    pub integer_bytes: usize,
    pub m: i64,
    pub n: i64,
    /// Or the number of right-hand sides.
    pub k: i64,
    pub batches: i64,
    /// The scalars and the result, in the order of the arguments.
    pub scalars: [Scalar; 5],
    pub a: Operand,
    pub b: Operand,
    pub c: Operand,
    pub x: Operand,
    pub y: Operand,
    pub pivots: u64,
    /// On the device, with one for each batch.
    pub infos: u64,
    /// On the host.
    pub info: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Scalar {
    pub address: u64,
    pub data_type: c_int,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Operand {
    pub address: u64,
    /// Whether `address` is that of an array of pointers. If not, `stride` applies.
    pub listed: bool,
    pub stride: i64,
    /// A leading dimension or an increment.
    pub step: i64,
    pub data_type: c_int,
    pub operation: c_int,
    pub row_major: bool,
}

/// What cuBLASLt's product has beyond a [`Call`], whose `x` is the bias and `y` the auxiliary matrix.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Extras {
    pub d: Operand,
    /// A `cublasLtEpilogue_t`.
    pub epilogue: c_uint,
    /// Whether alpha, and whether beta, is a vector on the device with an entry for each row.
    pub vectors: [bool; 2],
    pub alpha_stride: i64,
    pub workspace: u64,
    pub workspace_bytes: usize,
}
