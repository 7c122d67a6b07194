// Managed memory that Intel's driver moves, on one GPU of its mock.

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <atomic>
#include <fstream>
#include <functional>
#include <thread>

#include "driver.h"
#include "processes.h"

using namespace std::string_literals;

// More than the buffers of C's and C++'s streams.
constexpr ssize_t BYTES = 32 << 10;

static int* managed(unsigned flags = CU_MEM_ATTACH_GLOBAL) {
  CUdeviceptr memory;
  OK(cuMemAllocManaged(&memory, BYTES, flags));
  return (int*)std::memset((void*)memory, 0, BYTES);
}

static CUstream new_stream() {
  CUstream stream;
  OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

static void attach(CUstream stream, int* memory, unsigned flags) {
  OK(cuStreamAttachMemAsync(stream, (CUdeviceptr)memory, 0, flags));
}

// Queues a kernel that stores `value`, by default in device memory.
static void store(CUstream stream, int* to = nullptr, int value = 7) {
  static CUfunction kernel = function(load());
  static int* spare = (int*)allocate(4);
  void* arguments[] = {to ? &to : &spare, &value};
  OK(launch(kernel, 1, arguments, stream));
}

// Waits, tells which of these the driver has on the GPU, and brings them back.
static std::string places(std::initializer_list<int*> allocations) {
  static int file = memfd_create("probe", 0);
  OK(cuCtxSynchronize());
  std::string text;
  for (volatile int* memory : allocations) {
    text += syscall(SYS_pwrite64, file, memory, 1, 0) == 1 ? "h" : "G";
    *memory = *memory;
  }
  return text;
}

static void check_stores_survive(volatile int* memory, std::function<void()> other_work) {
  std::atomic<bool> is_over{false};
  int stores = 0;
  *memory = 0;
  std::thread counter([&] {
    for (; !is_over; usleep(200)) *memory = *memory + 1, stores++;
  });
  other_work();
  OK(cuCtxSynchronize());
  is_over = true;
  counter.join();
  EQUAL(int(*memory), stores);
}

TEST(the_host_keeps_its_stores_beside_other_streams_kernels) {
  start();
  CUstream own = new_stream(), other = new_stream();
  int* memory = managed();
  for (unsigned flags : {CU_MEM_ATTACH_SINGLE, CU_MEM_ATTACH_HOST}) {
    attach(own, memory, flags);
    OK(cuStreamSynchronize(own));
    check_stores_survive(memory, [&] { store(other); });
  }
}

TEST(the_host_keeps_its_stores_to_memory_allocated_for_it) {
  start();
  check_stores_survive(managed(CU_MEM_ATTACH_HOST), [] { store(nullptr); });
}

TEST(the_host_keeps_its_stores_to_an_attached_variable) {
  start();
  CUmodule module = load(PTX_HEADER ".global .attribute(.managed) .u32 x, y;");
  CUdeviceptr x, y;
  OK(cuModuleGetGlobal(&x, nullptr, module, "x"));
  OK(cuModuleGetGlobal(&y, nullptr, module, "y"));
  attach(nullptr, (int*)y, CU_MEM_ATTACH_HOST);
  OK(cuCtxSynchronize());
  check_stores_survive((int*)y, [&] { store(nullptr, (int*)x); });
  EQUAL(*(int*)x, 7);
}

TEST(a_pools_memory_cannot_be_attached) {
  start();
  CUmemLocation device{CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CUmemoryPool pool;
  CUdeviceptr memory;
  OK(cuMemGetDefaultMemPool(&pool, &device, CU_MEM_ALLOCATION_TYPE_MANAGED));
  OK(cuMemAllocFromPoolAsync(&memory, 4, pool, nullptr));
  REFUSED(cuStreamAttachMemAsync(nullptr, memory, 0, CU_MEM_ATTACH_HOST), CUDA_ERROR_NOT_SUPPORTED, "from a pool");
}

TEST(a_pitched_copy_moves_only_its_own_memory) {
  start();
  int *memory = managed(), *rows = managed();
  check_stores_survive(memory, [&] { OK(cuMemsetD2D8((CUdeviceptr)rows, 64, 7, 5, 100)); });
  EQUAL(rows[99 * 16], 0x07070707);
  memory[0] = 1;
  CUDA_MEMCPY2D copy{};
  copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.srcDevice = (CUdeviceptr)rows, copy.dstDevice = allocate(BYTES);
  copy.srcPitch = copy.dstPitch = 64, copy.WidthInBytes = 5, copy.Height = 100;
  OK(cuMemcpy2D(&copy));
  EQUAL(places({memory, rows}), "hG"s);
}

TEST(a_launch_gets_what_its_stream_may_use) {
  start();
  CUstream own = new_stream(), other = new_stream();
  int *global = managed(), *single = managed(), *hosts = managed(CU_MEM_ATTACH_HOST);
  auto moved_by = [&](CUstream stream, int* argument = nullptr) {
    store(stream, argument);
    return places({global, single, hosts});
  };
  attach(own, single, CU_MEM_ATTACH_SINGLE);
  EQUAL(moved_by(own), "GGh"s);
  EQUAL(moved_by(other), "Ghh"s);
  // NVIDIA's recent GPUs let a kernel use any allocation, and programs rely on that.
  EQUAL(moved_by(other, hosts + 1), "GhG"s);
  attach(own, hosts, CU_MEM_ATTACH_GLOBAL);
  EQUAL(moved_by(other), "GhG"s);
  // Each goes back to what it was allocated as.
  attach(own, hosts, CU_MEM_ATTACH_SINGLE);
  OK(cuStreamDestroy(own));
  EQUAL(moved_by(other), "GGh"s);
  EQUAL(moved_by(new_stream()), "GGh"s);
  OK(cuMemFree((CUdeviceptr)global));
  OK(cuMemFree((CUdeviceptr)single));
  store(other);
  EQUAL(places({hosts}), "h"s);
}

TEST(an_attachment_takes_effect_in_stream_order) {
  start();
  CUstream stream = new_stream();
  int* memory = managed();
  static std::atomic<bool> is_released;
  store(stream);
  EQUAL(places({memory}), "G"s);
  OK(cuLaunchHostFunc(stream, [](void*) { await([] { return is_released.load(); }); }, nullptr));
  store(stream);
  attach(stream, memory, CU_MEM_ATTACH_HOST);
  is_released = true;
  EQUAL(places({memory}), "G"s);
  store(stream);
  EQUAL(places({memory}), "h"s);
}

extern "C" ssize_t __read_chk(int, void*, size_t, size_t);
extern "C" size_t __fread_chk(void*, size_t, size_t, size_t, FILE*);

TEST(results_can_be_saved_and_loaded) {
  start();
  int *memory = managed(), file = memfd_create("results", 0), sockets[2], value = 0;
  OK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
  char* bytes = (char*)memory;
  std::string path = "/proc/self/fd/" + std::to_string(file);
  iovec parts[] = {{nullptr, 0}, {memory, BYTES}};
  msghdr message{};
  message.msg_iov = parts, message.msg_iovlen = 2;
  auto through = [&](const char* mode, std::function<size_t(FILE*)> action) -> ssize_t {
    FILE* stream = std::fopen(path.c_str(), mode);
    size_t count = action(stream);
    std::fclose(stream);
    return count;
  };
  struct {
    const char* name;
    std::function<ssize_t()> save, load;
  } ways[] = {
      {"write", [&] { return write(file, memory, BYTES); }, [&] { return read(file, memory, BYTES); }},
      {"pwrite", [&] { return pwrite(file, memory, BYTES, 0); }, [&] { return pread(file, memory, BYTES, 0); }},
      {"pwrite64", [&] { return pwrite64(file, memory, BYTES, 0); }, [&] { return __read_chk(file, memory, BYTES, BYTES); }},
      {"writev", [&] { return writev(file, parts, 2); }, [&] { return preadv2(file, parts, 2, 0, 0); }},
      {"send", [&] { return send(sockets[0], memory, BYTES, 0); }, [&] { return recv(sockets[1], memory, BYTES, MSG_WAITALL); }},
      {"sendmsg", [&] { return sendmsg(sockets[0], &message, 0); }, [&] { return recvmsg(sockets[1], &message, MSG_WAITALL); }},
      {"fwrite", [&] { return through("w", [&](FILE* it) { return std::fwrite(memory, 1, BYTES, it); }); },
       [&] { return through("r", [&](FILE* it) { return std::fread(memory, 1, BYTES, it); }); }},
      {"fwrite_unlocked", [&] { return through("w", [&](FILE* it) { return fwrite_unlocked(memory, 1, BYTES, it); }); },
       [&] { return through("r", [&](FILE* it) { return __fread_chk(memory, BYTES, 1, BYTES, it); }); }},
      {"ofstream", [&] { return std::ofstream(path).write(bytes, BYTES).flush() ? BYTES : -1; },
       [&] { return std::ifstream(path).read(bytes, BYTES).gcount(); }},
  };
  for (auto& way : ways) {
    check::context = way.name;
    auto after_storing = [&](int stored, std::function<ssize_t()> call) {
      lseek(file, 0, SEEK_SET);
      store(nullptr, memory + 100, stored);
      OK(cuCtxSynchronize());
      return call();
    };
    EQUAL(after_storing(++value, way.save), BYTES);
    EQUAL(after_storing(-1, way.load), BYTES);
    EQUAL(memory[100], value);
  }
}

TEST(other_calls_leave_it_on_the_gpu) {
  start();
  int *memory = managed(), file = memfd_create("results", 0);
  store(nullptr);
  OK(cuCtxSynchronize());
  void* closed = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(write(file, closed, 1) == -1 && errno == EFAULT);
  EQUAL(write(file, &file, 4), 4);
  EQUAL(write(file, memory, 0), 0);
  EQUAL(places({memory}), "G"s);
}
