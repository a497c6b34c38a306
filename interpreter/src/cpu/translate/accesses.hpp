#pragma once

#include "cpu/translate/registers.hpp"

namespace ptxgen::cpu::jit {

/// Traces the steps that move data between lanes or touch memory. Each function is false, having
/// changed no register, if it cannot.
///
/// A pass goes a vector at a time, and the interpreter a step at a time. So that even a race ends
/// the same way in both, a store shares its pass with no other access to its memory.
class Accesses {
 public:
  Accesses(Trace& trace, Registers& registers)
      : trace_(trace), graph_(trace.graph), registers_(registers) {}

  /// Whether a step is one that these take, given shapes.
  static bool can_take(const Step& step);

  /// The active lanes are those of the trace in which the guard holds.
  bool take(const Step& step, LaneMask active);
  bool shuffle(const Step& step);

 private:
  /// The last passes that read and wrote a memory.
  struct Traffic {
    std::optional<u32> read;
    std::optional<u32> written;
  };
  using RangeKey = std::tuple<Space, Space, Access, ScalarId, u32>;

  bool load(const Step& step, LaneMask active);
  bool store(const Step& step, LaneMask active);
  bool copy(const Step& step, LaneMask active);

  /// Adds the lanes' places to a range. Each lane touches `bytes`, or else its entry in `sizes`.
  std::optional<Footprint> locate(const Address& address, LaneMask lanes, u32 bytes, Access access,
                                  const PerLane<u8>* sizes = nullptr);
  /// Keeps a footprint, in a pass where it may be, and returns its index.
  u32 place(const Footprint& footprint);

  Trace& trace_;
  Graph& graph_;
  Registers& registers_;
  std::map<RangeKey, u32> ranges_;
  Traffic shared_;
  Traffic elsewhere_;
};

}  // namespace ptxgen::cpu::jit
