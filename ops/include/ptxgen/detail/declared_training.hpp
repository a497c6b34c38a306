// The declarations of <ptxgen/ops/training.hpp>, as in declared_ops.hpp.
#pragma once

#include <ptxgen/detail/declared_ops.hpp>
#include <ptxgen/ops/training.hpp>

namespace ptxgen::ops::declared {

struct AnyLoss : Usual {
  static std::optional<Type> result_type(const auto&... /*operands*/) { return Type::F32; }
  static Shape result_shape(const auto&... /*operands*/) { return {}; }
};

struct CrossEntropy : AnyLoss {
  using Options = CrossEntropyOptions;
  static constexpr const char* kName = "cross_entropy";
  static constexpr const char* kDoc =
      "The mean loss, as float32, for logits [..., classes] and int32 or int64 targets [...].";
  static constexpr std::array kOperands{"logits", "targets"};
  static constexpr std::tuple kOptions{Option{"ignore_index", &Options::ignore_index}};
  static constexpr std::size_t kPositional = 1;
  static constexpr auto kRun = cross_entropy;
};

struct LinearCrossEntropy : AnyLoss {
  using Options = LinearCrossEntropyOptions;
  static constexpr const char* kName = "linear_cross_entropy";
  static constexpr const char* kDoc =
      "cross_entropy(x @ w.T, targets), in chunks of rows whose logits take at most `budget` "
      "bytes.";
  static constexpr std::array kOperands{"x", "w", "targets"};
  static constexpr std::tuple kOptions{Option{"ignore_index", &Options::ignore_index},
                                       Option{"budget", &Options::budget}};
  static constexpr std::size_t kPositional = 1;
  static constexpr auto kRun = linear_cross_entropy;
};

struct BatchNorm : Usual {
  using Options = BatchNormOptions;
  static constexpr const char* kName = "batch_norm";
  static constexpr const char* kDoc =
      "Normalises each channel of [batch, channels, ...], by the batch's own statistics unless "
      "`mean` and `variance` are given.";
  static constexpr std::tuple kOptions{
      Option{"gamma", &Options::gamma}, Option{"beta", &Options::beta},
      Option{"mean", &Options::mean}, Option{"variance", &Options::variance},
      Option{"eps", &Options::eps}};
  static constexpr std::size_t kPositional = 2;
  static constexpr auto kRun = batch_norm;
};

/// An op's backward pass, which takes its operands, its options and an Update.
template <class Op>
constexpr std::nullptr_t kBackward = nullptr;
template <>
inline constexpr auto kBackward<Matmul> = backward::matmul;
template <>
inline constexpr auto kBackward<Linear> = backward::linear;
template <>
inline constexpr auto kBackward<Attention> = backward::attention;
template <>
inline constexpr auto kBackward<PackedAttention> = backward::packed_attention;
template <>
inline constexpr auto kBackward<LayerNorm> = backward::layer_norm;
template <>
inline constexpr auto kBackward<RmsNorm> = backward::rms_norm;
template <>
inline constexpr auto kBackward<BatchNorm> = backward::batch_norm;
template <>
inline constexpr auto kBackward<Rope> = backward::rope;
template <>
inline constexpr auto kBackward<CrossEntropy> = backward::cross_entropy;
template <>
inline constexpr auto kBackward<LinearCrossEntropy> = backward::linear_cross_entropy;
template <>
inline constexpr auto kBackward<Softmax> =
    [](const Tensor& x, const Softmax::Options& options, backward::Update update) {
      backward::softmax(x, options.into, update);
    };
template <>
inline constexpr auto kBackward<Embedding> =
    [](const Weights& table, const Tensor& ids, const Embedding::Options& options,
       backward::Update update) { backward::embedding(table, ids, options.into, update); };
template <>
inline constexpr auto kBackward<BiasActivation> = [](const Tensor& x, const Tensor& bias,
                                                     const BiasActivation::Options& options,
                                                     backward::Update update) {
  backward::bias_activation(x, bias, options.activation, options.into, update);
};

}  // namespace ptxgen::ops::declared
