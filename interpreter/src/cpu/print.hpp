#pragma once

#include <functional>
#include <ptxgen/type.hpp>
#include <string>
#include <string_view>

namespace ptxgen::cpu {

/// How a kernel's `printf` reaches the kernel's memory. Either function may throw.
struct PrintSource {
  /// The next argument, which has 4 or 8 bytes.
  std::function<u64(u32 bytes)> next_argument;
  /// The text at an address, up to its NUL or to a count of characters.
  std::function<std::string(u64 address, std::size_t limit)> text_at;
};

/// What `printf` prints. A conversion that CUDA lacks, such as `%n`, is printed as it is written.
std::string format_like_printf(std::string_view format, const PrintSource& source);

}  // namespace ptxgen::cpu
