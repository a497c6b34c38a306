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

/// How well a block's shape suits a kernel's arrays.
enum class Fit : std::uint8_t { Overruns, StaysInBounds, Snug };

/// What came of one shape.
struct Hearing {
  Fit fit = Fit::Overruns;
  std::vector<Suspicion> upheld;
  std::optional<Draft> gap;  ///< what the trials did not see

  bool is_clean() const {
    return std::all_of(upheld.begin(), upheld.end(),
                       [](const Suspicion& each) { return each.draft.severity == Severity::Note; });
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
  if (unreached.empty()) return std::nullopt;
  return incomplete(origin_of(unreached[0]),
                    fmt::format("no trial came to this instruction{}",
                                unreached.size() > 1
                                    ? fmt::format(", or to {} other shared accesses and barriers",
                                                  unreached.size() - 1)
                                    : ""));
}

Hearing hear(const Facts& facts, std::span<const Outcome> outcomes) {
  Hearing hearing{Fit::StaysInBounds, uphold(facts, outcomes), find_gap(facts, outcomes)};
  const auto has = [&](std::string_view name) {
    return std::any_of(hearing.upheld.begin(), hearing.upheld.end(),
                       [name](const Suspicion& each) { return each.draft.rule == name; });
  };
  const auto is_snug = [](const Outcome& outcome) {
    return outcome.end != End::Rejected && outcome.fills_arrays && !outcome.reads_of_nothing &&
           outcome.straying_steps.empty();
  };
  const auto is_void = [](const Outcome& outcome) {
    return outcome.end == End::Rejected ||
           (outcome.end == End::Blinded && outcome.strays_by_itself);
  };
  if (std::any_of(outcomes.begin(), outcomes.end(), is_snug)) hearing.fit = Fit::Snug;
  if (has(rule::kSharedOutOfBounds) || std::all_of(outcomes.begin(), outcomes.end(), is_void))
    hearing.fit = Fit::Overruns;
  if (has(rule::kBarrierDeadlock) || has(rule::kRegisterBudget) || has(rule::kDivergentBarrier))
    hearing.gap.reset();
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

void check_by_simulation(const Facts& facts, const ValidateOptions& options, Findings& out) {
  const ir::Function& entry = *facts.program.function;
  const std::vector<Shape> shapes = plausible_shapes(facts, given_block(options, entry.name));
  if (shapes.empty() || !Machine::can_hold(facts))
    return out.add(incomplete(
        entry.origin, "the block, its cluster or its shared memory is too large to simulate"));

  Campaign campaign(facts, options.shared_bytes);
  std::vector<Hearing> hearings;
  bool is_cleared = false;
  for (auto shape = shapes.begin(); shape != shapes.end() && !is_cleared && campaign.has_budget();
       ++shape) {
    const Hearing& hearing = hearings.emplace_back(hear(facts, campaign.run(*shape)));
    is_cleared = hearing.fit == Fit::Snug && hearing.is_clean();
  }
  if (!is_cleared && hearings.size() < shapes.size()) {
    out.add(incomplete(
        entry.origin,
        fmt::format(
            "the budget allowed {} of {} plausible block shapes; name the true one with --block",
            hearings.size(), shapes.size())));
  }

  const Fit best =
      std::max_element(hearings.begin(), hearings.end(), [](const Hearing& a, const Hearing& b) {
        return a.fit < b.fit;
      })->fit;
  std::erase_if(hearings, [best](const Hearing& hearing) { return hearing.fit != best; });
  for (const Suspicion& suspicion : hearings[0].upheld) {
    const auto agrees = [&](const Hearing& hearing) {
      return std::any_of(hearing.upheld.begin(), hearing.upheld.end(),
                         [&](const Suspicion& each) { return each.overlaps(suspicion); });
    };
    if (std::all_of(hearings.begin(), hearings.end(), agrees))
      out.add_sparingly(suspicion.draft, entry);
  }
  if (std::all_of(hearings.begin(), hearings.end(),
                  [](const Hearing& hearing) { return hearing.gap; }))
    out.add(*hearings[0].gap);
}

}  // namespace ptxgen::validator
