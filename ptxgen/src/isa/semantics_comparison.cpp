#include <cmath>
#include <compare>

#include "isa/semantics_parts.hpp"

namespace ptxgen::isa {
namespace {

/// Of the low elements of two operands.
std::partial_ordering order(const Operation& operation, u64 a, u64 b) {
  const Type type = operation.source;
  if (is_float(type)) {
    const Mod format = element_of(operation.source_format);
    return read_float(a, format, operation.flush) <=> read_float(b, format, operation.flush);
  }
  a = extend(a, type);
  b = extend(b, type);
  return is_signed(type) ? static_cast<s64>(a) <=> static_cast<s64>(b) : a <=> b;
}

bool holds(Mod comparison, std::partial_ordering order) {
  const bool less = std::is_lt(order);
  const bool equal = std::is_eq(order);
  const bool greater = std::is_gt(order);
  switch (comparison) {
    case Mod::Eq: return equal;
    case Mod::Ne: return less || greater;
    case Mod::Lt:
    case Mod::Lo: return less;
    case Mod::Le:
    case Mod::Ls: return less || equal;
    case Mod::Gt:
    case Mod::Hi: return greater;
    case Mod::Ge:
    case Mod::Hs: return greater || equal;
    case Mod::Equ: return !less && !greater;
    case Mod::Neu: return !equal;
    case Mod::Ltu: return !greater && !equal;
    case Mod::Leu: return !greater;
    case Mod::Gtu: return !less && !equal;
    case Mod::Geu: return !less;
    case Mod::Num: return less || equal || greater;
    default: return !less && !equal && !greater;
  }
}

bool compare(const Operation& operation, const Sources& sources, int shift) {
  return holds(operation.variant, order(operation, sources[0] >> shift, sources[1] >> shift));
}

u64 set_predicates(const Operation& operation, const Sources& sources) {
  const bool first = compare(operation, sources, 0);
  const bool second = is_pair(operation.format) ? compare(operation, sources, 16) : !first;
  return u64{combined(operation, first, sources[2])} | u64{combined(operation, second, sources[2])}
                                                           << 1;
}

u64 set_value(const Operation& operation, const Sources& sources) {
  const u64 truth =
      is_float(operation.type) ? encode_float(1.0, element_of(operation.format)) : ~u64{0};
  const auto element = [&](int shift) {
    return combined(operation, compare(operation, sources, shift), sources[2]) ? truth : 0;
  };
  return extend(
      is_pair(operation.source_format) ? (element(0) & 0xffff) | element(16) << 16 : element(0),
      operation.type);
}

bool is_of_class(const Operation& operation, u64 bits) {
  const double value = decode_float(bits, operation.format);
  const bool subnormal = value != 0 && read_float(bits, operation.format, true) == 0;
  switch (operation.variant) {
    case Mod::Finite: return std::isfinite(value);
    case Mod::Infinite: return std::isinf(value);
    case Mod::Number: return !std::isnan(value);
    case Mod::Notanumber: return std::isnan(value);
    case Mod::Subnormal: return subnormal;
    default: return std::isfinite(value) && !subnormal;  // zero counts as normal
  }
}

}  // namespace

u64 evaluate_comparison(const Operation& operation, const Sources& sources) {
  switch (operation.op) {
    case Op::Setp: return set_predicates(operation, sources);
    case Op::Set: return set_value(operation, sources);
    case Op::Testp: return u64{is_of_class(operation, sources[0])};
    default:
      return extend(sources[std::is_gteq(order(operation, sources[2], 0)) ? 0 : 1], operation.type);
  }
}

}  // namespace ptxgen::isa
