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
Shape checked_shape(const std::vector<Tensor>& inputs, const Into& into) {
  if (inputs.empty()) throw ArgumentError("map needs at least one input");
  const Checker check("map", "input 0", inputs.front());
  Shape shape;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::string name = fmt::format("input {}", i);
    check.any_float(name, inputs[i]);
    const std::optional<Shape> both = broadcast(shape, inputs[i].shape());
    if (!both)
      check.mismatch(name, inputs[i], fmt::format("it does not broadcast with {}", text_of(shape)));
    shape = *both;
  }
  if (!into.out) return shape;
  check.any_float("out", *into.out);
  if (broadcast(shape, into.out->shape()) != into.out->shape())
    check.mismatch("out", *into.out,
                   fmt::format("a result of {} does not broadcast to it", text_of(shape)));
  return into.out->shape();
}

/// The code that a function emits for one element, which is all that there is to know of it.
std::string trace(const kernels::MapFunction& function, std::size_t inputs, Target target) {
  Builder k("trace", target, {1});
  const Global<f32> data = k.buffer<f32>("data");
  Vals<f32> values;
  for (std::size_t i = 0; i < inputs; ++i) values.push_back(load(data + i));
  store(data, function(values));
  return k.finish(Dim3{}).ptx();
}

}  // namespace

Tensor map(const std::vector<Tensor>& inputs, const kernels::MapFunction& function,
           const Into& into) {
  const Shape shape = checked_shape(inputs, into);
  Dispatch dispatch(into, inputs.front().device());
  return apply(dispatch, inputs, shape, into,
               trace(function, inputs.size(), inputs.front().device().target()),
               [&](const kernels::MapSpec& spec, Target target) {
                 return kernels::map(spec, function, target);
               });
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
