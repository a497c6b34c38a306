#include "dsl/kernel_function.hpp"

#include <numeric>

#include "dsl/parts.hpp"

namespace ptxgen::python {
namespace {

using Kind = KernelParameter::Kind;

bool is_same_constant(nb::handle a, nb::handle b) {
  if (a.is(b)) return true;
  if (!a.type().is(b.type())) return false;
  if (PyFloat_CheckExact(a.ptr())) return bits_of(nb::cast<f64>(a)) == bits_of(nb::cast<f64>(b));
  if (PyLong_CheckExact(a.ptr()) || PyUnicode_CheckExact(a.ptr())) return a.equal(b);
  if (!PyTuple_CheckExact(a.ptr()) || nb::len(a) != nb::len(b)) return false;
  for (std::size_t i = 0; i < nb::len(a); ++i) {
    if (!is_same_constant(nb::borrow<nb::tuple>(a)[i], nb::borrow<nb::tuple>(b)[i])) return false;
  }
  return true;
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
      arguments.append(to_python(detail::Emitter::of(k).input({name, type.value()}, {})));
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
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), is_same_constant);
}

bool Specialisation::operator==(const Specialisation& other) const {
  return target == other.target && arrays == other.arrays && are_same(constants, other.constants);
}

std::vector<nb::handle> KernelFunction::bind(const nb::args& positional,
                                             const nb::kwargs& keywords) const {
  if (positional.size() > parameters.size()) {
    throw ArgumentError(fmt::format("{} takes {} arguments, and was given {}", name,
                                    parameters.size(), positional.size()));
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
  const nb::object result =
      function(Tracing::adopt(object), *declare(k, parameters, specialisation));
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
