// Kernels for wgmma. Part of simd.cpp.

template <Type Element>
void widen_pairs_of(const u32* words, f32* low, f32* high, std::size_t count) {
  for (std::size_t i = 0; i < count; i += hn::Lanes(Tag<u32>())) {
    const Words pairs = hn::Load(Tag<u32>(), words + i);
    hn::Store(element_of<Element>(Tag<u32>(), pairs, 0), Tag<f32>(), low + i);
    hn::Store(element_of<Element>(Tag<u32>(), pairs, 1), Tag<f32>(), high + i);
  }
}

void widen_pairs(Type element, const u32* words, f32* low, f32* high, std::size_t count) {
  (element == Type::F16 ? widen_pairs_of<Type::F16> : widen_pairs_of<Type::BF16>)(words, low, high,
                                                                                  count);
}

void multiply_panels(f32* const* sums, const f32* a, const f32* b, std::size_t tiles,
                     std::size_t depth) {
  constexpr std::size_t kLength = hn::MaxLanes(Tag<f32>());
  const Tag<f32> tag;
  const f32* odd_columns = b + 4 * depth * tiles;
  // Two vectors at a time give eight independent sums, enough to hide an addition's latency.
  for (std::size_t tile = 0; tile < tiles; ++tile) {
    for (std::size_t first = 0; first < kWarpLanes; first += 2 * kLength) {
      Floats partial[2][4];
      for (std::size_t v = 0; v < 2; ++v) {
        for (std::size_t i = 0; i < 4; ++i)
          partial[v][i] = hn::Load(tag, sums[4 * tile + i] + first + v * kLength);
      }
      for (std::size_t k = 0; k < depth; ++k) {
        const Floats even = hn::LoadDup128(tag, b + 4 * (depth * tile + k));
        const Floats odd = hn::LoadDup128(tag, odd_columns + 4 * (depth * tile + k));
        for (std::size_t v = 0; v < 2; ++v) {
          for (std::size_t lower = 0; lower < 2; ++lower) {
            const Floats factor =
                hn::Load(tag, a + kWarpLanes * (2 * k + lower) + first + v * kLength);
            partial[v][2 * lower] = hn::MulAdd(factor, even, partial[v][2 * lower]);
            partial[v][2 * lower + 1] = hn::MulAdd(factor, odd, partial[v][2 * lower + 1]);
          }
        }
      }
      for (std::size_t v = 0; v < 2; ++v) {
        for (std::size_t i = 0; i < 4; ++i)
          hn::Store(partial[v][i], tag, sums[4 * tile + i] + first + v * kLength);
      }
    }
  }
}
