#include "attention/backward/work.hpp"

#include <cmath>
#include <numbers>

#include "attention/call.hpp"
#include "attention/scores.hpp"
#include "checks.hpp"

namespace ptxgen::kernels {
namespace {

constexpr f32 kLog2E = std::numbers::log2e_v<f32>;

/// Runs `visit` on the tiles, with queries as their rows.
template <class Visit, class... Tiles>
void by_queries(bool keeps_keys, const Visit& visit, Tiles&... tiles) {
  if (!keeps_keys) return visit(tiles...);
  [&](auto... transposed) { visit(transposed...); }(tiles.transposed()...);
}

}  // namespace

std::optional<View> BackwardInputs::gradient_if(bool is_wanted, const char* name, int width) const {
  if (!is_wanted) return std::nullopt;
  const Strided array(k, name, spec.forward.type);
  return keeps_keys ? forward.of_keys(array, width, View::Access::Written)
                    : forward.of_queries(array, width, View::Access::Written);
}

BackwardWork::BackwardWork(const BackwardInputs& in, int kept_rows, int streamed_rows)
    : in_(&in), streamed_rows_(streamed_rows), tile_(find(kept_rows)) {}

/// With the causal mask, the first keys and the last queries have the most steps, so they go first.
QueryTile BackwardWork::find(int kept_rows) const {
  const AttentionInputs& in = in_->forward;
  const TileShape shape{kept_rows, 1, in_->keeps_keys};
  const Val<u32> slots = shape.slots(in);
  const Vals<u32> place =
      unravel(in.in.block_x(), {shape.is_of_keys ? in.kv_heads : in.heads(), slots});
  const QueryTile tile =
      QueryTile::find(in, shape, in.spec.packed ? constant<u32>(0) : place[0], place[1],
                      shape.is_of_keys ? place[2] : slots - 1 - place[2]);
  if (in.spec.packed || in.key_lengths)
    in.in.return_if(tile.first_row >=
                    (shape.is_of_keys ? cast<u32>(tile.sequence.keys) : tile.sequence.queries));
  return tile;
}

KeyRange BackwardWork::streamed_range() const {
  if (!in_->keeps_keys) return tile_.keys();
  const AttentionInputs& in = in_->forward;
  const Val<s32> queries = cast<s32>(tile_.sequence.queries);
  if (!in.spec.causal) return {constant<s32>(0), queries};
  // The query that lines up with the tile's first key. Statistics are loaded in aligned pairs.
  const Val<s32> level = cast<s32>(tile_.first_row) + queries - tile_.sequence.keys;
  const Val<s32> begin = max(level, 0) & ~1;
  if (!in.window) return {begin, queries};
  const Val<s32> reach = min(cast<s32>(*in.window), queries - level) + (tile_.shape.rows - 1);
  return {begin, max(min(level + reach, queries), begin)};
}

BackwardWork::Place BackwardWork::streamed(const Val<u32>& step) const {
  const int group = in_->spec.forward.group;
  const auto row = [&](const Val<u32>& own) {
    return cast<u32>(range_.begin) + own * streamed_rows_;
  };
  if (!in_->keeps_keys) return {tile_.first_head / group, row(step)};
  // The group's heads take turns, so that only a constant divides.
  return {tile_.first_head * group + step % group, row(step / group)};
}

Window BackwardWork::window(const View& array, bool is_kept, const Place& place) const {
  const Sequence& sequence = tile_.sequence;
  const bool is_of_keys = is_kept == in_->keeps_keys;
  const Val<u32> zero = constant<u32>(0);
  const GlobalMatrix first = array.matrix({zero, zero});
  const Val<u32> rows =
      !is_of_keys ? sequence.queries : cast<u32>(is_kept ? sequence.keys : range_.end);
  const Val<u32>& start = is_of_keys ? sequence.first_key : sequence.first_query;
  return first.viewing(array.at({sequence.item, place.head, start}), rows, first.cols)
      .at(place.row, 0);
}

QueryTile BackwardWork::queries_of(const RegisterTile& scores, const Val<u32>& first,
                                   const Place& streamed) const {
  const Place queries =
      in_->keeps_keys ? streamed : Place{tile_.first_head, tile_.first_row + first};
  return {
      in_->forward, {scores.layout().rows.length(), 1}, tile_.sequence, queries.head, queries.row};
}

Vals<f32> BackwardWork::of_own_rows(const RegisterTile& tile, const QueryTile& queries,
                                    BackwardInputs::Plane plane) const {
  const Sequence& sequence = queries.sequence;
  const Val<u32> first = queries.first_row + tile.row(0);
  const Global<f32> own =
      in_->statistic(plane, sequence.item, queries.first_head, sequence.first_query + first);
  const AxisLayout& rows = tile.layout().rows;
  Vals<f32> words;
  // A packed sequence may begin anywhere, and what follows it is no padding.
  if (in_->spec.forward.packed) {
    const Val<s32> left = cast<s32>(sequence.queries - first);
    const f32 otherwise = plane == BackwardInputs::kLevel ? in_->weightless_level() : 0;
    for (int i = 0; i < tile.own_rows(); ++i)
      words.push_back(load_if(left > rows.step(i), own + rows.step(i), otherwise));
    return words;
  }
  for (int i = 0; i < tile.own_rows(); i += rows.run()) {
    for (const Val<f32>& word : load_vector(own + rows.step(i), rows.run())) words.push_back(word);
  }
  return words;
}

Vals<f32> BackwardWork::weigh(RegisterTile& scores, const Val<u32>& first,
                              const Place& streamed) const {
  const AttentionInputs& in = in_->forward;
  Vals<f32> of_softcap;
  const auto visit = [&](RegisterTile& own) {
    const QueryTile queries = queries_of(own, first, streamed);
    const Vals<f32> levels = of_own_rows(own, queries, BackwardInputs::kLevel);
    cap_scores(own, in);
    for (int i = 0; in.softcap && in_->from_slopes && i < own.own_rows(); ++i) {
      for (int j = 0; j < own.own_cols(); ++j) {
        const Val<f32> ratio = own.own(i, j) * rcp_approx(*in.softcap);
        of_softcap.push_back(fma(ratio, -ratio, 1.0F));
      }
    }
    mask_scores(own, queries, cast<s32>(in_->keeps_keys ? tile_.first_row + first : streamed.row),
                std::nullopt);
    // A mask's huge terms must cancel before anything multiplies them.
    if (in_->has_totals()) {
      own -= levels;
      own.map([](const Var<f32>& x) { return exp_approx(x); });
      if (in_->spec.pass != BackwardInputs::Pass::Totals)
        own *= of_own_rows(own, queries, BackwardInputs::kTotal);
      return;
    }
    const Val<f32> scale = deferred_scale(in) * kLog2E;
    own.map([&](const Var<f32>& x, int i, int /*j*/) {
      return exp2_approx(fma(x, scale, levels[static_cast<std::size_t>(i)]));
    });
  };
  by_queries(in_->keeps_keys, visit, scores);
  return of_softcap;
}

void BackwardWork::differentiate(RegisterTile& slopes, RegisterTile& weights,
                                 const Vals<f32>& of_softcap, const Val<u32>& first,
                                 const Place& streamed) const {
  const auto visit = [&](RegisterTile& own, RegisterTile& own_weights) {
    const Vals<f32> deltas =
        of_own_rows(own, queries_of(own, first, streamed), BackwardInputs::kDelta);
    auto bend = of_softcap.begin();
    own.map([&](const Var<f32>& x, int i, int j) {
      const Val<f32> slope =
          fma(x, in_->forward.scale, -deltas[static_cast<std::size_t>(i)]) * own_weights.own(i, j);
      return of_softcap.empty() ? slope : slope * *bend++;
    });
  };
  by_queries(in_->keeps_keys, visit, slopes, weights);
}

void BackwardWork::store_totals(const RegisterTile& weights, const Vals<f32>& sums,
                                const Val<u32>& first) const {
  const AttentionInputs& in = in_->forward;
  for (int i = 0; i < weights.own_rows(); ++i) {
    const Val<u32> row = tile_.first_row + first + weights.row(i);
    auto total = in.in.var<f32>(weights.across_row(Reduce::Sum, sums[static_cast<std::size_t>(i)]));
    const Val<bool> stores = tile_.has(row) & (weights.col(0) == 0);
    const auto own = [&](BackwardInputs::Plane plane) {
      return in_->statistic(plane, item(), tile_.first_head, row);
    };
    if (in.sinks) {
      const Val<f32> sink = load(in.sinks->at({tile_.first_head}).as<f32>());
      total += exp_approx(sink - load_if(stores, own(BackwardInputs::kLevel), INFINITY));
    }
    store_if(stores, own(BackwardInputs::kTotal), select(total == 0.0F, 0.0F, rcp_approx(total)));
  }
}

void BackwardWork::begin(RegisterTile& sums, const View& gradient, const Val<u32>& first) const {
  if (in_->spec.adds)
    sums.load(window(gradient, true, {tile_.first_head, tile_.first_row + first}));
}

void BackwardWork::end(RegisterTile& sums, const View& gradient, const Val<u32>& first) const {
  sums.store(window(gradient, true, {tile_.first_head, tile_.first_row + first}));
}

std::string entry_name(const AttentionBackwardSpec& spec) {
  constexpr const char* kPasses[] = {"statistics", "totals", "dq", "dk", "dv", "dk_dv"};
  return fmt::format("attention_backward_{}", kPasses[static_cast<std::size_t>(spec.pass)]);
}

Builder::Grid backward_grid(const AttentionBackwardSpec& spec, int kept_rows) {
  return [forward = spec.forward, keeps_keys = spec.pass >= BackwardInputs::Pass::K,
          kept_rows](const Call& call) {
    AttentionSizes sizes = AttentionSizes::read(forward, call);
    if (keeps_keys) {
      sizes.queries = sizes.keys;
      sizes.heads /= forward.group;
    }
    return Dim3{sizes.tiles(kept_rows, 1)};
  };
}

}  // namespace ptxgen::kernels
