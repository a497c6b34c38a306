// Kernels for runs of `fma.f32`. Part of simd.cpp.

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

void add_dot_product(std::byte* sums, Row addends, const Spread& a, const Spread& b,
                     std::span<const DotTerm> terms) {
  const bool repeats_b = b.pattern == Pattern::Repeated;
  const auto kernel =
      a.pattern == Pattern::Repeated
          ? (repeats_b ? add_dot_product_of<true, true> : add_dot_product_of<true, false>)
          : (repeats_b ? add_dot_product_of<false, true> : add_dot_product_of<false, false>);
  kernel(reinterpret_cast<f32*>(sums), addends, a, b, terms);
}

/// One warp's factors, each in a row of its own.
struct alignas(64) Factors : std::array<f32, TileOfSums::kMostFactors * kWarpLanes> {
  f32* row(u32 factor) { return data() + std::size_t{factor} * kWarpLanes; }
};

HWY_INLINE void copy_warp(f32* to, const f32* from) {
  HWY_UNROLL(4)
  for (std::size_t i = 0; i < kWarpLanes; i += hn::MaxLanes(Tag<f32>()))
    hn::Store(hn::Load(Tag<f32>(), from + i), Tag<f32>(), to + i);
}

template <std::size_t Count>
void load_factors(Factors& factors, std::span<const TileOfSums::Copy> loads, const Spread& spread,
                  std::size_t first) {
  const std::byte* const host = spread.host;
  for (std::size_t i = 0; i < kWarpLanes; i += hn::Lanes(Tag<u32>())) {
    // A copy, which the compiler knows that no store changes.
    alignas(64) std::array<u32, hn::MaxLanes(Tag<u32>())> offsets;
    hn::Store(hn::Load(Tag<u32>(), &spread.offsets[first + i]), Tag<u32>(), offsets.data());
    const Arrangement arrangement = arrangement_of<Count>(spread, offsets.data());
    for (const TileOfSums::Copy load : loads) {
      f32* const to = factors.row(load.factor) + i;
      gather_vector<Count>(host + load.place, offsets.data(), arrangement,
                           [to](std::size_t j, Words words) HWY_ATTR {
                             hn::Store(as<f32>(words), Tag<f32>(), to + j * kWarpLanes);
                           });
    }
  }
}

template <std::size_t Chains>
HWY_INLINE void add_band(std::byte* registers, Factors& factors, const TileOfSums::Band& band) {
  const Tag<f32> tag;
  constexpr std::size_t kLength = hn::MaxLanes(Tag<f32>());
  const u32* const end = band.factors.data() + band.factors.size();
  for (std::size_t i = 0; i < kWarpLanes; i += 2 * kLength) {
    const auto row = [&](u32 offset) { return reinterpret_cast<f32*>(registers + offset) + i; };
    Floats sums[Chains][2];
    for (std::size_t c = 0; c < Chains; ++c) {
      for (std::size_t v = 0; v < 2; ++v)
        sums[c][v] = hn::Load(tag, row(band.sums[c].from) + v * kLength);
    }
    for (const u32* term = band.factors.data(); term != end; term += 1 + Chains) {
      for (std::size_t v = 0; v < 2; ++v) {
        const Floats shared = hn::Load(tag, factors.row(term[0]) + i + v * kLength);
        for (std::size_t c = 0; c < Chains; ++c) {
          const Floats own = hn::Load(tag, factors.row(term[1 + c]) + i + v * kLength);
          sums[c][v] = hn::MulAdd(shared, own, sums[c][v]);
        }
      }
    }
    for (std::size_t c = 0; c < Chains; ++c) {
      for (std::size_t v = 0; v < 2; ++v)
        hn::Store(canonical(sums[c][v]), tag, row(band.sums[c].to) + v * kLength);
    }
  }
}

void add_tile(std::byte* registers, const TileOfSums& tile, const Spread* const* spreads,
              std::size_t lanes) {
  Factors factors;
  for (std::size_t first = 0; first < lanes; first += kWarpLanes) {
    std::byte* const own = registers + first * sizeof(f32);
    for (const auto [place, factor] : tile.inputs)
      copy_warp(factors.row(factor), reinterpret_cast<const f32*>(own + place));
    for (std::size_t i = 0; i < tile.sources.size(); ++i) {
      const auto& [count, loads] = tile.sources[i];
      (count == 4   ? load_factors<4>
       : count == 2 ? load_factors<2>
                    : load_factors<1>)(factors, loads, *spreads[i], first);
    }
    for (const TileOfSums::Band& band : tile.bands) {
      const std::size_t chains = band.sums.size();
      chains == 4   ? add_band<4>(own, factors, band)
      : chains == 2 ? add_band<2>(own, factors, band)
                    : add_band<1>(own, factors, band);
    }
    for (const auto [place, factor] : tile.outputs)
      copy_warp(reinterpret_cast<f32*>(own + place), factors.row(factor));
  }
}
