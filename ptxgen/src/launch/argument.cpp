#include <fmt/format.h>

#include <bit>
#include <ptxgen/argument.hpp>
#include <ptxgen/error.hpp>

#include "isa/floats.hpp"
#include "isa/semantics.hpp"

namespace ptxgen {

DeviceSpan DeviceSpan::skip_bytes(std::size_t count) const {
  if (bytes && count > *bytes) {
    throw ShapeError(fmt::format("cannot skip {} bytes of a buffer of {}", count, *bytes));
  }
  DeviceSpan rest = *this;
  rest.address += count;
  if (rest.bytes) *rest.bytes -= count;
  return rest;
}

std::optional<Number> Number::converted_to(Type wanted) const {
  if (wanted == type) return *this;
  const Type from = type == Type::Pred ? Type::U8 : type;
  if (is_fp8(from))
    return Number{Type::F64, bits_of(isa::decode_float(bits, from))}.converted_to(wanted);
  if (is_fp8(wanted)) {
    const auto value = std::bit_cast<f64>(converted_to(Type::F64).value().bits);
    return Number{wanted, wanted == Type::E4M3 ? e4m3(value).bits : e5m2(value).bits};
  }
  if (is_float(wanted)) {
    isa::Operation convert(isa::Op::Cvt, {isa::modifier_for(wanted), isa::modifier_for(from)});
    return Number{wanted, isa::evaluate(convert, {bits})};
  }
  if (is_float(from)) return std::nullopt;
  const u64 value = isa::extend(bits, from);
  const bool has_top_bit = static_cast<s64>(value) < 0;
  if (isa::extend(value, wanted) != value || (has_top_bit && is_signed(from) != is_signed(wanted)))
    return std::nullopt;
  return Number{wanted, isa::extend(value, isa::untyped_of_size(size_of(wanted)))};
}

}  // namespace ptxgen
