// Which schedule a call gets: the heuristic's, and the candidates that a tuner may try instead.
#include <algorithm>

#include "checks.hpp"
#include "gemm/tma_schedule.hpp"
#include "named_tilings.hpp"

namespace ptxgen::kernels {
namespace {

using Schedules = std::vector<GemmSchedule>;

/// One call, and the schedules that can take it.
struct Selection {
  const GemmCall& call;
  int processors;
  Target target;
  GemmSpec problem;

  GemmSizes sizes = GemmSizes::of(call);
  bool allows_splits = !problem.batch_invariant && kernels::can_split(problem);
  bool is_deep = allows_splits && sizes.k >= 2 * kLeastSplitDepth;
  bool allows_vectors =
      allows_splits && problem.variant == GemmVariant::Auto && sizes.m <= kMaxVectorRows;
  bool allows_tma = suits_tma(problem, target) && suits_tma(problem, call);

  GemmSpec with(const GemmSchedule& schedule) const {
    GemmSpec spec = problem;
    spec.schedule = schedule;
    spec.reads_c = !schedule.tma || call.beta != 0;
    return spec;
  }

  GemmSchedule vectors() const {
    return {TileSize::Small, static_cast<int>(std::bit_ceil(static_cast<unsigned>(sizes.m)))};
  }
  GemmSchedule split(GemmSchedule schedule) const {
    schedule.splits = true;
    schedule.processors = processors;
    return schedule;
  }
  /// Whether the tiles leave room for that many parts of K.
  bool can_split(const GemmSchedule& schedule, s64 parts) const {
    const Extent tile =
        schedule.vector_rows != 0 ? choose_tiling(with(schedule), target).block : Extent{64, 64};
    return is_deep && sizes.batch < processors &&
           ceil_div<s64>(sizes.m, tile.rows) * ceil_div<s64>(sizes.n, tile.cols) <=
               processors / std::max<s64>(parts * sizes.batch, 1);
  }

  /// Each of those tilings that can take the call, whole and then with K split.
  Schedules with_tma(std::span<const TmaTiling> tilings) const {
    Schedules schedules;
    if (!allows_tma) return schedules;
    const GemmSpec spec = with({.tma = tilings.front()});
    schedules.reserve(2 * tilings.size());
    for (const TmaTiling& tiling : tilings) {
      if (!can_take(tiling, spec, sizes)) continue;
      schedules.push_back({.tma = tiling, .processors = processors});
      if (allows_splits && !is_crowded(tiling)) schedules.push_back(split(schedules.back()));
    }
    return schedules;
  }
  double cycles(const GemmSchedule& schedule) const {
    return estimate(problem, schedule, sizes).cycles;
  }

  GemmSchedule best() const {
    // Only Hopper has tilings for few rows.
    const bool is_too_short =
        sizes.rows_together() <= 64 && !problem.batch_invariant && !has_wgmma(problem.type, target);
    if (!allows_tma || is_too_short) {
      const GemmSchedule portable =
          allows_vectors ? vectors()
                         : GemmSchedule{choose_tile_size(sizes.rows_together(), sizes.n, call.batch,
                                                         processors)};
      return can_split(portable, 2) ? split(portable) : portable;
    }
    std::optional<std::pair<double, GemmSchedule>> fastest;
    for (const GemmSchedule& schedule : with_tma(all_tma_tilings(target))) {
      if ((schedule.splits && !is_deep) || !is_promising(problem, schedule, sizes)) continue;
      if (const double own = cycles(schedule); !fastest || own < fastest->first)
        fastest.emplace(own, schedule);
    }
    return fastest.value().second;
  }

  /// Adds the schedules for every target. Their bits may differ from those of the TMA kernel.
  Schedules and_portable(Schedules schedules) const {
    if (allows_tma && problem.batch_invariant) return schedules;
    const auto add_whole_and_split = [&](const GemmSchedule& schedule) {
      schedules.push_back(schedule);
      if (can_split(schedule, 1)) schedules.push_back(split(schedule));
    };
    if (allows_vectors) add_whole_and_split(vectors());
    add_whole_and_split({TileSize::Small});
    schedules.insert(schedules.end(), {{TileSize::Medium}, {TileSize::Large}});
    return schedules;
  }

  Schedules shortlist() const {
    Schedules schedules = with_tma(usual_tma_tilings(target));
    std::erase_if(schedules, [&](const GemmSchedule& schedule) {
      const GemmSchedule whole{.tma = schedule.tma, .processors = processors};
      return schedule.splits && !(is_deep && cycles(schedule) < cycles(whole));
    });
    return and_portable(std::move(schedules));
  }
  Schedules all() const { return and_portable(with_tma(all_tma_tilings(target))); }
};

Selection select_for(GemmSpec spec, const GemmCall& call, int processors, Target target) {
  return {call, std::max(processors, 1), target, with_alignments(std::move(spec), call)};
}

}  // namespace

GemmSpec fit(GemmSpec spec, const GemmCall& call, int processors, Target target) {
  return choose_named("gemm", select_for(std::move(spec), call, processors, target));
}

std::vector<std::string> tilings(const GemmSpec& spec, const GemmCall& call, int processors,
                                 Target target) {
  return names_in(select_for(spec, call, processors, target));
}

std::string GemmSchedule::name() const {
  const std::string_view split = splits ? "-split" : "";
  if (tma) {
    return fmt::format("{}-{}x{}{}{}{}", prefix_for(tma->team), tma->rows, tma->cols,
                       tma->swapped     ? "-swapped"
                       : tma->ping_pong ? "-pingpong"
                                        : "",
                       tma->blocks == 2 ? "-pairs" : "", split);
  }
  constexpr std::string_view kSizes[] = {"small", "medium", "large"};
  return fmt::format("{}{}", vector_rows != 0 ? "vector" : kSizes[static_cast<std::size_t>(tile)],
                     split);
}

std::string tiling_of(const GemmSpec& spec) { return spec.schedule.name(); }

}  // namespace ptxgen::kernels
