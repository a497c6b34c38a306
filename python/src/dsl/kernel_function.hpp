// A Python function that is a kernel, and how one call's arguments specialise it.
#pragma once

#include <ptxgen/kernel.hpp>

#include "bindings.hpp"

namespace ptxgen::python {

struct KernelParameter {
  /// python/ptxgen/_kernels.py has the same numbers.
  enum class Kind : std::uint8_t { Scalar, Buffer, View, Constant };

  std::string name;
  Kind kind;
  std::optional<Type> type;  ///< an array may leave it open
  nb::object fallback;       ///< null if it has no default
};

/// What the code may assume of an array.
struct ArrayForm {
  Type type = Type::F32;
  // Only a view has the rest.
  u8 rank = 0;
  u8 alignment = 0;
  bool has_lines = false;  ///< its last axis is contiguous

  /// Throws ArgumentError if the array does not suit the parameter.
  static ArrayForm of(std::string_view kernel, const KernelParameter& parameter,
                      const Tensor& array);
  /// Adds the arguments that such an array takes.
  void append(Arguments& arguments, const Tensor& array) const;

  bool operator==(const ArrayForm&) const = default;
};

/// Whether two lists of constants are sure to trace alike: 1 is not 1.0, nor 0.0 -0.0.
bool are_same(const std::vector<nb::object>& a, const std::vector<nb::object>& b);

/// All that a trace depends on, but for what the function finds for itself.
struct Specialisation {
  Target target;
  std::vector<ArrayForm> arrays{};
  std::vector<nb::object> constants{};

  bool operator==(const Specialisation& other) const;
};

struct KernelFunction {
  nb::object function;
  std::string name;
  std::vector<KernelParameter> parameters;
  std::size_t positional_count;  ///< the rest are keywords only
  Dim3 block;
  int cluster_blocks;

  /// An argument for each parameter, by Python's rules. Those that are not there are null.
  std::vector<nb::handle> bind(const nb::args& positional, const nb::kwargs& keywords) const;
  /// Runs the function. The kernel plans a grid of one block, for its caller to replace.
  Kernel trace(const Specialisation& specialisation) const;
};

}  // namespace ptxgen::python
