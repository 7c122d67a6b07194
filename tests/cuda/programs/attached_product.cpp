// A product while the host has some managed memory to itself.

#include "products.h"

TEST(a_product_beside_memory_that_is_attached_to_the_host) {
  void* memory;
  OK(cudaMallocManaged(&memory, 4096, cudaMemAttachHost));
  check_product<float, float, float>({16, 16, 8}, PLAIN(cublasSgemm));
}
