// What happens to scores before the softmax, and to results after it, in both main loops.
//
// A RegisterTile here has the rows of the QueryTile that comes with it.
#pragma once

#include <ptxgen/kernels/online_softmax.hpp>

#include "attention/query_tile.hpp"

namespace ptxgen::kernels {

/// The scale that is left to the softmax, where it costs nothing. prepare_scores() applies any
/// other.
Val<f32> deferred_scale(const AttentionInputs& in);

/// Caps, changes and masks the scores of some keys, and makes those that a row does not see -∞.
void prepare_scores(RegisterTile& scores, const QueryTile& tile, const Val<s32>& first_key);

/// Adds a row's sink, and stores its log-sum-exp where `leads`. Returns the factor for its results.
Val<f32> finish_row(const QueryTile& tile, const Val<u32>& row, const OnlineSoftmax::Total& total,
                    const Val<bool>& leads);
/// The same for each own row.
Vals<f32> finish_rows(const RegisterTile& results, const QueryTile& tile, OnlineSoftmax& softmax);

}  // namespace ptxgen::kernels
