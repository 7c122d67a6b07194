//! Routines on a matrix and vectors.

use crate::arguments::routines;
use anywarp_blas::{Symmetry::*, Update::*};

routines! {
    gemv(): (transa m n alpha A lda x incx beta y incy) {
        S cublasSgemv_v2 cublasSgemv_v2_64, D cublasDgemv_v2 cublasDgemv_v2_64,
        C cublasCgemv_v2 cublasCgemv_v2_64, Z cublasZgemv_v2 cublasZgemv_v2_64,
    }
    gemv(): (transa m n alpha Alist lda xlist incx beta ylist incy count) {
        S cublasSgemvBatched cublasSgemvBatched_64, D cublasDgemvBatched cublasDgemvBatched_64,
        C cublasCgemvBatched cublasCgemvBatched_64, Z cublasZgemvBatched cublasZgemvBatched_64,
        HSH cublasHSHgemvBatched cublasHSHgemvBatched_64,
        HSS cublasHSSgemvBatched cublasHSSgemvBatched_64,
        TST cublasTSTgemvBatched cublasTSTgemvBatched_64,
        TSS cublasTSSgemvBatched cublasTSSgemvBatched_64,
    }
    gemv(): (transa m n alpha A lda Astride x incx xstride beta y incy ystride count) {
        S cublasSgemvStridedBatched cublasSgemvStridedBatched_64,
        D cublasDgemvStridedBatched cublasDgemvStridedBatched_64,
        C cublasCgemvStridedBatched cublasCgemvStridedBatched_64,
        Z cublasZgemvStridedBatched cublasZgemvStridedBatched_64,
        HSH cublasHSHgemvStridedBatched cublasHSHgemvStridedBatched_64,
        HSS cublasHSSgemvStridedBatched cublasHSSgemvStridedBatched_64,
        TST cublasTSTgemvStridedBatched cublasTSTgemvStridedBatched_64,
        TSS cublasTSSgemvStridedBatched cublasTSSgemvStridedBatched_64,
    }
    symv(Symmetric): (uplo n alpha A lda x incx beta y incy) {
        S cublasSsymv_v2 cublasSsymv_v2_64, D cublasDsymv_v2 cublasDsymv_v2_64,
        C cublasCsymv_v2 cublasCsymv_v2_64, Z cublasZsymv_v2 cublasZsymv_v2_64,
    }
    symv(Hermitian): (uplo n alpha A lda x incx beta y incy) {
        C cublasChemv_v2 cublasChemv_v2_64, Z cublasZhemv_v2 cublasZhemv_v2_64,
    }
    trmv(): (uplo transa diag n A lda x incx) {
        S cublasStrmv_v2 cublasStrmv_v2_64, D cublasDtrmv_v2 cublasDtrmv_v2_64,
        C cublasCtrmv_v2 cublasCtrmv_v2_64, Z cublasZtrmv_v2 cublasZtrmv_v2_64,
    }
    trsv(): (uplo transa diag n A lda x incx) {
        S cublasStrsv_v2 cublasStrsv_v2_64, D cublasDtrsv_v2 cublasDtrsv_v2_64,
        C cublasCtrsv_v2 cublasCtrsv_v2_64, Z cublasZtrsv_v2 cublasZtrsv_v2_64,
    }

    ger(false): (m n alpha x incx y incy A lda) {
        S cublasSger_v2 cublasSger_v2_64, D cublasDger_v2 cublasDger_v2_64,
        C cublasCgeru_v2 cublasCgeru_v2_64, Z cublasZgeru_v2 cublasZgeru_v2_64,
    }
    ger(true): (m n alpha x incx y incy A lda) {
        C cublasCgerc_v2 cublasCgerc_v2_64, Z cublasZgerc_v2 cublasZgerc_v2_64,
    }
    rank_one(Symmetric, Square): (uplo n alpha x incx A lda) {
        S cublasSsyr_v2 cublasSsyr_v2_64, D cublasDsyr_v2 cublasDsyr_v2_64,
        C cublasCsyr_v2 cublasCsyr_v2_64, Z cublasZsyr_v2 cublasZsyr_v2_64,
    }
    rank_one(Hermitian, Square): (uplo n alpha x incx A lda) {
        C cublasCher_v2 cublasCher_v2_64, Z cublasZher_v2 cublasZher_v2_64,
    }
    rank_one(Symmetric, Mirrored): (uplo n alpha x incx y incy A lda) {
        S cublasSsyr2_v2 cublasSsyr2_v2_64, D cublasDsyr2_v2 cublasDsyr2_v2_64,
        C cublasCsyr2_v2 cublasCsyr2_v2_64, Z cublasZsyr2_v2 cublasZsyr2_v2_64,
    }
    rank_one(Hermitian, Mirrored): (uplo n alpha x incx y incy A lda) {
        C cublasCher2_v2 cublasCher2_v2_64, Z cublasZher2_v2 cublasZher2_v2_64,
    }
}
