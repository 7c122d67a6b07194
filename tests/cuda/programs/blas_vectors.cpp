// cuBLAS's level 1.

#include <thread>

#include "blas.h"

const Types WITH_HALVES{S, D, C, Z, H, BF};

static bool has_ex_form() {
  return !is_complex(type) || check::runs_anywarps_part("NVIDIA's library lacks complex Ex forms");
}

// Two vectors, long enough for several blocks in a few of the 16 checks.
struct Pair {
  bool ex;
  int n, incx, incy;
  Array x, y;

  explicit Pair(Choices pick, int longest = 2100)
      : ex(pick.rest / 4 % 2 || sum_of(type) != type),
        n(pick.rest % 5 == 4 ? longest
          : pick.rest == 15  ? 1
                             : pick.rest % 5 * 43 + 7),
        incx(pick.of({1, 2, -3})),
        incy(pick.of({1, -1, 2})),
        x(vector(n, incx)),
        y(vector(n, incy)) {}
};

#define X p.x, p.incx
#define Y p.y, p.incy
#define TYPED_X p.x, type, p.incx
#define TYPED_Y p.y, type, p.incy

static void check_rotation(const Pair& p, Number h11, Number h12, Number h21, Number h22) {
  const Dense x = p.x(), y = p.y();
  p.x.set(h11 * x + h12 * y);
  p.y.set(h21 * x + h22 * y);
  VERIFY();
}

TEST(updates) {
  checks("axpy", WITH_HALVES, 16, [](Choices pick) {
    Pair p(pick);
    Array alpha = scalar(pick.rest % 7 < 5 ? Number(3, -2) : 0, sum_of(type));
    if (alpha.value() == 0.) p.x.fill(POISON);
    RUN(p.ex ? SIZED(AxpyEx, p.n, alpha, alpha.type, TYPED_X, TYPED_Y, alpha.type)
             : ANY(axpy, p.n, alpha, X, Y));
    p.y.set(alpha.value() * p.x() + p.y());
    VERIFY();
  });
  checks("scal", WITH_HALVES, 16, [](Choices pick) {
    Pair p(pick);
    const bool by_real = is_complex(type) && pick.rest >= 8;
    Array alpha = scalar({-3, 2}, by_real ? real_of(type) : sum_of(type));
    p.ex = p.ex && has_ex_form();
    RUN(p.ex      ? SIZED(ScalEx, p.n, alpha, alpha.type, TYPED_X, sum_of(type))
        : by_real ? EITHER(SIZED, Csscal, Zdscal, p.n, alpha, X)
                  : ANY(scal, p.n, alpha, X));
    if (p.incx > 0) p.x.set(alpha.value() * p.x());
    VERIFY();
  });
  checks("copy and swap", WITH_HALVES, 16, [](Choices pick) {
    Pair p(pick);
    const Dense x = p.x(), y = p.y();
    if (pick.rest < 8) {
      RUN(p.ex ? SIZED(CopyEx, p.n, TYPED_X, TYPED_Y) : ANY(copy, p.n, X, Y));
    } else {
      RUN(p.ex ? SIZED(SwapEx, p.n, TYPED_X, TYPED_Y) : ANY(swap, p.n, X, Y));
      p.x.set(y);
    }
    p.y.set(x);
    VERIFY();
  });
  checks("rot", WITH_HALVES, 16, [](Choices pick) {
    Pair p(pick);
    const bool by_real = is_complex(type) && pick.rest >= 8;
    const Type sine_type = by_real ? real_of(type) : type;
    Array c = scalar({2, 7}, p.ex ? sine_type : real_of(type)), s = scalar({3, -1}, sine_type);
    RUN(p.ex      ? SIZED(RotEx, p.n, TYPED_X, TYPED_Y, c, s, s.type, sum_of(type))
        : by_real ? EITHER(SIZED, Csrot, Zdrot, p.n, X, Y, c, s)
                  : ANY(rot, p.n, X, Y, c, s));
    check_rotation(p, 2, s.value(), -conj(s.value()), 2);
  });
  checks("rotm", {S, D, H}, 16, [](Choices pick) {
    Pair p(pick);
    const int flag = pick.rest % 4 - 2;
    Array param = scalars({double(flag), 2, 3, 4, 5});
    RUN(p.ex ? SIZED(RotmEx, p.n, TYPED_X, TYPED_Y, param, type, sum_of(type))
             : REAL(rotm, p.n, X, Y, param));
    const double h[][4]{{1, 0, 0, 1}, {2, 4, 3, 5}, {1, 4, 3, 1}, {2, 1, -1, 5}},
        *row = h[flag + 2];
    check_rotation(p, row[0], row[1], row[2], row[3]);
  });

  checks("increments of zero", {S}, 4, [](Choices) {
    Array x = vector(300), total = vector(300, 0), last = vector(300, 0), all = vector(300),
          one = scalar(1);
    RUN(SIZED(Saxpy, 300, one, x, 1, total, 0) || SIZED(Scopy, 300, x, 1, last, 0) ||
        SIZED(Scopy, 300, total, 0, all, 1));
    Number sum = total.value();
    for (Number value : x().values) sum += value;
    total.fill(sum), all.fill(sum), last.fill(x()(299));
    VERIFY();
  });
  checks("special values", {C}, 4, [](Choices) {
    if (!check::runs_anywarps_part("NVIDIA's Csscal spreads an infinity to NaN")) return;
    Array x = vector(2), y = vector(2), zero = scalar(0, S), two = scalar(2, S);
    x.fill(POISON), y.fill({INFINITY, 1});
    RUN(SIZED(Csscal, 2, zero, x, 1) || SIZED(Csscal, 2, two, y, 1) ||
        SIZED(Cswap, -1, x, 1, y, 1));
    y.fill({INFINITY, 2});
    VERIFY();
  });
  // A signalling NaN would not survive a conversion.
  begin_check(H);
  Buffer<uint16_t> bits(std::vector<uint16_t>{0x7c01, 0});
  OK(cublasCopyEx(handle, 1, bits, H, 1, bits + 1, H, 1));
  EQUAL(bits.read()[1], 0x7c01);
}

static double size_of(Number value) { return std::abs(value.real()) + std::abs(value.imag()); }

// A result on the host cannot be captured.
static Array result(Type t) {
  captured &= on_device;
  return scalar(POISON, t);
}

// More than two blocks' worth.
constexpr int LONG = 17000;

TEST(reductions) {
  checks("dot", WITH_HALVES, 16, [](Choices pick) {
    Pair p(pick, LONG);
    const bool conjugates = pick.rest >= 8;
    Array dot = result(type);
    RUN(p.ex && conjugates ? SIZED(DotcEx, p.n, TYPED_X, TYPED_Y, dot, type, sum_of(type))
        : p.ex             ? SIZED(DotEx, p.n, TYPED_X, TYPED_Y, dot, type, sum_of(type))
        : conjugates && is_complex(type) ? COMPLEX(dotc, p.n, X, Y, dot)
                                         : TYPED(SIZED, Sdot, Ddot, Cdotu, Zdotu, p.n, X, Y, dot));
    dot.set(p.x().after(conjugates ? CUBLAS_OP_C : T) * p.y());
    VERIFY();
  });
  checks("asum and nrm2", WITH_HALVES, 16, [](Choices pick) {
    Pair p(pick, LONG);
    Array out = result(real_of(type));
    double sizes = 0, squares = 0;
    if (p.incx > 0)
      for (Number value : p.x().values) sizes += size_of(value), squares += norm(value);
    RUN(p.ex && has_ex_form() ? SIZED(AsumEx, p.n, TYPED_X, out, out.type, sum_of(out.type))
                              : TYPED(SIZED, Sasum, Dasum, Scasum, Dzasum, p.n, X, out));
    out.fill(sizes);
    VERIFY();
    RUN(p.ex ? SIZED(Nrm2Ex, p.n, TYPED_X, out, out.type, sum_of(out.type))
             : TYPED(SIZED, Snrm2, Dnrm2, Scnrm2, Dznrm2, p.n, X, out));
    out.fill(std::sqrt(squares));
    VERIFY_WITHIN(epsilon());
  });
  checks("amax and amin", WITH_HALVES, 16, [](Choices pick) {
    Pair p(pick, LONG);
    // Each extreme occurs twice, and the first counts.
    const int largest = p.n / 2, smallest = p.n * 3 / 5;
    const Dense x = p.x();
    p.x.set(x.map([&](int i, int) {
      return i == largest || i == p.n - 2    ? Number(-20, 20)
             : i == smallest || i == p.n - 1 ? Number(-1, 0)
                                             : x(i) + 5.;
    }));
    Array most = result(wide ? I64 : I32), least = result(most.type);
    RUN(p.ex ? SIZED(IamaxEx, p.n, TYPED_X, most) || SIZED(IaminEx, p.n, TYPED_X, least)
             : TYPED(SIZED, Isamax, Idamax, Icamax, Izamax, p.n, X, most) ||
                   TYPED(SIZED, Isamin, Idamin, Icamin, Izamin, p.n, X, least));
    most.fill(p.incx > 0 ? largest + 1 : 0), least.fill(p.incx > 0 ? smallest + 1 : 0);
    VERIFY();
  });
  // Squares that would overflow or underflow, and sizes on either side of each change of scale.
  checks("nrm2 at the extremes", SD, 8, [](Choices pick) {
    const int power = type == S ? pick.of({-149, -100, -52, -51, 38, 70, 125, 0})
                                : pick.of({-1074, -700, -452, -451, 448, 600, 1021, 0});
    const bool is_smallest = power == -149 || power == -1074;
    if (is_smallest && !check::runs_anywarps_part("NVIDIA's nrm2 of subnormals is 0")) return;
    Array x = vector(3), out = result(type);
    x.set({3, 1, [&](int i, int) { return std::ldexp(i == 0 ? 2 : i == 1 ? -3 : 6, power); }});
    RUN(REAL(nrm2, 3, x, 1, out));
    out.fill(std::ldexp(7, power));
    VERIFY();
  });
  checks("nrm2 of special values", {S}, 4, [](Choices pick) {
    const double special = pick.of({INFINITY, NAN}), other = pick.of({1e-30, 1e30});
    Array x = vector(2), out = result(type);
    x.set({2, 1, [&](int i, int) { return i ? special : other; }});
    RUN(SIZED(Snrm2, 2, x, 1, out));
    out.fill(special);
    VERIFY();
  });
  checks("nothing to reduce", {Z}, 4, [](Choices pick) {
    Array dot = result(Z), index = result(wide ? I64 : I32);
    const int n = -pick.below(2);
    RUN(SIZED(Zdotu, n, nullptr, 1, nullptr, 1, dot) || SIZED(Izamax, n, nullptr, 1, index));
    dot.fill(0), index.fill(0);
    VERIFY();
  });
}

TEST(constructed_rotations) {
  checks("rotg", SDCZ, 12, [](Choices pick) {
    // From a and b to r, b's replacement, c and s.
    const Number real[][6]{{3, 4, 5, 1 / .6, .6, .8}, {-4, 3, -5, -.6, .8, -.6},
                           {0, 0, 0, 0, 1, 0},        {0, -2, -2, 1, 0, 1},
                           {-2, 0, -2, 0, 1, 0},      {3e30, -4e30, -5e30, -1 / .6, -.6, .8}};
    const Number i(0, 1), complex[][6]{{3. * i, 4, 5. * i, 4, .6, .8 * i},
                                       {0, i, i, i, 0, 1},
                                       {-3, 4. * i, -5, 4. * i, .6, .8 * i}};
    const Number* row = is_complex(type) ? complex[pick.below(3)] : real[pick.below(6)];
    Array a = scalar(row[0]), b = scalar(row[1]), c = result(real_of(type)), s = result(type);
    RUN(pick.rest % 2 && has_ex_form() ? NARROW(RotgEx, a, b, type, c, s, type, type)
                                       : ANY_NARROW(rotg, a, b, c, s));
    a.fill(row[2]), b.fill(row[3]), c.fill(row[4]), s.fill(row[5]);
    VERIFY_WITHIN(4 * epsilon());
  });
  checks("rotmg", SD, 12, [](Choices pick) {
    // From d1, d2, x1 and y1 to d1, d2, x1 and the parameters. A 9 is left as it was.
    const double cases[][12]{
        {4, 1, 2, 2, 3.2, .8, 2.5, 0, 9, -1, .25, 9},
        {1, 4, 2, 2, 3.2, .8, 2.5, 1, .25, 9, 9, 1},
        {1, 4, 2, 0, 1, 4, 2, -2, 9, 9, 9, 9},
        {-1, 4, 2, 2, 0, 0, 0, -1, 0, 0, 0, 0},
        {0x4p30, 0x1p30, 2, 2, 3.2 * 64, .8 * 64, 2.5 * 4096, -1, 4096, -4096, 1024, 4096},
        {0x1p-30, 0x4p-30, 2, 2, 3.2 / 64, .8 / 64, 2.5 / 4096, -1, 0x1p-14, -0x1p-12, 0x1p-12,
         0x1p-12}};
    const double* row = cases[pick.below(6)];
    Array d1 = scalar(row[0]), d2 = scalar(row[1]), x1 = scalar(row[2]), y1 = scalar(row[3]);
    Array param = scalars({9, 9, 9, 9, 9});
    captured &= on_device;
    RUN(pick.rest ? NARROW(RotmgEx, d1, type, d2, type, x1, type, y1, type, param, type, type)
                  : EITHER(NARROW, Srotmg, Drotmg, d1, d2, x1, y1, param));
    d1.fill(row[4]), d2.fill(row[5]), x1.fill(row[6]);
    param.set({5, 1, [&](int i, int) { return row[7 + i]; }});
    VERIFY_WITHIN(4 * epsilon());
  });
}

TEST(order_and_repeatability) {
  begin_check(S, true);
  Buffer<float> x(generate(3 * LONG, [](int i) { return std::sin(float(i)); })), results(8);
  float *first = pinned<float>(8), *later = pinned<float>(8);
  auto work = [&](float* out) {
    OK(cublasSdot(handle, LONG, x, 1, x + LONG, 2, results));
    OK(cublasSnrm2(handle, LONG, x, 3, results + 1));
    OK(cublasSrotg(handle, results, results + 1, results + 2, results + 3));
    OK(cudaMemcpyAsync(out, results, 16, cudaMemcpyDeviceToHost, stream));
  };
  work(first);
  OK(cudaStreamSynchronize(stream));
  CHECK(first[2] != 0 && std::abs(std::hypot(first[2], first[3]) - 1) < 1e-6);
  // With results on the device, no call waits.
  Gate gate(stream);
  work(later);
  EQUAL(later[0], 0);
  gate.open();
  OK(cudaStreamSynchronize(stream));
  CHECK(!std::memcmp(first, later, 16));

  // Handles on one stream, and on two, do not share their partial sums.
  Buffer<float> ones(std::vector<float>(3 * LONG, 1));
  auto count = [&](int n, cudaStream_t stream) {
    cublasHandle_t own;
    OK(cublasCreate(&own));
    OK(cublasSetStream(own, stream));
    for (int round = 0; round < 4; round++) {
      float sum;
      OK(cublasSasum(own, n + round, ones, 1, &sum));
      EQUAL(sum, n + round);
    }
  };
  std::thread same(count, LONG, stream), other(count, LONG / 2, new_stream());
  count(2 * LONG, stream);
  same.join(), other.join();
}

// The most blocks that a reduction uses, and more than a grid holds of the others.
TEST(long_vectors) {
  check::only_on_the_cpu("the other test devices would take too long");
  begin_check(S);
  const int n = 5'000'003, columns = 65540;
  Buffer<float> x(generate(n, [](int i) { return i == n - 2 ? 5.f : float(i % 2); }));
  float sum, two = 2, zero = 0;
  int index;
  OK(cublasIsamax(handle, n, x, 1, &index));
  EQUAL(index, n - 1);
  OK(cublasSgeam(handle, N, N, 32, columns, &two, x, 32, &zero, x, 32, x, 32));
  OK(cublasSasum(handle, n, x, 1, &sum));
  EQUAL(sum, n / 2 + 4 + 16 * columns);
}

TEST(refusals) {
  begin_check(S);
  Buffer<float> x(8);
  float out, one = 1;
  REFUSED(cublasSdot(handle, 8, x, 1, x, 1, nullptr), CUBLAS_STATUS_MAPPING_ERROR, "cublasSdot",
          "result is null");
  ONLY_ON_ANYWARP("NVIDIA's library crashes on a null alpha") {
    REFUSED(cublasSaxpy(handle, 8, nullptr, x, 1, x, 1), INVALID, "alpha is null");
  }
  REFUSED(cublasDotEx(handle, 2, x, S, 1, x, D, 1, &out, S, S), UNSUPPORTED, "F32", "F64");
  REFUSED(cublasNrm2Ex(handle, 2, x, H, 1, &out, H, H), UNSUPPORTED, "F16");
  REFUSED(cublasAxpyEx(handle, 2, &one, D, x, S, 1, x, S, 1, S), UNSUPPORTED, "scalar", "F64");
  REFUSED(cublasScalEx(handle, 2, &one, S, x, CUDA_R_8U, 1, S), UNSUPPORTED, "cudaDataType 8");
  REFUSED(cublasRotmEx(handle, 2, x, C, 1, x, C, 1, &one, C, C), UNSUPPORTED, "modified rotation");

  check::only_on_anywarp("NVIDIA's library does not check these");
  REFUSED(cublasScopy(handle, 5, x, -2, x, 1), INVALID, "x:", "past the end");
  REFUSED(cublasSswap(handle, 8, x, 1, x + 1, 1), INVALID, "y:", "past the end");
  REFUSED(cublasSscal_64(handle, INT64_MAX, &one, x, INT64_MAX), INVALID, "larger");
  REFUSED(cublasScopy_64(handle, INT64_MAX, x, INT64_MIN, x, 0), INVALID, "larger");
  REFUSED(cublasSnrm2(handle, 8, x, 1, x), INVALID, "result", "pointer mode");
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  REFUSED(cublasSasum(handle, 8, x, 1, &out), CUBLAS_STATUS_EXECUTION_FAILED, "host memory",
          "capturing");
  cudaGraph_t graph;
  STATUS(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
  begin_check(S, true);
  REFUSED(cublasSasum(handle, 8, x, 1, &out), INVALID, "result", "allocation");
  REFUSED(cublasSrotm(handle, 2, x, 1, x + 2, 1, x + 4), INVALID, "param", "past the end");
}
