// The losses, and for python/ptxgen/torch, the backward passes and the optimiser.
#include <ptxgen/detail/declared_training.hpp>

#include "op_functions.hpp"

namespace ptxgen::python {
namespace {

/// Gives each tensor of a call the gradient that is listed under its name.
struct Gradients {
  Operands& operands;
  const nb::dict& arrays;

  void attach(const char* name, const Tensor& tensor) const {
    if (arrays.contains(name)) tensor.set_grad(operands.input(name, arrays[name]));
  }
  void attach(const char* name, const Weights& weights) const { attach(name, weights.stored()); }
  template <class T>
  void attach(const char* name, const std::optional<T>& value) const {
    if (value) attach(name, *value);
  }
  void attach(const char* /*name*/, const auto& /*no_tensor*/) const {}
};

/// It takes every argument of the forward call, in order. Nothing but the gradients is written, and
/// those are replaced.
template <class Op, std::size_t... Operand, std::size_t... Option>
auto backward_of(std::index_sequence<Operand...> /*operands*/,
                 std::index_sequence<Option...> /*options*/) {
  return [](Array<Operand>... arrays, typename OptionAt<Op, Option>::Given... given, nb::handle out,
            const nb::dict& named, nb::handle device) {
    OpCall operands(Op::kName, device);
    const Gradients gradients{operands, named};
    const std::tuple all{operand_at<Op, Operand>(operands, arrays)...};
    (gradients.attach(Op::kOperands[Operand], std::get<Operand>(all)), ...);
    typename Op::Options options;
    [[maybe_unused]] const auto read = [&]<class Kind>(const auto& option, Kind /*in_python*/,
                                                       const auto& value) {
      gradients.attach(option.name, options.*option.member = Kind::read(
                                        operands, option.name, declared::Use::Read, value));
    };
    (read(std::get<Option>(Op::kOptions), OptionAt<Op, Option>(), given), ...);
    gradients.attach("out", options.into.out = operands.input("out", out));
    options.into.stream = operands.stream();
    operands.run([&] {
      declared::kBackward<Op>(std::get<Operand>(all)..., options, ops::backward::Update::Replace);
    });
  };
}

template <class Op, std::size_t... Operand, std::size_t... Option>
void define_backward(nb::module_& module, std::index_sequence<Operand...> operands,
                     std::index_sequence<Option...> options) {
  module.def(fmt::format("_{}_backward", Op::kName).c_str(), backward_of<Op>(operands, options),
             nb::arg(Op::kOperands[Operand])..., keyword<Op, Option>()..., nb::kw_only(), "out"_a,
             "gradients"_a, "device"_a = nb::none());
}

template <class... Ops>
void define_all_backward(nb::module_& module) {
  (define_backward<Ops>(module, std::make_index_sequence<Ops::kOperands.size()>(),
                        std::make_index_sequence<std::tuple_size_v<decltype(Ops::kOptions)>>()),
   ...);
}

nb::object gradient_norm(const nb::list& gradients, nb::handle device) {
  Operands operands("gradient_norm", device);
  std::vector<Tensor> parameters;
  for (const nb::handle array : gradients) {
    const Tensor gradient = operands.input("a gradient", array);
    parameters.emplace_back(gradient.on(gradient.device())).set_grad(gradient);
  }
  ops::Into into;
  return run(
      operands, nb::none(), [] { return Shape(); }, Type::F32, into,
      [&] { return ops::gradient_norm(parameters, into); });
}

/// Each row is a parameter, its gradient, its master, its mean and its square.
void adamw(const nb::list& rows, s64 step, f64 learning_rate, f64 beta1, f64 beta2, f64 eps,
           f64 weight_decay, nb::handle norm, f32 max_norm, nb::handle device) {
  Operands operands("adamw", device);
  std::vector<ops::AdamWState> states;
  for (const nb::handle row : rows) {
    states.push_back({operands.output("a parameter", row[0]), operands.input("a master", row[2]),
                      operands.input("a mean", row[3]), operands.input("a square", row[4])});
    states.back().parameter.set_grad(operands.input("a gradient", row[1]));
  }
  const ops::AdamWOptions options{step,
                                  learning_rate,
                                  beta1,
                                  beta2,
                                  eps,
                                  weight_decay,
                                  operands.optional_input("norm", norm),
                                  max_norm,
                                  operands.stream()};
  operands.run([&] { ops::adamw(states, options); });
}

}  // namespace

void bind_training(nb::module_& module) {
  using namespace declared;
  define_all<CrossEntropy, LinearCrossEntropy, BatchNorm>(module);
  define_all_backward<Matmul, Linear, BiasActivation, Attention, PackedAttention, Softmax,
                      LayerNorm, RmsNorm, BatchNorm, Rope, Embedding, CrossEntropy,
                      LinearCrossEntropy>(module);
  module.def("_gradient_norm", gradient_norm, "gradients"_a, "device"_a.none());
  module.def("_adamw", adamw, "rows"_a, "step"_a, "lr"_a, "beta1"_a, "beta2"_a, "eps"_a,
             "weight_decay"_a, "norm"_a.none(), "max_norm"_a, "device"_a.none());
}

}  // namespace ptxgen::python
