#include "gemm/inputs.hpp"

#include <fmt/format.h>

namespace ptxgen::kernels {

void describe_problem(Builder& k, const GemmSpec& spec) {
  k.describe(fmt::format("c = {}(alpha * a * b + beta * c{}), row-major, summed in f32",
                         spec.activation == Activation::None ? "" : name_of(spec.activation),
                         spec.bias ? " + bias" : ""));
  k.describe(
      fmt::format("Operands: a is {}, b is {} and c is m x n; ld* and stride_* count elements",
                  spec.trans_a ? "k x m" : "m x k", spec.trans_b ? "n x k" : "k x n"));
  k.describe(fmt::format("Alignment of addresses, strides and rows: {} bytes for a and b, {} for c",
                         spec.input_alignment, spec.output_alignment));
}

BlockWork BlockWork::find(Builder& k, const Inputs& in) {
  k.comment("Find this block's matrices and its tile.");
  const GemmSpec& spec = in.spec;
  const Val<u32> layer = k.block_z();
  const Val<u32> rows_before = layer * k.grid_y();
  const Val<u32> item = rows_before + k.block_y();
  k.return_if(item >= in.batch);

  const Vals<u32> place = unravel(k.block_x(), {in.splits.value_or(constant<u32>(1))});
  const Val<u32> split = in.splits ? place[1] : constant<u32>(0);
  const Val<u32> first = in.split_depth ? min(split * *in.split_depth, in.k) : split;
  const Val<u32> depth = in.split_depth ? min(in.k - first, *in.split_depth) : in.k;

  const auto start = [&](const Global<std::byte>& data, Type type, const Val<u64>& stride,
                         const Val<u32>& skipped, const Val<u32>& each) {
    const Val<u64> within_item = in.splits ? mul_wide(skipped, each) : constant<u64>(0);
    return data.advanced(fma(cast<u64>(item), stride, within_item), size_of(type));
  };
  const Val<u32> one = constant<u32>(1);
  const Type output = output_type(spec);
  const Global<std::byte> a =
      start(in.a, spec.type, in.stride_a, first, spec.trans_a ? in.lda : one);
  const Global<std::byte> b =
      start(in.b, spec.type, in.stride_b, first, spec.trans_b ? one : in.ldb);
  const Global<std::byte> c = start(in.c, output, in.stride_c, split * in.m, in.ldc);
  return {{a, spec.type, layout_of(spec.trans_a), in.m, depth, in.lda, spec.input_alignment},
          {b, spec.type, layout_of(spec.trans_b), depth, in.n, in.ldb, spec.input_alignment},
          {c, output, Layout::RowMajor, in.m, in.n, in.ldc, spec.output_alignment},
          place[0]};
}

}  // namespace ptxgen::kernels
