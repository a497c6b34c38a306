// How `wgmma` and `tcgen05.mma` are told where their operands lie in shared memory.
#pragma once

#include <ptxgen/dsl/math.hpp>
#include <ptxgen/tile/mma_atom.hpp>
#include <ptxgen/tile/tensor_map.hpp>

#include "dsl/emitter.hpp"
#include "tile/axes.hpp"

namespace ptxgen {

/// The matrix descriptors of an operand whose columns are the summed dimension: A, or B transposed.
class Descriptors {
 public:
  /// `first_row` is a multiple of 64.
  Descriptors(const AsyncTile& tile, const Val<u32>& first_row, MmaAtom::Team team, Site site)
      : format_(checked(tile.format(), site)),
        lower_(lower_word(tile, first_row)),
        version_(team == MmaAtom::Team::Thread ? 1 : 0) {}

  /// Of the slice that begins at a column, some rows below the first.
  Val<u64> at(int row, int col) const {
    const int width = panel_width(format_);
    const u64 swizzle = width == 128 ? 1 : width == 64 ? 2 : 3;
    const u64 between_eight_lines = static_cast<u64>(8 * width / kUnit);
    return cast<u64>(lower_ + offset_of(row, col) / kUnit) |
           (swizzle << 62 | version_ << 46 | between_eight_lines << 32);
  }

 private:
  static constexpr int kRows = 64;
  static constexpr int kUnit = 16;
  static constexpr u32 kAddressMask = 0x3ffff;

  static const TileFormat& checked(const TileFormat& format, Site site) {
    const bool is_k_major_fp8 = is_fp8(format.element) && format.layout == Layout::RowMajor;
    if (format.padding || panel_width(format) < 32 ||
        !(detail::is_half(format.element) || is_k_major_fp8)) {
      throw BuildError(site,
                       "an asynchronous MMA takes swizzled tiles of f16, bf16 or K-major fp8, in "
                       "multiples of 32 "
                       "bytes a line");
    }
    return format;
  }

  int panel_bytes() const { return axes_of(format_).outer * panel_width(format_); }

  /// Before the swizzle, which the hardware applies to the whole address.
  int offset_of(int row, int col) const {
    const int width = panel_width(format_);
    const Axes<int> at = in_memory(format_.layout, row, col);
    const int byte = at.inner * size_of(format_.element);
    return byte / width * panel_bytes() + at.outer * width + byte % width;
  }

  /// The address, and the distance between panels. A slice of a row-major tile lies in one panel.
  Val<u32> lower_word(const AsyncTile& tile, const Val<u32>& first_row) const {
    const detail::Pointer start =
        tile.data().advanced(first_row / kRows, offset_of(kRows, 0)).untyped();
    const Val<u32> address = Val<u32>(start.base) + static_cast<u32>(start.offset);
    const int between_panels = format_.layout == Layout::RowMajor ? 1 : panel_bytes() / kUnit;
    return (address & kAddressMask) / kUnit | between_panels << 16;
  }

  TileFormat format_;
  Val<u32> lower_;
  u64 version_;
};

}  // namespace ptxgen
