// The host's time for an op whose kernel is compiled, beside a bare cuLaunchKernel, on a driver
// that does nothing. Each call has other addresses than the one before, as a model's layers do.
//
//     build/bin/launch_cost [WORD]    only the cases with WORD in their names
#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <ptxgen/ops.hpp>

#include "cuda/driver.hpp"

namespace ptxgen {
namespace {

constexpr int kRounds = 31;
constexpr std::size_t kCallsInRound = 4096;
constexpr std::size_t kLayers = 32;

double thread_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec);
}

/// The median over the rounds, for one call. `call` is told how many came before it.
template <class Call>
double nanoseconds_of(const Call& call) {
  std::vector<double> rounds;
  std::size_t calls = 0;
  while (rounds.size() < kRounds) {
    const double start = thread_nanoseconds();
    for (std::size_t i = 0; i < kCallsInRound; ++i) call(calls++);
    rounds.push_back((thread_nanoseconds() - start) / kCallsInRound);
  }
  std::sort(rounds.begin(), rounds.end());
  return rounds[kRounds / 2];
}

/// A tensor for each layer.
class Layers {
 public:
  Layers(const Device& device, const Shape& shape) {
    while (tensors_.size() < kLayers) tensors_.push_back(Tensor::empty(device, Type::BF16, shape));
  }
  const Tensor& operator[](std::size_t call) const { return tensors_[call % kLayers]; }

 private:
  std::vector<Tensor> tensors_;
};

class Report {
 public:
  explicit Report(std::string_view filter) : filter_(filter) {
    const cuda::Driver& driver = cuda::Driver::usable();
    bare_ = nanoseconds_of([&](std::size_t /*call*/) {
      driver.cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
    });
    fmt::print("A bare cuLaunchKernel takes {:.0f} ns. Above that:\n\n", bare_);
    fmt::print("{:<56}{:>8}  {}\n", "call", "ns", "what it launches");
  }

  template <class Call>
  void add(std::string_view name, const Call& call) const {
    if (name.find(filter_) == std::string_view::npos) return;
    ops::clear_kernel_cache();
    call(0);
    const Module module = ops::cached_modules().front();
    std::string kernels;
    for (const Entry& entry : module.entries())
      kernels += (kernels.empty() ? "" : ", ") + entry.name;
    const std::vector<Parameter>& parameters = module.entries().front().parameters;
    const auto maps = std::count_if(parameters.begin(), parameters.end(),
                                    [](const Parameter& parameter) { return parameter.is_array; });
    if (maps != 0) kernels += fmt::format(" with {} tensor maps", maps);
    fmt::print("{:<56}{:>8.0f}  {}\n", name, nanoseconds_of(call) - bare_, kernels);
  }

 private:
  std::string_view filter_;
  double bare_ = 0;
};

void measure(std::string_view filter) {
  const Device gpu = Device::open("cuda");
  const Stream stream = gpu.create_stream();
  const Report report(filter);

  const Layers x(gpu, {4096, 4096});
  const Layers y(gpu, {4096, 4096});
  const Layers weights(gpu, {4096, 4096});
  const Layers row(gpu, {4096});
  const Layers few_columns(gpu, {4096, 64});
  report.add("matmul 4096^3", [&](std::size_t i) {
    ops::matmul(x[i], weights[i], {.into = {y[i], stream}});
  });
  report.add("matmul 4096^3, new result",
             [&](std::size_t i) { ops::matmul(x[i], weights[i], {.into = {.stream = stream}}); });
  report.add("matmul 1x64x4096, split K, new result", [&](std::size_t i) {
    ops::matmul(row[i], few_columns[i], {.into = {.stream = stream}});
  });
  report.add("softmax", [&](std::size_t i) { ops::softmax(x[i], {y[i], stream}); });
  report.add("layer_norm, new result", [&](std::size_t i) {
    ops::layer_norm(x[i], {.gamma = row[i], .beta = row[i + 1], .into = {.stream = stream}});
  });
  report.add("bias_activation", [&](std::size_t i) {
    ops::bias_activation(x[i], row[i], ops::Activation::Gelu, {y[i], stream});
  });

  const Shape heads{1, 16, 8192, 128};
  const Layers q(gpu, heads);
  const Layers k(gpu, heads);
  const Layers v(gpu, heads);
  const Layers o(gpu, heads);
  const Layers token(gpu, {1, 16, 1, 128});
  report.add("attention, prefill", [&](std::size_t i) {
    ops::attention(q[i], k[i], v[i], {.causal = true, .into = {o[i], stream}});
  });
  report.add("attention, decode, split keys, new result", [&](std::size_t i) {
    ops::attention(token[i], k[i], v[i], {.into = {.stream = stream}});
  });

  // Sizes that no recent call had must be checked and planned.
  const auto size_for = [](std::size_t call) { return static_cast<s64>(4096 - call % 2048); };
  report.add("unseen sizes, with two slices: matmul", [&](std::size_t i) {
    ops::matmul(x[i].slice(0, 0, size_for(i)), weights[i],
                {.into = {y[i].slice(0, 0, size_for(i)), stream}});
  });
  report.add("unseen sizes, with two slices: attention, decode", [&](std::size_t i) {
    ops::attention(token[i], k[i].slice(2, 0, size_for(i)), v[i].slice(2, 0, size_for(i)),
                   {.into = {token[i + 1], stream}});
  });
}

}  // namespace
}  // namespace ptxgen

int main(int argc, char** argv) try {
  // Once loaded, it is what the name libcuda.so.1 means.
  if (dlopen(PTXGEN_NULL_DRIVER, RTLD_NOW) == nullptr) throw ptxgen::Error(dlerror());
  setenv("PTXGEN_CACHE_DIR", "", 1);
  setenv("PTXGEN_TUNING_FILE", "", 1);
  ptxgen::measure(argc > 1 ? argv[1] : "");
} catch (const std::exception& error) {
  std::fprintf(stderr, "launch_cost: %s\n", error.what());
  return 2;
}
