// Each kernel makes two passes over its row: one for its statistics, and one to write it. A row
// that fits in registers is read from memory only for the first.
#include <fmt/format.h>

#include <cmath>

#include "indexing.hpp"
#include "rows/call.hpp"
#include "rows/scaling.hpp"

namespace ptxgen::kernels {
namespace {

/// The elements of one access.
struct Chunk {
  Val<u32> first_col;  ///< of the thread's turn
  int offset;          ///< from there
  Val<bool> exists;
  Vals<f32> values;  ///< zeros where it does not exist
  Vals<f32> unscaled;
};

using Chunks = std::vector<Chunk>;

/// One thread's part of one row. Its inputs are declared in the order of arguments().
class Row {
 public:
  Row(Builder& k, const RowSpec& spec, const RowTiling& tiling)
      : k_(k),
        spec_(spec),
        tiling_(tiling),
        rows_(k.scalar<u32>("rows")),
        cols_(k.scalar<u32>("cols")),
        row_(own_row()),
        // Threads past the last row stay, since their warp shuffles.
        own_cols_(select(row_ < rows_, cols_, 0)),
        x_(matrix("x")),
        y_(matrix("y")),
        residual_(spec.residual ? std::optional(matrix("residual")) : std::nullopt),
        sum_(spec.sum ? std::optional(matrix("sum")) : std::nullopt),
        head_(count_head()),
        body_end_(spec.peels ? own_cols_ - (own_cols_ - head_) % tiling.width : own_cols_) {}

  /// The same row times a power of two, streamed a little at a time. It is empty if not wanted.
  Row(const Row& plain, const Val<bool>& is_wanted, const Val<f32>& factor)
      : k_(plain.k_),
        spec_(plain.spec_),
        tiling_(plain.tiling_),
        rows_(plain.rows_),
        cols_(plain.cols_),
        row_(plain.row_),
        own_cols_(select(is_wanted, plain.own_cols_, 0)),
        x_(plain.x_),
        y_(plain.y_),
        residual_(plain.residual_),
        sum_(plain.sum_),
        head_(plain.head_),
        body_end_(own_cols_),
        factor_(factor) {
    // Few registers matter more than speed, since every row pays for them.
    tiling_.accesses = 1;
    // In place, a thread may write what another has read only if a barrier has come between.
    if (tiling_.row_threads > kWarpSize) tiling_.width = 1;
  }

  bool is_held() const { return spec_.capacity != 0 && !factor_; }
  bool shares_its_warp() const { return tiling_.row_threads < kWarpSize; }
  Val<f32> length() const { return cast<f32>(cols_); }

  /// The thread's chunks of the row's first turn, which for a held row is the only one, and how
  /// many elements all the threads have there.
  std::pair<Chunks, Val<f32>> first_turn() {
    if (is_held() && held_.empty()) {
      read_chunks(own_col()).swap(held_);
      for (const Chunk& edge : read_edges()) held_.push_back(edge);
    }
    return {is_held() ? held_ : read_chunks(own_col()), cast<f32>(min(cols_, turn()))};
  }

  /// Calls `visit` with all the thread's chunks, or if the row is streamed, with a few at a time.
  /// What a visit leaves in the chunks of a held row is there for the next.
  void pass(const std::function<void(Chunks&)>& visit) {
    if (is_held()) {
      first_turn();
      return visit(held_);
    }
    if (Chunks edges = read_edges(); !edges.empty()) visit(edges);
    k_.for_(own_col(), body_end_, turn(), [&](const Val<u32>& col) {
      if (factor_) k_.no_unroll();
      Chunks chunks = read_chunks(col);
      visit(chunks);
    });
  }

  Val<f32> reduce(Reduce operation, Arg<f32> value) const {
    return tiling_.row_threads > kWarpSize
               ? block_reduce(k_, operation, value)
               : warp_reduce(operation, Val<f32>(value), tiling_.row_threads);
  }

  Vals<f32> read_beside(const Global<std::byte>& vector, const Chunk& chunk) const {
    return load_floats(at(vector, chunk.first_col, chunk.offset), spec_.type, tiling_.width,
                       chunk.exists);
  }

  /// Also writes the chunk itself, if the sum with the residual is wanted.
  void write(const Chunk& chunk, const Vals<f32>& results) const {
    if (sum_)
      store_floats(at(*sum_, chunk.first_col, chunk.offset), spec_.type, chunk.unscaled,
                   chunk.exists);
    store_floats(at(y_, chunk.first_col, chunk.offset), spec_.type, results, chunk.exists);
  }

 private:
  int turn() const { return tiling_.accesses * tiling_.row_threads * tiling_.width; }
  Val<u32> rank_in_row() const { return k_.thread_x() % tiling_.row_threads; }
  Val<u32> own_col() const { return rank_in_row() * tiling_.width + head_; }

  Val<u32> count_head() const {
    if (!spec_.peels) return constant<u32>(0);
    const Val<u32> address = cast<u32>(Val<u64>(x_.untyped().base));
    const Val<u32> bytes = (0U - address) % spec_.alignment;
    return min(bytes / size_of(spec_.type), own_cols_);
  }

  Val<u32> own_row() const {
    const Val<u32> first_row = k_.block_x() * tiling_.rows_per_block();
    return tiling_.rows_per_block() == 1 ? first_row
                                         : first_row + k_.thread_x() / tiling_.row_threads;
  }

  Global<std::byte> matrix(const std::string& name) const {
    const Global<std::byte> data = k_.buffer(name, spec_.type);
    const Val<u64> stride = k_.scalar<u64>(name + "_stride");
    return data.advanced(cast<u64>(row_) * stride, size_of(spec_.type));
  }

  Global<std::byte> at(const Global<std::byte>& start, const Val<u32>& col, int offset) const {
    return start.advanced(col, size_of(spec_.type)).advanced(offset, size_of(spec_.type));
  }

  Chunk read(const Val<u32>& col, int offset, int count, const Val<bool>& exists) const {
    const auto load_from = [&](const Global<std::byte>& start) {
      return load_floats(at(start, col, offset), spec_.type, count, exists);
    };
    const Vals<f32> x = load_from(x_);
    const Vals<f32> more = residual_ ? load_from(*residual_) : Vals<f32>();
    Chunk chunk{col, offset, exists, {}, {}};
    for (std::size_t i = 0; i < x.size(); ++i) {
      const Val<f32> sum = residual_ ? x[i] + more[i] : x[i];
      chunk.unscaled.push_back(sum);
      if (!factor_ || !residual_) {
        chunk.values.push_back(factor_ ? sum * *factor_ : sum);
        continue;
      }
      // Even the sum of two elements may overflow.
      const Val<f32> of_parts = fma(x[i], *factor_, more[i] * *factor_);
      const Val<f32> of_whole = sum * *factor_;
      chunk.values.push_back(select(abs(sum) == INFINITY, of_parts, of_whole));
    }
    return chunk;
  }

  Chunks read_chunks(const Val<u32>& col) const {
    Chunks chunks;
    for (int i = 0; i < tiling_.accesses; ++i) {
      const int offset = i * tiling_.row_threads * tiling_.width;
      const Val<bool> exists = col + offset < body_end_;
      chunks.push_back(read(col, offset, tiling_.width, exists));
    }
    return chunks;
  }

  /// The thread's element, if any, before the whole accesses, and its element after them.
  Chunks read_edges() const {
    if (!spec_.peels) return {};
    const auto edge = [&](const Val<u32>& col, const Val<u32>& end) {
      return read(col, 0, 1, col < end);
    };
    return {edge(rank_in_row(), head_), edge(body_end_ + rank_in_row(), own_cols_)};
  }

  Builder& k_;
  const RowSpec& spec_;
  RowTiling tiling_;
  Val<u32> rows_;
  Val<u32> cols_;
  Val<u32> row_;
  Val<u32> own_cols_;
  Global<std::byte> x_;
  Global<std::byte> y_;
  std::optional<Global<std::byte>> residual_;
  std::optional<Global<std::byte>> sum_;
  /// Whole accesses cover the columns from the one up to the other.
  Val<u32> head_;
  Val<u32> body_end_;
  std::optional<Val<f32>> factor_;
  Chunks held_;
};

template <class Function>
Vals<f32> each(const Vals<f32>& values, const Function& function) {
  Vals<f32> results;
  for (const Val<f32>& value : values) results.push_back(function(value));
  return results;
}

/// Combines neighbours, then pairs of those, and so on.
Val<f32> fold(Reduce operation, std::span<const Val<f32>> values) {
  if (values.size() == 1) return values[0];
  const Val<f32> left = fold(operation, values.first(values.size() / 2));
  const Val<f32> right = fold(operation, values.subspan(values.size() / 2));
  return operation == Reduce::Max ? max(left, right) : left + right;
}

/// The sum or the maximum of `term` over the chunks that exist.
template <class Term>
Val<f32> fold(Reduce operation, const Chunks& chunks, const Term& term) {
  Vals<f32> parts;
  for (const Chunk& chunk : chunks)
    parts.push_back(select(chunk.exists, fold(operation, each(chunk.values, term)),
                           operation == Reduce::Max ? -INFINITY : 0.0F));
  return fold(operation, parts);
}

Val<f32> itself(const Val<f32>& x) { return x; }

void softmax(Builder& k, Row& row) {
  const auto weight_below = [](const Val<f32>& peak) {
    return [peak](const Val<f32>& x) { return exp_approx(x - peak); };
  };
  Var<f32> peak = k.var<f32>(-INFINITY, "peak");
  Var<f32> sum = k.var<f32>(0.0F, "sum");
  if (row.is_held()) {
    row.pass([&](Chunks& chunks) {
      peak = row.reduce(Reduce::Max, fold(Reduce::Max, chunks, itself));
      for (Chunk& chunk : chunks) each(chunk.values, weight_below(peak)).swap(chunk.values);
      sum = fold(Reduce::Sum, chunks, itself);
    });
  } else {
    row.pass([&](const Chunks& chunks) {
      const Val<f32> higher = max(peak, fold(Reduce::Max, chunks, itself));
      // While all is -∞, the weights must be 0, not exp(-∞ + ∞).
      const auto weight = weight_below(select(higher == -INFINITY, 0.0F, higher));
      const Val<f32> earlier = sum * weight(peak);
      sum = earlier + fold(Reduce::Sum, chunks, weight);
      peak = higher;
    });
    const Val<f32> highest = row.reduce(Reduce::Max, peak);
    sum *= exp_approx(peak - highest);
    peak = highest;
  }
  const Val<f32> scale = quotient(constant<f32>(1.0F), row.reduce(Reduce::Sum, sum));
  row.pass([&](const Chunks& chunks) {
    for (const Chunk& chunk : chunks) {
      row.write(chunk, each(row.is_held() ? chunk.values : each(chunk.values, weight_below(peak)),
                            [&](const Val<f32>& weight) { return weight * scale; }));
    }
  });
}

/// What a norm subtracts, in two parts, and the mean square of what is left.
struct Moments {
  Val<f32> pivot;
  Val<f32> mean;
  Val<f32> square;
};

auto squared_distance(const Val<f32>& pivot, const Val<f32>& mean) {
  return [=](const Val<f32>& x) {
    const Val<f32> distance = x - pivot - mean;
    return distance * distance;
  };
}

/// Measured from a first estimate of the mean, so that a large offset costs no digits.
Moments centred_moments(Builder& k, Row& row) {
  const auto [sample, sample_size] = row.first_turn();
  const Val<f32> sample_sum = row.reduce(Reduce::Sum, fold(Reduce::Sum, sample, itself));
  const Val<f32> pivot = quotient(sample_sum, sample_size);
  const Val<f32> length = row.length();
  const auto from_pivot = [&](const Val<f32>& x) { return x - pivot; };
  Var<f32> mean = k.var<f32>(0.0F, "mean");
  Var<f32> squares = k.var<f32>(0.0F, "squares");
  if (row.is_held()) {
    row.pass([&](const Chunks& chunks) {
      mean = quotient(row.reduce(Reduce::Sum, fold(Reduce::Sum, chunks, from_pivot)), length);
      squares = fold(Reduce::Sum, chunks, squared_distance(pivot, mean));
    });
  } else {
    // Chan's rule: joining two sets adds a term for the distance between their means.
    Var<f32> count = k.var<f32>(0.0F, "count");
    row.pass([&](const Chunks& chunks) {
      const Val<f32> added =
          fold(Reduce::Sum, chunks, [](const Val<f32>&) { return constant<f32>(1.0F); });
      const Val<f32> added_sum = fold(Reduce::Sum, chunks, from_pivot);
      const Val<f32> added_mean = quotient(added_sum, added);
      const Val<f32> gap = added_mean - mean;
      const Val<f32> pull = gap * quotient(added, count + added);
      squares += fold(Reduce::Sum, chunks, squared_distance(pivot, added_mean));
      squares = fma(gap * pull, count, squares);
      mean += pull;
      count += added;
    });
    const Val<f32> overall = quotient(row.reduce(Reduce::Sum, mean * count), length);
    const Val<f32> gap = mean - overall;
    squares = fma(gap * gap, count, squares);
    mean = overall;
  }
  const Val<f32> total = row.reduce(Reduce::Sum, squares);
  return {pivot, mean, total * rcp_approx(length)};
}

Moments moments_about_zero(Builder& k, Row& row) {
  Var<f32> squares = k.var<f32>(0.0F, "squares");
  row.pass([&](const Chunks& chunks) {
    squares += fold(Reduce::Sum, chunks, [](const Val<f32>& x) { return x * x; });
  });
  const Val<f32> total = row.reduce(Reduce::Sum, squares);
  return {constant<f32>(0.0F), constant<f32>(0.0F), total * rcp_approx(row.length())};
}

void normalize(Builder& k, Row& row, const RowSpec& spec) {
  const Val<f32> eps = k.scalar<f32>("eps");
  const std::optional<Global<std::byte>> gamma = buffer_if(spec.gamma, k, "gamma", spec.type);
  const std::optional<Global<std::byte>> beta = buffer_if(spec.beta, k, "beta", spec.type);
  const bool centres = spec.operation == RowOperation::LayerNorm;
  const auto moments_of = centres ? centred_moments : moments_about_zero;
  const auto write = [&](Row& source, const Moments& moments, const Val<f32>& spread) {
    const Val<f32> scale = rsqrt_approx(spread);
    source.pass([&](const Chunks& chunks) {
      for (const Chunk& chunk : chunks) {
        const Vals<f32> gains = gamma ? source.read_beside(*gamma, chunk)
                                      : Vals<f32>(chunk.values.size(), constant<f32>(1.0F));
        const Vals<f32> offsets = beta ? source.read_beside(*beta, chunk)
                                       : Vals<f32>(chunk.values.size(), constant<f32>(-0.0F));
        Vals<f32> results;
        for (std::size_t i = 0; i < chunk.values.size(); ++i) {
          const Val<f32> x =
              centres ? chunk.values[i] - moments.pivot - moments.mean : chunk.values[i];
          results.push_back(fma(x * scale, gains[i], offsets[i]));
        }
        source.write(chunk, results);
      }
    });
  };

  const Moments moments = moments_of(k, row);
  const Val<f32> spread = moments.square + eps;
  if (!may_need_scaling(spec.type)) return write(row, moments, spread);
  const Val<bool> is_extreme = needs_scaling(spread);
  const auto plainly = [&] { write(row, moments, spread); };
  const auto with_scaling = [&] {
    const Val<f32> factor = scaling_for(spread, moments.pivot);
    Row scaled(row, is_extreme, factor);
    const Moments again = moments_of(k, scaled);
    write(scaled, again, again.square + scaled_eps(eps, factor));
  };
  if (!row.shares_its_warp()) return k.if_(is_extreme, with_scaling, plainly);
  // The whole warp must shuffle, yet no row's result may depend on its neighbours.
  k.if_(!is_extreme, plainly);
  k.if_(k.ballot(is_extreme) != 0, with_scaling);
}

}  // namespace

Kernel row_kernel(const RowSpec& spec, Target target) {
  const RowTiling tiling(spec);
  Builder k(name_of(spec.operation), target, {static_cast<u32>(tiling.threads())});
  k.min_blocks_per_sm(1);
  k.describe(fmt::format(
      "Rows of {}, {} {} bytes; strides count elements",
      spec.capacity != 0 ? fmt::format("up to {} elements", spec.capacity) : "any length",
      spec.peels ? "apart in x and y by a multiple of" : "aligned to", spec.alignment));
  k.describe(fmt::format("Grid: x = ceil(rows / {})", tiling.rows_per_block()));
  k.await_earlier_kernel();
  Row row(k, spec, tiling);
  spec.operation == RowOperation::Softmax ? softmax(k, row) : normalize(k, row, spec);
  return k.finish([spec, tiling](const Call& call) { return plan_grid(spec, tiling, call); });
}

}  // namespace ptxgen::kernels
