// The device runtime's memory: allocations, copies and sets.
#pragma once

#include "mailbox.h"

API void* malloc(u64);
API void free(void*);

API Error __cudaCDP2Malloc(void** pointer, u64 bytes) {
  if (!pointer) return fail(Error::InvalidValue);
  *pointer = bytes ? malloc(bytes) : nullptr;
  return bytes && !*pointer ? fail(Error::MemoryAllocation) : Error::Success;
}

API Error __cudaCDP2Free(void* pointer) { return free(pointer), Error::Success; }

// cudaPitchedPtr, cudaExtent, cudaPos and cudaMemcpy3DParms.
struct Pitched {
  u64 address, pitch, width, height;
};
struct Extent {
  u64 width, height, depth;
};
struct Position {
  u64 x, y, z;
};
struct Copy3D {
  struct Side {
    u64 array;
    Position at;
    Pitched memory;
  } from, to;
  Extent extent;
  u32 direction;
};

struct Place {
  u64 address, row_pitch, slice_pitch;
};

// What follows the record of a copy or a set. A set has its byte in the place of the source's address.
struct Boxes {
  Place to, from;
  Extent extent;
};

DEVICE bool is_reachable(u64 address) {
  return address && !__nvvm_isspacep_local((void*)address) && !__nvvm_isspacep_shared((void*)address);
}

DEVICE bool holds_rows(Place place, Extent extent) {
  return (extent.height == 1 && extent.depth == 1) ||
         (place.row_pitch >= extent.width && (extent.depth == 1 || place.slice_pitch >= place.row_pitch * extent.height));
}

DEVICE Error enqueue(Kind kind, Place to, Place from, Extent extent, u64 stream) {
  if (!extent.width || !extent.height || !extent.depth) return Error::Success;
  const bool has_source = kind == Kind::Copy;
  if (!is_reachable(to.address) || (has_source && !is_reachable(from.address))) return refuse(Cause::Address);
  if (!holds_rows(to, extent) || (has_source && !holds_rows(from, extent))) return refuse(Cause::Pitch);
  const auto record = open_record(sizeof(Boxes));
  if (!record) return last_error();
  *(Boxes*)u64(record + 1) = {to, from, extent};
  return commit(record, kind, stream);
}

DEVICE Error copy(Place to, Place from, Extent extent, u32 direction, u64 stream) {
  constexpr u32 DEVICE_TO_DEVICE = 3, DEFAULT = 4;
  if (direction != DEVICE_TO_DEVICE && direction != DEFAULT) return refuse(Cause::Direction);
  return enqueue(Kind::Copy, to, from, extent, stream);
}

DEVICE Error set(Place to, u32 value, Extent extent, u64 stream) {
  return enqueue(Kind::Set, to, {u8(value), 0, 0}, extent, stream);
}

DEVICE Place place_of(Pitched memory, Position at = {}) {
  const u64 slice_pitch = memory.pitch * memory.height;
  return {memory.address + at.x + at.y * memory.pitch + at.z * slice_pitch, memory.pitch, slice_pitch};
}

API Error __cudaCDP2MemcpyAsync(u64 to, u64 from, u64 bytes, u32 direction, u64 stream) {
  return copy({to, 0, 0}, {from, 0, 0}, {bytes, 1, 1}, direction, stream);
}

API Error __cudaCDP2Memcpy2DAsync(u64 to, u64 to_pitch, u64 from, u64 from_pitch, u64 width, u64 height, u32 direction,
                                  u64 stream) {
  return copy({to, to_pitch, 0}, {from, from_pitch, 0}, {width, height, 1}, direction, stream);
}

API Error __cudaCDP2Memcpy3DAsync(const Copy3D* it, u64 stream) {
  if (!it || it->to.array || it->from.array) return refuse(Cause::Address);
  return copy(place_of(it->to.memory, it->to.at), place_of(it->from.memory, it->from.at), it->extent, it->direction, stream);
}

API Error __cudaCDP2MemsetAsync(u64 to, u32 value, u64 bytes, u64 stream) { return set({to, 0, 0}, value, {bytes, 1, 1}, stream); }

API Error __cudaCDP2Memset2DAsync(u64 to, u64 pitch, u32 value, u64 width, u64 height, u64 stream) {
  return set({to, pitch, 0}, value, {width, height, 1}, stream);
}

API Error __cudaCDP2Memset3DAsync(Pitched to, u32 value, Extent extent, u64 stream) {
  return set(place_of(to), value, extent, stream);
}
