#include <cmath>

#include "attention/wgmma.hpp"
#include "checks.hpp"

namespace ptxgen::kernels {
namespace {

constexpr std::string_view kName = "attention";
constexpr std::size_t kMostArguments = 36;

/// One of a call's four arrays, with its sizes.
struct Stored {
  const char* name;
  AttentionOperand AttentionCall::*operand;
  std::array<s64, 3> sizes;
  int width;
};

std::array<Stored, 4> arrays_of(const AttentionSpec& spec, const CheckedCall& call) {
  const std::array<s64, 3> of_queries{call.items(), call.heads, call.queries};
  const bool is_paged = spec.page_size != 0;
  const std::array<s64, 3> of_keys{is_paged ? call.pages : call.items(), call.kv_heads.value(),
                                   is_paged ? spec.page_size : call.keys};
  return {{{"q", &AttentionCall::q, of_queries, spec.head_dim},
           {"k", &AttentionCall::k, of_keys, spec.head_dim},
           {"v", &AttentionCall::v, of_keys, value_dim(spec)},
           {"o", &AttentionCall::o, of_queries, value_dim(spec)}}};
}

int alignment_of(const AttentionOperand& operand, Type type) {
  const auto& [batch, head, row] = operand.strides.value();
  return kernels::alignment_of(operand.data.address, batch | head | row, type);
}

AttentionSpec with_features_of(const CheckedCall& call, AttentionSpec spec) {
  spec.group = call.heads == 0 ? 1 : static_cast<int>(call.heads / call.kv_heads.value());
  spec.window = call.window != 0;
  spec.key_lengths = call.key_lengths.address != 0;
  spec.log_sum_exp = call.log_sum_exp.address != 0;
  spec.packed = call.is_packed;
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

/// The call that some arguments were made from.
AttentionCall call_in(const AttentionSpec& spec, const Call& call) {
  const auto operand = [&](std::string_view name, std::string_view batch, std::string_view head,
                           std::string_view row) {
    return AttentionOperand{call.buffer(name),
                            {{call.get<s64>(batch), call.get<s64>(head), call.get<s64>(row)}}};
  };
  const s64 kv_heads = call.get<s64>("kv_heads");
  AttentionCall plain{operand("q", "q_batch_stride", "q_head_stride", "q_row_stride"),
                      operand("k", "k_batch_stride", "k_head_stride", "k_row_stride"),
                      operand("v", "v_batch_stride", "v_head_stride", "v_row_stride"),
                      operand("o", "o_batch_stride", "o_head_stride", "o_row_stride"),
                      call.get<s64>("batch"),
                      kv_heads * spec.group,
                      kv_heads,
                      call.get<s64>("queries"),
                      call.get<s64>("keys"),
                      call.get<f32>("scale")};
  if (spec.window) plain.window = call.get<s64>("window");
  if (spec.key_lengths) plain.key_lengths = call.buffer("key_lengths");
  if (spec.page_size != 0) {
    plain.block_table = call.buffer("block_table");
    plain.pages = call.get<s64>("pages");
    plain.table_stride = call.get<s64>("table_stride");
  }
  if (spec.log_sum_exp) plain.log_sum_exp = call.buffer("log_sum_exp");
  if (spec.softcap) plain.softcap = call.get<f32>("softcap");
  if (spec.mask) {
    plain.mask = {call.buffer("mask"),
                  *spec.mask,
                  {call.get<s64>("mask_batch_stride"), call.get<s64>("mask_head_stride"),
                   call.get<s64>("mask_query_stride"), call.get<s64>("mask_key_stride")}};
  }
  if (spec.sinks) plain.sinks = call.buffer("sinks");
  if (spec.packed) {
    plain.query_offsets = call.buffer("query_offsets");
    plain.key_offsets = call.buffer("key_offsets");
  }
  return plain;
}

/// Checks the sizes of the arrays that only some calls have.
void require_extras(const AttentionSpec& spec, const CheckedCall& checked, const Call& call) {
  const auto batch = static_cast<u64>(checked.batch);
  if (spec.key_lengths) call.require_elements("key_lengths", batch);
  if (spec.page_size != 0)
    call.require_elements("block_table",
                          reach_of(kName, "block_table",
                                   {{checked.batch, checked.table_stride.value()},
                                    {ceil_div<s64>(checked.keys, spec.page_size), 1}}));
  if (spec.mask) call.require_elements("mask", reach_of(kName, "mask", axes_of_mask(checked)));
  if (spec.mask_pairs && !has_mask_pairs(checked)) {
    throw ArgumentError(
        "attention: this kernel loads the mask in aligned pairs of keys; generate one with fit()");
  }
  if (spec.sinks) call.require_elements("sinks", static_cast<u64>(checked.heads));
  if (spec.packed) {
    call.require_elements("query_offsets", batch + 1);
    call.require_elements("key_offsets", batch + 1);
  }
}

}  // namespace

CheckedCall::CheckedCall(const AttentionSpec& spec, const AttentionCall& call)
    : AttentionCall(call), is_packed(call.query_offsets.address != 0) {
  check_range(kName, "the head dimension", spec.head_dim, 1);
  check_range(kName, "the head dimension of v", value_dim(spec), 1);
  kv_heads = kv_heads.value_or(heads);
  scale = scale.value_or(1 / std::sqrt(static_cast<f32>(spec.head_dim)));
  constexpr s64 kMaxLength = kMaxSize / 2;  // so that a difference of positions fits s32
  check_range(kName, "batch", batch);
  check_range(kName, "heads", heads);
  check_range(kName, "pages", pages);
  check_range(kName, "keys", keys, 0, kMaxLength);
  check_range(kName, "window", window, 0, kMaxLength);
  if (spec.page_size > 0) table_stride = table_stride.value_or(ceil_div<s64>(keys, spec.page_size));
  if (*kv_heads < 0 || (*kv_heads == 0 ? heads != 0 : heads % *kv_heads != 0)) {
    throw ShapeError(fmt::format("attention: {} heads cannot share {} key-value heads evenly",
                                 heads, *kv_heads));
  }
  check_range(kName, "queries", queries, 0,
              kMaxLength / std::max<s64>(heads / std::max<s64>(*kv_heads, 1), 1));
  if (!std::isfinite(*scale))
    throw ArgumentError(fmt::format("attention: the scale must be finite, not {}", *scale));
  if (softcap != 0 && !(softcap >= 1e-9F && softcap <= 1e9F))
    throw ArgumentError(fmt::format("attention: a softcap is from 1e-9 to 1e9, not {}", softcap));
  if (is_packed != (key_offsets.address != 0))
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

CheckedCall CheckedCall::read(const AttentionSpec& spec, const Call& call) {
  if (spec.packed) call.require_elements("query_offsets", 1);
  const CheckedCall checked(spec, call_in(spec, call));
  if (checked.is_empty()) return checked;

  std::vector<Footprint> footprints;
  for (const auto& [name, member, sizes, width] : arrays_of(spec, checked)) {
    const AttentionOperand& stored = checked.*member;
    const std::array<s64, 3>& strides = stored.strides.value();
    const u64 reach = reach_of(
        kName, name,
        {{sizes[0], strides[0]}, {sizes[1], strides[1]}, {sizes[2], strides[2]}, {width, 1}});
    call.require_elements(name, reach);
    const u64 rows =
        static_cast<u64>(sizes[0]) * static_cast<u64>(sizes[1]) * static_cast<u64>(sizes[2]);
    footprints.push_back(
        {name, stored.data, spec.type, reach, reach == rows * static_cast<u64>(width)});
    if (spec.aligned) check_aligned(kName, name, alignment_of(stored, spec.type), 16);
  }
  // This also bounds the count of rows.
  const u64 rows = blocks_in(kName, {checked.items(), checked.heads, checked.queries});
  require_extras(spec, checked, call);
  if (spec.mask) {
    footprints.insert(footprints.begin(), {"mask", checked.mask.data, *spec.mask,
                                           reach_of(kName, "mask", axes_of_mask(checked)), false});
  }
  const u64 logs = spec.log_sum_exp ? rows : 0;
  if (spec.log_sum_exp) call.require_elements("log_sum_exp", logs);
  for (const Footprint& input : std::span(footprints).first(footprints.size() - 1)) {
    check_apart(kName, footprints.back(), input);
    check_apart(kName, {"log_sum_exp", checked.log_sum_exp, Type::F32, logs, true}, input);
  }
  return checked;
}

u32 CheckedCall::tiles(int tile_rows, int group, s64 splits) const {
  if (is_empty()) return 0;
  const s64 rows = queries * group;
  const s64 slots = is_packed ? rows / tile_rows + batch + 1 : ceil_div<s64>(rows, tile_rows);
  return blocks_in(kName, {slots, heads / group, items(), splits});
}

s64 CheckedCall::seen_keys() const {
  const s64 sequences = is_packed ? std::max<s64>(batch, 1) : 1;
  return (window != 0 ? std::min(keys, window * sequences + queries) : keys) / sequences;
}

AttentionSpec CheckedCall::completing(AttentionSpec spec) const {
  spec = with_features_of(*this, std::move(spec));
  spec.mask_pairs = has_mask_pairs(*this);
  spec.aligned = true;
  for (const Stored& stored : arrays_of(spec, *this))
    spec.aligned &= alignment_of(this->*stored.operand, spec.type) == 16;
  return spec;
}

StoredMatrices CheckedCall::stored_matrices(const AttentionSpec& spec,
                                            AttentionOperand AttentionCall::*operand) const {
  StoredMatrices matrices{(this->*operand).data, 0, {}};
  for (const Stored& stored : arrays_of(spec, *this)) {
    if (stored.operand != operand) continue;
    matrices.line_length = static_cast<u64>(stored.width);
    for (std::size_t axis = 3; axis-- > 0;) {
      matrices.axes.push_back({static_cast<u64>(stored.sizes[axis]),
                               static_cast<u64>((this->*operand).strides.value()[axis])});
    }
  }
  return matrices;
}

bool suits_wgmma(const AttentionSpec& spec, const CheckedCall& call) {
  bool suits = !call.is_empty() && call.keys > 0 && call.scale >= kLeastDeferredScale;
  for (const auto& [name, operand, sizes, width] : arrays_of(spec, call)) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const s64 stride = (call.*operand).strides.value()[axis];
      suits &= sizes[axis] == 1 || (stride > 0 && is_mappable(stride, spec.type));
    }
  }
  return suits;
}

void check_spec(const AttentionSpec& spec) {
  check_type(kName, spec.type);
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
}

void describe_problem(Builder& k, const AttentionSpec& spec) {
  k.describe(
      fmt::format("o = softmax(scale * q * k') * v, on [batch, head, position, {}] with {} query "
                  "heads to each key head",
                  spec.head_dim, spec.group));
  k.describe(fmt::format("Strides count elements; rows are aligned to {} bytes",
                         spec.aligned ? 16 : size_of(spec.type)));
}

Arguments arguments(const AttentionSpec& spec, const AttentionCall& call) {
  const CheckedCall checked(spec, call);
  if (!checked.is_empty() && with_features_of(checked, spec) != spec) {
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
  return all;
}

}  // namespace ptxgen::kernels
