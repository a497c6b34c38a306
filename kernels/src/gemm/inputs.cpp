#include "gemm/inputs.hpp"

#include <fmt/format.h>

#include "checks.hpp"

namespace ptxgen::kernels {

View GemmInputs::operand(const Global<std::byte>& data, std::size_t which, const Val<u32>& rows,
                         const Val<u32>& cols, bool is_transposed) const {
  return {in,
          data,
          {{.size = batch, .stride = batch_strides[which], .may_repeat = true},
           {is_transposed ? cols : rows, row_strides[which]},
           {is_transposed ? rows : cols, 1}},
          View::Access::Read,
          spec.input_alignment};
}

std::optional<View> GemmInputs::view_of_bias() const {
  if (!bias_data) return std::nullopt;
  return View(in, *bias_data, {{n, 1}}, View::Access::Read,
              alignment_as(bias_type(spec), spec.output_alignment, output_type(spec)));
}

std::optional<View> GemmInputs::declare_residual() const {
  if (!spec.residual) return std::nullopt;
  const Global<std::byte> data = in.buffer("residual", *spec.residual);
  const Val<u32> row_stride = in.scalar<u32>("ldr");
  const Val<u64> batch_stride = in.scalar<u64>("stride_r");
  return View(in, data, {{batch, batch_stride}, {m, row_stride}, {n, 1}}, View::Access::ReadInPlace,
              alignment_as(*spec.residual, spec.output_alignment, output_type(spec)));
}

void describe_problem(Builder& k, const GemmSpec& spec) {
  k.describe(fmt::format("c = {}(alpha * a * b + beta * c{}){}, row-major, summed in f32",
                         spec.activation == Activation::None ? "" : name_of(spec.activation),
                         spec.bias ? " + bias" : "", spec.residual ? " + residual" : ""));
  if (spec.epilogue) k.describe("An epilogue of the caller's follows the activation");
  k.describe(
      fmt::format("Operands: a is {}, b is {} and c is m x n; ld* and stride_* count elements",
                  spec.trans_a ? "k x m" : "m x k", spec.trans_b ? "n x k" : "k x n"));
  k.describe(fmt::format("Alignment of addresses, strides and rows: {} bytes for a and b, {} for c",
                         spec.input_alignment, spec.output_alignment));
}

BlockWork BlockWork::find(Builder& k, const GemmInputs& in, int step) {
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

  const auto part_of = [&](const View& operand, bool is_transposed, bool is_a) {
    const GlobalMatrix whole = operand.matrix({item}, layout_of(is_transposed));
    const Val<u64> skipped =
        in.split ? mul_wide(first, is_transposed == is_a ? whole.stride : one) : constant<u64>(0);
    return GlobalMatrix{whole.data.advanced(skipped, size_of(spec.type)),
                        spec.type,
                        whole.layout,
                        is_a ? whole.rows : depth,
                        is_a ? depth : whole.cols,
                        whole.stride,
                        whole.alignment};
  };
  return {part_of(in.a, spec.trans_a, true),
          part_of(in.b, spec.trans_b, false),
          item,
          place[0],
          place[1],
          meeting};
}

}  // namespace ptxgen::kernels
