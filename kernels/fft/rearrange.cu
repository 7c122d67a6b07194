// Copies between a program's layout and the packed arrays that are transformed.

#include "numbers.h"

constexpr int THREADS = 256;

// The batch and three axes. Strides are in bytes.
struct Array {
  u64 start;
  i64 strides[4];
  Type type;
  u64 is_complex;

  DEVICE u64 address(const u64 (&at)[4]) const {
    return start + at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2] + at[3] * strides[3];
  }

  template <class R>
  DEVICE Complex<R> load(const u64 (&at)[4]) const {
    return with_type<R>(type, [&]<class Part>(Part) {
      const R re = load_element<R, Part>(address(at));
      return Complex<R>(re, is_complex ? load_element<R, Part>(address(at) + sizeof(Part)) : 0);
    });
  }

  template <class R>
  DEVICE void store(const u64 (&at)[4], Complex<R> value) const {
    with_type<R>(type, [&]<class Part>(Part) {
      store_element<Part>(address(at), value.re);
      if (is_complex) store_element<Part>(address(at) + sizeof(Part), value.im);
    });
  }
};

struct Rearrangement {
  // The shape of what is written.
  u64 counts[4];
  Array from, to;
  // Unless this is 0, `from` is half the spectrum of real rows of this length.
  u64 real_length;
  u64 conjugates;
};

// A real signal's spectrum has X[-k] = conj(X[k]) over all axes at once, so half of each row is
// stored. For rows of 4, column 3 is column 1 mirrored. Columns 0 and 2 mirror themselves, and are
// averaged with their images, which drops whatever no real signal could have.
template <class R>
DEVICE Complex<R> load_spectrum(const Rearrangement& it, const u64 (&at)[4]) {
  auto negated = [](u64 index, u64 length) { return index == 0 ? 0 : length - index; };
  const u64 image[4] = {at[0], negated(at[1], it.counts[1]), negated(at[2], it.counts[2]),
                        negated(at[3], it.real_length)};
  if (at[3] < image[3]) return it.from.load<R>(at);
  const Complex<R> mirrored = conjugate(it.from.load<R>(image));
  if (at[3] > image[3]) return mirrored;
  const Complex<R> own = it.from.load<R>(at);
  // A number that is its own image keeps its real part, whatever the other one holds.
  if (at[1] == image[1] && at[2] == image[2]) return own.re;
  return R(0.5) * own + R(0.5) * mirrored;
}

template <class R>
DEVICE void rearrange(const Grid& grid, const Rearrangement& it) {
  u64 at[4] = {u64(grid.block_x() * THREADS + thread_x())};
#pragma unroll
  for (int axis = 3; axis > 0; axis--) {
    at[axis] = at[0] % it.counts[axis];
    at[0] /= it.counts[axis];
  }
  if (at[0] >= it.counts[0]) return;
  Complex<R> value;
  if (it.real_length == 0) value = it.from.load<R>(at);
  else value = load_spectrum<R>(it, at);
  it.to.store(at, conjugate_if(it.conjugates, value));
}

KERNEL(THREADS) anywarp_fft_rearrange_f32(Grid grid, Rearrangement it) { rearrange<f32>(grid, it); }
KERNEL(THREADS) anywarp_fft_rearrange_f64(Grid grid, Rearrangement it) { rearrange<f64>(grid, it); }
