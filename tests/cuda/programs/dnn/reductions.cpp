// Reductions and soft-max against their definitions.

#include "reduction.h"
#include "softmax.h"

TEST(one_of_each) {
  Reduction{CUDNN_REDUCE_TENSOR_ADD}.test(F16, {5, 3, 9, 11}, F32, {1, 3, 1, 1});
  Reduction{CUDNN_REDUCE_TENSOR_MAX, CHANNELS_LAST}.test(F32, {5, 35, 3, 4}, F32, {1, 35, 1, 1});
  try_softmax(F32, {3, 300, 1, 1}, CHANNELS_FIRST, CUDNN_SOFTMAX_ACCURATE,
              CUDNN_SOFTMAX_MODE_CHANNEL);
}

TEST(each_reduction_of_each_set_of_axes) {
  for (int operation = 0; operation <= CUDNN_REDUCE_TENSOR_MUL_NO_ZEROS; operation++)
    for (int axes = 0; axes < 16; axes++) {
      const Sizes shape = {3, 34, 2, 9},
                  groups =
                      generate(4, [&](int axis) { return axes >> axis & 1 ? 1 : shape[axis]; });
      const Type& type = FLOATS[(axes + operation) % 4];
      Reduction{cudnnReduceTensorOp_t(operation), ORDERS[axes % 3], axes % 5 ? Blend() : MIXED}
          .test(type, shape, type, groups);
    }
}

TEST(large_and_mixed_reductions) {
  for (auto operation :
       {CUDNN_REDUCE_TENSOR_AVG, CUDNN_REDUCE_TENSOR_NORM2, CUDNN_REDUCE_TENSOR_MIN}) {
    Reduction{operation}.test(BF16, {1, 1, 700, 1000}, F32, {1, 1, 1, 1});
    Reduction{.operation = operation, .lends_workspace = false}.test(F32, {70000, 9, 1, 1}, F16,
                                                                     {1, 9, 1, 1});
    Reduction{operation, GAPS}.test(F32, {3, 2, 3, 2, 3, 2, 3, 2}, F64, {1, 2, 1, 1, 3, 1, 1, 2});
  }
  Reduction{CUDNN_REDUCE_TENSOR_MAX}.test(I32, {1, 1, 1, 3}, I32, {1, 1, 1, 1},
                                          {1 << 30, (1 << 30) + 1, 7});
  Reduction{CUDNN_REDUCE_TENSOR_NORM2}.test(F32, {1, 1, 1, 2}, F32, {1, 1, 1, 1}, {3e30, 4e30});
}

TEST(ties_infinities_and_nans) {
  const Values values = {1,  NAN, 2,  NAN, NAN,       NAN,       NAN,       NAN,
                         -3, 3,   -3, 3,   -INFINITY, -INFINITY, -INFINITY, -INFINITY};
  for (auto operation :
       {CUDNN_REDUCE_TENSOR_MIN, CUDNN_REDUCE_TENSOR_MAX, CUDNN_REDUCE_TENSOR_AMAX})
    for (auto nan : {CUDNN_PROPAGATE_NAN, CUDNN_NOT_PROPAGATE_NAN})
      Reduction{.operation = operation, .nan = nan}.test(F32, {1, 4, 1, 4}, F32, {1, 4, 1, 1},
                                                         values);
  for (int algorithm = 0; algorithm < 3; algorithm++)
    try_softmax(
        F32, {4, 3, 1, 1}, CHANNELS_FIRST, algorithm, 1, {},
        {1000, 1001, 999, -INFINITY, -INFINITY, -2000, 1, NAN, 2, -INFINITY, -INFINITY, -INFINITY});
}

TEST(softmax) {
  int turn = 0;
  for (const Type& type : FLOATS)
    for (int variant = 0; variant < 6; variant++)
      for (Order order : ORDERS)
        try_softmax(type, {3, 37, 2, 9}, order, variant / 2, variant % 2,
                    turn++ % 2 ? MIXED : Blend());
  for (int algorithm : {1, 2})
    for (Order order : {CHANNELS_FIRST, CHANNELS_LAST}) try_softmax(F32, {2, 21, 30, 31}, order, algorithm, 1);
  for (int algorithm : {1, 2}) try_softmax(F32, {2, 50000, 1, 1}, CHANNELS_FIRST, algorithm, 0);
}

TEST(descriptors_and_bad_input) {
  const auto reduction = Reduction{CUDNN_REDUCE_TENSOR_MAX}.descriptor(F64);
  cudnnReduceTensorOp_t operation;
  cudnnDataType_t type;
  cudnnNanPropagation_t nan;
  cudnnReduceTensorIndices_t indexing;
  cudnnIndicesType_t index_type;
  OK(cudnnGetReduceTensorDescriptor(reduction, &operation, &type, &nan, &indexing, &index_type));
  EQUAL(Sizes{operation, type, nan, indexing, index_type},
        Sizes{CUDNN_REDUCE_TENSOR_MAX, CUDNN_DATA_DOUBLE, CUDNN_PROPAGATE_NAN, 1, 0});
  const auto BAD = CUDNN_STATUS_BAD_PARAM;
  REFUSED(cudnnSetReduceTensorDescriptor(reduction, cudnnReduceTensorOp_t(9), type, nan, indexing,
                                         index_type),
          BAD, "reduction");
  REFUSED(
      cudnnSetReduceTensorDescriptor(reduction, operation, type, nan, indexing, CUDNN_8BIT_INDICES),
      CUDNN_STATUS_NOT_SUPPORTED, "32 bits");

  const Tensor a(F32, {2, 3, 100, 100}), c(F32, {1, 3, 1, 1}), wrong(F32, {2, 2, 1, 1}),
      last(F32, a.shape, CHANNELS_LAST);
  const Buffer<int> spare(100);
  const Factor one(F32, 1);
  auto reduce = [&](size_t index_bytes, size_t bytes, const Tensor& to) {
    return cudnnReduceTensor(handle(), reduction, spare, index_bytes, spare, bytes, one,
                             a.descriptor, a, one, to.descriptor, to);
  };
  REFUSED(reduce(16, 0, wrong), BAD, "cannot be reduced");
  REFUSED(reduce(8, 0, c), BAD, "indices", "12");
  REFUSED(reduce(12, 1, c), BAD, "workspace");
  auto softmax = [&](int algorithm, int mode, const Tensor& y, void* to) {
    return cudnnSoftmaxForward(handle(), cudnnSoftmaxAlgorithm_t(algorithm),
                               cudnnSoftmaxMode_t(mode), one, a.descriptor, a, one, y.descriptor,
                               to);
  };
  REFUSED(softmax(3, 0, last, last), BAD, "algorithm");
  REFUSED(softmax(0, 2, last, last), BAD, "mode");
  REFUSED(softmax(0, 0, c, c), BAD, "dimensions");
  REFUSED(softmax(0, 0, last, a), BAD, "another layout");
  for (const Tensor* tensor : {&a, &c, &wrong, &last}) UNCHANGED(*tensor);
}
