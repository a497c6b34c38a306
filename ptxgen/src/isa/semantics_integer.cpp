#include <algorithm>
#include <bit>
#include <limits>

#include "isa/semantics_parts.hpp"

namespace ptxgen::isa {
namespace {

__extension__ using Wide = unsigned __int128;
__extension__ using SignedWide = __int128;

/// The low `width` bits, from 1 to 64, extended by their sign or by zeros.
u64 extend_field(u64 bits, u64 width, bool has_sign) {
  const bool negative = has_sign && (bits >> (width - 1) & 1) != 0;
  return negative ? bits | ~low_bits(width) : bits & low_bits(width);
}

/// What one of prmt's named modes selects, in the code of the general form.
u64 selectors_for(Mod mode, u64 c) {
  using Row = std::array<u16, 4>;
  switch (mode) {
    case Mod::F4e: return Row{0x3210, 0x4321, 0x5432, 0x6543}[c & 3];
    case Mod::B4e: return Row{0x5670, 0x6701, 0x7012, 0x0123}[c & 3];
    case Mod::Rc8: return Row{0x0000, 0x1111, 0x2222, 0x3333}[c & 3];
    case Mod::Ecl: return Row{0x3210, 0x3211, 0x3222, 0x3333}[c & 3];
    case Mod::Ecr: return Row{0x0000, 0x1110, 0x2210, 0x3210}[c & 3];
    case Mod::Rc16: return Row{0x1010, 0x3232, 0x1010, 0x3232}[c & 3];
    default: return c;
  }
}

/// Operands extended to 64 bits, with the facts about their type that every operation asks for.
struct Integers {
  const Operation& operation;
  u64 width;
  bool is_signed;
  u64 a;
  u64 b;

  Integers(const Operation& performed, Type type, u64 first, u64 second)
      : operation(performed),
        width(8 * static_cast<u64>(size_of(type))),
        is_signed(ptxgen::is_signed(type)),
        a(extend(first, type)),
        b(extend(second, type)) {}

  s64 signed_a() const { return static_cast<s64>(a); }
  s64 signed_b() const { return static_cast<s64>(b); }
  bool a_is_less() const { return is_signed ? signed_a() < signed_b() : a < b; }

  u64 product() const {
    const Wide whole =
        is_signed ? static_cast<Wide>(SignedWide{signed_a()} * signed_b()) : Wide{a} * b;
    return static_cast<u64>(operation.variant == Mod::Hi ? whole >> width : whole);
  }

  u64 product_of_24_bits() const {
    const u64 whole = extend_field(a, 24, is_signed) * extend_field(b, 24, is_signed);
    return extend_field(operation.variant == Mod::Hi ? whole >> 16 : whole, 32, is_signed);
  }

  /// dp4a has four terms, and dp2a two.
  u64 dot_product(u64 terms) const {
    const u64 size = 32 / terms;
    const u64 bytes = operation.variant == Mod::Hi ? b >> 16 : b;
    u64 sum = 0;
    for (u64 i = 0; i < terms; ++i) {
      sum += extend_field(a >> size * i, size, is_signed) *
             extend_field(bytes >> 8 * i, 8, ptxgen::is_signed(operation.source));
    }
    return sum;
  }

  /// An addition or subtraction in a chain, with the flag that it leaves in bit `width`.
  Wide chained(const Sources& sources) const {
    const Op op = operation.op;
    const bool multiplies = op == Op::Mad || op == Op::Madc;
    const bool subtracts = op == Op::Sub || op == Op::Subc;
    const Wide first = (multiplies ? product() : a) & low_bits(width);
    const Wide second = (multiplies ? sources[2] : subtracts ? ~b : b) & low_bits(width);
    return first + second +
           (operation.reads_carry ? sources[multiplies ? 3 : 2] & 1 : u64{subtracts});
  }

  u64 extreme() const {
    const u64 chosen = a_is_less() == (operation.op == Op::Min) ? a : b;
    return operation.relu && static_cast<s64>(chosen) < 0 ? 0 : chosen;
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

  /// The place of the nth set bit, counting from `start` upwards, or downwards for a negative n.
  u64 nth_set_bit(u32 start, s64 n) const {
    const s64 step = n < 0 ? -1 : 1;
    if (n == 0) return start < 32 && (a >> start & 1) != 0 ? start : low_bits(32);
    for (s64 place = start; place >= 0 && place < 32; place += step) {
      if ((a >> place & 1) != 0) n -= step;
      if (n == 0) return static_cast<u64>(place);
    }
    return low_bits(32);
  }

  u64 extend_low(u32 count) const {
    count = operation.saturate ? std::min(count, 32U) : count % 32;
    return count == 0 ? 0 : extend_field(a, count, is_signed);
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
    case Op::Mad:
      return x.saturated(x.product() + (x.operation.saturate ? extend(c, Type::S32) : c));
    case Op::Mul24: return x.product_of_24_bits();
    case Op::Mad24: return x.saturated(x.product_of_24_bits() + extend(c, Type::S32));
    case Op::Addc:
    case Op::Subc:
    case Op::Madc: return static_cast<u64>(x.chained(sources));
    case Op::Sad: return c + (x.a_is_less() ? x.b - x.a : x.a - x.b);
    case Op::Dp2a: return c + x.dot_product(2);
    case Op::Dp4a: return c + x.dot_product(4);
    case Op::Div: return x.divide(false);
    case Op::Rem: return x.divide(true);
    case Op::Abs: return x.signed_a() < 0 ? 0 - x.a : x.a;
    case Op::Neg: return 0 - x.a;
    case Op::Min:
    case Op::Max: return x.extreme();
    case Op::And: return x.a & x.b;
    case Op::Or: return x.a | x.b;
    case Op::Xor: return x.a ^ x.b;
    case Op::Not: return ~x.a;
    case Op::Cnot: return u64{x.a == 0};
    case Op::Shl: return count >= x.width ? 0 : x.a << count;
    case Op::Shr: return x.shift_right(count);
    case Op::Shf: return x.funnel_shift(static_cast<u32>(c));
    case Op::Popc: return static_cast<u64>(std::popcount(x.a));
    case Op::Clz: return static_cast<u64>(std::countl_zero(x.a)) - (64 - x.width);
    case Op::Brev: return x.reversed();
    case Op::Bfind: return x.highest_bit();
    case Op::Fns: return x.nth_set_bit(count, static_cast<s32>(c));
    case Op::Szext: return x.extend_low(count);
    case Op::Bfe: return x.extract(static_cast<u8>(count), static_cast<u8>(c));
    case Op::Bfi: return x.insert(static_cast<u8>(c), static_cast<u8>(sources[3]));
    case Op::Bmsk: return x.mask();
    case Op::Lop3: return x.look_up(c, sources[3]);
    case Op::Prmt: return x.permute(selectors_for(x.operation.variant, c));
    default:
      throw std::logic_error("no integer semantics for " + std::string(name_of(x.operation.op)));
  }
}

Type result_type(const Operation& operation) {
  if (operation.variant == Mod::Wide) return twice_as_wide(operation.type);
  if (operation.op == Op::Bfind) return Type::U32;
  // A dot product is signed if either factor is.
  return is_signed(operation.source) ? operation.source : operation.type;
}

}  // namespace

u64 evaluate_integer(const Operation& operation, const Sources& sources) {
  if (is_pair(operation.format)) {
    const Type half = type_holding(element_of(operation.format));
    const auto element = [&](int shift) {
      return compute({operation, half, sources[0] >> shift, sources[1] >> shift}, sources) & 0xffff;
    };
    return element(0) | element(16) << 16;
  }
  const u64 result = extend(compute({operation, operation.type, sources[0], sources[1]}, sources),
                            result_type(operation));
  if (operation.combine == Mod::None) return result;
  return result | u64{combined(operation, result != 0, sources[4])} << 32;
}

bool carry_out(const Operation& operation, const Sources& sources) {
  const Integers integers(operation, operation.type, sources[0], sources[1]);
  return (integers.chained(sources) >> integers.width & 1) != 0;
}

}  // namespace ptxgen::isa
