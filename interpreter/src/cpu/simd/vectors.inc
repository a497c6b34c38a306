// What the vector kernels share. Part of simd.cpp.

template <class T>
using Tag = hn::CappedTag<T, 64 / sizeof(T)>;
template <class T>
using Vec = hn::Vec<Tag<T>>;

using Words = Vec<u32>;
using Floats = Vec<f32>;

template <class T>
HWY_INLINE Vec<T> splat(T value) {
  return hn::Set(Tag<T>(), value);
}

template <class T, class V>
HWY_INLINE Vec<T> as(V vector) {
  return hn::BitCast(Tag<T>(), vector);
}

template <class D>
HWY_INLINE hn::Vec<D> load(D tag, const Row& row, std::size_t lane) {
  return hn::Load(tag, reinterpret_cast<const hn::TFromD<D>*>(row.data) + (lane & row.index_mask));
}

/// Calls `visit(first, i)` for each vector of T, which begins at lane `i` of the warp whose lane 0
/// is `first`.
template <class T, class Visit>
HWY_INLINE void each_vector(std::size_t lanes, const Visit& visit) {
  for (std::size_t first = 0; first < lanes; first += kWarpLanes) {
    HWY_UNROLL(4)
    for (std::size_t i = 0; i < kWarpLanes; i += hn::MaxLanes(Tag<T>())) visit(first, i);
  }
}

/// The same as load(), with the masking once for a warp.
template <class T>
HWY_INLINE Vec<T> load(const Row& row, std::size_t first, std::size_t i) {
  return hn::Load(Tag<T>(), reinterpret_cast<const T*>(row.data) + (first & row.index_mask) + i);
}

/// A row of T as 64-bit elements, extended by T's sign.
template <class T>
HWY_INLINE Vec<u64> load_wide(const Row& row, std::size_t lane) {
  if constexpr (sizeof(T) == 8) {
    return load(Tag<u64>(), row, lane);
  } else {
    const Tag<hwy::MakeWide<T>> wide;
    return as<u64>(hn::PromoteTo(wide, load(hn::Rebind<T, decltype(wide)>(), row, lane)));
  }
}

/// Collects the results of `test(lane)`, which covers a vector of T, into a LaneMask.
template <class T, class Test>
HWY_INLINE LaneMask collect(std::size_t lanes, const Test& test) {
  LaneMask all;
  HWY_UNROLL(4)
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    const std::size_t first = std::size_t{warp} * kWarpLanes;
    if (first >= lanes) break;
    u32 word = 0;
    HWY_UNROLL(4)
    for (std::size_t i = 0; i < kWarpLanes; i += hn::MaxLanes(Tag<T>())) {
      std::array<u8, 8> bits{};
      hn::StoreMaskBits(Tag<T>(), test(first + i), bits.data());
      word |= (u32{bits[0]} | u32{bits[1]} << 8) << i;
    }
    all |= LaneMask::of_warp(warp, word);
  }
  return all;
}

/// Transposes the 4×4 words in each 128-bit block of four vectors.
template <class D, class V>
HWY_INLINE void transpose_words(D tag, V& a, V& b, V& c, V& d) {
  const hn::Repartition<u64, D> pairs;
  const auto ab_low = hn::BitCast(pairs, hn::InterleaveLower(tag, a, b));
  const auto ab_high = hn::BitCast(pairs, hn::InterleaveUpper(tag, a, b));
  const auto cd_low = hn::BitCast(pairs, hn::InterleaveLower(tag, c, d));
  const auto cd_high = hn::BitCast(pairs, hn::InterleaveUpper(tag, c, d));
  a = hn::BitCast(tag, hn::InterleaveLower(pairs, ab_low, cd_low));
  b = hn::BitCast(tag, hn::InterleaveUpper(pairs, ab_low, cd_low));
  c = hn::BitCast(tag, hn::InterleaveLower(pairs, ab_high, cd_high));
  d = hn::BitCast(tag, hn::InterleaveUpper(pairs, ab_high, cd_high));
}

/// Whether the processor converts f16 itself. Highway's stand-in loses infinities and rounds
/// wrongly.
constexpr bool kHasHalfConversions = HWY_TARGET != HWY_SSE4;

/// The f16 in the low half of each word, whose high half is zero.
template <class D>
HWY_INLINE auto widen_f16(D tag, hn::Vec<D> halves) {
  const hn::Rebind<f32, D> floats;
  if constexpr (kHasHalfConversions) {
    const auto packed =
        hn::DemoteTo(hn::Rebind<u16, D>(), hn::BitCast(hn::Rebind<s32, D>(), halves));
    return hn::PromoteTo(floats, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), packed));
  } else {
    const auto size = hn::ShiftLeft<13>(hn::And(halves, hn::Set(tag, 0x7fff)));
    const auto finite =
        hn::BitCast(tag, hn::Mul(hn::BitCast(floats, size), hn::Set(floats, 0x1p112F)));
    const auto special =
        hn::IfThenElseZero(hn::Gt(size, hn::Set(tag, 0x7bffU << 13)), hn::Set(tag, 0x7f800000));
    return hn::BitCast(
        floats, hn::Or(hn::Or(finite, special), hn::ShiftLeft<31>(hn::ShiftRight<15>(halves))));
  }
}
