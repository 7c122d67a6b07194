//! Routines with a triangular, symmetric or Hermitian matrix.

use crate::arguments::routines;
use anywarp_blas::{Symmetry::*, Update::*};

routines! {
    rank_k(Symmetric, Square): (uplo transa n k alpha A lda beta C ldc) {
        S cublasSsyrk_v2 cublasSsyrk_v2_64, D cublasDsyrk_v2 cublasDsyrk_v2_64,
        C cublasCsyrk_v2 cublasCsyrk_v2_64, Z cublasZsyrk_v2 cublasZsyrk_v2_64,
    }
    rank_k(Symmetric, Square): (uplo transa n k alpha A Atype lda beta C Ctype ldc) {
        C cublasCsyrkEx cublasCsyrkEx_64, C cublasCsyrk3mEx cublasCsyrk3mEx_64,
    }
    rank_k(Hermitian, Square): (uplo transa n k alpha A lda beta C ldc) {
        C cublasCherk_v2 cublasCherk_v2_64, Z cublasZherk_v2 cublasZherk_v2_64,
    }
    rank_k(Hermitian, Square): (uplo transa n k alpha A Atype lda beta C Ctype ldc) {
        C cublasCherkEx cublasCherkEx_64, C cublasCherk3mEx cublasCherk3mEx_64,
    }
    rank_k(Symmetric, Pair): (uplo transa n k alpha A lda B ldb beta C ldc) {
        S cublasSsyrkx cublasSsyrkx_64, D cublasDsyrkx cublasDsyrkx_64,
        C cublasCsyrkx cublasCsyrkx_64, Z cublasZsyrkx cublasZsyrkx_64,
    }
    rank_k(Hermitian, Pair): (uplo transa n k alpha A lda B ldb beta C ldc) {
        C cublasCherkx cublasCherkx_64, Z cublasZherkx cublasZherkx_64,
    }
    rank_k(Symmetric, Mirrored): (uplo transa n k alpha A lda B ldb beta C ldc) {
        S cublasSsyr2k_v2 cublasSsyr2k_v2_64, D cublasDsyr2k_v2 cublasDsyr2k_v2_64,
        C cublasCsyr2k_v2 cublasCsyr2k_v2_64, Z cublasZsyr2k_v2 cublasZsyr2k_v2_64,
    }
    rank_k(Hermitian, Mirrored): (uplo transa n k alpha A lda B ldb beta C ldc) {
        C cublasCher2k_v2 cublasCher2k_v2_64, Z cublasZher2k_v2 cublasZher2k_v2_64,
    }

    symm(Symmetric): (side uplo m n alpha A lda B ldb beta C ldc) {
        S cublasSsymm_v2 cublasSsymm_v2_64, D cublasDsymm_v2 cublasDsymm_v2_64,
        C cublasCsymm_v2 cublasCsymm_v2_64, Z cublasZsymm_v2 cublasZsymm_v2_64,
    }
    symm(Hermitian): (side uplo m n alpha A lda B ldb beta C ldc) {
        C cublasChemm_v2 cublasChemm_v2_64, Z cublasZhemm_v2 cublasZhemm_v2_64,
    }
    trmm(): (side uplo transa diag m n alpha A lda B ldb C ldc) {
        S cublasStrmm_v2 cublasStrmm_v2_64, D cublasDtrmm_v2 cublasDtrmm_v2_64,
        C cublasCtrmm_v2 cublasCtrmm_v2_64, Z cublasZtrmm_v2 cublasZtrmm_v2_64,
    }
    trsm(): (side uplo transa diag m n alpha A lda B ldb) {
        S cublasStrsm_v2 cublasStrsm_v2_64, D cublasDtrsm_v2 cublasDtrsm_v2_64,
        C cublasCtrsm_v2 cublasCtrsm_v2_64, Z cublasZtrsm_v2 cublasZtrsm_v2_64,
    }
    trsm(): (side uplo transa diag m n alpha Alist lda Blist ldb count) {
        S cublasStrsmBatched cublasStrsmBatched_64, D cublasDtrsmBatched cublasDtrsmBatched_64,
        C cublasCtrsmBatched cublasCtrsmBatched_64, Z cublasZtrsmBatched cublasZtrsmBatched_64,
    }
}
