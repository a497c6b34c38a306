// Turns trials into findings: those that hold under every shape that the kernel seems meant for.
#include <fmt/format.h>

#include <algorithm>

#include "rules/checks.hpp"
#include "simulation/campaign.hpp"
#include "simulation/machine.hpp"
#include "simulation/shapes.hpp"
#include "simulation/verdict.hpp"

namespace ptxgen::validator {
namespace {

using End = Outcome::End;

/// How well a block's shape suits a kernel's arrays. One that `.maxntid` names has the kernel's
/// word for it, unless the arrays are plainly meant for a smaller block.
enum class Fit : std::uint8_t {
  Overruns,
  StaysInBounds,
  Snug,  ///< it fills the arrays, and reads nothing unwritten
  Named,
  NamedAndSnug,
};

/// What came of one shape.
struct Hearing {
  Fit fit = Fit::Overruns;
  std::vector<Suspicion> upheld;
  std::optional<Draft> gap;  ///< what the trials did not see
  Dim3 cluster;

  bool is_clean() const {
    return std::all_of(upheld.begin(), upheld.end(),
                       [](const Suspicion& each) { return each.draft.severity == Severity::Note; });
  }
  bool has(std::string_view name) const {
    return std::any_of(upheld.begin(), upheld.end(),
                       [name](const Suspicion& each) { return each.draft.rule == name; });
  }
  /// Whether it has a fault at which trials stop.
  bool is_halted() const {
    return has(rule::kBarrierDeadlock) || has(rule::kRegisterBudget) ||
           has(rule::kDivergentBarrier);
  }
};

/// What the best-fitting shapes so far have in common.
struct Consensus {
  std::optional<Hearing> shared;

  void add(const Hearing& hearing) {
    if (!shared || hearing.fit > shared->fit) shared = hearing;
    if (hearing.fit != shared->fit) return;
    // A kernel is not meant for a cluster in which it hangs, if it runs in another.
    if (hearing.cluster != shared->cluster && hearing.is_halted() && !shared->is_halted()) return;
    if (!hearing.gap || (shared->gap && shared->is_halted())) shared->gap = hearing.gap;
    std::erase_if(shared->upheld,
                  [&](const Suspicion& each) { return !each.is_among(hearing.upheld); });
  }

  /// Whether a hearing has every fault that is still shared.
  bool is_echoed_by(const Hearing& hearing) const {
    return shared &&
           std::all_of(shared->upheld.begin(), shared->upheld.end(), [&](const Suspicion& each) {
             return each.draft.severity == Severity::Note || each.is_among(hearing.upheld);
           });
  }

  /// Whether a shape that fits no better than this could still change the findings.
  bool is_open_to(Fit best) const {
    return !shared || shared->fit < best || (shared->fit == best && !shared->is_clean());
  }
};

Draft incomplete(const ir::Origin& origin, std::string message) {
  return {rule::kIncompleteAnalysis, Severity::Note, origin, std::move(message)};
}

std::optional<Draft> find_gap(const Facts& facts, std::span<const Outcome> outcomes) {
  const auto origin_of = [&](u32 step) {
    const ir::Origin& origin = facts.program.steps[step].instruction->origin;
    return origin.line != 0 ? origin : facts.program.function->origin;
  };
  const auto ended = [&](End end) {
    const auto found = std::find_if(outcomes.begin(), outcomes.end(),
                                    [end](const Outcome& outcome) { return outcome.end == end; });
    return found != outcomes.end() ? &*found : nullptr;
  };
  if (const Outcome* blinded = ended(End::Blinded))
    return incomplete(origin_of(blinded->last_step),
                      "the simulation stops here, since it cannot tell what this orders");
  for (const Outcome& outcome : outcomes) {
    if (outcome.skipped_call != kNone)
      return incomplete(origin_of(outcome.skipped_call),
                        "the simulation does not follow this recursive or indirect call");
  }
  const std::vector<u32> unreached = unreached_steps(facts, outcomes);
  if (ended(End::Finished) == nullptr && ended(End::Tired) != nullptr)
    return incomplete(origin_of(ended(End::Tired)->last_step),
                      "the simulation's budget ran out here, before any trial had finished");
  // Where nothing made up steered it, what a finished trial did not reach is dead in this shape.
  const bool is_dead = outcomes[0].end == End::Finished && outcomes[0].taints_seen == 0;
  if (unreached.empty() || is_dead) return std::nullopt;
  return incomplete(origin_of(unreached[0]),
                    fmt::format("no trial came to this instruction{}",
                                unreached.size() > 1
                                    ? fmt::format(", or to {} other shared accesses and barriers",
                                                  unreached.size() - 1)
                                    : ""));
}

/// The best that a shape can turn out to be.
Fit best_fit(const Facts& facts, const Shape& shape) {
  return has_named_volume(facts.program, shape.block) ? Fit::NamedAndSnug : Fit::Snug;
}

Hearing hear(const Facts& facts, const Shape& shape, std::span<const Outcome> with_probes) {
  const std::span<const Outcome> outcomes(
      with_probes.begin(), std::find_if(with_probes.begin(), with_probes.end(),
                                        [](const Outcome& each) { return each.trial.is_probe(); }));
  Hearing hearing{Fit::StaysInBounds, uphold(facts, with_probes), find_gap(facts, outcomes),
                  shape.cluster};
  const auto is_snug = [](const Outcome& outcome) {
    return outcome.end != End::Rejected && outcome.fills_arrays && !outcome.reads_of_nothing &&
           outcome.overruns.empty();
  };
  const auto is_void = [](const Outcome& outcome) {
    return outcome.end == End::Rejected ||
           (outcome.end == End::Blinded && outcome.strays_by_itself);
  };
  const bool is_named = is_named_shape(facts.program, shape.block);
  if (std::all_of(outcomes.begin(), outcomes.end(), is_void)) {
    hearing.fit = Fit::Overruns;
  } else if (hearing.has(rule::kSharedOutOfBounds)) {
    const bool is_a_warp_too_large =
        std::any_of(outcomes.begin(), outcomes.end(), [&](const Outcome& each) {
          return u64{each.first_stray} + kWarpLanes <= shape.block.volume();
        });
    hearing.fit = is_named && !is_a_warp_too_large ? Fit::Named : Fit::Overruns;
  } else if (std::any_of(outcomes.begin(), outcomes.end(), is_snug) ||
             (is_named && hearing.is_clean())) {
    hearing.fit = best_fit(facts, shape);
  } else if (is_named) {
    hearing.fit = Fit::Named;
  }
  return hearing;
}

std::optional<Dim3> given_block(const ValidateOptions& options, const std::string& entry) {
  for (const std::string& name : {entry, std::string()}) {
    if (const auto found = options.blocks.find(name); found != options.blocks.end())
      return found->second;
  }
  return std::nullopt;
}

}  // namespace

bool check_by_simulation(const Facts& facts, const ValidateOptions& options, Findings& out) {
  const ir::Function& entry = *facts.program.function;
  std::vector<Shape> shapes = plausible_shapes(facts, given_block(options, entry.name));
  std::erase_if(shapes, [&](const Shape& shape) { return !Machine::can_hold(facts, shape); });
  if (shapes.empty()) {
    out.add(incomplete(entry.origin,
                       "the block, its cluster or its shared memory is too large to simulate"));
    return false;
  }

  Campaign campaign(facts, options.shared_bytes);
  Consensus consensus;
  std::size_t heard = 0;
  // A later shape matters only if it fits as well as the best so far, and lacks one of its faults.
  const auto is_settled = [&](std::span<const Outcome> first_trials) {
    if (!consensus.shared) return false;
    const Hearing hearing = hear(facts, shapes[heard], first_trials);
    return hearing.fit == Fit::Overruns ||
           (consensus.shared->fit == best_fit(facts, shapes[heard]) &&
            consensus.is_echoed_by(hearing));
  };

  const auto is_open = [&] {
    return heard < shapes.size() && consensus.is_open_to(best_fit(facts, shapes[heard]));
  };
  for (; is_open() && campaign.has_budget(); ++heard)
    consensus.add(hear(facts, shapes[heard], campaign.run(shapes[heard], is_settled)));
  if (is_open()) {
    out.add(incomplete(
        entry.origin,
        fmt::format(
            "the budget allowed {} of {} plausible block shapes; name the true one with --block",
            heard, shapes.size())));
  }
  if (!consensus.shared) return false;
  Hearing& agreed = *consensus.shared;
  // A pipeline's counts hold for one size of cluster, which may be among those not tried.
  if (is_open() && shapes.back().cluster != shapes.front().cluster) {
    std::erase_if(agreed.upheld,
                  [](const Suspicion& each) { return each.draft.rule == rule::kBarrierDeadlock; });
  }
  for (const Suspicion& suspicion : agreed.upheld) out.add_sparingly(suspicion.draft, entry);
  if (agreed.gap) agreed.is_halted() ? out.add_as_last_resort(*agreed.gap) : out.add(*agreed.gap);
  return !is_open() && !agreed.gap;
}

}  // namespace ptxgen::validator
