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

using ops::Into;

constexpr std::size_t kRounds = 31;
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
  Report(const Device& gpu, std::string_view filter)
      : stream_(gpu.create_stream()), filter_(filter) {
    const cuda::Driver& driver = cuda::Driver::usable();
    bare_ = nanoseconds_of([&](std::size_t /*call*/) {
      driver.cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
    });
    fmt::print("A bare cuLaunchKernel takes {:.0f} ns. Nanoseconds above that:\n\n", bare_);
    fmt::print("{:<50}{:>12}{:>12}  {}\n", "call", "given out", "new result", "what it launches");
  }

  /// `op` takes the call's number and where its result goes.
  template <class Op>
  void add(std::string_view name, const Layers& outs, const Op& op) const {
    if (name.find(filter_) == std::string_view::npos) return;
    ops::clear_kernel_cache();
    const auto given = [&](std::size_t call) { op(call, {outs[call], stream_}); };
    const auto fresh = [&](std::size_t call) { op(call, {.stream = stream_}); };
    given(0);
    const Module module = ops::cached_modules().front();
    std::string kernels;
    for (const Entry& entry : module.entries())
      kernels += (kernels.empty() ? "" : ", ") + entry.name;
    const std::vector<Parameter>& parameters = module.entries().front().parameters;
    const auto maps = std::count_if(parameters.begin(), parameters.end(),
                                    [](const Parameter& parameter) { return parameter.is_array; });
    if (maps != 0) kernels += fmt::format(" with {} tensor maps", maps);
    fmt::print("{:<50}{:>12.0f}{:>12.0f}  {}\n", name, nanoseconds_of(given) - bare_,
               nanoseconds_of(fresh) - bare_, kernels);
  }

 private:
  Stream stream_;
  std::string_view filter_;
  double bare_ = 0;
};

void measure(std::string_view filter) {
  const Device gpu = Device::open("cuda");
  const Report report(gpu, filter);

  const Layers x(gpu, {4096, 4096});
  const Layers y(gpu, {4096, 4096});
  const Layers weights(gpu, {4096, 4096});
  const Layers row(gpu, {4096});
  const Layers few_columns(gpu, {4096, 64});
  report.add("matmul, 4096^3", y, [&](std::size_t i, Into into) {
    ops::matmul(x[i], weights[i], {.into = std::move(into)});
  });
  report.add("matmul, 1x64x4096", Layers(gpu, {64}), [&](std::size_t i, Into into) {
    ops::matmul(row[i], few_columns[i], {.into = std::move(into)});
  });
  report.add("softmax", y, [&](std::size_t i, const Into& into) { ops::softmax(x[i], into); });
  report.add("layer_norm", y, [&](std::size_t i, Into into) {
    ops::layer_norm(x[i], {.gamma = row[i], .beta = row[i + 1], .into = std::move(into)});
  });
  report.add("bias_activation", y, [&](std::size_t i, const Into& into) {
    ops::bias_activation(x[i], row[i], ops::Activation::Gelu, into);
  });

  const Shape heads{1, 16, 8192, 128};
  const Layers q(gpu, heads);
  const Layers k(gpu, heads);
  const Layers v(gpu, heads);
  const Layers token(gpu, {1, 16, 1, 128});
  const Layers attended(gpu, token[0].shape());
  report.add("attention, prefill", Layers(gpu, heads), [&](std::size_t i, Into into) {
    ops::attention(q[i], k[i], v[i], {.causal = true, .into = std::move(into)});
  });
  report.add("attention, decode", attended, [&](std::size_t i, Into into) {
    ops::attention(token[i], k[i], v[i], {.into = std::move(into)});
  });

  // A call unlike any recent one must be checked and planned. Attention's time includes its slices.
  const auto unseen = [](std::size_t call) { return static_cast<s64>(4096 - call % 2048); };
  report.add("matmul, another alpha at each call", y, [&](std::size_t i, Into into) {
    ops::matmul(x[i], weights[i], {.alpha = static_cast<f32>(unseen(i)), .into = std::move(into)});
  });
  report.add("attention, decode, another length at each call", attended,
             [&](std::size_t i, Into into) {
               ops::attention(token[i], k[i].slice(2, 0, unseen(i)), v[i].slice(2, 0, unseen(i)),
                              {.into = std::move(into)});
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
