// Checks one of cuBLAS's matrix products. Operands are small whole numbers, so every sum is exact in
// any order and results can be compared bit for bit.

#pragma once

#include <cublas_v2.h>

#include <array>
#include <cmath>
#include <random>

#include "runtime.h"

using bfloat = nv_bfloat16;
constexpr auto N = CUBLAS_OP_N, T = CUBLAS_OP_T;

template <class E>
constexpr cudaDataType TYPE = CUDA_R_32F;
template <>
constexpr cudaDataType TYPE<half> = CUDA_R_16F;
template <>
constexpr cudaDataType TYPE<bfloat> = CUDA_R_16BF;
template <>
constexpr cudaDataType TYPE<double> = CUDA_R_64F;
template <>
constexpr cudaDataType TYPE<int8_t> = CUDA_R_8I;
template <>
constexpr cudaDataType TYPE<int> = CUDA_R_32I;

static cublasHandle_t blas() {
  static cublasHandle_t handle;
  if (!handle) OK(cublasCreate(&handle));
  return handle;
}

struct Problem {
  int m, n, k;
  cublasOperation_t op_a = N, op_b = N;
  double alpha = 2, beta = -1;
  int batches = 1, padding = 4;
  bool factors_on_device = false;
};

// Batches of a matrix. The gaps between its columns and between batches hold `filler`.
template <class E>
struct Matrix {
  int leading;
  long long stride;
  bool transposed;
  std::vector<E> values;

  Matrix(const Problem& p, int rows, int columns, cublasOperation_t op, double filler)
      : transposed(op != N) {
    leading = std::max(1, (transposed ? columns : rows) + p.padding);
    stride = leading * (transposed ? rows : columns) + 4;
    values.assign(stride * p.batches, E(filler));
    static std::mt19937 random;
    int range = sizeof(E) == 1 ? 128 : 1;
    for (int batch = 0; batch < p.batches; batch++)
      for (int column = 0; column < columns; column++)
        for (int row = 0; row < rows; row++)
          at(batch, row, column) = E(double(int(random() % (2 * range + range % 2)) - range));
  }
  E& at(int batch, int row, int column) {
    return values[batch * stride + (transposed ? column + row * leading : row + column * leading)];
  }
};

template <class E>
static std::vector<double> widened(const std::vector<E>& values) {
  return generate(values.size(), [&](int i) { return double(values[i]); });
}

// What a call under test is given.
template <class In, class Out, class Factor>
struct Arguments : Problem {
  const Factor *alpha, *beta;
  In *a, *b;
  Out* c;
  int lda, ldb, ldc;
  long long stride_a, stride_b, stride_c;
  In **a_list, **b_list;
  Out** c_list;
};

template <class In, class Out, class Factor, class Call>
static void check_product(Problem p, Call call) {
  check::context = check::show(p.m) + " x " + check::show(p.n) + " x " + check::show(p.k) +
                   ", operations " + check::show(p.op_a) + check::show(p.op_b) + ", alpha " +
                   check::show(p.alpha) + ", beta " + check::show(p.beta) + ", types " +
                   check::show(TYPE<In>) + " to " + check::show(TYPE<Out>);
  // A NaN spreads from wherever it is read, so it marks all that must not be.
  const double poison = std::is_integral_v<In> ? 99 : NAN;
  Matrix<In> a(p, p.m, p.k, p.op_a, poison), b(p, p.k, p.n, p.op_b, poison);
  Matrix<Out> c(p, p.m, p.n, N, 77), expected = c;
  for (int batch = 0; batch < p.batches; batch++) {
    std::vector<double> row(p.k),
        columns = generate(p.k * p.n, [&](int i) { return double(b.at(batch, i % p.k, i / p.k)); });
    for (int i = 0; i < p.m; i++) {
      for (int l = 0; l < p.k; l++) row[l] = double(a.at(batch, i, l));
      for (int j = 0; j < p.n; j++) {
        double sum = 0;
        for (int l = 0; l < p.k; l++) sum += row[l] * columns[l + j * p.k];
        expected.at(batch, i, j) =
            Out((p.k ? p.alpha * sum : 0) + p.beta * double(c.at(batch, i, j)));
        if (p.beta == 0) c.at(batch, i, j) = Out(poison);
      }
    }
  }
  if (p.alpha == 0) a.values.assign(a.values.size(), In(poison));

  std::vector<Factor> factors{Factor(p.alpha), Factor(p.beta)};
  Buffer<Factor> device_factors(factors);
  Buffer<In> device_a(a.values), device_b(b.values);
  Buffer<Out> device_c(c.values);
  // The lists run backwards, so that treating them as strided would not do.
  auto list = [&](auto* first, long long stride) {
    return generate(p.batches, [&](int i) { return first + (p.batches - 1 - i) * stride; });
  };
  Buffer<In*> a_list(list(device_a.data, a.stride)), b_list(list(device_b.data, b.stride));
  Buffer<Out*> c_list(list(device_c.data, c.stride));

  const Factor* factor = p.factors_on_device ? device_factors.data : factors.data();
  OK(cublasSetPointerMode(
      blas(), p.factors_on_device ? CUBLAS_POINTER_MODE_DEVICE : CUBLAS_POINTER_MODE_HOST));
  OK(call(Arguments<In, Out, Factor>{p, factor, factor + 1, device_a, device_b, device_c, a.leading,
                                     b.leading, c.leading, a.stride, b.stride, c.stride, a_list,
                                     b_list, c_list}));
  EQUAL(widened(device_c.read()), widened(expected.values));
}

#define SHAPE blas(), p.op_a, p.op_b, p.m, p.n, p.k, p.alpha
#define PLAIN(name) [](auto p) { return name(SHAPE, p.a, p.lda, p.b, p.ldb, p.beta, p.c, p.ldc); }
#define TYPED(name, ...)                                                                   \
  [=](auto p) {                                                                            \
    return name(SHAPE, p.a, TYPE<In>, p.lda, p.b, TYPE<In>, p.ldb, p.beta, p.c, TYPE<Out>, \
                p.ldc, ##__VA_ARGS__);                                                     \
  }

enum Batches { SINGLE, STRIDED_BATCHES, LISTED_BATCHES };

template <class In, class Out, class Factor>
static void check_typed(Problem p, Batches kind, cublasComputeType_t compute) {
  p.batches = kind == SINGLE ? 1 : 2;
  check_product<In, Out, Factor>(p, [=](auto p) {
    if (kind == SINGLE) return TYPED(cublasGemmEx, compute, CUBLAS_GEMM_DEFAULT)(p);
    if (kind == STRIDED_BATCHES)
      return cublasGemmStridedBatchedEx(SHAPE, p.a, TYPE<In>, p.lda, p.stride_a, p.b, TYPE<In>, p.ldb, p.stride_b, p.beta,
                                        p.c, TYPE<Out>, p.ldc, p.stride_c, p.batches, compute, CUBLAS_GEMM_DEFAULT);
    return cublasGemmBatchedEx(SHAPE, (void**)p.a_list, TYPE<In>, p.lda, (void**)p.b_list, TYPE<In>, p.ldb, p.beta,
                               (void**)p.c_list, TYPE<Out>, p.ldc, p.batches, compute, CUBLAS_GEMM_DEFAULT);
  });
}
