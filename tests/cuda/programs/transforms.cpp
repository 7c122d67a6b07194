// cuFFT's results, whatever computes them.
#include <cfenv>

#include "fft.h"

TEST(one_of_each) {
  verify({{64}, COMPLEX, 3});
  verify({{4, 8}, TO_COMPLEX, 2, F32, true});
  verify({{4, 16}, TO_REAL, 2, F64});
  verify({{8}, COMPLEX, 2, F32, true, true});
}

TEST(every_radix_and_a_prime) {
  for (long long length : {2 * 3 * 5 * 7, 11 * 13 * 4, 16 * 8, 17}) verify_every_way({length}, 2);
}

TEST(several_dimensions) {
  for (const Sizes& lengths : {Sizes{4, 6}, {3, 4, 3}, {1, 4}, {4, 1}, {2, 1, 2}, {1}}) verify_every_way(lengths, 2);
}

TEST(precisions) {
  for (const Precision& precision : {F16, BF16, F64}) verify_every_way({4, 16}, 2, precision);
}

TEST(embedded_layouts) {
  for (Domain domain : {COMPLEX, TO_COMPLEX, TO_REAL}) {
    auto with = [&](const Sizes& lengths, Embedding input, Embedding output) {
      verify({lengths, domain, 3, F32, false, false, {{input, output}}});
    };
    // Gaps, interleaved batches, and part of a larger array.
    with({8}, {{8}, 2, 20}, {{8}, 3, 26});
    with({8}, {{8}, 3, 1}, {{8}, 3, 1});
    with({4, 4}, {{5, 6}, 1, 32}, {{4, 8}, 2, 70});
    with({2, 4, 4}, {{2, 5, 4}, 2, 90}, {{3, 4, 6}, 1, 60});
  }
  // Frames that overlap, as in a short-time transform.
  verify({{16}, TO_COMPLEX, 5, F32, false, false, {{{{16}, 1, 4}, {{9}, 1, 9}}}});
  verify({{8}, COMPLEX, 3, F32, true, false, {{{{8}, 3, 1}, {{8}, 3, 1}}}});
  verify({{4, 4}, TO_COMPLEX, 2, F32, true, false, {{{{4, 8}, 1, 32}, {{4, 4}, 1, 16}}}});
  ONLY_ON_ANYWARP("NVIDIA's library needs layouts that coincide in place") {
    verify({{8}, COMPLEX, 4, F32, true, false, {{{{8}, 1, 8}, {{8}, 4, 1}}}});
    verify({{8}, TO_COMPLEX, 4, F32, true, false, {{{{8}, 1, 8}, {{5}, 1, 5}}}});
  }
}

// NumPy and PyTorch ignore what no real signal's spectrum could have.
TEST(a_spectrum_need_not_be_hermitian) {
  check::only_on_anywarp("NVIDIA's library leaves the result open");
  for (const Sizes& lengths : {Sizes{8}, {3}, {4, 4}, {3, 2, 4}})
    verify({.lengths = lengths, .domain = TO_REAL, .batch = 2, .takes_any_spectrum = true});
}

TEST(a_plan_runs_in_its_streams_order) {
  const Trial first({{4, 16}, COMPLEX, 2}), second(first.it);
  const cufftHandle plan = new_handle();
  first.it.make(plan);
  const cudaStream_t stream = new_stream(cudaStreamNonBlocking);
  OK(cufftSetStream(plan, stream));
  first.run(plan);
  OK(cudaMemsetAsync(second.input->data, 0, second.before.size(), stream));
  OK(cudaStreamSynchronize(stream));
  const Buffer<char> source(second.before);
  Gate gate(stream);
  OK(cudaMemcpyAsync(second.input->data, source, source.count, cudaMemcpyDeviceToDevice, stream));
  second.run(plan);
  EQUAL(cudaStreamQuery(stream), cudaErrorNotReady);
  gate.open();
  OK(cudaStreamSynchronize(stream));
  first.check();
  second.check();
}

TEST(a_first_transform_can_be_captured) {
  for (const Transform& transform : {Transform{{4, 16}, TO_REAL, 2}, {{4, 4}, TO_COMPLEX, 2, F32, true}}) {
    const Trial trial(transform);
    const Buffer<char> source(trial.before);
    const cufftHandle plan = new_handle();
    const cudaStream_t stream = new_stream();
    transform.make(plan);
    OK(cufftSetStream(plan, stream));
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    OK(cudaMemcpyAsync(trial.input->data, source, source.count, cudaMemcpyDeviceToDevice, stream));
    trial.run(plan);
    OK(cudaStreamEndCapture(stream, &graph));
    if (trial.output) CHECK(trial.output->read() == trial.output_before);
    OK(cudaGraphInstantiate(&executable, graph, 0));
    for (int launch = 0; launch < 2; launch++) OK(cudaGraphLaunch(executable, stream));
    trial.check();
  }
}

TEST(the_program_may_give_the_work_area) {
  const Trial trial({{4, 16}, TO_REAL, 3});
  const cufftHandle plan = new_handle();
  OK(cufftSetAutoAllocation(plan, 0));
  const size_t bytes = trial.it.make(plan);
  const Buffer<char> area(std::vector<char>(bytes + 256, 7));
  OK(cufftSetWorkArea(plan, area));
  trial.run(plan);
  trial.check();
  const std::vector<char> after = area.read();
  CHECK(std::vector<char>(after.begin() + bytes, after.end()) == std::vector<char>(256, 7));
  ONLY_ON_ANYWARP("NVIDIA's library may need none") CHECK(after != std::vector<char>(bytes + 256, 7));
  // Its work must not be lost.
  trial.run(plan);
  OK(cufftDestroy(plan));
  OK(cudaDeviceSynchronize());
}

// The CPU plans on the caller's thread, and does a short transform there too.
TEST(the_callers_rounding_changes_nothing) {
  const Trial trial({{60}, COMPLEX, 1, F32});
  auto result_under = [&](int mode) {
    std::fesetround(mode);
    const cufftHandle plan = new_handle();
    trial.it.make(plan);
    trial.run(plan);
    volatile float tiny = 1e-20f;
    const bool rounds_up = 1 + tiny > 1;
    std::fesetround(FE_TONEAREST);
    EQUAL(rounds_up, mode == FE_UPWARD);
    return trial.output->read();
  };
  CHECK(result_under(FE_TONEAREST) == result_under(FE_UPWARD));
  trial.check();
}
