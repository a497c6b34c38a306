#include "dsl/hooks.hpp"

#include <limits>
#include <ptxgen/detail/declared_ops.hpp>
#include <set>

#include "dsl/parts.hpp"
#include "operands.hpp"

namespace ptxgen::python {
namespace {

using detail::Binary;

/// `dsl.Input`.
struct HookArray {
  HookTensor tensor;
  Type type;
};

/// The type that a function is given elements of that type in.
Type seen_as(Type stored) {
  if (stored == Type::B8) return Type::Pred;
  if (is_float(stored)) return stored == Type::F64 ? stored : Type::F32;
  return size_of(stored) < 4 ? Type::S32 : stored;
}

/// A wide index that is out of range must stay so.
Value narrowed(Value index) {
  if (size_of(index.type) == 8) {
    const Value most = Value::constant(Type::U64, std::numeric_limits<s32>::max());
    index = apply(Binary::Min, use(cast_to(Type::U64, index)), use(most));
  }
  return cast_to(Type::S32, index);
}

nb::object element_of(const HookArray& array, nb::handle subscript) {
  std::vector<Use> indices;
  for (const nb::handle index : indices_in(subscript))
    indices.push_back(use(narrowed(index_in(index))));
  return to_python(array.tensor.read(seen_as(array.type), indices));
}

/// Calls a function, whose mistakes in what it takes and gives belong to its own first line.
Value call(std::string_view name, nb::handle function, const nb::list& arguments,
           std::optional<Type> wanted) {
  const nb::object result =
      nb::module_::import_("ptxgen._kernels").attr("call_hook")(name, function, arguments);
  if (!is_traced(result) && !number_in(result)) {
    throw BuildError(site_of(function),
                     fmt::format("{} must return one value, not {}", name, kind_of(result)));
  }
  const Value value = value_in(result);
  if (wanted == Type::Pred && value.type != Type::Pred) {
    throw BuildError(site_of(function),
                     fmt::format("{} must return a condition, not {}; compare it, as in `x != 0`",
                                 name, name_of(value.type)));
  }
  return wanted ? cast_to(*wanted, value) : value;
}

/// The function of `map`, which takes the GIL for itself.
struct MapFunction {
  nb::handle function;
  std::vector<Type> inputs;

  Value operator()(const std::vector<Value>& values) const {
    return with_gil([&] {
      const Tracing tracing(*values.front().emitter, Tracing::Mixing::Promoted);
      return call_with(values);
    });
  }

  /// What it gives, as it is stored. Floats of 16 or 8 bits stay so if nothing wider comes in.
  Type result_type(Target target) const {
    Builder k("trial", target, {1});
    detail::Emitter& emitter = detail::Emitter::of(k);
    const Tracing tracing(emitter, Tracing::Mixing::Promoted);
    std::vector<Value> values;
    std::set<Type> floats;
    for (const Type type : inputs) {
      values.push_back(emitter.temporary(seen_as(type)));
      if (is_float(type)) floats.insert(type);
    }
    const Type given = call_with(values).type;
    if (given == Type::Pred) return Type::B8;
    const bool is_narrow = given == Type::F32 && floats.size() == 1 && *floats.begin() != Type::F64;
    return is_narrow && !tracing.has_cast_to_f32() ? *floats.begin() : given;
  }

  Value call_with(const std::vector<Value>& values) const {
    nb::list arguments;
    for (std::size_t i = 0; i < values.size(); ++i)
      arguments.append(to_python(cast_to(seen_as(inputs[i]), values[i])));
    return call("map's function", function, arguments, std::nullopt);
  }
};

/// Shapes that do not broadcast are left for the op to refuse.
Shape broadcast_shape(const std::vector<Tensor>& tensors) {
  Shape shape;
  for (const Tensor& tensor : tensors) {
    if (const auto lacking = tensor.rank() - std::ssize(shape); lacking > 0)
      shape.insert(shape.begin(), static_cast<std::size_t>(lacking), 1);
    std::transform(tensor.shape().rbegin(), tensor.shape().rend(), shape.rbegin(), shape.rbegin(),
                   [](s64 own, s64 so_far) { return so_far == 1 ? own : so_far; });
  }
  return shape;
}

}  // namespace

Value PythonHook::operator()(Type result, const std::vector<Value>& values,
                             const HookTensors& tensors) const {
  return with_gil([&] {
    const Tracing tracing(*values.front().emitter, Tracing::Mixing::Promoted);
    nb::list arguments = to_python(values);
    for (std::size_t i = 0; i < inputs.size(); ++i)
      arguments.append(as_part(HookArray{tensors[i], inputs[i]}));
    return call(name, function, arguments, result);
  });
}

void rethrow_from_hook(const KernelFault& fault) {
  std::optional<Finding> finding = fault.finding();
  if (!finding || finding->rule != "trap" || !python_source(finding->location)) throw;
  finding->message =
      "an index is outside the input that it reads; a negative one does not wrap, and dsl.where "
      "reads for both sides, so clamp it";
  throw KernelFault(std::move(*finding), fault.place().value());
}

nb::object map(nb::handle function, const nb::args& arrays, nb::handle out, nb::handle device) {
  if (arrays.empty()) throw ArgumentError("map needs a function, and at least one array");
  Operands operands("map", device);
  MapFunction traced{function, {}};
  std::vector<Tensor> inputs;
  for (const nb::handle array : arrays) {
    const std::string name = fmt::format("input {}", inputs.size());
    traced.inputs.push_back(
        inputs.emplace_back(operands.numbers(name, array, Operands::Use::Read)).type());
  }
  const Type given = traced.result_type(inputs.front().device().target());

  ops::Into into{.stream = operands.stream()};
  nb::object result = nb::borrow(out);
  if (!out.is_none()) {
    const Type type = into.out.emplace(operands.numbers("out", out, Operands::Use::Written)).type();
    if ((is_float(given) && !is_float(type)) || (type == Type::B8 && given != Type::B8)) {
      throw ArgumentError(fmt::format("map: the function gives {}, which out's {} cannot hold",
                                      name_of(given), type == Type::B8 ? "bool" : name_of(type)));
    }
  } else if (operands.is_foreign()) {
    std::tie(result, into.out) = operands.make_result(broadcast_shape(inputs), given);
  } else {
    const Device& own = inputs.front().device();
    result = nb::cast(
        into.out.emplace(Tensor::empty(own, given, broadcast_shape(inputs), own.default_stream())));
  }
  operands.run([&] { ops::declared::map_values(inputs, traced, into); });
  return result;
}

void bind_hook_inputs(nb::module_& module) {
  PartClass<HookArray>(module, "Input")
      .def("__getitem__", element_of)
      .def("__iter__",
           [](const HookArray& /*self*/) { fail("an input is indexed an element at a time"); });
}

}  // namespace ptxgen::python
