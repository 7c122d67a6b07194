// What translate/augment adds to a kernel for its clusters: barriers in memory, and the slots in
// which clusters keep them and their shared memory if their blocks run apart.
//
// A barrier is a word. From the lowest bit up it counts the threads that have arrived, those that
// have exited, and the phase. The thread that makes the first two add up to all starts the next
// phase. Nobody else can change the word meanwhile, as every thread that is left must wait before
// it goes on.
#include "routine.h"

constexpr u32 EXITED = 1 << 15, PHASE = 1 << 30, COUNT = EXITED - 1;

// A token is 0, or this bit and the phase in which the thread has arrived.
constexpr u32 PENDING = 1;

struct InShared {
  u32 address;

  DEVICE u32 add(u32 value) const {
    asm volatile("atom.acq_rel.cta.shared.add.u32 %0, [%1], %0;"
                 : "+r"(value)
                 : "r"(address)
                 : "memory");
    return value;
  }

  DEVICE u32 load() const {
    u32 value;
    asm volatile("ld.acquire.cta.shared.u32 %0, [%1];" : "=r"(value) : "r"(address) : "memory");
    return value;
  }
};

struct InGlobal {
  u64 address;

  DEVICE u32 add(u32 value) const {
    asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], %0;"
                 : "+r"(value)
                 : "l"(address)
                 : "memory");
    return value;
  }

  DEVICE u32 load() const {
    u32 value;
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
    return value;
  }

  DEVICE void store(u32 value) const {
    asm volatile("st.release.gpu.global.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
  }
};

// Gives the word as the change left it.
template <class Word>
DEVICE u32 count(Word word, u32 threads, u32 change) {
  u32 now = word.add(change) + change, arrived = now & COUNT;
  if (arrived != 0 && arrived + (now / EXITED & COUNT) == threads) word.add(PHASE - arrived);
  return now;
}

template <class Word>
DEVICE u32 arrive(Word word, u32 threads) {
  return (count(word, threads, 1) & PHASE) | PENDING;
}

template <class Word>
DEVICE void wait(Word word, u32 token) {
  if (token != 0)
    while (((word.load() ^ token) & PHASE) == 0) {
    }
}

// Gives whether the thread is the last.
template <class Word>
DEVICE bool leave(Word word, u32 threads, u32 token) {
  wait(word, token);
  return (count(word, threads, EXITED) / EXITED & COUNT) == threads;
}

// The workspace starts with a line for the count of tickets, and then has one for each slot.
constexpr u64 LINE_BYTES = 64;

struct Slot {
  u64 workspace;
  u32 index;

  DEVICE InGlobal barrier() const { return {workspace + LINE_BYTES * (index + 1)}; }
  // How many clusters have had the slot.
  DEVICE InGlobal turn() const { return {barrier().address + 4}; }
};

DEVICE bool is_first_thread() {
  return (thread_x() | thread_y() | __nvvm_read_ptx_sreg_tid_z()) == 0;
}

DEVICE void store_shared(u32 address, u32 value) {
  asm volatile("st.shared.u32 [%0], %1;" ::"r"(address), "r"(value) : "memory");
}

ROUTINE void fused_start(u32 words, u32 count) {
  if (is_first_thread())
    for (u32 index = 0; index < count; index++) store_shared(words + 4 * index, 0);
  barrier();
}

ROUTINE u32 fused_arrive(u32 word, u32 threads) { return arrive(InShared{word}, threads); }
ROUTINE void fused_wait(u32 word, u32 token) { wait(InShared{word}, token); }
ROUTINE void fused_leave(u32 word, u32 threads, u32 token) {
  leave(InShared{word}, threads, token);
}

// The cluster's barrier, where those of its blocks are the device's too, and vote against.
ROUTINE void fused_meet() {
  for (u32 all = 0; !all;)
    asm volatile("{ .reg .pred p; bar.red.and.pred p, 0, 1; selp.u32 %0, 1, 0, p; }"
                 : "=r"(all)::"memory");
}

// Gives the block its ticket, once its cluster's slot is free. The shared word at `cell` is not in
// use yet.
ROUTINE u32 spread_start(u64 workspace, u32 slots, u32 size, u32 clusters, u32 cell) {
  if (is_first_thread()) {
    InGlobal tickets{workspace};
    u32 ticket = tickets.add(1), cluster = ticket / size;
    if (ticket == size * clusters - 1) tickets.store(0);
    while (Slot{workspace, cluster % slots}.turn().load() != cluster / slots) {
    }
    store_shared(cell, ticket);
  }
  barrier();
  u32 ticket;
  asm volatile("ld.shared.u32 %0, [%1];" : "=r"(ticket) : "r"(cell) : "memory");
  barrier();
  return ticket;
}

ROUTINE u32 spread_arrive(u64 workspace, u32 slot, u32 threads) {
  return arrive(Slot{workspace, slot}.barrier(), threads);
}

ROUTINE void spread_wait(u64 workspace, u32 slot, u32 token) {
  wait(Slot{workspace, slot}.barrier(), token);
}

// The last cluster in a slot leaves it zero, for the next launch.
ROUTINE void spread_leave(u64 workspace, u32 slots, u32 cluster, u32 clusters, u32 threads,
                          u32 token) {
  Slot slot{workspace, cluster % slots};
  if (leave(slot.barrier(), threads, token)) {
    slot.barrier().store(0);
    slot.turn().store(clusters - cluster > slots ? cluster / slots + 1 : 0);
  }
}

// An atomic sum that keeps subnormals, as one in shared memory does and one in global memory does
// not.
ROUTINE float spread_sum(u64 address, float addend, u32 is_shared) {
  if (!is_shared) {
    asm volatile("atom.sys.add.f32 %0, [%1], %0;" : "+f"(addend) : "l"(address) : "memory");
    return addend;
  }
  for (u32 found = InGlobal{address}.load();;) {
    float old = __builtin_bit_cast(float, found);
    u32 expected = found, sum = __builtin_bit_cast(u32, old + addend);
    asm volatile("atom.global.cas.b32 %0, [%1], %2, %3;"
                 : "=r"(found)
                 : "l"(address), "r"(expected), "r"(sum)
                 : "memory");
    if (found == expected) return old;
  }
}
