//! General matrix products. The `3m` forms allow fewer multiplications, and are plain ones here.

use crate::arguments::routines;

routines! {
    gemm(): (transa transb m n k alpha A lda B ldb beta C ldc) {
        H cublasHgemm cublasHgemm_64, S cublasSgemm_v2 cublasSgemm_v2_64,
        D cublasDgemm_v2 cublasDgemm_v2_64, C cublasCgemm_v2 cublasCgemm_v2_64,
        Z cublasZgemm_v2 cublasZgemm_v2_64, C cublasCgemm3m cublasCgemm3m_64,
        Z cublasZgemm3m cublasZgemm3m_64,
    }
    gemm(): (transa transb m n k alpha A Atype lda B Btype ldb beta C Ctype ldc) {
        S cublasSgemmEx cublasSgemmEx_64, C cublasCgemmEx cublasCgemmEx_64,
        C cublasCgemm3mEx cublasCgemm3mEx_64,
    }
    gemm(): (transa transb m n k alpha A Atype lda B Btype ldb beta C Ctype ldc compute algorithm) {
        S cublasGemmEx cublasGemmEx_64,
    }

    gemm(): (transa transb m n k alpha Alist lda Blist ldb beta Clist ldc count) {
        H cublasHgemmBatched cublasHgemmBatched_64, S cublasSgemmBatched cublasSgemmBatched_64,
        D cublasDgemmBatched cublasDgemmBatched_64, C cublasCgemmBatched cublasCgemmBatched_64,
        Z cublasZgemmBatched cublasZgemmBatched_64, C cublasCgemm3mBatched cublasCgemm3mBatched_64,
    }
    gemm(): (
        transa transb m n k alpha Alist Atype lda Blist Btype ldb beta Clist Ctype ldc count compute
        algorithm
    ) {
        S cublasGemmBatchedEx cublasGemmBatchedEx_64,
    }

    gemm(): (transa transb m n k alpha A lda Astride B ldb Bstride beta C ldc Cstride count) {
        H cublasHgemmStridedBatched cublasHgemmStridedBatched_64,
        S cublasSgemmStridedBatched cublasSgemmStridedBatched_64,
        D cublasDgemmStridedBatched cublasDgemmStridedBatched_64,
        C cublasCgemmStridedBatched cublasCgemmStridedBatched_64,
        Z cublasZgemmStridedBatched cublasZgemmStridedBatched_64,
        C cublasCgemm3mStridedBatched cublasCgemm3mStridedBatched_64,
    }
    gemm(): (
        transa transb m n k alpha A Atype lda Astride B Btype ldb Bstride beta C Ctype ldc Cstride
        count compute algorithm
    ) {
        S cublasGemmStridedBatchedEx cublasGemmStridedBatchedEx_64,
    }
}
