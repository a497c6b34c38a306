// FlashAttention-2's forward pass. The warps of a block share tiles of K and V and divide the rows
// of Q; scores, weights and results stay in registers.
#include "attention/flash.hpp"

#include <fmt/format.h>

#include <cmath>
#include <ptxgen/kernels/online_softmax.hpp>

#include "attention/inputs.hpp"
#include "indexing.hpp"

namespace ptxgen::kernels {
namespace {

/// The keys from `begin` up to `end`. It may be empty, or inverted.
struct KeyRange {
  Val<s32> begin;
  Val<s32> end;
};

/// Which rows and keys are this block's.
struct Share {
  Builder& k;
  const Inputs& in;
  const AttentionTiling& tiling;

  Val<u32> rows = in.queries * in.spec.group;
  Val<u32> tiles = count_pieces(rows, tiling.rows());
  Vals<u32> place =
      unravel(k.block_x(), {in.kv_heads, in.splits.value_or(constant<u32>(1)), tiles});
  Val<u32> item = place[0];
  Val<u32> kv_head = place[1];
  Val<u32> split = place[2];
  /// The last rows see the most keys, so they go first.
  Val<u32> first_row = (tiles - 1 - place[3]) * tiling.rows();
  Val<u32> last_row = min(first_row + tiling.rows(), rows) - 1;
  Val<s32> length = read_length();
  KeyRange keys = choose_keys();

  Val<u32> query_of(const Val<u32>& row) const { return row / in.spec.group; }
  Val<u32> head_of(const Val<u32>& row) const {
    const Val<u32> within_group = row % in.spec.group;
    return fma(kv_head, in.spec.group, within_group);
  }

  KeyRange seen_by(const Val<u32>& row) const {
    if (!in.spec.causal) return {constant<s32>(0), length};
    const Val<s32> lead = length - cast<s32>(in.queries) + 1;
    const Val<s32> end = cast<s32>(query_of(row)) + lead;
    return {in.window ? max(end - cast<s32>(*in.window), 0) : constant<s32>(0), end};
  }

  /// Whether every row sees all of a tile of keys, so that it needs no mask.
  Val<bool> sees_all(const Val<s32>& first_key, int count) const {
    const Val<bool> is_before_end = first_key + count <= min(seen_by(first_row).end, keys.end);
    return in.window ? is_before_end & (first_key >= seen_by(last_row).begin) : is_before_end;
  }

  Val<s32> read_length() const {
    if (!in.key_lengths) return cast<s32>(in.keys);
    const Val<s32> given = load(*in.key_lengths + item);
    k.trap_if(cast<u32>(given) > in.keys);
    return given;
  }

  /// The keys that any row sees, or this split's part of them.
  KeyRange choose_keys() const {
    const int step = tiling.keys;
    const Val<s32> begin = seen_by(first_row).begin;
    const Val<s32> end = max(seen_by(last_row).end, begin);
    if (!in.splits) return {begin, end};
    const Val<u32> each =
        count_pieces(count_pieces(cast<u32>(end - begin), step), *in.splits) * step;
    const Val<s32> own_begin = min(begin + cast<s32>(split * each), end);
    return {own_begin, min(own_begin + cast<s32>(each), end)};
  }
};

GlobalMatrix matrix_of(const Global<std::byte>& data, const Val<u32>& rows, const Val<u32>& stride,
                       const AttentionSpec& spec) {
  return {data,
          spec.type,
          Layout::RowMajor,
          rows,
          constant<u32>(spec.head_dim),
          stride,
          spec.aligned ? 16 : size_of(spec.type)};
}

GlobalMatrix queries_of(const Inputs& in, const Share& share) {
  const Val<u32> zero = constant<u32>(0);
  GlobalMatrix matrix = matrix_of(in.q.at(share.item, share.head_of(zero), zero), share.rows,
                                  in.q.row_stride, in.spec);
  if (in.spec.group == 1) return matrix;
  matrix.gather = [&in, &share, zero](const Val<u32>& row, const Val<bool>& /*exists*/) {
    const Val<u32> head = row % in.spec.group;
    return in.q.offset(zero, head, share.query_of(row));
  };
  return matrix;
}

/// K or V. It ends with the block's keys, so that whatever a cache holds beyond reads as zeros.
GlobalMatrix cache_of(Builder& k, const HeadsInput& cache, const Inputs& in, const Share& share) {
  const Val<u32> zero = constant<u32>(0);
  GlobalMatrix matrix = matrix_of(cache.at(in.block_table ? zero : share.item, share.kv_head, zero),
                                  cast<u32>(share.keys.end), cache.row_stride, in.spec);
  if (!in.block_table) return matrix;
  const Global<s32> table = *in.block_table + mul_wide(share.item, in.table_stride.value());
  matrix.gather = [&k, &cache, &in, table, zero](const Val<u32>& key, const Val<bool>& exists) {
    const Val<u32> page = cast<u32>(load_if(exists, table + key / in.spec.page_size, 0));
    k.trap_if(exists & (page >= in.pages.value()));
    return cache.offset(page, zero, key % in.spec.page_size);
  };
  return matrix;
}

/// The two products of a step, for one warp's rows.
class Products {
 public:
  Products(Builder& k, const AttentionTiling& tiling) : k_(k), tiling_(tiling) {
    if (tiling.has_tensor_cores) return;
    const TileFormat format = tiling.weights_format();
    const auto all = k.shared_bytes("weights", static_cast<std::size_t>(tiling.warps),
                                    static_cast<std::size_t>(format.bytes()), 16);
    weights_.emplace(all.advanced(k.warp_index(), format.bytes()), format);
  }

  void score(Accumulator& scores, const SharedTile& q, const Val<u32>& first_row,
             const SharedTile& keys) {
    scores.clear();
    if (weights_) return scores.add_product(q, first_row, keys.transposed());
    Fragment lhs(k_, Fragment::Side::A, tiling_.type, tiling_.warp_rows);
    for (int depth = 0; depth < tiling_.width; depth += Fragment::kDepth) {
      lhs.load(q, first_row, depth);
      add(scores, lhs, keys.transposed(), depth);
    }
  }

  void weigh(Accumulator& results, Accumulator& weights, const SharedTile& values) {
    if (weights_) {
      weights.store(*weights_);
      k_.warp_barrier();
      return results.add_product(*weights_, 0, values);
    }
    Fragment lhs(k_, Fragment::Side::A, tiling_.type, tiling_.warp_rows);
    for (int depth = 0; depth < tiling_.keys; depth += Fragment::kDepth) {
      lhs.take(weights, depth);
      add(results, lhs, values, depth);
    }
  }

 private:
  /// B comes a few squares at a time, so that it takes few registers.
  void add(Accumulator& sums, const Fragment& lhs, const SharedTile& b, int depth) {
    constexpr int kSquare = Fragment::kDepth;
    // Without cp.async, the next tile waits in registers too.
    const int most = (tiling_.width > 128 && k_.target().sm < 80 ? 2 : 4) * kSquare;
    const int width = sums.extent().cols % most == 0 ? most : kSquare;
    for (int col = 0; col < sums.extent().cols; col += width) {
      Fragment rhs(k_, Fragment::Side::B, tiling_.type, width);
      rhs.load(b, depth, col);
      sums.add_product(lhs, rhs, col);
    }
  }

  Builder& k_;
  const AttentionTiling& tiling_;
  std::optional<SharedTile> weights_;
};

/// Multiplies the scores that a row sees by `factor`, and makes the others -∞.
void mask(Accumulator& scores, const Share& share, const Val<u32>& own_row,
          const Val<s32>& first_key, const Val<f32>& factor, bool has_window) {
  const Val<s32> own_key = first_key + cast<s32>(scores.first_own_col());
  for (int i = 0; i < scores.own_rows(); ++i) {
    const KeyRange seen = share.seen_by(own_row + Accumulator::row_step(i));
    const Val<s32> end = min(seen.end, share.keys.end) - own_key;
    for (int j = 0; j < scores.own_cols(); ++j) {
      const Val<bool> is_before_end = end > Accumulator::col_step(j);
      const Val<bool> is_seen =
          has_window ? is_before_end & (seen.begin - own_key <= Accumulator::col_step(j))
                     : is_before_end;
      scores.own(i, j) = select(is_seen, scores.own(i, j) * factor, -INFINITY);
    }
  }
}

void write_out(Accumulator& results, OnlineSoftmax& softmax, const Inputs& in, const Share& share,
               const Val<u32>& own_row) {
  const AttentionSpec& spec = in.spec;
  const Type type = in.parts ? Type::F32 : spec.type;
  const int element = size_of(type);
  const Val<u32> own_col = results.first_own_col();
  for (int i = 0; i < results.own_rows(); ++i) {
    const OnlineSoftmax::Total total = softmax.finish(i);
    const Val<u32> row = own_row + Accumulator::row_step(i);
    const Val<bool> exists = row < share.rows;
    const Val<u32> head = share.head_of(row);
    const Val<u32> query = share.query_of(row);
    const Val<u32> rank = (share.item * in.kv_heads * spec.group + head) * in.queries + query;
    const Val<u64> slot =
        in.splits ? mul_wide(rank, *in.splits) + cast<u64>(share.split) : cast<u64>(rank);
    if (in.part_totals) {
      store_vector(*in.part_totals + slot * 2, {total.peak, total.sum}, exists & (own_col == 0));
    } else if (in.log_sum_exp) {
      store_if(exists & (own_col == 0), *in.log_sum_exp + slot, total.log_sum_exp);
    }

    const Global<std::byte> start =
        in.parts ? in.parts->advanced(slot, spec.head_dim * element).as<std::byte>()
                 : in.o.at(share.item, head, query);
    const Global<std::byte> own = start.advanced(own_col, element);
    const int together = spec.aligned || in.parts ? 2 : 1;
    for (int j = 0; Accumulator::col_step(j) < spec.head_dim; j += together) {
      Vals<f32> values;
      for (int l = 0; l < together; ++l) values.push_back(results.own(i, j + l) * total.reciprocal);
      store_floats(own + Accumulator::col_step(j) * element, type, values, exists);
    }
  }
}

void describe(Builder& k, const AttentionSpec& spec, const AttentionTiling& tiling) {
  describe_problem(k, spec);
  k.describe(fmt::format("Tiles: {} rows by {} keys, {}", tiling.rows(), tiling.keys,
                         tiling.has_tensor_cores ? "on tensor cores" : "in f32 registers"));
  k.describe(fmt::format("Grid: x = ceil(queries * {} / {}) * kv_heads * batch{}", spec.group,
                         tiling.rows(), spec.split_for != 0 ? " * splits" : ""));
}

}  // namespace

Kernel flash_attention(const AttentionSpec& spec, const AttentionTiling& tiling, Target target) {
  Builder k(entry_name(spec), target, {static_cast<u32>(tiling.warps * kWarpSize)});
  k.min_blocks_per_sm(1);
  describe(k, spec, tiling);
  k.await_earlier_kernel();
  const Inputs in{k, spec};
  const Share share{k, in, tiling};
  const GlobalMatrix keys = cache_of(k, in.k, in, share);
  const GlobalMatrix values = cache_of(k, in.v, in, share);

  const SharedTile q_tile(k, "q_tile", tiling.format(tiling.rows()));
  copy(q_tile, queries_of(in, share).at(share.first_row, 0));

  const Val<u32> warp_row = k.warp_index() * tiling.warp_rows;
  // With few queries most warps have no rows, and only help to copy.
  const Val<bool> has_rows =
      spec.few_queries ? share.first_row + warp_row < share.rows : constant<bool>(true);
  Products products(k, tiling);
  Accumulator scores(k, {tiling.warp_rows, tiling.keys});
  Accumulator results(k, {tiling.warp_rows, tiling.width});
  const Val<u32> own_row = share.first_row + warp_row + scores.first_own_row();
  // Only a positive scale can wait until after the maximum. The mask applies any other.
  const Val<bool> is_positive = in.scale >= kLeastDeferredScale;
  OnlineSoftmax softmax(k, scores.own_rows(), select(is_positive, in.scale, 1.0F));

  Pipeline pipe(k, 2);
  pipe.keep_rings();
  const Ring tiles = pipe.ring("kv_tiles", tiling.format(tiling.keys));
  const auto first_key = [&](const Val<u32>& step) {
    return share.keys.begin + cast<s32>(step * tiling.keys);
  };
  const auto fetch = [&](const GlobalMatrix& cache) {
    return [&](const Stage& stage, const Val<u32>& step) {
      copy_async(tiles[stage], cache.at(cast<u32>(first_key(step)), 0));
    };
  };
  const auto score = [&](const Stage& stage, const Val<u32>& step) {
    k.if_(has_rows, [&] {
      products.score(scores, q_tile, warp_row, tiles[stage]);
      k.if_(!(share.sees_all(first_key(step), tiling.keys) & is_positive), [&] {
        mask(scores, share, own_row, first_key(step), select(is_positive, 1.0F, in.scale),
             spec.window);
      });
    });
  };
  const auto weigh = [&](const Stage& stage, const Val<u32>& /*step*/) {
    k.if_(has_rows, [&] {
      softmax.absorb(scores, results);
      products.weigh(results, scores, tiles[stage]);
    });
  };
  const Val<u32> steps = count_pieces(cast<u32>(share.keys.end - share.keys.begin), tiling.keys);
  pipe.run(steps, {{fetch(keys), score}, {fetch(values), weigh}});

  k.comment("Divide and store.");
  write_out(results, softmax, in, share, own_row);
  return k.finish([spec, rows = tiling.rows()](const Call& call) {
    return Dim3{CheckedCall::read(spec, call)
                    .blocks(rows, spec.split_for != 0 ? call.get<s64>("splits") : 1)};
  });
}

}  // namespace ptxgen::kernels
