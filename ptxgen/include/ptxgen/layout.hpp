#pragma once

#include <cstdint>

namespace ptxgen {

/// Which axis of a matrix or a tensor is contiguous: the last, or the first.
enum class Layout : std::uint8_t { RowMajor, ColumnMajor };

}  // namespace ptxgen
