// Gradients, losses and the optimiser. docs/training.md is the guide.
#pragma once

#include <ptxgen/ops.hpp>

namespace ptxgen::ops {

struct CrossEntropyOptions {
  s64 ignore_index = -100;  ///< a target that leaves its row out
  Into into{};
};

/// The mean of -log softmax(logits)[target] over the rows that count, as one f32 with no axes. The
/// logits are [..., classes], and the targets s32 or s64 [...].
Tensor cross_entropy(const Tensor& logits, const Tensor& targets,
                     const CrossEntropyOptions& options = {});

struct LinearCrossEntropyOptions {
  s64 ignore_index = -100;
  /// The most bytes of logits, with their gradients, that exist at once. One row always may.
  s64 budget = s64{1} << 30;
  Into into{};
};

/// cross_entropy(x × wᵀ, targets) for w of [classes, depth], a chunk of rows at a time.
Tensor linear_cross_entropy(const Tensor& x, const Tensor& w, const Tensor& targets,
                            const LinearCrossEntropyOptions& options = {});

/// Each of these takes the arguments of its forward call, in which `into.out` is the result, and
/// has its gradient. It adds to the gradient of each input that has one, with the same bits from
/// run to run. The inputs must still hold what the forward call read.
///
/// An input that has a gradient and no derivative here, such as a mask, is an ArgumentError, and
/// so is a hook.
namespace backward {

enum class Update : std::uint8_t {
  Add,
  Replace,  ///< the gradients, which must then be distinct, need hold nothing at first
};

// These two work out the activation's argument again. To spare that, apply it with bias_activation.
void matmul(const Tensor& a, const Tensor& b, const MatmulOptions& options,
            Update update = Update::Add);
void linear(const Tensor& x, const Weights& w, const LinearOptions& options,
            Update update = Update::Add);
void bias_activation(const Tensor& x, const Tensor& bias, Activation activation, const Into& into,
                     Update update = Update::Add);

/// It needs the `log_sum_exp` that the forward call wrote, which may have a gradient too.
void attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options,
               Update update = Update::Add);
void packed_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                      const Tensor& query_offsets, const Tensor& key_offsets,
                      const AttentionOptions& options, Update update = Update::Add);

void softmax(const Tensor& x, const Into& into, Update update = Update::Add);
// A `sum` may have a gradient too, and is read in place of x and the residual.
void layer_norm(const Tensor& x, const NormOptions& options, Update update = Update::Add);
void rms_norm(const Tensor& x, const NormOptions& options, Update update = Update::Add);
void batch_norm(const Tensor& x, const BatchNormOptions& options, Update update = Update::Add);

void rope(const Tensor& x, const Tensor& positions, const RopeOptions& options,
          Update update = Update::Add);
void embedding(const Weights& table, const Tensor& ids, const Into& into,
               Update update = Update::Add);

void cross_entropy(const Tensor& logits, const Tensor& targets, const CrossEntropyOptions& options,
                   Update update = Update::Add);
void linear_cross_entropy(const Tensor& x, const Tensor& w, const Tensor& targets,
                          const LinearCrossEntropyOptions& options, Update update = Update::Add);

}  // namespace backward

/// The 2-norm of all their gradients together, as one f32 with no axes.
Tensor gradient_norm(const std::vector<Tensor>& parameters, const Into& into = {});

/// A parameter with its gradient, and what AdamW keeps for it. All are contiguous, and of one
/// shape.
struct AdamWState {
  Tensor parameter;
  Tensor master;  ///< f32: the parameter itself if that is, and otherwise what it is rounded from
  Tensor mean;    ///< f32, as is the next
  Tensor square;

  /// Before the first step.
  static AdamWState of(const Tensor& parameter);
};

struct AdamWOptions {
  s64 step = 1;  ///< counting this one
  f64 learning_rate = 1e-3;
  f64 beta1 = 0.9;
  f64 beta2 = 0.999;
  f64 eps = 1e-8;
  f64 weight_decay = 0.01;
  /// What gradient_norm() gave. With it, the gradients count as scaled down to at most `max_norm`.
  std::optional<Tensor> norm{};
  f32 max_norm = 1;
  std::optional<Stream> stream{};
};

/// One step of PyTorch's AdamW, on all the parameters in one launch. The gradients stay as they
/// are.
void adamw(const std::vector<AdamWState>& states, const AdamWOptions& options);

}  // namespace ptxgen::ops
