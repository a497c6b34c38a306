#include "dsl/names.hpp"

#include <algorithm>

#include "isa/vocabulary.hpp"

namespace ptxgen::detail {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_name_character(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/// As `%tid` does with no number, `%envreg` with 0, and `%clock` with 64.
bool may_number_to_a_special(const std::string& stem) {
  return stem == "%warpsize" || isa::special_named(stem) || isa::special_named(stem + "0") ||
         isa::special_named(stem + "64");
}

}  // namespace

bool is_identifier(std::string_view name) {
  return !name.empty() && name != "_" && !is_digit(name.front()) &&
         std::all_of(name.begin(), name.end(), is_name_character);
}

bool is_reserved(std::string_view name) {
  // A7 is in no manual: ptxas 13.0 refuses such an entry, and crashes on such a parameter.
  return name == "WARP_SZ" || name == "function_name" || name == "inlined_at" || name == "A7";
}

std::string stem_for(std::string_view name) {
  std::string stem = "%";
  for (const char c : name) stem += is_name_character(c) ? c : '_';
  while (is_digit(stem.back()) || may_number_to_a_special(stem)) stem += '_';
  return stem;
}

std::string quotable(std::string_view words) {
  std::string line(words);
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7f; };
  std::replace_if(line.begin(), line.end(), is_control, '?');
  return line;
}

}  // namespace ptxgen::detail
