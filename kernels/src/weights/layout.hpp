// Where the bits of quantised weights lie. The host packs by this, and kernels decode by it.
//
// A strip of 8 rows is a sequence of slices. A slice is a header, with the fields and any high bits
// of the codes, and then four runs of 32 columns. A row of a run is four words, or eight for 8-bit
// codes. Word q has the pairs of columns 2q and 2q + 1 of every 8, as the lane of an MMA wants
// them. A pair lies in the two halves of its word, so that one mask takes it.
//
// XORs keep a warp's loads in different banks: a run's rows are permuted, and so are its eights
// of columns, which spreads the loads of x that go with them.
#pragma once

#include <ptxgen/kernels/weight_format.hpp>

namespace ptxgen::kernels {

struct SliceLayout {
  static constexpr int kRuns = WeightSlice::kDepth / WeightSlice::kRun;
  /// A word for each lane of a warp.
  static constexpr int kPlaneBytes = 128;

  /// Throws ArgumentError if the format breaks its limits.
  explicit SliceLayout(const WeightFormat& format);

  int low_bits;
  int high_bits;
  /// A field's values go row by row. The high bits come first, at 0.
  std::vector<int> field_offsets;
  int header_bytes;

  int run_bytes() const { return low_bits * kPlaneBytes / 4; }
  int bytes() const { return header_bytes + kRuns * run_bytes(); }
  /// The last slice ends with its last run.
  s64 strip_bytes(s64 cols) const {
    return ceil_div<s64>(cols, WeightSlice::kDepth) * header_bytes +
           cols / WeightSlice::kRun * run_bytes();
  }

  // These take numbers or DSL values.

  /// Of a row's first four words in a run. The next four are a plane further.
  auto low_offset(const auto& row, const auto& run) const {
    return (row ^ (run * 2)) * 16 + run * run_bytes() + header_bytes;
  }
  /// Of a word with a row's high bits for a run. There is a plane for each bit.
  static auto high_offset(const auto& row, const auto& run, const auto& plane) {
    return (row * kRuns + (run ^ plane)) * 4 + plane * kPlaneBytes;
  }
  /// Which eight columns of a run are in a slot of its words, and the reverse.
  static auto eight_in(int slot, const auto& run) { return run ^ slot; }
};

}  // namespace ptxgen::kernels
