// cuFFT's results for many sizes, and large ones.
#include "fft.h"

TEST(every_short_length) {
  for (long long length = 1; length <= 70; length++) verify_every_way({length}, 3, length % 2 == length / 2 % 2 ? F32 : F64);
}

TEST(awkward_lengths) {
  for (long long length : {97, 121, 169, 289, 1009, 2 * 1013, 2310, 17 * 19 * 23}) verify_every_way({length}, 2);
  verify_every_way({1009}, 1, F64);
}

TEST(many_lines_along_each_axis) {
  for (const Sizes& lengths : {Sizes{37, 50}, {130, 66}, {9, 20, 35}}) verify_every_way(lengths, 3);
  verify_every_way({33, 18}, 5, F64);
  verify_every_way({8}, 70000);
  for (Domain domain : {COMPLEX, TO_COMPLEX, TO_REAL})
    verify({{300}, domain, 101, F32, false, false, {{{{300}, 101, 1}, {{300}, 101, 1}}}});
}

// The CPU's workers share one such line.
TEST(long_lines) {
  setenv("ANYWARP_CPU_THREADS", "3", 1);
  verify_every_way({2 * 3 * 125 * 91}, 2);
  verify({{1 << 16}, TO_COMPLEX, 1, F64, true});
  verify({{1 << 19}, COMPLEX, 3});
  verify({{2, 1 << 16}, TO_REAL});
}

TEST(large_primes) {
  verify({{262147}});
  verify({{65537}, TO_COMPLEX, 1, F64});
  verify({{100003}, TO_REAL, 1, F32, true});
  verify({{100003}, COMPLEX, 1, F64});
  for (long long length : {2053, 2053 * 6, 47 * 53}) verify_every_way({length}, 2, F64);
}

TEST(random_layouts) {
  std::mt19937 random(7);
  auto below = [&](long long limit) -> long long { return random() % limit; };
  for (int round = 0; round < 300; round++) {
    Transform it{Sizes(1 + below(3)), Domain(below(3)), 1 + below(4), below(2) ? F32 : F64, false, bool(below(2))};
    for (long long& length : it.lengths) length = 1 + below(below(2) ? 6 : 20);
    auto embed = [&](bool is_output) {
      Sizes extents = it.side(is_output).lengths;
      for (long long& extent : extents) extent += below(3);
      const long long stride = 1 + below(3);
      if (below(3) == 0) return Embedding{extents, stride * it.batch, 1};
      return Embedding{extents, stride, product(extents) * stride + below(5)};
    };
    it.embeddings = {embed(false), embed(true)};
    verify(it);
  }
}
