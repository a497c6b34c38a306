#pragma once

#include <set>

#include "rules/findings.hpp"
#include "simulation/inputs.hpp"
#include "simulation/values.hpp"

namespace ptxgen::validator {

/// Something that went wrong in one trial. It may be the trial's own fault, for choosing values
/// that the kernel was never meant to get; verdict.cpp decides.
struct Suspicion {
  /// Those that the verdict weighs in a way of their own.
  enum class Cause : std::uint8_t {
    Other,
    RepeatedKey,  ///< two threads update one bin of a tally
    MissedStore,  ///< a thread skipped a barrier, and another then read what it was to write
    OwnData,      ///< a barrier lacks threads, and data of their own decided whether they came
  };

  Draft draft;
  u32 step = kNone;
  u32 other_step = kNone;  ///< the earlier access of a race
  u32 object = kNone;      ///< the array that it concerns
  Taint taint = 0;         ///< of the addresses
  bool involves_a_store = false;
  Cause cause = Cause::Other;

  using Key = std::tuple<std::string_view, u32, u32>;
  Key key() const { return {draft.rule, std::min(step, other_step), std::max(step, other_step)}; }
  bool concerns(u32 index) const {
    return index != kNone && (step == index || other_step == index);
  }
  /// Whether one of the others is of the same rule, and has a step in common with this.
  bool is_among(std::span<const Suspicion> others) const {
    return std::any_of(others.begin(), others.end(), [this](const Suspicion& other) {
      return draft.rule == other.draft.rule && (concerns(other.step) || concerns(other.other_step));
    });
  }
};

/// What one trial showed.
struct Outcome {
  enum class End : std::uint8_t {
    Finished,
    Deadlocked,
    Tired,     ///< its budget ran out
    Blinded,   ///< it met something that may synchronise in an unknown way
    Rejected,  ///< the kernel trapped, or did what only impossible inputs could make it do
  };
  /// How much a step was executed.
  struct Activity {
    bool is_seen = false;  ///< even if only with its guard false
    u32 threads = 0;
    u32 most_by_a_warp = 0;
    u64 total = 0;  ///< over threads; for a wait, only when it succeeded
  };

  Trial trial;
  Parameters parameters{};
  End end = End::Finished;
  u32 last_step = kNone;           ///< where it ended, if not by finishing
  std::vector<u32> stuck_steps{};  ///< after a deadlock, where threads wait
  u64 work = 0;
  std::vector<Suspicion> suspicions{};
  /// The races that there would be if no store happened to leave a value as it was.
  std::vector<Suspicion> apart_from_values{};
  std::vector<Activity> activity{};
  u32 skipped_call = kNone;  ///< a call that could not be followed

  /// How far a step went outside its array, in the first warp that it did so in.
  struct Overrun {
    u32 warp = 0;
    s64 furthest = 0;
    bool is_repeated = false;
  };
  /// The steps that left an array, for whatever reason, and those arrays.
  std::map<u32, Overrun> overruns{};
  std::set<u32> overrun_objects{};
  std::set<u32> touched_objects{};
  /// Whether an access left its array although its address was in no way made up.
  bool strays_by_itself = false;
  u32 first_stray = kNone;  ///< the lowest thread of a block that did so
  /// The taints of the addresses that read shared bytes which nobody ever wrote, if any did.
  std::optional<Taint> reads_of_nothing{};
  /// Whether a thread skipped a barrier, in a way that may be harmless.
  bool has_skips = false;
  bool forks_on_own_data = false;
  /// Whether each static array was, for the most part, written.
  bool fills_arrays = false;
  /// Whether a parameter or data held some threads back, in a test that no block index is in.
  bool is_limited_by_inputs = false;
  Taint taints_seen = 0;  ///< in conditions and shared addresses

  /// Whether it has the same pair of steps under the same rule.
  bool has(const Suspicion& suspicion) const {
    return std::any_of(suspicions.begin(), suspicions.end(),
                       [&](const Suspicion& own) { return own.key() == suspicion.key(); });
  }
};

}  // namespace ptxgen::validator
