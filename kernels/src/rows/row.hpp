// How the threads that share a row read it, reduce over it and write it.
#pragma once

#include <cmath>
#include <ptxgen/dsl.hpp>
#include <utility>

#include "rows/call.hpp"

namespace ptxgen::kernels {

/// Elements that lie end to end.
struct Line {
  Global<std::byte> start;
  Type type;

  Global<std::byte> at(const Val<u32>& col, int offset) const {
    return start.advanced(col, size_of(type)).advanced(offset, size_of(type));
  }
};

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
        x_(matrix("x", false)),
        y_(matrix("y", spec.in_f32.y)),
        residual_(spec.residual ? std::optional(matrix("residual", spec.in_f32.residual))
                                : std::nullopt),
        sum_(spec.sum ? std::optional(matrix("sum", spec.in_f32.sum)) : std::nullopt),
        head_(count_head()),
        body_end_(spec.peels ? own_cols_ - (own_cols_ - head_) % tiling.width : own_cols_) {
    // The first reduction waits for this, so that the row's loads are under way meanwhile.
    if (tiling.blocks > 1) k.op<void>("barrier.cluster.arrive.relaxed.aligned");
  }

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
        factor_(factor),
        has_reduced_(true) {
    // Few registers matter more than speed, since every row pays for them.
    tiling_.accesses = 1;
    // In place, a thread may write what another has read only if a barrier has come between.
    if (tiling_.row_threads > kWarpSize) tiling_.width = 1;
  }

  bool is_held() const { return spec_.capacity != 0 && !factor_; }
  bool has_spare_registers() const {
    return is_held() && tiling_.accesses * tiling_.width <= 32 && tiling_.width > 2;
  }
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

  Val<f32> reduce(Reduce operation, Arg<f32> value) {
    if (tiling_.row_threads <= kWarpSize)
      return warp_reduce(operation, Val<f32>(value), tiling_.row_threads);
    if (tiling_.blocks == 1) return block_reduce(k_, operation, value);
    if (!std::exchange(has_reduced_, true)) k_.op<void>("barrier.cluster.wait.aligned");
    return cluster_reduce(k_, operation, value);
  }

  Vals<f32> read_beside(const Line& vector, const Chunk& chunk) const {
    return load_floats(vector.at(chunk.first_col, chunk.offset), vector.type, tiling_.width,
                       chunk.exists);
  }

  /// Also writes the chunk itself, if the sum with the residual is wanted.
  void write(const Chunk& chunk, const Vals<f32>& results) const {
    if (sum_)
      store_floats(sum_->at(chunk.first_col, chunk.offset), sum_->type, chunk.unscaled,
                   chunk.exists);
    store_floats(y_.at(chunk.first_col, chunk.offset), y_.type, results, chunk.exists);
  }

 private:
  int turn() const { return tiling_.accesses * tiling_.row_threads * tiling_.width; }
  Val<u32> rank_in_row() const {
    const Val<u32> of_block = k_.cluster_rank() * tiling_.threads();
    return of_block + k_.thread_x() % (tiling_.row_threads / tiling_.blocks);
  }
  Val<u32> own_col() const { return rank_in_row() * tiling_.width + head_; }

  Val<u32> count_head() const {
    if (!spec_.peels) return constant<u32>(0);
    const Val<u32> address = cast<u32>(Val<u64>(x_.start.untyped().base));
    const Val<u32> bytes = (0U - address) % spec_.alignment;
    return min(bytes / size_of(spec_.type), own_cols_);
  }

  Val<u32> own_row() const {
    const Val<u32> first_row = k_.block_x() / tiling_.blocks * tiling_.rows_per_block();
    return tiling_.rows_per_block() == 1 ? first_row
                                         : first_row + k_.thread_x() / tiling_.row_threads;
  }

  Line matrix(const std::string& name, bool is_in_f32) const {
    const Type type = operand_type(spec_, is_in_f32);
    const Global<std::byte> data = k_.buffer(name, type);
    const Val<u64> stride = k_.scalar<u64>(name + "_stride");
    return {data.advanced(cast<u64>(row_) * stride, size_of(type)), type};
  }

  Chunk read(const Val<u32>& col, int offset, int count, const Val<bool>& exists) const {
    const auto load_from = [&](const Line& line) {
      return load_floats(line.at(col, offset), line.type, count, exists);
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
  Line x_;
  Line y_;
  std::optional<Line> residual_;
  std::optional<Line> sum_;
  /// Whole accesses cover the columns from the one up to the other.
  Val<u32> head_;
  Val<u32> body_end_;
  std::optional<Val<f32>> factor_;
  bool has_reduced_ = false;
  Chunks held_;
};

}  // namespace ptxgen::kernels
