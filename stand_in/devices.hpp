#pragma once

#include "objects.hpp"

namespace ptxgen::standin {

/// What one multiprocessor of a GPU can hold at once.
struct Multiprocessor {
  explicit Multiprocessor(const Gpu& gpu);

  int threads;
  int blocks;
  std::size_t reserved_shared_bytes;  ///< for each block
  std::size_t shared_bytes;
};

}  // namespace ptxgen::standin
