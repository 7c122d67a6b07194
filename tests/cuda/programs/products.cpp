// cuBLAS's matrix products.

#include "products.h"

template <class In>
static bool transposes_b() {
  return sizeof(In) > 1 || check::runs_anywarps_part("NVIDIA's library refuses int8 with B transposed");
}

// Sizes are multiples of `unit`, since NVIDIA's int8 products need that.
template <class In, class Out, class Factor, class Call>
static void check_all_shapes(Call call, int unit = 1) {
  int variant = 0;
  for (auto [m, n, k] :
       {std::array{1, 1, 1}, {7, 5, 3}, {33, 1, 20}, {1, 29, 17}, {9, 14, 1}, {67, 45, 130}}) {
    for (auto op_a : {N, T, CUBLAS_OP_C}) {
      for (auto op_b : {N, T}) {
        for (double beta : {0, 1, -3}) {
          variant++;
          if (op_b == T && !transposes_b<In>()) continue;
          check_product<In, Out, Factor>(
              {m * unit, n * unit, k * unit, op_a, op_b, variant % 4 ? 2. : 1., beta, 1,
               variant % 5 ? 4 : 0, variant % 2 == 0},
              call);
        }
      }
    }
  }
  for (bool on_device : {false, true}) {
    for (double beta : {0, 1, 2}) {
      check_product<In, Out, Factor>({8, 4, 0, N, N, 2, beta, 1, 4, on_device}, call);
      if (on_device && !check::runs_anywarps_part("NaN gets past NVIDIA's alpha of 0 on the device"))
        continue;
      check_product<In, Out, Factor>({8, 4, 12, T, N, 0, beta, 1, 4, on_device}, call);
    }
  }
  check_product<In, Out, Factor>({0, 4, 4}, call);
  check_product<In, Out, Factor>({4, 0, 4}, call);
  // Large enough to be cut up along each side.
  check_product<In, Out, Factor>({2100, 12, 40, T, N}, call);
  check_product<In, Out, Factor>({132, 100, 1100, N, N, 1, 2}, call);
  if (!transposes_b<In>()) return;
  check_product<In, Out, Factor>({12, 2100, 40, N, T, 1, 0}, call);
  check_product<In, Out, Factor>({100, 132, 1100, T, T, 1, 0}, call);
}

TEST(sgemm) { check_all_shapes<float, float, float>(PLAIN(cublasSgemm)); }
TEST(dgemm) { check_all_shapes<double, double, double>(PLAIN(cublasDgemm)); }
TEST(hgemm) { check_all_shapes<half, half, half>(PLAIN(cublasHgemm)); }

template <class In, class Out, class Factor>
static void check_gemm_ex(cublasComputeType_t compute) {
  const int unit = sizeof(In) == 1 ? 4 : 1;
  check_all_shapes<In, Out, Factor>(TYPED(cublasGemmEx, compute, CUBLAS_GEMM_DEFAULT), unit);
  check_product<In, Out, Factor>({8, 12, 16, T, N},
                                 TYPED(cublasGemmEx_64, compute, CUBLAS_GEMM_DEFAULT_TENSOR_OP));
  if constexpr (std::is_same_v<Factor, float>)
    check_product<In, Out, float>({8, 12, 16, T, N}, TYPED(cublasSgemmEx));
}

TEST(gemm_ex_half) {
  check_gemm_ex<half, half, half>(CUBLAS_COMPUTE_16F);
  check_gemm_ex<half, half, float>(CUBLAS_COMPUTE_32F);
  check_gemm_ex<half, float, float>(CUBLAS_COMPUTE_32F);
}

TEST(gemm_ex_bfloat16) {
  check_gemm_ex<bfloat, bfloat, float>(CUBLAS_COMPUTE_32F);
  check_gemm_ex<bfloat, float, float>(CUBLAS_COMPUTE_32F_PEDANTIC);
}

TEST(gemm_ex_float_and_double) {
  check_gemm_ex<float, float, float>(CUBLAS_COMPUTE_32F_FAST_TF32);
  check_gemm_ex<double, double, double>(CUBLAS_COMPUTE_64F);
}

TEST(gemm_ex_int8) {
  check_gemm_ex<int8_t, int, int>(CUBLAS_COMPUTE_32I);
  check_gemm_ex<int8_t, float, float>(CUBLAS_COMPUTE_32F);
}

// The dot product of `k` copies of `a` with `k` copies of `b`, times `alpha`.
template <class In, class Out, class Factor>
static double dot(int k, In a, In b, Factor alpha, cublasComputeType_t compute) {
  Buffer<In> left(std::vector<In>(k, a)), right(std::vector<In>(k, b));
  Buffer<Out> out(4);
  const Factor zero = 0;
  OK(cublasGemmEx(blas(), T, N, 1, 1, k, &alpha, left, TYPE<In>, k, right, TYPE<In>, k, &zero, out,
                  TYPE<Out>, 4, compute, CUBLAS_GEMM_DEFAULT));
  return double(out.read()[0]);
}

TEST(sums_keep_their_precision) {
  EQUAL(dot<int8_t, int>(100004, 127, 127, 1, CUBLAS_COMPUTE_32I), 100004 * 127. * 127);
  // The sum is beyond half's range, and the factor too small for it.
  EQUAL(dot<half, half>(4096, 4096, 4096, 0x1p-30f, CUBLAS_COMPUTE_32F), 64.);
  EQUAL(dot<bfloat, float>(1001, 1, 1, 1.f, CUBLAS_COMPUTE_32F), 1001.);
  EQUAL(dot<float, float>(1, 1 + 0x1p-23f, 1, 1.f, CUBLAS_COMPUTE_32F), 1 + 0x1p-23);
  EQUAL(dot<double, double>(4, 1 + 0x1p-40, 1, 1 + 0x1p-10, CUBLAS_COMPUTE_64F),
        4 * (1 + 0x1p-40) * (1 + 0x1p-10));
  CHECK(std::isnan(dot<float, float>(4, INFINITY, 0, 1.f, CUBLAS_COMPUTE_32F)));
}

TEST(a_sum_of_bytes_in_f32_goes_beyond_32_bits) {
  EQUAL(dot<int8_t, float>(1 << 18, -128, -128, 1.f, CUBLAS_COMPUTE_32F), 0x1p32);
}

// Each batch has a matrix of `first` and then ones, by a vector of `factor`, or the transposes.
template <class In, class Out, class Factor>
static void check_thin(double first, double factor, int batches, cublasComputeType_t compute) {
  const int side = 5, k = 20;
  const Factor one = 1, zero = 0;
  std::vector<In> values(side * k, In(1.));
  values[0] = In(first);
  Buffer<In> matrix(values), vector(std::vector<In>(k, In(factor)));
  Buffer<Out> out(side * batches);
  for (auto op_a : {N, T}) {
    for (auto op_b : {N, T}) {
      for (auto [m, n] : {std::pair{side, 1}, {1, side}}) {
        In *a = (n == 1 ? matrix : vector).data, *b = (n == 1 ? vector : matrix).data;
        OK(cublasGemmStridedBatchedEx(blas(), op_a, op_b, m, n, k, &one, a, TYPE<In>,
                                      op_a == N ? m : k, 0, b, TYPE<In>, op_b == N ? k : n, 0, &zero,
                                      out, TYPE<Out>, m, side, batches, compute, CUBLAS_GEMM_DEFAULT));
        EQUAL(double(out.read()[0]), (first + k - 1) * factor);
      }
    }
  }
}

TEST(one_row_or_column) {
  check_thin<double, double, double>(INFINITY, 2, 1, CUBLAS_COMPUTE_64F);
  check_thin<float, float, float>(INFINITY, 2, 1, CUBLAS_COMPUTE_32F);
  check_thin<half, float, float>(INFINITY, 2, 1, CUBLAS_COMPUTE_32F);
  // The first term has more bits than bf16.
  check_thin<bfloat, float, float>(129, 131, 9, CUBLAS_COMPUTE_32F);
}

#define LISTED(name)                                                                          \
  [](auto p) {                                                                                \
    return name(SHAPE, p.a_list, p.lda, p.b_list, p.ldb, p.beta, p.c_list, p.ldc, p.batches); \
  }
#define STRIDED(name)                                                                      \
  [](auto p) {                                                                             \
    return name(SHAPE, p.a, p.lda, p.stride_a, p.b, p.ldb, p.stride_b, p.beta, p.c, p.ldc, \
                p.stride_c, p.batches);                                                    \
  }

TEST(batches) {
  for (Problem p :
       {Problem{5, 6, 7, N, T, 2, -1, 37}, Problem{130, 90, 110, T, N, 1, 0, 3, 0, true},
        Problem{5, 6, 0, N, N, 2, 3, 2}}) {
    check_product<half, half, half>(p, STRIDED(cublasHgemmStridedBatched));
    check_product<float, float, float>(p, STRIDED(cublasSgemmStridedBatched));
    check_product<double, double, double>(p, STRIDED(cublasDgemmStridedBatched_64));
    check_product<half, half, half>(p, LISTED(cublasHgemmBatched));
    check_product<float, float, float>(p, LISTED(cublasSgemmBatched_64));
    check_product<double, double, double>(p, LISTED(cublasDgemmBatched));
    check_product<half, float, float>(p, [](auto p) {
      return cublasGemmStridedBatchedEx(
          SHAPE, p.a, CUDA_R_16F, p.lda, p.stride_a, p.b, CUDA_R_16F, p.ldb, p.stride_b, p.beta,
          p.c, CUDA_R_32F, p.ldc, p.stride_c, p.batches, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    });
    check_product<bfloat, float, float>(p, [](auto p) {
      return cublasGemmBatchedEx(SHAPE, (void**)p.a_list, CUDA_R_16BF, p.lda, (void**)p.b_list,
                                 CUDA_R_16BF, p.ldb, p.beta, (void**)p.c_list, CUDA_R_32F, p.ldc,
                                 p.batches, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    });
  }
}

template <class In, class Out, class Factor>
static void check_every_form(cublasComputeType_t compute) {
  for (bool on_device : {false, true})
    for (auto op_a : {N, T})
      for (auto op_b : {N, T})
        for (auto kind : {SINGLE, STRIDED_BATCHES, LISTED_BATCHES})
          check_typed<In, Out, Factor>({8, 12, 20, op_a, op_b, 2, -3, 1, 4, on_device}, kind, compute);
}

// Each type with each pointer mode, pair of transposes and kind of batch.
TEST(every_form) {
  check_every_form<half, half, half>(CUBLAS_COMPUTE_16F);
  check_every_form<half, half, float>(CUBLAS_COMPUTE_32F);
  check_every_form<half, float, float>(CUBLAS_COMPUTE_32F);
  check_every_form<bfloat, bfloat, float>(CUBLAS_COMPUTE_32F);
  check_every_form<bfloat, float, float>(CUBLAS_COMPUTE_32F);
  check_every_form<float, float, float>(CUBLAS_COMPUTE_32F);
  check_every_form<double, double, double>(CUBLAS_COMPUTE_64F);
  check_every_form<int8_t, int, int>(CUBLAS_COMPUTE_32I);
  check_every_form<int8_t, float, float>(CUBLAS_COMPUTE_32F);
}

TEST(one_product) { check_product<float, float, float>({64, 48, 40}, PLAIN(cublasSgemm)); }

// A grid has room for 65535 batches, and for as many tiles of 16 along a side.
TEST(more_blocks_than_a_grid_has) {
  check::only_on_the_cpu("a simulated GPU would take too long");
  check_product<float, float, float>({1, 1, 1, N, N, 2, -1, 65540}, STRIDED(cublasSgemmStridedBatched));
  check_product<float, float, float>({65537 * 16, 1, 1}, PLAIN(cublasSgemm));
  check_product<float, float, float>({1, 65537 * 16, 1}, PLAIN(cublasSgemm));
}

TEST(strides_of_zero_and_below) {
  Buffer<float> a(std::vector<float>{10}), b(std::vector<float>{1, 2, 3}), c(3);
  const float one = 1, zero = 0;
  OK(cublasSgemmStridedBatched(blas(), N, N, 1, 1, 1, &one, a, 1, 0, b + 2, 1, -1, &zero, c, 1, 1,
                               3));
  EQUAL(c.read(), {30, 20, 10});
}

// The results of a batch are rows of one matrix, as the heads of attention are.
template <class In, class Out, class Factor>
static void check_interleaved(cublasComputeType_t compute) {
  Buffer<In> a(std::vector<In>(16, In(3.))), b(generate(8, [](int i) { return In(i / 4 + 1.); }));
  Buffer<Out> c(std::vector<Out>(12, Out(77.)));
  const Factor one = 1, zero = 0;
  OK(cublasGemmStridedBatchedEx(blas(), T, N, 2, 1, 4, &one, a, TYPE<In>, 4, 0, b, TYPE<In>, 4, 4,
                                &zero, c, TYPE<Out>, 12, 4, 2, compute, CUBLAS_GEMM_DEFAULT));
  EQUAL(widened(c.read()), {12, 12, 77, 77, 24, 24, 77, 77, 77, 77, 77, 77});
}

template <class In, class Out, class Factor>
static void check_gaps(cublasComputeType_t compute) {
  OK(cublasSetPointerMode(blas(), CUBLAS_POINTER_MODE_HOST));
  check_interleaved<In, Out, Factor>(compute);
  for (int k : {0, 8})
    for (int padding : {0, 4})
      check_product<In, Out, Factor>({4, 8, k, T, N, 1, 0, 3, padding}, [=](auto p) {
        return cublasGemmStridedBatchedEx(SHAPE, p.a, TYPE<In>, p.lda, p.stride_a, p.b, TYPE<In>,
                                          p.ldb, p.stride_b, p.beta, p.c, TYPE<Out>, p.ldc,
                                          p.stride_c, p.batches, compute, CUBLAS_GEMM_DEFAULT);
      });
}

// An engine that need not read C must still leave what lies between its columns and batches.
TEST(gaps_between_results) {
  check_gaps<half, half, half>(CUBLAS_COMPUTE_16F);
  check_gaps<half, float, float>(CUBLAS_COMPUTE_32F);
  check_gaps<bfloat, bfloat, float>(CUBLAS_COMPUTE_32F);
  check_gaps<float, float, float>(CUBLAS_COMPUTE_32F);
  check_gaps<int8_t, int, int>(CUBLAS_COMPUTE_32I);
  check_gaps<int8_t, float, float>(CUBLAS_COMPUTE_32F);
}

TEST(stream_order) {
  for (cudaStream_t stream :
       {cudaStream_t(0), new_stream(cudaStreamNonBlocking), cudaStreamPerThread}) {
    // With one row or column a product might not reach the vendor's library.
    Buffer<float> device(10);
    float *a = device, *b = a + 2, *c = a + 4, *factors = a + 8, *host = pinned<float>(11),
          alpha = 2, beta = 0;
    std::memcpy(host, std::array<float, 10>{3, 3, 5, 5, -1, -1, -1, -1, 10, 1}.data(), 40);
    OK(cublasSetStream(blas(), stream));
    OK(cublasSetPointerMode(blas(), CUBLAS_POINTER_MODE_HOST));
    // Whatever the first call has to load, it loads before the stream is held back.
    OK(cublasSgemm(blas(), N, N, 2, 2, 1, &alpha, a, 2, b, 1, &beta, c, 2));

    Gate gate(stream);
    OK(cublasSetVectorAsync(10, 4, host, 1, device, 1, stream));
    OK(cublasSgemm(blas(), N, N, 2, 2, 1, &alpha, a, 2, b, 1, &beta, c, 2));
    // Factors on the host were read by the call. Those on the device are not even there yet.
    alpha = beta = NAN;
    OK(cublasSetPointerMode(blas(), CUBLAS_POINTER_MODE_DEVICE));
    OK(cublasSgemm(blas(), N, N, 2, 2, 1, factors, a, 2, b, 1, factors + 1, c, 2));
    OK(cublasGetVectorAsync(1, 4, c, 1, host + 10, 1, stream));
    EQUAL(cudaStreamQuery(stream), cudaErrorNotReady);
    gate.open();
    OK(cudaStreamSynchronize(stream));
    EQUAL(host[10], 10 * 15 + 2 * 15);
  }
}

// By then the thread has lost its thread-local values.
TEST(a_product_as_the_process_exits) {
  check::only_on_the_cpu("only the CPU computes on the calling thread");
  static auto multiply = [] {
    static auto& x = *new Buffer<float>(std::vector<float>{1, 2, 3, 4, 0, 0, 0, 0});
    const float one = 1;
    OK(cublasSgemm(blas(), N, N, 2, 2, 2, &one, x, 2, x, 2, &one, x + 4, 2));
    return x.read()[4];
  };
  EQUAL(multiply(), 7);
  std::atexit([] {
    if (multiply() != 14) _exit(1);
  });
}

TEST(exit_with_products_in_flight) {
  const int n = 1024;
  const float one = 1;
  auto &a = *new Buffer<float>(std::vector<float>(n * n, 1)), &c = *new Buffer<float>(n * n);
  auto multiply = [&] { return cublasSgemm(blas(), N, N, n, n, n, &one, a, n, a, n, &one, c, n); };
  OK(multiply());
  EQUAL(c.read(), std::vector<float>(n * n, n));
  for (int i = 0; i < 8; i++) OK(multiply());
  usleep(5000);
}
