// anywarp's log at the level `info`, for cases that watch what it compiles.
#pragma once

#include <fcntl.h>

#include "processes.h"

// Made before the first call of CUDA. Standard error leads here from then on.
struct Log {
  int file = memfd_create("log", 0);

  Log() {
    check::only_on_anywarp("it reads anywarp's log");
    setenv("ANYWARP_LOG", "info", 1);
    dup2(open(path().c_str(), O_WRONLY | O_APPEND), 2);
  }

  std::string path() const { return "/proc/self/fd/" + check::show(file); }

  int count(const std::string& words) const {
    std::string text = check::context = read_file(path());
    int found = 0;
    for (size_t at = 0; (at = text.find(words, at)) != text.npos; at++) found++;
    return found;
  }
};
