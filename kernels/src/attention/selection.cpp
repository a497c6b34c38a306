// Which kernel a call gets: the heuristic, and the candidates that a tuner may try instead.
#include <algorithm>

#include "attention/wgmma.hpp"
#include "checks.hpp"
#include "named_tilings.hpp"

namespace ptxgen::kernels {
namespace {

constexpr int kFewRows = 64;

/// One call, and the specs that can take it.
struct Selection {
  CheckedCall call;
  int processors;
  Target target;
  AttentionSpec plain;

  std::span<const WgmmaAttentionTiling> wgmma = suits_wgmma(plain, call)
                                                    ? wgmma_tilings(plain, target)
                                                    : std::span<const WgmmaAttentionTiling>();

  AttentionSpec for_decoding(bool splits) const {
    AttentionSpec spec = plain;
    spec.few_queries = true;
    spec.split_for = splits ? processors : 0;
    return spec;
  }
  AttentionSpec with_wgmma(const WgmmaAttentionTiling& tiling) const {
    AttentionSpec spec = plain;
    spec.wgmma = tiling;
    spec.processors = std::max(processors, 1);
    return spec;
  }

  /// Whether there are keys enough to share out, and the tiles fill under that part of the chip.
  bool can_split(double fill) const {
    const s64 seen = plain.window ? std::min(call.keys, call.window + call.queries) : call.keys;
    return seen >= 2 * kLeastKeysInSplit && call.blocks(kFewRows) < fill * processors;
  }

  /// Waves of tiles, times the scores of one as they are padded to whole steps.
  s64 estimate_cost(const WgmmaAttentionTiling& tiling) const {
    return ceil_div<s64>(call.tiles(tiling.rows), std::max(processors, 1)) * tiling.rows *
           round_up<s64>(call.keys, tiling.keys);
  }

  AttentionSpec best() const {
    if (call.queries <= 16 || call.queries * plain.group <= kFewRows)
      return for_decoding(can_split(0.8));
    if (wgmma.empty()) return plain;
    // The larger tile runs faster, unless it wastes over a tenth more.
    const bool wastes = estimate_cost(wgmma.front()) / 11 > estimate_cost(wgmma.back()) / 10;
    return with_wgmma(wastes ? wgmma.back() : wgmma.front());
  }

  std::vector<AttentionSpec> all() const {
    std::vector<AttentionSpec> specs{plain, for_decoding(false)};
    if (can_split(1)) specs.push_back(for_decoding(true));
    for (const WgmmaAttentionTiling& tiling : wgmma) specs.push_back(with_wgmma(tiling));
    return specs;
  }
};

Selection select_for(AttentionSpec spec, const AttentionCall& call, int processors, Target target) {
  spec.few_queries = false;
  spec.split_for = spec.processors = 0;
  spec.wgmma.reset();
  const CheckedCall checked(spec, call);
  return {checked, processors, target, checked.completing(std::move(spec))};
}

}  // namespace

std::span<const WgmmaAttentionTiling> wgmma_tilings(const AttentionSpec& spec, Target target) {
  // Scores, half as many weights and the results must fit a consumer's registers.
  static constexpr WgmmaAttentionTiling kNarrow[] = {{192, 128, 64}, {128, 128, 64}};
  static constexpr WgmmaAttentionTiling kMedium[] = {{128, 176, 64}, {128, 128, 128}};
  static constexpr WgmmaAttentionTiling kWide[] = {{128, 64, 128}};
  if (!has_wgmma(spec.type, target) || !spec.aligned || spec.window || spec.key_lengths ||
      spec.page_size != 0)
    return {};
  switch (spec.head_dim) {
    case 64: return kNarrow;
    // A step that straddles the diagonal is half wasted, so the mask favours a square tile.
    case 128: return std::span(kMedium).subspan(spec.causal ? 1 : 0);
    case 256: return kWide;
    default: return {};
  }
}

AttentionSpec fit(AttentionSpec spec, const AttentionCall& call, int processors, Target target) {
  const Selection selection = select_for(std::move(spec), call, processors, target);
  return choose_named("attention", selection.plain.tiling, selection);
}

std::vector<std::string> tilings(const AttentionSpec& spec, const AttentionCall& call,
                                 int processors, Target target) {
  return names_in(select_for(spec, call, processors, target));
}

std::string tiling_of(const AttentionSpec& spec) {
  if (spec.wgmma) return fmt::format("wgmma-{}x{}", spec.wgmma->rows, spec.wgmma->keys);
  return fmt::format("mma{}{}", spec.few_queries ? "-decode" : "",
                     spec.split_for != 0 ? "-split" : "");
}

}  // namespace ptxgen::kernels
