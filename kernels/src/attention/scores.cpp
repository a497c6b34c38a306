#include "attention/scores.hpp"

#include <cmath>
#include <numbers>

namespace ptxgen::kernels {
namespace {

/// Only a positive scale can wait until after the maximum. The sm_90a kernel is given no other.
Val<bool> can_defer_scale(const AttentionInputs& in) {
  if (changes_scores(in.spec) || in.spec.schedule.wgmma)
    return constant<bool>(!changes_scores(in.spec));
  const Val<bool> is_positive = in.scale >= kLeastDeferredScale;
  return is_positive & (in.scale <= kMostDeferredScale);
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

/// Where a thread's scores lie. Rows and keys that do not exist stand in for the last that do, so
/// that no mask and no hook is asked about them.
struct ScorePlaces {
  const RegisterTile& scores;
  const QueryTile& tile;
  const Val<s32>& first_key;

  Val<u32> row(int i) const {
    const Val<u32> last = tile.sequence_rows() - 1;
    return min(tile.first_row + scores.row(i), last);
  }
  Val<s32> own_key() const { return first_key + cast<s32>(scores.col(0)); }
  int step(int j) const { return scores.layout().cols.step(j); }

  /// Calls a hook with those arguments, and then the place of a score.
  template <class Hook, class... First>
  auto ask(const Hook& hook, HookReader& reader, int i, int j, const First&... first) const {
    const Val<s32> last_key = tile.sequence.keys - 1;
    const Vals<s32> at{cast<s32>(tile.sequence.rank), cast<s32>(tile.head_of(row(i))),
                       cast<s32>(tile.query_of(row(i))), min(own_key() + step(j), last_key)};
    return hook(reader, first..., at[0], at[1], at[2], at[3]);
  }

  /// The lengths, the causal mask and the window.
  RegisterTile::Condition are_seen() const {
    std::vector<KeyRange> from_own_key;
    for (int i = 0; i < scores.own_rows(); ++i) {
      const KeyRange seen = tile.seen_by(tile.first_row + scores.row(i));
      from_own_key.push_back(
          {tile.in.window ? seen.begin - own_key() : seen.begin, seen.end - own_key()});
    }
    return [this, from_own_key](int i, int j) {
      const auto& [begin, end] = from_own_key[static_cast<std::size_t>(i)];
      const Val<bool> is_before_end = end > step(j);
      return tile.in.window ? is_before_end & (begin <= step(j)) : is_before_end;
    };
  }
};

void apply_hooks(RegisterTile& scores, const ScorePlaces& at) {
  const AttentionSpec& spec = at.tile.in.spec;
  HookReader reader(at.tile.in.of_hooks);
  const RegisterTile::Condition is_in_view = at.are_seen();
  scores.map([&](const Var<f32>& own, int i, int j) {
    // What a hook reads for a score that is hidden anyway does not matter.
    const Val<bool> has_row = at.tile.has(at.tile.first_row + scores.row(i));
    const Val<bool> counts = has_row & is_in_view(i, j);
    const Val<bool> is_seen =
        spec.mask_mod ? at.ask(spec.mask_mod, reader.used_if(counts), i, j) : constant<bool>(true);
    reader.used_if(counts & is_seen);
    return select(is_seen,
                  spec.score_mod ? at.ask(spec.score_mod, reader, i, j, own) : Val<f32>(own),
                  -INFINITY);
  });
  reader.close();
}

void apply_mask(RegisterTile& scores, const ScorePlaces& at) {
  const QueryTile& tile = at.tile;
  const View& mask = tile.in.mask.value();
  const int together = tile.in.spec.mask_pairs ? 2 : 1;
  const Val<u32> key_stride(mask.stride(3).value);
  const Val<s32> keys_left = cast<s32>(tile.in.keys) - at.own_key();
  for (int i = 0; i < scores.own_rows(); ++i) {
    // Each address comes from the last, or the assembler would keep every column's offset.
    std::vector<Global<std::byte>> places{
        mask.at({tile.sequence.item, tile.head_of(at.row(i)), tile.query_of(at.row(i)),
                 cast<u32>(at.own_key())})};
    for (int j = 0; j < scores.own_cols();) {
      if (j != 0) {
        const int keys = at.step(j) - at.step(j - together);
        places.push_back(places.back().advanced(key_stride, keys * size_of(mask.element())));
      }
      const Val<bool> exists = keys_left > at.step(j);
      if (mask.element() == Type::U8) {
        for (const Val<bool>& is_seen : load_flags(places.back(), together, exists)) {
          Var<f32>& score = scores.own(i, j++);
          score = select(is_seen, score, -INFINITY);
        }
      } else {
        for (const Val<f32>& term : load_floats(places.back(), mask.element(), together, exists))
          scores.own(i, j++) += term;
      }
    }
  }
}

}  // namespace

Val<f32> deferred_scale(const AttentionInputs& in) {
  return select(can_defer_scale(in), in.scale, 1.0F);
}

void prepare_scores(RegisterTile& scores, const QueryTile& tile, const Val<s32>& first_key) {
  const AttentionInputs& in = tile.in;
  const ScorePlaces at{scores, tile, first_key};
  if (changes_scores(in.spec)) scores *= in.softcap ? in.scale * rcp_approx(*in.softcap) : in.scale;
  if (in.softcap) scores.map([&](const Var<f32>& score) { return tanh_of(score) * *in.softcap; });
  if (in.spec.score_mod || in.spec.mask_mod)
    in.in.if_(first_key < tile.sequence.keys, [&] { apply_hooks(scores, at); });
  if (in.mask) apply_mask(scores, at);

  // Few steps have a boundary. One branch serves for those, and for a scale that cannot wait.
  const bool may_need_scale = !changes_scores(in.spec) && !in.spec.schedule.wgmma;
  const Val<bool> is_scaled = may_need_scale ? can_defer_scale(in) : constant<bool>(true);
  in.in.if_(!(tile.sees_all(first_key, scores.layout().cols.length()) & is_scaled), [&] {
    if (may_need_scale) scores *= select(is_scaled, 1.0F, in.scale);
    scores.keep_where(at.are_seen(), -INFINITY);
  });
}

Val<f32> finish_row(const QueryTile& tile, const Val<u32>& row, const OnlineSoftmax::Total& total,
                    const Val<bool>& leads) {
  const AttentionInputs& in = tile.in;
  const OnlineSoftmax::Total whole =
      in.sinks ? total.with_sink(load(in.sinks->at({tile.head_of(row)}).as<f32>())) : total;
  if (in.log_sum_exp) {
    const Val<bool> stores = leads & tile.has(row);
    store_if(stores, in.log_sum_exp->at({}).as<f32>() + tile.rank_of(row), whole.log_sum_exp);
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

}  // namespace ptxgen::kernels
