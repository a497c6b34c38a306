#include "gemm/call.hpp"

#include <algorithm>

#include "checks.hpp"

namespace ptxgen::kernels {
namespace {

constexpr u64 kMaxGridY = 65535;

/// An operand as it lies in memory, with its strides filled in and checked.
struct Stored {
  DeviceSpan data;
  Type type;
  s64 rows;
  s64 cols;
  s64 batch;
  s64 row_stride;
  s64 batch_stride = 0;

  // A stride that is never taken is replaced, so that it cannot spoil the alignment.
  Stored(std::string_view name, const GemmOperand& operand, Type element, s64 row_count,
         s64 col_count, s64 count)
      : data(operand.data),
        type(element),
        rows(row_count),
        cols(col_count),
        batch(count),
        row_stride(rows > 1 ? operand.row_stride.value_or(cols) : cols) {
    if (row_stride < cols || row_stride > kMaxSize) {
      throw ShapeError(
          fmt::format("gemm: the rows of {} have {} elements, so its row stride must be from that "
                      "to {}, not {}",
                      name, cols, kMaxSize, row_stride));
    }
    if (batch <= 1) return;
    batch_stride = operand.batch_stride.value_or(rows * row_stride);
    if (batch_stride < 0 || batch_stride > kMaxElements / batch) {
      throw ShapeError(fmt::format("gemm: the batch stride of {} must be from 0 to {}, not {}",
                                   name, kMaxElements / batch, batch_stride));
    }
  }

  int alignment() const {
    return alignment_of(data.address, cols | row_stride | batch_stride, type);
  }

  int alignment_beside(Type other) const { return alignment_allowed(other, alignment(), type); }
};

struct Operands {
  Stored a;
  Stored b;
  Stored c;
  Stored bias;
  Stored residual;
};

Operands operands_of(const GemmSpec& spec, const GemmCall& call) {
  const GemmSizes sizes = GemmSizes::of(call);
  if (spec.grouped != (sizes.groups != 0))
    throw ArgumentError("gemm: a call has offsets if GemmSpec::grouped is set, and only then");
  if (spec.scaling == GemmScaling::None &&
      (call.a_scale.data.address | call.b_scale.data.address) != 0)
    throw ArgumentError("gemm: the call has scales, but GemmSpec::scaling is not set");
  if (!spec.bias && call.bias.address != 0)
    throw ArgumentError("gemm: the call has a bias, but GemmSpec::bias is not set");
  if (!spec.residual && call.residual.data.address != 0)
    throw ArgumentError("gemm: the call has a residual, but GemmSpec::residual is not set");
  const auto stored = [&](std::string_view name, const GemmOperand& operand, s64 rows, s64 cols,
                          bool transposed, s64 batch) {
    return Stored(name, operand, spec.type, transposed ? cols : rows, transposed ? rows : cols,
                  batch);
  };
  return {stored("a", call.a, call.m, call.k, spec.trans_a, sizes.batch),
          stored("b", call.b, call.k, call.n, spec.trans_b, call.batch),
          Stored("c", call.c, output_type(spec), call.m, call.n, sizes.batch),
          Stored("bias", {call.bias}, bias_type(spec), 1, spec.bias ? call.n : 0, 1),
          spec.residual
              ? Stored("residual", call.residual, *spec.residual, call.m, call.n, sizes.batch)
              : Stored("residual", {}, Type::F32, 0, 0, 1)};
}

}  // namespace

GemmSizes GemmSizes::of(const GemmCall& call) {
  check_range("gemm", "m", call.m);
  check_range("gemm", "n", call.n);
  check_range("gemm", "k", call.k);
  check_range("gemm", "batch", call.batch);
  if (call.offsets.address == 0) return {call.m, call.n, call.k, call.batch};
  check_range("gemm", "the number of groups", call.batch, 1, kMostGroups);
  return {call.m, call.n, call.k, 1, call.batch};
}

GemmSizes GemmSizes::read(const GemmSpec& spec, const Call& call) {
  const GemmSizes sizes = of({.m = call.get<s64>("m"),
                              .n = call.get<s64>("n"),
                              .k = call.get<s64>("k"),
                              .batch = call.get<s64>("batch"),
                              .offsets = spec.grouped ? call.buffer("offsets") : DeviceSpan{}});
  if (sizes.is_empty()) return sizes;
  if (spec.schedule.vector_rows != 0)
    check_range("gemm", "for this kernel, m", sizes.m, 0, spec.schedule.vector_rows);
  if (!spec.reads_c && call.get<f32>("beta") != 0)
    throw ArgumentError("gemm: this kernel needs a beta of 0; generate one with fit()");
  if (spec.schedule.tma && !sizes.suit_tma())
    throw ArgumentError("gemm: this kernel needs sizes from 1 to 2^30; generate one with fit()");
  return sizes;
}

bool GemmSizes::suit_tma() const {
  // Coordinates are signed, and those of a tile may lie past the edge.
  const auto is_size = [](s64 size) { return size >= 1 && size <= s64{1} << 30; };
  const s64 tiles = row_tiles(64) * ceil_div<s64>(n, 32);
  return is_size(m) && is_size(n) && is_size(k) && is_size(tiles) && is_size(tiles * batch);
}

GemmSpec with_alignments(GemmSpec spec, const GemmCall& call) {
  const auto [a, b, c, bias, residual] = operands_of(spec, call);
  // A pointer that is not even aligned to its elements is refused at launch.
  spec.input_alignment = std::max(std::min(a.alignment(), b.alignment()), size_of(a.type));
  spec.output_alignment = std::max(
      std::min({c.alignment(), bias.alignment_beside(c.type), residual.alignment_beside(c.type)}),
      size_of(c.type));
  return spec;
}

bool suits_tma(const GemmSpec& spec, Target target) {
  return team_with_tma(spec.type, target) && spec.variant == GemmVariant::Auto &&
         spec.input_alignment == 16;
}

bool suits_tma(const GemmSpec& spec, const GemmCall& call) {
  const auto [a, b, c, bias, residual] = operands_of(spec, call);
  return GemmSizes::of(call).suit_tma() &&
         is_mappable(std::max({a.batch_stride, b.batch_stride, c.batch_stride}), spec.type);
}

Arguments arguments(const GemmSpec& spec, const GemmCall& call) {
  const auto [a, b, c, bias, residual] = operands_of(spec, call);
  Arguments all{a.data, b.data, c.data};
  if (spec.bias) all.emplace_back(bias.data);
  all.insert(all.end(),
             {call.m, call.n, call.k, call.batch, a.row_stride, b.row_stride, c.row_stride,
              a.batch_stride, b.batch_stride, c.batch_stride, call.alpha, call.beta});
  if (spec.residual)
    all.insert(all.end(), {residual.data, residual.row_stride, residual.batch_stride});
  if (spec.scaling != GemmScaling::None) {
    for (const GemmScale& scale : {call.a_scale, call.b_scale})
      all.insert(all.end(), {scale.data, scale.strides[0], scale.strides[1]});
  }
  if (spec.grouped) all.emplace_back(call.offsets);
  HookViews::append(all, spec.epilogue.inputs(), call.inputs);
  return all;
}

Dim3 plan_grid(const Tiling& tiling, const GemmSizes& sizes, s64 splits) {
  if (sizes.is_empty()) return {0, 0, 0};
  const u32 tiles = blocks_in("gemm", {sizes.row_tiles(tiling.block.rows),
                                       ceil_div<s64>(sizes.n, tiling.block.cols), splits});
  const auto batch = static_cast<u64>(sizes.batch);
  const u64 layers = ceil_div(batch, kMaxGridY);
  return {tiles, static_cast<u32>(ceil_div(batch, layers)), static_cast<u32>(layers)};
}

}  // namespace ptxgen::kernels
