// Paged caches for attention, and its answers in float64.
#pragma once

#include <algorithm>
#include <array>

#include "testing/tensors.hpp"

namespace ptxgen::test {

struct Wanted {
  Doubles o;
  Doubles log_sum_exp;
};

/// For [batch, heads, positions, head_dim], with each sequence's length.
inline Wanted reference_for(const Tensor& q, const Tensor& k, const Tensor& v,
                            const ops::AttentionOptions& options, const std::vector<s32>& lengths) {
  const auto width = static_cast<std::size_t>(q.size(3));
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<f32>(width)));
  Wanted wanted;
  for (s64 head = 0; head < q.size(0) * q.size(1); ++head) {
    const s64 item = head / q.size(1);
    const auto of_head = [&](const Tensor& all) {
      return values_of(all.select(0, item).select(0, head % q.size(1) * all.size(1) / q.size(1)));
    };
    const std::array values{of_head(q), of_head(k), of_head(v)};
    const s64 length = lengths[static_cast<std::size_t>(item)];
    for (s64 query = 0; query < q.size(2); ++query) {
      const s64 end = options.causal ? query + 1 + length - q.size(2) : length;
      const s64 begin = options.window != 0 ? std::max<s64>(end - options.window, 0) : 0;
      const auto [result, log] = tools::reference::attend(
          {&values[0][static_cast<std::size_t>(query) * width], width},
          {values[1].data(), width, 1}, {values[2].data(), width, 1}, begin, end, scale);
      wanted.o.insert(wanted.o.end(), result.begin(), result.end());
      wanted.log_sum_exp.push_back(log);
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
