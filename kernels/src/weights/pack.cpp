#include <algorithm>
#include <cstring>
#include <future>
#include <thread>

#include "checks.hpp"
#include "weights/layout.hpp"

namespace ptxgen::kernels {
namespace {

using Codes = WeightFormat::Codes;

/// Fewer weights than this are not worth a thread.
constexpr s64 kLeastShare = 1 << 20;

void check_format(const WeightFormat& format) {
  const auto refuse = [&](std::string_view reason) {
    throw ArgumentError(fmt::format("the weight format '{}' {}", format.name, reason));
  };
  if (format.fields.size() > WeightFormat::kMostFields) refuse("has more than 3 fields");
  for (const auto& [bits, span] : format.fields) {
    if (bits < 1 || 32 % bits != 0 || span < 16 || WeightSlice::kDepth % span != 0)
      refuse("needs fields of 1, 2, 4, 8, 16 or 32 bits, each for 16, 32, 64 or 128 weights");
  }
  if (!format.scale) refuse("has no scale");
  if (format.zero && (format.codes == Codes::S8 || format.codes == Codes::E2M1))
    refuse("has a zero, which only unsigned codes take");
}

void merge_bits(std::byte* bytes, int first_bit, u32 value) {
  std::byte* at = bytes + std::ptrdiff_t{first_bit} / 32 * 4;
  u32 word = 0;
  std::memcpy(&word, at, sizeof word);
  word |= value << first_bit % 32;
  std::memcpy(at, &word, sizeof word);
}

void pack_run(const SliceLayout& layout, const u8* codes, int row, int run, std::byte* slice) {
  const int low_bits = layout.low_bits;
  const int high_bits = layout.high_bits;
  std::array<std::array<u32, 4>, 2> low{};
  std::array<u32, 2> high{};
  for (int slot = 0; slot < 4; ++slot) {
    const u8* eight = codes + std::ptrdiff_t{8} * SliceLayout::eight_in(slot, run);
    for (std::size_t quad = 0; quad < 4; ++quad) {
      const u32 pair = eight[2 * quad] | u32{eight[2 * quad + 1]} << 16;
      const auto place = static_cast<std::size_t>(slot) * static_cast<std::size_t>(low_bits);
      low[place / 16][quad] |= (pair & ((0x10001U << low_bits) - 0x10001)) << place % 16;
      const auto high_place =
          (4 * quad + static_cast<std::size_t>(slot)) * static_cast<std::size_t>(high_bits);
      high[high_place / 16] |= (pair >> 4 & ((0x10001U << high_bits) - 0x10001)) << high_place % 16;
    }
  }
  for (std::size_t plane = 0; std::cmp_less(plane, low_bits / 4); ++plane)
    std::memcpy(slice + layout.low_offset(row, run) + plane * SliceLayout::kPlaneBytes, &low[plane],
                16);
  for (int plane = 0; plane < high_bits; ++plane)
    std::memcpy(slice + SliceLayout::high_offset(row, run, plane), high.data() + plane, 4);
}

void pack_row(const WeightFormat& format, const SliceLayout& layout, const WeightSlice& weights,
              int row, int runs, std::byte* slice) {
  for (std::size_t field = 0; field < format.fields.size(); ++field) {
    const auto [bits, span] = format.fields[field];
    const int in_row = WeightSlice::kDepth / span;
    for (int i = 0; i < in_row; ++i) {
      merge_bits(slice + layout.field_offsets[field], (row * in_row + i) * bits,
                 weights.fields[field][static_cast<std::size_t>(i)] & ~0U >> (32 - bits));
    }
  }
  for (int run = 0; run < runs; ++run)
    pack_run(layout, &weights.codes[static_cast<std::size_t>(run) * WeightSlice::kRun], row, run,
             slice);
}

}  // namespace

SliceLayout::SliceLayout(const WeightFormat& format)
    : low_bits(format.codes == Codes::S8 ? 8 : 4),
      high_bits(format.codes == Codes::U5   ? 1
                : format.codes == Codes::U6 ? 2
                                            : 0),
      header_bytes(high_bits * kPlaneBytes) {
  check_format(format);
  for (const auto& [bits, span] : format.fields) {
    field_offsets.push_back(header_bytes);
    header_bytes += round_up(bits * WeightSlice::kDepth / span, 4);
  }
  header_bytes = round_up(header_bytes, 16);
}

s64 strip_words(const WeightFormat& format, s64 cols) {
  if (cols < 1 || cols > kMaxSize / 2 || cols % WeightSlice::kRun != 0) {
    throw ShapeError(fmt::format("a row of {} weights has a multiple of 32 below 2^30, not {}",
                                 format.name, cols));
  }
  return SliceLayout(format).strip_bytes(cols) / size_of(Type::U64);
}

std::vector<u64> pack_weights(const WeightFormat& format, s64 rows, s64 cols,
                              const WeightReader& read) {
  check_range(format.name, "the number of rows", rows);
  const SliceLayout layout(format);
  const s64 words = strip_words(format, cols);
  const s64 strips = ceil_div<s64>(rows, kStripRows);
  std::vector<u64> packed(static_cast<std::size_t>(strips * words));

  const auto pack_strips = [&](s64 first, s64 end) {
    for (s64 strip = first; strip < end; ++strip) {
      auto* slice = reinterpret_cast<std::byte*>(packed.data() + strip * words);
      for (s64 col = 0; col < cols; col += WeightSlice::kDepth) {
        const auto runs =
            static_cast<int>(std::min<s64>(cols - col, WeightSlice::kDepth) / WeightSlice::kRun);
        for (int row = 0; row < kStripRows && strip * kStripRows + row < rows; ++row) {
          WeightSlice weights;
          read(strip * kStripRows + row, col, weights);
          pack_row(format, layout, weights, row, runs,
                   slice + col / WeightSlice::kDepth * layout.bytes());
        }
      }
    }
  };
  const s64 shares = std::clamp<s64>(rows * cols / kLeastShare, 1,
                                     std::max(std::thread::hardware_concurrency(), 1U));
  std::vector<std::future<void>> others;
  for (s64 share = 1; share < shares; ++share)
    others.push_back(
        std::async(pack_strips, strips * share / shares, strips * (share + 1) / shares));
  pack_strips(0, strips / shares);
  for (std::future<void>& other : others) other.get();
  return packed;
}

}  // namespace ptxgen::kernels
