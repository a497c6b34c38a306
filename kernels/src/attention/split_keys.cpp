#include "attention/split_keys.hpp"

#include <algorithm>
#include <cmath>

namespace ptxgen::kernels {
namespace {

constexpr s64 kMostParts = 64;
/// The merge reads this many parts before it uses any, so that it waits for memory seldom.
constexpr int kPartsAtOnce = 12;
/// The columns that a thread merges.
constexpr int kVector = 4;

/// A row of a part is its results, then its peak and its sum of weights.
int floats_in_row(const AttentionSpec& spec) { return value_dim(spec) + kVector; }

/// The floats before one part of a row. A row's parts follow each other.
Val<u64> offset_of_part(const QueryTile& tile, const Val<u32>& row, const Val<u32>& part) {
  const Val<u64> first = mul_wide(tile.rank_of(row), tile.in.split.value().parts());
  return (first + cast<u64>(part)) * floats_in_row(tile.in.spec);
}

Global<f32> part_of(const QueryTile& tile, const Val<u32>& row, const Val<u32>& part) {
  return tile.in.split.value().scratch() + offset_of_part(tile, row, part);
}

void merge_vector(const QueryTile& tile, const Val<u32>& row, const Val<u32>& col) {
  const AttentionInputs& in = tile.in;
  Builder& k = in.in;
  const int pitch = floats_in_row(in.spec);
  const Val<u32>& parts = in.split.value().parts();
  const Val<f32> scale = deferred_scale(in);
  Var<f32> peak = k.var<f32>(-INFINITY, "peak");
  Var<f32> total = k.var<f32>(0.0F, "total");
  std::vector<Var<f32>> sums;
  sums.reserve(kVector);
  for (int l = 0; l < kVector; ++l) sums.push_back(k.var<f32>(0.0F, "sum"));

  k.for_(0, parts, kPartsAtOnce, [&](const Val<u32>& first) {
    k.no_unroll();
    struct Part {
      Val<f32> peak;
      Val<f32> total;
      Vals<f32> values;
    };
    const Val<f32> earlier = peak;
    const Global<f32> start = part_of(tile, row, first);
    std::vector<Part> next;
    for (int i = 0; i < kPartsAtOnce; ++i) {
      const Val<bool> exists = parts - first > i;
      const Vals<f32> pair = load_vector(start + (i * pitch + value_dim(in.spec)), 2, exists);
      const Val<f32> own_peak = select(exists, pair[0], -INFINITY);
      next.push_back({own_peak, pair[1], load_vector(start + col + i * pitch, kVector, exists)});
      peak = max(peak, own_peak);
    }
    const auto share = [&, base = select(peak == -INFINITY, 0.0F, peak)](const Val<f32>& own) {
      return exp_approx((own - base) * scale);
    };
    const Val<f32> correction = share(earlier);
    total *= correction;
    for (Var<f32>& sum : sums) sum *= correction;
    for (const Part& part : next) {
      const Val<f32> weight = share(part.peak);
      total = fma(weight, part.total, total);
      for (std::size_t l = 0; l < sums.size(); ++l) sums[l] = fma(weight, part.values[l], sums[l]);
    }
  });

  const OnlineSoftmax::Total whole = OnlineSoftmax::Total::of(peak, total, scale);
  const Val<f32> factor = finish_row(tile, row, whole, col == 0);
  const int element = size_of(in.spec.type);
  const int together = in.spec.aligned ? kVector : 1;
  const Val<u32> head = tile.head_of(row);
  const Global<std::byte> place =
      in.o.at({tile.sequence.item, head, tile.sequence.first_query + tile.query_of(row), col});
  for (int first = 0; first < kVector; first += together) {
    Vals<f32> results;
    for (int l = first; l < first + together; ++l)
      results.push_back(sums[static_cast<std::size_t>(l)] * factor);
    store_floats(place + first * element, in.spec.type, results);
  }
}

}  // namespace

Split::Needs needs_of_split(const AttentionSpec& spec, const AttentionSizes& sizes, int tile_rows) {
  if (sizes.is_empty()) return {};
  const s64 tiles = sizes.tiles(tile_rows, spec.group);
  // Two blocks for each processor, if the keys go that far.
  const s64 for_speed = std::min({2 * s64{spec.schedule.processors} / tiles,
                                  sizes.seen_keys() / kLeastKeysInSplit, kMostParts});
  const s64 most_keys = spec.packed ? sizes.keys : sizes.seen_keys();
  const s64 parts = std::max<s64>(
      spec.batch_invariant ? ceil_div(most_keys, kInvariantKeysInSplit) : for_speed, 1);
  sizes.tiles(tile_rows, spec.group, parts);  // which bounds the count below
  const s64 rows = sizes.items() * sizes.heads * sizes.queries;
  return {static_cast<u32>(parts), static_cast<std::size_t>(tiles),
          static_cast<std::size_t>(rows * parts * floats_in_row(spec))};
}

KeyRange keys_of_part(const QueryTile& tile, const Val<u32>& part, int step) {
  const auto [begin, end] = tile.keys();
  const Val<u32> each = tile.in.spec.batch_invariant
                            ? constant<u32>(kInvariantKeysInSplit)
                            : count_pieces(count_pieces(cast<u32>(end - begin), step),
                                           tile.in.split.value().parts()) *
                                  step;
  const Val<s32> own_begin = begin + min(cast<s32>(part * each), end - begin);
  return {own_begin, own_begin + min(cast<s32>(each), end - own_begin)};
}

void store_part(RegisterTile& results, const QueryTile& of_warp, OnlineSoftmax& softmax,
                const Val<u32>& part) {
  const AttentionInputs& in = of_warp.in;
  const GlobalMatrix parts{in.split.value().scratch().as<std::byte>(),
                           Type::F32,
                           Layout::RowMajor,
                           of_warp.sequence_rows(),
                           constant<u32>(value_dim(in.spec)),
                           constant<u32>(0),
                           kVector * size_of(Type::F32),
                           [&](const Val<u32>& row, const Val<bool>& /*exists*/) {
                             return offset_of_part(of_warp, row, part);
                           }};
  results.store(parts.at(of_warp.first_row, 0));
  for (int i = 0; i < results.own_rows(); ++i) {
    const OnlineSoftmax::Total total = softmax.finish(i);
    const Val<u32> row = of_warp.first_row + results.row(i);
    const Val<bool> leads = results.col(0) == 0;
    const Val<bool> stores = leads & of_warp.has(row);
    store_vector(part_of(of_warp, row, part) + value_dim(of_warp.in.spec), {total.peak, total.sum},
                 stores);
  }
}

void merge_parts(const QueryTile& tile) {
  Builder& k = tile.in.in;
  const int in_row = value_dim(tile.in.spec) / kVector;
  const Val<u32> vectors = min(tile.sequence_rows() - tile.first_row, tile.shape.rows) * in_row;
  k.for_(k.thread_index(), vectors, k.threads(), [&](const Val<u32>& vector) {
    k.no_unroll();
    const Val<u32> row = tile.first_row + vector / in_row;
    merge_vector(tile, row, vector % in_row * kVector);
  });
}

}  // namespace ptxgen::kernels
