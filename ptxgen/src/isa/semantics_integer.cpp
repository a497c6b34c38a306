#include <algorithm>
#include <bit>
#include <limits>

#include "isa/semantics.hpp"

namespace ptxgen::isa {
namespace {

__extension__ using Wide = unsigned __int128;
__extension__ using SignedWide = __int128;

constexpr u64 low_bits(u64 count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }

/// Operands extended to 64 bits, with the facts about their type that every operation asks for.
struct Integers {
  const Operation& operation;
  u64 width;
  bool is_signed;
  u64 a;
  u64 b;

  s64 signed_a() const { return static_cast<s64>(a); }
  s64 signed_b() const { return static_cast<s64>(b); }
  bool a_is_less() const { return is_signed ? signed_a() < signed_b() : a < b; }

  u64 product() const {
    const Wide whole =
        is_signed ? static_cast<Wide>(SignedWide{signed_a()} * signed_b()) : Wide{a} * b;
    return static_cast<u64>(operation.variant == Mod::Hi ? whole >> width : whole);
  }

  u64 saturated(u64 sum) const {
    using Limits = std::numeric_limits<s32>;
    if (!operation.saturate) return sum;
    return static_cast<u64>(std::clamp<s64>(static_cast<s64>(sum), Limits::min(), Limits::max()));
  }

  // The manual leaves division by zero unspecified; both results here are all ones.
  u64 divide(bool remainder) const {
    if (b == 0) return ~u64{0};
    if (!is_signed) return remainder ? a % b : a / b;
    if (signed_b() == -1) return remainder ? 0 : 0 - a;
    return static_cast<u64>(remainder ? signed_a() % signed_b() : signed_a() / signed_b());
  }

  u64 shift_right(u32 count) const {
    if (is_signed) return static_cast<u64>(signed_a() >> std::min(count, 63U));
    return count >= width ? 0 : a >> count;
  }

  u64 funnel_shift(u32 count) const {
    count = operation.saturate ? std::min(count, 32U) : count % 32;
    const u64 both = b << 32 | a;
    return operation.variant == Mod::Left ? both << count >> 32 : both >> count;
  }

  u64 reversed() const {
    u64 result = 0;
    for (u64 i = 0; i < width; ++i) result = result << 1 | (a >> i & 1);
    return result;
  }

  u64 highest_bit() const {
    const u64 bits = is_signed && signed_a() < 0 ? ~a : a;
    if (bits == 0) return low_bits(32);
    const auto position = static_cast<u64>(63 - std::countl_zero(bits));
    return operation.variant == Mod::Shiftamt ? width - 1 - position : position;
  }

  u64 extract(u8 position, u8 length) const {
    if (length == 0) return 0;
    const u64 field = shift_right(position) & low_bits(length);
    const bool negative = is_signed && (shift_right(u32{position} + length - 1) & 1) != 0;
    return negative ? field | ~low_bits(length) : field;
  }

  u64 insert(u8 position, u8 length) const {
    if (position >= width) return b;
    const u64 field = low_bits(length) << position;
    return (b & ~field) | (a << position & field);
  }

  u64 mask() const {
    if (!operation.saturate) return low_bits(b % 32) << a % 32;
    return a >= 32 ? 0 : low_bits(b) << a;
  }

  u64 look_up(u64 c, u64 table) const {
    u64 result = 0;
    for (unsigned row = 0; row < 8; ++row) {
      const auto term = [&](unsigned bit, u64 value) { return (row & bit) != 0 ? value : ~value; };
      if ((table >> row & 1) != 0) result |= term(4, a) & term(2, b) & term(1, c);
    }
    return result;
  }

  u64 permute(u64 selectors) const {
    u64 result = 0;
    for (int i = 0; i < 4; ++i, selectors >>= 4) {
      u64 byte = (b << 32 | a) >> (selectors & 7) * 8 & 0xff;
      if ((selectors & 8) != 0) byte = byte >= 0x80 ? 0xff : 0;
      result |= byte << 8 * i;
    }
    return result;
  }
};

u64 compute(const Integers& x, const Sources& sources) {
  const auto count = static_cast<u32>(sources[1]);
  const u64 c = sources[2];
  switch (x.operation.op) {
    case Op::Add: return x.saturated(x.a + x.b);
    case Op::Sub: return x.saturated(x.a - x.b);
    case Op::Mul: return x.product();
    case Op::Mad: return x.product() + c;
    case Op::Div: return x.divide(false);
    case Op::Rem: return x.divide(true);
    case Op::Abs: return x.signed_a() < 0 ? 0 - x.a : x.a;
    case Op::Neg: return 0 - x.a;
    case Op::Min: return x.a_is_less() ? x.a : x.b;
    case Op::Max: return x.a_is_less() ? x.b : x.a;
    case Op::And: return x.a & x.b;
    case Op::Or: return x.a | x.b;
    case Op::Xor: return x.a ^ x.b;
    case Op::Not: return ~x.a;
    case Op::Shl: return count >= x.width ? 0 : x.a << count;
    case Op::Shr: return x.shift_right(count);
    case Op::Shf: return x.funnel_shift(static_cast<u32>(c));
    case Op::Popc: return static_cast<u64>(std::popcount(x.a));
    case Op::Clz: return static_cast<u64>(std::countl_zero(x.a)) - (64 - x.width);
    case Op::Brev: return x.reversed();
    case Op::Bfind: return x.highest_bit();
    case Op::Bfe: return x.extract(static_cast<u8>(count), static_cast<u8>(c));
    case Op::Bfi: return x.insert(static_cast<u8>(c), static_cast<u8>(sources[3]));
    case Op::Bmsk: return x.mask();
    case Op::Lop3: return x.look_up(c, sources[3]);
    case Op::Prmt: return x.permute(c);
    default:
      throw std::logic_error("no integer semantics for " + std::string(name_of(x.operation.op)));
  }
}

}  // namespace

u64 evaluate_integer(const Operation& operation, const Sources& sources) {
  const Type type = operation.type;
  const Integers integers{operation, 8 * static_cast<u64>(size_of(type)), is_signed(type),
                          extend(sources[0], type), extend(sources[1], type)};
  const Type result = operation.variant == Mod::Wide ? twice_as_wide(type)
                      : operation.op == Op::Bfind    ? Type::U32
                                                     : type;
  return extend(compute(integers, sources), result);
}

}  // namespace ptxgen::isa
