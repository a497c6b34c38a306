// The parameters of the attention entries, and how a call fills them in.
#pragma once

#include <ptxgen/dsl.hpp>
#include <ptxgen/kernels/attention.hpp>

#include "indexing.hpp"

namespace ptxgen::kernels {

/// Fewer keys than this are not worth a block of their own.
constexpr s64 kLeastKeysInSplit = 128;

/// With `batch_invariant`, every split has this many, a multiple of any step.
constexpr s64 kInvariantKeysInSplit = 512;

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

struct MaskInput {
  Global<std::byte> data;
  Val<u64> batch_stride;
  Val<u64> head_stride;
  Val<u64> query_stride;
  Val<u32> key_stride;

  MaskInput(Builder& k, Type element)
      : data(k.buffer("mask", element)),
        batch_stride(k.scalar<u64>("mask_batch_stride")),
        head_stride(k.scalar<u64>("mask_head_stride")),
        query_stride(k.scalar<u64>("mask_query_stride")),
        key_stride(k.scalar<u32>("mask_key_stride")) {}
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
  std::optional<Val<f32>> softcap = scalar_if<f32>(spec.softcap, in, "softcap");
  std::optional<MaskInput> mask =
      spec.mask ? std::optional<MaskInput>(std::in_place, in, *spec.mask) : std::nullopt;
  std::optional<Global<f32>> sinks = buffer_if<f32>(spec.sinks, in, "sinks");
  std::optional<Global<s32>> query_offsets = buffer_if<s32>(spec.packed, in, "query_offsets");
  std::optional<Global<s32>> key_offsets = buffer_if<s32>(spec.packed, in, "key_offsets");
  std::optional<Split> split =
      spec.split_for != 0 ? std::optional<Split>(std::in_place, in) : std::nullopt;

  Val<u32> heads() const { return kv_heads * spec.group; }
  /// The size of the arrays' first axis, if they are not paged.
  Val<u32> items() const { return spec.packed ? constant<u32>(1) : batch; }
};

inline int value_dim(const AttentionSpec& spec) {
  return spec.value_dim != 0 ? spec.value_dim : spec.head_dim;
}

/// Throws ArgumentError if no kernel has that spec.
void check_spec(const AttentionSpec& spec);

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

  bool is_packed;

  s64 items() const { return is_packed ? 1 : batch; }
  bool is_empty() const { return items() == 0 || heads == 0 || queries == 0; }
  /// The tiles of that many rows, if `group` heads share each. Times `splits`, it must fit a grid.
  u32 tiles(int tile_rows, int group, s64 splits = 1) const;
  /// The most keys that one sequence's queries see, or for packed ones, the mean.
  s64 seen_keys() const;
  /// The spec with the features and the alignment of this call.
  AttentionSpec completing(AttentionSpec spec) const;
  /// One of the four arrays, stacked by head and then by item.
  StoredMatrices stored_matrices(const AttentionSpec& spec,
                                 AttentionOperand AttentionCall::*operand) const;
};

}  // namespace ptxgen::kernels
