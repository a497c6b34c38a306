#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <ptxgen/type.hpp>

namespace ptxgen::cpu {

/// Which bytes of one page a launch has written, and what they held before.
class Overwritten {
 public:
  static constexpr u32 kPageBytes = 4096;

  /// Due before a write at an offset in the page, which is aligned to its size.
  void save(u32 offset, const std::byte* place, u32 bytes) {
    for (; bytes > 32; bytes -= 32, offset += 32, place += 32) save(offset, place, 32);
    u64& word = saved_[offset / 64];
    const u64 bits = ((u64{1} << bytes) - 1) << offset % 64;
    if ((word & bits) == 0) {
      std::memcpy(&before_[offset], place, bytes);
    } else if ((word & bits) != bits) {
      for (u32 i = 0; i < bytes; ++i) {
        if (!has(offset + i)) before_[offset + i] = place[i];
      }
    }
    word |= bits;
  }

  bool has(u32 offset) const { return (saved_[offset / 64] >> offset % 64 & 1) != 0; }
  /// The first offset from this one on that is saved, or that is not; or else the page's end.
  u32 next(u32 offset, bool is_saved) const {
    for (; offset < kPageBytes; offset = offset / 64 * 64 + 64) {
      const u64 word = (is_saved ? saved_[offset / 64] : ~saved_[offset / 64]) >> offset % 64;
      if (word != 0) return offset + static_cast<u32>(std::countr_zero(word));
    }
    return kPageBytes;
  }

  /// Calls `visit(offset, before, bytes)` for each run of saved bytes.
  template <class Visit>
  void for_each_run(Visit visit) const {
    for (u32 first = next(0, true); first < kPageBytes;) {
      const u32 end = next(first, false);
      visit(first, &before_[first], end - first);
      first = next(end, true);
    }
  }

 private:
  std::array<u64, kPageBytes / 64> saved_{};
  std::array<std::byte, kPageBytes> before_;
};

}  // namespace ptxgen::cpu
