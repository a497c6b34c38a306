// Tensors in, tensors out. docs/ops.md is the guide.
//
// Each op picks a kernel, compiles it once, and queues it. Its tensors are f32, f16 or bf16, all of
// one type and device, with any strides. But an output, a bias, a residual, a gamma or a beta may
// be f32 in any op but attention. A mismatch throws ArgumentError or ShapeError, by name.
#pragma once

#include <ptxgen/kernels/attention.hpp>
#include <ptxgen/kernels/elementwise.hpp>
#include <ptxgen/kernels/gemm.hpp>
#include <ptxgen/kernels/linear.hpp>
#include <ptxgen/ops/tensor.hpp>
#include <ptxgen/ops/weights.hpp>
#include <tuple>

namespace ptxgen::ops {

using kernels::Activation;
using ptxgen::constant;
using ptxgen::quantize;

/// Where an op's result goes, and when. Each op's options end with one.
struct Into {
  /// Else a new tensor, from the pool on the stream. Like any output, it may be a view, and may
  /// overlap any input.
  std::optional<Tensor> out{};
  std::optional<Stream> stream{};  ///< else the device's default stream
};

struct MatmulOptions {
  std::optional<Tensor> bias{};  ///< [n]
  Activation activation = Activation::None;
  f32 alpha = 1;
  std::optional<Tensor> residual{};  ///< with the result's shape; it may be `into.out` itself
  /// A row's bits then do not depend on the other rows, or on the batch.
  bool batch_invariant = false;
  /// DSL code for each element, after the activation: `(x, row, col, inputs)`. It runs on the host
  /// at every call, and a kernel is compiled for each distinct trace that comes of it.
  kernels::GemmEpilogue::Function epilogue{};
  std::vector<Tensor> inputs{};  ///< that the epilogue reads; of any numbers
  Into into{};
};

/// epilogue(activation(alpha × a × b + bias)) + residual, for [..., m, k] and [..., k, n]. Leading
/// axes broadcast, and a vector stands for one row of a or one column of b, as in NumPy.
Tensor matmul(const Tensor& a, const Tensor& b, const MatmulOptions& options = {});

struct ScaledMatmulOptions {
  std::optional<Tensor> bias{};  ///< [n]
  Into into{};
};

/// a × b for [m, k] and [k, n] of e4m3 or e5m2, as bf16 unless `into.out` is f32 or f16. The scales
/// are f32: one each; or [m, 1] and [1, n]; or [m, k / 128] and [k / 128, n / 128], rounded up.
/// Unless b is column-major, it is copied first.
Tensor scaled_matmul(const Tensor& a, const Tensor& b, const Tensor& a_scale, const Tensor& b_scale,
                     const ScaledMatmulOptions& options = {});

/// For a of [rows, k] and b of [groups, k, n], with up to 1,024 groups. `offsets` is s32 [groups],
/// read on the device: the row at which each group ends. Rows past the last give zeros.
Tensor grouped_matmul(const Tensor& a, const Tensor& b, const Tensor& offsets,
                      const Into& into = {});

struct LinearOptions {
  std::optional<Tensor> bias{};  ///< [features]
  Activation activation = Activation::None;
  std::optional<Tensor> residual{};  ///< with the result's shape; it may be `into.out` itself
  std::optional<Weights> up{};       ///< the activation is multiplied by x × upᵀ
  std::optional<Tensor> norm{};      ///< [depth]: x first goes through RMSNorm with this gamma
  f32 eps = 1e-5F;
  /// A row's bits then do not depend on the other rows.
  bool batch_invariant = false;
  /// DSL code as for matmul's epilogue, for each element of x after any norm:
  /// `(x, root mean square of the row as given, row, col, inputs)`. Rows count over all leading
  /// axes.
  kernels::LinearPrologue::Function prologue{};
  kernels::GemmEpilogue::Function epilogue{};
  std::vector<Tensor> inputs{};  ///< that those two read
  Into into{};
};

/// epilogue(activation(x × wᵀ + bias)) + residual, for x of [..., depth] and w of [features,
/// depth]. Quantised weights are decoded to the type of x.
Tensor linear(const Tensor& x, const Weights& w, const LinearOptions& options = {});

struct RopeOptions {
  f64 base = 10000;
  bool interleaved = false;  ///< feature 2i pairs with 2i + 1, and not i with i + head_dim / 2
  /// f32 or f64 [head_dim / 2], in radians for each position, in place of base^(−2i / head_dim).
  std::optional<Tensor> frequencies{};
  Into into{};
};

/// Turns each pair of [tokens, heads, head_dim] by its token's position, an s32 or s64.
Tensor rope(const Tensor& x, const Tensor& positions, const RopeOptions& options = {});

struct QkvOptions {
  std::optional<Tensor> norm{};  ///< as for linear()
  f32 eps = 1e-5F;               ///< of all three norms
  std::optional<Tensor> q_bias{};
  std::optional<Tensor> k_bias{};
  std::optional<Tensor> v_bias{};
  /// [head_dim]: each head goes through RMSNorm with this gamma before RoPE.
  std::optional<Tensor> q_norm{};
  std::optional<Tensor> k_norm{};
  // As for rope().
  f64 base = 10000;
  bool interleaved = false;
  std::optional<Tensor> frequencies{};
  /// s32 or s64 [tokens]: each token's place in the caches, if that is not its position.
  std::optional<Tensor> slots{};
  Into into{};
};

/// All of a layer before its attention, for x of [tokens, depth]: the norm, the three products,
/// RoPE on q and k, and the stores of k and v in their caches. It returns q, [tokens, heads,
/// head_dim].
///
/// The caches are [slots, kv_heads, head_dim], with the last two axes dense. They may be fp8.
/// head_dim is 4, 8 or a multiple of 16, and with a head's norm, a power of two up to 128. A row of
/// x is a multiple of 16 bytes.
Tensor project_qkv(const Tensor& x, const Weights& wq, const Weights& wk, const Weights& wv,
                   const Tensor& positions, const Tensor& k_cache, const Tensor& v_cache,
                   const QkvOptions& options = {});

/// The rows of a table at some s32 or s64. A quantised table gives f32, unless `into.out` has
/// another type.
Tensor embedding(const Weights& table, const Tensor& ids, const Into& into = {});

/// The s32 place of the first largest value along the last axis. A NaN is the largest.
Tensor argmax(const Tensor& x, const Into& into = {});

struct SampleOptions {
  f32 temperature = 1;  ///< 0 gives argmax()
  s64 top_k = 0;        ///< if not 0, only so many of the likeliest, and their equals
  f32 top_p = 1;        ///< of those, the fewest that have this share, and their equals
  u64 seed = 0;
  /// One integer on the device that is mixed with the seed, and then advanced by 1.
  std::optional<Tensor> offset{};
  Into into{};
};

/// An s32 for each row, drawn from the softmax of its logits. A row with a NaN, or with only −∞,
/// gives −1.
Tensor sample(const Tensor& logits, const SampleOptions& options = {});

/// Adds to dense integers of 32 or 64 bits where they are, such as a graph's positions.
void advance(const Tensor& counters, s64 by = 1, const std::optional<Stream>& stream = {});

struct AttentionOptions {
  /// The last query lines up with the last key. A query that sees no key gives zeros.
  bool causal = false;
  std::optional<f32> scale{};  ///< else 1/√head_dim
  /// If not 0, a causal query sees only this many keys, its own among them.
  s64 window = 0;
  /// s32 [batch], read on the device: how many of the keys each sequence has.
  std::optional<Tensor> key_lengths{};
  /// s32 [batch, pages of a sequence]. With it, k and v are [pages, kv_heads, page_size, head_dim].
  std::optional<Tensor> block_table{};
  /// f32, with the shape of q less its last axis: receives the log of each sum of exp(score).
  std::optional<Tensor> log_sum_exp{};
  /// It broadcasts to [batch, heads, queries, keys]. Of bytes, it hides the keys at which it is 0.
  /// Of floats, it is added to the scores.
  std::optional<Tensor> mask{};
  /// Each score becomes softcap × tanh(score / softcap), before any mask.
  std::optional<f32> softcap{};
  /// f32 [heads]: one more logit for each head, which has no value.
  std::optional<Tensor> sinks{};
  /// A sequence's bits then do not depend on the rest of the batch.
  bool batch_invariant = false;
  /// DSL code as for matmul's epilogue: `(score, batch, head, query, key, inputs)`, after the
  /// softcap. The positions count from the start of their sequence.
  kernels::ScoreMod::Function score_mod{};
  /// `(batch, head, query, key, inputs)` says whether the query sees the key.
  kernels::MaskMod::Function mask_mod{};
  std::vector<Tensor> inputs{};  ///< that those two read
  Into into{};
};

/// softmax(scale × q × kᵀ) × v, for [batch, heads, positions, head_dim], or without the first one
/// or two axes. The heads of k and v divide those of q. The result has the head dimension of v.
/// k and v may both be e4m3, or e5m2.
Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options = {});

/// The same for sequences that lie end to end in [tokens, heads, head_dim]. The offsets are s32
/// [batch + 1], from 0, and are read on the device. Queries past the last sequence give zeros.
///
/// `log_sum_exp` is [heads, tokens]. It takes no key lengths, block table or mask.
Tensor packed_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                        const Tensor& query_offsets, const Tensor& key_offsets,
                        const AttentionOptions& options = {});

/// Over the last axis.
Tensor softmax(const Tensor& x, const Into& into = {});

struct NormOptions {
  std::optional<Tensor> gamma{};  ///< one value for each position of the normalised axis
  std::optional<Tensor> beta{};
  f32 eps = 1e-5F;
  std::optional<Tensor> residual{};  ///< added to x first
  std::optional<Tensor> sum{};       ///< receives x + residual; it may be either of them
  Into into{};
};

/// Over the last axis.
Tensor layer_norm(const Tensor& x, const NormOptions& options = {});
Tensor rms_norm(const Tensor& x, const NormOptions& options = {});

struct BatchNormOptions {
  std::optional<Tensor> gamma{};  ///< all four are [channels], of any floating-point type
  std::optional<Tensor> beta{};
  /// Give both, or neither to use the batch's own mean and biased variance.
  std::optional<Tensor> mean{};
  std::optional<Tensor> variance{};
  f32 eps = 1e-5F;
  Into into{};
};

/// Normalises each channel of [batch, channels, ...].
Tensor batch_norm(const Tensor& x, const BatchNormOptions& options = {});

/// activation(x + bias), where the bias broadcasts to x.
Tensor bias_activation(const Tensor& x, const Tensor& bias, Activation activation,
                       const Into& into = {});

/// One fused kernel that applies DSL code to each element of the inputs, which broadcast and may
/// differ in type. The result has the type of `into.out`, or else of the first input.
///
/// The function runs on the host at every call, and a kernel is compiled for each distinct text
/// that comes of it. So pass a number that varies as a tensor, not as a capture.
Tensor map(const std::vector<Tensor>& inputs, const kernels::MapFunction& function,
           const Into& into = {});

/// The same, for a function with one Val<f32> parameter for each input:
/// `map(std::tuple(x, y), [](auto a, auto b) { return a * b; })`.
template <std::same_as<Tensor>... Tensors, class Function>
Tensor map(const std::tuple<Tensors...>& inputs, const Function& function, const Into& into = {}) {
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    return map(
        std::vector<Tensor>{std::get<I>(inputs)...},
        [&](const Vals<f32>& values) -> Val<f32> { return function(values[I]...); }, into);
  }
  (std::index_sequence_for<Tensors...>());
}

/// A row-major copy, or into `out`, a copy that broadcasts and converts. It takes integers and
/// f64 too. A float that becomes an integer is rounded towards zero, and saturates.
Tensor copy(const Tensor& x, const Into& into = {});
/// A row-major copy in another type.
Tensor convert(const Tensor& x, Type type, const std::optional<Stream>& stream = {});

/// What ops have compiled and kept, on all devices, oldest first. They keep the 1,024 that were
/// used last.
std::vector<Module> cached_modules();
void clear_kernel_cache();

}  // namespace ptxgen::ops
