#include "attention/query_tile.hpp"

namespace ptxgen::kernels {
namespace {

Sequence padded_sequence(const AttentionInputs& in, const Val<u32>& item) {
  const Val<u32> zero = constant<u32>(0);
  if (!in.key_lengths) return {item, item, zero, in.queries, zero, cast<s32>(in.keys)};
  const Val<s32> length = load(in.key_lengths->at({item}).as<s32>());
  in.in.trap_if(cast<u32>(length) > in.keys);
  return {item, item, zero, in.queries, zero, length};
}

/// The number `batch` stands for the queries past the last sequence, which have no keys.
Sequence packed_sequence(const AttentionInputs& in, const Val<u32>& number) {
  const Global<u32> of_queries = in.query_offsets.value().at({number}).as<u32>();
  const Global<u32> of_keys = in.key_offsets.value().at({number}).as<u32>();
  const Val<bool> is_given = number < in.batch;
  const Val<u32> first_query = load(of_queries);
  const Val<u32> first_key = load(of_keys);
  const Val<u32> queries_end = load_if(is_given, of_queries + 1, in.queries);
  const Val<u32> keys_end = load_if(is_given, of_keys + 1, first_key);
  Var<bool> is_wrong = in.in.var<bool>(select(number == 0, first_query | first_key, 0U) != 0);
  is_wrong |= first_query > queries_end;
  is_wrong |= queries_end > in.queries;
  is_wrong |= first_key > keys_end;
  is_wrong |= keys_end > in.keys;
  in.in.trap_if(is_wrong);
  const Val<u32> queries = queries_end - first_query;
  return {number,  constant<u32>(0), first_query,
          queries, first_key,        cast<s32>(keys_end - first_key)};
}

}  // namespace

Val<u32> TileShape::slots(const AttentionInputs& in) const {
  const Val<u32> all_rows = (is_of_keys ? in.keys : in.queries) * group;
  return in.spec.packed ? all_rows / rows + in.batch + 1 : count_pieces(all_rows, rows);
}

QueryTile QueryTile::find(const AttentionInputs& in, TileShape shape, const Val<u32>& item,
                          const Val<u32>& first_head, const Val<u32>& slot) {
  if (!in.spec.packed) return {in, shape, padded_sequence(in, item), first_head, slot * shape.rows};

  // A search could pass over wrong offsets, so each slot also checks a sequence of its own.
  Builder& k = in.in;
  packed_sequence(in, min(slot, in.batch));
  const auto first_slot = [&](const Val<u32>& first_query, const Val<u32>& number) {
    return first_query * shape.group / shape.rows + number;
  };
  const View& offsets = (shape.is_of_keys ? in.key_offsets : in.query_offsets).value();
  Var<u32> lowest = k.var<u32>(0, "lowest");
  Var<u32> highest = k.var<u32>(in.batch, "highest");
  k.while_([&] { return lowest < highest; },
           [&] {
             const Val<u32> middle = (lowest + highest + 1) / 2;
             const Val<u32> offset = load(offsets.at({middle}).as<u32>());
             const Val<bool> has_begun = first_slot(offset, middle) <= slot;
             lowest = select(has_begun, middle, lowest);
             highest = select(has_begun, highest, middle - 1);
           });
  const Val<u32> number = lowest;
  const Sequence sequence = packed_sequence(in, number);
  const Val<u32>& start = shape.is_of_keys ? sequence.first_key : sequence.first_query;
  const Val<u32> first_row = (slot - first_slot(start, number)) * shape.rows;
  return {in, shape, sequence, first_head, first_row};
}

Val<u32> QueryTile::rank_of(const Val<u32>& row) const {
  const Val<u32> head = head_of(row);
  const Val<u32> query = sequence.first_query + query_of(row);
  return fma(fma(sequence.item, in.heads(), head), in.queries, query);
}

GlobalMatrix QueryTile::rows_of(const View& array) const {
  const Val<u32> zero = constant<u32>(0);
  const GlobalMatrix first = array.matrix({zero, zero});
  GlobalMatrix matrix{array.at({sequence.item, first_head, sequence.first_query}),
                      first.element,
                      Layout::RowMajor,
                      sequence_rows(),
                      first.cols,
                      first.stride,
                      first.alignment};
  if (shape.group == 1) return matrix;
  matrix.gather = [this, &array, zero](const Val<u32>& row, const Val<bool>& /*exists*/) {
    return array.offset({zero, row % shape.group, query_of(row)});
  };
  return matrix;
}

KeyRange QueryTile::seen_by(const Val<u32>& row) const {
  if (!in.spec.causal) return {constant<s32>(0), sequence.keys};
  const Val<s32> lead = sequence.keys - cast<s32>(sequence.queries) + 1;
  const Val<s32> end = min(cast<s32>(query_of(row)) + lead, sequence.keys);
  return {in.window ? max(end - cast<s32>(*in.window), 0) : constant<s32>(0), end};
}

KeyRange QueryTile::keys() const {
  const Val<s32> begin = seen_by(first_row).begin;
  return {begin, max(seen_by(first_row + (shape.rows - 1)).end, begin)};
}

Val<bool> QueryTile::sees_all(const Val<s32>& first_key, int count) const {
  const Val<s32> end = seen_by(first_row).end;
  const Val<bool> is_before_end = first_key + count <= end;
  return in.window ? is_before_end & (first_key >= seen_by(first_row + (shape.rows - 1)).begin)
                   : is_before_end;
}

Val<u32> page_of(const QueryTile& tile, const Val<u32>& key, const Val<bool>& exists) {
  const AttentionInputs& in = tile.in;
  const Global<u32> table = in.block_table.value().at({tile.sequence.item}).as<u32>();
  const Val<u32> page = load_if(exists, table + key / in.spec.page_size, 0);
  in.in.trap_if(exists & (page >= in.pages.value()));
  return page;
}

}  // namespace ptxgen::kernels
