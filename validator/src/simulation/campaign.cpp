#include "simulation/campaign.hpp"

#include <algorithm>

#include "simulation/machine.hpp"

namespace ptxgen::validator {
namespace {

using End = Outcome::End;
using Kind = Trial::Kind;

/// Enough for a dozen turns of a GEMM's main loop, which is several laps of its ring of stages.
constexpr u64 kPatience = 12'000;
/// The same turns take this much more work when the stored values are computed too.
constexpr u64 kCostOfValues = 4;
constexpr u64 kMixedTrials = 4;
/// While some code is unreached, more trials search for it.
constexpr u32 kSearchTrials = 24;
constexpr u64 kSearchBudget = 1'000'000;
constexpr u32 kBeyondAnyTile = 1U << 15;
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

void Campaign::attempt(const Trial& trial) {
  if (!has_budget() && !outcomes_.empty()) return;
  // Until a trial has seen the kernel's end, a long loop may be all that stands before it.
  const bool is_exploring = outcomes_.size() == 1 && outcomes_[0].end == End::Tired;
  const std::map<u64, u32> boxes = box_bytes_;
  const u64 budget = std::max(kBudget - std::min(spent_, kBudget), kSearchBudget) / 2;
  const Setting setting{
      facts_,
      slice_,
      shape_,
      dynamic_shared_bytes_,
      box_bytes_,
      is_exploring ? budget : kPatience * (slice_.has_stored_values ? kCostOfValues : 1),
      budget};
  Outcome outcome = Machine(setting, trial).run();
  spent_ += outcome.work;

  // A store races only if it changes something, so the values now have to be known.
  const bool needs_values =
      !slice_.has_stored_values &&
      std::any_of(outcome.suspicions.begin(), outcome.suspicions.end(),
                  [](const Suspicion& suspicion) { return suspicion.involves_a_store; });
  if (needs_values) slice_ = Slice(facts_, true);
  if (needs_values || box_bytes_.size() != boxes.size()) return attempt(trial);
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
  attempt({Kind::Alike, 3, 0, 2, ++seed});
  if (is_settled(outcomes_)) return std::exchange(outcomes_, {});
  // Otherwise every trial would take the same paths to the same places.
  if (has_seen(kParameter | kBlockIndex | kData)) {
    attempt({Kind::Alike, 1, 0, 4, ++seed});
    attempt({Kind::Alike, 2 * threads + 37, 1, 32, ++seed});
    attempt({Kind::Alike, 1024, 2, 256, ++seed});
    for (u32 i = 0; i < kMixedTrials; ++i) attempt({Kind::Mixed, 0, i % 3 / 2, 2U << i, ++seed});
    std::size_t needles = 0;
    for (const Slice::Needle& needle : std::set(slice_.needles)) {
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
  // Parameters that divide shared memory into parts must differ for the parts not to overlap.
  if (std::any_of(outcomes_.begin(), outcomes_.end(), may_be_overlap)) {
    attempt({Kind::Spread, threads, 0, 32, ++seed});
    attempt({Kind::Spread, 4 * threads, 0, 32, ++seed});
  }
  return std::exchange(outcomes_, {});
}

}  // namespace ptxgen::validator
