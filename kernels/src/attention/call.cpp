#include "attention/call.hpp"

#include <cmath>

#include "checks.hpp"

namespace ptxgen::kernels {
namespace {

constexpr std::string_view kName = "attention";
constexpr std::size_t kMostArguments = 36;

/// One of a call's four arrays, with its sizes.
struct Stored {
  AttentionOperand AttentionCall::*operand;
  std::array<s64, 3> sizes;
  int width;
  Type type;
};

std::array<Stored, 4> arrays_of(const AttentionSpec& spec, const CheckedCall& call) {
  const std::array<s64, 3> of_queries{call.sizes().items(), call.heads, call.queries};
  const bool is_paged = spec.page_size != 0;
  const std::array<s64, 3> of_keys{is_paged ? call.pages : call.sizes().items(),
                                   call.kv_heads.value(), is_paged ? spec.page_size : call.keys};
  return {{{&AttentionCall::q, of_queries, spec.head_dim, spec.type},
           {&AttentionCall::k, of_keys, spec.head_dim, cache_type(spec)},
           {&AttentionCall::v, of_keys, value_dim(spec), cache_type(spec)},
           {&AttentionCall::o, of_queries, value_dim(spec), spec.type}}};
}

int alignment_of(const AttentionOperand& operand, const Stored& stored) {
  const auto& [batch, head, row] = operand.strides.value();
  return kernels::alignment_of(operand.data.address, batch | head | row | stored.width,
                               stored.type);
}

AttentionSpec with_features_of(const CheckedCall& call, AttentionSpec spec) {
  spec.group = call.heads == 0 ? 1 : static_cast<int>(call.heads / call.kv_heads.value());
  spec.window = call.window != 0;
  spec.key_lengths = call.key_lengths.address != 0;
  spec.log_sum_exp = call.log_sum_exp.address != 0;
  spec.packed = call.sizes().is_packed;
  spec.softcap = call.softcap != 0;
  spec.sinks = call.sinks.address != 0;
  spec.mask = call.mask.data.address != 0 ? std::optional(call.mask.type) : std::nullopt;
  return spec;
}

std::array<Axis, 4> axes_of_mask(const AttentionCall& call) {
  const auto& [batch, head, query, key] = call.mask.strides;
  return {{{call.batch, batch}, {call.heads, head}, {call.queries, query}, {call.keys, key}}};
}

/// With a window, a step may begin at an odd key.
bool has_mask_pairs(const AttentionCall& call) {
  const auto& [batch, head, query, key] = call.mask.strides;
  return call.mask.data.address != 0 && key == 1 && call.window == 0 &&
         kernels::alignment_of(call.mask.data.address, batch | head | query | call.keys,
                               call.mask.type) >= 2 * size_of(call.mask.type);
}

void append(Arguments& arguments, const DeviceSpan& data, std::span<const s64> strides) {
  arguments.emplace_back(data);
  arguments.insert(arguments.end(), strides.begin(), strides.end());
}

bool is_deferrable(f32 scale) {
  return scale >= kLeastDeferredScale && scale <= kMostDeferredScale;
}

void check_scalars(const AttentionSizes& sizes, s64 kv_heads, f32 scale, f32 softcap) {
  constexpr s64 kMaxLength = kMaxSize / 2;  // so that a difference of positions fits s32
  check_range(kName, "batch", sizes.batch);
  check_range(kName, "heads", sizes.heads);
  check_range(kName, "keys", sizes.keys, 0, kMaxLength);
  check_range(kName, "window", sizes.window, 0, kMaxLength);
  if (kv_heads < 0 || (kv_heads == 0 ? sizes.heads != 0 : sizes.heads % kv_heads != 0)) {
    throw ShapeError(fmt::format("attention: {} heads cannot share {} key-value heads evenly",
                                 sizes.heads, kv_heads));
  }
  check_range(kName, "queries", sizes.queries, 0,
              kMaxLength / std::max<s64>(sizes.heads / std::max<s64>(kv_heads, 1), 1));
  if (!std::isfinite(scale))
    throw ArgumentError(fmt::format("attention: the scale must be finite, not {}", scale));
  if (softcap != 0 && !(softcap >= 1e-9F && softcap <= 1e9F))
    throw ArgumentError(fmt::format("attention: a softcap is from 1e-9 to 1e9, not {}", softcap));
}

}  // namespace

CheckedCall::CheckedCall(const AttentionSpec& spec, const AttentionCall& call)
    : AttentionCall(call) {
  check_range(kName, "the head dimension", spec.head_dim, 1);
  check_range(kName, "the head dimension of v", value_dim(spec), 1);
  kv_heads = kv_heads.value_or(heads);
  scale = scale.value_or(1 / std::sqrt(static_cast<f32>(spec.head_dim)));
  check_scalars(sizes(), *kv_heads, *scale, softcap);
  check_range(kName, "pages", pages);
  if (spec.page_size > 0) table_stride = table_stride.value_or(ceil_div<s64>(keys, spec.page_size));
  if (sizes().is_packed != (key_offsets.address != 0))
    throw ArgumentError("attention: packed sequences need both query_offsets and key_offsets");
  std::size_t mask_axis = 0;
  for (const Axis& axis : axes_of_mask(call)) mask.strides.at(mask_axis++) *= axis.size > 1 ? 1 : 0;
  check_range(kName, "the mask's stride between keys", mask.strides.back());

  for (const Stored& stored : arrays_of(spec, *this)) {
    std::optional<std::array<s64, 3>>& strides = (this->*stored.operand).strides;
    const s64 head = stored.sizes[2] * stored.width;
    if (!strides)
      strides = {std::min(stored.sizes[1], kMaxElements / std::max<s64>(head, 1)) * head, head,
                 stored.width};
    // A stride that is never taken must not spoil the alignment.
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (stored.sizes[axis] <= 1) (*strides)[axis] = 0;
    }
    check_range(kName, "a stride between positions", strides->back());
  }
}

AttentionSizes AttentionSizes::read(const AttentionSpec& spec, const Call& call) {
  const auto kv_heads = call.get<s64>("kv_heads");
  const auto scale = call.get<f32>("scale");
  const AttentionSizes sizes{call.get<s64>("batch"),
                             kv_heads * spec.group,
                             call.get<s64>("queries"),
                             call.get<s64>("keys"),
                             spec.window ? call.get<s64>("window") : 0,
                             spec.packed};
  check_scalars(sizes, kv_heads, scale, spec.softcap ? call.get<f32>("softcap") : 0);
  if (sizes.is_empty()) return sizes;
  blocks_in(kName, {sizes.items(), sizes.heads, sizes.queries});  // so that rows can be counted
  if (spec.mask_pairs && call.get<s64>("mask_key_stride") != 1) {
    throw ArgumentError(
        "attention: this kernel loads the mask in aligned pairs of keys; generate one with fit()");
  }
  if (spec.schedule.tma && (sizes.keys == 0 || !is_deferrable(scale))) {
    throw ArgumentError(
        "attention: this kernel needs keys and a positive scale; generate one with fit()");
  }
  return sizes;
}

u32 AttentionSizes::tiles(int tile_rows, int group, s64 splits) const {
  if (is_empty()) return 0;
  const s64 rows = queries * group;
  const s64 slots = is_packed ? rows / tile_rows + batch + 1 : ceil_div<s64>(rows, tile_rows);
  return blocks_in(kName, {slots, heads / group, items(), splits});
}

s64 AttentionSizes::seen_keys() const {
  const s64 sequences = is_packed ? std::max<s64>(batch, 1) : 1;
  return (window != 0 ? std::min(keys, window * sequences + queries) : keys) / sequences;
}

AttentionSpec CheckedCall::completing(AttentionSpec spec) const {
  spec = with_features_of(*this, std::move(spec));
  spec.mask_pairs = has_mask_pairs(*this);
  spec.aligned = true;
  for (const Stored& stored : arrays_of(spec, *this))
    spec.aligned &= alignment_of(this->*stored.operand, stored) == 16;
  return spec;
}

bool CheckedCall::suits_tma(const AttentionSpec& spec) const {
  bool suits = !sizes().is_empty() && keys > 0 && is_deferrable(scale.value());
  for (const Stored& stored : arrays_of(spec, *this)) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const s64 stride = (this->*stored.operand).strides.value()[axis];
      suits &= stored.sizes[axis] == 1 || (stride > 0 && is_mappable(stride, spec.type));
    }
  }
  return suits;
}

void check_spec(const AttentionSpec& spec) {
  check_type(kName, spec.type);
  if (spec.cache && !is_fp8(*spec.cache))
    throw ArgumentError(fmt::format("attention: a cache of another type than q is fp8, not {}",
                                    name_of(*spec.cache)));
  for (const int width : {spec.head_dim, value_dim(spec)}) {
    if (width >= 8 && width <= 256 && width % 8 == 0) continue;
    throw ShapeError(fmt::format(
        "attention: the head dimension must be a multiple of 8 up to 256, not {}", width));
  }
  check_range(kName, "the heads in a group", spec.group, 1);
  check_range(kName, "the page size", spec.page_size);
  if (spec.window && !spec.causal) throw ArgumentError("attention: a window needs the causal mask");
  if (spec.mask && spec.mask != Type::U8) check_type("attention's mask", *spec.mask);
  if (spec.packed && (spec.key_lengths || spec.page_size != 0 || spec.mask))
    throw ArgumentError("attention: packed sequences take no key lengths, block table or mask");
  if (spec.score_mod && spec.mask_mod && spec.score_mod.inputs() != spec.mask_mod.inputs())
    throw ArgumentError("attention: score_mod and mask_mod must have the same inputs");
}

Arguments arguments(const AttentionSpec& spec, const AttentionCall& call) {
  const CheckedCall checked(spec, call);
  if (!checked.sizes().is_empty() && with_features_of(checked, spec) != spec) {
    throw ArgumentError(
        "attention: the call and the spec differ in their group, window, key lengths, "
        "log-sum-exp, softcap, mask, sinks or packing; generate a kernel with fit()");
  }
  if (spec.page_size == 0 && call.block_table.address != 0)
    throw ArgumentError("attention: the call has a block table, but the spec has no page size");
  Arguments all;
  all.reserve(kMostArguments);
  for (const Stored& stored : arrays_of(spec, checked))
    append(all, (checked.*stored.operand).data, (checked.*stored.operand).strides.value());
  all.insert(all.end(), {call.batch, checked.kv_heads.value(), call.queries, call.keys,
                         checked.scale.value()});
  if (spec.window) all.emplace_back(call.window);
  if (spec.key_lengths) all.emplace_back(call.key_lengths);
  if (spec.page_size != 0)
    all.insert(all.end(), {call.block_table, checked.table_stride.value(), call.pages});
  if (spec.log_sum_exp) all.emplace_back(call.log_sum_exp);
  if (spec.softcap) all.emplace_back(call.softcap);
  if (spec.mask) append(all, call.mask.data, checked.mask.strides);
  if (spec.sinks) all.emplace_back(call.sinks);
  if (spec.packed) all.insert(all.end(), {call.query_offsets, call.key_offsets});
  HookViews::append(all, hook_inputs(spec), call.inputs);
  return all;
}

}  // namespace ptxgen::kernels
