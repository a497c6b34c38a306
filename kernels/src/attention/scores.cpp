#include "attention/scores.hpp"

#include <cmath>
#include <numbers>

namespace ptxgen::kernels {
namespace {

/// Whether every score is changed, and so may as well be scaled.
bool changes_scores(const AttentionSpec& spec) { return spec.softcap || spec.mask; }

/// Only a positive scale can wait until after the maximum. The sm_90a kernel is given no other.
Val<bool> can_defer_scale(const Inputs& in) {
  return changes_scores(in.spec) || in.spec.wgmma ? constant<bool>(!changes_scores(in.spec))
                                                  : in.scale >= kLeastDeferredScale;
}

/// Good to about 2^-20 of the result. The 11 bits of tanh.approx would put a score of 50 off by
/// 0.02, and its weight by 2%.
Val<f32> tanh_of(const Val<f32>& x) {
  const Val<f32> square = x * x;
  const Val<f32> series = fma(fma(square, -17.0F / 315, 2.0F / 15), square, -1.0F / 3);
  const Val<f32> near_zero = fma(x * square, series, x);
  const Val<f32> power = exp2_approx(x * (2 * std::numbers::log2e_v<f32>));
  const Val<f32> elsewhere = fma(rcp_approx(power + 1.0F), -2.0F, 1.0F);
  return select(square < 0.0625F, near_zero, elsewhere);
}

/// `count` neighbouring elements of a mask of bytes: whether each lets its key be seen.
Vals<bool> load_flags(const Global<std::byte>& place, int count, const Val<bool>& exists) {
  if (count == 1) return {cast<u32>(load_if(exists, place.as<u8>(), u8{0})) != 0};
  const Val<u32> pair = cast<u32>(load_if(exists, place.as<u16>(), u16{0}));
  const Val<bool> first = (pair & 0xff) != 0;
  return {first, pair > 0xff};
}

void apply_mask(RegisterTile& scores, const QueryTile& tile, const Val<s32>& first_key) {
  const Inputs& in = tile.in;
  const MaskInput& mask = in.mask.value();
  const Type type = in.spec.mask.value();
  const AxisLayout& cols = scores.layout().cols;
  const int element = size_of(type);
  const int together = in.spec.mask_pairs ? 2 : 1;
  const Val<u32> key_stride = in.spec.mask_pairs ? constant<u32>(1) : mask.key_stride;
  const Val<u32> own_key = cast<u32>(first_key) + scores.col(0);
  const Val<s32> keys_left = cast<s32>(in.keys - own_key);
  const Val<u64> of_item = cast<u64>(tile.sequence.item) * mask.batch_stride;
  for (int i = 0; i < scores.own_rows(); ++i) {
    const Val<u32> last_row = tile.sequence_rows() - 1;
    const Val<u32> row = min(tile.first_row + scores.row(i), last_row);
    const Val<u64> of_head = fma(cast<u64>(tile.head_of(row)), mask.head_stride, of_item);
    const Val<u64> of_row = fma(cast<u64>(tile.query_of(row)), mask.query_stride, of_head);
    // Each address comes from the last, or the assembler would keep every column's offset.
    std::vector<Global<std::byte>> places{
        mask.data.advanced(of_row + mul_wide(own_key, key_stride), element)};
    for (int j = 0; j < scores.own_cols(); j += together) {
      const int step = cols.step(j);
      if (j != 0)
        places.push_back(
            places.back().advanced(key_stride, (step - cols.step(j - together)) * element));
      const Global<std::byte> place = places.back();
      int at = j;
      if (type == Type::U8) {
        for (const Val<bool>& is_seen : load_flags(place, together, keys_left > step)) {
          Var<f32>& score = scores.own(i, at++);
          score = select(is_seen, score, -INFINITY);
        }
      } else {
        for (const Val<f32>& term : load_floats(place, type, together, keys_left > step))
          scores.own(i, at++) += term;
      }
    }
  }
}

void hide_unseen(RegisterTile& scores, const QueryTile& tile, const Val<s32>& first_key) {
  const Val<s32> own_key = first_key + cast<s32>(scores.col(0));
  Vals<s32> begins;
  Vals<s32> ends;
  for (int i = 0; i < scores.own_rows(); ++i) {
    const KeyRange seen = tile.seen_by(tile.first_row + scores.row(i));
    if (tile.in.window) begins.push_back(seen.begin - own_key);
    ends.push_back(seen.end - own_key);
  }
  scores.map([&](const Var<f32>& score, int i, int j) {
    const auto row = static_cast<std::size_t>(i);
    const int key = scores.layout().cols.step(j);
    const Val<bool> is_before_end = ends[row] > key;
    return select(begins.empty() ? is_before_end : is_before_end & (begins[row] <= key), score,
                  -INFINITY);
  });
}

}  // namespace

Val<f32> deferred_scale(const Inputs& in) { return select(can_defer_scale(in), in.scale, 1.0F); }

void prepare_scores(RegisterTile& scores, const QueryTile& tile, const Val<s32>& first_key) {
  const Inputs& in = tile.in;
  const auto scale_by = [&](const Val<f32>& factor) {
    scores.map([&](const Var<f32>& score, int, int) { return score * factor; });
  };
  if (in.softcap) {
    const Val<f32> inner = in.scale * rcp_approx(*in.softcap);
    scores.map(
        [&](const Var<f32>& score, int, int) { return tanh_of(score * inner) * *in.softcap; });
  } else if (in.mask) {
    scale_by(in.scale);
  }
  if (in.mask) apply_mask(scores, tile, first_key);

  // Few steps have a boundary. One branch serves for those, and for a scale that cannot wait.
  const bool may_need_scale = !changes_scores(in.spec) && !in.spec.wgmma;
  const Val<bool> is_scaled = may_need_scale ? can_defer_scale(in) : constant<bool>(true);
  in.in.if_(!(tile.sees_all(first_key, scores.layout().cols.length()) & is_scaled), [&] {
    if (may_need_scale) scale_by(select(is_scaled, 1.0F, in.scale));
    hide_unseen(scores, tile, first_key);
  });
}

Val<f32> finish_row(const QueryTile& tile, const Val<u32>& row, const OnlineSoftmax::Total& total,
                    const Val<bool>& leads) {
  const Inputs& in = tile.in;
  const OnlineSoftmax::Total whole =
      in.sinks ? total.with_sink(load(*in.sinks + tile.head_of(row))) : total;
  if (in.log_sum_exp) {
    const Val<bool> stores = leads & tile.has(row);
    store_if(stores, *in.log_sum_exp + tile.rank_of(row), whole.log_sum_exp);
  }
  return whole.reciprocal;
}

Vals<f32> finish_rows(const RegisterTile& results, const QueryTile& tile, OnlineSoftmax& softmax) {
  Vals<f32> factors;
  for (int i = 0; i < results.own_rows(); ++i) {
    const Val<u32> row = tile.first_row + results.row(i);
    const Val<bool> leads = results.col(0) == 0;
    factors.push_back(finish_row(tile, row, softmax.finish(i), leads));
  }
  return factors;
}

void store_rows(RegisterTile& results, const QueryTile& tile, Type type, int together,
                const std::function<Global<std::byte>(const Val<u32>& row)>& place_of) {
  const AxisLayout& cols = results.layout().cols;
  const int element = size_of(type);
  for (int i = 0; i < results.own_rows(); ++i) {
    const Val<u32> row = tile.first_row + results.row(i);
    const Val<bool> exists = tile.has(row);
    const Global<std::byte> own = place_of(row).advanced(results.col(0), element);
    for (int j = 0; cols.step(j) < value_dim(tile.in.spec); j += together) {
      Vals<f32> values;
      for (int l = 0; l < together; ++l) values.emplace_back(results.own(i, j + l));
      store_floats(own + cols.step(j) * element, type, values, exists);
    }
  }
}

}  // namespace ptxgen::kernels
