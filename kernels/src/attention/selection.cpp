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

  std::vector<WgmmaAttentionTiling> wgmma =
      suits_wgmma(plain, call) ? wgmma_tilings(plain, target) : std::vector<WgmmaAttentionTiling>();

  AttentionSpec for_decoding(bool splits) const {
    AttentionSpec spec = plain;
    spec.few_queries = true;
    spec.split_for = splits ? std::max(processors, 1) : 0;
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
    return call.seen_keys() >= 2 * kLeastKeysInSplit &&
           call.tiles(kFewRows, plain.group) < fill * processors;
  }

  /// Waves of tiles, times the scores of one as they are padded to whole steps.
  s64 estimate_cost(const WgmmaAttentionTiling& tiling) const {
    return ceil_div<s64>(call.tiles(tiling.rows, 1), std::max(processors, 1)) * tiling.rows *
           round_up<s64>(call.seen_keys(), tiling.keys);
  }

  bool has_few_queries() const {
    const s64 each = call.queries / (plain.packed ? std::max<s64>(call.batch, 1) : 1);
    return each <= 16 || each * plain.group <= kFewRows;
  }

  /// It goes by nothing that the rest of a batch could change.
  AttentionSpec invariant() const {
    if (!plain.packed && has_few_queries()) return for_decoding(true);
    return wgmma.empty() ? plain : with_wgmma(wgmma.back());
  }

  AttentionSpec best() const {
    if (plain.batch_invariant) return invariant();
    if (has_few_queries()) return for_decoding(can_split(0.8));
    if (wgmma.empty()) return plain;
    // The larger tile runs faster, unless it wastes over a tenth more.
    const bool wastes = estimate_cost(wgmma.front()) / 11 > estimate_cost(wgmma.back()) / 10;
    return with_wgmma(wastes ? wgmma.back() : wgmma.front());
  }

  std::vector<AttentionSpec> shortlist() const { return all(); }
  std::vector<AttentionSpec> all() const {
    if (plain.batch_invariant) return {invariant()};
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

std::vector<WgmmaAttentionTiling> wgmma_tilings(const AttentionSpec& spec, Target target) {
  if (!has_wgmma(spec.type, target) || !spec.aligned || spec.page_size % kLeastPageRows != 0)
    return {};
  // Scores, half as many weights and the results must fit a consumer's registers, and two stages
  // each of K and V shared memory.
  const int widest = std::max(spec.head_dim, value_dim(spec));
  const bool has_wide_values = value_dim(spec) > 128;
  // A mask or a softcap takes as many registers again as the scores.
  if (spec.mask || spec.softcap) return {{128, has_wide_values ? 48 : widest > 64 ? 64 : 96}};
  const bool is_crowded = spec.packed || spec.page_size != 0;
  if (spec.head_dim > 192 || has_wide_values) return {{128, 64}};
  if (widest <= 64 && !is_crowded) return {{192, 128}, {128, 128}};
  // A step that straddles the diagonal is half wasted, so the causal mask favours a square tile.
  if (widest == 128 && !is_crowded && !spec.causal) return {{128, 176}, {128, 128}};
  return {{128, 128}};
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
