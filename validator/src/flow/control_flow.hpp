#pragma once

#include "flow/program.hpp"

namespace ptxgen::validator {

/// A program's basic blocks, and which can follow which.
class ControlFlow {
 public:
  explicit ControlFlow(const Program& program);

  u32 block_of(u32 step) const { return block_of_[step]; }
  const std::vector<u32>& predecessors(u32 block) const { return predecessors_[block]; }

  /// Whether a thread at one step may later come to another. In a huge function, always true.
  bool reaches(u32 from, u32 to) const;
  bool is_reachable(u32 step) const { return step == 0 || reaches(0, step); }

 private:
  void find_descendants();

  std::vector<u32> block_of_;
  std::vector<std::vector<u32>> predecessors_;
  std::size_t row_words_ = 0;
  std::vector<u64> descendants_;  ///< a row of bits for each block
};

}  // namespace ptxgen::validator
