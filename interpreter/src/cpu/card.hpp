// How much of a grid a GPU holds at once.
#pragma once

#include <ptxgen/target.hpp>
#include <ptxgen/type.hpp>

namespace ptxgen::cpu {

/// What one multiprocessor can hold at once.
struct Multiprocessor {
  explicit Multiprocessor(Target target);

  /// How many such blocks. Registers play no part, since only `ptxas` knows how many they need.
  int resident_blocks(u64 block_threads, std::size_t block_shared_bytes) const;

  int threads;
  int blocks;
  std::size_t reserved_shared_bytes;  ///< for each block
  std::size_t shared_bytes;
};

/// The GPU that a launch is taken to run on.
struct Card {
  /// A well-known card of that architecture, with at least so many multiprocessors.
  static Card typical(Target target, int least_processors);

  /// How many clusters it holds, if each multiprocessor holds so many blocks. There is room for
  /// one however few multiprocessors it has, since a host thread runs a whole cluster.
  u64 resident_clusters(int blocks_per_processor, u64 cluster_blocks) const;

  Target target;
  int processors = 1;
};

}  // namespace ptxgen::cpu
