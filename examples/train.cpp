// Trains a small Llama in bf16 with the C++ ops alone, on whichever device there is. Each sequence
// repeats its first half, which the model can learn only by attending to it.
#include <cstdio>
#include <ptxgen/ops/training.hpp>
#include <random>

namespace {

using namespace ptxgen;

constexpr Type kType = Type::BF16;
constexpr s64 kVocabulary = 16;
constexpr s64 kHeads = 2;
constexpr s64 kHeadDim = 32;
constexpr s64 kWidth = kHeads * kHeadDim;
constexpr s64 kHidden = 2 * kWidth;
constexpr s64 kBatch = 16;
constexpr s64 kHalf = 6;
constexpr s64 kLength = 2 * kHalf - 1;
constexpr s64 kTokens = kBatch * kLength;
constexpr int kSteps = 100;
/// Guessing gives log 16, which is 2.77.
constexpr f32 kGoodLoss = 0.1F;

/// Notes the backward pass of each op, to be run in the opposite order.
class Tape {
 public:
  /// Gives a result a gradient of zeros.
  static Tensor tracked(Tensor result) {
    result.zero_grad();
    return result;
  }
  /// A view of a tensor, whose gradient is the same view of the tensor's.
  template <class View>
  static Tensor viewed(const Tensor& tensor, const View& view) {
    Tensor seen = view(tensor);
    seen.set_grad(view(tensor.grad().value()));
    return seen;
  }

  /// Runs `forward(inputs..., options)`, and notes the same call of `backward`.
  template <class Options, class... Inputs>
  Tensor run(const auto& forward, const auto& backward, Options options, const Inputs&... inputs) {
    Tensor result = forward(inputs..., options);
    if (!result.grad()) result.zero_grad();
    into_of(options).out = result;
    steps_.emplace_back([=] { backward(inputs..., options, ops::backward::Update::Add); });
    return result;
  }

  void differentiate(const Tensor& loss) {
    loss.grad().value().fill(1);
    for (; !steps_.empty(); steps_.pop_back()) steps_.back()();
  }

 private:
  static ops::Into& into_of(ops::Into& into) { return into; }
  static ops::Into& into_of(auto& options) { return options.into; }

  std::vector<std::function<void()>> steps_;
};

class Model {
 public:
  explicit Model(Device device) : device_(std::move(device)) {}

  const std::vector<Tensor>& parameters() const { return parameters_; }

  Tensor loss(Tape& tape, const Tensor& ids, const Tensor& positions, const Tensor& targets) const {
    const auto linear = [&](const Tensor& x, const Tensor& w,
                            const ops::LinearOptions& options = {}) {
      return tape.run(ops::linear, &ops::backward::linear, options, x, w);
    };
    const auto norm = [&](const Tensor& x, const Tensor& gamma) {
      return tape.run(ops::rms_norm, &ops::backward::rms_norm, ops::NormOptions{.gamma = gamma}, x);
    };
    const auto turned = [&](const Tensor& x) {
      const Tensor heads = Tape::viewed(x, [](const Tensor& t) {
        return t.view({-1, kHeads, kHeadDim});
      });
      return tape.run(ops::rope, &ops::backward::rope, ops::RopeOptions{.base = 100}, heads,
                      positions);
    };
    const auto by_head = [](const Tensor& x) {
      return Tape::viewed(x, [](const Tensor& t) {
        return t.view({kBatch, kLength, kHeads, kHeadDim}).transpose(1, 2);
      });
    };

    const Tensor x = tape.run(ops::embedding, &ops::backward::embedding, ops::Into{}, table_, ids);
    const Tensor normed = norm(x, first_gamma_);
    const Tensor q = by_head(turned(linear(normed, wq_, {.bias = q_bias_})));
    const Tensor k = by_head(turned(linear(normed, wk_, {.bias = k_bias_})));
    const Tensor v = by_head(linear(normed, wv_));
    const Tensor heads = Tape::tracked(Tensor::empty(device_, kType, x.shape()));
    const ops::AttentionOptions causal{
        .causal = true,
        .log_sum_exp = Tensor::empty(device_, Type::F32, {kBatch, kHeads, kLength}),
        .into = {by_head(heads)}};
    tape.run(ops::attention, &ops::backward::attention, causal, q, k, v);
    const Tensor mixed = linear(heads, wo_, {.residual = x});
    const Tensor hidden = linear(
        mixed, gate_, {.activation = ops::Activation::Silu, .up = up_, .norm = second_gamma_});
    const Tensor last = norm(linear(hidden, down_, {.residual = mixed}), last_gamma_);
    return tape.run(ops::linear_cross_entropy, &ops::backward::linear_cross_entropy,
                    ops::LinearCrossEntropyOptions{}, last, head_, targets);
  }

 private:
  Tensor parameter(const Shape& shape, f64 mean, f64 deviation) {
    const Tensor& tensor = parameters_.emplace_back(Tensor::empty(device_, kType, shape));
    std::normal_distribution<f64> normal(mean, deviation);
    std::vector<bf16> values(static_cast<std::size_t>(tensor.count()));
    for (bf16& value : values) value = bf16(normal(engine_));
    tensor.write(values);
    return tensor;
  }
  Tensor matrix(s64 rows, s64 cols) { return parameter({rows, cols}, 0, 0.05); }

  Device device_;
  std::mt19937 engine_;
  std::vector<Tensor> parameters_;
  Tensor table_ = parameter({kVocabulary, kWidth}, 0, 1);
  Tensor first_gamma_ = parameter({kWidth}, 1, 0.01);
  Tensor wq_ = matrix(kWidth, kWidth);
  Tensor wk_ = matrix(kWidth, kWidth);
  Tensor q_bias_ = parameter({kWidth}, 0, 0.5);
  Tensor k_bias_ = parameter({kWidth}, 0, 0.5);
  Tensor wv_ = matrix(kWidth, kWidth);
  Tensor wo_ = matrix(kWidth, kWidth);
  Tensor second_gamma_ = parameter({kWidth}, 1, 0.01);
  Tensor gate_ = matrix(kHidden, kWidth);
  Tensor up_ = matrix(kHidden, kWidth);
  Tensor down_ = matrix(kWidth, kHidden);
  Tensor last_gamma_ = parameter({kWidth}, 1, 0.01);
  Tensor head_ = matrix(kVocabulary, kWidth);
};

/// The ids, their positions and their targets. The first half is no target, since it is random.
std::array<Tensor, 3> next_batch(const Device& device, std::mt19937& engine) {
  std::array<std::vector<s32>, 3> columns;
  auto& [ids, positions, targets] = columns;
  for (s64 token = 0; token < kTokens; ++token) {
    const s32 position = positions.emplace_back(static_cast<s32>(token % kLength));
    ids.push_back(position < kHalf ? static_cast<s32>(engine() % kVocabulary)
                                   : *(ids.end() - kHalf));
    targets.push_back(position + 1 < kHalf ? -100 : *(ids.end() - kHalf));
  }
  return {Tensor::from(device, ids, {kTokens}), Tensor::from(device, positions, {kTokens}),
          Tensor::from(device, targets, {kTokens})};
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  const Device device = Device::open("auto");
  const Model model(device);
  std::vector<ops::AdamWState> states;
  states.reserve(model.parameters().size());
  for (const Tensor& parameter : model.parameters())
    states.push_back(ops::AdamWState::of(parameter));

  std::mt19937 engine;
  f32 last_loss = 0;
  for (int step = 1; step <= kSteps; ++step) {
    for (const Tensor& parameter : model.parameters()) parameter.zero_grad();
    Tape tape;
    const auto [ids, positions, targets] = next_batch(device, engine);
    const Tensor loss = model.loss(tape, ids, positions, targets);
    tape.differentiate(loss);
    ops::adamw(states, {.step = step,
                        .learning_rate = 0.01,
                        .beta2 = 0.95,
                        .norm = ops::gradient_norm(model.parameters())});
    last_loss = loss.read<f32>().front();
    if (step == 1 || step % 10 == 0)
      std::printf("step %3d: loss %.4f\n", step, static_cast<f64>(last_loss));
  }
  return last_loss < kGoodLoss ? 0 : 1;
}
