// Warp specialisation, from sm_90a: one thread of a block loads while its warpgroups compute.
#pragma once

#include <ptxgen/dsl/builder.hpp>

namespace ptxgen {

/// Four consecutive warps, which issue `wgmma` together.
constexpr int kWarpgroupSize = 4 * kWarpSize;

/// One of the warpgroups that compute. All of its threads must take part in each call.
class Consumer {
 public:
  /// Its rank among the block's consumers.
  const Val<u32>& index() const { return index_; }
  int count() const { return k_->threads() / kWarpgroupSize - 1; }
  Builder& builder() const { return *k_; }

  /// Waits for the warpgroup's threads, and orders their memory accesses.
  void barrier() const;
  /// The same for the threads of every consumer.
  void barrier_with_all() const;
  /// A barrier() that also says whether the condition holds in any of the warpgroup's threads.
  Val<bool> any(Arg<bool> condition) const;
  /// Runs `body` in one of the warpgroup's threads, always the same.
  void in_one_thread(const Builder::Body& body) const;

  // Consumers can take turns, in order of rank and round again, so that one has the tensor cores
  // while the others do the rest. Every turn that is passed must be awaited before the next is
  // passed to that consumer: leave out the wait for the first turn, and the passing of the last.

  void await_turn(Arg<bool> when) const;
  void pass_turn(Arg<bool> when) const;

 private:
  friend struct Roles;
  Consumer(Builder& k, const Val<u32>& warp) : k_(&k), warp_(warp), index_(warp / 4 - 1) {}

  Builder* k_;
  Val<u32> warp_;
  Val<u32> index_;
};

/// Divides a block of three or four warpgroups. The first gives up its registers to the others.
struct Roles {
  /// Run by a single thread.
  Builder::Body producer;
  std::function<void(const Consumer&)> consumer;
  /// A multiple of 8, from 24. The consumers share what is left of a multiprocessor's.
  int producer_registers = 32;
  /// Whether to call Builder::await_earlier_kernel(), after the channels have opened.
  bool starts_early = false;
  /// If set, a single thread of another warp runs it, to start the MMAs of tensor memory. In a pair
  /// of blocks, only the first has one.
  Builder::Body issuer{};

  /// The shape of a block with that many consumers.
  static Dim3 block(int consumers) { return {static_cast<u32>((consumers + 1) * kWarpgroupSize)}; }

  /// Opens the channels made so far, and emits the roles. Only TensorMemory::close() may follow.
  void run(Builder& k, Site site = Site::current()) const;
};

}  // namespace ptxgen
