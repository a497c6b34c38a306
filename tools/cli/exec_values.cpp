#include "cli/exec_values.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ptxgen/error.hpp>

#include "isa/floats.hpp"
#include "support/text.hpp"

namespace ptxgen::tools {
namespace {

template <class T>
T require_number(std::string_view text) {
  if (const std::optional<T> number = number_in<T>(text)) return *number;
  throw ArgumentError(fmt::format("'{}' is not {}", text,
                                  std::is_integral_v<T> ? "a whole number in range" : "a number"));
}

Type require_type(std::string_view name) {
  const std::optional<Type> type = type_named(name);
  if (!type || size_of(*type) < 1 || size_of(*type) > 8 || type == Type::F16x2 ||
      type == Type::BF16x2 || is_fp8(*type)) {
    throw ArgumentError(fmt::format("'{}' is not a type such as u32, s64 or f32", name));
  }
  return *type;
}

template <class T>
std::vector<T> numbers_in(std::string_view text, char separator) {
  std::vector<T> numbers;
  for (const std::string_view piece : split(text, separator))
    numbers.push_back(require_number<T>(piece));
  return numbers;
}

Number parse_number(std::string_view text, Type type) {
  if (is_float(type)) {
    const auto value = require_number<f64>(text);
    const u64 bits = isa::encode_float(value, type);
    const f64 held = isa::decode_float(bits, type);
    if ((std::isfinite(value) && !std::isfinite(held)) || (value != 0 && held == 0))
      throw ArgumentError(fmt::format("{} does not fit {}", text, name_of(type)));
    return {type, bits};
  }
  const Number wide = text.starts_with('-') ? Number{Type::S64, bits_of(require_number<s64>(text))}
                                            : Number{Type::U64, require_number<u64>(text)};
  if (const std::optional<Number> number = wide.converted_to(type)) return *number;
  throw ArgumentError(fmt::format("{} does not fit {}", text, name_of(type)));
}

/// Compilers declare signed parameters as `.u32` too, so the sign of the number decides that.
Number parse_bare_number(std::string_view text, const Parameter& parameter) {
  if (parameter.is_array || parameter.bytes > 8)
    throw ArgumentError(
        fmt::format("the parameter is {} bytes; use hex: or tmap:", parameter.bytes));
  if (is_float(parameter.type) || !text.starts_with('-')) return parse_number(text, parameter.type);
  return parse_number(text, require_type(fmt::format("s{}", 8 * parameter.bytes)));
}

RawBytes parse_hex(std::string_view digits) {
  if (digits.size() % 2 != 0 ||
      digits.find_first_not_of("0123456789abcdefABCDEF") != std::string_view::npos) {
    throw ArgumentError("each byte is two hexadecimal digits");
  }
  RawBytes raw;
  for (std::size_t i = 0; i < digits.size(); i += 2)
    raw.bytes.push_back(std::byte{require_number<u8>(fmt::format("0x{}", digits.substr(i, 2)))});
  return raw;
}

TensorMap parse_tensor_map(std::string_view text, const FindBuffer& find_buffer) {
  const std::vector<std::string_view> fields = split(text, ',');
  TensorMap map{find_buffer(fields.front()), Type::Pred, {}, {}};
  for (const std::string_view field : std::span(fields).subspan(1)) {
    const auto [key, value] = split_once(field, '=').value_or(std::pair("", ""));
    if (key == "type") {
      map.element = require_type(value);
    } else if (key == "dims") {
      map.dims = numbers_in<u64>(value, 'x');
    } else if (key == "box") {
      map.box = numbers_in<u32>(value, 'x');
    } else if (key == "swizzle") {
      map.swizzle = require_number<int>(value);
    } else {
      throw ArgumentError(fmt::format("'{}' is not type=, dims=, box= or swizzle=", field));
    }
  }
  if (map.element == Type::Pred || map.dims.empty() || map.box.empty())
    throw ArgumentError("a tensor map needs type=, dims= and box=");
  return map;
}

}  // namespace

Argument parse_argument(std::string_view text, const Parameter& parameter,
                        const FindBuffer& find_buffer) {
  try {
    if (text == "null") return DeviceSpan{};
    if (text.starts_with('@')) {
      const auto [name, offset] =
          split_once(text.substr(1), '+').value_or(std::pair(text.substr(1), "0"));
      return find_buffer(name).skip_bytes(require_number<std::size_t>(offset));
    }
    const auto prefixed = split_once(text, ':');
    if (!prefixed) return parse_bare_number(text, parameter);
    const auto [prefix, rest] = *prefixed;
    if (prefix == "hex") return parse_hex(rest);
    if (prefix == "tmap") return parse_tensor_map(rest, find_buffer);
    return parse_number(rest, require_type(prefix));
  } catch (const ArgumentError& error) {
    throw ArgumentError(fmt::format("--arg {} (for {}): {}", text, parameter.name, error.what()));
  }
}

}  // namespace ptxgen::tools
