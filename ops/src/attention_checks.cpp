#include "attention_checks.hpp"

#include <fmt/format.h>

#include <ptxgen/detail/declared_ops.hpp>

#include "output.hpp"

namespace ptxgen::ops {
namespace {

void check_packing(const Checker& check, const AttentionTensors& call) {
  if (call.q.rank() != 3) check.mismatch("q", call.q, "it must be [tokens, heads, head_dim]");
  check.alike("query_offsets", *call.query_offsets, Type::S32);
  if (call.query_offsets->rank() != 1 || call.query_offsets->count() == 0)
    check.mismatch("query_offsets", *call.query_offsets, "the offsets must be [batch + 1]");
  check.exactly("key_offsets", *call.key_offsets, call.query_offsets->shape(), Type::S32);
}

void check_table(const Checker& check, const Tensor& table, const Tensor& k, s64 batch) {
  check.exactly("block_table", table, {batch, table.rank() == 2 ? table.size(1) : 1}, Type::S32);
  if (table.count() != 0 && !has_rows(table))
    check.mismatch("block_table", table, "each row of the table must be contiguous");
  if (k.size(2) < 1 || k.size(2) > INT32_MAX)
    check.mismatch("k", k, "a page holds from 1 to 2^31 - 1 keys");
}

void check_mask(const Checker& check, const Tensor& mask, const Shape& of_scores) {
  check.same_device("mask", mask);
  const Type type = mask.type();
  if (type != Type::U8 && type != Type::B8 && type != Type::F32 && type != Type::F16 &&
      type != Type::BF16) {
    throw ArgumentError(
        fmt::format("attention: mask must be bool, u8, f32, f16 or bf16, not {}", name_of(type)));
  }
  if (broadcast(of_scores, mask.shape()) != of_scores)
    check.mismatch("mask", mask, fmt::format("it must broadcast to {}", text_of(of_scores)));
}

void check_offsets(std::string_view name, const Tensor& offsets, s64 tokens) {
  const std::vector<s32> all = offsets.read<s32>();
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (i == 0 ? all[i] == 0 : all[i] >= all[i - 1] && all[i] <= tokens) continue;
    throw ArgumentError(fmt::format(
        "packed_attention: {}[{}] is {}, and offsets must rise from 0 to at most the {} tokens",
        name, i, all[i], tokens));
  }
}

}  // namespace

Shape AttentionTensors::in_order(Shape axes, s64 absent) const {
  if (is_packed()) std::swap(axes[0], axes[1]);
  axes.insert(axes.begin(), 4 - axes.size(), absent);
  return axes;
}

Shape AttentionTensors::result_shape() const { return declared::Attention::result_shape(q, k, v); }

Shape AttentionTensors::scores_shape() const {
  Shape shape = q.shape();
  shape.back() = k.size(-2) * (options.block_table ? options.block_table->size(1) : 1);
  return shape;
}

void AttentionTensors::check_shapes() const {
  const Checker check(op(), "q", q);
  if (is_packed()) check_packing(check, *this);
  if (q.rank() < 2 || q.rank() > 4)
    check.mismatch("q", q,
                   "it must be [batch, heads, positions, head_dim], or the last 2 or 3 of those");
  const std::optional<Type> of_cache = is_fp8(k.type()) ? std::optional(k.type()) : std::nullopt;
  check.alike("k", k, of_cache);
  if (k.rank() != (options.block_table ? 4 : q.rank()))
    check.mismatch(
        "k", k,
        options.block_table ? "a pool of pages has four axes" : "they must have the same rank");
  Shape of_v = k.shape();
  if (v.rank() != 0) of_v.back() = v.size(-1);
  check.exactly("v", v, of_v, of_cache);
  const Shape of_q = in_order(q.shape());
  const Shape of_k = in_order(k.shape());
  if (of_k[3] != of_q[3]) check.mismatch("k", k, "their head dimensions differ");
  if (of_k[1] == 0 ? of_q[1] != 0 : of_q[1] % of_k[1] != 0)
    check.mismatch("k", k, "the heads of k must divide those of q");
  if (!options.block_table && of_k[0] != of_q[0]) check.mismatch("k", k, "their batches differ");

  check.exactly("out", options.into.out, result_shape());
  check.exactly("key_lengths", options.key_lengths, {of_q[0]}, Type::S32);
  check.exactly("sinks", options.sinks, {of_q[1]}, Type::F32);
  check.exactly("log_sum_exp", options.log_sum_exp, {of_q.end() - q.rank(), of_q.end() - 1},
                Type::F32);
  if (options.log_sum_exp && options.into.out &&
      !are_disjoint(*options.log_sum_exp, *options.into.out))
    throw ArgumentError(fmt::format("{}: log_sum_exp and out may share memory", op()));
  if (options.block_table) check_table(check, *options.block_table, k, of_q[0]);
  if (options.mask) check_mask(check, *options.mask, scores_shape());
}

void AttentionTensors::check_indices() const {
  if (is_packed()) {
    check_offsets("query_offsets", *query_offsets, q.size(0));
    check_offsets("key_offsets", *key_offsets, k.size(0));
    return;
  }
  const Shape of_q = in_order(q.shape());
  const Shape of_k = in_order(k.shape());
  if (q.count() == 0) return;
  const std::optional<Tensor>& table = options.block_table;
  const s64 page_size = of_k[2];
  const s64 keys = table ? table->size(1) * page_size : of_k[2];
  const auto lengths = options.key_lengths ? options.key_lengths->read<s32>() : std::vector<s32>();
  const auto pages = table ? table->read<s32>() : std::vector<s32>();
  for (s64 item = 0; item < of_q[0]; ++item) {
    const s64 length = lengths.empty() ? keys : lengths[static_cast<std::size_t>(item)];
    if (length < 0 || length > keys) {
      throw ArgumentError(fmt::format(
          "attention: key_lengths[{}] is {}, and a length must be from 0 to the {} keys of {}",
          item, length, keys, table ? "a row of block_table" : "k"));
    }
    if (!table) continue;
    // Pages that no query sees are never read, and may be marked with anything.
    const s64 first = options.window > 0 ? length - of_q[2] + 1 - options.window : 0;
    for (s64 key = std::max<s64>(first, 0); key < length; key += page_size - key % page_size) {
      const s64 column = key / page_size;
      const s32 page = pages[static_cast<std::size_t>(item * table->size(1) + column)];
      if (page >= 0 && page < of_k[0]) continue;
      throw ArgumentError(fmt::format("attention: block_table[{}, {}] is {}, and k has {} pages",
                                      item, column, page, of_k[0]));
    }
  }
}

}  // namespace ptxgen::ops
