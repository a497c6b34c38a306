#include "simulation/campaign.hpp"

#include <algorithm>

#include "simulation/machine.hpp"

namespace ptxgen::validator {
namespace {

using End = Outcome::End;
using Kind = Trial::Kind;

/// Enough for a dozen turns of a GEMM's main loop, which is several laps of its ring of stages.
constexpr u64 kPatience = 12'000;
/// The same turns take about this much more work when the stored values are computed too.
constexpr u64 kCostOfValues = 4;
constexpr u64 kMixedTrials = 4;
/// While some code is unreached, more trials search for it.
constexpr u32 kSearchTrials = 24;
constexpr u32 kBeyondAnyTile = 1U << 15;
constexpr std::size_t kMostLoopBounds = 6;
constexpr u64 kFewTurns = 16;
constexpr std::size_t kMostNeedles = 24;

}  // namespace

std::vector<u32> unreached_steps(const Facts& facts, std::span<const Outcome> outcomes) {
  std::vector<u32> unreached;
  for (u32 pc = 0; pc < facts.program.steps.size(); ++pc) {
    const auto reaches = [pc](const Outcome& outcome) {
      return outcome.end != End::Rejected && outcome.activity[pc].is_seen;
    };
    if (std::none_of(outcomes.begin(), outcomes.end(), reaches) &&
        is_of_interest(facts.program.steps[pc], facts) && facts.flow.is_reachable(pc))
      unreached.push_back(pc);
  }
  return unreached;
}

Campaign::Campaign(const Facts& facts, std::optional<u64> dynamic_shared_bytes)
    : facts_(facts), dynamic_shared_bytes_(dynamic_shared_bytes), slice_(facts, false) {}

bool Campaign::has_unreached_steps() const { return !unreached_steps(facts_, outcomes_).empty(); }

Outcome Campaign::simulate(const Trial& trial, const Slice& slice, u64 patience, u64 budget) {
  const u64 left = std::max(kBudget - std::min(spent_, kBudget), kSearchBudget);
  const Setting setting{facts_,
                        slice,
                        shape_,
                        dynamic_shared_bytes_,
                        box_bytes_,
                        patience,
                        std::min(budget, left / 2)};
  Outcome outcome = Machine(setting, trial).run();
  spent_ += outcome.work;
  return outcome;
}

bool Campaign::has_new_race_with_store(const Outcome& outcome) const {
  return std::any_of(
      outcome.suspicions.begin(), outcome.suspicions.end(), [&](const Suspicion& fresh) {
        return fresh.involves_a_store &&
               std::none_of(outcomes_.begin(), outcomes_.end(),
                            [&](const Outcome& earlier) { return earlier.has(fresh); });
      });
}

void Campaign::attempt(const Trial& trial) {
  if (!has_budget() && !outcomes_.empty()) return;
  // If small sizes do not end the kernel either, its loops are long by nature.
  const bool is_exploring =
      trial.is_small() && !outcomes_.empty() && outcomes_[0].end == End::Tired;
  const std::size_t boxes = box_bytes_.size();
  Outcome outcome = simulate(trial, slice_, is_exploring ? kBudget : kPatience, kBudget);
  if (box_bytes_.size() != boxes && has_budget()) return attempt(trial);

  // A store races only if it changes something, so the trial is made again with the values.
  if (has_new_race_with_store(outcome)) {
    if (!slice_with_values_) slice_with_values_.emplace(facts_, true);
    const u64 factor = outcome.end == End::Tired ? kCostOfValues : 8 * kCostOfValues;
    std::vector<Suspicion> races = std::move(outcome.suspicions);
    outcome = simulate(trial, *slice_with_values_, kBudget, factor * outcome.work);
    outcome.apart_from_values = std::move(races);
  }
  outcomes_.push_back(std::move(outcome));
}

std::vector<Outcome> Campaign::run(
    const Shape& shape, const std::function<bool(std::span<const Outcome>)>& is_settled) {
  shape_ = shape;
  const u64 threads = round_up<u64>(shape.block.volume(), 2);
  u64 seed = 0;
  const auto has_seen = [this](Taint taints) {
    return std::any_of(outcomes_.begin(), outcomes_.end(), [taints](const Outcome& outcome) {
      return (outcome.taints_seen & taints) != 0;
    });
  };

  attempt({Kind::Alike, threads, 0, 4, ++seed});
  attempt({Kind::Alike, 1, 0, 1, ++seed});
  if (is_settled(outcomes_)) return std::exchange(outcomes_, {});
  // Otherwise every trial would take the same paths to the same places.
  if (has_seen(kParameter | kBlockIndex | kData)) {
    // What follows a long loop must be seen with whole tiles too, so that loop alone is cut short.
    std::size_t bounds = 0;
    for (const u64 bound : slice_.loop_bounds) {
      if (outcomes_[0].end != End::Tired || bounds++ == kMostLoopBounds) break;
      const Slice::Needle few{Slice::Needle::Kind::Parameter, bound, kFewTurns};
      attempt({Kind::Alike, threads, 0, 4, ++seed, few});
      if (outcomes_.back().end == End::Finished) break;
    }
    attempt({Kind::Alike, 3, 0, 3, ++seed});
    attempt({Kind::Alike, 2 * threads + 37, 1, 32, ++seed});
    attempt({Kind::Alike, 1024, 2, 256, ++seed});
    for (u32 i = 0; i < kMixedTrials; ++i) attempt({Kind::Mixed, 0, i % 3 / 2, 2U << i, ++seed});
    std::size_t needles = 0;
    for (const Slice::Needle& needle : slice_.needles) {
      if (needles++ < kMostNeedles && has_unreached_steps())
        attempt({Kind::Alike, threads, 0, 32, ++seed, needle});
    }
    const u64 search_end = spent_ + kSearchBudget;
    for (u32 i = 0; i < kSearchTrials && spent_ < search_end && has_unreached_steps(); ++i) {
      const Kind kind = i == 0 ? Kind::Alike : i % 4 == 0 ? Kind::Mixed : Kind::Extreme;
      attempt({kind, kBeyondAnyTile, i % 3 / 2, i % 4 == 1 ? kBeyondAnyTile / 2 : 128, ++seed});
    }
  }
  const auto may_be_overlap = [](const Outcome& outcome) {
    return std::any_of(
        outcome.suspicions.begin(), outcome.suspicions.end(),
        [](const Suspicion& suspicion) { return (suspicion.taint & kParameter) != 0; });
  };
  // Parameters that divide shared memory into parts must differ for the parts not to overlap,
  // and one that is the width of a group may have to fit a warp.
  if (std::any_of(outcomes_.begin(), outcomes_.end(), may_be_overlap)) {
    attempt({Kind::Alike, kWarpLanes / 2, 0, 32, ++seed});
    attempt({Kind::Spread, threads, 0, 32, ++seed});
    attempt({Kind::Spread, 4 * threads, 0, 32, ++seed});
  }
  return std::exchange(outcomes_, {});
}

}  // namespace ptxgen::validator
