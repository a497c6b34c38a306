// Which kernel a call gets: the heuristic, and the candidates that a tuner may try instead.
#include <algorithm>

#include "checks.hpp"
#include "gemm/call.hpp"
#include "gemm/wgmma.hpp"
#include "named_tilings.hpp"

namespace ptxgen::kernels {
namespace {

/// Roughly how many cycles a call takes: whole waves of tiles, each with its steps and its end.
double estimate_cycles(const WgmmaTiling& tiling, const GemmSpec& spec, const GemmCall& call,
                       int processors) {
  const auto waves = static_cast<double>(
      ceil_div<s64>(count_tiles(tiling, call), std::max(processors / tiling.blocks, 1)));
  const auto steps = static_cast<double>(ceil_div<s64>(call.k, kWgmmaDepth));
  const double area = tiling.rows * tiling.cols;
  // A multiprocessor makes 2048 multiply-adds a cycle. Loads are partly hidden, and count as two
  // cycles for each row of A and column of B; a pair shares those of B.
  const double products = area * kWgmmaDepth / 2048;
  const double loads = 2 * (tiling.rows + static_cast<double>(tiling.cols) / tiling.blocks);
  // Ping-pong hides the end of every tile but the last, for which it has half the threads.
  const double end = area / (spec.activation == Activation::None ? 16 : 4);
  return waves * steps * (products + loads) + end * (tiling.ping_pong ? 2 : waves);
}

/// One call, and the specs that can take it.
struct Selection {
  const GemmCall& call;
  int processors;
  Target target;
  GemmSpec plain;

  bool allows_vectors = plain.variant == GemmVariant::Auto && call.m <= kMaxVectorRows;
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
  GemmSpec with_wgmma(const WgmmaTiling& tiling) const {
    GemmSpec spec = plain;
    spec.wgmma = tiling;
    spec.processors = std::max(processors, 1);
    return spec;
  }
  GemmSpec split(GemmSpec spec) const {
    spec.split_for = processors;
    return spec;
  }

  /// Whether K is deep enough to share out, and the tiles leave room for that many parts of it.
  bool can_split(const GemmSpec& spec, s64 parts) const {
    const Extent tile = spec.vector_rows != 0 ? choose_tiling(spec, target).block : Extent{64, 64};
    return call.k >= 2 * kLeastSplitDepth && call.batch < processors &&
           ceil_div<s64>(call.m, tile.rows) * ceil_div<s64>(call.n, tile.cols) <=
               processors / std::max<s64>(parts * call.batch, 1);
  }

  GemmSpec best() const {
    const GemmSpec portable =
        allows_vectors ? with_vectors()
                       : with_tiles(choose_tile_size(call.m, call.n, call.batch, processors));
    const bool leaves_idle = can_split(portable, 2);
    if (allows_wgmma && !allows_vectors) {
      const std::span<const WgmmaTiling> all = all_wgmma_tilings();
      const WgmmaTiling& fastest =
          *std::min_element(all.begin(), all.end(), [&](const auto& a, const auto& b) {
            return estimate_cycles(a, plain, call, processors) <
                   estimate_cycles(b, plain, call, processors);
          });
      if (!leaves_idle || 2 * count_tiles(fastest, call) * fastest.blocks > processors)
        return with_wgmma(fastest);
    }
    return leaves_idle ? split(portable) : portable;
  }

  std::vector<GemmSpec> all() const {
    std::vector<GemmSpec> specs;
    if (allows_wgmma) {
      for (const WgmmaTiling& tiling : all_wgmma_tilings()) specs.push_back(with_wgmma(tiling));
    }
    const auto add_whole_and_split = [&](const GemmSpec& spec) {
      specs.push_back(spec);
      if (can_split(spec, 1)) specs.push_back(split(spec));
    };
    if (allows_vectors) add_whole_and_split(with_vectors());
    add_whole_and_split(with_tiles(TileSize::Small));
    specs.push_back(with_tiles(TileSize::Medium));
    specs.push_back(with_tiles(TileSize::Large));
    return specs;
  }
};

Selection select_for(GemmSpec spec, const GemmCall& call, int processors, Target target) {
  spec.tile = TileSize::Medium;
  spec.vector_rows = spec.split_for = spec.processors = 0;
  spec.wgmma.reset();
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
    return fmt::format("wgmma-{}x{}{}{}", spec.wgmma->rows, spec.wgmma->cols,
                       spec.wgmma->ping_pong ? "-pingpong" : "",
                       spec.wgmma->blocks == 2 ? "-pairs" : "");
  }
  constexpr std::string_view kSizes[] = {"small", "medium", "large"};
  return fmt::format("{}{}",
                     spec.vector_rows != 0 ? "vector" : kSizes[static_cast<std::size_t>(spec.tile)],
                     spec.split_for != 0 ? "-split" : "");
}

}  // namespace ptxgen::kernels
