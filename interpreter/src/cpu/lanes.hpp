#pragma once

#include <array>
#include <bit>
#include <iterator>
#include <ptxgen/type.hpp>

namespace ptxgen::cpu {

/// Threads that are dispatched together: four warps. With fewer, dispatch dominates; with more, a
/// tile of accumulators outgrows the first-level cache.
constexpr unsigned kLanes = 128;
constexpr unsigned kWarpLanes = kWarpSize;
constexpr unsigned kWarps = kLanes / kWarpLanes;

/// A set of lanes. Iterating over it gives their numbers, lowest first.
class LaneMask {
 public:
  class Iterator;

  constexpr LaneMask() = default;
  static constexpr LaneMask first(unsigned count) {
    return LaneMask(count >= kLanes ? ~Bits{0} : (Bits{1} << count) - 1);
  }
  static constexpr LaneMask only(unsigned lane) { return LaneMask(Bits{1} << lane); }
  static constexpr LaneMask of_warp(unsigned warp, u32 lanes = ~u32{0}) {
    return LaneMask(Bits{lanes} << warp * kWarpLanes);
  }
  static constexpr LaneMask of_each_warp(u32 lanes) {
    return of_warp(0, lanes) | of_warp(1, lanes) | of_warp(2, lanes) | of_warp(3, lanes);
  }

  constexpr explicit operator bool() const { return bits_ != 0; }
  constexpr bool has(unsigned lane) const { return (bits_ >> lane & 1) != 0; }
  constexpr u32 warp(unsigned warp) const { return static_cast<u32>(bits_ >> warp * kWarpLanes); }
  constexpr u32 byte(unsigned index) const { return static_cast<u8>(bits_ >> 8 * index); }
  constexpr u64 half(unsigned index) const { return static_cast<u64>(bits_ >> 64 * index); }
  constexpr unsigned count() const {
    return static_cast<unsigned>(std::popcount(static_cast<u64>(bits_)) +
                                 std::popcount(static_cast<u64>(bits_ >> 64)));
  }
  constexpr unsigned lowest() const {
    const auto low = static_cast<u64>(bits_);
    return static_cast<unsigned>(low != 0 ? std::countr_zero(low)
                                          : 64 + std::countr_zero(static_cast<u64>(bits_ >> 64)));
  }
  /// The lanes in all the warps up to the last that has any of these.
  constexpr unsigned width() const {
    return kWarpLanes * (warp(3) != 0 ? 4 : warp(2) != 0 ? 3 : warp(1) != 0 ? 2 : 1);
  }
  /// Whether these are all the lanes of the first few warps.
  constexpr bool is_dense() const { return *this == first(width()); }
  /// Whether it has all or none of each warp.
  constexpr bool has_whole_warps() const {
    return bits_ == (bits_ & of_each_warp(1).bits_) * ~u32{0};
  }

  constexpr LaneMask operator&(LaneMask other) const { return LaneMask(bits_ & other.bits_); }
  constexpr LaneMask operator|(LaneMask other) const { return LaneMask(bits_ | other.bits_); }
  constexpr LaneMask operator^(LaneMask other) const { return LaneMask(bits_ ^ other.bits_); }
  constexpr LaneMask operator-(LaneMask other) const { return LaneMask(bits_ & ~other.bits_); }
  constexpr LaneMask operator~() const { return LaneMask(~bits_); }
  constexpr void operator|=(LaneMask other) { bits_ |= other.bits_; }
  constexpr void operator-=(LaneMask other) { bits_ &= ~other.bits_; }
  constexpr bool operator==(const LaneMask&) const = default;

  Iterator begin() const;
  static std::default_sentinel_t end() { return {}; }

 private:
  __extension__ using Bits = unsigned __int128;
  constexpr explicit LaneMask(Bits bits) : bits_(bits) {}

  Bits bits_ = 0;
};

class LaneMask::Iterator {
 public:
  explicit Iterator(Bits bits)
      : word_(static_cast<u64>(bits)), next_word_(static_cast<u64>(bits >> 64)) {
    refill();
  }

  unsigned operator*() const { return base_ + static_cast<unsigned>(std::countr_zero(word_)); }
  void operator++() {
    word_ &= word_ - 1;
    refill();
  }
  bool operator==(std::default_sentinel_t /*end*/) const { return word_ == 0; }

 private:
  void refill() {
    if (word_ != 0) return;
    word_ = next_word_;
    next_word_ = 0;
    base_ = 64;
  }

  u64 word_;
  u64 next_word_;
  unsigned base_ = 0;
};

inline LaneMask::Iterator LaneMask::begin() const { return Iterator(bits_); }

template <class T>
using PerLane = std::array<T, kLanes>;

/// An operand's value in every lane: a row of 32- or 64-bit elements, or a LaneMask.
/// Lane i's element is at `i & index_mask`, so a mask of 0 repeats the row's first warp.
struct Row {
  const std::byte* data = nullptr;
  std::size_t index_mask = 0;

  static Row of(const void* data, std::size_t index_mask = 0) {
    return {static_cast<const std::byte*>(data), index_mask};
  }
};

}  // namespace ptxgen::cpu
