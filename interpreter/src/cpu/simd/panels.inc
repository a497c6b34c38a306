// Kernels for wgmma, and for runs of mma. Part of simd.cpp.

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

void widen_half_of_b(Type element, const u32* words, f32* to) {
  element == Type::F16 ? widen_b<Type::F16>(words, to) : widen_b<Type::BF16>(words, to);
}

template <Type Element>
void spread_a(const u32* words, f32* to, bool by_part) {
  const Tag<f32> tag;
  const std::size_t word_step = std::size_t{by_part ? 1U : 2U} * kWarpLanes;
  const std::size_t part_step = std::size_t{by_part ? 4U : 1U} * kWarpLanes;
  for (std::size_t i = 0; i < kWarpLanes; i += hn::Lanes(tag)) {
    const Words pairs = hn::Load(Tag<u32>(), words + i);
    for (std::size_t part = 0; part < 2; ++part) {
      const Floats elements = element_of<Element>(Tag<u32>(), pairs, part);
      f32* const first = to + part * part_step + i;
      hn::Store(hn::Broadcast<0>(elements), tag, first);
      hn::Store(hn::Broadcast<1>(elements), tag, first + word_step);
      hn::Store(hn::Broadcast<2>(elements), tag, first + 2 * word_step);
      hn::Store(hn::Broadcast<3>(elements), tag, first + 3 * word_step);
    }
  }
}

void spread_half_of_a(Type element, const u32* words, f32* to, bool by_part) {
  (element == Type::F16 ? spread_a<Type::F16> : spread_a<Type::BF16>)(words, to, by_part);
}

/// A block of twelve sums hides the additions' latency, and leaves registers for its factors.
constexpr std::size_t kBlockVectors =
    std::min<std::size_t>(4, kWarpLanes / hn::MaxLanes(Tag<f32>()));
constexpr std::size_t kBlockColumns = 12 / kBlockVectors;

template <std::size_t Columns>
HWY_INLINE void multiply_block(const Panel& panel, const Panel::Column* columns,
                               std::size_t first_lane) {
  constexpr std::size_t kLength = hn::MaxLanes(Tag<f32>());
  const Tag<f32> tag;
  const auto row_at = [&](u32 offset) {
    return reinterpret_cast<f32*>(panel.registers + offset) + first_lane;
  };
  Floats sums[Columns][kBlockVectors];
  const f32* b[Columns];
  for (std::size_t c = 0; c < Columns; ++c) {
    b[c] = panel.b + columns[c].b;
    for (std::size_t v = 0; v < kBlockVectors; ++v)
      sums[c][v] = hn::Load(tag, row_at(columns[c].from) + v * kLength);
  }
  const f32* a = panel.a + first_lane;
  const std::size_t b_step = panel.b_step;
  const std::size_t end = panel.depth * b_step;
  std::size_t at = 0;
  do {
    Floats factors[Columns];
    for (std::size_t c = 0; c < Columns; ++c) factors[c] = hn::LoadDup128(tag, b[c] + at);
    for (std::size_t v = 0; v < kBlockVectors; ++v) {
      const Floats factor = hn::Load(tag, a + v * kLength);
      for (std::size_t c = 0; c < Columns; ++c)
        sums[c][v] = hn::MulAdd(factor, factors[c], sums[c][v]);
    }
    a += kWarpLanes;
    at += b_step;
  } while (at != end);
  for (std::size_t c = 0; c < Columns; ++c) {
    f32* const to = row_at(columns[c].to);
    for (std::size_t v = 0; v < kBlockVectors; ++v) hn::Store(sums[c][v], tag, to + v * kLength);
  }
}

template <std::size_t Columns>
void multiply_columns(const Panel& panel, std::span<const Panel::Column> columns) {
  // A last column on its own would be slow, so it is left a partner.
  while (columns.size() >= Columns && (Columns <= 2 || columns.size() != Columns + 1)) {
    for (std::size_t lane = 0; lane < kWarpLanes; lane += kBlockVectors * hn::Lanes(Tag<f32>()))
      multiply_block<Columns>(panel, columns.data(), lane);
    columns = columns.subspan(Columns);
  }
  if constexpr (Columns > 1) {
    if (!columns.empty()) multiply_columns<Columns - 1>(panel, columns);
  }
}

void multiply_panel(const Panel& panel) { multiply_columns<kBlockColumns>(panel, panel.columns); }
