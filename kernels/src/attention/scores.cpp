#include "attention/scores.hpp"

#include <cmath>

namespace ptxgen::kernels {
namespace {

/// Only a positive scale can wait until after the maximum. The TMA kernel is given no other.
Val<bool> can_defer_scale(const AttentionInputs& in) {
  if (changes_scores(in.spec) || in.spec.schedule.tma)
    return constant<bool>(!changes_scores(in.spec));
  const Val<bool> is_positive = in.scale >= kLeastDeferredScale;
  return is_positive & (in.scale <= kMostDeferredScale);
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

/// Whether a score is of a row that exists, and of a key that the row has in view.
RegisterTile::Condition are_in_view(const ScorePlaces& at) {
  return [&at, is_seen = at.are_seen()](int i, int j) {
    const Val<bool> has_row = at.tile.has(at.tile.first_row + at.scores.row(i));
    return has_row & is_seen(i, j);
  };
}

void apply_score_mod(RegisterTile& scores, const ScorePlaces& at,
                     const std::optional<MaskBits>& bits) {
  HookReader reader(at.tile.in.of_hooks);
  // What the hook reads for a score that is hidden anyway does not matter.
  const RegisterTile::Condition counts =
      bits ? [&](int i, int j) { return bits->is_seen(i, j); } : are_in_view(at);
  scores.map([&](const Var<f32>& own, int i, int j) {
    return at.ask(at.tile.in.spec.score_mod, reader.used_if(counts(i, j)), i, j, own);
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

MaskBits::MaskBits(Builder& k, const RegisterTile& scores) : scores_(&scores) {
  for (int bit = 0; bit < scores.own_rows() * scores.own_cols(); bit += 32)
    words_.push_back(k.var<u32>(0, "seen"));
}

Val<bool> MaskBits::ask(const QueryTile& tile, const Val<s32>& first_key) {
  const ScorePlaces at{*scores_, tile, first_key};
  for (Var<u32>& word : words_) word = 0;
  tile.in.in.if_(first_key < tile.sequence.keys, [&] {
    HookReader reader(tile.in.of_hooks);
    const RegisterTile::Condition is_in_view = are_in_view(at);
    std::size_t bit = 0;
    for (int j = 0; j < scores_->own_cols(); ++j) {
      for (int i = 0; i < scores_->own_rows(); ++i, ++bit) {
        const Val<bool> counts = is_in_view(i, j);
        const Val<bool> is_seen = at.ask(tile.in.spec.mask_mod, reader.used_if(counts), i, j);
        Var<u32>& word = words_[bit / 32];
        word = select(counts & is_seen, word | 1U << bit % 32, word);
      }
    }
    reader.close();
  });
  Vals<u32> unions{constant<u32>(0)};
  for (const Var<u32>& word : words_) unions.push_back(unions.back() | word);
  return unions.back() != 0;
}

Val<bool> MaskBits::is_seen(int i, int j) const {
  const auto bit = static_cast<std::size_t>(j * scores_->own_rows()) + static_cast<std::size_t>(i);
  return (words_[bit / 32] & 1U << bit % 32) != 0;
}

void cap_scores(RegisterTile& scores, const AttentionInputs& in) {
  if (changes_scores(in.spec)) scores *= in.softcap ? in.scale * rcp_approx(*in.softcap) : in.scale;
  // The 11 bits of tanh.approx would put a score of 50 off by 0.02, and its weight by 2%.
  if (in.softcap)
    scores.map([&](const Var<f32>& score) { return tanh_precise(score) * *in.softcap; });
}

void mask_scores(RegisterTile& scores, const QueryTile& tile, const Val<s32>& first_key,
                 const std::optional<MaskBits>& bits) {
  const AttentionInputs& in = tile.in;
  const ScorePlaces at{scores, tile, first_key};
  if (in.spec.score_mod)
    in.in.if_(first_key < tile.sequence.keys, [&] { apply_score_mod(scores, at, bits); });
  if (in.mask) apply_mask(scores, at);
  if (bits) return scores.keep_where([&](int i, int j) { return bits->is_seen(i, j); }, -INFINITY);

  // Few steps have a boundary. One branch serves for those, and for a scale that cannot wait.
  const bool may_need_scale = !changes_scores(in.spec) && !in.spec.schedule.tma;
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
