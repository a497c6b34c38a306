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
  const Words too_far = hn::Xor(hn::Max(furthest, splat(window.last)), splat(window.last));
  return is_zero(hn::Or(hn::Or(high_words, too_far), hn::And(any_bits, splat(window.bytes - 1))));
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

void gather_four(u32* const* rows, const Spread& spread) {
  const std::array<u32*, 4> to{rows[0], rows[1], rows[2], rows[3]};
  const Tag<u32> tag;
  if (spread.pattern == Pattern::Repeated) {
    return each_place<u32>(spread, [&](std::size_t lane, const u32* place) HWY_ATTR {
      for (std::size_t j = 0; j < 4; ++j) hn::Store(splat(place[j]), tag, to[j] + lane);
    });
  }
  const std::byte* const host = spread.host;
  const std::size_t lanes = spread.lanes;
  for (std::size_t i = 0; i < lanes; i += hn::Lanes(tag)) {
    Words v[4];
    for (std::size_t j = 0; j < 4; ++j) v[j] = load_blocks(tag, host, &spread.offsets[i + j]);
    transpose_words(tag, v[0], v[1], v[2], v[3]);
    for (std::size_t j = 0; j < 4; ++j) hn::Store(v[j], tag, to[j] + i);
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
  if (count == 4) return Reads ? gather_four : scatter_four;
  return count == 1 ? move_one<Reads, u32> : count == 2 ? move_singly<Reads, u32, 2> : nullptr;
}

MoveKernel find_move(bool reads, int bytes, std::size_t count) {
  return reads ? move_kernel_for<true>(bytes, count) : move_kernel_for<false>(bytes, count);
}

template <bool Repeats>
HWY_INLINE Floats load_factor(const std::byte* place) {
  const auto* first = reinterpret_cast<const f32*>(place);
  return Repeats ? splat(*first) : hn::LoadU(Tag<f32>(), first);
}

template <bool RepeatsA, bool RepeatsB>
void add_dot_product_of(f32* sums, Row addends, const Spread& a, const Spread& b,
                        std::span<const DotTerm> terms) {
  // As many vectors at a time as hide an addition's latency.
  constexpr std::size_t kLength = hn::MaxLanes(Tag<f32>());
  constexpr std::size_t kVectors = std::min<std::size_t>(4, kWarpLanes / kLength);
  for (std::size_t first = 0; first < a.lanes; first += kVectors * kLength) {
    Floats partial[kVectors];
    const std::byte* of_a[kVectors];
    const std::byte* of_b[kVectors];
    for (std::size_t v = 0; v < kVectors; ++v) {
      partial[v] = load(Tag<f32>(), addends, first + v * kLength);
      of_a[v] = a.host + a.offsets[first + v * kLength];
      of_b[v] = b.host + b.offsets[first + v * kLength];
    }
    for (const auto [in_a, in_b] : terms) {
      for (std::size_t v = 0; v < kVectors; ++v) {
        partial[v] = hn::MulAdd(load_factor<RepeatsA>(of_a[v] + in_a),
                                load_factor<RepeatsB>(of_b[v] + in_b), partial[v]);
      }
    }
    for (std::size_t v = 0; v < kVectors; ++v)
      hn::Store(canonical(partial[v]), Tag<f32>(), sums + first + v * kLength);
  }
}

void add_dot_product(std::byte* sums, Row addends, const std::array<Spread, 2>& factors,
                     std::span<const DotTerm> terms) {
  const auto& [a, b] = factors;
  const bool repeats_b = b.pattern == Pattern::Repeated;
  const auto kernel =
      a.pattern == Pattern::Repeated
          ? (repeats_b ? add_dot_product_of<true, true> : add_dot_product_of<true, false>)
          : (repeats_b ? add_dot_product_of<false, true> : add_dot_product_of<false, false>);
  kernel(reinterpret_cast<f32*>(sums), addends, a, b, terms);
}
