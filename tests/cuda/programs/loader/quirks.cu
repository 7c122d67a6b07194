// A mock of the applications that have quirks. A test links in the text that one is known by.

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

// Reads the variable as late as ggml does: after an allocation, and before any launch.
extern "C" int fusion() {
  void* memory;
  if (cudaMalloc(&memory, 4)) return 1;
  // In parts, since ggml is known by the whole.
  char name[32];
  std::sprintf(name, "GGML_%s_DISABLE_FUSION", "CUDA");
  std::puts(std::getenv(name) ?: "unset");
  return 0;
}

__global__ void put(int* to, int value) { *to = value; }
__global__ void get(const int* from, int* to) { *to = *from; }

// LightGBM's race: a reader is launched after its writer, on another stream and with no event.
// A host function holds the writer back, so that the reader would overtake it on any device.
extern "C" int overtakes() {
  int *values, read;
  cudaStream_t a, b;
  cudaMalloc(&values, 8), cudaStreamCreate(&a), cudaStreamCreate(&b);
  put<<<1, 1>>>(values, 0), get<<<1, 1>>>(values, values + 1), cudaDeviceSynchronize();
  static std::atomic<bool> is_open;
  auto wait = [](void*) {
    while (!is_open) usleep(1000);
  };
  cudaLaunchHostFunc(a, wait, nullptr);
  put<<<1, 1, 0, a>>>(values, 1);
  get<<<1, 1, 0, b>>>(values, values + 1);
  for (int i = 0; i < 300 && cudaStreamQuery(b) == cudaErrorNotReady; i++) usleep(1000);
  is_open = true;
  if (cudaMemcpy(&read, values + 1, 4, cudaMemcpyDeviceToHost)) return 1;
  std::puts(read ? "in order" : "overtaken");
  return 0;
}
