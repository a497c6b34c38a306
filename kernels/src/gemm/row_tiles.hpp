#pragma once

#include "gemm/inputs.hpp"

namespace ptxgen::kernels {

/// How the rows of C are cut into tiles. With groups no tile straddles two, and only the device
/// knows where they end, so each block first counts their tiles into shared memory.
class RowTiles {
 public:
  struct Tile {
    Val<u32> first;
    Val<u32> end;  ///< of its group, or of C
    Val<u32> item_of_b;
    Val<bool> has_product;  ///< false past the last group
  };

  /// With groups, every thread must take part, after any wait for the earlier kernel.
  RowTiles(Builder& k, const GemmInputs& in, int height);

  static int shared_bytes(const GemmSpec& spec);

  const Val<u32>& count() const { return count_; }
  Tile find(const Val<u32>& number, const Val<u32>& item) const;

 private:
  Val<u32> count_grouped(Builder& k) const;
  /// The rows past the last group count as one more.
  Val<u32> end_of(const Val<u32>& group) const;
  Val<u32> start_of(const Val<u32>& group) const;

  const GemmInputs& in_;
  int height_;
  /// For each group, the tiles before it.
  std::optional<Shared<u32>> firsts_;
  Val<u32> count_;
};

}  // namespace ptxgen::kernels
