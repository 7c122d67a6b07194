// Linked with AddressSanitizer's runtime, which also looks for leaks at the end.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

extern "C" const char* own_options() { return "exitcode=42"; }

__global__ void add_up(int* sum) { atomicAdd(sum, threadIdx.x); }

int main(int, char** arguments) {
  std::string role = arguments[1];
  if (role == "overflow") {
    char* small = (char*)std::malloc(role.size() - 1);
    return std::puts((char*)std::memcpy(small, role.c_str(), role.size() + 1));
  }
  int *sum, result = 0;
  cudaMalloc(&sum, sizeof result);
  cudaMemset(sum, 0, sizeof result);
  add_up<<<1, 100>>>(sum);
  if (cudaMemcpy(&result, sum, sizeof result, cudaMemcpyDeviceToHost)) return 2;
  // A script may set options of its own.
  std::string child = "ASAN_OPTIONS=verbosity=0 '" + std::string(arguments[0]) + "' child";
  if (role == "parent" && std::system(child.c_str())) return 3;
  std::printf("%s: %d\n", role.c_str(), result);
}
