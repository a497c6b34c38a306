// Each thread's recent calls of the ops, as launches that are ready to go again.
#pragma once

#include <array>
#include <memory>
#include <ptxgen/ops/tensor.hpp>
#include <span>

#include "prepared_plan.hpp"

namespace ptxgen::ops {

/// All that an op may base its checks, its kernel and its arguments on: the device, the options,
/// each tensor's type, layout and alignment, and which tensors overlap. Calls with one signature
/// differ only in their addresses.
class Signature {
 public:
  static constexpr std::size_t kMostTensors = 19;

  /// The first tensor is there, and any other may be null.
  Signature(std::span<const u64> options, std::span<const Tensor* const> tensors);

  /// Empty for a call that is never replayed: one with an empty tensor, or a great many axes.
  std::span<const u64> words() const { return {words_.data(), size_}; }
  u64 hash() const;

  /// Those of the tensors that are there, in order, and then of any that were added.
  std::span<const u64> addresses() const { return {addresses_.data(), tensors_}; }
  /// For a new result, which is aligned and overlaps nothing.
  void add_address(const Tensor& result) { addresses_.at(tensors_++) = result.span().address; }

 private:
  std::array<u64, 160> words_;
  std::size_t size_ = 0;
  std::array<u64, kMostTensors + 1> addresses_;
  std::size_t tensors_ = 0;
};

struct CompiledKernel;

struct Replay {
  /// Only the cache keeps it, so that its bound holds.
  std::weak_ptr<const CompiledKernel> kernel;
  PreparedPlan plan;
  // Of the result.
  Type type;
  Shape shape;
};

/// This thread's, until it next calls any of these; null if it has none.
Replay* find_replay(const Signature& signature);
void keep_replay(const Signature& signature, Replay replay);
/// While one lives, the thread finds and keeps no replay. A launch can call back into the program,
/// for memory or for a signal, and an op that is called there must leave this one's plan alone.
class ReplayInUse {
 public:
  ReplayInUse();
  ~ReplayInUse();
  ReplayInUse(const ReplayInUse&) = delete;
  ReplayInUse& operator=(const ReplayInUse&) = delete;
};

/// For when the same call might get another kernel. Each thread drops its own at its next op.
void forget_replays();

}  // namespace ptxgen::ops
