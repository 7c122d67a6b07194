#pragma once
#include "device.h"

// A function that the compiler has a program call.
#define ROUTINE extern "C" __attribute__((device, used))
