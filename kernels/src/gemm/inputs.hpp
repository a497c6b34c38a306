#pragma once

#include "gemm/tiling.hpp"
#include "indexing.hpp"

namespace ptxgen::kernels {

/// The kernel's parameters, declared in the order in which arguments() passes them.
struct GemmInputs {
  Builder& in;
  const GemmSpec& spec;

  Global<std::byte> a_data = in.buffer("a", spec.type);
  Global<std::byte> b_data = in.buffer("b", b_type(spec));
  Global<std::byte> c_data = in.buffer("c", output_type(spec));
  std::optional<Global<std::byte>> bias_data = buffer_if(spec.bias, in, "bias", bias_type(spec));
  Val<u32> m = in.scalar<u32>("m");
  Val<u32> n = in.scalar<u32>("n");
  Val<u32> k = in.scalar<u32>("k");
  Val<u32> batch = in.scalar<u32>("batch");
  Vals<u32> row_strides{in.scalar<u32>("lda"), in.scalar<u32>("ldb"), in.scalar<u32>("ldc")};
  Vals<u64> batch_strides{in.scalar<u64>("stride_a"), in.scalar<u64>("stride_b"),
                          in.scalar<u64>("stride_c")};
  Val<f32> alpha = in.scalar<f32>("alpha");
  Val<f32> beta = in.scalar<f32>("beta");

  /// Of A and C.
  Val<u32> items = spec.grouped ? constant<u32>(1) : batch;

  // Each matrix is [batch, line, position in the line], as it is stored.
  View a = operand(a_data, 0, m, k, spec.trans_a);
  View b = operand(b_data, 1, k, n, spec.trans_b);
  View c{in,
         c_data,
         {{items, batch_strides[2]}, {m, row_strides[2]}, {n, 1}},
         View::Access::Written,
         spec.output_alignment};
  std::optional<View> bias = view_of_bias();
  std::optional<View> residual = declare_residual();
  std::optional<View> a_scale = declare_scale("a_scale", true);
  std::optional<View> b_scale = declare_scale("b_scale", false);
  std::optional<View> offsets =
      spec.grouped ? std::optional(View(in, "offsets", Type::S32, {batch})) : std::nullopt;
  HookViews of_hook{in, spec.epilogue.inputs()};
  std::optional<Split> split =
      spec.schedule.splits ? std::optional<Split>(std::in_place, in) : std::nullopt;

  View operand(const Global<std::byte>& data, std::size_t which, const Val<u32>& rows,
               const Val<u32>& cols, bool is_transposed) const;
  std::optional<View> view_of_bias() const;
  std::optional<View> declare_residual() const;
  std::optional<View> declare_scale(const std::string& name, bool is_of_a) const;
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
  Val<u32> row;  ///< where its tile of C begins
  Val<u32> col;
  Val<u32> part;
  Val<u32> meeting;

  /// Ends the blocks that have none.
  static BlockWork find(Builder& k, const GemmInputs& in, const Tiling& tiling);
};

// The two bodies of the entry `gemm`.
void multiply_tiles(Builder& k, const GemmInputs& in, const Tiling& tiling);
void multiply_vectors(Builder& k, const GemmInputs& in, const Tiling& tiling);

}  // namespace ptxgen::kernels
