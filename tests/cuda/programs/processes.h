// Helpers for cases that fork, or watch processes.
#pragma once

#include <dirent.h>
#include <signal.h>
#include <sys/wait.h>

#include <fstream>
#include <sstream>

#include "check.h"

inline std::string read_file(const std::string& path) {
  std::stringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

inline std::vector<int> numbers_in(const std::string& folder) {
  std::vector<int> numbers;
  DIR* listing = opendir(folder.c_str());
  while (dirent* entry = readdir(listing))
    if (isdigit(entry->d_name[0])) numbers.push_back(std::atoi(entry->d_name));
  closedir(listing);
  return numbers;
}

// The process that runs `anywarp SUBCOMMAND` for a client, or 0. One that has ended has no command.
inline pid_t child_of(pid_t client, const std::string& subcommand) {
  std::string mark = subcommand + '\0' + "--detach-from=" + check::show(client) + '\0';
  for (int process : numbers_in("/proc"))
    if (read_file("/proc/" + check::show(process) + "/cmdline").find(mark) != mark.npos)
      return process;
  return 0;
}

inline long resident_kilobytes(pid_t process) {
  long size = 0, pages = 0;
  std::stringstream(read_file("/proc/" + check::show(process) + "/statm")) >> size >> pages;
  return pages * 4;
}

// The harness ends a case that waits for ever.
template <class Condition>
void await(Condition holds) {
  while (!holds()) usleep(2000);
}

template <class Body>
pid_t in_child(Body body) {
  std::fflush(stdout);
  pid_t child = fork();
  CHECK(child >= 0);
  if (child != 0) return child;
  body();
  _exit(0);
}

// As a shell gives it: the exit status, or 128 and the signal.
inline int outcome_of(pid_t child) {
  int status;
  EQUAL(waitpid(child, &status, 0), child);
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
