// x × Wᵀ for a model's weights, plain or quantised, with what comes before and after it fused in.
// docs/kernels.md has the design.
#pragma once

#include <ptxgen/kernels/gemm.hpp>
#include <ptxgen/kernels/rows.hpp>
#include <ptxgen/kernels/weight_format.hpp>

namespace ptxgen::kernels {

/// Takes an element of x, the root mean square of its row, its row and its column.
using LinearPrologue = Hook<f32(f32, f32, s32, s32)>;

/// RMSNorm without its gamma, for such a hook. Nothing overflows on the way.
Val<f32> rms_normalized(Arg<f32> x, Arg<f32> root_mean_square, f32 eps);
/// That as a whole prologue, whose gamma is the hooks' input of that number.
LinearPrologue::Function rms_norm_prologue(std::size_t gamma, f32 eps);

/// Changes two features of a head together, as RoPE does.
struct PairHook {
  /// Takes the two, the root mean square of their head, their row and the column of the first.
  using Function = std::function<std::pair<Val<f32>, Val<f32>>(
      const Val<f32>&, const Val<f32>&, const Val<f32>&, const Val<s32>&, const Val<s32>&,
      const HookTensors&)>;

  PairHook() = default;
  explicit PairHook(const Function& function, const std::vector<HookInput>& inputs = {},
                    Target target = {75});

  /// One for each result. What they have in common is emitted once.
  std::array<Hook<f32(f32, f32, f32, s32, s32)>, 2> results{};

  explicit operator bool() const { return static_cast<bool>(results[0]); }
  auto operator<=>(const PairHook&) const = default;
};

/// Takes a row of x, and gives the row of the output that it goes to. One outside that faults.
using RowPlacement = Hook<s32(s32)>;

/// How a linear kernel divides its work.
struct LinearSchedule {
  int features = 128;  ///< rows of the weights, for a block
  int tokens = 8;      ///< rows of x
  bool wgmma = false;
  int processors = 0;  ///< that the `wgmma` kernel keeps busy

  std::string name() const;
  auto operator<=>(const LinearSchedule&) const = default;
};

/// For each part: place(epilogue(pairs(activation(prologue(x) × Wᵀ + bias))) + residual).
struct LinearSpec {
  /// One matrix of weights, with an output of its own. The parts are all plain or all quantised.
  struct Part {
    std::optional<WeightFormat> format{};  ///< else the weights have the type of x
    Type output = Type::F32;               ///< F32, F16, BF16 or an fp8
    std::optional<Type> bias{};
    PairHook pairs{};
    RowPlacement place{};

    auto operator<=>(const Part&) const = default;
  };
  /// What a PairHook works on.
  struct Heads {
    int width = 0;             ///< 4, 8 or a multiple of 16
    bool interleaved = false;  ///< feature 2i pairs with 2i + 1, and not i with i + width / 2
    /// Only with this does the hook get a root mean square. The width is a power of two up to 128.
    bool are_measured = false;

    auto operator<=>(const Heads&) const = default;
  };
  static constexpr std::size_t kMostParts = 3;

  Type type = Type::F32;  ///< of x: F32, F16 or BF16
  int depth = 0;          ///< the length of its rows, a multiple of 16 bytes
  std::vector<Part> parts{};
  /// Each part has a second matrix in its format, whose product multiplies the activation.
  bool gated = false;
  Activation activation = Activation::None;
  std::optional<Type> residual{};  ///< only with one part
  bool reorders = false;           ///< calls have an `order`
  LinearPrologue prologue{};
  GemmEpilogue epilogue{};
  Heads heads{};
  std::vector<HookInput> inputs{};  ///< of all the hooks
  /// No earlier kernel writes the weights, so they are fetched while it ends.
  bool constant_weights = false;
  /// Has fit() choose so that a row's bits do not depend on the other rows.
  bool batch_invariant = false;
  /// One of tilings(), for fit() to take in place of its own choice.
  std::string tiling{};

  // fit() sets the rest from a call. Leave them to it: they may change in any release.
  bool stores_pairs = false;  ///< outputs, biases and the residual are aligned to two elements
  LinearSchedule schedule{};

  auto operator<=>(const LinearSpec&) const = default;
};

/// The rows of x and of plain weights begin at multiples of 16 bytes.
struct LinearCall {
  struct Part {
    RowOperand weights{};  ///< [features, depth], or what pack_weights() gives
    RowOperand up{};
    s64 features = 0;
    DeviceSpan bias{};
    RowOperand out{};
    s64 out_rows = 0;  ///< only with a placement
  };

  RowOperand x{};
  s64 tokens = 0;
  std::vector<Part> parts{};
  RowOperand residual{};  ///< either the output itself, or apart from it
  /// s32 [depth]: the column of x that goes with each column of the weights.
  DeviceSpan order{};
  std::vector<HookOperand> inputs{};
};

/// Whether a block can hold all of x, and so apply the prologue and the order at little cost. If
/// not, run linear_prologue() first, and leave both out of the spec.
bool fuses_prologue(const LinearSpec& spec, s64 tokens, Target target);

LinearSpec fit(LinearSpec spec, const LinearCall& call, int processors, Target target = {});
/// The names of the tilings that can take a call, with fit()'s own choice first.
std::vector<std::string> tilings(const LinearSpec& spec, const LinearCall& call, int processors,
                                 Target target);
inline std::string tiling_of(const LinearSpec& spec) { return spec.schedule.name(); }

/// Generates the kernel, whose entry is `linear`. Throws ArgumentError.
Kernel linear(const LinearSpec& spec, Target target);
Arguments arguments(const LinearSpec& spec, const LinearCall& call);

/// What comes before the product, as a kernel of its own.
struct PrologueSpec {
  Type type = Type::F32;
  int depth = 0;  ///< if that is a multiple of 16 bytes, the rows of x must be aligned to 16
  bool reorders = false;
  LinearPrologue prologue{};

  auto operator<=>(const PrologueSpec&) const = default;
};

struct PrologueCall {
  RowOperand x{};
  DeviceSpan y{};  ///< dense
  s64 tokens = 0;
  DeviceSpan order{};
  std::vector<HookOperand> inputs{};
};

/// Its entry is `linear_prologue`.
Kernel linear_prologue(const PrologueSpec& spec, Target target);
Arguments arguments(const PrologueSpec& spec, const PrologueCall& call);

}  // namespace ptxgen::kernels
