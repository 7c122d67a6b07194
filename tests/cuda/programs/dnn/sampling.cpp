// The spatial transformer against its definition.

#include "layers.h"

cudnnSpatialTransformerDescriptor_t transformer(const Type& type, const Sizes& shape) {
  cudnnSpatialTransformerDescriptor_t made;
  OK(cudnnCreateSpatialTransformerDescriptor(&made));
  OK(cudnnSetSpatialTransformerNdDescriptor(made, CUDNN_SAMPLER_BILINEAR, type.code, shape.size(),
                                            shape.data()));
  return made;
}

Sizes points_of(const Sizes& shape) { return {shape[0], shape[2], shape[3], 2}; }

// The gradient for the grid jumps at each pixel. These positions are exact in every type, so the
// device and the host agree on which side they are.
Values random_points(const Sizes& shape, double reach) {
  Values points = random_values(count_of(points_of(shape)), -reach, reach);
  for (double& point : points) point = std::round(point * 64) / 64;
  return points;
}

struct Sampling {
  Type type;
  Sizes image, shape;
  Order order = CHANNELS_FIRST;
  Blend blend = {};
  Values points = random_points(shape, 1.5);
  Tensor x{type, image, order}, dx{type, image, order, blend.before(image)};
  Tensor y{type, shape, order, blend.before(shape)}, dy{type, shape, order};
  Tensor grid{type, points_of(shape), CHANNELS_FIRST, points}, dgrid{type, points_of(shape)};
  Factor alpha{type, blend.alpha}, beta{type, blend.beta}, two{type, 2}, half{type, 0.5};
  cudnnSpatialTransformerDescriptor_t sampler = transformer(type, shape);

  int forward() {
    return cudnnSpatialTfSamplerForward(handle(), sampler, alpha, x.descriptor, x, grid, beta,
                                        y.descriptor, y);
  }

  int backward() {
    return cudnnSpatialTfSamplerBackward(handle(), sampler, alpha, x.descriptor, x, beta,
                                         dx.descriptor, dx, two, dy.descriptor, dy, grid, half,
                                         dgrid);
  }

  void check() {
    describe(type, shape, order);
    Values expected(y.values.size()), of_image(x.values.size()), of_grid(points.size()),
        terms(x.values.size());
    const double half_height = (image[2] - 1) / 2.0, half_width = (image[3] - 1) / 2.0;
    for (size_t at = 0; at < expected.size(); at++) {
      const Sizes index = index_of(shape, at);
      const int point = flat_of(grid.shape, {index[0], index[2], index[3], 0});
      const double across = (grid.values[point] + 1) * half_width,
                   down = (grid.values[point + 1] + 1) * half_height;
      for (int i : {0, 1})
        for (int j : {0, 1}) {
          const double row = std::floor(down) + i, column = std::floor(across) + j;
          if (!(row >= 0 && row < image[2] && column >= 0 && column < image[3])) continue;
          const int pixel = flat_of(image, {index[0], index[1], int(row), int(column)});
          const double vertical = 1 - std::abs(down - row),
                       horizontal = 1 - std::abs(across - column);
          expected[at] += x.values[pixel] * vertical * horizontal;
          of_image[pixel] += dy.values[at] * vertical * horizontal, terms[pixel]++;
          of_grid[point] += dy.values[at] * x.values[pixel] * vertical * (2 * j - 1) * half_width;
          of_grid[point + 1] +=
              dy.values[at] * x.values[pixel] * horizontal * (2 * i - 1) * half_height;
        }
    }
    HOLDS(y, blend(expected, y), 8);
    HOLDS(dx, blend(of_image, dx), 8 + 2 * *std::max_element(terms.begin(), terms.end()));
    HOLDS(dgrid, Blend{2, 0.5}(of_grid, dgrid), 16, shape[1] * std::max(image[2], image[3]));
  }

  void test() {
    OK(forward());
    OK(backward());
    check();
    OK(cudnnDestroySpatialTransformerDescriptor(sampler));
  }
};

void try_grid(const Type& type, const Sizes& shape) {
  describe(type, shape, CHANNELS_FIRST);
  const Tensor theta(type, {shape[0], 2, 3}), dtheta(type, theta.shape),
      grid(type, points_of(shape)), dgrid(type, grid.shape);
  Values expected(grid.values.size()), gradient(theta.values.size());
  for (size_t at = 0; at < expected.size(); at++) {
    const Sizes index = index_of(grid.shape, at);
    auto place = [&](int axis) {
      return grid.shape[axis] > 1 ? 2.0 * index[axis] / (grid.shape[axis] - 1) - 1 : 0;
    };
    int entry = 6 * index[0] + 3 * index[3];
    for (double factor : {place(2), place(1), 1.0})
      expected[at] += theta.values[entry] * factor, gradient[entry++] += dgrid.values[at] * factor;
  }
  const auto generator = transformer(type, shape);
  OK(cudnnSpatialTfGridGeneratorForward(handle(), generator, theta, grid));
  OK(cudnnSpatialTfGridGeneratorBackward(handle(), generator, dgrid, dtheta));
  HOLDS(grid, expected, 8);
  HOLDS(dtheta, gradient, 16, std::sqrt(shape[2] * shape[3]));
}

TEST(one_of_each) {
  Sampling{F32, {2, 3, 4, 5}, {2, 3, 7, 9}}.test();
  try_grid(F32, {2, 3, 5, 9});
}

TEST(types_and_layouts) {
  for (const Type& type : FLOATS) {
    for (Order order : ORDERS) {
      Sampling{type, {2, 35, 6, 5}, {2, 35, 4, 9}, order}.test();
      Sampling{type, {3, 2, 9, 40}, {3, 2, 11, 13}, order, MIXED}.test();
    }
    try_grid(type, {3, 1, 7, 40});
  }
}

TEST(sizes) {
  Sampling{F32, {2, 32, 6, 5}, {2, 32, 4, 9}, CHANNELS_LAST}.test();
  Sampling{F32, {1, 1, 1, 1}, {1, 1, 1, 1}}.test();
  Sampling{F32, {2, 600, 1, 3}, {2, 600, 3, 3}}.test();
  for (const Sizes& shape : {Sizes{1, 1, 1, 1}, {40, 1, 2, 1}, {2, 1, 1, 5}, {1, 1, 200, 300}})
    try_grid(F32, shape);
}

TEST(points_on_the_edge_and_far_away) {
  Sampling{F32,          {1, 2, 3, 3},
           {1, 2, 2, 4}, CHANNELS_FIRST,
           {},           {-1, -1, 1, 1, -2, 0, 0, 2, 1e30, 0, 0, -1e30, NAN, 0, 0, INFINITY}}
      .test();
}

// Thousands of points meet in each cell, from blocks that run in any order.
TEST(the_gradient_is_the_same_each_time) {
  Sampling it{F32, {1, 2, 2, 2}, {1, 2, 300, 300}};
  it.test();
  const Values first = it.dx.read();
  it.sampler = transformer(F32, it.shape);
  for (int turn = 0; turn < 3; turn++) OK(it.backward()), EQUAL(it.dx.read(), first);
}

TEST(it_can_be_captured) {
  Sampling it{F32, {2, 3, 4, 5}, {2, 3, 7, 9}};
  replay(it.dx, [&] { OK(it.forward()), OK(it.backward()); });
  it.check();
}

TEST(bad_input_changes_nothing) {
  const auto BAD = CUDNN_STATUS_BAD_PARAM;
  Sampling it{F32, {2, 3, 4, 5}, {2, 3, 70, 90}, CHANNELS_FIRST, MIXED},
      other{F32, {2, 4, 4, 5}, {2, 3, 7, 9}};
  const Sizes five = {1, 2, 3, 4, 5}, empty = {1, 0, 3, 4};
  REFUSED(cudnnSetSpatialTransformerNdDescriptor(it.sampler, CUDNN_SAMPLER_BILINEAR, F32.code, 5,
                                                 five.data()),
          CUDNN_STATUS_NOT_SUPPORTED, "4 dimensions");
  REFUSED(cudnnSetSpatialTransformerNdDescriptor(it.sampler, CUDNN_SAMPLER_BILINEAR, F32.code, 4,
                                                 empty.data()),
          BAD, "positive");
  REFUSED(cudnnSetSpatialTransformerNdDescriptor(it.sampler, cudnnSamplerType_t(1), F32.code, 4,
                                                 five.data()),
          BAD, "sampler");
  REFUSED(other.forward(), BAD, "x has the dimensions");
  REFUSED(cudnnSpatialTfSamplerForward(handle(), it.sampler, it.alpha, it.x.descriptor, it.x,
                                       other.grid, it.beta, it.y.descriptor, it.y),
          BAD, "the grid");
  REFUSED(cudnnSpatialTfGridGeneratorForward(handle(), it.sampler, nullptr, it.grid), BAD,
          "theta is null");
  it.sampler = other.sampler;
  REFUSED(it.backward(), BAD, "dy has the dimensions");
  for (const Tensor* tensor : {&it.y, &it.dx, &it.grid, &it.dgrid}) UNCHANGED(*tensor);
}
