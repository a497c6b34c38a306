#include "dsl/kernel_function.hpp"

#include <numeric>

#include "dsl/parts.hpp"

namespace ptxgen::python {
namespace {

using Kind = KernelParameter::Kind;

/// It runs no Python, since its callers are in the middle of searching their lists.
bool is_same_constant(nb::handle a, nb::handle b, int depth_left) {
  if (a.is(b)) return true;
  if (!a.type().is(b.type()) || depth_left == 0) return false;
  PyObject* own = a.ptr();
  if (PyFloat_CheckExact(own)) return bits_of(nb::cast<f64>(a)) == bits_of(nb::cast<f64>(b));
  if (PyLong_CheckExact(own) || PyUnicode_CheckExact(own) || PyBytes_CheckExact(own) ||
      PyRange_Check(own))
    return a.equal(b);
  if (nb::isinstance<TileFormat>(a)) return nb::cast<TileFormat>(a) == nb::cast<TileFormat>(b);
  const auto are_alike = [&](nb::handle x, nb::handle y) {
    return is_same_constant(x, y, depth_left - 1);
  };
  if (PyList_CheckExact(own)) return are_alike(nb::tuple(a), nb::tuple(b));
  if (PyDict_CheckExact(own))
    return are_alike(nb::borrow<nb::dict>(a).items(), nb::borrow<nb::dict>(b).items());
  if (nb::hasattr(a.type(), "__dataclass_fields__") && nb::hasattr(a, "__dict__"))
    return are_alike(a.attr("__dict__"), b.attr("__dict__"));
  if (PyTuple_Check(own) && !nb::hasattr(a, "__dict__")) {
    const auto first = nb::borrow<nb::tuple>(a);
    const auto second = nb::borrow<nb::tuple>(b);
    return first.size() == second.size() &&
           std::equal(first.begin(), first.end(), second.begin(), are_alike);
  }
  if (!nb::hasattr(a.type(), "__array_interface__")) return false;
  return number_in(a) && a.attr("tobytes")().equal(b.attr("tobytes")());
}

/// Declares a buffer, and a size and a stride for each axis, as ArrayForm::append() passes them.
View declare_view(Builder& k, const std::string& name, const ArrayForm& form) {
  const Global<std::byte> data = k.buffer(name, form.type);
  std::vector<View::Axis> axes;
  for (int axis = 0; axis < form.rank; ++axis) {
    const Val<u32> size = k.scalar<u32>(fmt::format("{}_size{}", name, axis));
    const std::string stride = fmt::format("{}_stride{}", name, axis);
    const int from_last = form.has_lines ? form.rank - 1 - axis : -1;
    axes.push_back({size, from_last == 0   ? View::Amount(1)
                          : from_last == 1 ? View::Amount(k.scalar<u32>(stride))
                                           : View::Amount(k.scalar<u64>(stride))});
  }
  return {k, data, std::move(axes), View::Access::Read, form.alignment};
}

nb::list declare(Builder& k, const std::vector<KernelParameter>& parameters,
                 const Specialisation& specialisation) {
  nb::list arguments;
  auto array = specialisation.arrays.begin();
  auto constant = specialisation.constants.begin();
  for (const auto& [name, kind, type, fallback] : parameters) {
    if (kind == Kind::Constant) {
      arguments.append(*constant++);
    } else if (kind == Kind::Scalar) {
      const Input input{name, type == Type::Pred ? Type::U32 : type.value()};
      arguments.append(to_python(cast_to(type.value(), detail::Emitter::of(k).input(input, {}))));
    } else if (const ArrayForm& form = *array++; kind == Kind::Buffer) {
      arguments.append(as_part(TypedPointer::to(k.buffer(name, form.type), form.type)));
    } else {
      arguments.append(as_part(declare_view(k, name, form)));
    }
  }
  return arguments;
}

}  // namespace

ArrayForm ArrayForm::of(std::string_view kernel, const KernelParameter& parameter,
                        const Tensor& array) {
  const auto refuse = [&](std::string_view reason) {
    throw ArgumentError(fmt::format("{}: {} {}", kernel, parameter.name, reason));
  };
  ArrayForm form{array.type() == Type::B8 ? Type::U8 : array.type()};
  if (const Type wanted = parameter.type.value_or(form.type); wanted != form.type)
    refuse(fmt::format("must hold {}, not {}", name_of(wanted), name_of(form.type)));
  if (parameter.kind == Kind::Buffer) {
    if (!array.is_contiguous())
      refuse("is a Buffer, and must be contiguous; copy it, or take a dsl.View");
    return form;
  }
  if (array.rank() > View::kMostAxes)
    refuse(fmt::format("may have up to {} axes", View::kMostAxes));
  const auto element = static_cast<u64>(size_of(form.type));
  form.rank = static_cast<u8>(array.rank());
  form.has_lines =
      form.rank != 0 && (array.stride(-1) == 1 || array.size(-1) <= 1 || array.count() == 0);
  u64 steps = form.has_lines ? static_cast<u64>(array.size(-1)) : 1;
  for (int axis = 0; axis + 1 < form.rank; ++axis)
    steps |= array.size(axis) > 1 ? static_cast<u64>(array.stride(axis)) : 0;
  form.alignment = static_cast<u8>(std::gcd(array.span().address | steps * element, u64{16}));
  return form;
}

void ArrayForm::append(Arguments& arguments, const Tensor& array) const {
  DeviceSpan data = array.span();
  data.element = type;
  arguments.emplace_back(data);
  for (int axis = 0; axis < rank; ++axis) {
    arguments.emplace_back(array.size(axis));
    if (!has_lines || axis != rank - 1) arguments.emplace_back(array.stride(axis));
  }
}

bool are_same(const std::vector<nb::object>& a, const std::vector<nb::object>& b) {
  constexpr int kDeepest = 12;
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](nb::handle x, nb::handle y) { return is_same_constant(x, y, kDeepest); });
}

bool Specialisation::operator==(const Specialisation& other) const {
  return target == other.target && arrays == other.arrays && are_same(constants, other.constants);
}

std::vector<nb::handle> KernelFunction::bind(const nb::args& positional,
                                             const nb::kwargs& keywords) const {
  if (positional.size() > positional_count) {
    throw ArgumentError(fmt::format("{} takes {} arguments, and was given {}", name,
                                    positional_count, positional.size()));
  }
  std::vector<nb::handle> arguments(parameters.size());
  std::copy(positional.begin(), positional.end(), arguments.begin());
  for (const auto& [keyword, value] : keywords) {
    const auto word = nb::cast<std::string_view>(keyword);
    const auto found = std::find_if(parameters.begin(), parameters.end(),
                                    [&](const KernelParameter& each) { return each.name == word; });
    if (found == parameters.end())
      throw ArgumentError(fmt::format("{} has no parameter '{}'", name, word));
    if (std::exchange(arguments[static_cast<std::size_t>(found - parameters.begin())], value)
            .is_valid())
      throw ArgumentError(fmt::format("{} was given {} twice", name, word));
  }
  for (std::size_t i = positional.size(); i < arguments.size(); ++i) {
    if (!arguments[i].is_valid()) arguments[i] = parameters[i].fallback;
  }
  return arguments;
}

Kernel KernelFunction::trace(const Specialisation& specialisation) const {
  const nb::object object = nb::inst_alloc(nb::type<PythonBuilder>());
  auto& k = *new (nb::inst_ptr<PythonBuilder>(object)) PythonBuilder(
      {name, site_of(function)}, specialisation.target, block, cluster_blocks);
  nb::inst_mark_ready(object);
  const Tracing tracing(detail::Emitter::of(k), Tracing::Mixing::Refused);
  Tracing::adopt(object);
  const nb::list all = declare(k, parameters, specialisation);
  nb::list positional;
  nb::dict keywords;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (i < positional_count) {
      positional.append(all[i]);
    } else {
      keywords[parameters[i].name.c_str()] = all[i];
    }
  }
  const nb::object result = function(object, *positional, **keywords);
  if (!k.unentered.empty())
    throw BuildError(
        k.unentered.front(),
        "this begins no block without `with`; write `with k.if_(condition):` and the like");
  if (!result.is_none()) {
    throw BuildError(
        site_of(function),
        fmt::format("{} returns {}; a kernel stores its results in an array that it is given", name,
                    kind_of(result)));
  }
  Kernel kernel = k.finish(Dim3());
  return k.needs_of_split ? Split::supply(std::move(kernel), k.needs_of_split) : kernel;
}

}  // namespace ptxgen::python
