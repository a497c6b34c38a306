// A layer of a Llama in five launches, on whichever device there is. One graph decodes 200 tokens
// with a growing cache, and they are checked against one pass over the whole sequence.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <ptxgen/ops.hpp>
#include <random>

namespace {

using namespace ptxgen;

constexpr Type kType = Type::F16;
constexpr s64 kHeads = 4;
constexpr s64 kKvHeads = 2;
constexpr s64 kHeadDim = 64;
constexpr s64 kWidth = kHeads * kHeadDim;
constexpr s64 kHidden = 3 * kWidth;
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

Tensor counting(const Device& device, s32 first, s64 count) {
  std::vector<s32> values(static_cast<std::size_t>(count));
  std::iota(values.begin(), values.end(), first);
  Tensor tensor = Tensor::empty(device, Type::S32, {count});
  tensor.write(values);
  return tensor;
}

struct Layer {
  Device device;
  Tensor gamma = Tensor::ones(device, kType, {kWidth});
  Weights wq = constant(random(device, {kWidth, kWidth}, 0.06));
  Weights wk = constant(random(device, {kKvHeads * kHeadDim, kWidth}, 0.06));
  Weights wv = constant(random(device, {kKvHeads * kHeadDim, kWidth}, 0.06));
  Weights wo = constant(random(device, {kWidth, kWidth}, 0.06));
  Weights gate = quantize(random(device, {kHidden, kWidth}, 0.06), "q4_0");
  Weights up = quantize(random(device, {kHidden, kWidth}, 0.06), "q4_0");
  Weights down = quantize(random(device, {kWidth, kHidden}, 0.03), "q8_0");
  Tensor keys = Tensor::empty(device, kType, {kTokens, kKvHeads, kHeadDim});
  Tensor values = Tensor::empty(device, kType, {kTokens, kKvHeads, kHeadDim});

  /// Adds to x, which is [tokens, width]. The cache then holds `length` tokens.
  void operator()(const Tensor& x, const Tensor& positions, const Tensor& length) const {
    const Tensor q = ops::project_qkv(x, wq, wk, wv, positions, keys, values, {.norm = gamma});
    const Tensor heads = Tensor::empty(device, kType, q.shape());
    ops::attention(q.transpose(0, 1), keys.transpose(0, 1), values.transpose(0, 1),
                   {.causal = true, .key_lengths = length, .into = {heads.transpose(0, 1)}});
    ops::linear(heads.view(x.shape()), wo, {.residual = x, .into = {x}});
    const Tensor hidden =
        ops::linear(x, gate, {.activation = ops::Activation::Silu, .up = up, .norm = gamma});
    ops::linear(hidden, down, {.residual = x, .into = {x}});
  }
};

bool run_example() {
  const Device device = Device::open("auto");
  const Layer layer{device};
  const Tensor words = random(device, {kTokens, kWidth}, 1);

  // The position and the length stay on the device, so every token is the same launches.
  const Tensor counters = counting(device, 0, 2);
  const Tensor position = counters.slice(0, 0, 1);
  const Tensor x = Tensor::empty(device, kType, {1, kWidth});
  const Graph step = device.capture([&] {
    ops::embedding(words, position, {x});
    layer(x, position, counters.slice(0, 1, 2));
    ops::advance(counters);
  });
  const std::size_t kernels = ops::cached_modules().size();
  std::vector<f16> decoded;
  for (s64 token = 0; token < kTokens; ++token) {
    step.replay();
    const std::vector<f16> next = x.read<f16>();
    decoded.insert(decoded.end(), next.begin(), next.end());
  }
  std::printf("%s: %d tokens from one graph of %zu kernels\n", device.label().c_str(),
              static_cast<int>(kTokens), kernels);

  layer(words, counting(device, 0, kTokens), counting(device, kTokens, 1));
  const std::vector<f16> at_once = words.read<f16>();
  const auto is_close = [](f16 a, f16 b) {
    return std::abs(static_cast<f32>(a) - static_cast<f32>(b)) < 0.02F;
  };
  const bool agrees = std::equal(decoded.begin(), decoded.end(), at_once.begin(), is_close);
  std::printf("one pass over all the tokens %s\n", agrees ? "agrees" : "DISAGREES");
  return agrees;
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
