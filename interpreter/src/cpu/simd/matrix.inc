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

/// Multiplies without leaving the registers' own layout. Four lanes, a 128-bit block, hold a row of
/// the result, so each needs one element of A broadcast within the block, and the even or the odd
/// columns of one row of B repeated in every block.
template <Type Element, std::size_t Halves>
void multiply(const MmaRegisters& registers) {
  constexpr std::size_t kParts = kPartsOf<Element>;
  constexpr std::size_t kLength = hn::MaxLanes(Tag<f32>());
  const Tag<f32> tag;

  alignas(64) f32 b[Halves][kParts * 4 * 8];
  for (std::size_t half = 0; half < Halves; ++half) widen_b<Element>(registers.b[half], b[half]);

  // Two vectors at a time give eight independent sums, enough to hide an addition's latency.
  for (std::size_t first = 0; first < kWarpLanes; first += 2 * kLength) {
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
