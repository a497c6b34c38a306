#include "elementwise/call.hpp"

#include <algorithm>

#include "checks.hpp"

namespace ptxgen::kernels {
namespace {

constexpr std::string_view kName = "map";

/// A call with as few axes as possible, the output's smallest stride innermost.
struct Simplified {
  std::vector<s64> shape;
  std::vector<MapOperand> operands;

  explicit Simplified(const MapCall& call) : operands(call.inputs) {
    operands.push_back(call.output);
    for (const MapOperand& operand : operands) {
      if (!is_integer(operand.type) && operand.type != Type::F64 && !is_fp8(operand.type))
        check_type(kName, operand.type);
      if (operand.strides.size() != call.shape.size())
        throw ShapeError("map: each operand has a stride for each axis of the shape");
    }
    std::vector<std::size_t> order;
    for (std::size_t axis = 0; axis < call.shape.size(); ++axis) {
      check_range(kName, "a size", call.shape[axis]);
      if (call.shape[axis] != 1) order.push_back(axis);
    }
    std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
      return call.output.strides[a] > call.output.strides[b];
    });

    const std::vector<MapOperand> given = operands;
    for (MapOperand& operand : operands) operand.strides.clear();
    for (const std::size_t axis : order) {
      const s64 size = call.shape[axis];
      bool joins = !shape.empty() && shape.back() * size <= kMaxSize;
      for (std::size_t i = 0; joins && i < given.size(); ++i)
        joins = size != 0 && operands[i].strides.back() % size == 0 &&
                operands[i].strides.back() / size == given[i].strides[axis];
      if (!joins) add_axis();
      shape.back() *= size;
      for (std::size_t i = 0; i < given.size(); ++i)
        operands[i].strides.back() = given[i].strides[axis];
    }
    if (shape.empty()) add_axis();
    if (shape.size() > kMaxMapAxes)
      throw ShapeError(
          fmt::format("map: the operands have {} axes that cannot be joined, and the limit is {}",
                      shape.size(), kMaxMapAxes));
  }

  void add_axis() {
    shape.push_back(1);
    for (MapOperand& operand : operands) operand.strides.push_back(1);
  }
};

bool allows_width(u64 address, Type type, std::span<const s64> strides, int width) {
  if (width == 1 || strides.back() == 0) return true;
  const s64 outer = std::accumulate(strides.begin(), strides.end() - 1, s64{0}, std::bit_or());
  return strides.back() == 1 &&
         alignment_of(address, outer, type) >= std::min(16, width * size_of(type));
}

/// The log of the threads that share a row, enough for each to make its accesses and no more.
u32 row_threads_log(s64 cols, int width) {
  const auto wanted = static_cast<u32>(
      std::clamp<s64>(ceil_div<s64>(cols, s64{width} * kMapAccesses), 2, kMapThreads));
  return static_cast<u32>(std::countr_zero(std::bit_ceil(wanted)));
}

}  // namespace

std::string operand_name(const MapSpec& spec, std::size_t i) {
  return i + 1 == spec.operands.size() ? "out" : fmt::format("in{}", i);
}

Dim3 plan_grid(const MapSpec& spec, const Call& call) {
  std::vector<Axis> axes;
  for (int axis = 0; axis <= spec.outer_axes; ++axis) {
    axes.push_back({call.get<s64>(fmt::format("size{}", axis)), 0});
    check_range(kName, "a size", axes.back().size);
    if (axes.back().size == 0) return {0};
  }
  for (std::size_t i = 0; i < spec.operands.size(); ++i) {
    const std::string name = operand_name(spec, i);
    std::vector<s64> strides;
    for (Axis& axis : axes)
      axis.stride =
          strides.emplace_back(call.get<s64>(fmt::format("{}_stride{}", name, strides.size())));
    call.require_elements(name, reach_of(kName, name, axes));
    const bool is_output = i + 1 == spec.operands.size();
    if (is_output && std::count(strides.begin(), strides.end(), 0) != 0)
      throw ShapeError("map: the output cannot be broadcast");
    if ((strides.back() == 0) != spec.operands[i].is_constant_along_rows ||
        !allows_width(call.buffer(name).address, spec.operands[i].type, strides, spec.width)) {
      throw ArgumentError(fmt::format(
          "map: the strides or alignment of {} do not suit this kernel; generate one with fit()",
          name));
    }
  }
  const s64 cols = axes.back().size;
  s64 rows = 1;
  for (const Axis& axis : std::span(axes).first(axes.size() - 1))
    check_range(kName, "the number of rows", rows *= axis.size);
  const auto shift = call.get<u32>("row_threads_log");
  check_range(kName, "row_threads_log", shift, 0, std::countr_zero(kMapThreads));
  return {blocks_in(kName, {ceil_div<s64>(rows, kMapThreads >> shift),
                            ceil_div(cols, s64{spec.width} * kMapAccesses << shift)})};
}

MapSpec fit(const MapCall& call) {
  const Simplified simple(call);
  MapSpec spec{.outer_axes = static_cast<int>(simple.shape.size()) - 1, .width = 4};
  for (const MapOperand& operand : simple.operands) {
    spec.operands.push_back({operand.type, operand.strides.back() == 0});
    if (operand.type != Type::F32 && operand.strides.back() != 0) spec.width = 8;
  }
  for (const MapOperand& operand : simple.operands) {
    if (!is_widened(operand.type)) spec.width = 1;
    while (!allows_width(operand.data.address, operand.type, operand.strides, spec.width))
      spec.width /= 2;
  }
  return spec;
}

Arguments arguments(const MapSpec& spec, const MapCall& call) {
  const Simplified simple(call);
  if (simple.operands.size() != spec.operands.size() ||
      simple.shape.size() != static_cast<std::size_t>(spec.outer_axes) + 1) {
    throw ArgumentError(
        "map: the call and the spec differ in their operands or axes; generate a kernel with "
        "fit()");
  }
  Arguments all{row_threads_log(simple.shape.back(), spec.width)};
  all.insert(all.end(), simple.shape.begin(), simple.shape.end());
  for (const MapOperand& operand : simple.operands) {
    all.emplace_back(operand.data);
    all.insert(all.end(), operand.strides.begin(), operand.strides.end());
  }
  return all;
}

}  // namespace ptxgen::kernels
