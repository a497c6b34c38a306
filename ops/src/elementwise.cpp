#include <fmt/format.h>

#include <algorithm>

#include "dispatch.hpp"
#include "output.hpp"

namespace ptxgen::ops {
namespace {

using Generate = std::function<Kernel(const kernels::MapSpec&, Target)>;

/// The type itself, or for bits that are no one number, the unsigned integer of their size.
Type as_number(Type type) {
  using enum Type;
  if (is_integer(type) || type == F16 || type == BF16 || type == F32 || type == F64 || is_fp8(type))
    return type;
  switch (size_of(type)) {
    case 1: return U8;
    case 2: return U16;
    case 4: return U32;
    case 8: return U64;
    default: return type;
  }
}

/// `identity` names the function for the cache.
Tensor apply(Dispatch& dispatch, const std::vector<Tensor>& inputs, const Shape& shape,
             const Into& into, const std::string& identity, const Generate& generate) {
  const Device& device = inputs.front().device();
  std::vector<Tensor> spread;
  spread.reserve(inputs.size());
  for (const Tensor& input : inputs) spread.push_back(input.broadcast_to(shape));
  const Output output(device, (into.out ? *into.out : inputs.front()).type(), shape, into,
                      [&](const Tensor& out) {
                        return std::all_of(spread.begin(), spread.end(), [&](const Tensor& input) {
                          return !may_overlap(input, out) || are_same_elements(input, out);
                        });
                      });
  if (count_of(shape) == 0) return output.finish();

  const auto operand = [](const Tensor& tensor) {
    DeviceSpan data = tensor.span();
    data.element = as_number(tensor.type());
    return kernels::MapOperand{data, as_number(tensor.type()), tensor.strides()};
  };
  kernels::MapCall call{shape, {}, operand(output.target())};
  for (const Tensor& input : spread) call.inputs.push_back(operand(input));
  const kernels::MapSpec spec = kernels::fit(call);
  dispatch.launch(
      std::pair(spec, identity), [&] { return generate(spec, device.target()); },
      kernels::arguments(spec, call), output.target());
  return output.finish();
}

/// The shape that the inputs broadcast to, or that of the caller's output.
Shape checked_shape(const std::vector<Tensor>& inputs, const Into& into, bool takes_any_number) {
  if (inputs.empty()) throw ArgumentError("map needs at least one input");
  const Checker check("map", "input 0", inputs.front(), Checker::First::Any);
  const auto check_type = [&](std::string_view name, const Tensor& tensor) {
    const Type type = tensor.type();
    const bool suits = takes_any_number && (as_number(type) == type || type == Type::B8);
    suits ? check.same_device(name, tensor) : check.any_float(name, tensor);
  };
  Shape shape;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::string name = fmt::format("input {}", i);
    check_type(name, inputs[i]);
    const std::optional<Shape> both = broadcast(shape, inputs[i].shape());
    if (!both)
      check.mismatch(name, inputs[i], fmt::format("it does not broadcast with {}", text_of(shape)));
    shape = *both;
  }
  if (!into.out) return shape;
  check_type("out", *into.out);
  if (broadcast(shape, into.out->shape()) != into.out->shape())
    check.mismatch("out", *into.out,
                   fmt::format("a result of {} does not broadcast to it", text_of(shape)));
  return into.out->shape();
}

/// The code that a function emits for one element, which is all that there is to know of it.
std::string trace(const kernels::UntypedMapFunction& function, const std::vector<Tensor>& inputs) {
  Builder k("trace", inputs.front().device().target(), {1});
  const detail::Pointer data = k.buffer<u64>("data").untyped();
  const Arg<bool> always = true;
  std::vector<detail::Value> values;
  for (const Tensor& input : inputs) {
    const Type type = as_number(input.type());
    const Type wide = is_float(type) && type != Type::F64 ? Type::F32 : type;
    values.push_back(detail::load(data, 1, always, {detail::Value::constant(wide, 0), {}}).front());
  }
  const detail::Value result = function(values);
  const detail::Value stored =
      detail::convert(result.type == Type::Pred ? Type::U8 : result.type, {result, {}});
  detail::store(data, {&stored, 1}, always);
  return k.finish(Dim3{}).ptx();
}

Tensor map_checked(const std::vector<Tensor>& inputs, const kernels::UntypedMapFunction& function,
                   const Shape& shape, const Into& into) {
  Dispatch dispatch(into, inputs.front().device());
  return apply(dispatch, inputs, shape, into, trace(function, inputs),
               [&](const kernels::MapSpec& spec, Target target) {
                 return kernels::map_values(spec, function, target);
               });
}

}  // namespace

Tensor map(const std::vector<Tensor>& inputs, const kernels::MapFunction& function,
           const Into& into) {
  return map_checked(inputs, kernels::untyped(function), checked_shape(inputs, into, false), into);
}

Tensor declared::map_values(const std::vector<Tensor>& inputs,
                            const kernels::UntypedMapFunction& function, const Into& into) {
  return map_checked(inputs, function, checked_shape(inputs, into, true), into);
}

Tensor copy(const Tensor& x, const Into& into) {
  const declared::Copy::Options options{into};
  Dispatch dispatch(declared::Copy(), options, x);
  if (std::optional<Tensor> result = dispatch.replay()) return std::move(*result);

  const Tensor& like = into.out ? *into.out : x;
  if (like.device() != x.device()) {
    throw ArgumentError(
        fmt::format("copy: x is on {}, and out on {}", x.device().label(), like.device().label()));
  }
  if (like.type() != x.type() &&
      (as_number(x.type()) != x.type() || as_number(like.type()) != like.type())) {
    throw ArgumentError(fmt::format("copy: {} cannot be converted to {}; only numbers can",
                                    name_of(x.type()), name_of(like.type())));
  }
  if (broadcast(x.shape(), like.shape()) != like.shape()) {
    throw ShapeError(fmt::format("copy: x has shape {}, which does not broadcast to out's {}",
                                 text_of(x.shape()), text_of(like.shape())));
  }
  return apply(
      dispatch, {x}, like.shape(), into, "copy",
      [](const kernels::MapSpec& spec, Target target) { return kernels::copy(spec, target); });
}

Tensor convert(const Tensor& x, Type type, const std::optional<Stream>& stream) {
  return copy(x, {make_tensor(x.device(), type, x.shape(), stream), stream});
}

Tensor bias_activation(const Tensor& x, const Tensor& bias, Activation activation,
                       const Into& into) {
  const declared::BiasActivation::Options options{activation, into};
  Dispatch dispatch(declared::BiasActivation(), options, x, bias);
  if (std::optional<Tensor> result = dispatch.replay()) return std::move(*result);

  const Checker check("bias_activation", "x", x);
  check.alike_or_f32("bias", bias, bias.shape());
  check.alike_or_f32("out", into.out, x.shape());
  if (broadcast(x.shape(), bias.shape()) != x.shape())
    check.mismatch("bias", bias, "the bias must broadcast to x");
  return apply(dispatch, {x, bias}, x.shape(), into, std::string(name_of(activation)),
               [activation](const kernels::MapSpec& spec, Target target) {
                 return kernels::bias_activation(spec, activation, target);
               });
}

}  // namespace ptxgen::ops
