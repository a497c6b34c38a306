// Softmax and the norms, over each row of a matrix, computed in f32.
#pragma once

#include <optional>
#include <ptxgen/kernel.hpp>

namespace ptxgen::kernels {

enum class RowOperation : std::uint8_t {
  Softmax,
  LayerNorm,  ///< (x - mean) / √(variance + eps) × gamma + beta
  RmsNorm,    ///< x / √(mean of x² + eps) × gamma + beta
};

struct RowSpec {
  RowOperation operation = RowOperation::Softmax;
  Type type = Type::F32;  ///< F32, F16 or BF16
  /// The operands that are f32 instead.
  struct InF32 {
    bool y = false;
    bool gamma = false;
    bool beta = false;
    bool residual = false;
    bool sum = false;

    auto operator<=>(const InF32&) const = default;
  } in_f32{};

  // fit() sets the rest from a call. Leave them to it: they may change in any release.
  bool gamma = false;
  bool beta = false;
  bool residual = false;
  bool sum = false;
  /// The bytes, a power of two up to 16, that divide every address, stride and row length. An
  /// operand in f32 is aligned to as many elements, or to 16 bytes.
  int alignment = 16;
  /// The longest row, a power of two, which is then read once and held in registers: from sm_90,
  /// those of up to eight blocks. With 0, a row of any length is read twice.
  int capacity = 0;
  /// For softmax: rows may begin and end anywhere, so long as those of x and y begin equally far
  /// past a multiple of `alignment`. Their first and last few elements go one at a time.
  bool peels = false;

  auto operator<=>(const RowSpec&) const = default;
};

/// Rows of contiguous elements, `stride` elements apart; dense if that is not given.
struct RowOperand {
  DeviceSpan data{};
  std::optional<s64> stride{};
};

/// An output may be the very same memory as an input. The norms' last four are optional.
struct RowCall {
  RowOperand x{};
  RowOperand y{};
  s64 rows = 0;
  s64 cols = 0;
  f32 eps = 1e-5F;
  DeviceSpan gamma{};
  DeviceSpan beta{};
  RowOperand residual{};  ///< added to x before the norm
  RowOperand sum{};       ///< receives x + residual
};

/// Unless it is given a target, the spec suits them all.
RowSpec fit(RowSpec spec, const RowCall& call, Target target = {});

/// Generates the kernel, whose entry is `softmax`, `layernorm` or `rmsnorm`. Throws ArgumentError.
Kernel row_kernel(const RowSpec& spec, Target target);

Arguments arguments(const RowSpec& spec, const RowCall& call);

}  // namespace ptxgen::kernels
