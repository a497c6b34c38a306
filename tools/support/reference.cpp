#include "support/reference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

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

double softmax(std::span<double> row) {
  double peak = -std::numeric_limits<double>::infinity();
  for (const double x : row) peak = std::max(peak, x);
  double sum = 0;
  for (double& x : row) sum += x = std::exp(x - peak);
  for (double& x : row) x /= sum;
  return peak + std::log(sum);
}

void normalize(std::span<double> row, bool centres, double eps) {
  const auto count = static_cast<double>(row.size());
  const double mean = centres ? std::accumulate(row.begin(), row.end(), 0.0) / count : 0;
  for (double& x : row) x -= mean;
  const double deviation =
      std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / count + eps);
  for (double& x : row) x /= deviation;
}

std::vector<double> attend(std::span<const double> query, const Matrix& keys, const Matrix& values,
                           std::size_t value_dim, s64 begin, s64 end,
                           const std::function<double(double, std::size_t)>& logit, double sink) {
  const auto first = static_cast<std::size_t>(begin);
  const auto count = static_cast<std::size_t>(std::max<s64>(end - begin, 0));
  std::vector<double> weights(count + 1, sink);
  for (std::size_t j = 0; j < count; ++j) {
    double dot = 0;
    for (std::size_t d = 0; d < query.size(); ++d) dot += query[d] * keys.at(first + j, d);
    weights[j] = logit(dot, first + j);
  }
  std::vector<double> result(value_dim);
  const auto is_hidden = [](double x) { return x == -std::numeric_limits<double>::infinity(); };
  if (std::all_of(weights.begin(), weights.end(), is_hidden)) return result;
  softmax(weights);
  for (std::size_t j = 0; j < count; ++j) {
    for (std::size_t d = 0; d < value_dim; ++d) result[d] += weights[j] * values.at(first + j, d);
  }
  return result;
}

double relative_error(std::span<const double> got, std::span<const double> wanted) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (got.size() != wanted.size()) return kInfinity;
  double largest = 0;
  double error = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (std::isfinite(got[i]) && std::isfinite(wanted[i])) {
      largest = std::max(largest, std::abs(wanted[i]));
      error = std::max(error, std::abs(got[i] - wanted[i]));
    } else if (got[i] != wanted[i] && !(std::isnan(got[i]) && std::isnan(wanted[i]))) {
      return kInfinity;
    }
  }
  return error == 0 ? 0 : error / largest;
}

double tolerance(Type type) {
  if (is_integer(type)) return 0;
  return type == Type::F16 ? 2e-3 : type == Type::BF16 ? 1.6e-2 : 2e-5;
}

}  // namespace ptxgen::tools::reference
