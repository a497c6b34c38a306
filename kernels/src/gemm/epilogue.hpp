#pragma once

#include "gemm/warp_product.hpp"

namespace ptxgen::kernels {

/// What happens to a sum on its way to C.
struct Epilogue {
  Val<f32> alpha;
  Val<f32> beta;
  std::optional<Global<std::byte>> bias;
  Activation activation;

  /// `old` is what C held, or 0 if beta is.
  Val<f32> apply(const Val<f32>& sum, const Val<f32>& old,
                 const std::optional<Val<f32>>& bias_of_column) const;
  /// Finishes one element, in a row of C of that type.
  void write_one(const Val<f32>& sum, const Global<std::byte>& row, const Val<u32>& col,
                 Type type) const;
};

/// Writes a warp's sums to the window of C at which its tile begins.
///
/// They pass through shared memory, in as few slabs as fit `shared_bytes`. Each lane then finishes
/// neighbouring elements of a row, so stores are wide and coalesced, and the arithmetic is one
/// short loop instead of a copy for every register.
void write_out(Builder& k, WarpProduct& product, Extent warp, const Epilogue& epilogue,
               const Window& c, int shared_bytes);

}  // namespace ptxgen::kernels
