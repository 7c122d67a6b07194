// Allocations, pointer queries, copies and sets, through the driver API.

#include "driver.h"

using Bytes = std::vector<uint8_t>;

static Bytes pattern(size_t count) {
  return generate(count, [](int i) { return uint8_t(i * 7 + i / 251 + 1); });
}

static CUdeviceptr upload(const Bytes& bytes) {
  CUdeviceptr pointer = allocate(bytes.size());
  OK(cuMemcpyHtoD(pointer, bytes.data(), bytes.size()));
  return pointer;
}

template <class T>
static T query(CUpointer_attribute which, CUdeviceptr pointer) {
  T value{};
  OK(cuPointerGetAttribute(&value, which, pointer));
  return value;
}

static void check_kernel_writes_to(int* host, CUdeviceptr device) {
  int base = 5;
  void* arguments[] = {&device, &base};
  OK(launch(function(load()), 8, arguments));
  OK(cuCtxSynchronize());
  EQUAL(std::vector<int>(host, host + 8), generate(8, [](int i) { return 5 + i; }));
}

TEST(device_allocations) {
  CUcontext context = start();
  for (size_t size : {1, 255, 4097, 3 << 20}) {
    CUdeviceptr pointer = allocate(size), base, last = pointer + size - 1;
    size_t length;
    EQUAL(pointer % 512, 0u);
    OK(cuMemGetAddressRange(&base, &length, last));
    EQUAL(base, pointer);
    EQUAL(length, size);
    OK(cuMemGetAddressRange(nullptr, &length, last));
    OK(cuMemGetAddressRange(&base, nullptr, last));
    EQUAL(query<CUmemorytype>(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, last), CU_MEMORYTYPE_DEVICE);
    EQUAL(query<CUcontext>(CU_POINTER_ATTRIBUTE_CONTEXT, last), context);
    EQUAL(query<CUdeviceptr>(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, last), last);
    EQUAL(query<CUdeviceptr>(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, last), pointer);
    EQUAL(query<size_t>(CU_POINTER_ATTRIBUTE_RANGE_SIZE, last), size);
    EQUAL(query<unsigned>(CU_POINTER_ATTRIBUTE_IS_MANAGED, last), 0u);
    CUmemorytype type;
    auto is_unknown = [&](CUdeviceptr address) {
      const auto which = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
      return cuPointerGetAttribute(&type, which, address) == CUDA_ERROR_INVALID_VALUE &&
             cuMemGetAddressRange(&base, &length, address) == CUDA_ERROR_NOT_FOUND;
    };
    CHECK(is_unknown(0) && is_unknown(last + 1));
    OK(cuMemFree(pointer));
    CHECK(is_unknown(pointer));
  }
  CUdeviceptr pointer;
  STATUS(cuMemAlloc(&pointer, 0), CUDA_ERROR_INVALID_VALUE);
  OK(cuMemFree(0));
}

TEST(free_memory_follows_allocations) {
  check::limit_memory();
  start();
  size_t before, during, total;
  CUdeviceptr pointer;
  OK(cuMemGetInfo(&before, &total));
  CHECK(0 < before && before <= total);
  OK(cuMemAlloc(&pointer, before / 4));
  OK(cuMemGetInfo(&during, &total));
  CHECK(during < before);
  OK(cuMemFree(pointer));
}

TEST(pinned_memory) {
  start();
  int* host;
  CUdeviceptr device;
  unsigned flags;
  OK(cuMemHostAlloc((void**)&host, 64, CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_PORTABLE));
  OK(cuMemHostGetFlags(&flags, host));
  CHECK(flags & CU_MEMHOSTALLOC_PORTABLE);
  OK(cuMemHostGetDevicePointer(&device, host + 2, 0));
  EQUAL(query<CUmemorytype>(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, device), CU_MEMORYTYPE_HOST);
  EQUAL(query<int*>(CU_POINTER_ATTRIBUTE_HOST_POINTER, device), host + 2);
  check_kernel_writes_to(host + 2, device);
  OK(cuMemFreeHost(host));
}

TEST(registered_memory) {
  start();
  int* host = (int*)aligned_alloc(4096, 8192);
  CUdeviceptr device;
  STATUS(cuMemHostGetDevicePointer(&device, host, 0), CUDA_ERROR_INVALID_VALUE);
  if (!attribute(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED)) {
    REFUSED(cuMemHostRegister(host, 8192, 0), CUDA_ERROR_NOT_SUPPORTED, "registering");
    return;
  }
  OK(cuMemHostRegister(host, 8192, CU_MEMHOSTREGISTER_DEVICEMAP));
  STATUS(cuMemHostRegister(host + 1024, 4096, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  OK(cuMemHostGetDevicePointer(&device, host, 0));
  check_kernel_writes_to(host, device);
  OK(cuMemHostUnregister(host));
  STATUS(cuMemHostUnregister(host), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
  EQUAL(host[7], 12);
  std::free(host);
}

TEST(managed_memory) {
  start();
  CUdeviceptr pointer;
  OK(cuMemAllocManaged(&pointer, 4096, CU_MEM_ATTACH_GLOBAL));
  EQUAL(query<unsigned>(CU_POINTER_ATTRIBUTE_IS_MANAGED, pointer), 1u);
  check_kernel_writes_to((int*)pointer, pointer);
  ((int*)pointer)[1] = -1;
  EQUAL(download<int>(pointer, 3), {5, -1, 7});
  OK(cuMemFree(pointer));
  STATUS(cuMemAllocManaged(&pointer, 4096, 0), CUDA_ERROR_INVALID_VALUE);
}

TEST(queries_of_a_foreign_pointer) {
  start();
  unsigned type = 9, managed = 0;
  CUcontext context = (CUcontext)1;
  STATUS(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CUdeviceptr(&type)),
         CUDA_ERROR_INVALID_VALUE);
  // The plural form succeeds, with defaults.
  CUpointer_attribute which[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_CONTEXT,
                                 CU_POINTER_ATTRIBUTE_IS_MANAGED};
  void* values[] = {&type, &context, &managed};
  OK(cuPointerGetAttributes(3, which, values, CUdeviceptr(&type)));
  CHECK(type == 0 && context == nullptr && managed == 0);
}

TEST(linear_copies) {
  start();
  for (size_t size : {size_t(1), size_t(1000), size_t(5 << 20) + 3}) {
    Bytes source = pattern(size), back(size), expected(size + 8);
    CUdeviceptr a = upload(source), b = allocate(size + 8);
    OK(cuMemcpyDtoD(b + 3, a, size));
    std::memcpy(&expected[3], source.data(), size);
    EQUAL(download<uint8_t>(b, size + 8), expected);
    // The direction follows from the addresses.
    OK(cuMemcpy(CUdeviceptr(back.data()), b + 3, size));
    EQUAL(back, source);
    OK(cuMemcpyHtoD(a, source.data(), 0));
    OK(cuMemcpyDtoDAsync(b, a, size, nullptr));
    OK(cuMemcpyAsync(a, b + 1, size - 1, nullptr));
    std::memmove(&source[0], &source[0] + 1, size - 1);
    EQUAL(download<uint8_t>(a, size), source);
  }
}

TEST(linear_sets) {
  start();
  CUdeviceptr memory = allocate(20);
  OK(cuMemsetD32(memory + 4, 0x11223344, 3));
  OK(cuMemsetD16Async(memory + 6, 0xaabb, 2, nullptr));
  OK(cuMemsetD8(memory + 15, 0xcc, 2));
  EQUAL(download<uint32_t>(memory, 5), {0, 0xaabb3344, 0x1122aabb, 0xcc223344, 0xcc});
  OK(cuMemsetD32Async(memory, 0x01020304, 4, nullptr));
  OK(cuMemsetD2D32Async(memory + 4, 8, 7, 1, 2, nullptr));
  OK(cuMemsetD2D16Async(memory + 2, 8, 0xeeff, 1, 3, nullptr));
  OK(cuMemsetD16(memory + 6, 0x5566, 2));
  EQUAL(download<uint32_t>(memory, 5), {0xeeff0304, 0x55660007, 0xeeff5566, 7, 0xeeff00cc});
  STATUS(cuMemsetD32(memory + 2, 0, 1), CUDA_ERROR_INVALID_VALUE);
}

TEST(pitched_sets) {
  start();
  CUdeviceptr memory;
  size_t pitch;
  OK(cuMemAllocPitch(&memory, &pitch, 100, 5, 4));
  CHECK(pitch >= 100 && pitch % 4 == 0);
  OK(cuMemsetD8(memory, 0, pitch * 5));
  OK(cuMemsetD2D32(memory, pitch, 0x01010101, 20, 4));
  OK(cuMemsetD2D16(memory + pitch, pitch, 0x0202, 10, 2));
  OK(cuMemsetD2D8Async(memory + 2 * pitch, pitch, 3, 7, 3, nullptr));
  EQUAL(download<uint8_t>(memory, pitch * 5), generate(pitch * 5, [&](int i) -> uint8_t {
          int row = i / pitch, x = i % pitch;
          return row >= 2 && x < 7 ? 3 : (row == 1 || row == 2) && x < 20 ? 2 : row < 4 && x < 80;
        }));
}

// Points the ends of a 2-D or 3-D copy at host or device memory in all four ways.
template <class Copy, class Run>
static void check_every_direction(Copy copy, const Bytes& source, const Bytes& expected, Run run) {
  for (auto from : {CU_MEMORYTYPE_HOST, CU_MEMORYTYPE_DEVICE}) {
    for (auto to : {CU_MEMORYTYPE_HOST, CU_MEMORYTYPE_DEVICE}) {
      check::context = "memory types " + check::show(from) + " to " + check::show(to);
      Bytes target(expected.size());
      copy.srcMemoryType = from, copy.srcHost = source.data(), copy.srcDevice = upload(source);
      copy.dstMemoryType = to, copy.dstHost = target.data(), copy.dstDevice = upload(target);
      OK(run(&copy));
      EQUAL(to == CU_MEMORYTYPE_HOST ? target : download<uint8_t>(copy.dstDevice, target.size()),
            expected);
    }
  }
}

TEST(copies_in_two_dimensions) {
  start();
  Bytes source = pattern(64 * 9), expected(48 * 8);
  CUDA_MEMCPY2D copy{};
  copy.srcPitch = 64, copy.srcXInBytes = 5, copy.srcY = 2;
  copy.dstPitch = 48, copy.dstXInBytes = 11, copy.dstY = 1;
  copy.WidthInBytes = 37, copy.Height = 7;
  for (int y = 0; y < 7; y++)
    std::memcpy(&expected[(y + 1) * 48 + 11], &source[(y + 2) * 64 + 5], 37);
  check_every_direction(copy, source, expected, cuMemcpy2DUnaligned);
}

TEST(copies_of_many_rows) {
  start();
  const size_t rows = 300, width = 37;
  Bytes source = pattern(64 * rows), expected(48 * rows);
  CUDA_MEMCPY2D copy{};
  copy.srcPitch = 64, copy.srcXInBytes = 5, copy.dstPitch = 48, copy.dstXInBytes = 2;
  copy.WidthInBytes = width, copy.Height = rows;
  for (size_t y = 0; y < rows; y++) std::memcpy(&expected[y * 48 + 2], &source[y * 64 + 5], width);
  check_every_direction(copy, source, expected, cuMemcpy2D);
}

TEST(pitches_and_heights_of_zero_leave_no_gaps) {
  start();
  Bytes source = pattern(5 * 3 * 2);
  CUDA_MEMCPY3D copy{};
  copy.WidthInBytes = 5, copy.Height = 3, copy.Depth = 2;
  check_every_direction(copy, source, source, cuMemcpy3D);
}

TEST(copies_in_three_dimensions) {
  start();
  Bytes source = pattern(32 * 6 * 5), expected(64 * 5 * 4);
  CUDA_MEMCPY3D copy{};
  copy.srcPitch = 32, copy.srcHeight = 6, copy.srcXInBytes = 3, copy.srcY = 1, copy.srcZ = 2;
  copy.dstPitch = 64, copy.dstHeight = 5, copy.dstXInBytes = 9, copy.dstY = 0, copy.dstZ = 1;
  copy.WidthInBytes = 21, copy.Height = 4, copy.Depth = 3;
  for (int z = 0; z < 3; z++)
    for (int y = 0; y < 4; y++)
      std::memcpy(&expected[((z + 1) * 5 + y) * 64 + 9], &source[((z + 2) * 6 + y + 1) * 32 + 3],
                  21);
  check_every_direction(copy, source, expected, cuMemcpy3D);
  auto waited = [](CUresult status) { return status ? status : cuCtxSynchronize(); };
  check_every_direction(copy, source, expected,
                        [&](auto* copy) { return waited(cuMemcpy3DAsync(copy, nullptr)); });

  // The peer form has contexts where the plain one has reserved fields.
  CUDA_MEMCPY3D_PEER peer;
  std::memcpy(&peer, &copy, sizeof peer);
  OK(cuCtxGetCurrent(&peer.srcContext));
  peer.dstContext = peer.srcContext;
  check_every_direction(peer, source, expected, cuMemcpy3DPeer);
  check_every_direction(peer, source, expected,
                        [&](auto* copy) { return waited(cuMemcpy3DPeerAsync(copy, nullptr)); });
}
