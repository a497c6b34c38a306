// Kernels for ldmatrix and mma. Part of simd.cpp.

void transpose_tile(u32* to, const std::byte* const* rows) {
  const hn::Full128<u16> halves;
  // Interleaving two rows makes words of the pairs that belong together; the rest is in words.
  hn::Vec<Quad> left[4];
  hn::Vec<Quad> right[4];
  for (std::size_t pair = 0; pair < 4; ++pair) {
    const auto upper = hn::LoadU(halves, reinterpret_cast<const u16*>(rows[2 * pair]));
    const auto lower = hn::LoadU(halves, reinterpret_cast<const u16*>(rows[2 * pair + 1]));
    left[pair] = hn::BitCast(Quad(), hn::InterleaveLower(halves, upper, lower));
    right[pair] = hn::BitCast(Quad(), hn::InterleaveUpper(halves, upper, lower));
  }
  transpose_words(Quad(), left[0], left[1], left[2], left[3]);
  transpose_words(Quad(), right[0], right[1], right[2], right[3]);
  for (std::size_t row = 0; row < 4; ++row) {
    hn::Store(left[row], Quad(), to + 4 * row);
    hn::Store(right[row], Quad(), to + 4 * row + 16);
  }
}

/// Element `part` of each word, as a float.
template <Type Element, class D>
HWY_INLINE auto element_of(D tag, hn::Vec<D> words, std::size_t part) {
  const hn::Rebind<f32, D> floats;
  if constexpr (Element == Type::TF32) {
    return hn::BitCast(floats, hn::And(words, hn::Set(tag, 0xffffe000)));
  } else if constexpr (Element == Type::BF16) {
    return hn::BitCast(
        floats, part == 0 ? hn::ShiftLeft<16>(words) : hn::And(words, hn::Set(tag, 0xffff0000)));
  } else {
    return widen_f16(tag,
                     part == 0 ? hn::And(words, hn::Set(tag, 0xffff)) : hn::ShiftRight<16>(words));
  }
}

template <Type Element>
constexpr std::size_t kPartsOf = Element == Type::TF32 ? 1 : 2;

/// `to[part][word]` is one row of B: its even columns, then its odd ones.
template <Type Element>
HWY_INLINE void widen_b(const u32* of_warp, f32* to) {
  const hn::CappedTag<u32, 8> two_blocks;
  for (std::size_t i = 0; i < 8; i += hn::Lanes(two_blocks)) {
    hn::Vec<decltype(two_blocks)> words[4];
    for (std::size_t j = 0; j < 4; ++j) words[j] = hn::Load(two_blocks, of_warp + 8 * j + i);
    transpose_words(two_blocks, words[0], words[1], words[2], words[3]);
    for (std::size_t part = 0; part < kPartsOf<Element>; ++part) {
      for (std::size_t word = 0; word < 4; ++word) {
        hn::Store(element_of<Element>(two_blocks, words[word], part), hn::CappedTag<f32, 8>(),
                  to + 8 * (4 * part + word) + i);
      }
    }
  }
}

/// Zero if the lanes of each quad hold one value, in both of two registers.
HWY_INLINE Words differences_in_quads(const u32* even, const u32* odd, std::size_t lane) {
  const Words words = hn::Load(Tag<u32>(), even + lane);
  return hn::Or(hn::Xor(words, hn::Broadcast<0>(words)),
                hn::Xor(words, hn::Load(Tag<u32>(), odd + lane)));
}

template <std::size_t Halves>
HWY_INLINE bool has_equal_columns(const MmaRegisters& registers, std::size_t warp) {
  const Tag<u32> tag;
  Words differences = splat(0U);
  for (std::size_t lane = 0; lane < kWarpLanes; lane += hn::Lanes(tag)) {
    for (const u32* b : std::span(registers.b).first(Halves))
      differences = hn::Or(differences,
                           hn::Xor(hn::Load(tag, b + warp + lane), hn::LoadDup128(tag, b + warp)));
  }
  if (!is_zero(differences)) return false;
  for (std::size_t lane = warp; lane < warp + kWarpLanes; lane += hn::Lanes(tag)) {
    differences = hn::Or(differences, differences_in_quads(registers.c[0], registers.c[1], lane));
    differences = hn::Or(differences, differences_in_quads(registers.c[2], registers.c[3], lane));
  }
  return is_zero(differences);
}

/// A matrix by a vector, which is how one token is decoded: all the columns of B are the same, and
/// so are those of C. Only one column is computed, with a row in each lane.
template <Type Element, std::size_t Halves>
HWY_INLINE void multiply_one_column(const MmaRegisters& registers, std::size_t warp) {
  constexpr std::size_t kLength = hn::MaxLanes(hn::CappedTag<u32, 8>());
  const hn::CappedTag<u32, 8> tag;
  const hn::CappedTag<f32, 8> floats;
  using Four = hn::Vec<hn::CappedTag<u32, 8>>[4];
  constexpr std::size_t kVectors = 16 / kLength;
  // The results may be meant for the registers of A or B.
  hn::Vec<decltype(floats)> sums[kVectors];
  HWY_UNROLL(4)
  for (std::size_t i = 0; i < kVectors; ++i) {
    const std::size_t lower = i % 2;
    const auto by_row = [first = warp + i / 2 * 4 * kLength, tag](const u32* row, Four& words)
                            HWY_ATTR {
                              for (std::size_t j = 0; j < 4; ++j)
                                words[j] = hn::Load(tag, row + first + j * kLength);
                              transpose_words(tag, words[0], words[1], words[2], words[3]);
                            };
    Four addends;
    by_row(registers.c[2 * lower], addends);
    sums[i] = hn::BitCast(floats, addends[0]);
    HWY_UNROLL(2)
    for (std::size_t half = 0; half < Halves; ++half) {
      Four a;
      by_row(registers.a[2 * half + lower], a);
      HWY_UNROLL(8)
      for (std::size_t k = 0; k < 4 * kPartsOf<Element>; ++k) {
        const auto b = hn::Set(tag, registers.b[half][warp + k % 4]);
        sums[i] = hn::MulAdd(element_of<Element>(tag, a[k % 4], k / 4),
                             element_of<Element>(tag, b, k / 4), sums[i]);
      }
    }
  }
  for (std::size_t i = 0; i < kVectors; ++i) {
    const auto rows = hn::BitCast(tag, sums[i]);
    const Four quads{hn::Broadcast<0>(rows), hn::Broadcast<1>(rows), hn::Broadcast<2>(rows),
                     hn::Broadcast<3>(rows)};
    for (u32* d : std::span(registers.d).subspan(i % 2 * 2, 2)) {
      for (std::size_t j = 0; j < 4; ++j)
        hn::Store(quads[j], tag, d + warp + (i / 2 * 4 + j) * kLength);
    }
  }
}

/// Multiplies without leaving the registers' own layout. Four lanes, a 128-bit block, hold a row of
/// the result, so each needs one element of A broadcast within the block, and the even or the odd
/// columns of one row of B repeated in every block.
template <Type Element, std::size_t Halves>
void multiply(const MmaRegisters& registers, std::size_t warp) {
  constexpr std::size_t kParts = kPartsOf<Element>;
  constexpr std::size_t kLength = hn::MaxLanes(Tag<f32>());
  const Tag<f32> tag;
  if (has_equal_columns<Halves>(registers, warp))
    return multiply_one_column<Element, Halves>(registers, warp);

  alignas(64) f32 b[Halves][kParts * 4 * 8];
  for (std::size_t half = 0; half < Halves; ++half)
    widen_b<Element>(registers.b[half] + warp, b[half]);

  // Two vectors at a time give eight independent sums, enough to hide an addition's latency.
  for (std::size_t first = warp; first < warp + kWarpLanes; first += 2 * kLength) {
    Floats sums[2][4];
    for (std::size_t v = 0; v < 2; ++v) {
      for (std::size_t i = 0; i < 4; ++i)
        sums[v][i] = as<f32>(hn::Load(Tag<u32>(), registers.c[i] + first + v * kLength));
    }
    for (std::size_t half = 0; half < Halves; ++half) {
      for (std::size_t part = 0; part < kParts; ++part) {
        Floats a[2][2];
        for (std::size_t v = 0; v < 2; ++v) {
          for (std::size_t lower = 0; lower < 2; ++lower) {
            a[v][lower] = element_of<Element>(
                Tag<u32>(),
                hn::Load(Tag<u32>(), registers.a[2 * half + lower] + first + v * kLength), part);
          }
        }
        const auto add_term = [&]<int Word>() HWY_ATTR {
          const Floats even = hn::LoadDup128(tag, &b[half][8 * (4 * part + Word)]);
          const Floats odd = hn::LoadDup128(tag, &b[half][8 * (4 * part + Word) + 4]);
          for (std::size_t v = 0; v < 2; ++v) {
            for (std::size_t lower = 0; lower < 2; ++lower) {
              const Floats factor = hn::Broadcast<Word>(a[v][lower]);
              sums[v][2 * lower] = hn::MulAdd(factor, even, sums[v][2 * lower]);
              sums[v][2 * lower + 1] = hn::MulAdd(factor, odd, sums[v][2 * lower + 1]);
            }
          }
        };
        add_term.template operator()<0>();
        add_term.template operator()<1>();
        add_term.template operator()<2>();
        add_term.template operator()<3>();
      }
    }
    for (std::size_t v = 0; v < 2; ++v) {
      for (std::size_t i = 0; i < 4; ++i)
        hn::Store(as<u32>(sums[v][i]), Tag<u32>(), registers.d[i] + first + v * kLength);
    }
  }
}

MmaKernel find_mma(Type element, std::size_t halves) {
  if (element == Type::TF32) return halves == 2 ? multiply<Type::TF32, 2> : multiply<Type::TF32, 1>;
  if (element == Type::F16) return halves == 2 ? multiply<Type::F16, 2> : multiply<Type::F16, 1>;
  return halves == 2 ? multiply<Type::BF16, 2> : multiply<Type::BF16, 1>;
}
