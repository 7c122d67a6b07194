// The frame of every test program. `program CASE` runs one TEST in a process of its own, so that
// a sticky error or a crash reaches no other. The harness finds the names in the source text.
#pragma once

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <set>
#include <string>
#include <vector>

namespace check {

constexpr int EXIT_SKIPPED = 77;

struct Case {
  const char* name;
  void (*run)();
  Case* next;
  static inline Case* first = nullptr;
  Case(const char* name, void (*run)()) : name(name), run(run), next(first) { first = this; }
};

struct Place {
  const char* file;
  int line;
  const char* text;
};

// What a loop over variants is working on; shown with a failure.
inline std::string context;

[[noreturn]] inline void fail(Place place, const std::string& problem) {
  std::printf("FAILED %s:%d: %s\n  %s\n  %s\n", place.file, place.line, place.text, problem.c_str(),
              context.c_str());
  std::fflush(stdout);
  _exit(1);  // Exit handlers could wait for a stream that the test has blocked.
}

inline bool on_system_driver() {
  const char* driver = std::getenv("ANYWARP_TEST_DRIVER");
  return driver && !std::strcmp(driver, "system");
}

[[noreturn]] inline void skip(const char* why) {
  std::printf("skipped: %s\n", why);
  std::exit(EXIT_SKIPPED);
}

// For behaviour that anywarp promises and NVIDIA's driver does not.
inline void only_on_anywarp(const char* why) {
  if (on_system_driver()) skip(why);
}

// Whether to run a part of a case that only holds on anywarp.
inline bool runs_anywarps_part(const char* why) {
  static std::set<std::string> said;
  if (on_system_driver() && said.insert(why).second) std::printf("skipped: a part: %s\n", why);
  return !on_system_driver();
}

inline void only_on_the_cpu(const char* why) {
  const char* device = std::getenv("ANYWARP_DEVICE");
  if (on_system_driver() || !device || std::strcmp(device, "cpu")) skip(why);
}

// Gives the CPU device 2 GiB, so that its free memory no longer follows other processes.
inline void limit_memory(int resource = RLIMIT_DATA) {
  const char* device = std::getenv("ANYWARP_DEVICE");
  if (on_system_driver() || !device || std::strcmp(device, "cpu")) return;
  rlimit limit{rlim_t(2) << 30, rlim_t(2) << 30};
  if (setrlimit(resource, &limit)) skip("its memory is limited already");
  setenv("ANYWARP_CPU_THREADS", "2", 1);
}

template <class T>
std::string show(T value) {
  char text[64];
  if constexpr (std::is_floating_point_v<T>)
    std::snprintf(text, sizeof text, "%.17g", double(value));
  else if constexpr (std::is_null_pointer_v<T>)
    return "null";
  else if constexpr (std::is_pointer_v<T>)
    std::snprintf(text, sizeof text, "%p", (const void*)value);
  else
    std::snprintf(text, sizeof text, "%lld", (long long)value);
  return text;
}
inline std::string show(const std::string& text) { return '"' + text + '"'; }

template <class A, class B>
void equal(Place place, const A& got, const B& expected) {
  if (!(got == expected)) fail(place, "got " + show(got) + ", expected " + show(expected));
}

template <class T>
void equal(Place place, const std::vector<T>& got, const std::vector<T>& expected) {
  if (got.size() != expected.size()) fail(place, "the lengths differ");
  for (size_t i = 0; i < got.size(); i++)
    if (!(got[i] == expected[i]))
      fail(place, "element " + show(i) + " is " + show(got[i]) + ", expected " + show(expected[i]));
}

// What `action` writes to standard output or standard error.
template <class Action>
std::string capture(FILE* stream, Action action) {
  std::fflush(stream);
  int saved = dup(fileno(stream)), file = memfd_create("capture", 0);
  dup2(file, fileno(stream));
  action();
  std::fflush(stream);
  dup2(saved, fileno(stream));
  std::string text(lseek(file, 0, SEEK_END), 0);
  if (pread(file, text.data(), text.size(), 0) != ssize_t(text.size())) std::abort();
  close(file), close(saved);
  return text;
}

inline size_t count_lines(const std::string& text) {
  size_t lines = 0;
  for (char c : text) lines += c == '\n';
  return lines;
}

template <class Call>
std::string status(Place place, Call call, int expected) {
  int got = 0;
  std::string said = capture(stderr, [&] { got = call(); });
  if (got != expected)
    fail(place, "status " + show(got) + ", expected " + show(expected) + "; " + said);
  return said;
}

inline void one_line(Place place, const std::string& said,
                     std::initializer_list<const char*> words) {
  if (on_system_driver()) {
    std::printf("skipped: the message at line %d, which only anywarp prints\n", place.line);
    return;
  }
  if (count_lines(said) != 1) fail(place, "expected one line on standard error, got " + show(said));
  for (const char* word : words)
    if (!strcasestr(said.c_str(), word)) fail(place, show(said) + " does not mention " + word);
}

template <class Make>
auto generate(size_t count, Make make) {
  std::vector<decltype(make(0))> values(count);
  for (size_t i = 0; i < count; i++) values[i] = make(int(i));
  return values;
}

}  // namespace check

using check::generate;

#define HERE(text) (check::Place{__FILE__, __LINE__, text})
#define TEST(name)                                    \
  static void test_##name();                          \
  static check::Case case_##name(#name, test_##name); \
  static void test_##name()
#define CHECK(...) ((__VA_ARGS__) ? void() : check::fail(HERE(#__VA_ARGS__), "is false"))
#define EQUAL(...) check::equal(HERE(#__VA_ARGS__), __VA_ARGS__)
// The driver, the runtime and cuBLAS all report success as 0.
#define OK(...) check::equal(HERE(#__VA_ARGS__), int(__VA_ARGS__), 0)
// Leaves the next statement out on NVIDIA's driver.
#define ONLY_ON_ANYWARP(why) if (check::runs_anywarps_part(why))
// The call returns `code`, whatever it prints.
#define STATUS(call, code) check::status(HERE(#call), [&] { return int(call); }, code)
// The call returns `code` and prints exactly one line, which holds all the words.
#define REFUSED(call, code, ...) check::one_line(HERE(#call), STATUS(call, code), {__VA_ARGS__})

int main(int count, char** arguments) {
  for (auto* test = check::Case::first; test; test = test->next) {
    if (count == 2 && !std::strcmp(arguments[1], test->name)) {
      test->run();
      std::printf("passed: %s\n", test->name);
      return 0;
    }
  }
  std::fprintf(stderr, "usage: %s CASE, where CASE is one of:\n", arguments[0]);
  for (auto* test = check::Case::first; test; test = test->next)
    std::fprintf(stderr, "  %s\n", test->name);
  return 2;
}
