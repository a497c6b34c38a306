#include "gemm/call.hpp"

#include <algorithm>

#include "checks.hpp"

namespace ptxgen::kernels {
namespace {

constexpr u64 kMaxGridY = 65535;

/// An operand as it lies in memory, with its strides filled in and checked.
struct Stored {
  std::string_view name;
  DeviceSpan data;
  Type type;
  s64 rows;
  s64 cols;
  s64 batch;
  s64 row_stride;
  s64 batch_stride = 0;

  // A stride that is never taken is replaced, so that it cannot spoil the alignment.
  Stored(std::string_view called, const GemmOperand& operand, Type element, s64 row_count,
         s64 col_count, s64 count)
      : name(called),
        data(operand.data),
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

  /// How many elements there are from the first to the last.
  u64 reach() const {
    if (rows == 0 || cols == 0 || batch == 0) return 0;
    return static_cast<u64>((batch - 1) * batch_stride + (rows - 1) * row_stride + cols);
  }

  Footprint footprint() const {
    const bool is_dense = row_stride == cols && (batch <= 1 || batch_stride <= rows * cols);
    return {name, data, type, reach(), is_dense};
  }

  int alignment() const {
    return alignment_of(data.address, cols | row_stride | batch_stride, type);
  }

  int alignment_beside(Type other) const { return alignment_allowed(other, alignment(), type); }

  bool is_same_as(const Stored& other) const {
    return data.address == other.data.address && type == other.type &&
           row_stride == other.row_stride && batch_stride == other.batch_stride;
  }

  /// Whether no two matrices of the batch share an element: they follow each other, or share out
  /// each row.
  bool is_disjoint() const {
    return batch <= 1 || batch_stride >= (rows - 1) * row_stride + cols ||
           (batch_stride >= cols && (batch - 1) * batch_stride + cols <= row_stride);
  }
};

struct Operands {
  Stored a;
  Stored b;
  Stored c;
  Stored bias;
  Stored residual;
};

Operands operands_of(const GemmSpec& spec, const GemmCall& call) {
  check_range("gemm", "m", call.m);
  check_range("gemm", "n", call.n);
  check_range("gemm", "k", call.k);
  check_range("gemm", "batch", call.batch);
  if (!spec.bias && call.bias.address != 0)
    throw ArgumentError("gemm: the call has a bias, but GemmSpec::bias is not set");
  if (!spec.residual && call.residual.data.address != 0)
    throw ArgumentError("gemm: the call has a residual, but GemmSpec::residual is not set");
  const auto stored = [&](std::string_view name, const GemmOperand& operand, s64 rows, s64 cols,
                          bool transposed) {
    return Stored(name, operand, spec.type, transposed ? cols : rows, transposed ? rows : cols,
                  call.batch);
  };
  return {stored("a", call.a, call.m, call.k, spec.trans_a),
          stored("b", call.b, call.k, call.n, spec.trans_b),
          Stored("c", call.c, output_type(spec), call.m, call.n, call.batch),
          Stored("bias", {call.bias}, bias_type(spec), 1, spec.bias ? call.n : 0, 1),
          spec.residual
              ? Stored("residual", call.residual, *spec.residual, call.m, call.n, call.batch)
              : Stored("residual", {}, Type::F32, 0, 0, 1)};
}

}  // namespace

GemmCall read_call(const GemmSpec& spec, const Call& call) {
  const auto operand = [&](std::string_view name, std::string_view row_stride,
                           std::string_view batch_stride) {
    return GemmOperand{call.buffer(name), call.get<s64>(row_stride), call.get<s64>(batch_stride)};
  };
  return {operand("a", "lda", "stride_a"),
          operand("b", "ldb", "stride_b"),
          operand("c", "ldc", "stride_c"),
          spec.bias ? call.buffer("bias") : DeviceSpan{},
          call.get<s64>("m"),
          call.get<s64>("n"),
          call.get<s64>("k"),
          call.get<s64>("batch"),
          call.get<f32>("alpha"),
          call.get<f32>("beta"),
          spec.residual ? operand("residual", "ldr", "stride_r") : GemmOperand{}};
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

bool suits_wgmma(const GemmSpec& spec, Target target) {
  return has_wgmma(spec.type, target) && spec.variant == GemmVariant::Auto &&
         spec.input_alignment == 16;
}

bool suits_wgmma(const GemmSpec& spec, const GemmCall& call) {
  // Coordinates are signed, and those of a tile may lie past the edge.
  const auto is_size = [](s64 size) { return size >= 1 && size <= s64{1} << 30; };
  const auto [a, b, c, bias, residual] = operands_of(spec, call);
  return is_size(call.m) && is_size(call.n) && is_size(call.k) &&
         is_size(ceil_div<s64>(call.m, 64) * ceil_div<s64>(call.n, 32)) &&
         is_size(ceil_div<s64>(call.m, 64) * ceil_div<s64>(call.n, 32) * call.batch) &&
         is_mappable(std::max({a.batch_stride, b.batch_stride, c.batch_stride}), spec.type);
}

StoredMatrices stored_matrices(const GemmSpec& spec, const Call& call, Matrix which) {
  const Operands all = operands_of(spec, read_call(spec, call));
  const Stored& stored = which == Matrix::A ? all.a : which == Matrix::B ? all.b : all.c;
  const auto axis = [](s64 size, s64 stride) {
    return StoredMatrices::Axis{static_cast<u64>(size), static_cast<u64>(stride)};
  };
  return {stored.data,
          static_cast<u64>(stored.cols),
          {axis(stored.rows, stored.row_stride),
           axis(stored.batch_stride == 0 ? 1 : stored.batch, stored.batch_stride)}};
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
  return all;
}

bool check_call(const GemmSpec& spec, const Call& call) {
  const GemmCall plain = read_call(spec, call);
  const auto [a, b, c, bias, residual] = operands_of(spec, plain);
  if (c.reach() == 0) return false;
  const auto check = [&](const Stored& operand, int promised) {
    call.require_elements(operand.name, operand.reach());
    check_aligned("gemm", operand.name, operand.alignment(), promised);
  };
  const auto beside_c = [&](Type type) {
    return alignment_as(type, spec.output_alignment, output_type(spec));
  };
  if (spec.vector_rows != 0) check_range("gemm", "for this kernel, m", c.rows, 0, spec.vector_rows);
  if (!spec.reads_c && plain.beta != 0)
    throw ArgumentError("gemm: this kernel needs a beta of 0; generate one with fit()");
  check(a, spec.input_alignment);
  check(b, spec.input_alignment);
  check(c, spec.output_alignment);
  if (spec.bias) check(bias, beside_c(bias.type));
  if (spec.residual) check(residual, beside_c(residual.type));
  if (!residual.is_same_as(c)) check_apart("gemm", c.footprint(), residual.footprint());
  for (const Stored* input : {&a, &b, &bias})
    check_apart("gemm", c.footprint(), input->footprint());
  if (!c.is_disjoint())
    throw ShapeError(
        fmt::format("gemm: with a batch stride of {}, the matrices of c overlap", c.batch_stride));
  return true;
}

Dim3 plan_grid(const GemmSpec& spec, const Tiling& tiling, const Call& call, s64 splits) {
  if (!check_call(spec, call)) return {0, 0, 0};
  const u32 tiles =
      blocks_in("gemm", {ceil_div<s64>(call.get<s64>("m"), tiling.block.rows),
                         ceil_div<s64>(call.get<s64>("n"), tiling.block.cols), splits});
  const auto batch = call.get<u64>("batch");
  const u64 layers = ceil_div(batch, kMaxGridY);
  return {tiles, static_cast<u32>(ceil_div(batch, layers)), static_cast<u32>(layers)};
}

}  // namespace ptxgen::kernels
