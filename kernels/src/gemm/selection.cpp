// Which kernel a call gets: the heuristic, and the candidates that a tuner may try instead.
#include <algorithm>
#include <tuple>

#include "checks.hpp"
#include "gemm/call.hpp"
#include "gemm/wgmma_schedule.hpp"
#include "named_tilings.hpp"

namespace ptxgen::kernels {
namespace {

/// One call, and the specs that can take it.
struct Selection {
  const GemmCall& call;
  int processors;
  Target target;
  GemmSpec plain;

  bool allows_splits = !plain.batch_invariant;
  bool allows_vectors =
      allows_splits && plain.variant == GemmVariant::Auto && call.m <= kMaxVectorRows;
  bool allows_wgmma = suits_wgmma(plain, target) && suits_wgmma(plain, call);

  GemmSpec with_tiles(TileSize size) const {
    GemmSpec spec = plain;
    spec.tile = size;
    return spec;
  }
  GemmSpec with_vectors() const {
    GemmSpec spec = with_tiles(TileSize::Small);
    spec.vector_rows = static_cast<int>(std::bit_ceil(static_cast<unsigned>(call.m)));
    return spec;
  }
  GemmSpec with_wgmma(const WgmmaTiling& tiling, bool splits) const {
    GemmSpec spec = plain;
    spec.wgmma = tiling;
    spec.processors = std::max(processors, 1);
    spec.split_for = splits ? spec.processors : 0;
    spec.reads_c = call.beta != 0;
    return spec;
  }
  GemmSpec split(GemmSpec spec) const {
    spec.split_for = processors;
    return spec;
  }

  /// Whether K is deep enough to share out, and the tiles leave room for that many parts of it.
  bool can_split(const GemmSpec& spec, s64 parts) const {
    const Extent tile = spec.vector_rows != 0 ? choose_tiling(spec, target).block : Extent{64, 64};
    return allows_splits && call.k >= 2 * kLeastSplitDepth && call.batch < processors &&
           ceil_div<s64>(call.m, tile.rows) * ceil_div<s64>(call.n, tile.cols) <=
               processors / std::max<s64>(parts * call.batch, 1);
  }

  double cycles(const WgmmaTiling& tiling, bool splits) const {
    return schedule_for(tiling, splits, plain, call, processors).cycles;
  }
  bool gains_by_split(const WgmmaTiling& tiling) const {
    return allows_splits && call.k >= 2 * kLeastSplitDepth &&
           cycles(tiling, true) < cycles(tiling, false);
  }

  GemmSpec best_with_wgmma() const {
    const WgmmaTiling* fastest = nullptr;
    bool splits = false;
    double least = 0;
    for (const WgmmaTiling& tiling : all_wgmma_tilings()) {
      // TMA fetches a row-major B in panels, of which an odd width would need many.
      if (!plain.trans_b && tiling.cols % 64 != 0 && tiling.cols != 32) continue;
      for (const bool is_split : {false, true}) {
        if (is_split && (!allows_splits || call.k < 2 * kLeastSplitDepth)) continue;
        const double own = cycles(tiling, is_split);
        if (fastest == nullptr || own < least)
          std::tie(fastest, splits, least) = std::tuple(&tiling, is_split, own);
      }
    }
    return with_wgmma(*fastest, splits);
  }

  GemmSpec best() const {
    if (allows_wgmma) return best_with_wgmma();
    const GemmSpec portable =
        allows_vectors ? with_vectors()
                       : with_tiles(choose_tile_size(call.m, call.n, call.batch, processors));
    return can_split(portable, 2) ? split(portable) : portable;
  }

  /// The tilings for every target. Their bits may differ from those of `wgmma`.
  void add_portable(std::vector<GemmSpec>& specs) const {
    if (allows_wgmma && plain.batch_invariant) return;
    const auto add_whole_and_split = [&](const GemmSpec& spec) {
      specs.push_back(spec);
      if (can_split(spec, 1)) specs.push_back(split(spec));
    };
    if (allows_vectors) add_whole_and_split(with_vectors());
    add_whole_and_split(with_tiles(TileSize::Small));
    specs.push_back(with_tiles(TileSize::Medium));
    specs.push_back(with_tiles(TileSize::Large));
  }

  std::vector<GemmSpec> shortlist() const {
    std::vector<GemmSpec> specs;
    if (allows_wgmma) {
      for (const WgmmaTiling& tiling : usual_wgmma_tilings()) {
        specs.push_back(with_wgmma(tiling, false));
        if (gains_by_split(tiling)) specs.push_back(with_wgmma(tiling, true));
      }
    }
    add_portable(specs);
    return specs;
  }

  std::vector<GemmSpec> all() const {
    std::vector<GemmSpec> specs;
    if (allows_wgmma) {
      for (const WgmmaTiling& tiling : all_wgmma_tilings()) {
        specs.push_back(with_wgmma(tiling, false));
        if (allows_splits) specs.push_back(with_wgmma(tiling, true));
      }
    }
    add_portable(specs);
    return specs;
  }
};

Selection select_for(GemmSpec spec, const GemmCall& call, int processors, Target target) {
  spec.tile = TileSize::Medium;
  spec.vector_rows = spec.split_for = spec.processors = 0;
  spec.wgmma.reset();
  spec.reads_c = true;
  return {call, processors, target, with_alignments(std::move(spec), call)};
}

}  // namespace

GemmSpec fit(GemmSpec spec, const GemmCall& call, int processors, Target target) {
  const Selection selection = select_for(std::move(spec), call, processors, target);
  return choose_named("gemm", selection.plain.tiling, selection);
}

std::vector<std::string> tilings(const GemmSpec& spec, const GemmCall& call, int processors,
                                 Target target) {
  return names_in(select_for(spec, call, processors, target));
}

std::string tiling_of(const GemmSpec& spec) {
  if (spec.wgmma) {
    return fmt::format("wgmma-{}x{}{}{}{}", spec.wgmma->rows, spec.wgmma->cols,
                       spec.wgmma->ping_pong ? "-pingpong" : "",
                       spec.wgmma->blocks == 2 ? "-pairs" : "",
                       spec.split_for != 0 ? "-split" : "");
  }
  constexpr std::string_view kSizes[] = {"small", "medium", "large"};
  return fmt::format("{}{}",
                     spec.vector_rows != 0 ? "vector" : kSizes[static_cast<std::size_t>(spec.tile)],
                     spec.split_for != 0 ? "-split" : "");
}

}  // namespace ptxgen::kernels
