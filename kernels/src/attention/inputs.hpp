// The parameters of the attention entries, and how a call fills them in.
#pragma once

#include <ptxgen/dsl.hpp>
#include <ptxgen/kernels/attention.hpp>

namespace ptxgen::kernels {

/// Fewer keys than this are not worth a block of their own.
constexpr s64 kLeastKeysInSplit = 128;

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

/// A call with its defaults filled in and its sizes checked.
struct CheckedCall : AttentionCall {
  CheckedCall(const AttentionSpec& spec, const AttentionCall& call);
  /// The inverse of arguments(). Also checks the buffers' sizes and alignment.
  static CheckedCall read(const AttentionSpec& spec, const Call& call);

  bool is_empty() const { return batch == 0 || heads == 0 || queries == 0; }
  /// The blocks that it takes if each has that many rows.
  u32 blocks(int tile_rows, s64 splits = 1) const;
};

void append(Arguments& arguments, const Argument& data, const AttentionOperand& operand);

}  // namespace ptxgen::kernels
