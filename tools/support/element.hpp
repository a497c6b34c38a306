#pragma once

#include <cstddef>
#include <ptxgen/type.hpp>
#include <span>
#include <string>

namespace ptxgen::tools {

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

/// Rounds real numbers to the nearest of a floating-point type, or copies any to their own type.
/// `to` has room for as many elements as `from` holds.
void convert(std::span<const std::byte> from, const Element& given, std::byte* to,
             const Element& wanted);

}  // namespace ptxgen::tools
