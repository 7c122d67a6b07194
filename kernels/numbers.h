// The types of elements, and arithmetic that is written once for real and complex numbers.
#pragma once

#include "device.h"

using f32 = float;
using f64 = double;

// These two are only stored.
enum class f16 : u16 {};
enum class bf16 : u16 {};

template <class R>
struct Complex {
  R re, im;

  Complex() = default;
  DEVICE Complex(R re, R im = 0) : re(re), im(im) {}
};

using complexi8 = Complex<i8>;
using complexf32 = Complex<f32>;
using complexf64 = Complex<f64>;

template <class T>
struct Parts {
  using Type = T;
};

template <class R>
struct Parts<Complex<R>> {
  using Type = R;
};

// The type of a complex number's parts, or else the type itself.
template <class T>
using Real = typename Parts<T>::Type;

template <class T>
constexpr bool IS_COMPLEX = !IS_SAME<T, Real<T>>;

template <class To, class From>
DEVICE To convert(From value) {
  constexpr bool ROUNDS_TO_INTEGER = IS_SAME<From, f32> && (IS_SAME<To, i32> || IS_SAME<To, i8>);
  To result;
  if constexpr (IS_SAME<From, f16>) asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value));
  else if constexpr (IS_SAME<From, bf16>) result = __builtin_bit_cast(f32, u32(value) << 16);
  else if constexpr (IS_SAME<To, f16>) asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result) : "f"(value));
  else if constexpr (IS_SAME<To, bf16>) asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result) : "f"(value));
  else if constexpr (ROUNDS_TO_INTEGER) result = convert<To>(__nvvm_f2i_rn(value));
  else if constexpr (IS_SAME<To, i8>) result = max(-128, min(value, 127));
  else result = value;
  return result;
}

// Reads an element as a `Number`. A complex one need only be aligned as its parts are.
template <class Number, class Element>
DEVICE Number load_element(u64 address) {
  auto part = [](u64 address) { return convert<Real<Number>>(load_global<Real<Element>>(address)); };
  if constexpr (IS_COMPLEX<Element>) return {part(address), part(address + sizeof(Real<Element>))};
  else return part(address);
}

template <class Element, class Number>
DEVICE void store_element(u64 address, Number value) {
  if constexpr (IS_COMPLEX<Element>) {
    store_element<Real<Element>>(address, value.re);
    store_element<Real<Element>>(address + sizeof(Real<Element>), value.im);
  } else {
    store_global(address, convert<Element>(value));
  }
}

// In the order of BLAS's `Element` and FFT's `Precision`.
enum class Type : u64 { F16, Bf16, F32, F64, I8, I32 };

// For elements whose type is known only when the kernel runs.
struct AnyElement {};

// Calls `action` with a value of the element's type: `Number`, or one that converts to it.
template <class Number, class Element = AnyElement, class Action>
DEVICE auto with_type(Type type, Action action) {
  if constexpr (!IS_SAME<Element, AnyElement>) {
    return action(Element());
  } else if constexpr (IS_SAME<Number, f32>) {
    if (type == Type::F32) return action(f32());
    if (type == Type::F16) return action(f16());
    if (type == Type::Bf16) return action(bf16());
    return type == Type::I8 ? action(i8()) : action(i32());
  } else if constexpr (IS_SAME<Number, i32>) {
    return type == Type::I8 ? action(i8()) : action(i32());
  } else {
    return action(Number());
  }
}

DEVICE i32 mul_add(i32 a, i32 b, i32 c) { return a * b + c; }
DEVICE f32 mul_add(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }
DEVICE f64 mul_add(f64 a, f64 b, f64 c) { return __builtin_fma(a, b, c); }

template <class R> DEVICE R abs(R x) { return __builtin_elementwise_abs(x); }
template <class R> DEVICE R sqrt(R x) { return __builtin_elementwise_sqrt(x); }
template <class R> DEVICE R copysign(R x, R sign) { return __builtin_elementwise_copysign(x, sign); }

template <class R> DEVICE R real(R x) { return x; }
template <class R> DEVICE R imaginary(R) { return 0; }
template <class R> DEVICE R conjugate(R x) { return x; }
template <class R> DEVICE R real(Complex<R> x) { return x.re; }
template <class R> DEVICE R imaginary(Complex<R> x) { return x.im; }
template <class R> DEVICE Complex<R> conjugate(Complex<R> x) { return {x.re, -x.im}; }

template <class T>
DEVICE T conjugate_if(bool wanted, T x) {
  if constexpr (IS_COMPLEX<T>) x.im = wanted ? -x.im : x.im;
  return x;
}

// `?:` would choose between the addresses of complex numbers, which keeps them in memory.
template <class T>
DEVICE T select(bool condition, T yes, T no) {
  if constexpr (IS_COMPLEX<T>) return {condition ? yes.re : no.re, condition ? yes.im : no.im};
  else return condition ? yes : no;
}

template <class T>
DEVICE bool equals(T x, Real<T> value) {
  return (real(x) == value) & (imaginary(x) == 0);
}

template <class R>
DEVICE Complex<R> operator-(Complex<R> x) {
  return {-x.re, -x.im};
}

template <class R>
DEVICE Complex<R> operator+(Complex<R> a, Complex<R> b) {
  return {a.re + b.re, a.im + b.im};
}

template <class R>
DEVICE Complex<R> operator-(Complex<R> a, Complex<R> b) {
  return {a.re - b.re, a.im - b.im};
}

template <class R>
DEVICE Complex<R> operator*(R a, Complex<R> b) {
  return {a * b.re, a * b.im};
}

template <class R>
DEVICE Complex<R> operator*(Complex<R> a, Complex<R> b) {
  return {mul_add(-a.im, b.im, a.re * b.re), mul_add(a.im, b.re, a.re * b.im)};
}

template <class R>
DEVICE Complex<R> operator/(Complex<R> a, R b) {
  return {a.re / b, a.im / b};
}

// The divisor is scaled before its parts are squared, so that they cannot overflow.
template <class R>
DEVICE Complex<R> operator/(Complex<R> a, Complex<R> b) {
  Complex<R> unit = conjugate(b / (abs(b.re) > abs(b.im) ? b.re : b.im));
  return a * unit / (b * unit).re;
}

template <class R>
DEVICE Complex<R> mul_add(Complex<R> a, Complex<R> b, Complex<R> c) {
  return {mul_add(a.re, b.re, mul_add(-a.im, b.im, c.re)),
          mul_add(a.im, b.re, mul_add(a.re, b.im, c.im))};
}
