// The kernels behind <ptxgen/ops/training.hpp>. Each comment gives the arguments of a call.
//
// None uses a float atomic, and so the same call gives the same bits.
#pragma once

#include <ptxgen/kernels/activation.hpp>
#include <ptxgen/kernels/attention.hpp>
#include <variant>

namespace ptxgen::kernels {

/// The derivative of activate().
Val<f32> slope_of(Activation activation, const Val<f32>& x);

/// How a block shares out a dense row.
struct RowShare {
  int threads = 0;
  int width = 1;  ///< the elements of one access
  int held = 0;   ///< the accesses that a thread keeps in registers; with 0, each pass reads again

  /// `is_aligned` says that every array begins at a multiple of 16 bytes.
  static RowShare choose(s64 cols, Type type, bool is_aligned);
  auto operator<=>(const RowShare&) const = default;
};

/// `rows, cols, y, dy, dx`.
struct SoftmaxBackwardSpec {
  Type result;
  Type type;
  bool adds;  ///< to what the gradient holds
  RowShare share;

  auto operator<=>(const SoftmaxBackwardSpec&) const = default;
};

/// `rows, cols, blocks, eps, x, dy`, and then those of `residual, gamma, dsum, dx, dgamma, dbeta`
/// that it has. The last two are f32 [blocks, cols], and each block writes the sum over its rows.
struct NormBackwardSpec {
  bool is_centred;  ///< LayerNorm, and not RMSNorm
  Type x;
  Type dy;
  std::optional<Type> residual;
  std::optional<Type> gamma;
  std::optional<Type> dsum;  ///< is added to dx
  std::optional<Type> dx;
  bool adds;
  bool has_dgamma;
  bool has_dbeta;
  RowShare share;

  auto operator<=>(const NormBackwardSpec&) const = default;
};

/// `rows, cols, ignored, logits, targets`, and then f32 `losses`, or with a gradient, one f32
/// `factor` and `dlogits`. A target outside the row traps.
struct CrossEntropySpec {
  Type logits;
  Type targets;
  std::optional<Type> gradient;
  bool adds;
  RowShare share;

  auto operator<=>(const CrossEntropySpec&) const = default;
};

/// `tokens, depth, rows, blocks, ids, dy, dtable`. It adds to the last, which is f32.
struct EmbeddingBackwardSpec {
  Type ids;
  Type dy;

  auto operator<=>(const EmbeddingBackwardSpec&) const = default;
};

/// A table in device memory, with a row of these words for each of a model's parameters.
struct ParameterRow {
  u64 first_block;
  u64 count;
  u64 type;
  u64 gradient;
  // The rest are only for AdamW, and all but the first are f32.
  u64 values;
  u64 master;  ///< the same as `values`, if those are f32
  u64 mean;
  u64 square;

  static constexpr s64 kElementsInBlock = 8192;
};

/// `to, count`, and kWords words, of which it stores so many. Unlike a copy from the host, it needs
/// no memory there once it is queued.
struct WriteWordsSpec {
  static constexpr std::size_t kWords = 496;
  auto operator<=>(const WriteWordsSpec&) const = default;
};

/// `parameters, blocks, table`. The norm's kernel then takes f32 `squares`, one for each block.
/// AdamW takes `decay, 1 - beta1, 1 - beta2, step_size, root_correction, eps`, and if it clips,
/// `max_norm` and one f32 `norm`.
struct ParametersSpec {
  bool is_adamw;
  bool clips;
  std::vector<Type> types;
  int width;  ///< the elements of one access, which divide every count

  auto operator<=>(const ParametersSpec&) const = default;
};

/// Attention's backward pass has one main loop, which keeps one side's tiles and streams the
/// other's. Running it once for each side costs two more MMAs in five, and needs no atomics.
struct AttentionBackwardSpec {
  enum class Pass : std::uint8_t {
    Statistics,  ///< each query's log-sum-exp, and scale × the sum of dO × O
    Totals,      ///< 1 / the sum of its weights, which a huge mask can round out of the log-sum-exp
    Q,
    K,
    V,
    KV,
  };

  AttentionSpec forward;
  Pass pass;
  bool adds = false;
  bool wgmma = false;
  bool has_dlse = false;

  auto operator<=>(const AttentionBackwardSpec&) const = default;
};

/// All the arrays of four axes have rows that are aligned to 16 bytes.
struct AttentionBackwardCall {
  AttentionCall forward;  ///< with dO as its `o`
  AttentionOperand o{};
  AttentionOperand dq{};
  AttentionOperand dk{};
  AttentionOperand dv{};
  DeviceSpan log_sum_exp{};  ///< dense f32 [batch, heads, queries], as is the next
  DeviceSpan dlse{};
  DeviceSpan statistics{};  ///< scratch memory

  /// The floats of that.
  s64 statistics_count() const;
};

/// The launches that give those of the gradients that the call has, in order.
std::vector<AttentionBackwardSpec> backward_passes(const AttentionSpec& spec,
                                                   const AttentionBackwardCall& call, bool adds,
                                                   Target target);
Arguments arguments(const AttentionBackwardSpec& spec, const AttentionBackwardCall& call);

Kernel generate(const SoftmaxBackwardSpec& spec, Target target);
Kernel generate(const NormBackwardSpec& spec, Target target);
Kernel generate(const CrossEntropySpec& spec, Target target);
Kernel generate(const EmbeddingBackwardSpec& spec, Target target);
Kernel generate(const WriteWordsSpec& spec, Target target);
Kernel generate(const ParametersSpec& spec, Target target);
Kernel generate(const AttentionBackwardSpec& spec, Target target);

using TrainingSpec =
    std::variant<SoftmaxBackwardSpec, NormBackwardSpec, CrossEntropySpec, EmbeddingBackwardSpec,
                 WriteWordsSpec, ParametersSpec, AttentionBackwardSpec>;

}  // namespace ptxgen::kernels
