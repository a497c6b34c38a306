#include "projection.hpp"

#include <fmt/format.h>

namespace ptxgen::ops {
namespace {

const Tensor* order_of(const Weights& weights) {
  return weights.quantized() ? pointer_to(weights.quantized().value().order()) : nullptr;
}

}  // namespace

void check_weights(const Checker& check, std::string_view name, const Weights& weights) {
  weights.quantized() ? check.same_device(name, weights.stored())
                      : check.alike(name, weights.stored());
  const Tensor& x = check.first();
  if (x.rank() != 0 && weights.shape().size() == 2 && weights.shape()[1] == x.size(-1)) return;
  throw ShapeError(fmt::format(
      "{}: x has shape {} and {} has shape {}: they must be [..., depth] and [features, depth]",
      check.op(), text_of(x.shape()), name, text_of(weights.shape())));
}

bool can_share_launch(const Weights& one, const Weights& other) {
  const std::optional<Quantized>& first = one.quantized();
  const std::optional<Quantized>& second = other.quantized();
  return first && second ? first->has_order_of(*second) : !first && !second;
}

Tensor prepared(const Tensor& x, const kernels::LinearPrologue& prologue, const Weights& weights,
                const HookOperands& hooked, const std::optional<Stream>& stream) {
  const Tensor* order = order_of(weights);
  if ((!prologue && order == nullptr) || x.count() == 0) return x;
  const Tensor rows = as_aligned_rows(x, x.shape(), stream);
  Tensor y = make_tensor(x.device(), x.type(), x.shape(), stream);
  const kernels::PrologueSpec spec{x.type(), narrowed(x.size(1)), order != nullptr, prologue};
  const kernels::PrologueCall call{row_operand(rows), y.span(), x.size(0),
                                   order != nullptr ? order->span() : DeviceSpan{},
                                   prologue ? hooked.operands : std::vector<HookOperand>()};
  const Into into{.stream = stream};
  Dispatch(into, x.device()).launch(kernels::linear_prologue, spec, call, y);
  return y;
}

Projection::Projection(Tensor x, kernels::LinearSpec spec, const HookOperands& hooked,
                       std::optional<Stream> stream)
    : x_(std::move(x)), spec_(std::move(spec)), hooked_(hooked), stream_(std::move(stream)) {
  spec_.type = x_.type();
  spec_.depth = narrowed(x_.size(1));
  spec_.inputs = hooked.inputs;
  spec_.constant_weights = true;
  call_.tokens = x_.size(0);
  call_.inputs = hooked.operands;
}

kernels::RowOperand Projection::rows_of(const Tensor& matrix) {
  return row_operand(kept_.emplace_back(as_aligned_rows(matrix, matrix.shape(), stream_)));
}

kernels::RowOperand Projection::operand_of(const Weights& weights) {
  const kernels::RowOperand rows = rows_of(weights.stored());
  // A copy is the result of the kernel just before.
  spec_.constant_weights &=
      weights.is_constant() && rows.data.address == weights.stored().span().address;
  return rows;
}

void Projection::add(kernels::LinearSpec::Part part, const Weights& weights,
                     const std::optional<Weights>& up, const std::optional<Tensor>& bias,
                     const Tensor& out) {
  if (!first_) first_ = weights;
  if (const std::optional<Quantized>& quantized = weights.quantized())
    part.format = quantized->format();
  part.output = out.type();
  if (bias) part.bias = bias->type();
  spec_.parts.push_back(std::move(part));
  spec_.gated = up.has_value();
  call_.parts.push_back(
      {.weights = operand_of(weights),
       .up = up ? operand_of(*up) : kernels::RowOperand{},
       .features = weights.shape()[0],
       .bias = bias ? kept_.emplace_back(as_dense(*bias, stream_)).span() : DeviceSpan{},
       .out = row_operand(out),
       .out_rows = out.size(0)});
}

void Projection::add_residual(const Tensor& residual) {
  spec_.residual = residual.type();
  call_.residual = row_operand(kept_.emplace_back(residual));
}

void Projection::launch(Dispatch& dispatch, const Tensor& result) {
  const Device& device = x_.device();
  const Tensor* order = order_of(first_.value());
  spec_.reorders = order != nullptr;
  Tensor x = x_;
  if ((spec_.prologue || spec_.reorders) &&
      !kernels::fuses_prologue(spec_, call_.tokens, device.target())) {
    x = prepared(x_, std::exchange(spec_.prologue, {}), first_.value(), hooked_, stream_);
    spec_.reorders = false;
  }
  if (spec_.reorders) call_.order = order->span();
  call_.x = rows_of(x);
  dispatch.launch(kernels::linear, fit(spec_, call_, device.processors(), device.target()), call_,
                  result);
}

}  // namespace ptxgen::ops
