#include "gemm/call.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace ptxgen::kernels {
namespace {

constexpr s64 kMaxSize = 0x7fff'ffff;
constexpr s64 kMaxElements = s64{1} << 60;
constexpr u64 kMaxGridY = 65535;

void check_range(std::string_view name, s64 value, s64 limit = kMaxSize) {
  if (value < 0 || value > limit)
    throw ShapeError(fmt::format("gemm: {} must be from 0 to {}, not {}", name, limit, value));
}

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

  int alignment() const {
    const u64 bytes =
        static_cast<u64>(cols | row_stride | batch_stride) * static_cast<u64>(size_of(type));
    return static_cast<int>(std::gcd(bytes | data.address, u64{16}));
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
};

Operands operands_of(const GemmSpec& spec, const GemmCall& call) {
  check_range("m", call.m);
  check_range("n", call.n);
  check_range("k", call.k);
  check_range("batch", call.batch);
  if (!spec.bias && call.bias.address != 0)
    throw ArgumentError("gemm: the call has a bias, but GemmSpec::bias is not set");
  const auto stored = [&](std::string_view name, const GemmOperand& operand, s64 rows, s64 cols,
                          bool transposed) {
    return Stored(name, operand, spec.type, transposed ? cols : rows, transposed ? rows : cols,
                  call.batch);
  };
  return {stored("a", call.a, call.m, call.k, spec.trans_a),
          stored("b", call.b, call.k, call.n, spec.trans_b),
          Stored("c", call.c, output_type(spec), call.m, call.n, call.batch),
          Stored("bias", {call.bias}, output_type(spec), 1, spec.bias ? call.n : 0, 1)};
}

/// The inverse of arguments().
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
          call.get<s64>("batch")};
}

}  // namespace

GemmSpec fit(GemmSpec spec, const GemmCall& call, int processors) {
  const auto [a, b, c, bias] = operands_of(spec, call);
  // A pointer that is not even aligned to its elements is refused at launch.
  spec.input_alignment = std::max(std::min(a.alignment(), b.alignment()), size_of(a.type));
  spec.output_alignment = std::max(std::min(c.alignment(), bias.alignment()), size_of(c.type));
  spec.tile = choose_tile_size(call.m, call.n, call.batch, processors);
  return spec;
}

Arguments arguments(const GemmSpec& spec, const GemmCall& call) {
  const auto [a, b, c, bias] = operands_of(spec, call);
  Arguments all{a.data, b.data, c.data};
  if (spec.bias) all.emplace_back(bias.data);
  all.insert(all.end(),
             {call.m, call.n, call.k, call.batch, a.row_stride, b.row_stride, c.row_stride,
              a.batch_stride, b.batch_stride, c.batch_stride, call.alpha, call.beta});
  return all;
}

Dim3 plan_grid(const GemmSpec& spec, const Tiling& tiling, const Call& call) {
  const auto [a, b, c, bias] = operands_of(spec, read_call(spec, call));
  if (c.reach() == 0) return {0, 0, 0};
  const auto check = [&](const Stored& operand, int promised) {
    call.require_elements(operand.name, operand.reach());
    if (operand.alignment() >= promised) return;
    throw ArgumentError(
        fmt::format("gemm: this kernel needs the address, strides and rows of {} aligned to {} "
                    "bytes, and they are aligned to {}; generate one with fit()",
                    operand.name, promised, operand.alignment()));
  };
  check(a, spec.input_alignment);
  check(b, spec.input_alignment);
  check(c, spec.output_alignment);
  if (spec.bias) check(bias, spec.output_alignment);
  if (!c.is_disjoint())
    throw ShapeError(
        fmt::format("gemm: with a batch stride of {}, the matrices of c overlap", c.batch_stride));

  const s64 tiles =
      ceil_div<s64>(c.rows, tiling.block.rows) * ceil_div<s64>(c.cols, tiling.block.cols);
  check_range("the number of tiles in c", tiles);
  const auto batch = static_cast<u64>(c.batch);
  const u64 layers = ceil_div(batch, kMaxGridY);
  return {static_cast<u32>(tiles), static_cast<u32>(ceil_div(batch, layers)),
          static_cast<u32>(layers)};
}

}  // namespace ptxgen::kernels
