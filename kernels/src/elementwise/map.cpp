// The arrays are seen as rows along their innermost axis. A thread works out where its row begins
// once, and then makes a few accesses along it, all issued before any is used.
#include "checks.hpp"
#include "elementwise/call.hpp"
#include "indexing.hpp"

namespace ptxgen::kernels {
namespace {

/// Where one operand's row is.
struct Line {
  MapSpec::Operand kind;
  Global<std::byte> start;
  Val<u64> stride;

  Global<std::byte> at(const Val<u32>& col, bool is_contiguous) const {
    return is_contiguous ? start.advanced(col, size_of(kind.type))
                         : start.advanced(cast<u64>(col) * stride, size_of(kind.type));
  }
};

}  // namespace

Kernel map(const MapSpec& spec, const MapFunction& function, Target target, std::string_view name) {
  check_range(name, "the number of operands", static_cast<s64>(spec.operands.size()), 1, 32);
  check_range(name, "outer_axes", spec.outer_axes, 0, kMaxMapAxes - 1);
  check_range(name, "the width", spec.width, 1, 8);
  Builder k(name, target, {kMapThreads});
  k.min_blocks_per_sm(1);
  k.describe(fmt::format("Rows run along the last size, in accesses of {}; strides count elements",
                         spec.width));
  k.describe(fmt::format(
      "Grid: x = ceil(rows / ({} >> row_threads_log)) * ceil(row length / ({} << row_threads_log))",
      kMapThreads, spec.width * kMapAccesses));
  k.await_earlier_kernel();
  const Val<u32> shift = k.scalar<u32>("row_threads_log");
  Vals<u32> sizes;
  for (int axis = 0; axis <= spec.outer_axes; ++axis)
    sizes.push_back(k.scalar<u32>(fmt::format("size{}", axis)));
  const Val<u32> cols = sizes.back();

  const Val<u32> thread = k.thread_x();
  const Val<u32> row_threads = constant<u32>(1) << shift;
  const Val<u32> turn = row_threads * spec.width;
  const Vals<u32> block = unravel(k.block_x(), {count_pieces(cols, turn * kMapAccesses)});
  const Val<u32> row = fma(block[0], constant<u32>(kMapThreads) >> shift, thread >> shift);
  const Val<u32> lane = thread & (row_threads - 1);
  const Vals<u32> place = unravel(
      row, spec.outer_axes > 1 ? Vals<u32>(sizes.begin() + 1, sizes.end() - 1) : Vals<u32>());

  std::vector<Line> lines;
  for (const MapSpec::Operand& operand : spec.operands) {
    const std::string called = operand_name(spec, lines.size());
    const Global<std::byte> data = k.buffer(called, operand.type);
    const auto stride = [&](std::size_t axis) {
      return k.scalar<u64>(fmt::format("{}_stride{}", called, axis));
    };
    Vals<u64> offsets{constant<u64>(0)};
    for (std::size_t axis = 0; axis + 1 < sizes.size(); ++axis) {
      const Val<u64> coordinate = cast<u64>(place[axis]);
      offsets.push_back(fma(coordinate, stride(axis), offsets.back()));
    }
    lines.push_back(
        {operand, data.advanced(offsets.back(), size_of(operand.type)), stride(sizes.size() - 1)});
  }
  k.return_if(place[0] >= (spec.outer_axes == 0 ? constant<u32>(1) : sizes[0]));

  const bool is_contiguous = spec.width > 1;
  const auto read = [&](const Val<u32>& col, int count, const Val<bool>& exists) {
    std::vector<Vals<f32>> by_element(static_cast<std::size_t>(count));
    for (const Line& line : std::span(lines).first(lines.size() - 1)) {
      const bool is_constant = line.kind.is_constant_along_rows;
      const Vals<f32> values = load_floats(is_constant ? line.start : line.at(col, is_contiguous),
                                           line.kind.type, is_constant ? 1 : count, exists);
      for (std::size_t i = 0; i < by_element.size(); ++i)
        by_element[i].push_back(values[is_constant ? 0 : i]);
    }
    return by_element;
  };
  const auto write = [&](const Val<u32>& col, const std::vector<Vals<f32>>& by_element,
                         const Val<bool>& exists) {
    Vals<f32> results;
    for (const Vals<f32>& inputs : by_element) results.push_back(function(inputs));
    store_floats(lines.back().at(col, is_contiguous), lines.back().kind.type, results, exists);
  };

  const Val<u32> whole_cols = cols - cols % spec.width;
  Vals<u32> own_cols{fma(block[1] * kMapAccesses, turn, lane * spec.width)};
  std::vector<std::vector<Vals<f32>>> loaded;
  for (int i = 0; i < kMapAccesses; ++i) {
    if (i != 0) own_cols.push_back(own_cols.back() + turn);
    loaded.push_back(read(own_cols.back(), spec.width, own_cols.back() < whole_cols));
  }
  for (std::size_t i = 0; i < loaded.size(); ++i)
    write(own_cols[i], loaded[i], own_cols[i] < whole_cols);

  if (is_contiguous) {
    k.comment("The end of a row, if it is too short for a whole access.");
    k.return_if(block[1] != 0);
    const Val<bool> always = constant<bool>(true);
    k.for_(whole_cols + lane, cols, row_threads,
           [&](const Val<u32>& col) { write(col, read(col, 1, always), always); });
  }
  return k.finish([spec](const Call& call) { return plan_grid(spec, call); });
}

Kernel bias_activation(const MapSpec& spec, Activation activation, Target target) {
  if (spec.operands.size() != 3)
    throw ArgumentError("bias_activation takes two inputs, x and the bias");
  return map(
      spec, [activation](const Vals<f32>& in) { return activate(activation, in[0] + in[1]); },
      target, "bias_activation");
}

}  // namespace ptxgen::kernels
