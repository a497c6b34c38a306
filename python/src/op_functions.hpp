// Makes the ops' Python functions from their declarations.
#pragma once

#include <fmt/format.h>

#include <ptxgen/detail/declared_ops.hpp>

#include "dsl/hooks.hpp"
#include "operands.hpp"

namespace ptxgen::python {

namespace declared = ops::declared;

/// Runs an op without the GIL, into `out` or else a new array of the first operand's kind.
///
/// A framework makes its own arrays, so that its rules for streams and graphs hold for them. That
/// takes `shape()`, which is asked for only then.
template <class ShapeOfResult, class Op>
nb::object run(Operands& operands, nb::handle out, const ShapeOfResult& shape,
               std::optional<Type> type, ops::Into& into, const Op& op) {
  nb::object result;
  if (!out.is_none()) {
    result = nb::borrow(out);
    into.out = operands.output("out", out);
  } else if (operands.is_foreign()) {
    std::tie(result, into.out) = operands.make_result(shape(), type);
  }
  into.stream = operands.stream();
  std::optional<Tensor> made;
  try {
    operands.run([&] { made = op(); });
  } catch (const KernelFault& fault) {
    rethrow_from_hook(fault);
  }
  return result.is_valid() ? std::move(result) : nb::cast(std::move(*made));
}

/// One call's operands, and the types of those that its hooks read.
struct OpCall : Operands {
  using Operands::Operands;
  std::vector<Type> of_hooks;
};

/// How Python gives an option whose C++ type is T.
template <class T>
struct InPython {
  using Given = T;
  static T read(Operands& /*operands*/, const char* /*name*/, declared::Use /*use*/, T given) {
    return given;
  }
  static auto shown(const T& usual) {
    if constexpr (std::is_same_v<T, f32>) {
      // Its own shortest digits, and not those of the double that it widens to.
      return nb::float_(nb::str(fmt::to_string(usual).c_str()));
    } else if constexpr (std::is_arithmetic_v<T>) {
      return usual;
    } else {
      return nb::none();
    }
  }
};

template <>
struct InPython<ops::Activation> {
  using Given = std::optional<std::string_view>;
  static ops::Activation read(Operands& /*operands*/, const char* /*name*/, declared::Use /*use*/,
                              Given given) {
    if (!given) return ops::Activation::None;
    for (const ops::Activation activation : kernels::all_activations()) {
      if (name_of(activation) == *given) return activation;
    }
    std::string names;
    for (const ops::Activation activation : kernels::all_activations())
      names.append(names.empty() ? "" : ", ").append(name_of(activation));
    throw ArgumentError(fmt::format("the activation must be one of {}, not '{}'", names, *given));
  }
  static auto shown(ops::Activation /*usual*/) { return nb::none(); }
};

template <>
struct InPython<std::optional<Tensor>> {
  using Given = nb::handle;
  static std::optional<Tensor> read(Operands& operands, const char* name, declared::Use use,
                                    nb::handle array) {
    if (use == declared::Use::Written) return operands.optional_output(name, array);
    std::optional<Tensor> tensor = operands.optional_input(name, array);
    if (use == declared::Use::Flags && tensor && tensor->type() == Type::B8 &&
        Operands::dtype_of(array).starts_with("float")) {
      throw ArgumentError(fmt::format("{}: {} must be bool, u8, f32, f16 or bf16, not {}",
                                      operands.op(), name, Operands::dtype_of(array)));
    }
    return tensor;
  }
  static auto shown(const std::optional<Tensor>& /*usual*/) { return nb::none(); }
};

template <>
struct InPython<std::optional<Weights>> {
  using Given = nb::handle;
  static std::optional<Weights> read(Operands& operands, const char* name, declared::Use /*use*/,
                                     nb::handle given) {
    return given.is_none() ? std::nullopt : std::optional(operands.weights(name, given));
  }
  static auto shown(const std::optional<Weights>& /*usual*/) { return nb::none(); }
};

template <>
struct InPython<std::vector<Tensor>> {
  using Given = nb::handle;
  static std::vector<Tensor> read(OpCall& call, const char* name, declared::Use /*use*/,
                                  nb::handle arrays) {
    std::vector<Tensor> tensors;
    if (arrays.is_none()) return tensors;
    if (!nb::isinstance<nb::list>(arrays) && !nb::isinstance<nb::tuple>(arrays))
      throw nb::type_error(fmt::format("{}: {} must be a list of arrays", call.op(), name).c_str());
    // The call keeps them, whatever a hook does to the list.
    for (const nb::handle array : call.keep(nb::tuple(arrays))) {
      const std::string item = fmt::format("{}[{}]", name, tensors.size());
      tensors.push_back(call.numbers(item, array, Operands::Use::Read));
      call.of_hooks.push_back(tensors.back().type());
    }
    return tensors;
  }
  static auto shown(const std::vector<Tensor>& /*usual*/) { return nb::none(); }
};

/// A hook's function, whose last parameter is its tensors.
template <class Result, class... Parameters>
struct InPython<std::function<Val<Result>(Parameters...)>> {
  using Function = std::function<Val<Result>(Parameters...)>;
  using Given = nb::handle;
  static Function read(OpCall& call, const char* name, declared::Use /*use*/, nb::handle function) {
    if (function.is_none()) return {};
    return [hook = PythonHook{name, function, call.of_hooks}](Parameters... arguments) {
      std::vector<detail::Value> values;
      const auto gather = [&]<class T>(const T& argument) {
        if constexpr (detail::Expression<T>) values.push_back(argument.untyped());
      };
      (gather(arguments), ...);
      return Val<Result>(
          hook(type_of<Result>(), values, std::get<const HookTensors&>(std::tie(arguments...))));
    };
  }
  static auto shown(const Function& /*usual*/) { return nb::none(); }
};

/// The options and then the hooks.
template <class Op>
constexpr auto kKeywords = std::tuple_cat(Op::kOptions, Op::kHooks);

template <class Op, std::size_t I>
auto operand_at(Operands& operands, nb::handle given) {
  if constexpr ((Op::kWeights >> I & 1) != 0) {
    return operands.weights(Op::kOperands[I], given);
  } else if constexpr ((Op::kWritten >> I & 1) != 0) {
    return operands.output(Op::kOperands[I], given);
  } else {
    return operands.input(Op::kOperands[I], given);
  }
}

template <class Op, std::size_t I>
using OptionAt = InPython<std::remove_cvref_t<decltype(std::declval<typename Op::Options>().*
                                                       std::get<I>(kKeywords<Op>).member)>>;

template <std::size_t>
using Array = nb::handle;

template <class Op, std::size_t... Operand, std::size_t... Option>
auto function_of(std::index_sequence<Operand...> /*operands*/,
                 std::index_sequence<Option...> /*options*/) {
  return [](Array<Operand>... arrays, typename OptionAt<Op, Option>::Given... given, nb::handle out,
            nb::handle device) {
    OpCall operands(Op::kName, device);
    const std::tuple all{operand_at<Op, Operand>(operands, arrays)...};
    typename Op::Options options;
    ((options.*std::get<Option>(kKeywords<Op>).member =
          OptionAt<Op, Option>::read(operands, std::get<Option>(kKeywords<Op>).name,
                                     std::get<Option>(kKeywords<Op>).use, given)),
     ...);
    const auto shape = [&]() -> decltype(auto) {
      return Op::result_shape(std::get<Operand>(all)...);
    };
    return run(operands, out, shape, Op::result_type(std::get<Operand>(all)...), options.into,
               [&] { return Op::kRun(std::get<Operand>(all)..., options); });
  };
}

template <class Op, std::size_t I>
auto keyword() {
  const auto& option = std::get<I>(kKeywords<Op>);
  const typename Op::Options usual;
  return nb::arg(option.name) = OptionAt<Op, I>::shown(usual.*option.member);
}

template <class Op, std::size_t... Operand, std::size_t... Early, std::size_t... Late>
void define_op(nb::module_& module, std::index_sequence<Operand...> operands,
               std::index_sequence<Early...> /*positional*/,
               std::index_sequence<Late...> /*named*/) {
  const auto options = std::make_index_sequence<sizeof...(Early) + sizeof...(Late)>();
  module.def(Op::kName, function_of<Op>(operands, options), nb::arg(Op::kOperands[Operand])...,
             keyword<Op, Early>()..., nb::kw_only(), keyword<Op, Op::kPositional + Late>()...,
             "out"_a = nb::none(), "device"_a = nb::none(), Op::kDoc);
}

template <class... Ops>
void define_all(nb::module_& module) {
  (define_op<Ops>(
       module, std::make_index_sequence<Ops::kOperands.size()>(),
       std::make_index_sequence<Ops::kPositional>(),
       std::make_index_sequence<std::tuple_size_v<decltype(kKeywords<Ops>)> - Ops::kPositional>()),
   ...);
}

}  // namespace ptxgen::python
