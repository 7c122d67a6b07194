// Four products of each type that anywarp hands to rocBLAS. Between them they have each pair of
// transposes, pointer mode and kind of batch, and edges that cut through rocBLAS's tiles.

#include <complex>

#include "products.h"

template <class In, class Out, class Factor>
static void check_type(cublasComputeType_t compute) {
  check_typed<In, Out, Factor>({68, 36, 44, N, N, 2, -3}, SINGLE, compute);
  check_typed<In, Out, Factor>({64, 64, 64, T, N, 1, 0, 1, 0}, SINGLE, compute);
  check_typed<In, Out, Factor>({20, 36, 24, N, T, 2, 1, 2, 4, true}, STRIDED_BATCHES, compute);
  check_typed<In, Out, Factor>({12, 8, 72, T, T, -1, 2}, LISTED_BATCHES, compute);
}

template <class Real>
static void check_complex(cudaDataType type, cublasComputeType_t compute) {
  using Complex = std::complex<Real>;
  constexpr int SIZE = 21;
  auto matrix = [](int seed) {
    return generate(SIZE * SIZE, [=](int i) { return Complex(i * seed % 7 - 3, i * seed % 11 - 5); });
  };
  auto at = [](const std::vector<Complex>& values, cublasOperation_t op, int row, int column) {
    Complex value = op == N ? values[row + column * SIZE] : values[column + row * SIZE];
    return op == CUBLAS_OP_C ? std::conj(value) : value;
  };
  const Complex alpha(2, -1), beta(-3, 2);
  const auto a = matrix(2), b = matrix(3), c = matrix(5);
  OK(cublasSetPointerMode(blas(), CUBLAS_POINTER_MODE_HOST));
  for (auto [op_a, op_b] : {std::pair{N, N}, {CUBLAS_OP_C, N}, {N, T}, {T, CUBLAS_OP_C}}) {
    check::context = "operations " + check::show(op_a) + check::show(op_b);
    auto expected = c;
    for (int i = 0; i < SIZE * SIZE; i++) {
      expected[i] *= beta;
      for (int l = 0; l < SIZE; l++) expected[i] += alpha * at(a, op_a, i % SIZE, l) * at(b, op_b, l, i / SIZE);
    }
    Buffer<Complex> device_a(a), device_b(b), device_c(c);
    OK(cublasGemmEx(blas(), op_a, op_b, SIZE, SIZE, SIZE, &alpha, device_a, type, SIZE, device_b, type, SIZE,
                    &beta, device_c, type, SIZE, compute, CUBLAS_GEMM_DEFAULT));
    CHECK(device_c.read() == expected);
  }
}

TEST(f16) { check_type<half, half, half>(CUBLAS_COMPUTE_16F); }
TEST(f16_with_f32_sums) { check_type<half, half, float>(CUBLAS_COMPUTE_32F); }
TEST(f16_to_f32) { check_type<half, float, float>(CUBLAS_COMPUTE_32F); }
TEST(bf16) { check_type<bfloat, bfloat, float>(CUBLAS_COMPUTE_32F); }
TEST(bf16_to_f32) { check_type<bfloat, float, float>(CUBLAS_COMPUTE_32F); }
TEST(f32) { check_type<float, float, float>(CUBLAS_COMPUTE_32F); }
TEST(f64) { check_type<double, double, double>(CUBLAS_COMPUTE_64F); }
TEST(int8) { check_type<int8_t, int, int>(CUBLAS_COMPUTE_32I); }
TEST(complex_f32) { check_complex<float>(CUDA_C_32F, CUBLAS_COMPUTE_32F); }
TEST(complex_f64) { check_complex<double>(CUDA_C_64F, CUBLAS_COMPUTE_64F); }
