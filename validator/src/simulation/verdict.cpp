#include "simulation/verdict.hpp"

#include <algorithm>

namespace ptxgen::validator {
namespace {

using Cause = Suspicion::Cause;
using End = Outcome::End;
using Probe = Trial::Probe;

class Judge {
 public:
  Judge(const Facts& facts, std::span<const Outcome> outcomes)
      : facts_(facts), outcomes_(outcomes) {}

  bool upholds(const Suspicion& suspicion, const Outcome& own) {
    if (own.end == End::Rejected) return false;
    const std::string_view name = suspicion.draft.rule;
    if (own.trial.probe == Probe::SameData) return false;
    if (suspicion.cause == Cause::MissedStore) return !reads_nothing_without_skips();
    if (suspicion.cause == Cause::OwnData &&
        (own.trial.is_plain() || own.trial.probe == Probe::WildData))
      return true;
    if (own.trial.probe == Probe::WildData) return name == rule::kDivergentBarrier;
    if (name == rule::kSharedOutOfBounds) return upholds_overrun(suspicion);
    if (name == rule::kBarrierDeadlock)
      return suspicion.draft.severity == Severity::Warning ? own.trial.is_plain()
                                                           : upholds_deadlock(own);
    if (suspicion.cause == Cause::RepeatedKey) {
      if (const std::optional<bool> are_shared = are_bins_shared(suspicion)) return *are_shared;
    } else if ((suspicion.taint & kData) != 0) {
      // Whatever data may be an index into, the smallest values are within it.
      constexpr u32 kSafestRange = 4;
      if (own.trial.data_range > kSafestRange || own.trial.has_overrides()) return false;
    }
    if ((suspicion.taint & (kStretched | kMadeUpBytes)) != 0 && is_safe_at(suspicion, 1, 3))
      return false;
    if ((suspicion.taint & (kParameter | kPointer)) == 0) return true;
    if (own.trial.is_probe()) return is_due_to_empty_loop(suspicion, own);
    // The first trial's size is the block's, which is what a stride or a width most often is.
    const u64 natural = outcomes_[0].trial.size;
    if (suspicion.object != kNone && is_within_contract(outcomes_[0]) &&
        is_safe_at(suspicion, natural, natural))
      return false;
    return own.trial.is_plain() && is_within_contract(own) && !any_other([&](const Outcome& other) {
             return is_within_contract(other) && !suspicion.is_among(other.suspicions) &&
                    does_as_much(other, own, suspicion.step) &&
                    does_as_much(other, own, suspicion.other_step);
           });
  }

 private:
  template <class Test>
  bool any_other(Test test) const {
    return std::any_of(outcomes_.begin(), outcomes_.end(), [&](const Outcome& other) {
      return other.end != End::Rejected && !other.trial.is_probe() && test(other);
    });
  }

  /// Whether threads with equal keys update the same bin, if a probe has shown it. If they do not,
  /// each has bins of its own, and only keys that are too large made them collide.
  std::optional<bool> are_bins_shared(const Suspicion& suspicion) const {
    std::optional<bool> are_shared;
    for (const Outcome& other : outcomes_) {
      if (other.trial.probe != Probe::SameData) continue;
      if (suspicion.is_among(other.suspicions)) {
        are_shared = true;
      } else if (other.overruns.empty() && other.activity[suspicion.step].threads != 0) {
        return false;
      }
    }
    return are_shared;
  }

  /// Whether a race comes from a loop's having no turns. Parts of an array that a parameter sets
  /// apart overlap at small values too, and a stride of 0 makes a store race with itself.
  bool is_due_to_empty_loop(const Suspicion& suspicion, const Outcome& own) const {
    const auto is_self_race = [](const Suspicion& each) { return each.step == each.other_step; };
    const bool is_static = suspicion.object != kNone &&
                           !facts_.program.objects[suspicion.object].variable->is_dynamic_shared();
    return is_static && is_within_contract(own) && is_safe_at(suspicion, 1, 3) &&
           std::none_of(own.suspicions.begin(), own.suspicions.end(), is_self_race) &&
           !any_other([&](const Outcome& other) {
             return other.trial.is_plain() && suspicion.is_among(other.suspicions);
           });
  }

  /// Whether the kernel reads unwritten memory, such as padding, even when no barrier is skipped.
  bool reads_nothing_without_skips() const {
    return any_other([](const Outcome& other) {
      return other.end == End::Finished && !other.has_skips && other.reads_of_nothing == Taint{0};
    });
  }

  /// Whether the array has no such race in a trial whose parameters are all within a range.
  bool is_safe_at(const Suspicion& suspicion, u64 least, u64 most) const {
    return any_other([&](const Outcome& other) {
      return other.trial.is_plain() && other.trial.size >= least && other.trial.size <= most &&
             other.end != End::Tired && !suspicion.is_among(other.apart_from_values) &&
             other.touched_objects.contains(suspicion.object) &&
             std::none_of(other.suspicions.begin(), other.suspicions.end(),
                          [&](const Suspicion& each) {
                            return each.object == suspicion.object &&
                                   each.draft.rule == suspicion.draft.rule;
                          });
    });
  }

  /// Whether the trial's parameters were plainly not too large for the kernel's arrays.
  static bool is_within_contract(const Outcome& outcome) {
    return (outcome.overruns.empty() || outcome.strays_by_itself) &&
           (outcome.reads_of_nothing.value_or(0) & kParameter) == 0;
  }

  /// Three turns of a loop show whatever one turn does to the next, even with two buffers.
  static bool does_as_much(const Outcome& other, const Outcome& own, u32 step) {
    constexpr u32 kEnoughTurns = 3;
    if (step == kNone) return true;
    return other.activity[step].threads >= own.activity[step].threads &&
           other.activity[step].most_by_a_warp >=
               std::min(own.activity[step].most_by_a_warp, kEnoughTurns);
  }

  /// Whether a step keeps coming back to the same place outside, however large the parameters.
  bool is_ring_too_short(u32 step) const {
    std::set<s64> furthest;
    int rounds = 0;
    for (const Outcome& outcome : outcomes_) {
      const auto overrun = outcome.overruns.find(step);
      if (!outcome.trial.is_plain() || overrun == outcome.overruns.end()) continue;
      furthest.insert(overrun->second.furthest);
      rounds += overrun->second.is_repeated ? 1 : 0;
    }
    return furthest.size() == 1 && rounds > 1;
  }

  /// An index that a loop advances, or that a parameter guards, may overrun only because the trial
  /// asked too much.
  bool upholds_overrun(const Suspicion& suspicion) {
    if (is_ring_too_short(suspicion.step)) return true;
    const bool varies = has_varying_address(facts_.program.steps[suspicion.step]);
    return !any_other([&](const Outcome& other) {
      if (other.end != End::Finished) return false;
      if (varies && other.touched_objects.contains(suspicion.object) &&
          !other.overrun_objects.contains(suspicion.object))
        return true;
      return other.is_limited_by_inputs && other.activity[suspicion.step].threads != 0 &&
             !other.overruns.contains(suspicion.step);
    });
  }

  /// A producer and a consumer may count by different parameters, which must then agree.
  bool upholds_deadlock(const Outcome& own) const {
    if (own.trial.probe == Probe::EmptyLoops) return true;
    return own.trial.is_plain() && !any_other([&](const Outcome& other) {
             const auto goes_further = [&](u32 step) {
               return other.activity[step].total > own.activity[step].total;
             };
             return other.end != End::Deadlocked && other.end != End::Blinded &&
                    std::all_of(own.stuck_steps.begin(), own.stuck_steps.end(), goes_further);
           });
  }

  bool has_varying_address(const Step& step) {
    const ValueGraph& graph = facts_.graph;
    if (is_merged_.empty()) {
      is_merged_ = graph.solve<u8>([&](u32 node, const std::vector<u8>& known) {
        const std::span<const u32> inputs = graph.inputs(node);
        return (graph.is_merge(node) && inputs.size() > 1) ||
               std::any_of(inputs.begin(), inputs.end(), [&](u32 input) { return known[input]; });
      });
    }
    return std::any_of(step.addresses.begin(), step.addresses.end(),
                       [&](const Address& address) { return is_merged_[address.base.node]; });
  }

  const Facts& facts_;
  std::span<const Outcome> outcomes_;
  std::vector<u8> is_merged_;
};

}  // namespace

std::vector<Suspicion> uphold(const Facts& facts, std::span<const Outcome> outcomes) {
  Judge judge(facts, outcomes);
  std::vector<Suspicion> upheld;
  std::set<Suspicion::Key> seen;
  for (const Outcome& outcome : outcomes) {
    for (const Suspicion& suspicion : outcome.suspicions) {
      if (seen.contains(suspicion.key()) || !judge.upholds(suspicion, outcome)) continue;
      seen.insert(suspicion.key());
      Draft& draft = upheld.emplace_back(suspicion).draft;
      // The host may be known never to ask for no work.
      if (outcome.trial.probe == Probe::EmptyLoops && draft.rule == rule::kBarrierDeadlock)
        draft.severity = Severity::Warning;
    }
  }
  return upheld;
}

}  // namespace ptxgen::validator
