#pragma once

#include "gemm/warp_product.hpp"

namespace ptxgen::kernels {

/// What happens to a sum on its way to C.
struct Epilogue {
  Val<f32> alpha;
  Val<f32> beta;
  std::optional<Global<std::byte>> bias;
  Activation activation;
};

/// Writes a warp's sums to the window of C at which its tile begins.
///
/// They pass through shared memory, in as few slabs as fit `shared_bytes`. Each lane then finishes
/// neighbouring elements of a row, so stores are wide and coalesced, and the arithmetic is one
/// short loop instead of a copy for every register.
void write_out(Builder& k, WarpProduct& product, Extent warp, const Epilogue& epilogue,
               const Window& c, int shared_bytes);

}  // namespace ptxgen::kernels
