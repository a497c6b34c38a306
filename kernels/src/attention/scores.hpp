// What happens to scores before the softmax, and to results after it, in both main loops.
//
// A RegisterTile here has the rows of the QueryTile that comes with it.
#pragma once

#include <ptxgen/kernels/online_softmax.hpp>

#include "attention/query_tile.hpp"

namespace ptxgen::kernels {

/// The scale that is left to the softmax, where it costs nothing. cap_scores() or mask_scores()
/// applies any other.
Val<f32> deferred_scale(const AttentionInputs& in);

/// A bit for each of a thread's scores in one step: whether `mask_mod` lets it be seen. It is asked
/// before the MMAs, so that a step whose scores are all hidden can do without them.
class MaskBits {
 public:
  MaskBits(Builder& k, const RegisterTile& scores);

  /// Asks about the keys from `first_key`, and says whether this thread sees any.
  Val<bool> ask(const QueryTile& tile, const Val<s32>& first_key);
  Val<bool> is_seen(int i, int j) const;

 private:
  const RegisterTile* scores_;
  std::vector<Var<u32>> words_;
};

/// Applies the softcap, and any scale that is not deferred.
void cap_scores(RegisterTile& scores, const AttentionInputs& in);
/// Then changes and masks the scores of some keys, and makes those that a row does not see -∞.
/// With a `mask_mod`, there are bits, and they are of these keys.
void mask_scores(RegisterTile& scores, const QueryTile& tile, const Val<s32>& first_key,
                 const std::optional<MaskBits>& bits);

/// Adds a row's sink, and stores its log-sum-exp where `leads`. Returns the factor for its results.
Val<f32> finish_row(const QueryTile& tile, const Val<u32>& row, const OnlineSoftmax::Total& total,
                    const Val<bool>& leads);
/// The same for each own row.
Vals<f32> finish_rows(const RegisterTile& results, const QueryTile& tile, OnlineSoftmax& softmax);

}  // namespace ptxgen::kernels
