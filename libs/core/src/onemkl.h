// What every bridge to oneMKL exports. A bridge is a library of its own, so that nothing else
// depends on oneMKL. `onemkl.rs` declares these functions.
#pragma once

#include <cstdint>
#include <cstdio>
#include <sycl/sycl.hpp>

// It needs the one above.
#include <sycl/backend/opencl.hpp>

namespace {

using Message = char[512];

// The default handler would end the process.
void rethrow(const sycl::exception_list& errors) {
  for (const auto& error : errors) std::rethrow_exception(error);
}

// No exception may reach the caller, which is Rust.
template <class Action>
bool attempt(Message& why, Action action) noexcept {
  try {
    action();
    return true;
  } catch (const std::exception& error) {
    std::snprintf(why, sizeof why, "%s", error.what());
  } catch (...) {
    std::snprintf(why, sizeof why, "an unknown exception");
  }
  return false;
}

}  // namespace

// Each function that can fail returns whether it worked, and if not says why. No queue is ever freed.
#define EXPORT extern "C" __attribute__((visibility("default")))

EXPORT const uint32_t anywarp_onemkl_version = 1;

EXPORT bool anywarp_onemkl_open(cl_context native_context, cl_device_id native_device, void** queue,
                                Message& why) {
  return attempt(why, [&] {
    constexpr auto OPENCL = sycl::backend::opencl;
    *queue = new sycl::queue(sycl::make_context<OPENCL>(native_context),
                             sycl::make_device<OPENCL>(native_device), rethrow,
                             sycl::property::queue::in_order());
  });
}

// Another queue in the same SYCL context, for which oneMKL keeps its compiled kernels.
EXPORT bool anywarp_onemkl_sibling(const void* model, void** queue, Message& why) {
  return attempt(why, [&] {
    const auto& first = *static_cast<const sycl::queue*>(model);
    *queue = new sycl::queue(first.get_context(), first.get_device(), rethrow,
                             sycl::property::queue::in_order());
  });
}
