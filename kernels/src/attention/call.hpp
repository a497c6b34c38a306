// The host's side of attention: checking a call, and counting its tiles.
#pragma once

#include "attention/inputs.hpp"

namespace ptxgen::kernels {

/// Throws ArgumentError if no kernel has that spec.
void check_spec(const AttentionSpec& spec);

/// All that a schedule goes by.
struct AttentionSizes {
  s64 batch;
  s64 heads;
  s64 queries;
  s64 keys;
  s64 window;
  bool is_packed;

  /// Throws ArgumentError for what a kernel of that spec cannot take, and its views do not check.
  static AttentionSizes read(const AttentionSpec& spec, const Call& call);

  s64 items() const { return is_packed ? 1 : batch; }
  bool is_empty() const { return items() == 0 || heads == 0 || queries == 0; }
  /// The tiles of that many rows, if `group` heads share each. Times `splits`, it must fit a grid.
  u32 tiles(int tile_rows, int group, s64 splits = 1) const;
  /// The most keys that one sequence's queries see, or for packed ones, the mean.
  s64 seen_keys() const;
};

/// A call with its defaults filled in and its sizes checked.
struct CheckedCall : AttentionCall {
  CheckedCall(const AttentionSpec& spec, const AttentionCall& call);

  AttentionSizes sizes() const {
    return {batch, heads, queries, keys, window, query_offsets.address != 0};
  }
  /// The spec with the features and the alignment of this call.
  AttentionSpec completing(AttentionSpec spec) const;
  /// Whether tensor maps can address its arrays, and its scale can wait for the softmax.
  bool suits_tma(const AttentionSpec& spec) const;
};

}  // namespace ptxgen::kernels
