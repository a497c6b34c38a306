#pragma once

#include <atomic>

#include "cpu/translate/machine_code.hpp"

namespace ptxgen::cpu::jit {

/// What a group that comes to a trace's first step must have in common with the one that was
/// traced.
struct Occasion {
  LaneMask lanes;
  u32 block_threads = 0;
  bool is_watched = false;
  bool has_worst_error = false;
  bool may_take_turn = false;

  bool operator==(const Occasion&) const = default;
};

/// A trace as machine code.
class Translation {
 public:
  /// Null if executable memory is not to be had.
  static std::unique_ptr<Translation> of(const Trace& trace, const Occasion& occasion);

  u32 steps() const { return steps_; }
  bool suits(const Occasion& occasion, u32 stop) const {
    return occasion == occasion_ && furthest_ < stop;
  }
  /// Whether the guards hold that cannot change for a group within a launch.
  bool suits(Group& group) const;
  /// If the other guards hold too, and every access is in bounds, takes the trace's steps and moves
  /// `pc` on. If not, it changes nothing and returns false.
  bool run(Group& group, u32& pc) const;

  /// Whether it has run again since it was made.
  mutable std::atomic<bool> has_served = false;

 private:
  /// Machine code, and then what the interpreter does. Either may be missing.
  struct Stage {
    Function function = nullptr;
    Call call{};
  };

  bool locate_ranges(Group& group, u64* cells) const;
  void interpret(std::span<const Step> steps, Group& group) const;

  Occasion occasion_;
  u32 end_ = 0;
  u32 furthest_ = 0;
  bool takes_turn_ = false;
  bool has_copies_ = false;
  u32 steps_ = 0;
  u32 barriers_ = 0;
  std::size_t frame_bytes_ = 0;
  Function check_settled_ = nullptr;
  Function check_ = nullptr;
  std::vector<Range> ranges_;
  std::vector<Stage> stages_;
  HostBytes pool_;
  std::shared_ptr<u8> code_;
};

}  // namespace ptxgen::cpu::jit
