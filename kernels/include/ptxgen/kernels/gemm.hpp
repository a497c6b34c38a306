// C = epilogue(activation(alpha × A × B + beta × C + bias)) + residual, accumulated in f32.
// docs/kernels.md has the designs.
#pragma once

#include <array>
#include <optional>
#include <ptxgen/kernel.hpp>
#include <ptxgen/kernels/activation.hpp>
#include <ptxgen/tile/hook.hpp>
#include <ptxgen/tile/mma_atom.hpp>
#include <string>
#include <vector>

namespace ptxgen::kernels {

enum class GemmVariant : std::uint8_t {
  Auto,   ///< the TMA kernel if fit() finds that the call allows it, else TensorCore, else Tiled
  Tiled,  ///< f32 arithmetic on tiles of registers: any type, any target
  TensorCore,  ///< mma.sync: f16, or from sm_80, bf16
};

/// Larger tiles reuse more data, and smaller ones spread a small problem over more processors.
enum class TileSize : std::uint8_t { Small, Medium, Large };

/// How the TMA kernel divides C.
struct TmaTiling {
  int rows = 0;
  int cols = 0;
  bool ping_pong = false;  ///< each consumer has tiles of its own, and not half of every tile
  int blocks = 1;          ///< in a cluster; two share their tiles of B, or their MMAs
  bool swapped = false;    ///< the MMA computes Cᵀ, so that a tile can have fewer than 64 rows
  MmaAtom::Team team = MmaAtom::Team::Warpgroup;

  auto operator<=>(const TmaTiling&) const = default;
};

/// How a GEMM is computed, apart from what it computes.
struct GemmSchedule {
  TileSize tile = TileSize::Medium;
  /// If not 0, a matrix-vector kernel for up to this many rows of C, at most 4, replaces the tiles.
  int vector_rows = 0;
  /// If set, the kernel is the one that TMA feeds, with a block on each processor.
  std::optional<TmaTiling> tma{};
  /// Blocks share out K too. Their sums are added in a fixed order, so a call gives the same bits
  /// every time.
  bool splits = false;
  int processors = 0;  ///< that either of those two keeps busy

  std::string name() const;
  auto operator<=>(const GemmSchedule&) const = default;
};

/// Takes an element of C, its row and its column.
using GemmEpilogue = Hook<f32(f32, s32, s32)>;

/// The f32 factors of an fp8 product.
enum class GemmScaling : std::uint8_t {
  None,
  Outer,   ///< one for each row of A, and one for each column of B
  Blocks,  ///< one for each 1×128 of A, and one for each 128×128 of B
};
constexpr int kScaleBlock = 128;
constexpr int kMostGroups = 1024;

/// What is fixed when a GEMM is generated. Sizes and strides are not: one kernel takes them all.
struct GemmSpec {
  Type type = Type::F32;         ///< of A and B: F32, F16, BF16, or with only `trans_b`, an fp8
  std::optional<Type> output{};  ///< of C; that of A if not given
  bool trans_a = false;          ///< A is stored K×M
  bool trans_b = false;          ///< B is stored N×K
  bool bias = false;             ///< one value for each column of C
  Activation activation = Activation::None;
  GemmVariant variant = GemmVariant::Auto;
  /// One of tilings(), for fit() to take in place of its own choice.
  std::string tiling{};
  std::optional<Type> bias_type{};  ///< that of C if not given
  std::optional<Type> residual{};   ///< if given, calls have a residual of this type
  /// Has fit() choose so that a row's bits do not depend on the other rows or the batch. The
  /// inputs' alignment must be the same.
  bool batch_invariant = false;
  GemmEpilogue epilogue{};
  std::optional<Type> b_type{};  ///< if A is one fp8 and B the other
  GemmScaling scaling = GemmScaling::None;
  /// The batch counts only the matrices of B, each of which goes with some rows of one A and one C.
  bool grouped = false;

  // fit() sets the rest from a call. Leave them to it: they may change in any release.
  /// The bytes, a power of two up to 16, that divide the address, the strides and the length of a
  /// stored row of both A and B. A call that breaks the promise is refused.
  int input_alignment = 16;
  /// Likewise of C. The bias and the residual are aligned to as many elements.
  int output_alignment = 16;
  bool reads_c = true;  ///< if not, beta must be 0
  GemmSchedule schedule{};

  auto operator<=>(const GemmSpec&) const = default;
};

/// One row-major operand. Its strides count elements, and are dense if not given.
struct GemmOperand {
  DeviceSpan data{};
  std::optional<s64> row_stride{};    ///< the leading dimension
  std::optional<s64> batch_stride{};  ///< 0 uses one matrix for the whole batch
};

/// A matrix of factors, with as many rows and columns as its operand has of them.
struct GemmScale {
  DeviceSpan data{};
  std::array<s64, 2> strides{};  ///< in elements; 0 repeats one
};

/// What changes from call to call. Sizes and row strides are below 2^31.
struct GemmCall {
  GemmOperand a{};
  GemmOperand b{};
  GemmOperand c{};  ///< must not overlap A, B or the bias
  DeviceSpan bias{};
  s64 m = 0;
  s64 n = 0;
  s64 k = 0;
  s64 batch = 1;
  f32 alpha = 1;
  f32 beta = 0;                       ///< if 0, C is not read
  GemmOperand residual{};             ///< m×n; either C itself, or apart from it
  std::vector<HookOperand> inputs{};  ///< of the epilogue; apart from C
  GemmScale a_scale{};
  GemmScale b_scale{};
  /// s32 [batch], read when the kernel runs: the row at which each group ends. Rows past the last
  /// have a product of 0. Offsets that fall, or that pass m, fault.
  DeviceSpan offsets{};
};

/// The spec with the alignments that a call allows, and a tile that keeps `processors` busy.
/// Unless it is given a target, the spec suits them all.
GemmSpec fit(GemmSpec spec, const GemmCall& call, int processors, Target target = {});

/// The names of the tilings that can take a call, with fit()'s own choice first.
std::vector<std::string> tilings(const GemmSpec& spec, const GemmCall& call, int processors,
                                 Target target);
/// The name of the one that a fitted spec has.
std::string tiling_of(const GemmSpec& spec);

/// The variant that gemm() will generate. Throws ArgumentError if there is none.
GemmVariant choose_variant(const GemmSpec& spec, Target target);

/// Generates the kernel, whose entry is `gemm`. Throws ArgumentError.
Kernel gemm(const GemmSpec& spec, Target target);

/// The arguments with which to launch a kernel of that spec. Throws ArgumentError.
Arguments arguments(const GemmSpec& spec, const GemmCall& call);

}  // namespace ptxgen::kernels
