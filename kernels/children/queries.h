// What a kernel can ask the device runtime about devices, limits and kernels.
#pragma once

#include "mailbox.h"

template <class T>
DEVICE Error answer(T* to, T value) {
  if (!to) return refuse(Cause::Argument);
  return *to = value, Error::Success;
}

API Error __cudaCDP2GetDevice(u32* to) { return answer(to, facts()->device); }
API Error __cudaCDP2GetDeviceCount(u32* to) { return answer(to, facts()->device_count); }
API Error __cudaCDP2RuntimeGetVersion(u32* to) { return answer(to, facts()->version); }
API Error __cudaCDP2DeviceGetCacheConfig(u32* to) { return answer(to, facts()->cache_config); }
API Error __cudaCDP2DeviceGetSharedMemConfig(u32* to) { return answer(to, facts()->bank_config); }

API Error __cudaCDP2DeviceGetLimit(u64* to, u32 limit) {
  constexpr u32 SYNC_DEPTH = 3;
  return limit < LIMITS && limit != SYNC_DEPTH ? answer(to, facts()->limits[limit]) : refuse(Cause::Limit);
}

API Error __cudaCDP2DeviceGetAttribute(u32* to, u32 attribute, u32 device) {
  if (device >= facts()->device_count) return refuse(Cause::Device);
  if (attribute == 0 || attribute >= ATTRIBUTES) return refuse(Cause::Argument);
  return answer(to, attributes()[device * ATTRIBUTES + attribute]);
}

// Null, with the thread's last error set, if nothing is known of the kernel.
DEVICE const GLOBAL Kernel* known_kernel(u64 function) {
  const auto kernel = find_kernel(function);
  return kernel && !kernel->target ? refuse(Cause::Unreadable), nullptr : kernel;
}

// cudaFuncAttributes. CUDA 11.8 added the fields for clusters.
struct Attributes {
  u64 shared_bytes, const_bytes, local_bytes;
  u32 max_threads, registers, ptx_version, binary_version, cache_mode, dynamic_shared_limit, carveout;
  u32 clusters[6];
};

API Error cudaFuncGetAttributes(Attributes* to, u64 function) {
  const auto kernel = known_kernel(function);
  if (!kernel) return last_error();
  if (!to) return refuse(Cause::Argument);
  to->shared_bytes = kernel->static_shared_bytes;
  to->const_bytes = kernel->const_bytes;
  to->local_bytes = kernel->local_bytes;
  to->max_threads = kernel->max_threads;
  to->registers = kernel->registers;
  to->ptx_version = kernel->target;
  to->binary_version = facts()->capability;
  to->cache_mode = 0;
  to->dynamic_shared_limit = kernel->dynamic_shared_limit;
  to->carveout = kernel->carveout;
  return Error::Success;
}

API Error __cudaCDP2FuncGetAttributes(Attributes* to, u64 function) {
  const Error error = cudaFuncGetAttributes(to, function);
  if (error != Error::Success) return error;
#pragma unroll
  for (u32& field : to->clusters) field = 0;
  return error;
}

// What holds whatever registers the kernel uses.
API Error __cudaCDP2OccupancyMaxActiveBlocksPerMultiprocessor(u32* to, u64 function, i32 threads, u64 dynamic_bytes) {
  const auto kernel = known_kernel(function);
  if (!kernel) return last_error();
  if (threads <= 0) return refuse(Cause::Argument);
  if (u32(threads) > kernel->max_threads || dynamic_bytes > kernel->dynamic_shared_limit) return answer(to, 0u);
  const u32 shared_bytes = kernel->static_shared_bytes + dynamic_bytes;
  u32 blocks = min(facts()->blocks_by_warps[(threads - 1) / WARP], MOST_RESIDENT);
  while (blocks > 1 && facts()->shared_bytes_by_blocks[blocks - 1] < shared_bytes) blocks--;
  return answer(to, blocks);
}

API Error __cudaCDP2OccupancyMaxActiveBlocksPerMultiprocessorWithFlags(u32* to, u64 function, i32 threads,
                                                                       u64 dynamic_bytes, u32 flags) {
  if (flags > 1) return refuse(Cause::Flags);
  return __cudaCDP2OccupancyMaxActiveBlocksPerMultiprocessor(to, function, threads, dynamic_bytes);
}
