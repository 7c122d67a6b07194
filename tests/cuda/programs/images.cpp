// Linking at run time, and cubins that carry their PTX. The harness builds the inputs, and passes
// their paths in the environment.

#include <dlfcn.h>

#include "driver.h"

using std::string;

// out[thread] = scaled(thread) + offset, both of linked_other.cu
static const char CALLER[] = PTX_HEADER R"(
.extern .func (.param .b32 result) _Z6scaledi(.param .b32 value);
.extern .global .align 4 .u32 offset;

.visible .entry combine(.param .u64 out)
{
  .reg .u32 %thread, %a, %b;
  .reg .u64 %address;
  .param .b32 value, result;
  mov.u32 %thread, %tid.x;
  st.param.b32 [value], %thread;
  call (result), _Z6scaledi, (value);
  ld.param.b32 %a, [result];
  ld.global.u32 %b, [offset];
  add.u32 %a, %a, %b;
  ld.param.u64 %address, [out];
  mad.wide.u32 %address, %thread, 4, %address;
  st.u32 [%address], %a;
  ret;
}
)";

static const char* input(const char* name) {
  const char* path = std::getenv(name);
  CHECK(path != nullptr);
  return path;
}

static string contents(const char* path) {
  FILE* file = std::fopen(path, "rb");
  string bytes;
  for (int byte; (byte = std::fgetc(file)) != EOF;) bytes += char(byte);
  std::fclose(file);
  return bytes;
}

struct Link {
  char info[400] = "?", errors[400] = "?";
  CUjit_option options[6] = {CU_JIT_INFO_LOG_BUFFER,  CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES,
                             CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                             CU_JIT_WALL_TIME,        CU_JIT_MAX_REGISTERS};
  void* values[6] = {info, (void*)sizeof info, errors, (void*)sizeof errors, nullptr, (void*)64};
  CUlinkState state;
  string image;

  Link() { OK(cuLinkCreate(6, options, values, &state)); }
  ~Link() { OK(cuLinkDestroy(state)); }

  CUresult add(string bytes, CUjitInputType kind = CU_JIT_INPUT_PTX) {
    size_t size = bytes.size() + (kind == CU_JIT_INPUT_PTX);
    return cuLinkAddData(state, kind, bytes.data(), size, "my input", 0, nullptr, nullptr);
  }

  CUresult add_file(const char* path, CUjitInputType kind) {
    return cuLinkAddFile(state, kind, path, 0, nullptr, nullptr);
  }

  CUresult complete() {
    void* start;
    size_t size;
    CUresult status = cuLinkComplete(state, &start, &size);
    if (status == CUDA_SUCCESS) image.assign((char*)start, size);
    return status;
  }
};

static void check_combine(CUfunction kernel) {
  CUdeviceptr out = allocate(3 * 4);
  void* arguments[] = {&out};
  OK(launch(kernel, 3, arguments));
  EQUAL(download<int>(out, 3), {100, 103, 106});
}

static string linked_with(const char* name, CUjitInputType kind) {
  check::context = name;
  Link link;
  OK(link.add(CALLER));
  OK(link.add_file(input(name), kind));
  OK(link.complete());
  EQUAL(string(link.errors), string());
  CHECK(*(float*)&link.values[4] > 0);
  return link.image;
}

TEST(each_kind_of_input_links) {
  start();
  for (auto [name, kind] : {std::pair{"PTX", CU_JIT_INPUT_PTX},
                            {"FATBIN", CU_JIT_INPUT_FATBINARY},
                            {"OBJECT", CU_JIT_INPUT_OBJECT},
                            {"LIBRARY", CU_JIT_INPUT_LIBRARY}})
    check_combine(function(load(linked_with(name, kind).data()), "combine"));

  // The library has its one object twice, and neither copy is needed here.
  Link link;
  OK(link.add_file(input("LIBRARY"), CU_JIT_INPUT_LIBRARY));
  OK(link.add(CALLER));
  OK(link.add(contents(input("FATBIN")), CU_JIT_INPUT_FATBINARY));
  OK(link.add_file(input("DEVICE_RUNTIME"), CU_JIT_INPUT_LIBRARY));
  OK(link.complete());
  check_combine(function(load(link.image.data()), "combine"));
}

// Launches a kernel on three threads, with the calls that CUDA's guide gives for PTX.
static string parent_of(const string& child) {
  return PTX_HEADER ".extern .entry " + child + R"((.param .u64 out);
.extern .func (.param .b64 buffer) cudaGetParameterBuffer(.param .b64 align, .param .b64 size);
.extern .func (.param .b32 status) cudaLaunchDevice(.param .b64 kernel, .param .b64 buffer,
  .param .align 4 .b8 grid[12], .param .align 4 .b8 block[12], .param .b32 shared, .param .b64 stream);

.visible .entry parent(.param .u64 out)
{
  .reg .u32 %thread, %status;
  .reg .u64 %buffer, %out, %kernel;
  .reg .pred %other;
  .param .align 4 .b8 grid[12], block[12];
  mov.u32 %thread, %tid.x;
  setp.ne.u32 %other, %thread, 0;
  @%other ret;
  call (%buffer), cudaGetParameterBuffer, (8, 8);
  ld.param.u64 %out, [out];
  st.u64 [%buffer], %out;
  st.param.b32 [grid], 1; st.param.b32 [grid + 4], 1; st.param.b32 [grid + 8], 1;
  st.param.b32 [block], 3; st.param.b32 [block + 4], 1; st.param.b32 [block + 8], 1;
  mov.u64 %kernel, )" +
         child + R"(;
  call (%status), cudaLaunchDevice, (%kernel, %buffer, grid, block, 0, 0);
  ret;
})";
}

TEST(a_link_with_the_device_runtime_launches_from_a_kernel) {
  start();
  auto parent = [](const char* child, const char* ptx) {
    Link link;
    OK(link.add(parent_of(child)));
    OK(link.add(ptx));
    OK(link.add_file(input("OBJECT"), CU_JIT_INPUT_OBJECT));
    OK(link.add_file(input("DEVICE_RUNTIME"), CU_JIT_INPUT_LIBRARY));
    OK(link.complete());
    return function(load(link.image.data()), "parent");
  };
  check_combine(parent("combine", CALLER));

  check::only_on_anywarp("the child has an instruction that anywarp lacks");
  const char* ptx =
      PTX_HEADER ".visible .entry lacking(.param .u64 out) { wgmma.fence.sync.aligned; }";
  CUfunction kernel = parent("lacking", ptx);
  CUdeviceptr out = 0;
  void* arguments[] = {&out};
  auto run = [&] {
    launch(kernel, 3, arguments);
    return cuCtxSynchronize();
  };
  string said = STATUS(run(), CUDA_ERROR_LAUNCH_FAILED);
  CHECK(said.find("wgmma") != string::npos && said.find("kernel parent stopped") != string::npos);
}

TEST(a_linked_image_can_be_saved) {
  start();
  string image = linked_with("PTX", CU_JIT_INPUT_PTX);
  int file = memfd_create("image", 0);
  EQUAL(write(file, image.data(), image.size()), ssize_t(image.size()));
  string path = "/proc/self/fd/" + check::show(file);
  CUmodule module;
  OK(cuModuleLoad(&module, path.c_str()));
  check_combine(function(module, "combine"));

  CUlibrary library;
  CUkernel kernel;
  OK(cuLibraryLoadData(&library, image.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  OK(cuLibraryGetKernel(&kernel, library, "combine"));
  check_combine((CUfunction)kernel);

  check::only_on_anywarp("the format is anywarp's");
  Link again;
  OK(again.add(image, CU_JIT_INPUT_CUBIN));
  OK(again.complete());
  CHECK(again.image == image);
  OK(ftruncate(file, image.size() - 1));
  REFUSED(cuModuleLoad(&module, path.c_str()), CUDA_ERROR_INVALID_IMAGE, "cut short");
  image[4]++;
  REFUSED(cuModuleLoadData(&module, image.data()), CUDA_ERROR_INVALID_IMAGE, "another release");
}

TEST(faults_of_a_link_reach_its_logs) {
  start();
  check::only_on_anywarp("the messages are anywarp's");
  Link link;
  OK(link.complete());
  load(link.image.data());
  REFUSED(link.add(PTX_HEADER ".nonsense\n"), CUDA_ERROR_INVALID_PTX, "my input", "line 4");
  OK(link.add(CALLER));
  REFUSED(link.complete(), CUDA_ERROR_INVALID_PTX, "_Z6scaledi", "not defined");
  CHECK(std::strstr(link.errors, "line 4") && std::strstr(link.errors, "_Z6scaledi"));
  EQUAL(size_t(link.values[3]), std::strlen(link.errors));
  REFUSED(link.add(PTX_HEADER ".entry k() { nonsense; }"), CUDA_ERROR_INVALID_PTX, "nonsense");
  Link lone;
  OK(lone.add(PTX_HEADER ".extern .global .u32 g; .entry k() { st.global.u32 [g], 1; }"));
  REFUSED(lone.complete(), CUDA_ERROR_INVALID_PTX, "`g` is not defined");
  REFUSED(link.add_file("/no/such/file", CU_JIT_INPUT_PTX), CUDA_ERROR_FILE_NOT_FOUND, "/no/such");
  REFUSED(link.add("BC", CU_JIT_INPUT_NVVM), CUDA_ERROR_NOT_SUPPORTED, "NVVM");
  REFUSED(link.add("!<arch", CU_JIT_INPUT_LIBRARY), CUDA_ERROR_INVALID_IMAGE, "my input");

  // A kernel that anywarp cannot run is a warning, and spares the others.
  OK(link.add_file(input("PTX"), CU_JIT_INPUT_PTX));
  OK(link.add(PTX_HEADER ".visible .entry odd() { wgmma.fence.sync.aligned; ret; }"));
  OK(link.complete());
  CHECK(std::strstr(link.info, "wgmma"));
  check_combine(function(load(link.image.data()), "combine"));

  OK(link.add_file(input("OBJECT"), CU_JIT_INPUT_OBJECT));
  REFUSED(link.complete(), CUDA_ERROR_INVALID_PTX, "defined twice");
  EQUAL(std::strlen(link.errors), sizeof link.errors - 1);
  REFUSED(cuLinkDestroy(nullptr), CUDA_ERROR_INVALID_HANDLE, "null");
}

// Of architecture.cu.
static void check_architecture(CUmodule module, int expected) {
  CUdeviceptr out = allocate(3 * 4);
  void* arguments[] = {&out};
  OK(launch(function(module, "architecture"), 3, arguments));
  EQUAL(download<int>(out, 3), {expected + 5, expected + 6, expected + 8});
}

TEST(a_cubin_with_line_information_runs) {
  start();
  check::only_on_anywarp("the machine code is for one GPU");
  for (const char* name : {"CUBIN", "FATBIN_OF_A_CUBIN"}) {
    check::context = name;
    check_architecture(load(contents(input(name)).data()), 800);
  }
  check_combine(
      function(load(linked_with("RELOCATABLE_CUBIN", CU_JIT_INPUT_CUBIN).data()), "combine"));
}

static int capability_with(const char* library) {
  check::only_on_anywarp("a GPU has one capability");
  CHECK(dlopen(input(library), RTLD_NOW) != nullptr);
  start();
  return 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

// The library has PTX for compute_100 and compute_120.
TEST(the_capability_follows_the_programs_ptx) {
  EQUAL(capability_with("NEWER_LIBRARY"), 100);
  CUmodule module;
  OK(cuModuleLoad(&module, input("NEWER_LIBRARY")));
  check_architecture(module, 1000);
}

TEST(the_capability_ignores_nvidias_libraries) { EQUAL(capability_with("NVIDIAS_LIBRARY"), 86); }

TEST(the_capability_can_be_chosen_all_the_same) {
  setenv("ANYWARP_CC", "8.0", 1);
  EQUAL(capability_with("NEWER_LIBRARY"), 80);
}
