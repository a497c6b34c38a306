#pragma once

#include <string>

#include "cpu/block.hpp"

namespace ptxgen::cpu {

/// How many of a launch's clusters may have begun and not ended.
class Residency {
 public:
  /// Throws Unsupported if the interpreter has no room for even one.
  explicit Residency(const Job& job);

  u64 clusters() const { return clusters_; }
  /// As many as the job's card holds, unless the interpreter has no room for them.
  u64 most() const { return std::min(on_card_, in_memory_); }
  bool is_limited_by_card() const { return on_card_ <= in_memory_; }
  /// How many more may begin, to find out whether the residents wait for them.
  u64 spare() const { return spare_; }
  /// Why the card holds no more, as a sentence.
  std::string explain() const;

 private:
  const Job& job_;
  std::size_t shared_bytes_;
  int blocks_per_processor_;
  u64 clusters_;
  u64 on_card_;
  u64 in_memory_;
  u64 spare_;
};

}  // namespace ptxgen::cpu
