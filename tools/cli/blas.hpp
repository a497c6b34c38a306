// cuBLAS and OpenBLAS as peers. They are loaded at run time, and only by `bench`.
#pragma once

#include "cli/problem.hpp"

namespace ptxgen::tools {

/// A batch of dense, row-major products.
struct BlasProduct {
  Type type;
  bool trans_a;
  bool trans_b;
  int m;
  int n;
  int k;
  int batch;
};

/// On a GPU, cuBLAS in the same type with f32 sums. On the CPU, OpenBLAS's sgemm with as many
/// threads as the device has. PTXGEN_CUBLAS and PTXGEN_OPENBLAS may name the libraries' files.
/// Throws Unsupported if the library is absent or does not start.
Peer blas_peer(const Device& device, const BlasProduct& product, const Array& a, const Array& b);

}  // namespace ptxgen::tools
