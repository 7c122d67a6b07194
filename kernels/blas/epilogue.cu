// What follows a cuBLASLt product: the factors, the bias and the activation, then one rounding.

#include "matrix.h"

enum class Activation : u64 { None, Relu, Gelu, ReluGradient, GeluGradient };

constexpr int MASK_BITS = 8;

// `activation(alpha * product + beta * c + bias)`. An empty view is absent.
struct Epilogue {
  Span span;
  // The rows under a mask, or the columns of a sum.
  i64 length;
  // Where present, `alphas` and `betas` take the place of the factors.
  View to, product, c, alphas, betas, bias, auxiliary;
  Factor alpha, beta;
  Activation activation;
};

// Made of plain arithmetic, as PTX has no such instruction for f64 and only an approximate one for
// f32. A result too small to be normal is the least normal number.
template <class R>
DEVICE R exp2(R x) {
  constexpr bool WIDE = sizeof(R) == 8;
  constexpr int BIAS = WIDE ? 1023 : 127, TERMS = WIDE ? 14 : 8;
  constexpr struct Series {
    f64 terms[TERMS] = {1};
    constexpr Series() {
      for (int n = 1; n < TERMS; n++) terms[n] = terms[n - 1] * (0.693147180559945309417 / n);
    }
  } SERIES;
  x = __builtin_elementwise_minnum(__builtin_elementwise_maxnum(x, R(1 - BIAS)), R(1 + BIAS));
  const R whole = __builtin_elementwise_rint(x);
  R sum = SERIES.terms[TERMS - 1];
#pragma unroll
  for (int n = TERMS - 2; n >= 0; n--) sum = mul_add(sum, x - whole, R(SERIES.terms[n]));
  if constexpr (WIDE) return sum * __builtin_bit_cast(R, i64(i32(whole) + BIAS) << 52);
  else return sum * __builtin_bit_cast(R, (i32(whole) + BIAS) << 23);
}

// GELU is `x * sigmoid(SCALE * (x + CUBIC * x^3))`, which equals its usual form with tanh.
constexpr f64 CUBIC = 0.044715, SCALE = 1.59576912160573071176, LOG2_E = 1.44269504088896340736;

template <class R>
DEVICE R gelu_gate(R x) {
  return 1 / (exp2(x * R(-SCALE * LOG2_E) * mul_add(x * x, R(CUBIC), R(1))) + 1);
}

template <class R>
DEVICE R gelu_slope(R x) {
  R gate = gelu_gate(x);
  return mul_add(x * gate * (1 - gate), mul_add(x * x, R(3 * CUBIC * SCALE), R(SCALE)), gate);
}

template <class Number, class M>
DEVICE Number activate(Activation activation, Number x, const M& auxiliary, i64 row, i64 column) {
  if constexpr (IS_SAME<Number, f32> || IS_SAME<Number, f64>) {
    // A NaN stays.
    if (activation == Activation::Relu) return x < 0 ? 0 : x;
    if (activation == Activation::Gelu) {
      if (auxiliary.exists()) auxiliary.store(row, column, x);
      return x * gelu_gate(x);
    }
    if (activation == Activation::ReluGradient) {
      u8 bits = load_global<u8>(auxiliary.template address<u8>(u64(row) / MASK_BITS, column));
      return bits >> u64(row) % MASK_BITS & 1 ? x : 0;
    }
    if (activation == Activation::GeluGradient) return x * gelu_slope(auxiliary.load(row, column));
  }
  return x;
}

// Calls `body` for each element of the result, with a function that gives any element before its
// activation.
template <class Number, class Body>
DEVICE void each_result(const Grid& grid, const Epilogue& it, Body body) {
  const Number alpha = it.alpha.read<Number>(), beta = it.beta.read<Number>();
  auto with_input = [&](i64 row, i64 column, auto to, auto product, auto c, auto alphas, auto betas,
                        auto bias, auto auxiliary) {
    body(row, column, to, auxiliary, [&](i64 row, i64 column) {
      Number sum = 0;
      sum = product.add_scaled(row, column, alphas.exists() ? alphas.load(row, column) : alpha, sum);
      sum = c.add_scaled(row, column, betas.exists() ? betas.load(row, column) : beta, sum);
      return bias.exists() ? sum + bias.load(row, column) : sum;
    });
  };
  auto of = [&](const View& view) { return Matrix<AnyElement, Number>::of(grid, view); };
  each_element(grid, it.span, with_input, of(it.to), of(it.product), of(it.c), of(it.alphas),
               of(it.betas), of(it.bias), of(it.auxiliary));
}

template <class Number>
DEVICE void store(const Grid& grid, const Epilogue& it) {
  each_result<Number>(grid, it, [&](i64 row, i64 column, auto to, auto auxiliary, auto input) {
    to.store(row, column, activate(it.activation, input(row, column), auxiliary, row, column));
  });
}

// A bit is set for all that ReLU lets through, so also for zero.
template <class Number>
DEVICE void store_mask(const Grid& grid, const Epilogue& it) {
  each_result<Number>(grid, it, [&](i64 byte, i64 column, auto mask, auto, auto input) {
    u8 bits = 0;
    for (i64 bit = 0; bit < min<i64>(MASK_BITS, it.length - byte * MASK_BITS); bit++)
      bits |= !(input(byte * MASK_BITS + bit, column) < 0) << bit;
    store_global(mask.template address<u8>(byte, column), bits);
  });
}

template <class Number>
DEVICE void store_row_sums(const Grid& grid, const Epilogue& it) {
  each_result<Number>(grid, it, [&](i64 row, i64, auto to, auto auxiliary, auto input) {
    Number total = 0;
    for (i64 column = 0; column < it.length; column++)
      total += activate(it.activation, input(row, column), auxiliary, row, column);
    to.store(row, 0, total);
  });
}

#define EPILOGUE(T) \
  ELEMENTWISE_KERNEL anywarp_epilogue_##T(Grid grid, Epilogue it) { store<T>(grid, it); }
EACH_BLAS_TYPE(EPILOGUE) EPILOGUE(i32)

#define GRADIENTS(T)                                                                            \
  ELEMENTWISE_KERNEL anywarp_relu_mask_##T(Grid grid, Epilogue it) { store_mask<T>(grid, it); } \
  ELEMENTWISE_KERNEL anywarp_row_sums_##T(Grid grid, Epilogue it) { store_row_sums<T>(grid, it); }
GRADIENTS(f32) GRADIENTS(f64)
