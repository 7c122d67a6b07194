// Bulk copies that use a tensor map, and those that reduce.
//
// A box is a stack of rows, each made of pieces of 16 bytes. In shared memory the rows follow each
// other, and a swizzle moves each piece within its row: with a span of 128 bytes, piece 2 of row 5
// lies at 2 ^ 5. One thread asks for a copy, and all the lanes that came with it share the pieces.
#include "reduce.h"

constexpr u32 AXES = 5, PIECE = 16, LONGEST_BOX = 256;

// As in ptx/src/tensor_map.rs.
struct TensorMap {
  u64 address, unused, strides[AXES - 1];
  u32 sizes[AXES], box[AXES], steps[AXES], last_axis, element, swizzle, fill, spare;
};

using Piece = u32 __attribute__((ext_vector_type(4)));

// A NaN in each type that has one.
constexpr u32 NAN_FILL = 0x7ff77ff7;

// The operands of one instruction. `room` is the shared memory that is left at `shared`.
struct Request {
  u64 map;
  u32 shared, room, first_row;
  i32 corner[AXES];
};

struct Row {
  // Of the box's first column, wherever that lies.
  u64 global;
  u32 shared;
  // The bytes that lie in the tensor.
  u32 begin, end;
};

struct Box {
  u32 rank, element, fill, swizzle_mask, row_bytes, pitch, rows, shared, begin, end;
  u64 origin, strides[AXES];
  u32 counts[AXES], sizes[AXES], steps[AXES];
  i32 corner[AXES];

  // Traps unless the map is valid, suits the instruction, and its box fits shared memory.
  DEVICE Box(u32 rank, const Request& request) : rank(rank), rows(1) {
    const TensorMap& map = *(const TensorMap*)request.map;
    element = map.element, fill = map.fill ? NAN_FILL : 0;
    u32 bytes = bytes_of(element % 16), swizzle = map.swizzle, width = map.box[0];
    row_bytes = width * bytes;
    pitch = swizzle ? PIECE << swizzle % 4 : row_bytes;
    swizzle_mask = swizzle ? pitch - PIECE : 0;
    bool is_bad = (map.last_axis != rank - 1) | (element >= ELEMENTS) | (swizzle > 3) |
                  (width - 1 >= LONGEST_BOX) | (row_bytes % PIECE != 0) | (row_bytes > pitch) |
                  (request.shared % 128 != 0) | (map.address % PIECE != 0);
    u64 needed = pitch;
#pragma unroll
    for (u32 axis = 1; axis < AXES; axis++) {
      if (axis >= rank) continue;
      corner[axis] = request.corner[axis], sizes[axis] = map.sizes[axis];
      steps[axis] = map.steps[axis], strides[axis] = map.strides[axis - 1];
      is_bad |= (map.box[axis] - 1 >= LONGEST_BOX) | (steps[axis] - 1 >= 8) |
                (strides[axis] % PIECE != 0);
      counts[axis] = (map.box[axis] - 1) / max(steps[axis], 1u) + 1;
      rows *= counts[axis], needed *= counts[axis];
    }
    if (is_bad | (needed + request.first_row * pitch > request.room)) __builtin_trap();
    shared = request.shared + request.first_row * pitch;
    i64 column = request.corner[0];
    auto clamped = [&](i64 elements) { return u32(min(max(elements, 0l), i64(width))) * bytes; };
    begin = clamped(-column), end = clamped(map.sizes[0] - column);
    origin = map.address + column * bytes;
  }

  DEVICE Row row(u32 index) const {
    Row row{origin, shared + index * pitch, begin, end};
#pragma unroll
    for (u32 axis = 1; axis < AXES; axis++) {
      if (axis >= rank) continue;
      u32 within = axis == rank - 1 ? index : index % counts[axis];
      index /= counts[axis];
      i64 coordinate = i64(corner[axis]) + within * steps[axis];
      if (u64(coordinate) >= sizes[axis]) row.end = 0;
      row.global += coordinate * strides[axis];
    }
    return row;
  }

  DEVICE u32 place(const Row& row, u32 x) const {
    u32 address = row.shared + x;
    return address ^ (address >> 3 & swizzle_mask);
  }

  DEVICE bool is_whole(const Row& row, u32 x) const {
    return (x >= row.begin) & (x + PIECE <= row.end) & (origin % PIECE == 0);
  }
};

// Has each lane that `wants` a copy served in turn, and gives it the bytes of its box.
template <class Move>
DEVICE u32 serve(u32 wants, u32 rank, const Request& own, Move move) {
  u32 lanes, lane = __nvvm_read_ptx_sreg_laneid(), bytes = 0;
  asm volatile("activemask.b32 %0;" : "=r"(lanes));
  u32 count = __builtin_popcount(lanes), index = __builtin_popcount(lanes & ((1u << lane) - 1));
  for (u32 waiting = __nvvm_vote_ballot_sync(lanes, wants != 0); waiting != 0;
       waiting &= waiting - 1) {
    u32 asker = __builtin_ctz(waiting);
    auto theirs = [=](i32 word) { return __nvvm_shfl_sync_idx_i32(lanes, word, asker, 31); };
    Request request{shuffle_words(own.map, theirs),
                    u32(theirs(own.shared)),
                    u32(theirs(own.room)),
                    own.first_row,
                    {}};
#pragma unroll
    for (u32 axis = 0; axis < AXES; axis++)
      if (axis < rank) request.corner[axis] = theirs(own.corner[axis]);
    __nvvm_bar_warp_sync(lanes);
    Box box(rank, request);
    if (count == 1) {
      // Nothing here differs from lane to lane, so the CPU runs it as scalar code.
      for (u32 y = 0; y < box.rows; y++) {
        Row row = box.row(y);
        for (u32 x = 0; x < box.row_bytes; x += PIECE) move(box, row, x);
      }
    } else {
      u32 pieces = box.row_bytes / PIECE, down = count / pieces, across = count % pieces;
      for (u32 y = index / pieces, x = index % pieces; y < box.rows;) {
        move(box, box.row(y), x * PIECE);
        x += across, y += down;
        if (x >= pieces) x -= pieces, y++;
      }
    }
    __nvvm_bar_warp_sync(lanes);
    if (lane == asker) bytes = box.rows * box.row_bytes;
  }
  return bytes;
}

// To nearest, and to even from a tie.
DEVICE u32 to_tf32(u32 bits, bool flushes) {
  u32 exponent = bits & 0x7f800000;
  if (exponent == 0 && flushes) return bits & 0x80000000;
  return exponent == 0x7f800000 ? bits : (bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffu;
}

#define OPERANDS                                                                                 \
  u32 wants, u32 rank, u64 map, u32 shared, u32 room, u32 first_row, i32 x, i32 y, i32 z, i32 v, \
      i32 w
#define REQUEST                                     \
  wants, rank, Request {                            \
    map, shared, room, first_row, { x, y, z, v, w } \
  }

ROUTINE u32 __anywarp_tensor_load(OPERANDS) {
  return serve(REQUEST, [](const Box& box, const Row& row, u32 x) INLINE {
    u32 to = box.place(row, x);
    if (box.is_whole(row, x)) {
      in_shared<Piece>(to) = load_global<Piece>(row.global + x);
    } else {
      in_shared<Piece>(to) = box.fill;
      for (u32 at = max(x, row.begin); at < min(x + PIECE, row.end); at++)
        in_shared<u8>(to + at - x) = load_global<u8>(row.global + at);
    }
    if (box.element >= TF32)
      for (u32 at = to; at < to + PIECE; at += 4)
        in_shared<u32>(at) = to_tf32(in_shared<u32>(at), box.element == TF32_FTZ);
  });
}

ROUTINE u32 __anywarp_tensor_store(OPERANDS) {
  return serve(REQUEST, [](const Box& box, const Row& row, u32 x) INLINE {
    u32 from = box.place(row, x);
    if (box.is_whole(row, x)) return store_global<Piece>(row.global + x, in_shared<Piece>(from));
    for (u32 at = max(x, row.begin); at < min(x + PIECE, row.end); at++)
      store_global<u8>(row.global + at, in_shared<u8>(from + at - x));
  });
}

ROUTINE u32 __anywarp_tensor_reduce(OPERANDS, u32 operation) {
  return serve(REQUEST, [=](const Box& box, const Row& row, u32 x) INLINE {
    for (u32 at = max(x, row.begin); at < min(x + PIECE, row.end); at += bytes_of(box.element))
      reduce(operation, box.element, row.global + at, box.place(row, x) + at - x);
  });
}

ROUTINE void __anywarp_bulk_reduce(u64 to, u32 from, u32 bytes, u32 element, u32 operation) {
  for (u32 at = 0; at < bytes; at += bytes_of(element))
    reduce(operation, element, to + at, from + at);
}
