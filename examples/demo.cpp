// Generates a bf16 tensor-core GEMM, compiles it for the best device there is, and checks a
// product.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <ptxgen/kernels/gemm.hpp>
#include <ptxgen/runtime.hpp>
#include <random>

namespace {

using namespace ptxgen;
using Clock = std::chrono::steady_clock;

constexpr std::size_t kSize = 1024;

std::vector<bf16> random_matrix(unsigned seed) {
  std::mt19937 engine(seed);
  std::normal_distribution<double> normal;
  std::vector<bf16> matrix(kSize * kSize);
  for (bf16& element : matrix) element = bf16(normal(engine));
  return matrix;
}

/// The largest difference from a float64 product, as a fraction of that product's largest value.
double error_of(const std::vector<bf16>& a, const std::vector<bf16>& b,
                const std::vector<bf16>& c) {
  const std::vector<float> wide_b(b.begin(), b.end());
  double error = 0;
  double largest = 0;
  for (std::size_t i = 0; i < kSize; ++i) {
    std::vector<double> row(kSize);
    for (std::size_t k = 0; k < kSize; ++k) {
      const double factor = static_cast<float>(a[i * kSize + k]);
      for (std::size_t j = 0; j < kSize; ++j) row[j] += factor * wide_b[k * kSize + j];
    }
    for (std::size_t j = 0; j < kSize; ++j) {
      const double difference = std::abs(static_cast<float>(c[i * kSize + j]) - row[j]);
      if (std::isnan(difference)) return difference;
      error = std::max(error, difference);
      largest = std::max(largest, std::abs(row[j]));
    }
  }
  return error / largest;
}

double milliseconds(std::chrono::duration<double> time) { return time.count() * 1e3; }

bool run_demo() {
  const Device device = Device::open("auto");
  std::printf("device    %s: %s\n", device.label().c_str(), device.name().c_str());
  if (!device.fallback_reason().empty())
    std::printf("          not a GPU, because %s\n", device.fallback_reason().c_str());

  const std::vector<bf16> host_a = random_matrix(1);
  const std::vector<bf16> host_b = random_matrix(2);
  const Buffer<bf16> a = device.upload(host_a);
  const Buffer<bf16> b = device.upload(host_b);
  const Buffer<bf16> c = device.allocate<bf16>(kSize * kSize);
  const kernels::GemmCall call{.a = {a}, .b = {b}, .c = {c}, .m = kSize, .n = kSize, .k = kSize};
  const kernels::GemmSpec spec = kernels::fit({.type = Type::BF16}, call, device.processors());

  const auto started = Clock::now();
  const Kernel kernel = kernels::gemm(spec, device.target());
  const auto generated = Clock::now();
  const Program program = device.load(kernel);
  const auto loaded = Clock::now();
  const bool has_tensor_cores =
      kernels::choose_variant(spec, device.target()) == kernels::GemmVariant::TensorCore;
  std::printf("kernel    bf16 %s GEMM for %s, %zu bytes of PTX\n",
              has_tensor_cores ? "tensor-core" : "register-tiled", device.target().name().c_str(),
              kernel.ptx().size());
  std::printf("generate  %.2f ms, on first use\n", milliseconds(generated - started));
  std::printf("load      %.2f ms\n", milliseconds(loaded - generated));

  const Stream& stream = device.default_stream();
  program.launch(kernels::arguments(spec, call));  // to warm up
  const Event start = stream.record();
  program.launch(kernels::arguments(spec, call));
  const double run = milliseconds(stream.record().since(start));
  std::printf("run       %.3f ms for %zu x %zu x %zu, %.0f GFLOP/s\n", run, kSize, kSize, kSize,
              2 * std::pow(kSize, 3) / run / 1e6);

  constexpr double kTolerance = 1.6e-2;
  const double error = error_of(host_a, host_b, c.download());
  const bool is_right = error <= kTolerance;
  std::printf("error     %.1e of the largest value, against float64: %s\n", error,
              is_right ? "correct" : "WRONG");
  return is_right;
}

}  // namespace

int main() {
  try {
    return run_demo() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "demo: %s\n", error.what());
    return 2;
  }
}
