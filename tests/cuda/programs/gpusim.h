// What the mock of AMD's kernel driver tells a test. See `tests/gpusim/kfd/src/visits.rs`.
#pragma once

#include <dlfcn.h>

#include "check.h"

namespace gpusim {

constexpr int HOST = -1;

// The latest kernel that used some memory, and whose memory that was then.
struct Visit {
  uint64_t dispatch;
  int gpu, owner;
  bool is_coherent;
};

template <class Function>
Function* find(const char* name) {
  void* function = dlsym(RTLD_DEFAULT, name);
  if (!function) check::skip("only a simulated GPU tells where memory lies");
  return (Function*)function;
}

inline void watch() { find<void()>("gpusim_watch")(); }
inline uint64_t prefetches() { return find<uint64_t()>("gpusim_prefetches")(); }

inline Visit visit(const void* address) {
  Visit found = find<Visit(const void*)>("gpusim_visit")(address);
  CHECK(found.dispatch != 0);
  return found;
}

}  // namespace gpusim
