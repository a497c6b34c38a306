// The video instructions: parts of words are widened, worked on exactly, and put back.
#include <cstdlib>

#include "isa/semantics_parts.hpp"

namespace ptxgen::isa {
namespace {

__extension__ using s128 = __int128;

/// The nth field of a word's fields of that many bits.
s64 field(u64 word, unsigned bits, unsigned n, bool is_signed) {
  const u64 value = word >> bits * n & low_bits(bits);
  const u64 sign = is_signed ? u64{1} << (bits - 1) : 0;
  return static_cast<s64>((value ^ sign) - sign);
}

s64 selected(u64 word, const Selector& selector, bool is_signed) {
  return field(word, selector.bits, selector.part(0), is_signed);
}

u64 with_field(u64 word, unsigned bits, unsigned n, s64 value) {
  const u64 mask = low_bits(bits) << bits * n;
  return (word & ~mask) | (static_cast<u64>(value) << bits * n & mask);
}

s64 saturated(s128 value, unsigned bits, bool is_signed) {
  const s64 least = is_signed ? -(s64{1} << (bits - 1)) : 0;
  return static_cast<s64>(std::clamp<s128>(value, least, least + (s64{1} << bits) - 1));
}

bool compare(Mod comparison, s64 a, s64 b) {
  switch (comparison) {
    case Mod::Eq: return a == b;
    case Mod::Ne: return a != b;
    case Mod::Lt: return a < b;
    case Mod::Le: return a <= b;
    case Mod::Gt: return a > b;
    default: return a >= b;
  }
}

/// An opcode as the scalar one that it repeats over `elements` parts of a word.
struct Repeated {
  Op op;
  unsigned elements;
};

Repeated repeated(Op op) {
  // vavrg has no scalar form, and goes by the name of its first.
  constexpr std::array<Op, 3> kFamilies[] = {{Op::Vabsdiff, Op::Vabsdiff2, Op::Vabsdiff4},
                                             {Op::Vadd, Op::Vadd2, Op::Vadd4},
                                             {Op::Vavrg2, Op::Vavrg2, Op::Vavrg4},
                                             {Op::Vmax, Op::Vmax2, Op::Vmax4},
                                             {Op::Vmin, Op::Vmin2, Op::Vmin4},
                                             {Op::Vset, Op::Vset2, Op::Vset4},
                                             {Op::Vsub, Op::Vsub2, Op::Vsub4}};
  for (const auto& [scalar, on_halves, on_bytes] : kFamilies) {
    if (op == on_halves || op == on_bytes) return {scalar, op == on_halves ? 2U : 4U};
  }
  return {op, 1};
}

/// The first operation, whose result is a signed number of 34 bits.
s64 primary(Op op, const Video& video, s64 a, s64 b) {
  const s64 count = video.wraps ? b & 31 : std::min<s64>(b, 32);
  switch (op) {
    case Op::Vadd: return a + b;
    case Op::Vsub: return a - b;
    case Op::Vavrg2: return (a + b + (a + b >= 0 ? 1 : 0)) >> 1;
    case Op::Vabsdiff: return std::abs(a - b);
    case Op::Vmin: return std::min(a, b);
    case Op::Vmax: return std::max(a, b);
    case Op::Vshl: return field(static_cast<u64>(a) << count, 34, 0, true);
    case Op::Vshr: return a >> count;
    default: return compare(video.comparison, a, b) ? 1 : 0;
  }
}

u64 scalar(Op op, const Video& video, const Sources& sources) {
  s64 result = primary(op, video, selected(sources[0], video.a, video.a_is_signed),
                       selected(sources[1], video.b, video.b_is_signed));
  if (video.saturates) result = saturated(result, video.d.bits, video.d_is_signed);
  const s64 c = field(sources[2], 32, 0, video.d_is_signed);
  switch (video.secondary) {
    case Mod::Add: return static_cast<u64>(result + c);
    case Mod::Min: return static_cast<u64>(std::min(result, c));
    case Mod::Max: return static_cast<u64>(std::max(result, c));
    default: return with_field(sources[2], video.d.bits, video.d.part(0), result);
  }
}

u64 multiply_add(const Video& video, const Sources& sources) {
  const bool is_signed =
      video.a_is_signed || video.b_is_signed || video.negates_product || video.negates_c;
  const s128 product = s128{selected(sources[0], video.a, video.a_is_signed)} *
                       selected(sources[1], video.b, video.b_is_signed);
  const s64 c = field(sources[2], 32, 0, is_signed);
  const s128 sum = (video.negates_product ? -product : product) + (video.negates_c ? -c : c) +
                   (video.adds_one ? 1 : 0);
  const s128 scaled = sum >> video.scale;
  return static_cast<u64>(video.saturates ? saturated(scaled, 32, is_signed) : scaled);
}

u64 vector(Op op, unsigned elements, const Video& video, const Sources& sources) {
  const unsigned bits = 32 / elements;
  const u64 both = sources[1] << 32 | (sources[0] & low_bits(32));
  const auto part = [](const Selector& selector, unsigned n, unsigned otherwise) {
    return selector.count != 0 ? selector.part(n) : otherwise;
  };
  u64 word = sources[2];
  for (unsigned n = 0; n < (video.d.count != 0 ? video.d.count : elements); ++n) {
    const unsigned i = part(video.d, n, n);
    s64 result = primary(op, video, field(both, bits, part(video.a, i, i), video.a_is_signed),
                         field(both, bits, part(video.b, i, elements + i), video.b_is_signed));
    if (video.saturates) result = saturated(result, bits, video.d_is_signed);
    word = video.secondary == Mod::Add ? word + static_cast<u64>(result)
                                       : with_field(word, bits, i, result);
  }
  return word;
}

}  // namespace

u64 evaluate_video(const Operation& operation, const Sources& sources) {
  const Video& video = operation.video;
  const auto [op, elements] = repeated(operation.op);
  const u64 word = elements > 1     ? vector(op, elements, video, sources)
                   : op == Op::Vmad ? multiply_add(video, sources)
                                    : scalar(op, video, sources);
  return extend(word, video.d_is_signed ? Type::S32 : Type::U32);
}

}  // namespace ptxgen::isa
