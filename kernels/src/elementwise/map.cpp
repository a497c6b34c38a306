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
  bool is_contiguous;

  Global<std::byte> at(const Val<u32>& col) const {
    if (kind.is_constant_along_rows) return start;
    return is_contiguous ? start.advanced(col, size_of(kind.type))
                         : start.advanced(cast<u64>(col) * stride, size_of(kind.type));
  }
};

/// Emits the stores for what has been loaded.
using Finish = std::function<void()>;
/// Emits the loads for `count` elements of the lines, the last of which is the output's.
using Start = std::function<Finish(std::span<const Line> lines, const Val<u32>& col, int count,
                                   const Val<bool>& exists)>;

Kernel walk(const MapSpec& spec, const Start& start, Target target, std::string_view name) {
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
    lines.push_back({operand, data.advanced(offsets.back(), size_of(operand.type)),
                     stride(sizes.size() - 1), spec.width > 1});
  }
  k.return_if(place[0] >= (spec.outer_axes == 0 ? constant<u32>(1) : sizes[0]));

  const Val<u32> whole_cols = cols - cols % spec.width;
  Vals<u32> own_cols{fma(block[1] * kMapAccesses, turn, lane * spec.width)};
  std::vector<Finish> loaded;
  for (int i = 0; i < kMapAccesses; ++i) {
    if (i != 0) own_cols.push_back(own_cols.back() + turn);
    loaded.push_back(start(lines, own_cols.back(), spec.width, own_cols.back() < whole_cols));
  }
  for (const Finish& finish : loaded) finish();

  if (spec.width > 1) {
    k.comment("The end of a row, if it is too short for a whole access.");
    k.return_if(block[1] != 0);
    k.for_(whole_cols + lane, cols, row_threads,
           [&](const Val<u32>& col) { start(lines, col, 1, constant<bool>(true))(); });
  }
  return k.finish([spec](const Call& call) { return plan_grid(spec, call); });
}

using detail::Value;

/// `count` elements of an input. Only floats that widen to f32 come several at a time.
std::vector<Value> load_elements(const Line& line, const Val<u32>& col, int count,
                                 const Arg<bool>& exists) {
  const Type type = line.kind.type;
  if (is_widened(type)) return detail::untyped(load_floats(line.at(col), type, count, exists));
  return detail::load(line.at(col).untyped(), 1, exists, {Value::constant(type, 0), exists.site});
}

/// What `cvt` makes of a NaN depends on the two types, so an integer gets 0 for one.
Value converted(Type to, const Value& value, Site site = Site::current()) {
  const detail::Use use{value, site};
  if (!is_integer(to) || !is_float(value.type)) return detail::convert(to, use);
  const detail::Use is_number{apply(detail::Binary::Eq, use, use), site};
  return detail::convert(to,
                         {select(is_number, use, {Value::constant(value.type, 0), site}), site});
}

void store_elements(const Line& line, const Val<u32>& col, std::vector<Value> values,
                    const Arg<bool>& exists) {
  const Type type = line.kind.type;
  // Only f64 loses by a stop at f32.
  if (is_widened(type) && values.front().type != Type::F64) {
    for (Value& value : values) value = converted(Type::F32, value);
    return store_floats(line.at(col), type, detail::typed<f32>(values), exists);
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Value value = converted(type, values[i]);
    detail::store(line.at(col).advanced(i, size_of(type)).untyped(), {&value, 1}, exists);
  }
}

}  // namespace

UntypedMapFunction untyped(MapFunction function) {
  return [function = std::move(function)](const std::vector<Value>& values) {
    return function(detail::typed<f32>(values)).untyped();
  };
}

Kernel map_values(const MapSpec& spec, const UntypedMapFunction& function, Target target,
                  std::string_view name) {
  for (const MapSpec::Operand& operand : spec.operands) {
    if (is_widened(operand.type)) continue;
    if (!is_integer(operand.type) && operand.type != Type::F64)
      throw ArgumentError(
          fmt::format("{} takes integers and floats, not {}", name, name_of(operand.type)));
    check_range(name, "for these types, the width", spec.width, 1, 1);
  }
  const auto start = [&](std::span<const Line> lines, const Val<u32>& col, int count,
                         const Val<bool>& exists) -> Finish {
    std::vector<std::vector<Value>> by_element(static_cast<std::size_t>(count));
    for (const Line& line : lines.first(lines.size() - 1)) {
      const bool is_constant = line.kind.is_constant_along_rows;
      const std::vector<Value> values = load_elements(line, col, is_constant ? 1 : count, exists);
      for (std::size_t i = 0; i < by_element.size(); ++i)
        by_element[i].push_back(values[is_constant ? 0 : i]);
    }
    return [&function, out = lines.back(), col, exists, by_element = std::move(by_element)] {
      std::vector<Value> results;
      results.reserve(by_element.size());
      for (const std::vector<Value>& inputs : by_element) results.push_back(function(inputs));
      store_elements(out, col, std::move(results), exists);
    };
  };
  return walk(spec, start, target, name);
}

Kernel map(const MapSpec& spec, const MapFunction& function, Target target, std::string_view name) {
  for (const MapSpec::Operand& operand : spec.operands) {
    if (!is_fp8(operand.type)) check_type(name, operand.type);
  }
  return map_values(spec, untyped(function), target, name);
}

Kernel copy(const MapSpec& spec, Target target) {
  if (spec.operands.size() != 2) throw ArgumentError("copy takes one input");
  return map_values(
      spec, [](const std::vector<Value>& values) { return values[0]; }, target, "copy");
}

Kernel bias_activation(const MapSpec& spec, Activation activation, Target target) {
  if (spec.operands.size() != 3)
    throw ArgumentError("bias_activation takes two inputs, x and the bias");
  return map(
      spec,
      [&](const Vals<f32>& in) {
        return activate(activation, in[0] + in[1], spec.operands[2].type);
      },
      target, "bias_activation");
}

}  // namespace ptxgen::kernels
