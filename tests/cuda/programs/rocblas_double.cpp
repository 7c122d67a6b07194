// A test double of rocBLAS. It is compiled with the real header, refuses what rocBLAS refuses, and
// computes from its arguments alone, with a kernel on the handle's stream. It prints each form of
// product when it first runs one.

#include <dlfcn.h>
#include <rocblas/rocblas.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <string>

#include "rocblas_double.h"

struct _rocblas_handle {
  hipStream_t stream = nullptr;
  rocblas_pointer_mode mode = rocblas_pointer_mode_host;
  rocblas_atomics_mode atomics = rocblas_atomics_allowed;
};

namespace {

const std::string TYPE_NAMES[] = {"f16", "bf16", "f32", "f64", "i8", "i32", "c32", "c64", "other"};

Type decode(rocblas_datatype type) {
  switch (type) {
    case rocblas_datatype_f16_r: return F16;
    case rocblas_datatype_bf16_r: return BF16;
    case rocblas_datatype_f32_r: return F32;
    case rocblas_datatype_f64_r: return F64;
    case rocblas_datatype_i8_r: return I8;
    case rocblas_datatype_i32_r: return I32;
    case rocblas_datatype_f32_c: return C32;
    case rocblas_datatype_f64_c: return C64;
    default: return OTHER;
  }
}

Matrix matrix(const void* start, rocblas_datatype type, long leading, long stride, bool listed,
              rocblas_operation operation = rocblas_operation_none) {
  if (operation < rocblas_operation_none || operation > rocblas_operation_conjugate_transpose) std::abort();
  return {start, decode(type), leading, stride, listed, operation != rocblas_operation_none, operation == rocblas_operation_conjugate_transpose};
}

bool holds(Matrix x, int rows, int columns) { return x.leading >= (x.transposed ? columns : rows); }

char letter(Matrix x) { return "NTC"[x.transposed + x.conjugated]; }

// The caller has loaded HIP already.
template <class... Arguments>
int hip(const char* function, Arguments... arguments) {
  void* library = dlopen("libamdhip64.so.6", RTLD_NOW | RTLD_NOLOAD);
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(library, function))(arguments...);
}

// It lies beside this library.
void* load_kernel() {
  Dl_info self;
  void *module = nullptr, *kernel = nullptr;
  dladdr(TYPE_NAMES, &self);
  hip("hipModuleLoad", &module, (std::string(self.dli_fname) + ".kernel").c_str());
  hip("hipModuleGetFunction", &kernel, module, "multiply");
  return kernel;
}

void mention(const std::string& form) {
  static std::mutex lock;
  static std::set<std::string> seen;
  std::lock_guard guard(lock);
  if (seen.insert(form).second) std::printf("rocBLAS ran %s\n", form.c_str());
}

rocblas_status queue(rocblas_handle handle, Product p, rocblas_gemm_algo algorithm, int solution, uint32_t flags) {
  static const std::set<std::string> TYPES{"f16 f16 f16",  "f16 f16 f32", "f16 f32 f32", "bf16 bf16 f32",
                                           "bf16 f32 f32", "f32 f32 f32", "f64 f64 f64", "i8 i32 i32",
                                           "c32 c32 c32",  "c64 c64 c64"};
  if (!handle) return rocblas_status_invalid_handle;
  if (algorithm != rocblas_gemm_algo_standard || solution || flags) return rocblas_status_invalid_value;
  // cuBLAS promises the same bits on every run.
  if (handle->atomics != rocblas_atomics_not_allowed) return rocblas_status_invalid_value;
  if (std::min({p.m, p.n, p.k, p.batches}) < 0 || !holds(p.a, p.m, p.k) || !holds(p.b, p.k, p.n) || !holds(p.c, p.m, p.n) ||
      !holds(p.d, p.m, p.n) || (p.c.start == p.d.start && (p.c.leading != p.d.leading || p.c.stride != p.d.stride)))
    return rocblas_status_invalid_size;
  if (!p.alpha_at || !p.beta_at || !p.d.start) return rocblas_status_invalid_pointer;
  const std::string types = TYPE_NAMES[p.a.type] + " " + TYPE_NAMES[p.c.type] + " " + TYPE_NAMES[p.compute];
  if (p.a.type != p.b.type || p.c.type != p.d.type || !TYPES.count(types)) return rocblas_status_not_implemented;

  const bool on_host = handle->mode == rocblas_pointer_mode_host;
  if (on_host) {
    p.alpha = element(p.alpha_at, p.compute, 0);
    p.beta = element(p.beta_at, p.compute, 0);
    p.alpha_at = p.beta_at = nullptr;
  }
  mention(types + " " + letter(p.a) + letter(p.b) + (on_host ? " host " : " device ") +
          (p.c.listed ? "listed" : p.batches > 1 ? "strided" : "single"));
  static void* kernel = load_kernel();
  void* arguments[] = {&p};
  const int failure = hip("hipModuleLaunchKernel", kernel, (p.m * p.n + 31) / 32, p.batches, 1, 32, 1, 1, 0, handle->stream, arguments, nullptr);
  return failure ? rocblas_status_internal_error : rocblas_status_success;
}

}  // namespace

const char* rocblas_status_to_string(rocblas_status status) {
  return status == rocblas_status_not_implemented ? "rocblas_status_not_implemented" : "the double refuses the arguments";
}

rocblas_status rocblas_create_handle(rocblas_handle* handle) { return *handle = new _rocblas_handle, rocblas_status_success; }
rocblas_status rocblas_set_stream(rocblas_handle handle, hipStream_t stream) { return handle->stream = stream, rocblas_status_success; }
rocblas_status rocblas_set_pointer_mode(rocblas_handle handle, rocblas_pointer_mode mode) { return handle->mode = mode, rocblas_status_success; }
rocblas_status rocblas_set_atomics_mode(rocblas_handle handle, rocblas_atomics_mode mode) { return handle->atomics = mode, rocblas_status_success; }

// The header also has a macro of this name.
rocblas_status(rocblas_gemm_strided_batched_ex)(
    rocblas_handle handle, rocblas_operation op_a, rocblas_operation op_b, rocblas_int m, rocblas_int n, rocblas_int k, const void* alpha,
    const void* a, rocblas_datatype a_type, rocblas_int lda, rocblas_stride stride_a,
    const void* b, rocblas_datatype b_type, rocblas_int ldb, rocblas_stride stride_b, const void* beta,
    const void* c, rocblas_datatype c_type, rocblas_int ldc, rocblas_stride stride_c,
    void* d, rocblas_datatype d_type, rocblas_int ldd, rocblas_stride stride_d,
    rocblas_int batches, rocblas_datatype compute, rocblas_gemm_algo algorithm, int32_t solution, uint32_t flags) {
  return queue(handle,
               {m, n, k, batches, alpha, beta, matrix(a, a_type, lda, stride_a, false, op_a), matrix(b, b_type, ldb, stride_b, false, op_b),
                matrix(c, c_type, ldc, stride_c, false), matrix(d, d_type, ldd, stride_d, false), decode(compute)},
               algorithm, solution, flags);
}

rocblas_status rocblas_gemm_batched_ex(
    rocblas_handle handle, rocblas_operation op_a, rocblas_operation op_b, rocblas_int m, rocblas_int n, rocblas_int k, const void* alpha,
    const void* a, rocblas_datatype a_type, rocblas_int lda, const void* b, rocblas_datatype b_type, rocblas_int ldb, const void* beta,
    const void* c, rocblas_datatype c_type, rocblas_int ldc, void* d, rocblas_datatype d_type, rocblas_int ldd,
    rocblas_int batches, rocblas_datatype compute, rocblas_gemm_algo algorithm, int32_t solution, uint32_t flags) {
  return queue(handle,
               {m, n, k, batches, alpha, beta, matrix(a, a_type, lda, 0, true, op_a), matrix(b, b_type, ldb, 0, true, op_b),
                matrix(c, c_type, ldc, 0, true), matrix(d, d_type, ldd, 0, true), decode(compute)},
               algorithm, solution, flags);
}
