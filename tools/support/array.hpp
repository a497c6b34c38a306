#pragma once

#include <cstddef>
#include <ptxgen/type.hpp>
#include <span>
#include <string>
#include <vector>

namespace ptxgen::tools {

using Shape = std::vector<s64>;

/// "(2, 3)", as NumPy writes it.
std::string text_of(const Shape& shape);
/// Throws ShapeError if the array would be absurdly large.
std::size_t count_of(const Shape& shape);

/// An element type, in NumPy's terms.
struct Element {
  /// NumPy's letter: 'f', 'i', 'u', 'b', or one that is only carried as bytes. 'E' is bf16.
  char kind = 'f';
  std::size_t bytes = 4;
  std::string suffix{};  ///< a date's unit, "[ns]"

  static Element of(Type type);
  bool is_float() const { return kind == 'f' || kind == 'E'; }
  bool is_real() const;
  std::string name() const;
  bool operator==(const Element&) const = default;
};

/// A dense array on the host, in row-major order and the host's byte order.
struct Array {
  Element element;
  Shape shape;
  std::vector<std::byte> data;

  /// Rounds each value to a floating-point type.
  static Array of(std::span<const double> values, const Element& element, Shape shape);
  /// Normally distributed values. A seed gives the same ones on every system.
  static Array random(Type type, Shape shape, u64 seed, double deviation = 1);

  /// The element must be a real number's.
  std::vector<double> values() const;
  Array converted_to(const Element& wanted) const;
};

}  // namespace ptxgen::tools
