// A transformer block on whichever device there is. It decodes 200 tokens, one at a time with a
// growing cache, and checks them against one pass over the whole sequence.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <ptxgen/ops.hpp>
#include <random>

namespace {

using namespace ptxgen;

constexpr Type kType = Type::F16;
constexpr s64 kHeads = 4;
constexpr s64 kHeadDim = 64;
constexpr s64 kWidth = kHeads * kHeadDim;
constexpr s64 kTokens = 200;

Tensor random(const Device& device, const Shape& shape, double deviation) {
  static std::mt19937 engine;
  std::normal_distribution<double> normal(0, deviation);
  Tensor tensor = Tensor::empty(device, kType, shape);
  std::vector<f16> values(static_cast<std::size_t>(tensor.count()));
  for (f16& value : values) value = f16(normal(engine));
  tensor.write(values);
  return tensor;
}

struct Block {
  Device device;
  Tensor gamma = Tensor::ones(device, kType, {kWidth});
  Tensor to_qkv = random(device, {kWidth, 3 * kWidth}, 0.06);
  Tensor from_heads = random(device, {kWidth, kWidth}, 0.06);
  Tensor up = random(device, {kWidth, 4 * kWidth}, 0.06);
  Tensor up_bias = random(device, {4 * kWidth}, 0.1);
  Tensor down = random(device, {4 * kWidth, kWidth}, 0.03);
  Tensor cache = Tensor::empty(device, kType, {2, kHeads, kTokens, kHeadDim});

  /// Runs the tokens of x, [tokens, width], which stand from `position` on.
  Tensor operator()(const Tensor& x, s64 position) const {
    const s64 tokens = x.size(0);
    const Tensor qkv = ops::matmul(ops::layer_norm(x, {.gamma = gamma}), to_qkv)
                           .view({tokens, 3, kHeads, kHeadDim})
                           .transpose(0, 1)
                           .transpose(1, 2);
    ops::copy(qkv.slice(0, 1, 3), {.out = cache.slice(2, position, position + tokens)});
    const Tensor seen = cache.slice(2, 0, position + tokens);
    const Tensor heads = Tensor::empty(device, kType, {tokens, kHeads, kHeadDim});
    ops::attention(qkv.select(0, 0), seen.select(0, 0), seen.select(0, 1),
                   {.causal = true, .into = {heads.transpose(0, 1)}});
    const Tensor sum = ops::matmul(heads.view({tokens, kWidth}), from_heads);
    const Tensor normed = ops::layer_norm(sum, {.gamma = gamma, .residual = x, .sum = sum});
    const Tensor hidden =
        ops::matmul(normed, up, {.bias = up_bias, .activation = ops::Activation::Gelu});
    return ops::map(std::tuple(sum, ops::matmul(hidden, down)),
                    [](const auto& a, const auto& b) { return a + b; });
  }
};

bool run_example() {
  const Block block{Device::open("auto")};
  const Tensor tokens = random(block.device, {kTokens, kWidth}, 1);

  std::vector<f16> decoded;
  std::size_t after_first = 0;
  for (s64 position = 0; position < kTokens; ++position) {
    const std::vector<f16> next =
        block(tokens.slice(0, position, position + 1), position).read<f16>();
    decoded.insert(decoded.end(), next.begin(), next.end());
    if (position == 0) after_first = ops::cached_modules().size();
  }
  const std::size_t kernels = ops::cached_modules().size();
  std::printf("%s: %d tokens took %zu kernels, %zu of them for the first\n",
              block.device.label().c_str(), static_cast<int>(kTokens), kernels, after_first);

  const std::vector<f16> at_once = block(tokens, 0).read<f16>();
  const auto is_close = [](f16 a, f16 b) {
    return std::abs(static_cast<f32>(a) - static_cast<f32>(b)) < 0.02F;
  };
  const bool agrees = std::equal(decoded.begin(), decoded.end(), at_once.begin(), is_close);
  std::printf("one pass over all the tokens %s\n", agrees ? "agrees" : "DISAGREES");
  return agrees && kernels == after_first;
}

}  // namespace

int main() {
  try {
    return run_example() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "transformer: %s\n", error.what());
    return 2;
  }
}
