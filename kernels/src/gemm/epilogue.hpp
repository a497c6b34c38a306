#pragma once

#include "gemm/inputs.hpp"

namespace ptxgen::kernels {

/// What happens to a sum on its way to C, in every kernel, for one item of the batch.
class Epilogue {
 public:
  /// An element of C, and of the residual.
  struct Place {
    Val<u32> row;
    Val<u32> col;
    Global<std::byte> c;
    std::optional<Global<std::byte>> residual;
  };

  /// Rows from `end` on are left alone.
  Epilogue(const GemmInputs& in, const Val<u32>& item, const Val<u32>& end);

  const GemmInputs& inputs() const { return in_; }
  const GlobalMatrix& c() const { return c_; }
  Place at(const Val<u32>& row, const Val<u32>& col) const;

  /// `count` columns of the bias, at most output_width().
  Vals<f32> load_bias(const Val<u32>& col, int count) const;
  /// The same for each of a tile's own columns, ahead of apply(). It is empty if the epilogue needs
  /// those registers for other loads.
  Vals<f32> prefetch_bias(const RegisterTile& sums, const Val<u32>& first_col) const;

  /// Finishes neighbours in a row, and stores them if they exist.
  void write(const Vals<f32>& sums, const Vals<f32>& bias, const Place& place,
             const Val<bool>& exists) const;
  /// Finishes a tile where it is. Many of its loads can then be in flight together.
  void apply(RegisterTile& sums, const Vals<f32>& prefetched_bias, const Val<u32>& first_row,
             const Val<u32>& first_col) const;

 private:
  /// What is added to some neighbours in a row. Each is empty if the kernel has none.
  struct Addends {
    Vals<f32> bias;
    Vals<f32> old;
    Vals<f32> residual;
  };

  /// `count` own columns from the jth.
  Vals<f32> load_own_bias(const RegisterTile& sums, const Val<u32>& first_col, int j,
                          int count) const;
  Addends load_addends(Vals<f32> bias, const Place& place, int ahead, int count,
                       const Val<bool>& exists) const;
  /// How many own columns are finished between two branches.
  int columns_at_once(const RegisterTile& sums, int count) const;
  /// The ith of some neighbours, which begin `ahead` columns from a place.
  Val<f32> finish(Arg<f32> sum, const Addends& addends, HookReader& reader, const Place& place,
                  int ahead, int i) const;

  const GemmInputs& in_;
  GlobalMatrix c_;
  std::optional<GlobalMatrix> residual_;
};

}  // namespace ptxgen::kernels
