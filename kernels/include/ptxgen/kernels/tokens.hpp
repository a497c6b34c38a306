// What a language model does to a token beside its products: looking it up, RoPE, and choosing the
// next. Each generator throws ArgumentError, and its entry has its name.
#pragma once

#include <ptxgen/kernels/rows.hpp>
#include <ptxgen/kernels/weight_format.hpp>

namespace ptxgen::kernels {

struct EmbeddingSpec {
  Type table = Type::F32;                ///< F32, F16, BF16 or an fp8, unless there is a format
  std::optional<WeightFormat> format{};  ///< then the table is what pack_weights() gives
  Type output = Type::F32;
  Type ids = Type::S32;  ///< or S64
  int depth = 0;         ///< the length of a row
  bool reorders = false;
  bool aligned = true;  ///< all rows begin and end at multiples of 16 bytes

  auto operator<=>(const EmbeddingSpec&) const = default;
};

struct EmbeddingCall {
  RowOperand table{};
  s64 rows = 0;
  DeviceSpan ids{};  ///< one outside the table faults
  s64 count = 0;
  RowOperand out{};
  DeviceSpan order{};  ///< s32 [depth]: the column of `out` for each column of a quantised table
};

Kernel embedding(const EmbeddingSpec& spec, Target target);
Arguments arguments(const EmbeddingSpec& spec, const EmbeddingCall& call);

/// base^(−2 × pair / width), in radians for each position.
Val<f64> rope_frequency(f64 base, int width, Arg<u32> pair);

/// A rotation by position × frequency. Whole turns are taken away in f64, so that it is as good at
/// a position of millions as at 1.
class Rotation {
 public:
  Rotation(Arg<f64> position, Arg<f64> frequency);
  std::pair<Val<f32>, Val<f32>> operator()(Arg<f32> first, Arg<f32> second) const;

 private:
  explicit Rotation(const Val<f32>& angle) : sine_(sin_approx(angle)), cosine_(cos_approx(angle)) {}

  Val<f32> sine_;
  Val<f32> cosine_;
};

struct RopeSpec {
  Type type = Type::F32;
  Type output = Type::F32;
  Type positions = Type::S32;  ///< or S64
  int width = 64;              ///< of a head; even
  bool interleaved = false;    ///< feature 2i pairs with 2i + 1, and not i with i + width / 2
  f64 base = 10000;
  std::optional<Type> frequencies{};  ///< F32 or F64, for a table in place of the base
  bool aligned = false;               ///< both halves of every head begin at multiples of 16 bytes

  auto operator<=>(const RopeSpec&) const = default;
};

struct RopeCall {
  /// [tokens, heads, width], whose last axis is contiguous.
  struct Operand {
    DeviceSpan data{};
    s64 token_stride = 0;
    s64 head_stride = 0;
  };

  Operand x{};
  Operand y{};  ///< x itself, or apart from it
  s64 tokens = 0;
  s64 heads = 0;
  DeviceSpan positions{};
  DeviceSpan frequencies{};
};

Kernel rope(const RopeSpec& spec, Target target);
Arguments arguments(const RopeSpec& spec, const RopeCall& call);

/// Chooses a column of each row: `argmax`, or with `draws`, `sample`.
struct ChoiceSpec {
  Type type = Type::F32;
  bool draws = false;

  // fit() sets the rest from a call. Leave them to it: they may change in any release.
  bool top_k = false;
  bool top_p = false;
  std::optional<Type> offset{};
  int alignment = 16;
  int threads = 1024;

  auto operator<=>(const ChoiceSpec&) const = default;
};

struct ChoiceCall {
  RowOperand x{};
  DeviceSpan chosen{};  ///< s32 [rows]
  s64 rows = 0;
  s64 cols = 0;
  f32 temperature = 1;  ///< above 0
  s64 top_k = 0;
  f32 top_p = 1;
  u64 seed = 0;
  DeviceSpan offset{};  ///< an integer of 32 or 64 bits, which is only read
  Type offset_type = Type::S64;
};

ChoiceSpec fit(ChoiceSpec spec, const ChoiceCall& call);
Kernel choose(const ChoiceSpec& spec, Target target);
Arguments arguments(const ChoiceSpec& spec, const ChoiceCall& call);

/// Adds to each of some integers of 32 or 64 bits. It takes them, their count and an s64.
Kernel advance(Type type, Target target);

}  // namespace ptxgen::kernels
