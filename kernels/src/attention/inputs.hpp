// The parameters of the attention entries, and how a call fills them in.
#pragma once

#include <ptxgen/dsl.hpp>
#include <ptxgen/kernels/attention.hpp>

#include "indexing.hpp"

namespace ptxgen::kernels {

/// Fewer keys than this are not worth a block of their own.
constexpr s64 kLeastKeysInSplit = 128;

/// Scores are multiplied by a smaller scale than this at once, and their softmax then has a scale
/// of 1.
constexpr f32 kLeastDeferredScale = 0x1p-100F;

/// A [batch, head, position, head_dim] parameter: a pointer, then its three strides.
struct HeadsInput {
  Type type;
  Global<std::byte> data;
  Val<u64> batch_stride;
  Val<u64> head_stride;
  Val<u32> row_stride;

  HeadsInput(Builder& k, const std::string& name, Type element)
      : type(element),
        data(k.buffer(name, element)),
        batch_stride(k.scalar<u64>(name + "_batch_stride")),
        head_stride(k.scalar<u64>(name + "_head_stride")),
        row_stride(k.scalar<u32>(name + "_row_stride")) {}

  /// In elements.
  Val<u64> offset(const Val<u32>& item, const Val<u32>& head, const Val<u32>& row) const {
    const Val<u64> within_head = mul_wide(row, row_stride);
    const Val<u64> within_item = fma(cast<u64>(head), head_stride, within_head);
    return fma(cast<u64>(item), batch_stride, within_item);
  }
  Global<std::byte> at(const Val<u32>& item, const Val<u32>& head, const Val<u32>& row) const {
    return data.advanced(offset(item, head, row), size_of(type));
  }
};

/// In the order in which arguments() passes them.
struct Inputs {
  Builder& in;
  const AttentionSpec& spec;

  HeadsInput q{in, "q", spec.type};
  HeadsInput k{in, "k", spec.type};
  HeadsInput v{in, "v", spec.type};
  HeadsInput o{in, "o", spec.type};
  Val<u32> batch = in.scalar<u32>("batch");
  Val<u32> kv_heads = in.scalar<u32>("kv_heads");
  Val<u32> queries = in.scalar<u32>("queries");
  Val<u32> keys = in.scalar<u32>("keys");
  Val<f32> scale = in.scalar<f32>("scale");
  std::optional<Val<u32>> window = scalar_if<u32>(spec.window, in, "window");
  std::optional<Global<s32>> key_lengths = buffer_if<s32>(spec.key_lengths, in, "key_lengths");
  std::optional<Global<s32>> block_table = buffer_if<s32>(spec.page_size != 0, in, "block_table");
  std::optional<Val<u32>> table_stride = scalar_if<u32>(spec.page_size != 0, in, "table_stride");
  std::optional<Val<u32>> pages = scalar_if<u32>(spec.page_size != 0, in, "pages");
  std::optional<Global<f32>> log_sum_exp = buffer_if<f32>(spec.log_sum_exp, in, "log_sum_exp");
  std::optional<Val<u32>> splits = scalar_if<u32>(spec.split_for != 0, in, "splits");
  std::optional<Global<f32>> parts = buffer_if<f32>(spec.split_for != 0, in, "parts");
  std::optional<Global<f32>> part_totals = buffer_if<f32>(spec.split_for != 0, in, "part_totals");
};

inline std::string_view entry_name(const AttentionSpec& spec) {
  return spec.causal ? "flash_attention_causal" : "flash_attention";
}

/// Says what the parameters mean, in the module's header.
void describe_problem(Builder& k, const AttentionSpec& spec);

/// A call with its defaults filled in and its sizes checked.
struct CheckedCall : AttentionCall {
  CheckedCall(const AttentionSpec& spec, const AttentionCall& call);
  /// The inverse of arguments(). Also checks the buffers' sizes and alignment.
  static CheckedCall read(const AttentionSpec& spec, const Call& call);

  bool is_empty() const { return batch == 0 || heads == 0 || queries == 0; }
  /// The blocks that it takes if each has that many rows.
  u32 blocks(int tile_rows, s64 splits = 1) const;
  /// The tiles of that many queries, if no two heads share one.
  u32 tiles(int tile_rows) const;
  /// The spec with the features and the alignment of this call.
  AttentionSpec completing(AttentionSpec spec) const;
  /// One of the four arrays, stacked by head and then by item.
  StoredMatrices stored_matrices(const AttentionSpec& spec,
                                 AttentionOperand AttentionCall::*operand) const;
};

void append(Arguments& arguments, const Argument& data, const AttentionOperand& operand);

}  // namespace ptxgen::kernels
