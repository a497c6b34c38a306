// What the kernels should compute, in float64 and in the plainest way. Nothing here shares code
// with them.
#pragma once

#include <functional>
#include <ptxgen/kernels/activation.hpp>
#include <span>
#include <vector>

namespace ptxgen::tools::reference {

/// A matrix with any strides, in elements.
struct Matrix {
  const double* data;
  std::size_t row_stride;
  std::size_t col_stride;

  double at(std::size_t row, std::size_t col) const {
    return data[row * row_stride + col * col_stride];
  }
};

/// The m×n product, row-major.
std::vector<double> product(const Matrix& a, const Matrix& b, std::size_t m, std::size_t n,
                            std::size_t k);

double activate(kernels::Activation activation, double x);

/// In place. Returns the log of the sum of the exponentials.
double softmax(std::span<double> row);
/// In place: to a mean square of 1, after taking away the mean if `centres`.
void normalize(std::span<double> row, bool centres, double eps);

/// One query's attention to the keys from `begin` up to `end`; zeros if it sees none. `logit` takes
/// a dot product and its key's position. The sink is one more logit, which has no value.
std::vector<double> attend(std::span<const double> query, const Matrix& keys, const Matrix& values,
                           std::size_t value_dim, s64 begin, s64 end,
                           const std::function<double(double, std::size_t)>& logit, double sink);

/// The largest difference, as a fraction of the largest finite value wanted. It is infinite if the
/// two disagree about a NaN or an infinity.
double relative_error(std::span<const double> got, std::span<const double> wanted);

/// The relative_error() that well-conditioned data stays within.
double tolerance(Type type);

}  // namespace ptxgen::tools::reference
