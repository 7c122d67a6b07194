// The errors of the device runtime, and each thread's last one.
#pragma once

#include "device.h"

#define API extern "C" __attribute__((device))

// The names after `cudaError`, with cudart's numbers and descriptions.
#define ERRORS(X)                                                                            \
  X(InvalidValue, 1, "invalid argument")                                                     \
  X(MemoryAllocation, 2, "out of memory")                                                    \
  X(InvalidConfiguration, 9, "invalid configuration argument")                               \
  X(InvalidPitchValue, 12, "invalid pitch argument")                                         \
  X(InvalidMemcpyDirection, 21, "invalid copy direction for memcpy")                         \
  X(LaunchPendingCountExceeded, 69,                                                          \
    "launch failed because launch would exceed cudaLimitDevRuntimePendingLaunchCount")       \
  X(InvalidDeviceFunction, 98, "invalid device function")                                    \
  X(InvalidDevice, 101, "invalid device ordinal")                                            \
  X(UnsupportedLimit, 215, "limit is not supported on this architecture")                    \
  X(InvalidResourceHandle, 400, "invalid resource handle")                                   \
  X(NotSupported, 801, "operation not supported")                                            \
  X(Unknown, 999, "unknown error")

#define ENUMERATOR(name, number, description) name = number,
enum class Error : u32 { Success, ERRORS(ENUMERATOR) };

// In the order of the host's lines for them.
enum class Cause : u32 {
  Function,
  Unreadable,
  Shape,
  Shared,
  Parameters,
  Pending,
  Full,
  Stream,
  Event,
  Flags,
  Unordered,
  Direction,
  Pitch,
  Address,
  Device,
  Limit,
  Argument,
  GraphStream,
  Graph,
  Relaunch,
};

DEVICE Error error_of(Cause cause) {
  switch (cause) {
    case Cause::Function: return Error::InvalidDeviceFunction;
    case Cause::Unreadable: return Error::NotSupported;
    case Cause::Shape: return Error::InvalidConfiguration;
    case Cause::Pending: return Error::LaunchPendingCountExceeded;
    case Cause::Full: return Error::MemoryAllocation;
    case Cause::Stream:
    case Cause::Event: return Error::InvalidResourceHandle;
    case Cause::Direction: return Error::InvalidMemcpyDirection;
    case Cause::Pitch: return Error::InvalidPitchValue;
    case Cause::Device: return Error::InvalidDevice;
    case Cause::Limit: return Error::UnsupportedLimit;
    default: return Error::InvalidValue;
  }
}

// Sets the thread's last error, and gives the one before. PTX has no variable that lasts as long as
// a thread, so translate/augment/src/children/last_error.rs supplies the body.
API __attribute__((weak, noinline)) Error __anywarp_swap_last_error(Error) { __builtin_trap(); }

DEVICE Error fail(Error error) { return __anywarp_swap_last_error(error), error; }

API Error __cudaCDP2GetLastError() { return __anywarp_swap_last_error(Error::Success); }

DEVICE Error last_error() { return fail(__anywarp_swap_last_error(Error::Success)); }

API Error __cudaCDP2PeekAtLastError() { return last_error(); }

#define NAME(name, number, description) \
  if (error == Error::name) return "cudaError" #name;
API const char* __cudaCDP2GetErrorName(Error error) {
  ERRORS(NAME)
  return error == Error::Success ? "cudaSuccess" : "unrecognized error code";
}

#define DESCRIPTION(name, number, description) \
  if (error == Error::name) return description;
API const char* __cudaCDP2GetErrorString(Error error) {
  ERRORS(DESCRIPTION)
  return error == Error::Success ? "no error" : "unrecognized error code";
}
