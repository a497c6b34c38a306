// Kernels for loads and stores. Part of simd.cpp.

template <class Base>
LaneMask locate(std::byte** pointers, Row bases, const AddressRange& range, std::size_t lanes) {
  const Vec<u64> offset = splat(range.offset);
  const Vec<u64> significant = splat(range.significant_bits);
  const Vec<u64> first = splat(range.first);
  const Vec<u64> last_offset = splat(range.last_offset);
  const Vec<u64> host = splat(reinterpret_cast<u64>(range.host));
  // A region is far smaller than 2^63, so an offset is in it just when neither it nor its distance
  // to the end has the top bit.
  const Vec<u64> forbidden = splat(range.misalignment | u64{1} << 63);
  const Vec<u64> top_bit = splat(u64{1} << 63);
  const auto faults_at = [&](std::size_t i) HWY_ATTR {
    const Vec<u64> within =
        hn::Sub(hn::And(hn::Add(load_wide<Base>(bases, i), offset), significant), first);
    hn::StoreU(hn::Add(host, within), Tag<u64>(), reinterpret_cast<u64*>(pointers + i));
    return hn::Or(hn::And(within, forbidden), hn::And(hn::Sub(last_offset, within), top_bit));
  };

  Vec<u64> any_fault = splat<u64>(0);
  for (std::size_t i = 0; i < lanes; i += hn::Lanes(Tag<u64>()))
    any_fault = hn::Or(any_fault, faults_at(i));
  if (hn::AllTrue(Tag<u64>(), hn::Eq(any_fault, splat<u64>(0)))) return ~LaneMask();
  return collect<u64>(lanes,
                      [&](std::size_t i) HWY_ATTR { return hn::Eq(faults_at(i), splat<u64>(0)); });
}

using Quad = hn::Full128<u32>;

void gather_four(u32* const* rows, std::byte* const* pointers, std::size_t lanes) {
  const std::array<u32*, 4> to{rows[0], rows[1], rows[2], rows[3]};
  for (std::size_t i = 0; i < lanes; i += 4) {
    hn::Vec<Quad> v[4];
    for (std::size_t j = 0; j < 4; ++j)
      v[j] = hn::LoadU(Quad(), reinterpret_cast<const u32*>(pointers[i + j]));
    transpose_words(Quad(), v[0], v[1], v[2], v[3]);
    for (std::size_t j = 0; j < 4; ++j) hn::Store(v[j], Quad(), to[j] + i);
  }
}

void scatter_four(u32* const* rows, std::byte* const* pointers, std::size_t lanes) {
  const std::array<u32*, 4> from{rows[0], rows[1], rows[2], rows[3]};
  for (std::size_t i = 0; i < lanes; i += 4) {
    hn::Vec<Quad> v[4];
    for (std::size_t j = 0; j < 4; ++j) v[j] = hn::Load(Quad(), from[j] + i);
    transpose_words(Quad(), v[0], v[1], v[2], v[3]);
    for (std::size_t j = 0; j < 4; ++j)
      hn::StoreU(v[j], Quad(), reinterpret_cast<u32*>(pointers[i + j]));
  }
}
