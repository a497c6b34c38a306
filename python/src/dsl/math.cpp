// The functions of `ptxgen.dsl` on values alone, which hooks can call too.
#include <numbers>

#include "dsl/casters.hpp"

namespace ptxgen::python {
namespace {

using detail::Binary;

void bind_binary(nb::module_& module, const char* name, Binary operation, Takes takes) {
  const auto function = [=](nb::handle a, nb::handle b) {
    const std::vector<Value> both = operands_of(name, takes, {a, b});
    return to_python(apply(operation, use(both[0]), use(both[1])));
  };
  module.def(name, function, "a"_a, "b"_a);
}

nb::object multiply_wide(nb::handle a, nb::handle b) {
  const std::vector<Value> both = operands_of("mul_wide", Takes::Integers, {a, b});
  if (size_of(both[0].type) == 8) fail("mul_wide takes integers of up to 32 bits");
  return to_python(apply(Binary::MulWide, use(both[0]), use(both[1])));
}

nb::object where(nb::handle condition, nb::handle a, nb::handle b) {
  const Value is_a = value_in(condition, Type::Pred);
  const std::vector<Value> both = unified("where", {a, b});
  return to_python(select(use(is_a), use(both[0]), use(both[1])));
}

nb::object reinterpret(Type to, nb::handle x) {
  const Value value = value_in(x);
  if (size_of(to) != size_of(value.type))
    fail("bitcast keeps the size, and {} has not that of {}", name_of(to), name_of(value.type));
  return to_python(detail::reinterpret(to, use(value)));
}

/// It serves the host too, for grids.
nb::object divide_up(nb::handle size, nb::handle piece) {
  if (!is_traced(size) && !is_traced(piece)) return -(-size).floor_div(piece);
  return nb::cast(count_pieces(read<Arg<u32>>(size), read<Arg<u32>>(piece)));
}

void bind_exact(nb::module_& module) {
  bind_binary(module, "min", Binary::Min, Takes::Numbers);
  bind_binary(module, "max", Binary::Max, Takes::Numbers);
  bind_binary(module, "mul_high", Binary::MulHigh, Takes::Integers);
  module.def("mul_wide", multiply_wide, "a"_a, "b"_a);
  module.def(
      "fma",
      [](nb::handle a, nb::handle b, nb::handle c) {
        const std::vector<Value> all = operands_of("fma", Takes::Numbers, {a, b, c});
        return to_python(multiply_add(use(all[0]), use(all[1]), use(all[2])));
      },
      "a"_a, "b"_a, "c"_a);
  module.def(
      "sqrt",
      [](nb::handle x) {
        return to_python(
            apply(detail::Unary::Sqrt, use(operands_of("sqrt", Takes::Floats, {x})[0])));
      },
      "x"_a);
  module.def("where", where, "condition"_a, "a"_a, "b"_a);
  module.def("ceil_div", divide_up, "size"_a, "piece"_a);
  module.def("is_nan", is_nan, "x"_a);
  module.def("mask_and_merge", mask_and_merge, "word"_a, "mask"_a, "more"_a);
}

void bind_approximate(nb::module_& module) {
  using Function = Val<f32> (*)(Arg<f32>);
  const std::initializer_list<std::pair<const char*, Function>> functions{
      {"exp", exp_approx},
      {"exp2", exp2_approx},
      {"log", [](Arg<f32> x) { return log2_approx(x) * std::numbers::ln2_v<f32>; }},
      {"log2", log2_approx},
      {"rsqrt", rsqrt_approx},
      {"tanh", tanh_precise},
      {"rcp_approx", rcp_approx},
      {"sin_approx", sin_approx},
      {"cos_approx", cos_approx},
      {"tanh_approx", tanh_approx}};
  for (const auto& [name, function] : functions) module.def(name, function, "x"_a);
  module.def(
      "activate",
      [](kernels::Activation activation, Arg<f32> x) { return activate(activation, x); },
      "activation"_a, "x"_a);
}

void bind_conversions(nb::module_& module) {
  module.def("bitcast", reinterpret, "dtype"_a, "x"_a);
  module.def("pack", pack, "dtype"_a, "first"_a, "second"_a);
  module.def(
      "unpack",
      [](Type element, Arg<u32> word) {
        const auto [first, second] = unpack(element, word);
        return nb::make_tuple(first, second);
      },
      "dtype"_a, "word"_a);
  define(module, "widen_fp8", widen_fp8, "dtype"_a, "word"_a);

  using Both = const Packed&;
  PartClass<Packed>(module, "Packed")
      .init(
          [](Type element, const Val<u32>& word) {
            if (Tracing::current_id() == 0) fail("a Packed is made in a kernel or a hook");
            return Packed{element, word};
          },
          "dtype"_a, "word"_a)
      .get("word", [](Both self) { return self.word; })
      .def("__add__", [](Both a, Both b) { return a + b; })
      .def("__sub__", [](Both a, Both b) { return a - b; })
      .def("__mul__", [](Both a, Both b) { return a * b; })
      .def(
          "fma", [](Both a, Both b, Both c) { return fma(a, b, c); }, "b"_a, "c"_a)
      .def(
          "min", [](Both a, Both b) { return min(a, b); }, "b"_a)
      .def(
          "max", [](Both a, Both b) { return max(a, b); }, "b"_a);
}

Use exchanged(std::string_view what, nb::handle x) {
  const Value value = operands_of(what, Takes::Numbers, {x})[0];
  if (size_of(value.type) < 4) fail("{} takes 32 or 64 bits, not {}", what, name_of(value.type));
  return use(value);
}

void bind_warp(nb::module_& module) {
  module.def(
      "shuffle",
      [](Shuffle mode, nb::handle x, Arg<u32> n) {
        return to_python(detail::shuffle(mode, exchanged("shuffle", x), n));
      },
      "mode"_a, "x"_a, "n"_a);
  module.def(
      "warp_reduce",
      [](Reduce operation, nb::handle x, Known lanes) {
        return to_python(detail::warp_reduce(operation, exchanged("warp_reduce", x), lanes));
      },
      "operation"_a, "x"_a, "lanes"_a = kWarpSize);
}

}  // namespace

void bind_math(nb::module_& module) {
  bind_exact(module);
  bind_approximate(module);
  bind_conversions(module);
  bind_warp(module);
}

}  // namespace ptxgen::python
