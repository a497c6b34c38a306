#pragma once

#include "gemm/inputs.hpp"

namespace ptxgen::kernels {

/// Takes an fp8 product from the tensor cores' accumulators to f32 totals, with its scales. Those
/// accumulators keep only 13 fraction bits, so each step of kScaleBlock begins afresh.
class Promotion {
 public:
  /// The totals are zero, and lie within one block of B's scales.
  Promotion(const GemmInputs& in, RegisterTile& totals, const Val<u32>& first_row,
            const Val<u32>& first_col)
      : in_(in), totals_(totals), first_row_(first_row), first_col_(first_col) {}

  /// A step's factor for each own row, if the scales are by blocks. Ask before the step's MMAs.
  Vals<f32> factors(const Val<u32>& step) const;
  void add(RegisterTile& partial, const Vals<f32>& factors);
  /// Applies scales that are the same for all of K.
  void finish();

 private:
  Vals<f32> of_rows(const Val<u32>& step) const;

  const GemmInputs& in_;
  RegisterTile& totals_;
  Val<u32> first_row_;
  Val<u32> first_col_;
};

}  // namespace ptxgen::kernels
