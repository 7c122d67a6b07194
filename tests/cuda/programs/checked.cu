// Faulty kernels that run without complaint, unless they are checked. A comment marks each line
// that the report must name.

#include <cstdio>
#include <cstring>
#include <vector>

__global__ void read_one_too_many(const int* in, int* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i <= n) out[i] = in[i];  // past_the_end, freed, freed_in_order, host_memory
}

__device__ __forceinline__ void put(int* place) {
  *place = 1;  // before_the_start
}

__global__ void write_before(int* out) {
  put(out + threadIdx.x - threadIdx.y);  // inlined_from
}

__global__ void read_words(const char* bytes, int* out) {
  out[threadIdx.x] = *(const int*)(bytes + threadIdx.x / 3 * 2);  // misaligned
}

__global__ void count(int* bins) {
  atomicAdd(bins + 4 * threadIdx.x, 1);  // atomic
}

__global__ void stage(int* out, int shift) {
  extern __shared__ int tile[];
  tile[threadIdx.x + shift] = threadIdx.x;  // shared
  __syncthreads();
  out[threadIdx.x] = tile[31 - threadIdx.x];
}

__global__ void look_up(int* out, int index) {
  int table[8];
  for (int i = 0; i < 8; i++) table[i] = out[i];
  out[8] = table[index];  // local
}

int main(int, char** arguments) {
  auto is = [&](const char* name) { return !std::strcmp(arguments[1], name); };
  int *in, *out, *pooled;
  std::vector<int> host(101);
  cudaMalloc(&in, 400), cudaMalloc(&out, 1024), cudaMallocAsync(&pooled, 400, 0);
  if (is("freed")) cudaFree(in), cudaMalloc(&pooled, 400);
  if (is("freed_in_order")) cudaFreeAsync(in = pooled, 0);
  if (is("host_memory")) in = host.data();

  read_one_too_many<<<2, 64>>>(in, out, is("past_the_end") ? 100 : 99);
  write_before<<<1, dim3(8, is("before_the_start") ? 2 : 1)>>>(out);
  read_words<<<1, is("misaligned") ? 4 : 3>>>((char*)in, out);
  count<<<1, is("atomic") ? 26 : 25>>>(in);
  stage<<<1, 32, 128>>>(out, is("shared"));
  look_up<<<1, 1>>>(out, is("local") ? 8 : 7);
  if (is("correct")) {
    // The free is called before the kernel runs, but follows it in the stream.
    static volatile bool is_freed;
    cudaLaunchHostFunc(0, [](void*) { while (!is_freed); }, nullptr);
    read_one_too_many<<<2, 64>>>(pooled, out, 99);
    cudaFreeAsync(pooled, 0);
    is_freed = true;
  }
  // Like many programs, it only prints the error.
  std::printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
}
