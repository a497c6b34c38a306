// Which queries a tile has, and which keys they see. Both main loops ask this.
#pragma once

#include "attention/inputs.hpp"

namespace ptxgen::kernels {

/// The keys from `begin` up to `end`, counted within their sequence. It may be empty, or inverted.
struct KeyRange {
  Val<s32> begin;
  Val<s32> end;
};

/// Where one sequence lies in the arrays.
struct Sequence {
  Val<u32> rank;  ///< in the batch
  Val<u32> item;
  Val<u32> first_query;
  Val<u32> queries;
  Val<u32> first_key;
  Val<s32> keys;
};

/// How tiles are cut: row r is query r / group, of the group's head r % group.
struct TileShape {
  int rows;
  int group;
  bool is_of_keys = false;  ///< its rows are keys, as in half of the backward pass

  /// How many tiles an item of the arrays has for each group. Packed sequences' lengths are known
  /// only on the device, so each is given room for one tile more than it may need.
  Val<u32> slots(const AttentionInputs& in) const;
};

struct QueryTile {
  const AttentionInputs& in;
  TileShape shape;
  Sequence sequence;
  Val<u32> first_head;
  Val<u32> first_row;

  /// Traps if the sequence's length or offsets are out of range.
  static QueryTile find(const AttentionInputs& in, TileShape shape, const Val<u32>& item,
                        const Val<u32>& first_head, const Val<u32>& slot);
  /// Some of its rows.
  QueryTile part(const Val<u32>& first, int rows) const {
    return {in, {rows, shape.group}, sequence, first_head, first_row + first};
  }

  // Rows count from the sequence's first.

  Val<u32> sequence_rows() const { return sequence.queries * shape.group; }
  Val<bool> has(const Val<u32>& row) const { return row < sequence_rows(); }
  /// Only packed sequences have such tiles.
  Val<bool> is_empty() const { return in.spec.packed ? !has(first_row) : constant<bool>(false); }
  Val<u32> head_of(const Val<u32>& row) const { return first_head + row % shape.group; }
  Val<u32> query_of(const Val<u32>& row) const { return row / shape.group; }
  /// Its place among all the call's [batch, head, query].
  Val<u32> rank_of(const Val<u32>& row) const;
  /// The sequence's rows of Q or of O. It must not outlive the tile.
  GlobalMatrix rows_of(const View& array) const;

  KeyRange seen_by(const Val<u32>& row) const;
  /// The keys that any row sees. It is never inverted.
  KeyRange keys() const;
  /// Whether every row sees all of some keys.
  Val<bool> sees_all(const Val<s32>& first_key, int count) const;
};

/// The page that holds a key, if it `exists`. Traps if that is not in the pool.
Val<u32> page_of(const QueryTile& tile, const Val<u32>& key, const Val<bool>& exists);

}  // namespace ptxgen::kernels
