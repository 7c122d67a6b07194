//! The attributes of each kind of descriptor. They are checked when they are used.

use crate::descriptor::attributes;

/// `CUBLAS_FILL_MODE_FULL`
pub const FILL_MODE_FULL: i32 = 2;

/// A type that follows from the others.
pub const IMPLIED_TYPE: i32 = -1;

/// `cublasLtPointerMode_t`
pub mod pointer_mode {
    pub const HOST: i32 = 0;
    pub const DEVICE: i32 = 1;
    pub const DEVICE_VECTOR: i32 = 2;
    pub const ALPHA_DEVICE_VECTOR_BETA_ZERO: i32 = 3;
    pub const ALPHA_DEVICE_VECTOR_BETA_HOST: i32 = 4;
}

attributes! {
    /// `CUBLASLT_MATRIX_LAYOUT_`
    Layout("matrix layout", b"awLy", 64..=64) {
        0 TYPE: i32 = 0,
        1 ORDER: i32 = 0,
        2 ROWS: u64 = 0,
        3 COLS: u64 = 0,
        4 LD: i64 = 0,
        5 BATCH_COUNT: i32 = 1,
        6 STRIDED_BATCH_OFFSET: i64 = 0,
        7 PLANE_OFFSET: i64 = 0,
        8 BATCH_MODE: u32 = 0,
    }

    /// `CUBLASLT_MATMUL_DESC_`
    Matmul("matmul descriptor", b"awMm", 64..=256) {
        0 COMPUTE_TYPE: i32 = 0,
        1 SCALE_TYPE: i32 = 0,
        2 POINTER_MODE: i32 = pointer_mode::HOST,
        3 TRANSA: i32 = 0,
        4 TRANSB: i32 = 0,
        5 TRANSC: i32 = 0,
        6 FILL_MODE: i32 = FILL_MODE_FULL,
        7 EPILOGUE: u32 = anywarp_abi::cublas::epilogue::DEFAULT,
        8 BIAS_POINTER: u64 = 0,
        10 BIAS_BATCH_STRIDE: i64 = 0,
        11 EPILOGUE_AUX_POINTER: u64 = 0,
        12 EPILOGUE_AUX_LD: i64 = 0,
        13 EPILOGUE_AUX_BATCH_STRIDE: i64 = 0,
        14 ALPHA_VECTOR_BATCH_STRIDE: i64 = 0,
        15 SM_COUNT_TARGET: i32 = 0,
        17 A_SCALE_POINTER: u64 = 0,
        18 B_SCALE_POINTER: u64 = 0,
        19 C_SCALE_POINTER: u64 = 0,
        20 D_SCALE_POINTER: u64 = 0,
        21 AMAX_D_POINTER: u64 = 0,
        22 EPILOGUE_AUX_DATA_TYPE: i32 = IMPLIED_TYPE,
        23 EPILOGUE_AUX_SCALE_POINTER: u64 = 0,
        24 EPILOGUE_AUX_AMAX_POINTER: u64 = 0,
        25 FAST_ACCUM: i8 = 0,
        26 BIAS_DATA_TYPE: i32 = IMPLIED_TYPE,
        27 ATOMIC_SYNC_NUM_CHUNKS_D_ROWS: i32 = 0,
        28 ATOMIC_SYNC_NUM_CHUNKS_D_COLS: i32 = 0,
        29 ATOMIC_SYNC_IN_COUNTERS_POINTER: u64 = 0,
        30 ATOMIC_SYNC_OUT_COUNTERS_POINTER: u64 = 0,
        31 A_SCALE_MODE: i32 = 0,
        32 B_SCALE_MODE: i32 = 0,
        33 C_SCALE_MODE: i32 = 0,
        34 D_SCALE_MODE: i32 = 0,
        35 EPILOGUE_AUX_SCALE_MODE: i32 = 0,
        36 D_OUT_SCALE_POINTER: u64 = 0,
        37 D_OUT_SCALE_MODE: i32 = 0,
        38 EMULATION_DESCRIPTOR: u64 = 0,
    }

    /// `CUBLASLT_MATRIX_TRANSFORM_DESC_`
    Transform("transform descriptor", b"awTr", 64..=64) {
        0 SCALE_TYPE: i32 = 0,
        1 POINTER_MODE: i32 = pointer_mode::HOST,
        2 TRANSA: i32 = 0,
        3 TRANSB: i32 = 0,
    }

    /// `CUBLASLT_MATMUL_PREF_`
    Preference("matmul preference", b"awPr", 64..=64) {
        0 SEARCH_MODE: u32 = 0,
        1 MAX_WORKSPACE_BYTES: u64 = 0,
        3 REDUCTION_SCHEME_MASK: u32 = 7,
        5 MIN_ALIGNMENT_A_BYTES: u32 = 256,
        6 MIN_ALIGNMENT_B_BYTES: u32 = 256,
        7 MIN_ALIGNMENT_C_BYTES: u32 = 256,
        8 MIN_ALIGNMENT_D_BYTES: u32 = 256,
        9 MAX_WAVES_COUNT: f32 = 0.0,
        12 IMPL_MASK: u64 = u64::MAX,
    }

    /// `CUBLASLT_ALGO_CONFIG_`
    Algorithm("matmul algorithm", b"awAl", 64..=64) {
        0 ID: i32 = 0,
        1 TILE_ID: u32 = 0,
        2 SPLITK_NUM: i32 = 1,
        3 REDUCTION_SCHEME: u32 = 0,
        4 CTA_SWIZZLING: u32 = 0,
        5 CUSTOM_OPTION: u32 = 0,
        6 STAGES_ID: u32 = 0,
        7 INNER_SHAPE_ID: u16 = 0,
        8 CLUSTER_SHAPE_ID: u16 = 0,
    }
}
