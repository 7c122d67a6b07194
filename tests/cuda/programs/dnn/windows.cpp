// Pooling and local response normalisation against their definitions.

#include "lrn.h"
#include "pooling.h"

TEST(one_of_each) {
  Pooling{{3, 3}, {1, 1}, {2, 2}}.test(F32, {2, 3, 7, 19}, CHANNELS_FIRST);
  Pooling{{2, 3}, {0, 1}, {2, 1}, CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING}.test(
      F16, {1, 9, 4, 5}, CHANNELS_LAST);
  try_lrn(F32, {1, 9, 2, 5}, CHANNELS_FIRST, 5);
}

TEST(pooling) {
  const std::pair<Pooling, Sizes> cases[] = {
      {{{2, 2}, {0, 0}, {2, 2}}, {2, 3, 9, 70}},
      {{{3, 3}, {1, 1}, {2, 2}}, {2, 35, 7, 8}},
      {{{3, 2}, {2, 0}, {1, 3}}, {1, 2, 5, 30}},
      {{{7, 6}, {0, 0}, {1, 1}}, {3, 9, 7, 7}},
      {{{2, 9}, {3, 4}, {1, 20}}, {2, 2, 4, 9}},
      {{{3, 2, 3}, {1, 0, 1}, {2, 1, 2}}, {2, 9, 5, 4, 17}},
      {{{4}, {1}, {3}}, {2, 3, 50}},
      {{.window = {3, 3}, .padding = {0, 1}, .stride = {2, 2}, .surplus = 1}, {1, 2, 8, 10}},
      {{.window = {3, 3}, .padding = {0, 1}, .stride = {2, 2}, .surplus = -1}, {1, 2, 8, 10}},
  };
  int turn = 0;
  for (auto [pooling, shape] : cases)
    for (pooling.mode = 0; pooling.mode < 4; pooling.mode++, turn++)
      for (Order order : ORDERS)
        pooling.test(FLOATS[turn % 7 % 4], shape, order, turn % 5 ? Blend() : MIXED), turn++;
}

// The CPU's engine copies no tensor of f32 that has whole vectors of channels last.
TEST(whole_vectors_of_channels) {
  for (int mode = 0; mode < 3; mode++)
    for (int channels : {16, 144}) {
      Pooling pooling{{3, 2}, {1, 2}, {2, 3}};
      pooling.mode = mode;
      pooling.test(F32, {8, channels, 5, 8}, CHANNELS_LAST, channels == 16 && mode == 1 ? MIXED : Blend());
    }
}

TEST(ties_infinities_and_nans) {
  const Values values = {1, NAN, 2, 0, NAN,       NAN,       NAN,       NAN,
                         0, 3,   3, 3, -INFINITY, -INFINITY, -INFINITY, -INFINITY};
  for (auto nan : {CUDNN_PROPAGATE_NAN, CUDNN_NOT_PROPAGATE_NAN})
    Pooling{{2, 2}, {0, 0}, {2, 2}, CUDNN_POOLING_MAX, nan}.test(F32, {1, 4, 2, 2}, CHANNELS_FIRST,
                                                                 {}, values);
}

TEST(lrn) {
  for (const Type& type : FLOATS)
    for (Order order : ORDERS)
      for (int size : {1, 4, 5, 16})
        try_lrn(type, {2, 9, 1, 9}, order, size, size == 4 ? MIXED : Blend());
}

TEST(descriptors_and_bad_input) {
  const auto BAD = CUDNN_STATUS_BAD_PARAM;
  const auto pooling = Pooling{{1}, {0}, {1}}.descriptor();
  const Tensor x(F32, {2, 3, 9, 8}), y(F32, {2, 3, 2, 3}), wrong(F32, {2, 4, 2, 3}),
      halves(F16, y.shape), tiny(F32, {1, 1, 1, 1});
  const Factor one(F32, 1);
  auto pool = [&](const Tensor& to) {
    return cudnnPoolingForward(handle(), pooling, one, x.descriptor, x, one, to.descriptor, to);
  };
  REFUSED(pool(y), BAD, "needs 3");
  auto mode = CUDNN_POOLING_MAX;
  auto nan = CUDNN_NOT_PROPAGATE_NAN;
  OK(cudnnSetPooling2dDescriptor(pooling, CUDNN_POOLING_MAX_DETERMINISTIC, CUDNN_PROPAGATE_NAN, 5,
                                 4, 1, 2, 6, 3));
  REFUSED(cudnnSetPooling2dDescriptor(pooling, mode, nan, 2, 2, 0, 0, 0, 1), BAD, "strides");
  REFUSED(cudnnSetPooling2dDescriptor(pooling, cudnnPoolingMode_t(4), nan, 2, 2, 0, 0, 1, 1), BAD,
          "mode");
  Sizes got(6), again(6), pooled(4);
  int axes;
  OK(cudnnGetPooling2dDescriptor(pooling, &mode, &nan, &got[0], &got[1], &got[2], &got[3], &got[4],
                                 &got[5]));
  OK(cudnnGetPoolingNdDescriptor(pooling, 2, &mode, &nan, &axes, &again[0], &again[2], &again[4]));
  OK(cudnnGetPooling2dForwardOutputDim(pooling, x.descriptor, &pooled[0], &pooled[1], &pooled[2],
                                       &pooled[3]));
  EQUAL(Sizes{mode, nan, axes}, Sizes{CUDNN_POOLING_MAX_DETERMINISTIC, CUDNN_PROPAGATE_NAN, 2});
  EQUAL(got, Sizes{5, 4, 1, 2, 6, 3}), EQUAL(again, got), EQUAL(pooled, y.shape);
  REFUSED(cudnnGetPoolingNdForwardOutputDim(pooling, tiny.descriptor, 4, pooled.data()), BAD,
          "does not fit");
  REFUSED(pool(wrong), BAD, "dimensions");
  REFUSED(pool(halves), BAD, "f16");
  REFUSED(pool(x), BAD, "in place");
  REFUSED(cudnnPoolingBackward(handle(), pooling, one, y.descriptor, y, y.descriptor, y,
                               x.descriptor, nullptr, one, x.descriptor, x),
          BAD, "x is null");

  cudnnLRNDescriptor_t lrn;
  unsigned size;
  Values numbers(3);
  OK(cudnnCreateLRNDescriptor(&lrn));
  REFUSED(cudnnSetLRNDescriptor(lrn, 17, 1, 1, 1), BAD, "lrnN");
  REFUSED(cudnnSetLRNDescriptor(lrn, 5, 1, 1, 0), BAD, "lrnK");
  OK(cudnnGetLRNDescriptor(lrn, &size, &numbers[0], &numbers[1], &numbers[2]));
  EQUAL(size, 5u), EQUAL(numbers, Values{1e-4, 0.75, 2});
  REFUSED(cudnnLRNCrossChannelForward(handle(), lrn, CUDNN_LRN_CROSS_CHANNEL_DIM1, one,
                                      x.descriptor, x, one, x.descriptor, x),
          BAD, "in place");
  for (const Tensor* tensor : {&x, &y, &wrong, &halves}) UNCHANGED(*tensor);
}
