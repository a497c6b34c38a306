#pragma once

#include <ptxgen/dsl.hpp>

#include "attention/tiling.hpp"

namespace ptxgen::kernels {

/// The two products of a step, for one warp's rows.
class Products {
 public:
  Products(Builder& k, const AttentionTiling& tiling) : k_(k), tiling_(tiling) {
    if (tiling.has_tensor_cores) return;
    const TileFormat format = tiling.weights_format();
    const auto all = k.shared_bytes("weights", static_cast<std::size_t>(tiling.warps),
                                    static_cast<std::size_t>(format.bytes()), 16);
    weights_.emplace(all.advanced(k.warp_index(), format.bytes()), format);
  }

  /// scores = q × keysᵀ, over the first `width` columns of both.
  void score(Accumulator& scores, const SharedTile& q, const Val<u32>& first_row,
             const SharedTile& keys, int width) {
    scores.clear();
    if (weights_) return scores.add_product(q, first_row, keys.transposed());
    Fragment lhs(k_, Fragment::Side::A, tiling_.type, tiling_.warp_rows);
    const auto add_slices = [&](const Val<u32>& first, int count) {
      for (int depth = 0; depth < count; depth += Fragment::kDepth) {
        lhs.load(q, first_row, first + depth);
        add(scores, lhs, keys.transposed(), first + depth);
      }
    };
    // The assembler would start the loads of a whole straight run together, and spill.
    constexpr int kRun = 64;
    const int rolled = tiling_.is_crowded && width >= 2 * kRun ? width / kRun * kRun : 0;
    if (rolled != 0) {
      k_.for_(0, rolled, kRun, [&](const Val<u32>& first) {
        k_.no_unroll();
        add_slices(first, kRun);
      });
    }
    add_slices(constant<u32>(rolled), width - rolled);
  }

  /// results += weights × values.
  void weigh(Accumulator& results, Accumulator& weights, const SharedTile& values) {
    if (weights_) {
      weights.store(*weights_);
      k_.warp_barrier();
      TileFormat format = values.format();
      format.padding = format.padding.value() + format.extent.cols - results.extent().cols;
      format.extent.cols = results.extent().cols;
      return results.add_product(*weights_, 0, SharedTile(values.data(), format));
    }
    Fragment lhs(k_, Fragment::Side::A, tiling_.type, tiling_.warp_rows);
    for (int depth = 0; depth < tiling_.keys; depth += Fragment::kDepth) {
      lhs.take(weights, depth);
      add(results, lhs, values, constant<u32>(depth));
    }
  }

 private:
  /// B comes a few squares at a time, so that it takes few registers.
  void add(Accumulator& sums, const Fragment& lhs, const SharedTile& b, const Val<u32>& depth) {
    constexpr int kSquare = Fragment::kDepth;
    // Without cp.async, the next tile waits in registers too.
    const int most = (tiling_.width() > 128 && k_.target().sm < 80 ? 2 : 4) * kSquare;
    const int width = sums.extent().cols % most == 0 ? most : kSquare;
    for (int col = 0; col < sums.extent().cols; col += width) {
      Fragment rhs(k_, Fragment::Side::B, tiling_.type, width);
      rhs.load(b, depth, col);
      sums.add_product(lhs, rhs, col);
    }
  }

  Builder& k_;
  const AttentionTiling& tiling_;
  std::optional<SharedTile> weights_;
};

}  // namespace ptxgen::kernels
