// Reading the values of options.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>
#include <type_traits>
#include <vector>

namespace ptxgen::tools {

/// The number that is the whole of `text`: decimal, or for an integer, `0x` and hexadecimal.
template <class T>
std::optional<T> number_in(std::string_view text) {
  T value{};
  const char* end = text.data() + text.size();
  std::from_chars_result result{};
  if constexpr (std::is_integral_v<T>) {
    const bool is_hex = text.starts_with("0x");
    result = std::from_chars(text.data() + (is_hex ? 2 : 0), end, value, is_hex ? 16 : 10);
  } else {
    result = std::from_chars(text.data(), end, value);
  }
  return result.ec == std::errc{} && result.ptr == end ? std::optional(value) : std::nullopt;
}

inline std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (std::size_t end = 0; (end = text.find(separator)) != std::string_view::npos;
       text.remove_prefix(end + 1))
    pieces.push_back(text.substr(0, end));
  pieces.push_back(text);
  return pieces;
}

/// What stands before and after the first separator; nothing if there is none.
inline std::optional<std::pair<std::string_view, std::string_view>> split_once(
    std::string_view text, char separator) {
  const std::size_t at = text.find(separator);
  if (at == std::string_view::npos) return std::nullopt;
  return std::pair(text.substr(0, at), text.substr(at + 1));
}

}  // namespace ptxgen::tools
