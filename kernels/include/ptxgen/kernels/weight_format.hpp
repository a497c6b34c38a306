// How quantised weights are stored, and what their bits mean. docs/models.md is the guide.
#pragma once

#include <array>
#include <ptxgen/tile/hook.hpp>
#include <string>
#include <vector>

namespace ptxgen::kernels {

/// Each weight is scale × (code − zero) + offset. The three are worked out, in registers, from
/// fields that neighbours along K share.
struct WeightFormat {
  enum class Codes : std::uint8_t { U4, U5, U6, S8, E2M1 };
  struct Field {
    int bits = 16;  ///< a power of two, up to 32
    int span = 32;  ///< the weights that share one: 16, 32, 64 or 128

    auto operator<=>(const Field&) const = default;
  };
  static constexpr std::size_t kMostFields = 3;
  /// Takes the fields, and 0 for each that the format lacks.
  using Term = Hook<f32(u32, u32, u32)>;

  std::string name{};
  Codes codes = Codes::U4;
  std::vector<Field> fields{};
  Term scale{};
  Term zero{};  ///< a whole number below 128, and only for unsigned codes; 0 if not given
  Term offset{};

  auto operator<=>(const WeightFormat&) const = default;
};

/// Consecutive weights of one row, one to an element, as a file is read into them.
struct WeightSlice {
  static constexpr int kDepth = 128;
  /// A row's length is a multiple of this, so its last slice may be used only in part.
  static constexpr int kRun = 32;

  std::array<u8, kDepth> codes{};
  /// For each field, a value for each of its spans.
  std::array<std::array<u32, kDepth / 16>, WeightFormat::kMostFields> fields{};
};

/// Fills in the slice of a row that begins at a column. Several threads may call it at once.
using WeightReader = std::function<void(s64 row, s64 first_col, WeightSlice& slice)>;

/// Rows are stored in strips of this many.
constexpr int kStripRows = 8;

/// The u64 in one strip of rows of that length. Throws ArgumentError for a format or a length that
/// no kernel takes.
s64 strip_words(const WeightFormat& format, s64 cols);
/// The strips of a matrix, one after another, in the order in which kernels read them.
std::vector<u64> pack_weights(const WeightFormat& format, s64 rows, s64 cols,
                              const WeightReader& read);

/// One of GGUF's block types.
struct GgufType {
  WeightFormat format;
  int block_depth;
  int block_bytes;
  /// Adds a block's weights to a slice, from its `first`th. A block of 256 gives the half that
  /// begins there, and a shorter one gives all, from that place in the slice.
  void (*read)(const u8* block, int first, WeightSlice& slice);

  /// q4_0, q5_0, q8_0, q4_k, q5_k, q6_k and mxfp4.
  static std::span<const GgufType> all();
  /// In either case. Throws ArgumentError.
  static const GgufType& named(std::string_view name);

  /// For rows of whole blocks, end to end, which must outlive it.
  WeightReader reader(const u8* blocks, s64 cols) const;
};

/// AWQ's and GPTQ's. Its fields are the scale, which is f16, bf16 or f32, and a zero of 4 bits.
WeightFormat int4_format(int span, Type scale = Type::F16);

}  // namespace ptxgen::kernels
