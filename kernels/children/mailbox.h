// The memory through which a grid hands its launches, copies and sets to the host.
// runtime/src/module/children/layout.rs has the host's side.
#pragma once

#include "errors.h"

struct Dim3 {
  u32 x, y, z;
};

// A kernel whose address the module takes.
struct Kernel {
  u32 address, param_bytes, max_threads;
  Dim3 required_block;  // Zeros for any.
  u32 static_shared_bytes, dynamic_shared_limit, const_bytes, local_bytes, registers, carveout;
  u32 target;  // 0 if the host cannot read the kernel, which it reports at a launch.
};

constexpr u32 ATTRIBUTES = 256, LIMITS = 7, PENDING_LAUNCHES = 4, MOST_RESIDENT = 64;

// What stays the same for a launch from the host and all its descendants. The kernels follow, by
// rising address, then each device's attributes, and then the handles of the graphs that may be launched.
struct Facts {
  u64 limits[LIMITS];
  u32 device, device_count, capability, version, cache_config, bank_config;
  u32 blocks_by_warps[32];
  u32 shared_bytes_by_blocks[MOST_RESIDENT];
  u32 kernel_count, graph_count;
};

constexpr u64 TAIL_STREAM = 3, FIRE_AND_FORGET_STREAM = 4;

// The high half of a handle, which no address and no handle of the host's has.
constexpr u64 STREAM_TAG = 0xa5000001, EVENT_TAG = 0xa5000002;

DEVICE bool is_stream(u64 handle) { return handle <= FIRE_AND_FORGET_STREAM || handle >> 32 == STREAM_TAG; }

enum class Kind : u32 { Open, Launch, Copy, Set, Graph };

// A launch's parameters follow it, or the boxes of a copy or a set.
struct alignas(64) Record {
  u32 bytes;  // With what follows. 0 ends the list.
  Kind kind;
  u32 order, is_tail;
  u32 kernel, shared_bytes;
  Dim3 grid, block;
  u64 graph;
};

// The records follow it.
struct alignas(64) Mailbox {
  u64 asked, used_bytes, tails;
  u32 committed, handles, causes, relaunches;
  u32 room;
  u64 capacity;
};

#define GLOBAL __attribute__((address_space(1)))

DEVICE GLOBAL Mailbox* mailbox() {
  u64 address;
  asm("mov.u64 %0, %%anywarp_mailbox;" : "=l"(address));
  return (GLOBAL Mailbox*)address;
}

DEVICE u64 first_record() { return u64(mailbox() + 1); }

// Room for the record that ends the list comes between.
DEVICE const GLOBAL Facts* facts() {
  return (const GLOBAL Facts*)(first_record() + mailbox()->capacity + sizeof(Record));
}

DEVICE const GLOBAL Kernel* kernels() { return (const GLOBAL Kernel*)(facts() + 1); }

DEVICE const GLOBAL u32* attributes() { return (const GLOBAL u32*)(kernels() + facts()->kernel_count); }

template <class T>
DEVICE T count(GLOBAL T* counter, T step = 1) {
  return __scoped_atomic_fetch_add(counter, step, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}

// Also has the host write a line.
DEVICE Error refuse(Cause cause) {
  asm volatile("red.relaxed.gpu.global.or.b32 [%0], %1;" ::"l"(&mailbox()->causes), "r"(1u << u32(cause)));
  return fail(error_of(cause));
}

// Null, with the thread's last error set, if there is none.
DEVICE const GLOBAL Kernel* find_kernel(u64 address) {
  const u32 total = facts()->kernel_count;
  u32 low = 0;
  for (u32 high = total; low < high;) {
    const u32 middle = (low + high) / 2;
    if (kernels()[middle].address < address) low = middle + 1;
    else high = middle;
  }
  if (low < total && kernels()[low].address == address) return kernels() + low;
  refuse(Cause::Function);
  return nullptr;
}

// A record with so many bytes after it. Null, with the thread's last error set, if there is no room.
DEVICE GLOBAL Record* open_record(u64 payload) {
  if (count(&mailbox()->asked) >= mailbox()->room) return refuse(Cause::Pending), nullptr;
  const u64 capacity = mailbox()->capacity;
  const u64 bytes = (sizeof(Record) + payload + sizeof(Record) - 1) & -sizeof(Record);
  const u64 start = count(&mailbox()->used_bytes, bytes);
  auto record = (GLOBAL Record*)(first_record() + start);
  if (start + bytes > capacity) {
    if (start <= capacity) record->bytes = 0;
    return refuse(Cause::Full), nullptr;
  }
  record->bytes = bytes;
  record->kind = Kind::Open;
  return record;
}

// The host runs records in the order of their commits, which keeps that of every stream and event.
DEVICE Error commit(GLOBAL Record* record, Kind kind, u64 stream) {
  if (!is_stream(stream)) return refuse(Cause::Stream);
  const bool is_tail = stream == TAIL_STREAM;
  if (is_tail && count(&mailbox()->tails) >= facts()->limits[PENDING_LAUNCHES]) return refuse(Cause::Pending);
  record->is_tail = is_tail;
  record->order = count(&mailbox()->committed);
  record->kind = kind;
  return Error::Success;
}
