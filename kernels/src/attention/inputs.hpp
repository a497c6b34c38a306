// The parameters of the attention entries.
#pragma once

#include <ptxgen/dsl.hpp>
#include <ptxgen/kernels/attention.hpp>

#include "indexing.hpp"

namespace ptxgen::kernels {

/// Fewer keys than this are not worth a block of their own.
constexpr s64 kLeastKeysInSplit = 128;

/// With `batch_invariant`, every split has this many, a multiple of any step.
constexpr s64 kInvariantKeysInSplit = 512;

/// Scores are multiplied at once by a scale outside these, and their softmax then has a scale of 1.
constexpr f32 kLeastDeferredScale = 0x1p-100F;
constexpr f32 kMostDeferredScale = 0x1p100F;

/// The first parameters of a [batch, head, position, head_dim] array: a pointer and three strides.
struct Strided {
  Global<std::byte> data;
  Val<u64> batch_stride;
  Val<u64> head_stride;
  Val<u32> row_stride;

  Strided(Builder& k, const std::string& name, Type element)
      : data(k.buffer(name, element)),
        batch_stride(k.scalar<u64>(name + "_batch_stride")),
        head_stride(k.scalar<u64>(name + "_head_stride")),
        row_stride(k.scalar<u32>(name + "_row_stride")) {}
};

inline int value_dim(const AttentionSpec& spec) {
  return spec.value_dim != 0 ? spec.value_dim : spec.head_dim;
}

inline Type cache_type(const AttentionSpec& spec) { return spec.cache.value_or(spec.type); }

inline const std::vector<HookInput>& hook_inputs(const AttentionSpec& spec) {
  return spec.score_mod ? spec.score_mod.inputs() : spec.mask_mod.inputs();
}

/// Whether every score is changed, or tested, before the softmax. That takes as many registers
/// again as the scores.
inline bool changes_scores(const AttentionSpec& spec) {
  return spec.softcap || spec.mask || spec.score_mod || spec.mask_mod;
}

/// In the order in which arguments() passes them.
struct AttentionInputs {
  Builder& in;
  const AttentionSpec& spec;
  /// The backward pass reads dO in its place.
  View::Access access_of_o = View::Access::Written;

  std::array<Strided, 4> arrays{{{in, "q", spec.type},
                                 {in, "k", cache_type(spec)},
                                 {in, "v", cache_type(spec)},
                                 {in, "o", spec.type}}};
  Val<u32> batch = in.scalar<u32>("batch");
  Val<u32> kv_heads = in.scalar<u32>("kv_heads");
  Val<u32> queries = in.scalar<u32>("queries");
  Val<u32> keys = in.scalar<u32>("keys");
  Val<f32> scale = in.scalar<f32>("scale");
  std::optional<Val<u32>> window = scalar_if<u32>(spec.window, in, "window");
  std::optional<View> key_lengths = vector_if(spec.key_lengths, "key_lengths", Type::S32, batch);
  std::optional<View> block_table = declare_block_table();
  std::optional<Val<u32>> pages = scalar_if<u32>(spec.page_size != 0, in, "pages");
  std::optional<View> log_sum_exp = declare_log_sum_exp();
  std::optional<Val<f32>> softcap = scalar_if<f32>(spec.softcap, in, "softcap");
  std::optional<View> mask = declare_mask();
  std::optional<View> sinks = vector_if(spec.sinks, "sinks", Type::F32, heads());
  std::optional<View> query_offsets = vector_if(spec.packed, "query_offsets", Type::S32, batch, 1);
  std::optional<View> key_offsets = vector_if(spec.packed, "key_offsets", Type::S32, batch, 1);
  HookViews of_hooks{in, hook_inputs(spec)};
  std::optional<Split> split =
      spec.schedule.splits ? std::optional<Split>(std::in_place, in) : std::nullopt;

  View q = of_queries(arrays[0], spec.head_dim, View::Access::Read);
  View k = of_keys(arrays[1], spec.head_dim);
  View v = of_keys(arrays[2], value_dim(spec));
  View o = of_queries(arrays[3], value_dim(spec), access_of_o);

  Val<u32> heads() const { return kv_heads * spec.group; }
  /// The size of the arrays' first axis, if they are not paged.
  Val<u32> items() const { return spec.packed ? constant<u32>(1) : batch; }

  /// Of `size + more` elements.
  std::optional<View> vector_if(bool is_wanted, const char* name, Type element,
                                const Val<u32>& size, int more = 0) const;
  std::optional<View> declare_block_table() const;
  std::optional<View> declare_log_sum_exp() const;
  std::optional<View> declare_mask() const;
  View of_queries(const Strided& array, int width, View::Access access) const;
  View of_keys(const Strided& array, int width, View::Access access = View::Access::Read) const;
};

inline std::string_view entry_name(const AttentionSpec& spec) {
  return spec.causal ? "flash_attention_causal" : "flash_attention";
}

/// Says what the parameters mean, in the module's header.
void describe_problem(Builder& k, const AttentionSpec& spec);

}  // namespace ptxgen::kernels
