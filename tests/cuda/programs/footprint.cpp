// The host's memory: what is given back, what stays bounded, and what is free under a limit.

#include <malloc.h>

#include "ordering.h"
#include "processes.h"

static long resident_mib() {
  malloc_trim(0);
  return resident_kilobytes(getpid()) >> 10;
}

static long status_mib(const std::string& name) {
  std::string status = read_file("/proc/self/status");
  return std::atol(&status[status.find(name + ":") + name.size() + 1]) >> 10;
}

static void check_below(long mib, long most) {
  check::context += " " + check::show(mib) + " MiB";
  CHECK(mib < most);
}

TEST(small_allocations_give_their_memory_back) {
  check::only_on_the_cpu("a GPU's driver manages its own pages");
  start();
  long before = resident_mib(), mapped = status_mib("VmSize");
  std::vector<CUdeviceptr> survivors;
  for (size_t size : {2 << 10, 16 << 10, 64 << 10, 128 << 10, 600 << 10}) {
    auto pointers = generate(100 * MiB / size, [&](int) {
      CUdeviceptr pointer;
      OK(cuMemAlloc(&pointer, size));
      return (CUdeviceptr)std::memset((void*)pointer, 7, size);
    });
    // One in most slabs lives on, between neighbours whose pages go.
    for (size_t i = 0; i < pointers.size(); i++)
      if (size == 16 << 10 && i % 100 == 1)
        survivors.push_back(pointers[i]);
      else
        OK(cuMemFree(pointers[i]));
    check::context = check::show(size) + " bytes each:";
    check_below(resident_mib() - before, 64);
  }
  for (auto pointer : survivors) {
    EQUAL(download<char>(pointer, 16 << 10), std::vector<char>(16 << 10, 7));
    OK(cuMemFree(pointer));
  }
  OK(cuDevicePrimaryCtxReset(0));
  check_below(resident_mib() - before, 16);
  check_below(status_mib("VmSize") - mapped, 100);
}

// Each thread prints its block and its number, by default in 32 bytes.
static CUfunction printer(std::string text = "block %8d, thread %8d\n") {
  std::string format;
  for (char c : text) format += check::show(c) + ",";
  std::string ptx = PTX_HEADER ".global .b8 text[] = {" + format + R"(0};
    .extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 a);
    .entry print(.param .u32 first) {
      .local .align 8 .b32 values[2]; .reg .u64 f, a; .reg .u32 n, b;
      ld.param.u32 n, [first]; mov.u32 b, %ctaid.x; add.u32 n, n, b; st.local.u32 [values], n;
      mov.u32 n, %tid.x; st.local.u32 [values+4], n;
      cvta.global.u64 f, text; cvta.local.u64 a, values;
      { .param .b64 x; .param .b64 y; .param .b32 r; st.param.b64 [x], f; st.param.b64 [y], a;
        call (r), vprintf, (x, y); }
      ret;
    })";
  return function(load(ptx.c_str()), "print");
}

TEST(printed_text_is_neither_hoarded_nor_lost) {
  check::only_on_the_cpu("a GPU's ring bounds what one kernel prints");
  start();
  CUfunction kernel = printer();
  constexpr int BLOCKS = 2048, THREADS = 256;
  long before = resident_mib();
  std::string text = check::capture(stdout, [&] {
    int first = 0;
    void* arguments[] = {&first};
    OK(cuLaunchKernel(kernel, BLOCKS, 1, 1, THREADS, 1, 1, 0, nullptr, arguments, nullptr));
    OK(cuCtxSynchronize());
    before = status_mib("VmHWM") - before;
  });
  check_below(before, 64);
  EQUAL(text.size(), size_t(BLOCKS * THREADS * 32));
  std::vector<int> counts(BLOCKS * THREADS);
  for (size_t at = 0; at < text.size(); at += 32)
    counts.at(std::atoi(&text[at + 6]) * THREADS + std::atoi(&text[at + 23]))++;
  EQUAL(counts, std::vector<int>(counts.size(), 1));
}

// A GPU's ring is emptied at each launch, and what was in it must not pile up on the host.
TEST(text_does_not_pile_up_between_launches) {
  check::only_on_anywarp("NVIDIA's driver drops text");
  start();
  constexpr int LAUNCHES = 40, THREADS = 256, SIGNS = 200;
  CUfunction kernel = printer(std::string(2 * SIGNS, '%'));
  volatile int* ended = pinned<int>(1);
  long grown = 0;
  std::string text = check::capture(stdout, [&] {
    for (int i = 1; i <= LAUNCHES; i++) {
      void* arguments[] = {&i};
      OK(launch(kernel, THREADS, arguments));
      OK(cuMemsetD32Async(CUdeviceptr(ended), i, 1, nullptr));
      await([&] { return *ended == i; });
      if (i == 1) grown = resident_mib();
    }
    grown = resident_mib() - grown;
    OK(cuCtxSynchronize());
  });
  check_below(grown, 48);
  CHECK(text == std::string(LAUNCHES * THREADS * SIGNS, '%'));
}

TEST(a_context_takes_its_buffers_with_it) {
  check::only_on_anywarp("this measures anywarp's own buffers");
  OK(cuInit(0));
  auto work = [](int streams, size_t bytes) {
    CUcontext context = create_context();
    CUfunction kernel = printer();
    check::capture(stdout, [&] {
      for (int i = 0; i < streams; i++) {
        CUstream stream = new_stream();
        void* arguments[] = {&i};
        OK(launch(kernel, 1, arguments, stream));
        CUdeviceptr pooled;
        OK(cuMemAllocAsync(&pooled, bytes, stream));
        Gate gate(stream);
        OK(cuMemcpyHtoDAsync(pooled, std::vector<char>(bytes, 1).data(), bytes, stream));
        OK(cuMemFreeAsync(pooled, stream));
        gate.open();
      }
      OK(cuCtxDestroy(context));
    });
  };
  work(12, 4);
  long before = resident_mib();
  work(1, 60 * MiB);
  check_below(resident_mib() - before, 24);
  work(24, 4);
  check_below(resident_mib() - before, 24);
}

TEST(memory_freed_in_order_goes_without_a_synchronisation) {
  check::only_on_anywarp("this measures anywarp's own memory");
  start();
  CUstream stream = new_stream();
  long before = status_mib("VmSize");
  for (int i = 0; i < 40; i++) {
    CUdeviceptr pointer;
    OK(cuMemAlloc(&pointer, 32 * MiB));
    OK(cuMemFreeAsync(pointer, stream));
  }
  check_below(status_mib("VmSize") - before, 400);
}

static void fill_under(int resource, size_t size) {
  check::only_on_the_cpu("only its memory is the process's");
  check::limit_memory(resource);
  start();
  size_t free, total, taken = 0;
  OK(cuMemGetInfo(&free, &total));
  CHECK(total <= 2048 * MiB && free < total && free > total / 4);
  CUdeviceptr pointer;
  REFUSED(cuMemAlloc(&pointer, total), CUDA_ERROR_OUT_OF_MEMORY, "are free");
  OK(cuMemAlloc(&pointer, free / 10 * 9));
  check::capture(stderr, [&] {
    for (CUdeviceptr more; !cuMemAlloc(&more, size);) taken += size;
  });
  // A full device leaves the program and its kernels room to go on.
  CHECK(taken > 0 && taken < free / 5 && std::malloc(16 * MiB));
  int base = 0;
  void* arguments[] = {&pointer, &base};
  OK(cuLaunchKernel(function(load()), 8, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  OK(cuCtxSynchronize());
}

TEST(free_memory_under_a_limit_on_address_space) { fill_under(RLIMIT_AS, 100'000); }

TEST(free_memory_under_a_limit_on_data) { fill_under(RLIMIT_DATA, 2 * MiB); }

TEST(a_fault_is_the_only_line_about_its_context) {
  start();
  CUfunction kernel = function(load(PTX_HEADER ".entry stop() { trap; }"), "stop");
  OK(launch(kernel, 1, nullptr));
  REFUSED(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED, "stop", "trap");
  check::only_on_anywarp("the handles are not valid");
  // A program that checks nothing goes on with what failed calls never gave it.
  CUdeviceptr pointer = 0x1000;
  CUevent event = nullptr;
  int value = 0;
  EQUAL(check::capture(stderr, [&] {
    for (CUresult status : {cuMemAlloc(&pointer, 4), cuMemcpyHtoD(pointer, &value, 4),
                            cuMemsetD8(pointer, 0, 4), cuMemcpyDtoH(&value, 0, 4), cuMemFree(pointer),
                            cuEventCreate(&event, 0), cuEventRecord(event, nullptr)})
      value += status != CUDA_ERROR_LAUNCH_FAILED;
  }), std::string());
  EQUAL(value, 0);
}

TEST(probing_for_a_file_is_quiet) {
  start();
  CUmodule module;
  CUlibrary library;
  auto missing = CUDA_ERROR_FILE_NOT_FOUND;
  EQUAL(STATUS(cuModuleLoad(&module, "/no/such/file"), missing), std::string());
  EQUAL(STATUS(cuLibraryLoadFromFile(&library, "/no/such/file", 0, 0, 0, 0, 0, 0), missing), std::string());
  check::only_on_anywarp("only anywarp says why");
  REFUSED(cuModuleLoad(&module, "/"), missing, "directory");
}
