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
  /// The options that are DSL code, after the tensors that they read. No call that has one is
  /// replayed, and the commands lack them.
  static constexpr std::tuple<> kHooks{};
  /// So many of the first options may be given without their names.
  static constexpr std::size_t kPositional = 0;

  /// Bit i is set if operand i is Weights, or if it is written.
  static constexpr unsigned kWeights = 0;
  static constexpr unsigned kWritten = 0;

  /// Unless an output is given; empty for that of the first operand.
  static std::optional<Type> result_type(const auto&... /*operands*/) { return std::nullopt; }
  /// Operands that do not fit each other may give anything, and are left for the op to refuse.
  static const Shape& result_shape(const Tensor& first, const auto&... /*others*/) {
    return first.shape();
  }
};

constexpr const char* kActivationHelp = "gelu is the tanh form";
constexpr const char* kEpsHelp = "added to the variance (default: 1e-5)";
constexpr const char* kInvariantHelp = "a row's bits do not depend on the rest of the batch";

struct Matmul : Usual {
  using Options = MatmulOptions;
  static constexpr const char* kName = "matmul";
  static constexpr const char* kDoc =
      "activation(alpha * a @ b + bias) + residual, with NumPy's rules for vectors and leading "
      "axes.\n\n"
      "`epilogue(x, row, col, *inputs)` is DSL code for each element, after the activation.";
  static constexpr std::array kOperands{"a", "b"};
  static constexpr std::tuple kOptions{
      Option{"bias", &Options::bias, "add a value to each column"},
      Option{"activation", &Options::activation, kActivationHelp},
      Option{"alpha", &Options::alpha, "a factor for the product (default: 1)"},
      Option{"residual", &Options::residual, "add a matrix last"},
      Option{"batch_invariant", &Options::batch_invariant, kInvariantHelp}};
  static constexpr std::tuple kHooks{Option{"inputs", &Options::inputs},
                                     Option{"epilogue", &Options::epilogue}};
  static constexpr auto kRun = matmul;

  static Shape result_shape(const Tensor& a, const Tensor& b);
};

/// The shape with another last size.
inline Shape ending_in(Shape shape, const Shape& other, std::size_t axis) {
  if (!shape.empty() && axis < other.size()) shape.back() = other[axis];
  return shape;
}

struct ScaledMatmul : Usual {
  using Options = ScaledMatmulOptions;
  static constexpr const char* kName = "scaled_matmul";
  static constexpr const char* kDoc =
      "a @ b for fp8 [m, k] and [k, n], as bf16 unless `out` has another type.\n\n"
      "The float32 scales are one each; or [m, 1] and [1, n]; or [m, k / 128] and "
      "[k / 128, n / 128].";
  static constexpr std::array kOperands{"a", "b", "a_scale", "b_scale"};
  static constexpr std::tuple kOptions{Option{"bias", &Options::bias}};
  static constexpr auto kRun = scaled_matmul;

  static std::optional<Type> result_type(const auto&... /*operands*/) { return Type::BF16; }
  static Shape result_shape(const Tensor& a, const Tensor& b, const auto&... /*scales*/) {
    return ending_in(a.shape(), b.shape(), 1);
  }
};

struct GroupedMatmul : Usual {
  static constexpr const char* kName = "grouped_matmul";
  static constexpr const char* kDoc =
      "Multiplies the rows of a [rows, k] that end at offsets[i] by b[i], of [groups, k, n].\n\n"
      "The int32 offsets are read on the device. Rows past the last give zeros.";
  static constexpr std::array kOperands{"a", "b", "offsets"};
  static constexpr auto kRun = [](const Tensor& a, const Tensor& b, const Tensor& offsets,
                                  const Options& options) {
    return grouped_matmul(a, b, offsets, options.into);
  };

  static Shape result_shape(const Tensor& a, const Tensor& b, const Tensor& /*offsets*/) {
    return ending_in(a.shape(), b.shape(), 2);
  }
};

struct Linear : Usual {
  using Options = LinearOptions;
  static constexpr const char* kName = "linear";
  static constexpr const char* kDoc =
      "activation(x @ w.T + bias) + residual, where w is an array, a Quantized or a constant().\n\n"
      "With `up`, the activation is multiplied by x @ up.T. With `norm`, x first goes through "
      "RMSNorm with that gamma. `prologue(x, rms, row, col, *inputs)` and "
      "`epilogue(x, row, col, *inputs)` are DSL code for each element of x and of the result.";
  static constexpr std::array kOperands{"x", "w"};
  static constexpr unsigned kWeights = 0b10;
  static constexpr std::tuple kOptions{
      Option{"bias", &Options::bias, "add a value to each column"},
      Option{"activation", &Options::activation, kActivationHelp},
      Option{"residual", &Options::residual, "add a matrix last"},
      Option{"up", &Options::up, "multiply the activation by a second product"},
      Option{"norm", &Options::norm, "apply RMSNorm to x first"},
      Option{"eps", &Options::eps, kEpsHelp},
      Option{"batch_invariant", &Options::batch_invariant, kInvariantHelp}};
  static constexpr std::tuple kHooks{Option{"inputs", &Options::inputs},
                                     Option{"prologue", &Options::prologue},
                                     Option{"epilogue", &Options::epilogue}};
  static constexpr std::size_t kPositional = 1;
  static constexpr auto kRun = linear;

  static Shape result_shape(const Tensor& x, const Weights& w) {
    return ending_in(x.shape(), w.shape(), 0);
  }
};

struct Rope : Usual {
  using Options = RopeOptions;
  static constexpr const char* kName = "rope";
  static constexpr const char* kDoc =
      "Turns each pair of [tokens, heads, head_dim] by its token's position.\n\n"
      "Feature i pairs with i + head_dim / 2, or if interleaved, 2i with 2i + 1.";
  static constexpr std::array kOperands{"x", "positions"};
  static constexpr std::tuple kOptions{
      Option{"base", &Options::base, "of the frequencies (default: 10000)"},
      Option{"interleaved", &Options::interleaved, "pair feature 2i with 2i + 1"},
      Option{"frequencies", &Options::frequencies}};
  static constexpr std::size_t kPositional = 3;
  static constexpr auto kRun = rope;
};

struct ProjectQkv : Usual {
  using Options = QkvOptions;
  static constexpr const char* kName = "project_qkv";
  static constexpr const char* kDoc =
      "The norm, the three products, RoPE, and the stores in the caches, for x of [tokens, depth]."
      "\n\nThe caches are [slots, kv_heads, head_dim]. It returns q, [tokens, heads, head_dim].";
  static constexpr std::array kOperands{"x", "wq", "wk", "wv", "positions", "k_cache", "v_cache"};
  static constexpr unsigned kWeights = 0b1110;
  static constexpr unsigned kWritten = 0b1100000;
  static constexpr std::tuple kOptions{Option{"norm", &Options::norm},
                                       Option{"eps", &Options::eps},
                                       Option{"q_bias", &Options::q_bias},
                                       Option{"k_bias", &Options::k_bias},
                                       Option{"v_bias", &Options::v_bias},
                                       Option{"q_norm", &Options::q_norm},
                                       Option{"k_norm", &Options::k_norm},
                                       Option{"base", &Options::base},
                                       Option{"interleaved", &Options::interleaved},
                                       Option{"frequencies", &Options::frequencies},
                                       Option{"slots", &Options::slots}};
  static constexpr auto kRun = project_qkv;

  static Shape result_shape(const Tensor& x, const Weights& wq, const Weights& /*wk*/,
                            const Weights& /*wv*/, const Tensor& /*positions*/,
                            const Tensor& k_cache, const Tensor& /*v_cache*/) {
    if (x.rank() != 2 || wq.shape().size() != 2 || k_cache.rank() != 3 || k_cache.size(2) == 0)
      return {};
    return {x.size(0), wq.shape()[0] / k_cache.size(2), k_cache.size(2)};
  }
};

struct Embedding : Usual {
  static constexpr const char* kName = "embedding";
  static constexpr const char* kDoc =
      "The rows of a table at int32 or int64 ids. A Quantized gives float32, unless `out` has "
      "another type.";
  static constexpr std::array kOperands{"table", "ids"};
  static constexpr unsigned kWeights = 0b1;
  static constexpr auto kRun = [](const Weights& table, const Tensor& ids, const Options& options) {
    return embedding(table, ids, options.into);
  };

  static std::optional<Type> result_type(const Weights& table, const Tensor& /*ids*/) {
    return table.quantized() ? Type::F32 : table.stored().type();
  }
  static Shape result_shape(const Weights& table, const Tensor& ids) {
    Shape shape = ids.shape();
    if (table.shape().size() == 2) shape.push_back(table.shape()[1]);
    return shape;
  }
};

struct AnyChoice : Usual {
  using Options = SampleOptions;

  static std::optional<Type> result_type(const Tensor& /*x*/) { return Type::S32; }
  static Shape result_shape(const Tensor& x) {
    return {x.shape().begin(), x.shape().end() - std::min(x.rank(), 1)};
  }
};

struct Argmax : AnyChoice {
  static constexpr const char* kName = "argmax";
  static constexpr const char* kDoc =
      "The int32 place of the first largest value along the last axis.";
  static constexpr auto kRun = [](const Tensor& x, const Options& options) {
    return argmax(x, options.into);
  };
};

struct Sample : AnyChoice {
  static constexpr const char* kName = "sample";
  static constexpr const char* kDoc =
      "An int32 for each row, drawn from the softmax of its logits.\n\n"
      "`offset` is one integer on the device, which is mixed with the seed and then advanced, so "
      "that a replayed graph draws afresh.";
  static constexpr std::array kOperands{"logits"};
  static constexpr std::tuple kOptions{
      Option{"temperature", &Options::temperature, "divides the logits (default: 1)"},
      Option{"top_k", &Options::top_k, "draw from only so many of the likeliest"},
      Option{"top_p", &Options::top_p, "draw from only the likeliest that make up this share"},
      Option{"seed", &Options::seed}, Option{"offset", &Options::offset, nullptr, Use::Written}};
  static constexpr std::size_t kPositional = 5;
  static constexpr auto kRun = sample;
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
  static constexpr std::tuple kHooks{Option{"inputs", &Options::inputs},
                                     Option{"score_mod", &Options::score_mod},
                                     Option{"mask_mod", &Options::mask_mod}};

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
      "last key. `score_mod(score, batch, head, query, key, *inputs)` and "
      "`mask_mod(batch, head, query, key, *inputs)` are DSL code.";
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
      Option{"eps", &Options::eps, kEpsHelp}, Option{"residual", &Options::residual},
      Option{"sum", &Options::sum, nullptr, Use::Written}};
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

/// ops::map() for any numbers. The function takes floats narrower than f32 widened, and bools as
/// u8. What it gives is converted to the type of the result.
Tensor map_values(const std::vector<Tensor>& inputs, const kernels::UntypedMapFunction& function,
                  const Into& into);

struct Copy : Usual {
  static constexpr const char* kName = "copy";
  static constexpr const char* kDoc =
      "A row-major copy, or into `out`, a copy that broadcasts and converts.";
};

}  // namespace ptxgen::ops::declared
