// Kernels for loads and stores. Part of simd.cpp.

using Pattern = Spread::Pattern;

HWY_INLINE bool is_zero(Words words) { return hn::AllTrue(Tag<u32>(), hn::Eq(words, splat(0U))); }

template <class Base>
bool survey(Spread& spread, Row bases, const Window& window) {
  const Tag<u32> tag;
  const Vec<Base> origin = splat(static_cast<Base>(window.origin));
  const Words ramp = hn::Mul(hn::Iota(tag, 0), splat(window.bytes));
  Words high_words = splat(0U);
  Words furthest = splat(0U);
  Words any_bits = splat(0U);
  Words unrepeated = splat(0U);
  Words inconsecutive = splat(0U);
  const std::size_t lanes = spread.lanes;
  for (std::size_t i = 0; i < lanes; i += hn::Lanes(tag)) {
    Words offsets = as<u32>(hn::Sub(load(Tag<Base>(), bases, i), origin));
    if constexpr (sizeof(Base) == 8) {
      const Words more =
          as<u32>(hn::Sub(load(Tag<u64>(), bases, i + hn::Lanes(Tag<u64>())), origin));
      high_words = hn::Or(high_words, hn::ConcatOdd(tag, more, offsets));
      offsets = hn::ConcatEven(tag, more, offsets);
    }
    hn::Store(offsets, tag, &spread.offsets[i]);
    furthest = hn::Max(furthest, offsets);
    any_bits = hn::Or(any_bits, offsets);
    const Words from_first = hn::Sub(offsets, splat(hn::GetLane(offsets)));
    unrepeated = hn::Or(unrepeated, from_first);
    inconsecutive = hn::Or(inconsecutive, hn::Xor(from_first, ramp));
  }
  spread.pattern = is_zero(inconsecutive) ? Pattern::Consecutive
                   : is_zero(unrepeated)  ? Pattern::Repeated
                                          : Pattern::Scattered;
  const auto past = [&](u32 limit)
                        HWY_ATTR { return hn::Xor(hn::Max(furthest, splat(limit)), splat(limit)); };
  constexpr u32 kBytes = sizeof(u32) * hn::MaxLanes(Tag<u32>());
  spread.is_near = window.last >= kBytes &&
                   is_zero(hn::Or(past(window.last - kBytes), hn::And(unrepeated, splat(-kBytes))));
  const Words misaligned = hn::And(any_bits, splat(window.bytes - 1));
  return is_zero(hn::Or(hn::Or(high_words, past(window.last)), misaligned));
}

void point_at(std::byte** pointers, const Spread& spread) {
  const Vec<u64> host = splat(reinterpret_cast<u64>(spread.host));
  const Row offsets = Row::of(spread.offsets.data(), ~std::size_t{0});
  each_vector<u64>(spread.lanes, [&](std::size_t first, std::size_t i) HWY_ATTR {
    hn::StoreU(hn::Add(host, load_wide<u32>(offsets, first + i)), Tag<u64>(),
               reinterpret_cast<u64*>(pointers + first + i));
  });
}

/// `Count` elements of T for each lane, one lane after another.
template <bool Reads, class T, std::size_t Count>
void move_singly(u32* const* rows, const Spread& spread) {
  std::array<u32*, Count> registers;
  std::copy_n(rows, Count, registers.begin());
  std::byte* const host = spread.host;
  const std::size_t lanes = spread.lanes;
  HWY_UNROLL(4)
  for (std::size_t lane = 0; lane < lanes; ++lane) {
    T* const place = reinterpret_cast<T*>(host + spread.offsets[lane]);
    for (std::size_t i = 0; i < Count; ++i) {
      if constexpr (Reads) {
        registers[i][lane] = place[i];
      } else {
        place[i] = static_cast<T>(registers[i][lane]);
      }
    }
  }
}

/// Calls `move(lane, place)` for the first lane of each vector.
template <class T, class Move>
HWY_INLINE void each_place(const Spread& spread, const Move& move) {
  std::byte* const host = spread.host;
  each_vector<u32>(spread.lanes, [&](std::size_t first, std::size_t i) HWY_ATTR {
    move(first + i, reinterpret_cast<T*>(host + spread.offsets[first + i]));
  });
}

template <bool Reads, class T>
void move_one(u32* const* rows, const Spread& spread) {
  u32* const row = rows[0];
  const hn::Rebind<T, Tag<u32>> stored;
  if (spread.pattern == Pattern::Consecutive) {
    each_place<T>(spread, [&](std::size_t lane, T* place) HWY_ATTR {
      if constexpr (Reads && sizeof(T) == 4) {
        hn::Store(hn::LoadU(stored, place), Tag<u32>(), row + lane);
      } else if constexpr (Reads) {
        hn::Store(hn::PromoteTo(Tag<u32>(), hn::LoadU(stored, place)), Tag<u32>(), row + lane);
      } else if constexpr (sizeof(T) == 4) {
        hn::StoreU(hn::Load(Tag<u32>(), row + lane), stored, place);
      } else {
        hn::StoreU(hn::TruncateTo(stored, hn::Load(Tag<u32>(), row + lane)), stored, place);
      }
    });
  } else if (Reads && spread.pattern == Pattern::Repeated) {
    each_place<T>(spread, [&](std::size_t lane, const T* place)
                              HWY_ATTR { hn::Store(splat<u32>(*place), Tag<u32>(), row + lane); });
  } else {
    move_singly<Reads, T, 1>(rows, spread);
  }
}

using Quad = hn::Full128<u32>;

/// 16 bytes from every fourth offset, one for each 128-bit block.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D tag, const std::byte* host, const u32* offsets) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(tag, reinterpret_cast<const u32*>(host + offsets[0]));
  } else {
    const hn::Half<D> half;
    return hn::Combine(tag, load_blocks(half, host, offsets + hn::Lanes(half)),
                       load_blocks(half, host, offsets));
  }
}

/// How one vector's addresses lie, where that saves loads. A matrix fragment has a row for each
/// quad of lanes, and the same columns in every quad.
enum class Arrangement : std::uint8_t { Near, Same, OneInEachQuad, SameInEveryQuad, Any };

template <std::size_t Count>
HWY_INLINE Arrangement arrangement_of(const Spread& spread, const u32* offsets) {
  if (spread.pattern == Pattern::Repeated) return Arrangement::Same;
  if (spread.is_near || (Count == 1 && spread.pattern == Pattern::Consecutive))
    return Arrangement::Near;
  if constexpr (Count == 4) {
    const Tag<u32> tag;
    const Words all = hn::Load(tag, offsets);
    if (hn::AllTrue(tag, hn::Eq(all, hn::Broadcast<0>(all)))) return Arrangement::OneInEachQuad;
    if (hn::AllTrue(tag, hn::Eq(all, hn::LoadDup128(tag, offsets))))
      return Arrangement::SameInEveryQuad;
  }
  return Arrangement::Any;
}

/// Loads `Count` words for each lane of one vector, and gives the jth of them to `put(j, words)`.
template <std::size_t Count, class Put>
HWY_INLINE void gather_vector(const std::byte* host, const u32* offsets, Arrangement arrangement,
                              const Put& put) {
  const Tag<u32> tag;
  if (arrangement == Arrangement::Same) {
    for (u32 j = 0; j < Count; ++j)
      put(j, splat(reinterpret_cast<const u32*>(host + offsets[0])[j]));
  } else if (arrangement == Arrangement::Near) {
    const Words all = hn::LoadU(tag, reinterpret_cast<const u32*>(host + offsets[0]));
    const Words places = hn::ShiftRight<2>(hn::Sub(hn::Load(tag, offsets), splat(offsets[0])));
    for (u32 j = 0; j < Count; ++j)
      put(j, hn::TableLookupLanes(all, hn::IndicesFromVec(tag, hn::Add(places, splat(j)))));
  } else if constexpr (Count == 4) {
    if (arrangement == Arrangement::OneInEachQuad) {
      const Words quads = load_blocks(tag, host, offsets);
      put(0, hn::Broadcast<0>(quads));
      put(1, hn::Broadcast<1>(quads));
      put(2, hn::Broadcast<2>(quads));
      return put(3, hn::Broadcast<3>(quads));
    }
    Words v[4];
    for (std::size_t j = 0; j < 4; ++j) {
      v[j] = arrangement == Arrangement::SameInEveryQuad
                 ? hn::LoadDup128(tag, reinterpret_cast<const u32*>(host + offsets[j]))
                 : load_blocks(tag, host, offsets + j);
    }
    transpose_words(tag, v[0], v[1], v[2], v[3]);
    for (u32 j = 0; j < 4; ++j) put(j, v[j]);
  } else {
    alignas(64) std::array<u32, Count * hn::MaxLanes(Tag<u32>())> words;
    for (std::size_t lane = 0; lane < hn::Lanes(tag); ++lane)
      std::memcpy(&words[Count * lane], host + offsets[lane], Count * sizeof(u32));
    const Words low = hn::Load(tag, words.data());
    const Words high = hn::Load(tag, &words[(Count - 1) * hn::Lanes(tag)]);
    put(0, Count == 1 ? low : hn::ConcatEven(tag, high, low));
    if constexpr (Count == 2) put(1, hn::ConcatOdd(tag, high, low));
  }
}

template <std::size_t Count>
void gather(u32* const* rows, const Spread& spread) {
  std::array<u32*, Count> to;
  std::copy_n(rows, Count, to.begin());
  const std::byte* const host = spread.host;
  const std::size_t lanes = spread.lanes;
  for (std::size_t i = 0; i < lanes; i += hn::Lanes(Tag<u32>())) {
    const u32* offsets = &spread.offsets[i];
    gather_vector<Count>(host, offsets, arrangement_of<Count>(spread, offsets),
                         [&](u32 j, Words words)
                             HWY_ATTR { hn::Store(words, Tag<u32>(), to[j] + i); });
  }
}

void scatter_four(u32* const* rows, const Spread& spread) {
  const std::array<u32*, 4> from{rows[0], rows[1], rows[2], rows[3]};
  std::byte* const host = spread.host;
  const std::size_t lanes = spread.lanes;
  for (std::size_t i = 0; i < lanes; i += 4) {
    hn::Vec<Quad> v[4];
    for (std::size_t j = 0; j < 4; ++j) v[j] = hn::Load(Quad(), from[j] + i);
    transpose_words(Quad(), v[0], v[1], v[2], v[3]);
    for (std::size_t j = 0; j < 4; ++j)
      hn::StoreU(v[j], Quad(), reinterpret_cast<u32*>(host + spread.offsets[i + j]));
  }
}

template <bool Reads>
MoveKernel move_kernel_for(int bytes, std::size_t count) {
  if (bytes == 2) return count == 1 ? move_one<Reads, u16> : nullptr;
  if (bytes != 4) return nullptr;
  if (count == 4) return Reads ? gather<4> : scatter_four;
  if (count == 2) return Reads ? gather<2> : move_singly<false, u32, 2>;
  return count == 1 ? move_one<Reads, u32> : nullptr;
}

MoveKernel find_move(bool reads, int bytes, std::size_t count) {
  return reads ? move_kernel_for<true>(bytes, count) : move_kernel_for<false>(bytes, count);
}
