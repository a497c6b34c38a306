#include "gemm/inputs.hpp"

#include <fmt/format.h>

namespace ptxgen::kernels {

void describe_problem(Builder& k, const GemmSpec& spec) {
  k.describe(fmt::format("c = {}(alpha * a * b + beta * c{}){}, row-major, summed in f32",
                         spec.activation == Activation::None ? "" : name_of(spec.activation),
                         spec.bias ? " + bias" : "", spec.residual ? " + residual" : ""));
  k.describe(
      fmt::format("Operands: a is {}, b is {} and c is m x n; ld* and stride_* count elements",
                  spec.trans_a ? "k x m" : "m x k", spec.trans_b ? "n x k" : "k x n"));
  k.describe(fmt::format("Alignment of addresses, strides and rows: {} bytes for a and b, {} for c",
                         spec.input_alignment, spec.output_alignment));
}

BlockWork BlockWork::find(Builder& k, const Inputs& in, int step) {
  k.comment("Find this block's matrices and its tile.");
  const GemmSpec& spec = in.spec;
  const Val<u32> layer = k.block_z();
  const Val<u32> rows_before = layer * k.grid_y();
  const Val<u32> item = rows_before + k.block_y();
  k.return_if(item >= in.batch);

  const Val<u32> one = constant<u32>(1);
  const Val<u32> parts = in.split ? in.split->parts() : one;
  const Vals<u32> place = unravel(k.block_x(), {parts});
  const Val<u32> each = in.split ? count_pieces(count_pieces(in.k, step), parts) * step : in.k;
  const Val<u32> first = in.split ? min(place[1] * each, in.k) : constant<u32>(0);
  const Val<u32> depth = in.split ? min(in.k - first, each) : in.k;
  const Val<u32> meeting = in.split ? fma(item, k.grid_x() / parts, place[0]) : place[0];

  const auto start = [&](const Global<std::byte>& data, const Val<u64>& stride,
                         const Val<u32>& along_k) {
    const Val<u64> within_item = in.split ? mul_wide(first, along_k) : constant<u64>(0);
    return data.advanced(fma(cast<u64>(item), stride, within_item), size_of(spec.type));
  };
  const Global<std::byte> a = start(in.a, in.stride_a, spec.trans_a ? in.lda : one);
  const Global<std::byte> b = start(in.b, in.stride_b, spec.trans_b ? one : in.ldb);
  return {{a, spec.type, layout_of(spec.trans_a), in.m, depth, in.lda, spec.input_alignment},
          {b, spec.type, layout_of(spec.trans_b), depth, in.n, in.ldb, spec.input_alignment},
          item,
          place[0],
          place[1],
          meeting};
}

}  // namespace ptxgen::kernels
