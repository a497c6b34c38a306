#include "attention/inputs.hpp"

#include <fmt/format.h>

namespace ptxgen::kernels {
namespace {

View view_of(const AttentionInputs& in, const Strided& array,
             const std::array<View::Amount, 4>& sizes, View::Access access) {
  return {in.in,
          array.data,
          {{sizes[0], array.batch_stride},
           {sizes[1], array.head_stride},
           {sizes[2], array.row_stride},
           {sizes[3], 1}},
          access,
          in.spec.aligned ? 16 : 1};
}

}  // namespace

std::optional<View> AttentionInputs::vector_if(bool is_wanted, const char* name, Type element,
                                               const Val<u32>& size, int more) const {
  if (!is_wanted) return std::nullopt;
  return View(in, name, element, {size + more});
}

std::optional<View> AttentionInputs::declare_block_table() const {
  if (spec.page_size == 0) return std::nullopt;
  const Global<std::byte> data = in.buffer("block_table", Type::S32);
  const Val<u32> stride = in.scalar<u32>("table_stride");
  return View(in, data, {{batch, stride}, {count_pieces(keys, spec.page_size), 1}});
}

std::optional<View> AttentionInputs::declare_log_sum_exp() const {
  if (!spec.log_sum_exp) return std::nullopt;
  return View(in, "log_sum_exp", Type::F32, {items(), heads(), queries}, View::Access::Written);
}

std::optional<View> AttentionInputs::declare_mask() const {
  if (!spec.mask) return std::nullopt;
  const Global<std::byte> data = in.buffer("mask", *spec.mask);
  const Vals<u64> strides{in.scalar<u64>("mask_batch_stride"), in.scalar<u64>("mask_head_stride"),
                          in.scalar<u64>("mask_query_stride")};
  const Val<u32> key_stride = in.scalar<u32>("mask_key_stride");
  return View(in, data,
              {{batch, strides[0]},
               {heads(), strides[1]},
               {queries, strides[2]},
               {keys, spec.mask_pairs ? constant<u32>(1) : key_stride}},
              View::Access::Read, spec.mask_pairs ? 2 * size_of(*spec.mask) : 1);
}

View AttentionInputs::of_queries(const Strided& array, int width, View::Access access) const {
  return view_of(*this, array, {items(), heads(), queries, width}, access);
}

View AttentionInputs::of_keys(const Strided& array, int width, View::Access access) const {
  const Val<u32> positions = pages ? constant<u32>(spec.page_size) : keys;
  return view_of(*this, array, {pages.value_or(items()), kv_heads, positions, width}, access);
}

void describe_problem(Builder& k, const AttentionSpec& spec) {
  k.describe(
      fmt::format("o = softmax(scale * q * k') * v, on [batch, head, position, {}] with {} query "
                  "heads to each key head",
                  spec.head_dim, spec.group));
  k.describe(fmt::format("Strides count elements; rows are aligned to {} bytes",
                         spec.aligned ? 16 : size_of(spec.type)));
}

}  // namespace ptxgen::kernels
