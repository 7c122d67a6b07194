// Forward transforms along one axis of a packed complex array, one launch for each factor of its
// length.
//
// Stockham's algorithm goes from one buffer to another, and needs no reordering. Before a pass, each
// run of `done` numbers is a transform of that length. The pass combines RADIX runs that lie evenly
// apart into one. For a length of 6 with radices 2 and 3:
//
//   x0 x1 x2 x3 x4 x5  ->  DFT(x0 x3) DFT(x1 x4) DFT(x2 x5)  ->  DFT(x0 x1 x2 x3 x4 x5)

#include "numbers.h"

constexpr int THREADS = 256;

template <class R>
using Pair = R __attribute__((ext_vector_type(2)));

template <class R>
DEVICE Complex<R> load(u64 start, u64 index) {
  const Pair<R> pair = load_global<Pair<R>>(start + index * sizeof(Pair<R>));
  return {pair.x, pair.y};
}

template <class R>
DEVICE void store(u64 start, u64 index, Complex<R> value) {
  store_global(start + index * sizeof(Pair<R>), Pair<R>{value.re, value.im});
}

// The cosines and sines of k / N turns, worked out as the kernel is compiled.
template <int N>
struct Circle {
  f64 cosines[N] = {}, sines[N] = {};

  constexpr Circle() {
    for (int k = 0; k < N; k++) {
      // The series converges best near zero, so whole quarters are turned afterwards.
      const int quarters = (8 * k + N) / (2 * N);
      const f64 angle = 1.57079632679489661923 * (4 * k - quarters * N) / N;
      f64 cosine = 1, sine = 1;
      for (int n = 20; n > 0; n -= 2) {
        cosine = 1 - cosine * angle * angle / (n * (n - 1));
        sine = 1 - sine * angle * angle / (n * (n + 1));
      }
      const f64 around[] = {cosine, sine * angle, -cosine, -sine * angle};
      cosines[k] = around[(4 - quarters) % 4];
      sines[k] = around[(5 - quarters) % 4];
    }
  }
};

template <class R>
DEVICE Complex<R> times_minus_i(Complex<R> x) {
  return {x.im, -x.re};
}

// The transform of N numbers in registers. N is a power of two, or odd.
template <int N, class R>
DEVICE void transform(Complex<R> (&x)[N]) {
  static constexpr Circle<N> CIRCLE;
  if constexpr (N % 2 == 0) {
    Complex<R> even[N / 2], odd[N / 2];
#pragma unroll
    for (int k = 0; k < N / 2; k++) even[k] = x[2 * k], odd[k] = x[2 * k + 1];
    transform(even);
    transform(odd);
#pragma unroll
    for (int k = 0; k < N / 2; k++) {
      if (4 * k == N) odd[k] = times_minus_i(odd[k]);
      else if (k != 0) odd[k] = odd[k] * Complex<R>(CIRCLE.cosines[k], -CIRCLE.sines[k]);
      x[k] = even[k] + odd[k], x[k + N / 2] = even[k] - odd[k];
    }
  } else if constexpr (N > 1) {
    // Numbers j and N - j have one cosine and opposite sines.
    Complex<R> first = x[0], sums[N / 2 + 1], differences[N / 2 + 1];
#pragma unroll
    for (int j = 1; j <= N / 2; j++) {
      sums[j] = x[j] + x[N - j], differences[j] = x[j] - x[N - j];
      x[0] = x[0] + sums[j];
    }
#pragma unroll
    for (int k = 1; k <= N / 2; k++) {
      Complex<R> with_cosines = first, with_sines = 0;
#pragma unroll
      for (int j = 1; j <= N / 2; j++) {
        const R cosine = CIRCLE.cosines[j * k % N], sine = CIRCLE.sines[j * k % N];
        with_cosines = {mul_add(cosine, sums[j].re, with_cosines.re),
                        mul_add(cosine, sums[j].im, with_cosines.im)};
        with_sines = {mul_add(sine, differences[j].re, with_sines.re),
                      mul_add(sine, differences[j].im, with_sines.im)};
      }
      x[k] = with_cosines + times_minus_i(with_sines);
      x[N - k] = with_cosines - times_minus_i(with_sines);
    }
  }
}

// An array of `outer` x `length` x `inner` numbers.
struct Shape {
  u64 outer, length, inner;
};

// A thread's place in such an array.
struct Place {
  u64 outer, index, inner;

  DEVICE Place(const Grid& grid, u64 length, u64 inner_count) {
    const u64 thread = grid.block_x() * THREADS + thread_x(), row = thread / inner_count;
    outer = row / length, index = row % length, inner = thread % inner_count;
  }

  DEVICE u64 at(u64 index, u64 length, u64 inner_count) const {
    return (outer * length + index) * inner_count + inner;
  }
};

struct Pass {
  Shape shape;
  // `roots` holds exp(-2 pi i k / length), and `root_step` is length / (done * RADIX).
  u64 from, to, roots, done, root_step;
};

template <int RADIX, class R>
DEVICE void pass(const Grid& grid, const Pass& it) {
  const auto [outer, length, inner] = it.shape;
  const Place own(grid, length / RADIX, inner);
  if (own.outer >= outer) return;
  const u64 k = own.index % it.done;
  Complex<R> x[RADIX];
#pragma unroll
  for (int r = 0; r < RADIX; r++) {
    x[r] = load<R>(it.from, own.at(own.index + r * (length / RADIX), length, inner));
    if (r > 0 && it.done > 1) x[r] = x[r] * load<R>(it.roots, r * k * it.root_step);
  }
  transform(x);
#pragma unroll
  for (int r = 0; r < RADIX; r++)
    store(it.to, own.at((own.index - k) * RADIX + k + r * it.done, length, inner), x[r]);
}

// Multiplies each number by the factor of its index, and cuts the axis or pads it with zeros.
struct Modulation {
  // Of what is written.
  Shape shape;
  u64 from, to, factors, from_length, conjugates;
};

template <class R>
DEVICE void modulate(const Grid& grid, const Modulation& it) {
  const auto [outer, length, inner] = it.shape;
  const Place own(grid, length, inner);
  if (own.outer >= outer) return;
  Complex<R> value = 0;
  if (own.index < it.from_length) {
    value = conjugate_if(it.conjugates, load<R>(it.from, own.at(own.index, it.from_length, inner)));
    value = value * load<R>(it.factors, own.index);
  }
  store(it.to, own.at(own.index, length, inner), value);
}

#define RADIX(N, R) \
  KERNEL(THREADS) anywarp_fft_radix_##N##_##R(Grid grid, Pass it) { pass<N, R>(grid, it); }
#define KERNELS(R)                                                                              \
  RADIX(2, R) RADIX(3, R) RADIX(4, R) RADIX(5, R) RADIX(7, R) RADIX(8, R) RADIX(11, R)          \
  RADIX(13, R) RADIX(16, R)                                                                     \
  KERNEL(THREADS) anywarp_fft_modulate_##R(Grid grid, Modulation it) { modulate<R>(grid, it); }
KERNELS(f32) KERNELS(f64)
