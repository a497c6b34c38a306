// What only C++ can give a linear layer: hooks and formats of the user's own.
#include <ptxgen/runtime/trace.hpp>

#include "testing/tensors.hpp"

namespace ptxgen::test {
namespace {

using Index = Val<s32>;
using kernels::WeightFormat;

constexpr s64 kFeatures = 48;
constexpr s64 kDepth = 160;

Doubles product(const Doubles& x, const Doubles& w) {
  return tools::reference::product({x.data(), kDepth, 1}, {w.data(), 1, kDepth}, x.size() / kDepth,
                                   kFeatures, kDepth);
}

TEST_CASE("a format of the user's own runs on every main loop", "[linear][device]") {
  const Type type = GENERATE(Type::F32, Type::BF16);
  const s64 tokens = GENERATE(1, 70);
  // Each 16 weights have a shift of 2 bits, and each 64 an offset of 1.
  const auto shifted = [](const Val<u32>& shift, const auto&...) {
    return 1.0F / cast<f32>(constant<u32>(8) << shift);
  };
  const auto lowered = [](const Val<u32>& /*shift*/, const Val<u32>& bit, const auto&...) {
    return cast<f32>(bit) * -2.0F;
  };
  const WeightFormat format{.name = "shifted",
                            .codes = WeightFormat::Codes::U5,
                            .fields = {{2, 16}, {1, 64}},
                            .scale = WeightFormat::Term(shifted),
                            .offset = WeightFormat::Term(lowered)};
  const auto code = [](s64 row, s64 col) { return (row * 7 + col * col) % 32; };
  const auto shift = [](s64 row, s64 col) { return (row + col / 16) % 4; };
  const auto bit = [](s64 row, s64 col) { return (row / 3 + col / 64) % 2; };
  const Quantized w(device(), format, kFeatures, kDepth,
                    [&](s64 row, s64 first, kernels::WeightSlice& slice) {
                      for (std::size_t i = 0; i < slice.codes.size(); ++i) {
                        const s64 col = first + static_cast<s64>(i);
                        slice.codes[i] = static_cast<u8>(code(row, col));
                        slice.fields[0][i / 16] = static_cast<u32>(shift(row, col));
                        slice.fields[1][i / 64] = static_cast<u32>(bit(row, col));
                      }
                    });
  Doubles values;
  for (s64 row = 0; row < kFeatures; ++row) {
    for (s64 col = 0; col < kDepth; ++col) {
      values.push_back(std::ldexp(code(row, col), -3 - static_cast<int>(shift(row, col))) -
                       2 * static_cast<double>(bit(row, col)));
    }
  }
  const Tensor x = random({tokens, kDepth}, type);
  CHECK(excess(ops::linear(x, w), product(values_of(x), values)) <= 1);
  CHECK_THROWS_WITH(kernels::strip_words({.name = "bare"}, kDepth), Says("'bare' has no scale"));
}

TEST_CASE("a prologue and an epilogue share the product's launch", "[linear][hooks][device]") {
  const s64 tokens = GENERATE(3, 40);
  const Tensor x = random({tokens, kDepth}, Type::F16);
  const Tensor w = random({kFeatures, kDepth}, Type::F16);
  const Tensor of_cols = random({kDepth});
  const Tensor of_results = random({tokens, kFeatures});
  const Trace trace;
  const Tensor got =
      ops::linear(x, w,
                  {.prologue = [](const Val<f32>& value, const Val<f32>& size, const Index& /*row*/,
                                  const Index& col,
                                  const HookTensors& in) { return value / size + in[0].at(col); },
                   .epilogue = [](const Val<f32>& value, const Index& row, const Index& col,
                                  const HookTensors& in) { return value * in[1].at(row, col); },
                   .inputs = {of_cols, of_results}});
  CHECK(trace.launches().size() == (tokens == 3 ? 1 : 2));

  Doubles rows = values_of(x);
  const std::array terms{values_of(of_cols), values_of(of_results)};
  for (std::size_t first = 0; first < rows.size(); first += kDepth)
    tools::reference::normalize({&rows[first], kDepth}, false, 0);
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] += terms[0][i % kDepth];
  Doubles wanted = product(rows, values_of(w));
  for (std::size_t i = 0; i < wanted.size(); ++i) wanted[i] *= terms[1][i];
  CHECK(excess(got, wanted) <= 1);
}

TEST_CASE("hooks pair a head's features, and place the rows", "[linear][hooks][device]") {
  constexpr s64 kTokens = 5;
  constexpr std::size_t kHalf = 8;
  const Device& on = device();
  const Tensor x = random({kTokens, kDepth});
  const Tensor w = random({kFeatures, kDepth});
  const Tensor out = nans({kTokens, kFeatures});
  const kernels::PairHook butterfly(
      [](const Val<f32>& a, const Val<f32>& b, const auto&...) { return std::pair(a + b, a - b); });
  const kernels::RowPlacement reversed(
      [](const Index& row, const HookTensors& /*none*/) { return kTokens - 1 - row; });
  const kernels::LinearCall call{.x = {x.span()},
                                 .tokens = kTokens,
                                 .parts = {{.weights = {w.span()},
                                            .features = kFeatures,
                                            .out = {out.span()},
                                            .out_rows = kTokens}}};
  const auto spec = fit(kernels::LinearSpec{.depth = kDepth,
                                            .parts = {{.pairs = butterfly, .place = reversed}},
                                            .heads = {2 * kHalf}},
                        call, on.processors(), on.target());
  on.load(linear(spec, on.target())).launch(arguments(spec, call));

  const Doubles sums = product(values_of(x), values_of(w));
  Doubles wanted;
  for (std::size_t i = 0; i < sums.size(); ++i) {
    const std::size_t own = (kTokens - 1 - i / kFeatures) * kFeatures + i % kFeatures;
    wanted.push_back(sums[own ^ kHalf] + ((own & kHalf) == 0 ? sums[own] : -sums[own]));
  }
  CHECK(excess(out, wanted) <= 1);
}

TEST_CASE("a capture that throws leaves the device usable", "[graph][device]") {
  const Tensor counter = Tensor::zeros(device(), Type::S32, {1});
  CHECK_THROWS_WITH(device().capture([&] {
    ops::advance(counter);
    counter.read<s32>();
  }),
                    Says("cannot wait"));
  const Graph graph = device().capture([&] { ops::advance(counter, 3); });
  graph.replay();
  graph.replay();
  CHECK(counter.read<s32>() == std::vector{6});
}

}  // namespace
}  // namespace ptxgen::test
