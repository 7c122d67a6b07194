// The results of convolutions, whatever computes them.

#include <numeric>

#include "convolution.h"

static void in_every_order(std::initializer_list<Shape> shapes, const Type& type = F32) {
  for (const Shape& shape : shapes)
    for (Order order : {CHANNELS_FIRST, CHANNELS_LAST, GAPS})
      Convolution(shape, type, order).check_all();
}

// Wide and narrow tiles, phases of a stride, depthwise, and a sum in parts.
TEST(one_of_each) {
  Convolution({{2, 6, 7, 6}, {35, 6, 3, 2}, {1, 0}, {2, 1}}, F32, CHANNELS_FIRST)
      .check_all(-0.75, 1.5);
  Convolution({{2, 3, 24, 23}, {3, 1, 3, 3}, {1, 1}}, F32, CHANNELS_LAST).check_all();
}

// A GPU multiplies these on its matrix units.
TEST(halves) {
  Convolution({{2, 34, 5, 4}, {66, 34, 3, 3}, {1, 1}}, F16, CHANNELS_LAST).check_all(0.3, -0.7);
  Convolution({{3, 17, 9, 7}, {19, 17, 1, 3}, {0, 1}, {2, 1}}, BF16, CHANNELS_FIRST).check_all();
}

TEST(types) {
  for (const Type& type : {F16, BF16, F64})
    in_every_order(
        {{{2, 9, 9, 10}, {34, 9, 3, 3}, {1, 1}}, {{3, 10, 30, 25}, {10, 1, 3, 2}, {1, 0}}}, type);
}

TEST(halves_with_a_result_in_f32) {
  for (Pass pass : PASSES) {
    std::array<Type, 3> types{BF16, BF16, BF16};
    types[pass] = F32;
    Convolution({{2, 40, 6, 5}, {40, 40, 2, 3}}, types, {CHANNELS_FIRST, CHANNELS_LAST, GAPS})
        .check(pass, 2, 1);
  }
}

// With an even depth, a processor may multiply pairs of bf16 by an instruction that flushes subnormals.
TEST(pairs_of_bf16) {
  in_every_order({{{2, 70, 9, 20}, {36, 70, 3, 3}, {1, 1}}, {{4, 6, 9, 40}, {10, 6, 1, 3}, {0, 1}, {1, 2}}},
                 BF16);
  for (Order order : {CHANNELS_FIRST, CHANNELS_LAST}) {
    Convolution it({{1, 2, 4, 5}, {2, 2, 1, 1}}, BF16, order);
    const Tensor x(BF16, it.shape.x, order, Values(40, 0x1p-130)), w(BF16, it.shape.w, order, Values(4, 0x1p120));
    OK(cudaMemcpy(it.x, x, 80, cudaMemcpyDeviceToDevice));
    OK(cudaMemcpy(it.w, w, 8, cudaMemcpyDeviceToDevice));
    OK(it.call(FORWARD));
    EQUAL(it.y.read(), Values(40, 0x1p-9));
  }
}

TEST(one_to_three_axes) {
  in_every_order({{{2, 5, 37}, {7, 5, 4}, {2}, {3}},
                  {{1, 1, 1}, {1, 1, 1}},
                  {{2, 3, 5, 6, 7}, {9, 3, 2, 3, 2}, {1, 0, 2}, {1, 2, 3}, {2, 1, 2}},
                  {{1, 4, 6, 1, 5}, {6, 2, 3, 1, 5}, {1, 0, 0}}});
}

// Strides that leave places of dx without a tap, or share a factor with the dilation.
TEST(strides_dilations_and_flips) {
  for (int stride = 1; stride <= 4; stride++)
    for (int dilation = 1; dilation <= 4; dilation++)
      for (int taps = 1; taps <= 4; taps++) {
        const Shape shape{{2, 5, 13, 6},      {6, 5, taps, 2},    {(stride + taps) % 5, 1},
                          {stride, dilation}, {dilation, stride}, (taps + dilation) % 2 == 0};
        Convolution(shape, F32, Order((stride + dilation + taps) % 3))
            .check_all(1.25, taps % 2 ? -0.3 : 0);
      }
}

TEST(windows_far_larger_than_the_image) {
  constexpr int FAR = 1 << 29;
  in_every_order({{{2, 3, 4, 5}, {6, 3, 3, 2}, {FAR, 0}, {1, FAR}, {FAR, 1}},
                  {{2, 3, 4, 5}, {6, 3, 2, 2}, {FAR, 7}, {FAR, 1}},
                  {{1, 2, 1, 3}, {2, 2, 1, 2}, {1, 0}, {2, 1}}});
}

TEST(groups) {
  in_every_order({{{2, 70, 9, 8}, {70, 1, 3, 3}, {1, 1}},
                  {{2, 19, 11, 8}, {57, 1, 3, 5}, {1, 2}, {2, 2}},
                  {{2, 32, 7, 7}, {32, 4, 3, 3}, {1, 1}},
                  {{1, 18, 6, 9}, {120, 6, 2, 3}},
                  {{2, 2, 40, 45}, {2, 1, 5, 5}, {2, 2}},
                  {{2, 12, 5, 6}, {24, 1, 3, 3}, {1, 1}}});
  // Whole vectors of channels are read where they are.
  for (const Type& type : {F32, F64})
    for (const Shape& shape : {Shape{{2, 112, 9, 8}, {112, 1, 3, 2}, {2, 1}, {2, 1}},
                               Shape{{1, 32, 4, 5, 6}, {32, 1, 2, 3, 3}, {1, 1, 0}}})
      Convolution(shape, type, CHANNELS_LAST).check_all();
}

// Each has several blocks of rows, columns or depth, and ragged last ones.
TEST(many_blocks) {
  in_every_order({{{3, 3, 61, 59}, {20, 3, 7, 7}, {3, 3}, {2, 2}},
                  {{2, 131, 5, 4}, {150, 131, 3, 3}, {1, 1}},
                  {{5, 64, 15, 13}, {49, 64, 1, 1}},
                  {{2, 2, 2100}, {5, 2, 700}, {10}, {3}},
                  {{1, 40, 33, 35}, {40, 1, 2, 2}, {0, 0}, {3, 3}}});
}

TEST(random_shapes) {
  std::mt19937 generator(5);
  auto pick = [&](std::initializer_list<int> choices) {
    return choices.begin()[generator() % choices.size()];
  };
  for (int done = 0; done < 150;) {
    const int groups = pick({1, 1, 1, 2, 9, 66}), inputs = pick({1, 2, 7, 16, 67}),
              outputs = pick({1, 3, 8, 17, 130});
    Shape shape{{pick({1, 2, 5}), groups * inputs}, {groups * outputs, inputs}};
    shape.is_flipped = pick({0, 1});
    bool fits = true;
    for (int axes = pick({1, 2, 2, 3}); axes > 0; axes--) {
      shape.x.push_back(pick({1, 2, 5, 8, 19, 330})), shape.w.push_back(pick({1, 1, 2, 3, 3, 9}));
      shape.padding.push_back(pick({0, 0, 1, 2, 11})),
          shape.stride.push_back(pick({1, 1, 2, 3, 6}));
      shape.dilation.push_back(pick({1, 1, 1, 2, 9}));
      fits &=
          (shape.w.back() - 1) * shape.dilation.back() < shape.x.back() + 2 * shape.padding.back();
    }
    auto count = [](const Sizes& sizes) {
      return std::accumulate(sizes.begin(), sizes.end(), 1.0, std::multiplies());
    };
    if (!fits || count(shape.y()) * count(shape.w) / shape.w[0] > 2e6 ||
        count(shape.x) + count(shape.w) + count(shape.y()) > 5e4)
      continue;
    const Type type = pick({0, 1, 1}) ? F32 : F64;
    Convolution(shape, {type, type, type},
                {Order(pick({0, 1, 2})), Order(pick({0, 1})), Order(pick({0, 1, 2}))})
        .check_all(1, pick({0, 0, 3}));
    done++;
  }
}

TEST(long_sums_are_cut_into_parts_and_give_the_same_bits_each_time) {
  const std::pair<Pass, Shape> cases[] = {{FILTER, {{7, 3, 41, 43}, {9, 3, 3, 3}}},
                                          {FORWARD, {{1, 1500, 4, 4}, {7, 1500, 3, 3}}},
                                          {DATA, {{1, 6, 5, 7}, {4500, 6, 1, 3}, {0, 0}, {2, 2}}}};
  for (const auto& [pass, shape] : cases)
    for (const Type& type : {F16, F32}) {
      Convolution it(shape, type, CHANNELS_FIRST);
      it.check(pass), it.check(pass, -0.6, 0.9);
      OK(it.call(pass));
      const Values first = it.result(pass).read();
      OK(it.call(pass));
      EQUAL(it.result(pass).read(), first);
    }
}

// A tile's unused rows and depths must not turn it into NaNs elsewhere.
TEST(an_infinity_reaches_only_the_sums_that_have_it) {
  for (const Shape& shape : {Shape{{2, 5, 6, 7}, {33, 5, 2, 3}}, Shape{{2, 9, 6, 7}, {9, 1, 2, 3}}})
    for (Pass pass : {FORWARD, FILTER}) {
      Convolution it(shape, F32, CHANNELS_FIRST);
      const float infinity = it.x.values[0] = INFINITY;
      OK(cudaMemcpy(it.x, &infinity, sizeof infinity, cudaMemcpyHostToDevice));
      it.check(pass);
    }
}

TEST(passes_are_in_stream_order_and_can_be_captured) {
  const cudaStream_t stream = new_stream(cudaStreamNonBlocking);
  OK(cudnnSetStream(handle(), stream));
  for (Pass pass : PASSES) {
    Convolution it({{4, 2, 35, 33}, {3, 2, 2, 2}}, F32, CHANNELS_FIRST);
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    OK(it.call(pass, 0, nullptr, 0, 1, 1));
    OK(cudaStreamEndCapture(stream, &graph));
    it.check_unchanged();
    OK(cudaGraphInstantiate(&replay, graph, 0));
    for (int i = 0; i < 2; i++) OK(cudaGraphLaunch(replay, stream));
    OK(cudaStreamSynchronize(stream));
    Values expected = it.definition(pass);
    for (size_t i = 0; i < expected.size(); i++)
      expected[i] = 2 * expected[i] + it.result(pass).values[i];
    HOLDS(it.result(pass), expected, it.roundings(pass), 3);
  }
}

TEST(im2col_times_the_filter_is_the_convolution) {
  for (const Type& type : {F16, F32, F64}) {
    Convolution it({{2, 3, 17, 21}, {4, 3, 3, 2}, {1, 2}, {2, 1}, {1, 3}}, {type, type, type},
                   {GAPS, CHANNELS_FIRST, CHANNELS_FIRST});
    const int depth = 3 * 3 * 2, places = it.y.values.size() / 8;
    Tensor matrix(type, {depth, 2, places});
    OK(cudnnIm2Col(handle(), it.x.descriptor, it.x, it.filter, it.settings, matrix));
    const Values unfolded = matrix.read(), expected = it.definition(FORWARD);
    for (size_t i = 0; i < expected.size(); i++) {
      const int n = i / places / 4, k = i / places % 4;
      double sum = 0;
      for (int j = 0; j < depth; j++)
        sum += it.w.values[k * depth + j] * unfolded[(j * 2 + n) * places + i % places];
      CHECK(std::abs(sum - expected[i]) < 1e-13);
    }
  }
}
