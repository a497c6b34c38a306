#pragma once

#include "gemm/tiling.hpp"
#include "indexing.hpp"

namespace ptxgen::kernels {

/// The kernel's parameters, declared in the order in which arguments() passes them.
struct Inputs {
  Builder& in;
  const GemmSpec& spec;

  Global<std::byte> a = in.buffer("a", spec.type);
  Global<std::byte> b = in.buffer("b", spec.type);
  Global<std::byte> c = in.buffer("c", output_type(spec));
  std::optional<Global<std::byte>> bias = buffer_if(spec.bias, in, "bias", bias_type(spec));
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
  std::optional<Global<std::byte>> residual =
      buffer_if(spec.residual.has_value(), in, "residual", spec.residual.value_or(Type::F32));
  std::optional<Val<u32>> ldr = scalar_if<u32>(residual.has_value(), in, "ldr");
  std::optional<Val<u64>> stride_r = scalar_if<u64>(residual.has_value(), in, "stride_r");
  std::optional<Split> split =
      spec.split_for != 0 ? std::optional<Split>(std::in_place, in) : std::nullopt;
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
  Val<u32> item;
  Val<u32> tile;  ///< its rank among those of the item's C
  Val<u32> part;
  Val<u32> meeting;

  /// Ends the blocks that have none.
  static BlockWork find(Builder& k, const Inputs& in, int step);
};

// The two bodies of the entry `gemm`.
void multiply_tiles(Builder& k, const Inputs& in, const Tiling& tiling);
void multiply_vectors(Builder& k, const Inputs& in, const Tiling& tiling);

}  // namespace ptxgen::kernels
