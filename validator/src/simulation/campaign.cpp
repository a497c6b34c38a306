#include "simulation/campaign.hpp"

#include <algorithm>

#include "simulation/machine.hpp"

namespace ptxgen::validator {
namespace {

using End = Outcome::End;
using Kind = Trial::Kind;
using Probe = Trial::Probe;

/// Enough for a dozen turns of a GEMM's main loop, which is several laps of its ring of stages.
constexpr u64 kPatience = 12'000;
/// The same turns take about this much more work when the stored values are computed too.
constexpr u64 kCostOfValues = 4;
constexpr u64 kMixedTrials = 4;
/// While some code is unreached, more trials search for it.
constexpr u32 kSearchTrials = 24;
/// Most of these end at once, where the kernel checks the lengths that it has loaded.
constexpr u32 kLengthTrials = 1500;
constexpr u32 kBeyondAnyTile = 1U << 15;
constexpr u32 kCommonTile = 128;
constexpr std::size_t kMostLoopBounds = 6;
constexpr u64 kFewTurns = 16;
constexpr std::size_t kMostNeedles = 24;
constexpr double kLargeFloat = 1024;

bool reads_grid_size(const Program& program) {
  return std::any_of(program.registers.begin(), program.registers.end(), [](const Register& reg) {
    return reg.kind == Register::Kind::Special &&
           reg.index == static_cast<u32>(isa::Special::Nctaid);
  });
}

/// It takes many trials to hit on good lengths. A large block is often persistent, and would spend
/// long on each wrong guess. A small one soon ends, and may have long inner loops.
u64 patience_with_lengths(const Shape& shape) {
  return shape.block.volume() > kCommonTile ? kPatience / 3 : 3 * kPatience;
}

bool is_extra(const Trial& trial) {
  return trial.is_probe() || trial.is_variation() || trial.kind == Kind::Ragged ||
         trial.kind == Kind::Lengths;
}

auto steps_seen(const Outcome& outcome) {
  return std::count_if(outcome.activity.begin(), outcome.activity.end(),
                       [](const Outcome::Activity& step) { return step.is_seen; });
}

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

bool Campaign::can_afford(const Trial& trial) const {
  // Without its answer, bins that each thread keeps to itself would be taken for shared ones.
  if (trial.probe == Probe::SameData && has_budget()) return true;
  if (trial.is_variation()) return spent_on_variations_ < kVariationBudget;
  return is_extra(trial) ? spent_on_extras_ < kExtraBudget : has_budget();
}

Outcome Campaign::simulate(const Trial& trial, const Slice& slice, u64 patience, u64 budget) {
  const u64 left = is_extra(trial) ? kSearchBudget
                                   : std::max(kBudget - std::min(spent_, kBudget), kSearchBudget);
  const Setting setting{facts_,
                        slice,
                        shape_,
                        dynamic_shared_bytes_,
                        box_bytes_,
                        patience,
                        std::min(budget, left / 2)};
  Outcome outcome = Machine(setting, trial).run();
  (trial.is_variation() ? spent_on_variations_
   : is_extra(trial)    ? spent_on_extras_
                        : spent_) += outcome.work;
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
  if (!can_afford(trial) && !outcomes_.empty()) return;
  // If small sizes do not end the kernel either, its loops are long by nature.
  const bool is_exploring =
      trial.is_small() && !outcomes_.empty() && outcomes_[0].end == End::Tired;
  const std::size_t boxes = box_bytes_.size();
  const u64 patience = trial.kind == Kind::Lengths ? patience_with_lengths(shape_) : kPatience;
  Outcome outcome = simulate(trial, slice_, is_exploring ? kBudget : patience, kBudget);
  if (box_bytes_.size() != boxes && can_afford(trial)) return attempt(trial);

  // A store races only if it changes something, so the trial is made again with the values.
  const bool seeks_races = trial.probe != Probe::SameData && trial.probe != Probe::WildData;
  if (seeks_races && has_new_race_with_store(outcome)) {
    if (!slice_with_values_) slice_with_values_.emplace(facts_, true);
    const u64 factor = outcome.end == End::Tired ? kCostOfValues : 8 * kCostOfValues;
    std::vector<Suspicion> races = std::move(outcome.suspicions);
    outcome = simulate(trial, *slice_with_values_, kBudget, factor * outcome.work);
    outcome.apart_from_values = std::move(races);
  }
  outcomes_.push_back(std::move(outcome));
}

/// Looks for inputs that lead to the code which no trial has reached.
void Campaign::search(u64 threads) {
  std::size_t needles = 0;
  for (const Slice::Needle& needle : slice_.needles) {
    if (needles++ < kMostNeedles && has_unreached_steps())
      attempt({Kind::Alike, threads, 0, 32, ++seed_, needle});
  }
  const u64 search_end = spent_ + kSearchBudget;
  for (u32 i = 0; i < kSearchTrials && spent_ < search_end && has_unreached_steps(); ++i) {
    const Kind kind = i == 0 ? Kind::Alike : i % 4 == 0 ? Kind::Mixed : Kind::Extreme;
    attempt({kind, kBeyondAnyTile, i % 3 / 2, i % 4 == 1 ? kBeyondAnyTile / 2 : 128, ++seed_});
  }
  // Sequences whose lengths are in memory must be long, yet within the lengths of their arrays.
  const u64 lengths_end = spent_on_extras_ + (slice_.loops_on_data ? 5 * kSearchBudget : 0);
  bool is_wanted = has_unreached_steps();
  for (u32 i = 0; i < kLengthTrials && spent_on_extras_ < lengths_end && is_wanted; ++i) {
    attempt({Kind::Lengths, u64{2} * kCommonTile, i / 2 % 7 * (i % 5), 4, ++seed_});
    if (outcomes_.back().trial.kind == Kind::Lengths && outcomes_.back().end == End::Rejected) {
      outcomes_.pop_back();
    } else {
      is_wanted = has_unreached_steps();
    }
  }
  // The tiles on a diagonal, say, need long and unequal lengths in a grid of few blocks.
  const u64 ragged_end = spent_on_extras_ + kSearchBudget;
  for (u32 i = 0; i < kSearchTrials && spent_on_extras_ < ragged_end && has_unreached_steps(); ++i)
    attempt({Kind::Ragged, kCommonTile, 0, 4, ++seed_});
}

/// Whether the kernel accepted the inputs. The outcome is kept only if it reached new code.
bool Campaign::try_variation(const Trial& trial) {
  const std::size_t unreached = unreached_steps(facts_, outcomes_).size();
  if (unreached == 0 || !can_afford(trial)) return false;
  attempt(trial);
  const bool is_accepted = outcomes_.back().end != End::Rejected;
  if (unreached_steps(facts_, outcomes_).size() == unreached) outcomes_.pop_back();
  return is_accepted;
}

/// Starts from the trial that saw the most, for code that chance is slow to hit on. Each float is
/// made large in turn. Then every integer that the kernel lets be 1 becomes 1, which leads to such
/// cases as one query with a narrow window on a long sequence.
void Campaign::vary() {
  const auto worth = [](const Outcome& each) {
    return each.end == End::Rejected ? 0 : steps_seen(each);
  };
  const Outcome& best =
      *std::max_element(outcomes_.begin(), outcomes_.end(),
                        [&](const Outcome& a, const Outcome& b) { return worth(a) < worth(b); });
  const Parameters parameters = best.parameters;
  Trial trial = best.trial;
  for (const auto& [address, type] : parameters.floats) {
    trial.changes = {{address, isa::encode_float(kLargeFloat, type)}};
    try_variation(trial);
  }
  trial.changes.clear();
  trial.block_index = 0;  // the others may be left with nothing to do
  for (const auto& [address, value] : parameters.integers) {
    if (value == 1) continue;
    trial.changes[address] = 1;
    if (!try_variation(trial)) trial.changes.erase(address);
  }
}

/// Tries the odd inputs that the ordinary trials have given cause for.
void Campaign::probe(u64 threads) {
  const auto ask = [&](Probe question, u32 data_range, std::optional<Slice::Needle> needle = {}) {
    attempt({Kind::Alike, threads, 0, data_range, ++seed_, needle, question});
  };
  const bool forks_on_own_data =
      std::any_of(outcomes_.begin(), outcomes_.end(),
                  [](const Outcome& each) { return each.forks_on_own_data; });
  const bool has_repeated_key =
      std::any_of(outcomes_.begin(), outcomes_.end(), [](const Outcome& each) {
        return std::any_of(each.suspicions.begin(), each.suspicions.end(),
                           [](const Suspicion& suspicion) {
                             return suspicion.cause == Suspicion::Cause::RepeatedKey;
                           });
      });
  // Each is asked with an odd and an even seed.
  for (int i = 0; has_repeated_key && i < 2; ++i) ask(Probe::SameData, 1);
  for (int i = 0; forks_on_own_data && i < 2; ++i) ask(Probe::WildData, 4);
  if (!slice_.loop_bounds.empty()) ask(Probe::EmptyLoops, 4);
  std::size_t bounds = 0;
  for (const u64 bound : slice_.loop_bounds) {
    if (slice_.loop_bounds.size() == 1 || bounds++ == kMostLoopBounds) break;
    ask(Probe::EmptyLoop, 4, Slice::Needle{Slice::Needle::Kind::Parameter, bound, 0});
  }
  seed_ |= 1;  // so that the next is even, and its data all 0
  if (slice_.loops_on_data) ask(Probe::EmptyLoop, 1);
}

std::vector<Outcome> Campaign::run(
    const Shape& shape, const std::function<bool(std::span<const Outcome>)>& is_settled) {
  shape_ = shape;
  const u64 threads = round_up<u64>(shape.block.volume(), 2);
  seed_ = 0;
  const auto has_seen = [this](Taint taints) {
    return std::any_of(outcomes_.begin(), outcomes_.end(), [taints](const Outcome& outcome) {
      return (outcome.taints_seen & taints) != 0;
    });
  };

  attempt({Kind::Alike, threads, 0, 4, ++seed_});
  attempt({Kind::Alike, 1, 0, 1, ++seed_});
  if (is_settled(outcomes_)) return std::exchange(outcomes_, {});
  // Otherwise every trial would take the same paths to the same places.
  if (has_seen(kParameter | kBlockIndex | kData)) {
    // What follows a long loop must be seen with whole tiles too, so that loop alone is cut short.
    std::size_t bounds = 0;
    for (const u64 bound : slice_.loop_bounds) {
      if (outcomes_[0].end != End::Tired || bounds++ == kMostLoopBounds) break;
      const Slice::Needle few{Slice::Needle::Kind::Parameter, bound, kFewTurns};
      attempt({Kind::Alike, threads, 0, 4, ++seed_, few});
      if (outcomes_.back().end == End::Finished) break;
    }
    attempt({Kind::Alike, 3, 0, 3, ++seed_});
    attempt({Kind::Alike, 2 * threads + 37, 1, 32, ++seed_});
    attempt({Kind::Alike, 1024, 2, 256, ++seed_});
    for (u32 i = 0; i < kMixedTrials; ++i) attempt({Kind::Mixed, 0, i % 3 / 2, 2U << i, ++seed_});
    search(threads);
    if (has_unreached_steps()) vary();
    // In the grids above, a grid-stride loop gives each thread at most one turn.
    if (!slice_.loop_bounds.empty() && reads_grid_size(facts_.program))
      attempt({Kind::Alike, 3 * threads, 0, 4, ++seed_});
  }
  const auto may_be_overlap = [](const Outcome& outcome) {
    return std::any_of(
        outcome.suspicions.begin(), outcome.suspicions.end(),
        [](const Suspicion& suspicion) { return (suspicion.taint & kParameter) != 0; });
  };
  // Parameters that divide shared memory into parts must differ for the parts not to overlap,
  // and one that is the width of a group may have to fit a warp.
  if (std::any_of(outcomes_.begin(), outcomes_.end(), may_be_overlap)) {
    attempt({Kind::Alike, kWarpLanes / 2, 0, 32, ++seed_});
    attempt({Kind::Spread, threads, 0, 32, ++seed_});
    attempt({Kind::Spread, 4 * threads, 0, 32, ++seed_});
  }
  probe(threads);
  return std::exchange(outcomes_, {});
}

}  // namespace ptxgen::validator
