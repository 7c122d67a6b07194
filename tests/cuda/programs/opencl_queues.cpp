// Host functions, long queues and resets, on two GPUs of the mock of Intel's driver.

#include <atomic>
#include <thread>

#include "driver.h"

// Waits until a flag in pinned memory is set, and then counts.
struct Counter {
  CUcontext context = start();
  CUfunction kernel = function(load(PTX_HEADER R"(
    .visible .entry count(.param .u64 flag, .param .u64 total) {
      .reg .u32 %value; .reg .u64 %address; .reg .pred %closed;
      ld.param.u64 %address, [flag];
    again:
      ld.volatile.global.u32 %value, [%address];
      setp.eq.u32 %closed, %value, 0;
      @%closed bra again;
      ld.param.u64 %address, [total];
      red.global.add.u32 [%address], 1;
      ret;
    })"), "count");
  CUdeviceptr total = allocate(4);
  volatile int* is_open;
  CUstream streams[4];
  CUevent event;

  Counter() {
    OK(cuMemAllocHost((void**)&is_open, 4));
    *is_open = 1;
    for (CUstream& stream : streams) OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuEventCreate(&event, 0));
    OK(cuCtxSynchronize());
  }

  CUresult add(int stream = 0) {
    void* arguments[] = {&is_open, &total};
    return launch(kernel, 1, arguments, streams[stream]);
  }

  int sum() {
    OK(cuCtxSynchronize());
    return download<int>(total, 1)[0];
  }
};

static std::atomic<bool> is_released;

static void hold(CUstream stream) {
  OK(cuLaunchHostFunc(stream, [](void*) { while (!is_released) usleep(1000); }, nullptr));
}

TEST(a_launch_behind_a_host_function) {
  Counter counter;
  hold(counter.streams[0]);
  OK(cuMemsetD32Async(counter.total, 40, 1, counter.streams[0]));
  OK(counter.add());
  EQUAL(cuStreamQuery(counter.streams[0]), CUDA_ERROR_NOT_READY);
  is_released = true;
  OK(counter.add());
  EQUAL(counter.sum(), 42);
}

TEST(a_launch_behind_another_streams_host_function) {
  Counter counter;
  hold(counter.streams[0]);
  OK(cuMemsetD32Async(counter.total, 40, 1, counter.streams[0]));
  for (int stream : {1, 2}) {
    OK(cuEventRecord(counter.event, counter.streams[stream - 1]));
    OK(cuStreamWaitEvent(counter.streams[stream], counter.event, 0));
    OK(counter.add(stream));
  }
  EQUAL(cuEventQuery(counter.event), CUDA_ERROR_NOT_READY);
  // The others go on.
  OK(counter.add(3));
  OK(cuStreamSynchronize(counter.streams[3]));
  is_released = true;
  EQUAL(counter.sum(), 42);
}

// No launch ends before all are queued. The second round meets what the first has taught.
static void check_long_queue(const char* seconds, int launches, int streams) {
  setenv("MOCK_OPENCL_KERNEL_SECONDS", seconds, 1);
  Counter counter;
  for (int round : {1, 2}) {
    *counter.is_open = 0;
    for (int i = 0; i < launches; i++) OK(counter.add(i % streams));
    *counter.is_open = 1;
    EQUAL(counter.sum(), round * launches);
  }
}

TEST(a_queue_of_long_kernels) { check_long_queue("4.4", 12, 1); }

TEST(a_long_queue_of_short_kernels) { check_long_queue("0.2", 300, 1); }

TEST(long_kernels_in_several_streams) { check_long_queue("6", 12, 4); }

TEST(a_fill_passes_another_streams_kernels) {
  Counter counter;
  *counter.is_open = 0;
  for (int i = 0; i < 3; i++) OK(counter.add());
  OK(cuMemsetD32Async((CUdeviceptr)counter.is_open, 1, 1, counter.streams[1]));
  EQUAL(counter.sum(), 3);
}

TEST(a_program_cannot_run_ahead_for_ever) {
  Counter counter;
  *counter.is_open = 0;
  std::atomic<int> launched{0};
  std::thread opener([&] {
    for (int seen = 0; launched < 4000 || seen != launched; usleep(20000)) seen = launched;
    *counter.is_open = 1;
  });
  for (; launched < 4200; launched++) OK(counter.add());
  CHECK(*counter.is_open);
  opener.join();
  EQUAL(counter.sum(), 4200);
}

// A kernel runs too long, and `notice` is the first call that could tell.
template <class Call>
static void check_reset(Call notice) {
  setenv("MOCK_OPENCL_KERNEL_SECONDS", "30", 1);
  Counter counter;
  std::string said = STATUS((counter.add(), notice(counter)), CUDA_ERROR_LAUNCH_FAILED);
  CHECK(said.find("the GPU was reset") != said.npos);
  CUdeviceptr more;
  STATUS(cuMemAlloc(&more, 4), CUDA_ERROR_LAUNCH_FAILED);
}

template <class Query>
static CUresult once_ready(Query query) {
  CUresult status;
  while ((status = query()) == CUDA_ERROR_NOT_READY) usleep(1000);
  return status;
}

TEST(a_reset_fails_a_synchronisation) {
  check_reset([](Counter&) { return cuCtxSynchronize(); });
}

TEST(a_reset_fails_a_wait_for_an_event) {
  check_reset([](Counter& it) {
    cuEventRecord(it.event, it.streams[0]);
    return cuEventSynchronize(it.event);
  });
}

TEST(a_reset_fails_an_events_query) {
  check_reset([](Counter& it) {
    cuEventRecord(it.event, it.streams[0]);
    return once_ready([&] { return cuEventQuery(it.event); });
  });
}

TEST(a_reset_fails_a_streams_query) {
  check_reset([](Counter& it) { return once_ready([&] { return cuStreamQuery(it.streams[0]); }); });
}

TEST(a_reset_fails_a_copy) {
  int total;
  check_reset([&](Counter& it) { return cuMemcpyDtoHAsync(&total, it.total, 4, it.streams[0]); });
}

TEST(a_reset_ends_a_long_queue) {
  check_reset([](Counter& it) {
    for (int i = 0; i < 50; i++) it.add(i % 2);
    return cuStreamSynchronize(it.streams[1]);
  });
}

TEST(a_reset_reaches_a_callback) {
  static std::atomic<CUresult> given{CUDA_ERROR_NOT_READY};
  check_reset([](Counter& it) {
    cuStreamAddCallback(it.streams[0], [](CUstream, CUresult status, void*) { given = status; }, nullptr, 0);
    once_ready([] { return given.load(); });
    return cuStreamSynchronize(it.streams[0]);
  });
  EQUAL(given.load(), CUDA_ERROR_LAUNCH_FAILED);
}

TEST(a_reset_fails_another_gpus_wait) {
  check_reset([](Counter& it) {
    CUcontext other;
    cuEventRecord(it.event, it.streams[0]);
    OK(cuCtxCreate(&other, 0, 1));
    cuStreamWaitEvent(nullptr, it.event, 0);
    return cuCtxSynchronize();
  });
}
