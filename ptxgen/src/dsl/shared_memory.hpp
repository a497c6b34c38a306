#pragma once

#include <string>
#include <vector>

#include "ir/ir.hpp"

namespace ptxgen::detail {

/// A kernel's shared arrays.
///
/// They become `.shared` variables of their own where PTX allows that. If they pass the 48 KiB of
/// static memory, or overlap in time, they become offsets into one dynamic array.
class SharedMemory {
 public:
  /// The bytes in use after an array is added.
  u64 end_with(u64 bytes, u64 alignment) const { return round_up(top_, alignment) + bytes; }
  /// Adds an array, whose address is the source of the instruction at `statement`.
  void add(std::string name, u64 bytes, u64 alignment, std::size_t statement);

  u64 top() const { return top_; }
  void release_to(u64 top) { top_ = top; }

  /// Declares the arrays and fills in their addresses. Returns the dynamic bytes to launch with.
  std::size_t declare(ir::Module& module, ir::Function& function) const;

 private:
  struct Array {
    ir::Variable variable;
    u64 offset;
    std::size_t statement;
  };

  std::vector<Array> arrays_;
  u64 top_ = 0;
  u64 peak_ = 0;
  bool overlaps_ = false;
};

}  // namespace ptxgen::detail
