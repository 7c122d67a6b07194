// Thrust's algorithms under nvcc, and otherwise the standard library's. See `src/wide/pair.rs`.
#include <algorithm>
#include <chrono>
#include <fstream>
#include <functional>
#include <iostream>
#include <iterator>
#include <numeric>
#include <random>
#include <vector>

#ifdef __CUDACC__
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/extrema.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
namespace library = thrust;
using Words = thrust::device_vector<unsigned>;
using thrust::sort;
#define ANYWHERE __host__ __device__
#else
#include <parallel/algorithm>
namespace library = std;
using Words = std::vector<unsigned>;
// The others are bound by memory, and the compiler makes vectors only of their plain forms.
#define sort __gnu_parallel::sort
#define ANYWHERE
#endif

struct Mix {
    ANYWHERE unsigned operator()(unsigned x) const { return (x ^ x >> 15) * 0x2c1b3c6d; }
};

struct IsOdd {
    ANYWHERE bool operator()(unsigned x) const { return x & 1; }
};

// Each returns when its work is done.
const struct {
    const char *what, *kind;
    void (*run)(const Words &, Words &);
} ALGORITHMS[] = {
    {"transform", "tuned",
     [](const Words &in, Words &out) { library::transform(in.begin(), in.end(), out.begin(), Mix()); }},
    {"reduce", "tuned",
     [](const Words &in, Words &out) { out[0] = library::reduce(in.begin(), in.end()); }},
    {"inclusive_scan", "tuned",
     [](const Words &in, Words &out) { library::inclusive_scan(in.begin(), in.end(), out.begin()); }},
    {"copy_if", "tuned",
     [](const Words &in, Words &out) { library::copy_if(in.begin(), in.end(), out.begin(), IsOdd()); }},
    {"max_element", "held out",
     [](const Words &in, Words &out) { out[0] = library::max_element(in.begin(), in.end()) - in.begin(); }},
    {"sort", "tuned", [](const Words &in, Words &out) { out = in, sort(out.begin(), out.end()); }},
};
const size_t SIZES[] = {20'000, 2'000'000};

double best_time(const std::function<void()> &run) {
    double best = 1e9, total = 0;
    for (int runs = 0; runs < 2 || total < 0.012; runs++) {
        auto start = std::chrono::steady_clock::now();
        run();
        std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
        best = std::min(best, taken.count()), total += taken.count();
    }
    return best;
}

int main() {
    for (auto &it : ALGORITHMS)
        for (size_t size : SIZES) std::cout << it.what << '\t' << size << "\tlibstdc++\t" << it.kind << '\n';
    std::cout << std::endl;
    Words in, out;
    size_t row = 0;
    auto run = [&] { ALGORITHMS[row / std::size(SIZES)].run(in, out); };
    for (std::string verb, path; std::cin >> verb;) {
        if (verb == "time") {
            std::cout << best_time(run) << std::endl;
            continue;
        }
        std::getline(std::cin >> row >> std::ws, path);
        std::vector<unsigned> words(SIZES[row % std::size(SIZES)]);
        out = words;
        std::generate(words.begin(), words.end(), std::mt19937());
        in = words;
        run();
        library::copy(out.begin(), out.end(), words.begin());
        std::string found((const char *)words.data(), words.size() * sizeof(unsigned));
        if (verb == "save") std::ofstream(path, std::ios::binary) << found;
        std::ifstream file(path, std::ios::binary);
        bool same = found == std::string(std::istreambuf_iterator<char>(file), {});
        std::cout << (same ? "ok" : "the result is not the peer's") << std::endl;
    }
}
