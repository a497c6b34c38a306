#include "support/reference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace ptxgen::tools::reference {

std::vector<double> product(const Matrix& a, const Matrix& b, std::size_t m, std::size_t n,
                            std::size_t k) {
  std::vector<double> c(m * n);
  // A dense panel of B at a time, which stays in the cache.
  constexpr std::size_t kPanelRows = 32;
  std::vector<double> panel(std::min(kPanelRows, k) * n);
  for (std::size_t first = 0; first < k; first += kPanelRows) {
    const std::size_t rows = std::min(kPanelRows, k - first);
    for (std::size_t i = 0; i < rows * n; ++i) panel[i] = b.at(first + i / n, i % n);
    for (std::size_t i = 0; i < m; ++i) {
      for (std::size_t l = 0; l < rows; ++l) {
        const double factor = a.at(i, first + l);
        for (std::size_t j = 0; j < n; ++j) c[i * n + j] += factor * panel[l * n + j];
      }
    }
  }
  return c;
}

double activate(kernels::Activation activation, double x) {
  using enum kernels::Activation;
  switch (activation) {
    case Relu: return x < 0 ? 0 : x;
    case Gelu:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case GeluErf: return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case Silu: return x / (1 + std::exp(-x));
    default: return x;
  }
}

double relative_error(std::span<const double> got, std::span<const double> wanted, Type stored_as) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (got.size() != wanted.size()) return kInfinity;
  const auto stored = [stored_as](double value) {
    return stored_as == Type::F16    ? f32(f16(value))
           : stored_as == Type::BF16 ? f32(bf16(value))
                                     : static_cast<f32>(value);
  };
  double largest = 0;
  double error = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (std::isfinite(got[i]) && std::isfinite(wanted[i])) {
      largest = std::max(largest, std::abs(wanted[i]));
      error = std::max(error, std::abs(got[i] - wanted[i]));
    } else if (got[i] != stored(wanted[i]) && !(std::isnan(got[i]) && std::isnan(wanted[i]))) {
      return kInfinity;
    }
  }
  return error == 0 ? 0 : error / largest;
}

double tolerance(Type type) {
  return type == Type::F16 ? 2e-3 : type == Type::BF16 ? 1.6e-2 : 2e-5;
}

}  // namespace ptxgen::tools::reference
