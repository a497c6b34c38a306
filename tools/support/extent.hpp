#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <ptxgen/error.hpp>
#include <ptxgen/type.hpp>

#include "support/text.hpp"

namespace ptxgen::tools {

/// Reads `X[,Y[,Z]]`. Throws ArgumentError, naming the option.
inline Dim3 parse_extent(std::string_view option, std::string_view text) {
  std::vector<u32> sizes;
  for (const std::string_view piece : split(text, ','))
    sizes.push_back(number_in<u32>(piece).value_or(0));
  if (sizes.size() > 3 || std::find(sizes.begin(), sizes.end(), 0) != sizes.end()) {
    throw ArgumentError(
        fmt::format("{} takes X[,Y[,Z]], each from 1 to 2^32 - 1, not '{}'", option, text));
  }
  sizes.resize(3, 1);
  return {sizes[0], sizes[1], sizes[2]};
}

}  // namespace ptxgen::tools
