// Launches do not wait for their own code where nothing can go wrong, and stay in order.

#include "log.h"
#include "runtime.h"

template <int DIGIT>
__global__ void append(unsigned* number) {
  *number = *number * 10 + DIGIT;
}

__global__ void refused(unsigned* number) {
  volatile unsigned huge[150'000];
  huge[*number] = 1;
  *number = huge[0];
}

// Only the first launch waits, to see that the compiler works.
struct Fixture {
  Log log;
  Buffer<unsigned> number{1};
  cudaStream_t stream = new_stream(cudaStreamNonBlocking);
  pid_t compiler;

  Fixture() {
    append<1><<<1, 1, 0, stream>>>(number);
    OK(cudaStreamSynchronize(stream));
    compiler = child_of(getpid(), "compiler-process");
    CHECK(compiler > 0);
  }

  void signal(int number) { OK(kill(compiler, number)); }

  void check_number(unsigned expected) {
    OK(cudaDeviceSynchronize());
    EQUAL(number.read(), {expected});
  }
};

TEST(later_kernels_are_compiled_meanwhile) {
  Fixture it;
  it.signal(SIGSTOP);
  append<2><<<1, 1, 0, it.stream>>>(it.number);
  append<1><<<1, 1, 0, it.stream>>>(it.number);
  append<3><<<1, 1, 0, it.stream>>>(it.number);
  append<2><<<1, 1, 0, it.stream>>>(it.number);
  EQUAL(cudaStreamQuery(it.stream), cudaErrorNotReady);
  it.signal(SIGCONT);
  it.check_number(12132);
  EQUAL(it.log.count(" compiled "), 3);
}

TEST(a_compiler_that_dies_meanwhile_is_replaced) {
  Fixture it;
  it.signal(SIGSTOP);
  append<2><<<1, 1, 0, it.stream>>>(it.number);
  usleep(50'000);
  it.signal(SIGKILL);
  it.check_number(12);
}

TEST(another_stream_does_not_overtake) {
  Fixture it;
  Buffer<unsigned> its_own(1);
  cudaStream_t other = new_stream(cudaStreamNonBlocking);
  append<2><<<1, 1, 0, it.stream>>>(it.number);
  append<1><<<1, 1, 0, other>>>(its_own);
  EQUAL(it.log.count(" compiled "), 2);
  it.check_number(12);
}

TEST(a_refusal_is_not_late) {
  Fixture it;
  refused<<<1, 1, 0, it.stream>>>(it.number);
  EQUAL(cudaGetLastError(), cudaErrorNotSupported);
  it.check_number(1);
}
