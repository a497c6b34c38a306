#pragma once

#include "simulation/outcome.hpp"

namespace ptxgen::validator {

/// Runs an entry through the trials that it calls for, within one budget for all its shapes.
class Campaign {
 public:
  Campaign(const Facts& facts, std::optional<u64> dynamic_shared_bytes);

  /// The probes come last. Stops after the first two trials if `is_settled` says of them that more
  /// would add nothing.
  std::vector<Outcome> run(const Shape& shape,
                           const std::function<bool(std::span<const Outcome>)>& is_settled);
  bool has_budget() const { return spent_ < kBudget; }

 private:
  /// A unit of work takes a few tenths of a microsecond at most. Counting work, not time, gives the
  /// same findings on every machine.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION  // most of a fuzzer's loops never end
  static constexpr u64 kBudget = 30'000;
#else
  static constexpr u64 kBudget = 6'000'000;
#endif
  /// The part that may go on a search for unreached code.
  static constexpr u64 kSearchBudget = kBudget / 6;
  /// Probes and ragged trials have this much besides, so that they never crowd out a shape.
  static constexpr u64 kExtraBudget = kBudget;
  /// And so have variations.
  static constexpr u64 kVariationBudget = kBudget / 3;

  bool can_afford(const Trial& trial) const;
  void attempt(const Trial& trial);
  void search(u64 threads);
  void vary();
  bool try_variation(const Trial& trial);
  void probe(u64 threads);
  Outcome simulate(const Trial& trial, const Slice& slice, u64 patience, u64 budget);
  bool has_new_race_with_store(const Outcome& outcome) const;
  bool has_unreached_steps() const;

  const Facts& facts_;
  std::optional<u64> dynamic_shared_bytes_;
  Slice slice_;
  std::optional<Slice> slice_with_values_;
  u64 spent_ = 0;
  u64 spent_on_extras_ = 0;
  u64 spent_on_variations_ = 0;
  Shape shape_;
  u64 seed_ = 0;
  std::map<u64, u32> box_bytes_;
  std::vector<Outcome> outcomes_;
};

/// The steps of interest that none of the trials came to.
std::vector<u32> unreached_steps(const Facts& facts, std::span<const Outcome> outcomes);

}  // namespace ptxgen::validator
