#pragma once

#include "gemm/epilogue.hpp"
#include "indexing.hpp"

namespace ptxgen::kernels {

/// The kernel's parameters, declared in the order in which arguments() passes them.
struct Inputs {
  Builder& in;
  const GemmSpec& spec;

  Global<std::byte> a = in.buffer("a", spec.type);
  Global<std::byte> b = in.buffer("b", spec.type);
  Global<std::byte> c = in.buffer("c", output_type(spec));
  std::optional<Global<std::byte>> bias = buffer_if(spec.bias, in, "bias", output_type(spec));
  Val<u32> m = in.scalar<u32>("m");
  Val<u32> n = in.scalar<u32>("n");
  Val<u32> k = in.scalar<u32>("k");
  Val<u32> batch = in.scalar<u32>("batch");
  Val<u32> lda = in.scalar<u32>("lda");
  Val<u32> ldb = in.scalar<u32>("ldb");
  Val<u32> ldc = in.scalar<u32>("ldc");
  Val<u64> stride_a = in.scalar<u64>("stride_a");
  Val<u64> stride_b = in.scalar<u64>("stride_b");
  Val<u64> stride_c = in.scalar<u64>("stride_c");
  Val<f32> alpha = in.scalar<f32>("alpha");
  Val<f32> beta = in.scalar<f32>("beta");
  // With K split, each part's sums go to a matrix of their own, one after another from c.
  std::optional<Val<u32>> splits = scalar_if<u32>(spec.split_for != 0, in, "splits");
  std::optional<Val<u32>> split_depth = scalar_if<u32>(spec.split_for != 0, in, "split_depth");

  Epilogue epilogue() const { return {alpha, beta, bias, spec.activation}; }
};

/// Says what the parameters mean, in the module's header.
void describe_problem(Builder& k, const GemmSpec& spec);

inline Layout layout_of(bool is_transposed) {
  return is_transposed ? Layout::ColumnMajor : Layout::RowMajor;
}

/// The matrices of one block: those of its item of the batch, cut down to its part of K.
struct BlockWork {
  GlobalMatrix a;
  GlobalMatrix b;
  GlobalMatrix c;
  Val<u32> tile;  ///< its rank among those of c

  /// Ends the blocks that have none.
  static BlockWork find(Builder& k, const Inputs& in);
};

// The two bodies of the entry `gemm`.
void multiply_tiles(Builder& k, const Inputs& in, const Tiling& tiling);
void multiply_vectors(Builder& k, const Inputs& in, const Tiling& tiling);

}  // namespace ptxgen::kernels
