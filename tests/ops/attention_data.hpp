// Paged caches for attention, and its answers in float64.
#pragma once

#include <algorithm>
#include <array>
#include <limits>

#include "testing/tensors.hpp"

namespace ptxgen::test {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Wanted {
  Doubles o;
  Doubles log_sum_exp;
};

/// What a mask adds to each score: -∞ where one of bytes is 0.
inline Doubles terms_of(const Tensor& mask, const Shape& shape) {
  if (mask.type() != Type::U8) return values_of(mask.broadcast_to(shape));
  Doubles terms;
  for (const u8 flag : mask.broadcast_to(shape).read<u8>())
    terms.push_back(flag != 0 ? 0 : -kInfinity);
  return terms;
}

/// Adds one query's answer, given its logits and last of all its sink's.
inline void add_answer(Wanted& wanted, Doubles logits, const Doubles& values, std::size_t width) {
  const bool is_empty = *std::max_element(logits.begin(), logits.end()) == -kInfinity;
  wanted.log_sum_exp.push_back(is_empty ? -kInfinity : tools::reference::softmax(logits));
  for (std::size_t col = 0; col < width; ++col) {
    double sum = 0;
    for (std::size_t key = 0; key + 1 < logits.size() && !is_empty; ++key)
      sum += logits[key] * values[key * width + col];
    wanted.o.push_back(sum);
  }
}

/// For [batch, heads, positions, head_dim], with each sequence's length.
inline Wanted reference_for(const Tensor& q, const Tensor& k, const Tensor& v,
                            const ops::AttentionOptions& options, const std::vector<s32>& lengths) {
  const s64 width = q.size(3);
  const s64 queries = q.size(2);
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<f32>(width)));
  const double cap = options.softcap.value_or(0);
  const Doubles terms = options.mask
                            ? terms_of(*options.mask, {q.size(0), q.size(1), queries, k.size(2)})
                            : Doubles();
  const Doubles sinks = options.sinks ? values_of(*options.sinks) : Doubles();
  const auto at = [](const Doubles& all, s64 index) {
    return all[static_cast<std::size_t>(index)];
  };
  Wanted wanted;
  for (s64 head = 0; head < q.size(0) * q.size(1); ++head) {
    const s64 item = head / q.size(1);
    const auto of_head = [&](const Tensor& all) {
      return values_of(all.select(0, item).select(0, head % q.size(1) * all.size(1) / q.size(1)));
    };
    const std::array values{of_head(q), of_head(k), of_head(v)};
    const s64 length = lengths[static_cast<std::size_t>(item)];
    for (s64 query = 0; query < queries; ++query) {
      const s64 end = options.causal ? query + 1 + length - queries : length;
      const s64 begin = options.window != 0 ? end - options.window : 0;
      Doubles logits;
      for (s64 key = 0; key < end; ++key) {
        double score = key < begin ? -kInfinity : 0;
        for (s64 d = 0; d < width && key >= begin; ++d)
          score += scale * at(values[0], query * width + d) * at(values[1], key * width + d);
        if (cap != 0 && key >= begin) score = cap * std::tanh(score / cap);
        logits.push_back(
            score + (terms.empty() ? 0 : at(terms, (head * queries + query) * k.size(2) + key)));
      }
      logits.push_back(sinks.empty() ? -kInfinity : at(sinks, head % q.size(1)));
      add_answer(wanted, std::move(logits), values[2], static_cast<std::size_t>(v.size(3)));
    }
  }
  return wanted;
}

/// Scatters each sequence's keys over pages in a shuffled order. All the rest is NaN.
inline Tensor paged(const Tensor& cache, const std::vector<s32>& lengths,
                    const std::vector<s32>& table, s64 page_size) {
  const auto pages = static_cast<s64>(table.size());
  Tensor pool = nans({pages, page_size, cache.size(1), cache.size(3)}, cache.type(), cache.device())
                    .transpose(1, 2);
  const s64 each = pages / cache.size(0);
  for (s64 page = 0; page < pages; ++page) {
    const s64 first = page % each * page_size;
    const s64 count = std::min(page_size, lengths[static_cast<std::size_t>(page / each)] - first);
    if (count <= 0) continue;
    const Tensor place = pool.select(0, table[static_cast<std::size_t>(page)]).slice(1, 0, count);
    with_element(cache.type(), [&]<class T>(T) {
      place.write(cache.select(0, page / each).slice(1, first, first + count).read<T>());
    });
  }
  return pool;
}

}  // namespace ptxgen::test
