// Each op's operands and options, said once. The key of a repeated call, the Python function and
// the commands' flags all follow from these.
#pragma once

#include <array>
#include <ptxgen/ops.hpp>

namespace ptxgen::ops::declared {

enum class Use : std::uint8_t {
  Read,
  Written,
  Flags,  ///< read, and may be of bools
};

template <class Options, class T>
struct Option {
  const char* name;
  T Options::*member;
  /// For the commands, which lack an option that has none.
  const char* help = nullptr;
  Use use = Use::Read;
};

template <class Options, class T, class... Rest>
Option(const char*, T Options::*, Rest...) -> Option<Options, T>;

template <class Op, class Visit>
void for_each_option(const Visit& visit) {
  std::apply([&](const auto&... options) { (visit(options), ...); }, Op::kOptions);
}

/// What holds unless an op says otherwise.
struct Usual {
  struct Options {
    Into into{};
  };
  static constexpr std::array kOperands{"x"};
  static constexpr std::tuple<> kOptions{};
  /// So many of the first options may be given without their names.
  static constexpr std::size_t kPositional = 0;

  /// Operands that do not fit each other may give anything, and are left for the op to refuse.
  static const Shape& result_shape(const Tensor& first, const auto&... /*others*/) {
    return first.shape();
  }
};

constexpr const char* kActivationHelp = "gelu is the tanh form";
constexpr const char* kInvariantHelp = "a row's bits do not depend on the rest of the batch";

struct Matmul : Usual {
  using Options = MatmulOptions;
  static constexpr const char* kName = "matmul";
  static constexpr const char* kDoc =
      "activation(alpha * a @ b + bias) + residual, with NumPy's rules for vectors and leading "
      "axes.";
  static constexpr std::array kOperands{"a", "b"};
  static constexpr std::tuple kOptions{
      Option{"bias", &Options::bias, "add a value to each column"},
      Option{"activation", &Options::activation, kActivationHelp},
      Option{"alpha", &Options::alpha, "a factor for the product (default: 1)"},
      Option{"residual", &Options::residual, "add a matrix last"},
      Option{"batch_invariant", &Options::batch_invariant, kInvariantHelp}};
  static constexpr auto kRun = matmul;

  static Shape result_shape(const Tensor& a, const Tensor& b);
};

struct AnyAttention : Usual {
  using Options = AttentionOptions;
  static constexpr std::tuple kOptions{
      Option{"causal", &Options::causal, "no query sees a later key; the last ones line up"},
      Option{"scale", &Options::scale, "of the scores (default: 1/sqrt(head-dim))"},
      Option{"window", &Options::window, "a causal query sees only this many keys"},
      Option{"log_sum_exp", &Options::log_sum_exp, nullptr, Use::Written},
      Option{"softcap", &Options::softcap, "each score becomes X * tanh(score / X)"},
      Option{"sinks", &Options::sinks, "one more logit for each head, which has no value"},
      Option{"batch_invariant", &Options::batch_invariant, kInvariantHelp}};

  static Shape result_shape(const Tensor& q, const Tensor& /*k*/, const Tensor& v,
                            const auto&... /*offsets*/) {
    Shape shape = q.shape();
    if (q.rank() != 0 && v.rank() != 0) shape.back() = v.size(-1);
    return shape;
  }
};

struct Attention : AnyAttention {
  static constexpr const char* kName = "attention";
  static constexpr const char* kDoc =
      "softmax(scale * q @ k.T) @ v, for [batch, heads, positions, head_dim], or without the first "
      "one or two axes.\n\n"
      "The heads of k and v divide those of q. With `causal`, the last query lines up with the "
      "last key.";
  static constexpr std::array kOperands{"q", "k", "v"};
  static constexpr auto kOptions = std::tuple_cat(
      AnyAttention::kOptions,
      std::tuple{Option{"key_lengths", &Options::key_lengths},
                 Option{"block_table", &Options::block_table},
                 Option{"mask", &Options::mask, "add a value for each query and key", Use::Flags}});
  static constexpr auto kRun = attention;
};

struct PackedAttention : AnyAttention {
  static constexpr const char* kName = "packed_attention";
  static constexpr const char* kDoc =
      "attention for sequences that lie end to end in [tokens, heads, head_dim].\n\n"
      "The offsets are int32 [batch + 1], as FlashAttention's cu_seqlens.";
  static constexpr std::array kOperands{"q", "k", "v", "query_offsets", "key_offsets"};
  static constexpr auto kRun = packed_attention;
};

struct Softmax : Usual {
  using Options = NormOptions;
  static constexpr const char* kName = "softmax";
  static constexpr const char* kDoc = "Over the last axis.";
  static constexpr auto kRun = [](const Tensor& x, const Options& options) {
    return softmax(x, options.into);
  };
};

struct AnyNorm : Usual {
  using Options = NormOptions;
  static constexpr const char* kDoc =
      "Over the last axis. `residual` is added to x first, and `sum` receives that sum.";
  static constexpr std::tuple kOptions{
      Option{"gamma", &Options::gamma}, Option{"beta", &Options::beta},
      Option{"eps", &Options::eps, "added to the variance (default: 1e-5)"},
      Option{"residual", &Options::residual}, Option{"sum", &Options::sum, nullptr, Use::Written}};
  static constexpr std::size_t kPositional = 2;
};

struct LayerNorm : AnyNorm {
  static constexpr const char* kName = "layer_norm";
  static constexpr auto kRun = layer_norm;
};

struct RmsNorm : AnyNorm {
  static constexpr const char* kName = "rms_norm";
  static constexpr auto kRun = rms_norm;
};

struct BiasActivation : Usual {
  struct Options {
    Activation activation = Activation::None;
    Into into{};
  };
  static constexpr const char* kName = "bias_activation";
  static constexpr const char* kDoc =
      "activation(x + bias), where the bias broadcasts to x. 'gelu' is the tanh form.";
  static constexpr std::array kOperands{"x", "bias"};
  static constexpr std::tuple kOptions{Option{"activation", &Options::activation, kActivationHelp}};
  static constexpr std::size_t kPositional = 1;
  static constexpr auto kRun = [](const Tensor& x, const Tensor& bias, const Options& options) {
    return bias_activation(x, bias, options.activation, options.into);
  };
};

struct Copy : Usual {
  static constexpr const char* kName = "copy";
  static constexpr const char* kDoc =
      "A row-major copy, or into `out`, a copy that broadcasts and converts.";
};

}  // namespace ptxgen::ops::declared
