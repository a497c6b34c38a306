#pragma once

#include <array>
#include <optional>
#include <ptxgen/type.hpp>

namespace ptxgen::cpu {

/// A block's barriers. They count warps, as a GPU's do.
class Barriers {
 public:
  static constexpr u32 kCount = 16;

  explicit Barriers(u32 warps = 0) : warps_(warps), live_warps_(warps) {}

  /// How often the barrier has opened. Whoever waits, waits for this to change.
  u64 phase(u32 barrier) const { return states_[barrier].phase; }

  /// One warp arrives. Without a count the barrier waits for every live warp.
  void arrive(u32 barrier, std::optional<u32> warps) {
    State& state = states_[barrier];
    state.expected = warps.value_or(warps_);
    ++state.arrived;
    open_if_full(state);
  }

  void retire_warp() {
    --live_warps_;
    for (State& state : states_) open_if_full(state);
  }

 private:
  struct State {
    u32 arrived = 0;
    u32 expected = 0;
    u64 phase = 0;
  };

  void open_if_full(State& state) const {
    if (state.arrived == 0 ||
        state.arrived < (state.expected == warps_ ? live_warps_ : state.expected))
      return;
    state.arrived = 0;
    ++state.phase;
  }

  u32 warps_;
  u32 live_warps_;
  std::array<State, kCount> states_{};
};

}  // namespace ptxgen::cpu
