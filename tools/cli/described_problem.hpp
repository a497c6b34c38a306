// Problems that are put together from functions, and the operands that they need beside floats.
#pragma once

#include <ptxgen/kernels/weight_format.hpp>

#include "cli/problem.hpp"

namespace ptxgen::tools {

using Spans = std::vector<DeviceSpan>;
using Values = std::vector<double>;

struct Description {
  std::string name;
  Type type;
  std::vector<Problem::Operand> inputs;
  Problem::Operand output;
  /// Each takes a span for every input, and then the output's.
  std::function<Kernel(const Spans&, Card)> generate;
  std::function<Arguments(const Spans&)> arguments;
  std::function<Values(const std::vector<Array>&)> reference;
  double flops = 0;
  std::optional<Type> precision{};
};

std::unique_ptr<Problem> problem_of(Description description);
/// The same, if the files have the shapes of its inputs. Throws ArgumentError.
std::unique_ptr<Problem> problem_of(Description description, const std::vector<FileShape>& files);
/// The size of an axis of a file, which must exist and have that rank. Throws ArgumentError.
s64 size_in(const std::vector<FileShape>& files, std::size_t file, std::size_t rank,
            std::size_t axis);

/// s32 from 0 to `most`. With `rise`, none is less than the one before.
Problem::Operand indices(std::string name, s64 count, s64 most, bool rise = false);

/// A [rows, cols] matrix of floats, or with a format, of GGUF's blocks as uint8.
class WeightMatrix {
 public:
  WeightMatrix(std::string_view format, s64 rows, s64 cols);
  /// How many weights a file's row holds.
  static s64 cols_in(std::string_view format, s64 stored);

  Problem::Operand operand(std::string name, double size) const;
  std::optional<kernels::WeightFormat> format() const;
  Values values(const Array& given) const;

 private:
  const kernels::GgufType* type_;
  s64 rows_;
  s64 cols_;
};

}  // namespace ptxgen::tools
