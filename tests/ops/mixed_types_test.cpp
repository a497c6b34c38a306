// Ops whose tensors differ in type, and rows that take a cluster.
#include <limits>

#include "testing/tensors.hpp"

namespace ptxgen::test {
namespace {

namespace reference = tools::reference;

TEST_CASE("any of a norm's other operands may be f32", "[device][ops]") {
  const unsigned wide = GENERATE(range(1U, 32U));
  const Type type = wide % 3 == 0 ? Type::F16 : Type::BF16;
  const s64 cols = std::array<s64, 5>{8, 44, 1026, 4096, 20001}[wide % 5];
  CAPTURE(wide, cols);
  const auto operand = [&](unsigned bit, const Shape& shape) {
    return random(shape, (wide >> bit & 1) != 0 ? Type::F32 : type);
  };
  const Tensor x = random({3, cols}, type);
  const std::array others{operand(0, {cols}), operand(1, {cols}), operand(2, x.shape()),
                          operand(3, x.shape()), operand(4, x.shape())};
  const auto& [gamma, beta, residual, sum, out] = others;
  ops::layer_norm(x, {gamma, beta, 1e-5F, residual, sum, {out}});

  Doubles wanted = values_of(x);
  const std::array terms{values_of(residual), values_of(gamma), values_of(beta)};
  for (std::size_t i = 0; i < wanted.size(); ++i) wanted[i] += terms[0][i];
  CHECK(excess(sum, wanted) <= 1);
  const auto length = static_cast<std::size_t>(cols);
  for (std::size_t start = 0; start < wanted.size(); start += length)
    reference::normalize({&wanted[start], length}, true, 1e-5);
  for (std::size_t i = 0; i < wanted.size(); ++i)
    wanted[i] = wanted[i] * terms[1][i % length] + terms[2][i % length];
  CHECK(excess(out, wanted) <= 1);
}

TEST_CASE("on sm_90, a long row is held by a cluster, and read once", "[ops]") {
  const Device on = open_checked("cpu", {.target = Target{90}});
  const auto [cols, blocks] =
      GENERATE(std::pair<s64, u32>(32768, 1), std::pair<s64, u32>(50257, 2),
               std::pair<s64, u32>(262144, 8), std::pair<s64, u32>(262152, 1));
  const Tensor x = random({2, cols}, Type::BF16, on);
  const auto length = static_cast<std::size_t>(cols);
  Doubles wanted = values_of(x);
  for (const std::size_t start : {std::size_t{0}, length})
    reference::softmax({&wanted[start], length});
  const Trace trace;
  CHECK(excess(ops::softmax(x), wanted) <= 1);
  CHECK(trace.launches().at(0).cluster == Dim3{blocks});
  CHECK(excess(ops::softmax(x, {nans(x.shape(), Type::F32, on)}), wanted) <= 1);

  // The second row's squares overflow, so it is read again, and written in place.
  x.select(0, 1).slice(0, cols - 9, cols).fill(1e30);
  wanted = values_of(x);
  for (const std::size_t start : {std::size_t{0}, length})
    reference::normalize({&wanted[start], length}, true, 1e-5);
  ops::layer_norm(x, {.into = {x}});
  CHECK(excess(x.select(0, 0), {wanted.begin(), wanted.begin() + cols}) <= 1);
  CHECK(excess(x.select(0, 1), {wanted.begin() + cols, wanted.end()}) <= 1);
}

TEST_CASE("copy takes every type, and converts numbers", "[device][ops]") {
  using enum Type;
  constexpr std::array kNumbers{U8, U16, U32, U64, S8, S16, S32, S64, F16, BF16, F32, F64};
  const Tensor small = tensor_of({0, 1, 2, 100, 127, 7}, {2, 3}).transpose();
  for (const Type from : kNumbers) {
    for (const Type to : kNumbers) {
      CAPTURE(std::string(name_of(from)), std::string(name_of(to)));
      const Tensor moved = ops::convert(ops::convert(small, from).transpose(), to);
      CHECK(values_of(ops::convert(moved, F32)) == Doubles{0, 1, 2, 100, 127, 7});
    }
  }
  const std::vector<s64> exact{std::numeric_limits<s64>::max(), -3, (s64{1} << 53) + 1};
  CHECK(ops::copy(Tensor::from(device(), exact, {3})).read<s64>() == exact);
  CHECK(ops::convert(tensor_of({-2.75, 300, 2.75}, {3}), S8).read<s8>() ==
        std::vector<s8>{-2, 127, 2});

  const Tensor bits = Tensor::empty(device(), B8, {0});
  CHECK(ops::copy(bits).type() == B8);
  CHECK_FAILS(ArgumentError, "b8 cannot be converted to f32", ops::convert(bits, F32));
}

}  // namespace
}  // namespace ptxgen::test
