// cuFFT's ways to make and size a plan, and what it refuses.
#include "fft.h"

static cufftHandle plan_of(int length, cufftType type = CUFFT_C2C, int batch = 1) {
  cufftHandle plan;
  OK(cufftPlan1d(&plan, length, type, batch));
  return plan;
}

template <class Input, class Output, class... Direction>
static void run_as(cufftResult (*execute)(cufftHandle, Input*, Output*, Direction...), cufftHandle plan,
                   const Transform& transform, Direction... direction) {
  const Trial trial(transform);
  OK(execute(plan, (Input*)trial.input->data, (Output*)trial.to(), direction...));
  trial.check();
  OK(cufftDestroy(plan));
}

TEST(every_form_of_plan) {
  cufftHandle plan;
  size_t bytes;
  int n[] = {4, 6}, in[] = {4, 7}, out[] = {4, 5};
  long long wide_n[] = {4, 6}, wide_in[] = {4, 7}, wide_out[] = {4, 5};
  const Transform embedded{{4, 6}, TO_COMPLEX, 3, F32, false, false, {{{{4, 7}, 2, 60}, {{4, 5}, 1, 21}}}};
  run_as(cufftExecC2C, plan_of(12, CUFFT_C2C, 2), {{12}, COMPLEX, 2}, CUFFT_FORWARD);
  OK(cufftPlan2d(&plan, 3, 10, CUFFT_Z2Z));
  run_as(cufftExecZ2Z, plan, {{3, 10}, COMPLEX, 1, F64, true, true}, CUFFT_INVERSE);
  OK(cufftPlan3d(&plan, 2, 3, 5, CUFFT_D2Z));
  run_as(cufftExecD2Z, plan, {{2, 3, 5}, TO_COMPLEX, 1, F64});
  OK(cufftPlanMany(&plan, 2, n, in, 2, 60, out, 1, 21, CUFFT_R2C, 3));
  run_as(cufftExecR2C, plan, embedded);
  OK(cufftMakePlan1d(plan = new_handle(), 10, CUFFT_C2R, 3, &bytes));
  run_as(cufftExecC2R, plan, {{10}, TO_REAL, 3, F32, true});
  OK(cufftMakePlan2d(plan = new_handle(), 3, 8, CUFFT_Z2D, &bytes));
  run_as(cufftExecZ2D, plan, {{3, 8}, TO_REAL, 1, F64});
  OK(cufftMakePlan3d(plan = new_handle(), 4, 3, 2, CUFFT_C2C, &bytes));
  run_as(cufftExecC2C, plan, {{4, 3, 2}}, CUFFT_FORWARD);
  OK(cufftMakePlanMany(plan = new_handle(), 2, n, in, 2, 60, out, 1, 21, CUFFT_R2C, 3, &bytes));
  run_as(cufftExecR2C, plan, embedded);
  OK(cufftMakePlanMany64(plan = new_handle(), 2, wide_n, wide_in, 2, 60, wide_out, 1, 21, CUFFT_R2C, 3, &bytes));
  run_as(cufftExecR2C, plan, embedded);
  // Without an embedding, strides and distances count for nothing.
  OK(cufftPlanMany(&plan, 2, n, nullptr, 5, 99, nullptr, 5, 99, CUFFT_C2C, 2));
  run_as(cufftExecC2C, plan, {{4, 6}, COMPLEX, 2}, CUFFT_FORWARD);
}

TEST(estimates_cover_the_work_area) {
  int n[] = {30, 17, 10};
  long long wide[] = {30, 17, 10};
  const cufftType TYPE = CUFFT_C2R;
  size_t needed, told;
  cufftHandle plan;
  auto covers = [&](cufftResult status) { OK(status), CHECK(told >= needed), told = 0; };
  OK(cufftMakePlan3d(plan = new_handle(), 30, 17, 10, TYPE, &needed));
  ONLY_ON_ANYWARP("NVIDIA's library may need none") CHECK(needed > 0);
  covers(cufftGetSize(plan, &told));
  covers(cufftEstimate3d(30, 17, 10, TYPE, &told));
  covers(cufftEstimateMany(3, n, nullptr, 1, 0, nullptr, 1, 0, TYPE, 1, &told));
  covers(cufftGetSize3d(new_handle(), 30, 17, 10, TYPE, &told));
  covers(cufftGetSizeMany(new_handle(), 3, n, nullptr, 1, 0, nullptr, 1, 0, TYPE, 1, &told));
  covers(cufftGetSizeMany64(new_handle(), 3, wide, nullptr, 1, 0, nullptr, 1, 0, TYPE, 1, &told));
  covers(cufftXtGetSizeMany(new_handle(), 3, wide, nullptr, 1, 0, CUDA_C_32F, nullptr, 1, 0, CUDA_R_32F, 1, &told, CUDA_C_32F));
  OK(cufftMakePlan2d(new_handle(), 30, 17, TYPE, &needed));
  covers(cufftEstimate2d(30, 17, TYPE, &told));
  covers(cufftGetSize2d(new_handle(), 30, 17, TYPE, &told));
  OK(cufftMakePlan1d(new_handle(), 1 << 21, TYPE, 1, &needed));
  covers(cufftEstimate1d(1 << 21, TYPE, 1, &told));
  covers(cufftGetSize1d(new_handle(), 1 << 21, TYPE, 1, &told));
}

TEST(versions) {
  int version, major, minor, patch;
  OK(cufftGetVersion(&version));
  OK(cufftGetProperty(MAJOR_VERSION, &major));
  OK(cufftGetProperty(MINOR_VERSION, &minor));
  OK(cufftGetProperty(PATCH_LEVEL, &patch));
  EQUAL(version, major * 1000 + minor * 100 + patch);
  EQUAL(version, CUFFT_VERSION);
}

TEST(bad_sizes_and_types) {
  cufftHandle plan = -7;
  int n[] = {4, 4, 4, 4}, flat[] = {4, -4};
  long long wide[] = {16}, huge[] = {1LL << 31, 1LL << 31, 1LL << 31};
  size_t bytes = 77;
  REFUSED(cufftPlan1d(&plan, 0, CUFFT_C2C, 1), CUFFT_INVALID_SIZE, "cufftPlan1d", "length is 0");
  ONLY_ON_ANYWARP("NVIDIA's library overlooks it")
  REFUSED(cufftPlan2d(&plan, 4, -4, CUFFT_C2C), CUFFT_INVALID_SIZE, "-4");
  REFUSED(cufftPlan1d(&plan, 8, CUFFT_C2C, 0), CUFFT_INVALID_SIZE, "batch");
  REFUSED(cufftPlan1d(&plan, 8, cufftType(7), 1), CUFFT_INVALID_TYPE, "7");
  for (int rank : {0, 4}) REFUSED(cufftPlanMany(&plan, rank, n, nullptr, 1, 0, nullptr, 1, 0, CUFFT_C2C, 1), CUFFT_INVALID_VALUE, "rank");
  REFUSED(cufftPlanMany(&plan, 1, n, n, 0, 4, n, 1, 4, CUFFT_C2C, 1), CUFFT_INVALID_VALUE, "istride");
  REFUSED(cufftPlanMany(&plan, 1, n, n, 1, 4, n, 1, 0, CUFFT_C2C, 1), CUFFT_INVALID_VALUE, "odist");
  REFUSED(cufftPlanMany(&plan, 1, n, nullptr, 2, 8, n, 2, 8, CUFFT_C2C, 2), CUFFT_INVALID_VALUE, "only one");
  REFUSED(cufftPlanMany(&plan, 2, n, n, 1, 16, flat, 1, 16, CUFFT_C2C, 1), CUFFT_INVALID_SIZE, "onembed[1]");
  REFUSED(cufftEstimate1d(-1, CUFFT_C2C, 1, &bytes), CUFFT_INVALID_SIZE, "-1");
  ONLY_ON_ANYWARP("NVIDIA's library may make a handle first") EQUAL(plan, -7);
  plan = new_handle();
  auto make = [&](int rank, long long* n, cudaDataType input, cudaDataType output, cudaDataType execution) {
    return cufftXtMakePlanMany(plan, rank, n, nullptr, 1, 0, input, nullptr, 1, 0, output, 1, &bytes, execution);
  };
  REFUSED(make(1, wide, CUDA_C_32F, CUDA_C_64F, CUDA_C_64F), CUFFT_INVALID_TYPE, "precision");
  REFUSED(make(1, wide, CUDA_R_32F, CUDA_R_32F, CUDA_C_32F), CUFFT_INVALID_TYPE, "real");
  REFUSED(make(1, wide, CUDA_R_32I, CUDA_C_32F, CUDA_C_32F), CUFFT_INVALID_TYPE, "cudaDataType");
  ONLY_ON_ANYWARP("NVIDIA's library overflows, and its handle is spent") {
    REFUSED(make(3, huge, CUDA_C_32F, CUDA_C_32F, CUDA_C_32F), CUFFT_INVALID_SIZE, "2^48");
    EQUAL(bytes, 77u);
    OK(make(1, wide, CUDA_C_32F, CUDA_C_32F, CUDA_C_32F));
  }
  plan = new_handle();
  OK(make(1, wide, CUDA_R_32F, CUDA_C_32F, CUDA_R_32F));  // as nvmath-python plans a real input
}

TEST(bad_plans) {
  const Trial trial({{16}});
  auto *from = (cufftComplex*)trial.input->data, *to = (cufftComplex*)trial.to();
  const cufftHandle gone = plan_of(16), empty = new_handle(), plan = plan_of(16);
  size_t bytes;
  OK(cufftDestroy(gone));
  for (cufftHandle bad : {gone, -1, 12345}) {
    REFUSED(cufftExecC2C(bad, from, to, CUFFT_FORWARD), CUFFT_INVALID_PLAN, "cufftExecC2C", "not a live");
    REFUSED(cufftSetStream(bad, 0), CUFFT_INVALID_PLAN, "not a live");
    REFUSED(cufftMakePlan1d(bad, 16, CUFFT_C2C, 1, &bytes), CUFFT_INVALID_PLAN, "not a live");
    if (bad == -1) OK(cufftDestroy(bad));
    else REFUSED(cufftDestroy(bad), CUFFT_INVALID_PLAN, "not a live");
  }
  REFUSED(cufftExecC2C(empty, from, to, CUFFT_FORWARD), CUFFT_INVALID_PLAN, "no plan yet");
  REFUSED(cufftMakePlan1d(plan, 32, CUFFT_C2C, 1, &bytes), CUFFT_INVALID_PLAN, "already");
  REFUSED(cufftXtSetWorkAreaPolicy(empty, CUFFT_WORKAREA_MINIMAL, &bytes), CUFFT_INVALID_PLAN, "no plan yet");
  OK(cufftSetWorkArea(empty, to));
  REFUSED(cufftExecC2C(plan, from, to, 0), CUFFT_INVALID_VALUE, "direction");
  CHECK(trial.output->read() == trial.output_before);
  // The plan decides the types, and not the function's name.
  OK(cufftExecR2C(plan, (float*)from, to));
  trial.check();
}

TEST(bad_pointers) {
  const Trial trial({{16}});
  auto *from = (cufftComplex*)trial.input->data, *to = (cufftComplex*)trial.to();
  const cufftHandle plan = plan_of(16);
  REFUSED(cufftCreate(nullptr), CUFFT_INVALID_VALUE, "null");
  REFUSED(cufftGetSize(plan, nullptr), CUFFT_INVALID_VALUE, "null");
  REFUSED(cufftExecC2C(plan, (cufftComplex*)&from->y, to, CUFFT_FORWARD), CUFFT_INVALID_VALUE, "aligned");
  ONLY_ON_ANYWARP("NVIDIA's kernels would fault") {
    cufftComplex on_host[16];
    size_t bytes;
    REFUSED(cufftExecC2C(plan, nullptr, to, CUFFT_FORWARD), CUFFT_INVALID_VALUE, "idata is null");
    REFUSED(cufftExecC2C(plan, from, nullptr, CUFFT_FORWARD), CUFFT_INVALID_VALUE, "odata is null");
    REFUSED(cufftExecC2C(plan, on_host, to, CUFFT_FORWARD), CUFFT_INVALID_VALUE, "idata", "not in any allocation");
    REFUSED(cufftExecC2C(plan, from, to + 10, CUFFT_FORWARD), CUFFT_INVALID_VALUE, "odata", "past the end");
    REFUSED(cufftMakePlanMany(new_handle(), 1, nullptr, nullptr, 1, 0, nullptr, 1, 0, CUFFT_C2C, 1, &bytes), CUFFT_INVALID_VALUE, "n is null");
    const cufftHandle with_area = new_handle();
    OK(cufftMakePlan2d(with_area, 2, 4, CUFFT_C2R, &bytes));
    OK(cufftSetWorkArea(with_area, on_host));
    REFUSED(cufftExecC2R(with_area, from, (float*)to), CUFFT_INVALID_VALUE, "work area");
    const cudaStream_t stream = new_stream();
    OK(cufftSetStream(plan, stream));
    OK(cudaStreamDestroy(stream));
    REFUSED(cufftExecC2C(plan, from, to, CUFFT_FORWARD), CUFFT_EXEC_FAILED, "stream");
  }
  CHECK(trial.output->read() == trial.output_before);
  CHECK(trial.input->read() == trial.before);
}

TEST(a_plan_ends_with_its_context) {
  check::only_on_anywarp("NVIDIA's library uses what was freed");
  cufftHandle plan;
  OK(cufftPlan2d(&plan, 8, 8, CUFFT_C2R));
  OK(cudaDeviceReset());
  // One of these may be where the plan's work area was.
  const Trial trial({{8, 8}, TO_REAL});
  REFUSED(cufftXtExec(plan, trial.input->data, trial.to(), CUFFT_INVERSE), CUFFT_EXEC_FAILED, "reset");
  OK(cufftDestroy(plan));
  CHECK(trial.input->read() == trial.before);
  CHECK(trial.output->read() == trial.output_before);
}

TEST(plans_give_their_memory_back) {
  check::only_on_the_cpu("only its memory can be limited");
  check::limit_memory();
  cufftHandle plan;
  for (int round = 0; round < 40; round++) {
    OK(cufftPlan2d(&plan, 8192, 8192, CUFFT_C2R));
    OK(cufftDestroy(plan));
  }
  REFUSED(cufftPlan2d(&plan, 65536, 65536, CUFFT_C2R), CUFFT_ALLOC_FAILED, "cufftPlan2d");
}

TEST(callbacks_and_several_gpus_are_refused_by_name) {
  check::only_on_anywarp("NVIDIA's library has them");
  void* callback = nullptr;
  int gpus[] = {0, 1};
  REFUSED(cufftXtSetCallback(plan_of(16), &callback, CUFFT_CB_LD_COMPLEX, nullptr), CUFFT_NOT_SUPPORTED, "callbacks");
  REFUSED(cufftXtSetJITCallback(new_handle(), "load", "", 1, CUFFT_CB_LD_COMPLEX, nullptr), CUFFT_NOT_SUPPORTED, "callbacks");
  REFUSED(cufftXtSetGPUs(new_handle(), 2, gpus), CUFFT_NOT_SUPPORTED, "several GPUs");
}

TEST(properties_and_policies_are_kept) {
  const cufftHandle plan = new_handle();
  const cufftProperty PATIENT = NVFFT_PLAN_PROPERTY_INT64_PATIENT_JIT;
  long long value = -1;
  size_t bytes;
  OK(cufftSetPlanPropertyInt64(plan, PATIENT, 1));
  OK(cufftGetPlanPropertyInt64(plan, PATIENT, &value));
  EQUAL(value, 1);
  OK(cufftResetPlanProperty(plan, PATIENT));
  OK(cufftGetPlanPropertyInt64(plan, PATIENT, &value));
  EQUAL(value, 0);
  REFUSED(cufftSetPlanPropertyInt64(plan, cufftProperty(99), 1), CUFFT_INVALID_VALUE, "99");
  OK(cufftXtSetWorkAreaPolicy(plan_of(16), CUFFT_WORKAREA_MINIMAL, &bytes));
}
