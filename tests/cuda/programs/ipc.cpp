// Memory, events and pools in two processes. Each case forks before cuInit.

#include <sys/socket.h>
#include <sys/stat.h>

#include "ordering.h"
#include "processes.h"

constexpr auto LAZY = CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS;
constexpr auto DESCRIPTOR = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
constexpr auto STALE = CUDA_ERROR_INVALID_HANDLE;

// The other process, from either side.
struct Peer {
  int socket;
  pid_t process = 0;

  template <class Body>
  static Peer run(Body body) {
    int ends[2];
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    pid_t child = in_child([&] {
      close(ends[0]);
      start();
      body(Peer{ends[1]});
    });
    close(ends[1]);
    return {ends[0], child};
  }

  template <class T = char>
  void send(T value = {}) const {
    EQUAL(write(socket, &value, sizeof value), ssize_t(sizeof value));
  }
  template <class T = char>
  T receive() const {
    T value;
    EQUAL(recv(socket, &value, sizeof value, MSG_WAITALL), ssize_t(sizeof value));
    return value;
  }
  // Lets the other go on, and waits until it does the same.
  void pass() const { send(), receive(); }
  void join() const { EQUAL(outcome_of(process), 0); }

  // Sends a descriptor, or without one receives it.
  int descriptor(int file = -1) const {
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof file)] = {}, byte = 0;
    iovec data{&byte, 1};
    msghdr header{nullptr, 0, &data, 1, control, sizeof control, 0};
    cmsghdr* part = CMSG_FIRSTHDR(&header);
    part->cmsg_len = CMSG_LEN(sizeof file), part->cmsg_level = SOL_SOCKET;
    part->cmsg_type = SCM_RIGHTS, *(int*)CMSG_DATA(part) = file;
    EQUAL(file < 0 ? recvmsg(socket, &header, 0) : sendmsg(socket, &header, 0), 1);
    return *(int*)CMSG_DATA(part);
  }
};

static CUipcMemHandle handle_of(CUdeviceptr memory) {
  CUipcMemHandle handle;
  OK(cuIpcGetMemHandle(&handle, memory));
  return handle;
}

static CUdeviceptr open(CUipcMemHandle handle) {
  CUdeviceptr memory;
  OK(cuIpcOpenMemHandle(&memory, handle, LAZY));
  return memory;
}

static CUevent shared_event(const Peer& peer) {
  CUevent event;
  CUipcEventHandle handle;
  OK(cuEventCreate(&event, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING));
  OK(cuIpcGetEventHandle(&handle, event));
  peer.send(handle);
  return event;
}

static CUevent open_event(const Peer& peer) {
  CUevent event;
  OK(cuIpcOpenEventHandle(&event, peer.receive<CUipcEventHandle>()));
  return event;
}

static CUresult new_pool(CUmemoryPool* pool) {
  CUmemPoolProps properties{CU_MEM_ALLOCATION_TYPE_PINNED, DESCRIPTOR};
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  return cuMemPoolCreate(pool, &properties);
}

static bool shares_memory() { return attribute(CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED); }
static size_t descriptors() { return numbers_in("/proc/self/fd").size(); }

// The last word of each is used.
static const size_t SIZES[] = {4, 1000, 5000, 3 * MiB + 4};

static void import_memory(const Peer& parent) {
  Digits digits;
  CUipcMemHandle handle;
  CUdeviceptr memory, again;
  for (size_t bytes : SIZES) {
    memory = open(handle = parent.receive<CUipcMemHandle>());
    size_t size;
    OK(cuMemGetAddressRange(&again, &size, memory + bytes - 1));
    CHECK(again == memory && size == bytes && open(handle) == memory);
    digits.number = memory + bytes - 4;
    digits.append(2, nullptr);
    OK(cuIpcCloseMemHandle(memory));
    EQUAL(read_int(digits.number), 12);
    REFUSED(cuMemcpyDtoH(&size, digits.number, 8), INVALID, "past the end");
    parent.pass();
    EQUAL(read_int(digits.number), 3);
    REFUSED(cuMemFree(memory), INVALID, "cuIpcCloseMemHandle");
    REFUSED(cuIpcGetMemHandle(&handle, memory), INVALID, "of this process");
    OK(cuIpcCloseMemHandle(memory));
    REFUSED(cuIpcCloseMemHandle(memory), INVALID, "closed");
    parent.pass();
    REFUSED(cuIpcOpenMemHandle(&again, handle, LAZY), STALE, "stale");
  }
}

static void export_memory(const Peer& child) {
  for (size_t bytes : SIZES) {
    CUdeviceptr neighbour = zeroed(bytes), memory = zeroed(bytes), last = memory + bytes - 4;
    OK(cuMemsetD32(last, 1, 1));
    OK(cuCtxSynchronize());
    child.send(handle_of(last)), child.receive();
    EQUAL(read_int(last), 12);
    EQUAL(read_int(neighbour + bytes - 4), 0);
    OK(cuMemsetD32(last, 3, 1));
    OK(cuCtxSynchronize());
    child.pass();
    // The address is likely to come again, and the old handle must not open it.
    OK(cuMemFree(memory));
    zeroed(bytes), child.send();
  }
}

static void import_pool(const Peer& parent) {
  CUmemoryPool pool, owner;
  CUdeviceptr memory, other;
  OK(cuMemPoolImportFromShareableHandle(&pool, (void*)intptr_t(parent.descriptor()), DESCRIPTOR,
                                        0));
  auto data = parent.receive<CUmemPoolPtrExportData>();
  auto foreign = parent.receive<CUmemPoolPtrExportData>();
  REFUSED(cuMemPoolImportPointer(&other, pool, &foreign), INVALID, "another pool");
  REFUSED(cuMemAllocFromPoolAsync(&other, 4, pool, nullptr), INVALID, "imported");
  REFUSED(cuDeviceSetMemPool(0, pool), INVALID, "imported");
  OK(cuMemPoolImportPointer(&memory, pool, &data));
  OK(cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, memory));
  EQUAL(owner, pool);
  EQUAL(download<int>(memory, 100), std::vector<int>(100, 7));
  OK(cuMemsetD32Async(memory, 8, 100, nullptr));
  OK(cuMemFreeAsync(memory, nullptr));
  OK(cuCtxSynchronize());
  parent.pass();
  REFUSED(cuMemPoolImportPointer(&other, pool, &data), STALE, "stale");
  OK(cuMemPoolDestroy(pool));
}

static void export_pool(const Peer& child) {
  CUmemoryPool pool, other;
  CUdeviceptr before, memory, foreign;
  int file;
  OK(new_pool(&pool));
  OK(new_pool(&other));
  OK(cuMemAllocFromPoolAsync(&before, 600, pool, nullptr));
  OK(cuMemAllocFromPoolAsync(&memory, 400, pool, nullptr));
  OK(cuMemAllocFromPoolAsync(&foreign, 400, other, nullptr));
  OK(cuMemsetD32(before, 6, 150));
  OK(cuMemsetD32(memory, 7, 100));
  OK(cuCtxSynchronize());
  OK(cuMemPoolExportToShareableHandle(&file, pool, DESCRIPTOR, 0));
  child.descriptor(file), close(file);
  CUmemPoolPtrExportData data;
  for (CUdeviceptr each : {memory, foreign})
    OK(cuMemPoolExportPointer(&data, each)), child.send(data);
  child.receive();
  EQUAL(download<int>(memory, 100), std::vector<int>(100, 8));
  EQUAL(download<int>(before, 150), std::vector<int>(150, 6));
  OK(cuMemFreeAsync(memory, nullptr));
  OK(cuMemAllocAsync(&foreign, 4, nullptr));
  REFUSED(cuMemPoolExportPointer(&data, foreign), INVALID, "not created for export");
  REFUSED(cuMemPoolImportFromShareableHandle(&other, (void*)intptr_t(child.socket), DESCRIPTOR, 0),
          INVALID, "not an exported pool");
  child.send();
}

TEST(memory_and_pools_are_shared) {
  check::only_on_anywarp("it uses stale handles");
  // As on real GPUs, ROCr then cuts small allocations from one buffer.
  unsetenv("HSA_DISABLE_FRAGMENT_ALLOCATOR");
  Peer child = Peer::run([](Peer parent) {
    if (shares_memory()) import_memory(parent), import_pool(parent);
  });
  start();
  if (shares_memory()) {
    export_memory(child), export_pool(child);
  } else {
    CUipcMemHandle handle;
    CUmemoryPool pool;
    CHECK(std::strstr(std::getenv("ANYWARP_DEVICE"), "intel"));
    REFUSED(cuIpcGetMemHandle(&handle, allocate(4)), UNSUPPORTED, "sharing memory");
    REFUSED(new_pool(&pool), UNSUPPORTED, "sharing memory");
  }
  child.join();
}

// As MPI's ranks do, the importer uses the second GPU, and the memory is the first's.
TEST(another_gpu_opens_it_if_it_has_a_path) {
  if (!std::getenv("PEER_PATHS")) check::skip("it needs two GPUs");
  Peer child = Peer::run([](Peer parent) {
    CUdeviceptr near = zeroed(4), memory;
    CUcontext second;
    int has_path;
    OK(cuDeviceCanAccessPeer(&has_path, 1, 0));
    OK(cuDevicePrimaryCtxRetain(&second, 1));
    OK(cuCtxSetCurrent(second));
    auto handle = parent.receive<CUipcMemHandle>();
    parent.send(has_path);
    if (!has_path)
      return REFUSED(cuIpcOpenMemHandle(&memory, handle, LAZY), CUDA_ERROR_MAP_FAILED, "reach");
    Digits digits;
    digits.number = open(handle);
    digits.append(2, nullptr);
    OK(cuMemcpyDtoD(near, digits.number, 4));
    EQUAL(read_int(near), 12);
    OK(cuIpcCloseMemHandle(digits.number));
  });
  start();
  CUdeviceptr memory = zeroed(4);
  OK(cuMemsetD32(memory, 1, 1));
  OK(cuCtxSynchronize());
  child.send(handle_of(memory));
  int has_path = child.receive<int>();
  child.join();
  EQUAL(has_path != 0, std::strchr(std::getenv("PEER_PATHS"), '1') != nullptr);
  EQUAL(read_int(memory), has_path ? 12 : 1);
}

TEST(events_order_two_processes) {
  check::only_on_anywarp("a process ends before its event");
  Peer child = Peer::run([](Peer parent) {
    CUevent event = open_event(parent);
    CUstream slow = new_stream();
    Gate gate(slow);
    OK(cuEventRecord(event, slow));
    parent.pass();
    OK(cuEventRecord(event, new_stream()));
    parent.pass();
    gate.open();
    parent.receive();
    // The parent's record is the latest now.
    STATUS(cuEventQuery(event), CUDA_ERROR_NOT_READY);
    parent.send();
    OK(cuEventSynchronize(event));
    Gate never(slow);
    OK(cuEventRecord(event, slow));
    parent.pass();
    // A forked child outlives it, and must not pass for it.
    in_child([&] {
      char byte;
      read(parent.socket, &byte, 1);
    });
  });
  CUcontext context = start();
  CUevent event = shared_event(child);
  CUstream stream = new_stream();
  Digits digits;
  child.receive();
  STATUS(cuEventQuery(event), CUDA_ERROR_NOT_READY);
  OK(cuStreamWaitEvent(stream, event, 0));
  digits.append(1, stream);
  child.pass();
  // A later record has happened, but the stream waits for the earlier one.
  OK(cuEventQuery(event));
  usleep(20000);
  STATUS(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
  child.send();
  EQUAL(digits.take(), 1);

  Gate gate(stream);
  OK(cuCtxRecordEvent(context, event));
  child.pass();
  gate.open();
  child.receive();

  OK(cuCtxWaitEvent(context, event));
  child.send(), child.join();
  // The stream notices in its own time, after which the event gives the context's fault.
  REFUSED(cuStreamSynchronize(stream), CUDA_ERROR_LAUNCH_FAILED, "interprocess event");
  STATUS(cuEventSynchronize(event), CUDA_ERROR_LAUNCH_FAILED);
}

TEST(an_event_fails_if_its_recorder_ends_first) {
  check::only_on_the_cpu("records are the same on every device");
  Peer child = Peer::run([](Peer parent) {
    CUevent event;
    CUipcEventHandle handle;
    OK(cuEventCreate(&event, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING));
    OK(cuIpcGetEventHandle(&handle, event));
    CUstream stream = new_stream();
    Gate never(stream);
    OK(cuEventRecord(event, stream));
    parent.send(handle);
    parent.receive();
    _exit(0);
  });
  start();
  CUevent event;
  OK(cuIpcOpenEventHandle(&event, child.receive<CUipcEventHandle>()));
  child.send(), child.join();
  REFUSED(cuEventSynchronize(event), CUDA_ERROR_LAUNCH_FAILED, "recorded the event has ended");
}

TEST(only_a_whole_handle_of_a_live_process_opens) {
  check::only_on_the_cpu("handles are the same on every device");
  Peer child = Peer::run([](Peer parent) {
    CUdeviceptr memory = zeroed(4);
    OK(cuMemsetD32(memory, 9, 1));
    OK(cuCtxSynchronize());
    parent.send(handle_of(memory));
    OK(cuEventDestroy(shared_event(parent)));
    parent.pass();
  });
  start();
  CUdeviceptr memory;
  CUevent event;
  auto handle = child.receive<CUipcMemHandle>();
  auto destroyed = child.receive<CUipcEventHandle>();
  child.receive();
  for (size_t at = 0; at < sizeof handle; at++) {
    auto altered = handle;
    altered.reserved[at] ^= 1;
    // These bytes name the process, and no process has the altered name.
    REFUSED(cuIpcOpenMemHandle(&memory, altered, LAZY), at / 8 == 2 ? STALE : INVALID, "handle");
  }
  REFUSED(cuIpcOpenEventHandle(&event, *(CUipcEventHandle*)&handle), INVALID,
          "cuIpcGetEventHandle");
  REFUSED(cuIpcOpenEventHandle(&event, destroyed), STALE, "stale");

  // The end of a context closes what it has opened.
  size_t files = descriptors();
  CUcontext context = create_context();
  memory = open(handle);
  EQUAL(descriptors(), files);
  OK(cuCtxDestroy(context));
  REFUSED(cuIpcCloseMemHandle(memory), INVALID, "closed");
  CHECK(read_file("/proc/self/maps").find("memfd:anywarp") == std::string::npos);

  memory = open(handle);
  child.send(), child.join();
  EQUAL(read_int(memory), 9);
  REFUSED(cuIpcOpenMemHandle(&memory, handle, LAZY), STALE, "has ended");
}

TEST(another_user_is_refused) {
  check::only_on_the_cpu("handles are the same on every device");
  if (getuid() != 0) check::skip("only root can become another user");
  Peer child = Peer::run([](Peer parent) {
    CUdeviceptr memory;
    auto handle = parent.receive<CUipcMemHandle>();
    OK(cuIpcCloseMemHandle(open(handle)));
    OK(setuid(65534));
    REFUSED(cuIpcOpenMemHandle(&memory, handle, LAZY), CUDA_ERROR_NOT_PERMITTED, "another user");
  });
  start();
  child.send(handle_of(zeroed(4))), child.join();
}

// Adds 1 to a word of each of 4,096 pages, again and again until it is told to stop.
static const char SWEEP[] = PTX_HEADER R"(
.visible .entry sweep(.param .u64 pages, .param .u64 control) {
  .reg .u64 %at, %end, %control; .reg .u32 %value; .reg .pred %more;
  ld.param.u64 %control, [control];
round:
  ld.param.u64 %at, [pages]; add.u64 %end, %at, 16777216;
page:
  ld.volatile.global.u32 %value, [%at]; add.u32 %value, %value, 1;
  st.volatile.global.u32 [%at], %value;
  add.u64 %at, %at, 4096; setp.lt.u64 %more, %at, %end; @%more bra page;
  st.volatile.global.u32 [%control + 4], %value;
  ld.volatile.global.u32 %value, [%control]; setp.eq.u32 %more, %value, 0; @%more bra round;
  ret;
})";

TEST(an_export_loses_no_write_and_leaves_nothing) {
  check::only_on_the_cpu("only its memory moves for an export");
  start();
  CUfunction sweep = function(load(SWEEP), "sweep");
  volatile int* control = pinned<int>(2);
  size_t files = 0;
  for (int round = 0; round < 4; round++) {
    CUdeviceptr memory = zeroed(16 * MiB);
    void* arguments[] = {&memory, &control};
    control[0] = control[1] = 0;
    OK(launch(sweep, 1, arguments));
    await([&] { return control[1] != 0; });
    if (round == 0) CHECK(read_file("/proc/self/maps").find("memfd:anywarp") == std::string::npos);
    handle_of(memory);
    control[0] = 1;
    auto words = download<int>(memory, 4 * MiB);
    for (size_t page = 0; page < 4096; page++) EQUAL(words[page * 1024], int(control[1]));
    OK(cuMemFree(memory));
    if (round == 0) files = descriptors();
  }
  EQUAL(descriptors(), files);
  CHECK(read_file("/proc/self/maps").find("memfd:anywarp") == std::string::npos);

  // Untouched memory stays so, and any number of events has one file, which keeps no page of them.
  CUdeviceptr untouched;
  OK(cuMemAlloc(&untouched, 256 * MiB));
  handle_of(untouched);
  std::vector<CUevent> events(2000);
  for (auto& event : events)
    OK(cuEventCreate(&event, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING));
  EQUAL(descriptors(), files + 2);
  for (auto event : events) OK(cuEventDestroy(event));
  for (int file : numbers_in("/proc/self/fd")) {
    struct stat facts;
    if (!fstat(file, &facts) && facts.st_size > long(100 * MiB)) EQUAL(facts.st_blocks, 0);
  }

  // A bad write is still an error.
  void* wild = mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  void* arguments[] = {&wild, &control};
  OK(launch(sweep, 1, arguments));
  REFUSED(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS, "illegal address");
}
