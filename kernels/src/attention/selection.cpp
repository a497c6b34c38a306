// Which kernel a call gets: the heuristic, and the candidates that a tuner may try instead.
#include <algorithm>

#include "attention/tma.hpp"
#include "checks.hpp"
#include "named_tilings.hpp"

namespace ptxgen::kernels {
namespace {

constexpr int kFewRows = 64;

/// One call, and the schedules that can take it.
struct Selection {
  CheckedCall call;
  int processors;
  Target target;
  AttentionSpec problem;

  AttentionSizes sizes = call.sizes();
  std::vector<TmaAttentionTiling> tma =
      call.suits_tma(problem) ? tma_tilings(problem, target) : std::vector<TmaAttentionTiling>();

  AttentionSpec with(const AttentionSchedule& schedule) const {
    AttentionSpec spec = problem;
    spec.schedule = schedule;
    return spec;
  }
  AttentionSchedule for_decoding(bool splits) const {
    return {.few_queries = true, .splits = splits, .processors = splits ? processors : 0};
  }
  AttentionSchedule with_tma(const TmaAttentionTiling& tiling) const {
    return {.tma = tiling, .processors = processors};
  }

  /// Whether there are keys enough to share out, and the tiles fill under that part of the chip.
  bool can_split(double fill) const {
    return sizes.seen_keys() >= 2 * kLeastKeysInSplit &&
           sizes.tiles(kFewRows, problem.group) < fill * processors;
  }

  /// Waves of tiles, times the scores of one as they are padded to whole steps. A larger tile, or a
  /// pair of them, counts as a little faster for each score.
  double cost(const TmaAttentionTiling& tiling) const {
    const s64 waves = ceil_div<s64>(sizes.tiles(tiling.rows * tiling.blocks, 1),
                                    std::max(processors / tiling.blocks, 1));
    const bool is_smallest = tiling.rows == tma.back().rows && tiling.keys == tma.back().keys;
    return static_cast<double>(waves * tiling.rows *
                               round_up<s64>(sizes.seen_keys(), tiling.keys)) *
           (is_smallest ? 1.1 : 1) * (tiling.blocks == 1 ? 1.02 : 1);
  }

  bool has_few_queries() const {
    const s64 each = sizes.queries / (problem.packed ? std::max<s64>(sizes.batch, 1) : 1);
    return each <= 16 || each * problem.group <= kFewRows;
  }

  /// It goes by nothing that the rest of a batch could change.
  AttentionSchedule invariant() const {
    if (!problem.packed && has_few_queries()) return for_decoding(true);
    return tma.empty() ? AttentionSchedule{} : with_tma(tma.back());
  }

  AttentionSchedule best() const {
    if (problem.batch_invariant) return invariant();
    if (has_few_queries()) return for_decoding(can_split(0.8));
    if (tma.empty()) return {};
    return with_tma(*std::min_element(tma.begin(), tma.end(),
                                      [&](auto a, auto b) { return cost(a) < cost(b); }));
  }

  std::vector<AttentionSchedule> shortlist() const { return all(); }
  std::vector<AttentionSchedule> all() const {
    if (problem.batch_invariant) return {invariant()};
    std::vector<AttentionSchedule> schedules{{}, for_decoding(false)};
    if (can_split(1)) schedules.push_back(for_decoding(true));
    for (const TmaAttentionTiling& tiling : tma) schedules.push_back(with_tma(tiling));
    return schedules;
  }
};

Selection select_for(AttentionSpec spec, const AttentionCall& call, int processors, Target target) {
  const CheckedCall checked(spec, call);
  return {checked, std::max(processors, 1), target, checked.completing(std::move(spec))};
}

}  // namespace

std::vector<TmaAttentionTiling> tma_tilings(const AttentionSpec& spec, Target target) {
  using enum MmaAtom::Team;
  const std::optional<MmaAtom::Team> team = team_with_tma(spec.type, target);
  if (!team || !spec.aligned || spec.cache || spec.page_size % kLeastPageRows != 0) return {};
  // Scores, half as many weights and the results must fit a consumer's registers or its half of
  // tensor memory, and two stages each of K and V shared memory.
  const int widest = std::max(spec.head_dim, value_dim(spec));
  const bool has_wide_values = value_dim(spec) > 128;
  if (team == Thread ? has_wide_values : team == Warp && widest > 128) return {};
  if (team == Thread) return {{256, changes_scores(spec) || widest > 128 ? 64 : 128, 1, Thread}};
  if (team == Warp) return {{128, 64, 1, Warp}};
  if (changes_scores(spec)) return {{128, has_wide_values ? 48 : widest > 64 ? 64 : 96}};
  const bool is_crowded = spec.packed || spec.page_size != 0;
  // Two blocks can share their keys if all their queries see the same ones. Nothing may be cleared.
  const bool can_pair = !is_crowded && !spec.causal && !spec.key_lengths;
  if (spec.head_dim > 192 || has_wide_values) {
    if (can_pair) return {{128, 80, 2}, {128, 80}, {128, 64}};
    return {{128, 64}};
  }
  if (widest <= 64 && !is_crowded) return {{192, 128}, {128, 128}};
  // A step that straddles the diagonal is half wasted, so the causal mask favours a square tile.
  if (widest != 128 || is_crowded || spec.causal) return {{128, 128}};
  if (can_pair) return {{128, 176, 2}, {128, 176}, {128, 128, 2}, {128, 128}};
  return {{128, 176}, {128, 128}};
}

AttentionSpec fit(AttentionSpec spec, const AttentionCall& call, int processors, Target target) {
  return choose_named("attention", select_for(std::move(spec), call, processors, target));
}

std::vector<std::string> tilings(const AttentionSpec& spec, const AttentionCall& call,
                                 int processors, Target target) {
  return names_in(select_for(spec, call, processors, target));
}

std::string AttentionSchedule::name() const {
  if (tma)
    return fmt::format("{}-{}x{}{}", prefix_for(tma->team), tma->rows, tma->keys,
                       tma->blocks == 2 ? "-pairs" : "");
  return fmt::format("mma{}{}", few_queries ? "-decode" : "", splits ? "-split" : "");
}

std::string tiling_of(const AttentionSpec& spec) { return spec.schedule.name(); }

}  // namespace ptxgen::kernels
