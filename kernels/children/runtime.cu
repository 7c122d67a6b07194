// CUDA's device runtime, as cuda_device_runtime_api.h declares it. This file has launches, streams
// and events.

#include "copies.h"
#include "graphs.h"
#include "queries.h"

constexpr u64 MAX_PARAM_BYTES = 32764;

DEVICE bool is_within(u32 size, u32 most) { return size - 1 < most; }

// The kernel, if it can be launched so. Otherwise null, with the thread's last error set.
DEVICE const GLOBAL Kernel* check_launch(u64 function, Dim3 grid, Dim3 block, u32 shared_bytes) {
  const auto kernel = find_kernel(function);
  if (!kernel) return nullptr;
  const GLOBAL Dim3& required = kernel->required_block;
  const bool is_shaped = is_within(grid.x, 0x7fffffff) & is_within(grid.y, 65535) & is_within(grid.z, 65535) &
                         is_within(block.x, 1024) & is_within(block.y, 1024) & is_within(block.z, 64) &
                         (block.x * block.y * block.z <= kernel->max_threads) &
                         (!required.x | ((block.x == required.x) & (block.y == required.y) & (block.z == required.z)));
  if (!is_shaped) return refuse(Cause::Shape), nullptr;
  if (shared_bytes > kernel->dynamic_shared_limit) return refuse(Cause::Shared), nullptr;
  return kernel;
}

DEVICE void describe(GLOBAL Record* record, u64 function, Dim3 grid, Dim3 block, u32 shared_bytes) {
  record->kernel = function;
  record->shared_bytes = shared_bytes;
  record->grid.x = grid.x, record->grid.y = grid.y, record->grid.z = grid.z;
  record->block.x = block.x, record->block.y = block.y, record->block.z = block.z;
}

// The record of a parameter buffer that has not been launched yet, or null.
DEVICE GLOBAL Record* record_of(u64 buffer) {
  const u64 offset = buffer - sizeof(Record) - first_record();
  const auto record = (GLOBAL Record*)(first_record() + offset);
  return offset < mailbox()->capacity && offset % sizeof(Record) == 0 && record->kind == Kind::Open ? record : nullptr;
}

API u64 __cudaCDP2GetParameterBufferV2(u64 function, Dim3 grid, Dim3 block, u32 shared_bytes) {
  const auto kernel = check_launch(function, grid, block, shared_bytes);
  const auto record = kernel ? open_record(kernel->param_bytes) : nullptr;
  if (!record) return 0;
  describe(record, function, grid, block, shared_bytes);
  return u64(record + 1);
}

API Error __cudaCDP2LaunchDeviceV2(u64 buffer, u64 stream) {
  const auto record = record_of(buffer);
  return record && record->kernel ? commit(record, Kind::Launch, stream) : refuse(Cause::Parameters);
}

// CUDA ignores the alignment too, and always gives 64 bytes.
API u64 __cudaCDP2GetParameterBuffer(u64, u64 bytes) {
  if (bytes > MAX_PARAM_BYTES) return refuse(Cause::Parameters), 0;
  const auto record = open_record(bytes);
  if (!record) return 0;
  record->kernel = 0;
  return u64(record + 1);
}

API Error __cudaCDP2LaunchDevice(u64 function, u64 buffer, Dim3 grid, Dim3 block, u32 shared_bytes, u64 stream) {
  const auto kernel = check_launch(function, grid, block, shared_bytes);
  if (!kernel) return last_error();
  const u32 needed = kernel->target ? kernel->param_bytes : 0;
  if (!buffer && !needed && !(buffer = __cudaCDP2GetParameterBuffer(0, 0))) return last_error();
  const auto record = record_of(buffer);
  if (!record || record->bytes < sizeof(Record) + needed) return refuse(Cause::Parameters);
  describe(record, function, grid, block, shared_bytes);
  return commit(record, Kind::Launch, stream);
}

DEVICE Error create(u64* handle, u64 tag, bool has_valid_flags) {
  if (!handle) return refuse(Cause::Argument);
  if (!has_valid_flags) return refuse(Cause::Flags);
  *handle = tag << 32 | count(&mailbox()->handles);
  return Error::Success;
}

API Error __cudaCDP2StreamCreateWithFlags(u64* stream, u32 flags) {
  constexpr u32 NON_BLOCKING = 1;
  return create(stream, STREAM_TAG, flags == NON_BLOCKING);
}

API Error __cudaCDP2EventCreateWithFlags(u64* event, u32 flags) {
  constexpr u32 BLOCKING_SYNC = 1, DISABLE_TIMING = 2;
  return create(event, EVENT_TAG, (flags & ~BLOCKING_SYNC) == DISABLE_TIMING);
}

API Error __cudaCDP2StreamDestroy(u64 stream) { return stream >> 32 == STREAM_TAG ? Error::Success : refuse(Cause::Stream); }

API Error __cudaCDP2EventDestroy(u64 event) { return event >> 32 == EVENT_TAG ? Error::Success : refuse(Cause::Event); }

// A wait follows only what was committed before it, and so has run by then. Only checks are left.
API Error __cudaCDP2StreamWaitEvent(u64 stream, u64 event, u32 flags) {
  if (!is_stream(stream)) return refuse(Cause::Stream);
  if (stream == TAIL_STREAM || stream == FIRE_AND_FORGET_STREAM) return refuse(Cause::Unordered);
  if (event >> 32 != EVENT_TAG) return refuse(Cause::Event);
  return flags ? refuse(Cause::Flags) : Error::Success;
}

API Error __cudaCDP2EventRecordWithFlags(u64 event, u64 stream, u32 flags) {
  return __cudaCDP2StreamWaitEvent(stream, event, flags);
}

API Error __cudaCDP2EventRecord(u64 event, u64 stream) { return __cudaCDP2StreamWaitEvent(stream, event, 0); }
