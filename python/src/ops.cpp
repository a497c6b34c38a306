// The ops' Python functions, which are made from their declarations.
#include <fmt/format.h>

#include <ptxgen/detail/declared_ops.hpp>
#include <ptxgen/ops/tuning.hpp>

#include "dsl/hooks.hpp"
#include "operands.hpp"

namespace ptxgen::python {
namespace {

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
void define(nb::module_& module, std::index_sequence<Operand...> operands,
            std::index_sequence<Early...> /*positional*/, std::index_sequence<Late...> /*named*/) {
  const auto options = std::make_index_sequence<sizeof...(Early) + sizeof...(Late)>();
  module.def(Op::kName, function_of<Op>(operands, options), nb::arg(Op::kOperands[Operand])...,
             keyword<Op, Early>()..., nb::kw_only(), keyword<Op, Op::kPositional + Late>()...,
             "out"_a = nb::none(), "device"_a = nb::none(), Op::kDoc);
}

template <class... Ops>
void define_all(nb::module_& module) {
  (define<Ops>(
       module, std::make_index_sequence<Ops::kOperands.size()>(),
       std::make_index_sequence<Ops::kPositional>(),
       std::make_index_sequence<std::tuple_size_v<decltype(kKeywords<Ops>)> - Ops::kPositional>()),
   ...);
}

/// An untyped tensor as it can go to `out`: bools are numbers, and all else keeps its type.
Tensor as_source_for(const Tensor& input, nb::handle x, const Tensor& output, nb::handle out) {
  const std::string from = Operands::dtype_of(x);
  if (from == "bool" && !is_untyped(output.type())) {
    const auto* data =
        reinterpret_cast<const void*>(input.span().address);  // NOLINT(performance-no-int-to-ptr)
    return Tensor::wrap_read_only(input.device(), data, Type::U8, input.shape(), input.strides());
  }
  if (from == Operands::dtype_of(out)) return input;
  throw ArgumentError(
      fmt::format("copy: {} cannot be converted to {}", from, Operands::dtype_of(out)));
}

nb::object copy(nb::handle x, nb::handle out, nb::handle device) {
  Operands operands(declared::Copy::kName, device);
  Tensor input = operands.input("x", x);
  if (is_untyped(input.type()) && !out.is_none())
    input = as_source_for(input, x, operands.input("out", out), out);
  ops::Into into;
  const auto shape = [&]() -> const Shape& { return input.shape(); };
  return run(operands, out, shape, std::nullopt, into, [&] { return ops::copy(input, into); });
}

void advance(nb::handle counters, s64 by, nb::handle device) {
  Operands operands("advance", device);
  const Tensor tensor = operands.output("counters", counters);
  const std::optional<Stream> stream = operands.stream();
  operands.run([&] { ops::advance(tensor, by, stream); });
}

std::vector<std::string> cached_kernels() {
  const std::vector<Module> modules = ops::cached_modules();
  std::vector<std::string> names;
  names.reserve(modules.size());
  for (const Module& module : modules) names.push_back(module.entries().front().name);
  return names;
}

}  // namespace

void bind_ops(nb::module_& module) {
  using namespace declared;
  define_all<Matmul, Attention, PackedAttention, Softmax, LayerNorm, RmsNorm, BiasActivation,
             ScaledMatmul, GroupedMatmul, Linear, Rope, ProjectQkv, Embedding, Argmax, Sample>(
      module);
  module.def(
      "map", map, "function"_a, "arrays"_a, "out"_a = nb::none(), "device"_a = nb::none(),
      "One fused kernel that applies DSL code to each element of the arrays, which broadcast.\n\n"
      "Types are promoted as in PyTorch, unless `out` has another.");
  module.def("advance", advance, "counters"_a, "by"_a = 1, nb::kw_only(), "device"_a = nb::none(),
             "Adds to integers of 32 or 64 bits where they are, such as a graph's positions.");
  module.def(Copy::kName, copy, "x"_a, nb::kw_only(), "out"_a = nb::none(), "device"_a = nb::none(),
             Copy::kDoc);
  module.def("cached_kernels", cached_kernels, nb::call_guard<WithoutGil>(),
             "The names of the kernels that ops have compiled and kept, in that order.");
  module.def("clear_kernel_cache", ops::clear_kernel_cache, nb::call_guard<WithoutGil>());
  module.def("reload_tuning", ops::reload_tuning, nb::call_guard<WithoutGil>(),
             "Reads the tuning file again, for what other processes have stored.");
}

}  // namespace ptxgen::python
