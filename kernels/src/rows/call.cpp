#include "rows/call.hpp"

#include <algorithm>

#include "checks.hpp"

namespace ptxgen::kernels {
namespace {

constexpr int kMaxRowThreads = 512;
constexpr int kMaxRowBlocks = 8;
/// A shorter row has too few threads to take an element each of its head and its tail.
constexpr int kShortestPeeled = 64;

/// The longest row that a block's registers hold. It is shorter if narrow accesses, or a
/// residual's, need registers of their own.
int longest_held(const RowSpec& spec) {
  return kMaxRowThreads *
         std::min(spec.residual ? 32 : 64, 16 * spec.alignment / size_of(spec.type));
}

/// A matrix of a call, if the spec has it.
struct Named {
  const char* name;
  const char* stride_name;
  RowOperand RowCall::*operand;
  Type type;
};

std::vector<Named> matrices_of(const RowSpec& spec) {
  std::vector<Named> all{{"x", "x_stride", &RowCall::x, spec.type},
                         {"y", "y_stride", &RowCall::y, operand_type(spec, spec.in_f32.y)}};
  if (spec.residual)
    all.push_back({"residual", "residual_stride", &RowCall::residual,
                   operand_type(spec, spec.in_f32.residual)});
  if (spec.sum)
    all.push_back({"sum", "sum_stride", &RowCall::sum, operand_type(spec, spec.in_f32.sum)});
  return all;
}

s64 stride_of(const RowOperand& operand, const RowCall& call) {
  return call.rows > 1 ? operand.stride.value_or(call.cols) : call.cols;
}

/// The alignment of the distance from each row of x to that of y.
int mutual_alignment(const RowCall& call, Type type) {
  return alignment_of(call.y.data.address - call.x.data.address,
                      stride_of(call.y, call) - stride_of(call.x, call), type);
}

RowSpec with_operands_of(RowSpec spec, const RowCall& call) {
  check_range(name_of(spec.operation), "rows", call.rows);
  check_range(name_of(spec.operation), "cols", call.cols);
  spec.gamma = call.gamma.address != 0;
  spec.beta = call.beta.address != 0;
  spec.residual = call.residual.data.address != 0;
  spec.sum = call.sum.data.address != 0;
  return spec;
}

}  // namespace

std::string_view name_of(RowOperation operation) {
  return operation == RowOperation::Softmax     ? "softmax"
         : operation == RowOperation::LayerNorm ? "layernorm"
                                                : "rmsnorm";
}

RowTiling::RowTiling(const RowSpec& spec) : width(1), row_threads(kMaxRowThreads), accesses(1) {
  const std::string_view name = name_of(spec.operation);
  check_alignment(name, spec.type, spec.alignment);
  if (spec.operation == RowOperation::Softmax &&
      (spec.gamma || spec.beta || spec.residual || spec.sum)) {
    throw ArgumentError("softmax takes no gamma, beta or residual");
  }
  if (spec.sum && !spec.residual)
    throw ArgumentError(fmt::format("{}: a sum needs a residual", name));
  if (spec.peels && (spec.operation != RowOperation::Softmax || spec.in_f32.y ||
                     (spec.capacity != 0 && spec.capacity < kShortestPeeled))) {
    throw ArgumentError(fmt::format(
        "{}: only softmax in one type peels its rows, with a capacity of 0, or of {} or more", name,
        kShortestPeeled));
  }
  width = spec.alignment / size_of(spec.type);
  accesses = 16 / width;
  if (spec.capacity == 0) return;
  const int most = kMaxRowBlocks * longest_held(spec);
  if (spec.capacity < width || spec.capacity > most ||
      !std::has_single_bit(static_cast<unsigned>(spec.capacity))) {
    throw ArgumentError(
        fmt::format("{}: the capacity is 0, or a power of two from {} to {}, not {}", name, width,
                    most, spec.capacity));
  }
  // Four accesses in flight for each thread, but never less than a sector for each row.
  const int all = spec.capacity / width;
  blocks = ceil_div(spec.capacity, longest_held(spec));
  row_threads = std::clamp(all / 4, std::min(all, 8), kMaxRowThreads * blocks);
  accesses = all / row_threads;
}

RowSpec fit(RowSpec spec, const RowCall& call, Target target) {
  spec = with_operands_of(spec, call);
  check_type(name_of(spec.operation), spec.type);
  if (spec.type == Type::F32) spec.in_f32 = {};
  int alignment = 16;
  const auto allow = [&](const DeviceSpan& data, s64 stride, Type type) {
    const int own = alignment_of(data.address, call.cols | stride, type);
    alignment = std::min(alignment, alignment_allowed(spec.type, own, type));
  };
  allow(call.gamma, 0, operand_type(spec, spec.in_f32.gamma));
  allow(call.beta, 0, operand_type(spec, spec.in_f32.beta));
  for (const Named& matrix : matrices_of(spec))
    allow((call.*matrix.operand).data, stride_of(call.*matrix.operand, call), matrix.type);
  spec.peels = spec.operation == RowOperation::Softmax && !spec.in_f32.y &&
               call.cols >= kShortestPeeled && alignment < 16 &&
               mutual_alignment(call, spec.type) == 16;
  spec.alignment = spec.peels ? 16 : std::max(alignment, size_of(spec.type));
  const int width = spec.alignment / size_of(spec.type);
  const bool fits = call.cols <= s64{longest_held(spec)} * (target.sm >= 90 ? kMaxRowBlocks : 1);
  spec.capacity =
      fits ? static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::max<s64>(call.cols, width))))
           : 0;
  return spec;
}

Arguments arguments(const RowSpec& spec, const RowCall& call) {
  if (with_operands_of(spec, call) != spec && call.rows != 0 && call.cols != 0) {
    throw ArgumentError(fmt::format(
        "{}: the call and the spec differ in their operands; generate a kernel with fit()",
        name_of(spec.operation)));
  }
  Arguments all{call.rows, call.cols};
  for (const Named& matrix : matrices_of(spec))
    all.insert(all.end(), {(call.*matrix.operand).data, stride_of(call.*matrix.operand, call)});
  if (spec.operation != RowOperation::Softmax) all.emplace_back(call.eps);
  if (spec.gamma) all.emplace_back(call.gamma);
  if (spec.beta) all.emplace_back(call.beta);
  return all;
}

Dim3 plan_grid(const RowSpec& spec, const RowTiling& tiling, const Call& call) {
  const std::string_view kernel = name_of(spec.operation);
  const auto rows = call.get<s64>("rows");
  const auto cols = call.get<s64>("cols");
  check_range(kernel, "rows", rows);
  if (rows == 0 || cols == 0) return {0};
  check_range(kernel, "for this kernel, cols", cols, 0,
              spec.capacity != 0 ? spec.capacity : kMaxSize);
  const auto check = [&](const char* name, s64 count, s64 stride, Type type) {
    call.require_elements(name, reach_of(kernel, name, {{count, stride}, {cols, 1}}));
    check_aligned(kernel, name, alignment_of(call.buffer(name).address, cols | stride, type),
                  spec.peels ? size_of(type) : alignment_as(type, spec.alignment, spec.type));
  };
  if (spec.peels) {
    const RowCall plain{{call.buffer("x"), call.get<s64>("x_stride")},
                        {call.buffer("y"), call.get<s64>("y_stride")},
                        rows,
                        cols};
    check_aligned(kernel, "y, measured from x,", mutual_alignment(plain, spec.type),
                  spec.alignment);
  }
  for (const Named& matrix : matrices_of(spec)) {
    const auto stride = call.get<s64>(matrix.stride_name);
    if (matrix.operand == &RowCall::y || matrix.operand == &RowCall::sum)
      check_range(kernel, matrix.stride_name, stride, cols, kMaxElements);
    check(matrix.name, rows, stride, matrix.type);
  }
  const auto check_vector = [&](const char* name, bool is_in_f32) {
    const Type type = operand_type(spec, is_in_f32);
    check(name, 1, 0, type);
    // The addresses of a span on no device may be made up.
    if (!spec.sum || !call.buffer("sum").device) return;
    const u64 distance = call.buffer(name).address - call.buffer("sum").address;
    if (distance < static_cast<u64>(cols * size_of(operand_type(spec, spec.in_f32.sum))) ||
        0 - distance < static_cast<u64>(cols * size_of(type)))
      throw ArgumentError(
          fmt::format("{}: sum overlaps {}, which only the ops allow", kernel, name));
  };
  if (spec.gamma) check_vector("gamma", spec.in_f32.gamma);
  if (spec.beta) check_vector("beta", spec.in_f32.beta);
  if (spec.operation != RowOperation::Softmax && !(call.get<f32>("eps") >= 0)) {
    throw ArgumentError(
        fmt::format("{}: eps must be 0 or more, not {}", kernel, call.get<f32>("eps")));
  }
  return {blocks_in(kernel, {ceil_div<s64>(rows, tiling.rows_per_block()), tiling.blocks})};
}

}  // namespace ptxgen::kernels
