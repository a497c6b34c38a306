#include <algorithm>
#include <ptxgen/type.hpp>

#include "isa/floats.hpp"
#include "isa/vocabulary.hpp"

namespace ptxgen {

std::string_view name_of(Type type) { return isa::name_of(isa::modifier_for(type)); }

std::optional<Type> type_named(std::string_view name) {
  const std::optional<isa::Mod> mod = isa::modifier_named(name);
  if (mod == isa::Mod::E4m3) return Type::E4M3;
  if (mod == isa::Mod::E5m2) return Type::E5M2;
  if (!mod || !isa::is_type(*mod)) return std::nullopt;
  return static_cast<Type>(*mod);
}

template <Type Format>
Half<Format>::Half(double value) : bits(static_cast<u16>(isa::encode_float(value, Format))) {}

template <Type Format>
Half<Format>::operator float() const {
  return static_cast<float>(isa::decode_float(bits, Format));
}

template <Type Format>
Fp8<Format>::Fp8(double value) {
  const double largest = isa::largest_finite(Format);
  bits = static_cast<u8>(isa::encode_float(std::clamp(value, -largest, largest), Format));
}

template <Type Format>
Fp8<Format>::operator float() const {
  return static_cast<float>(isa::decode_float(bits, Format));
}

template struct Fp8<Type::E4M3>;
template struct Fp8<Type::E5M2>;
template struct Half<Type::F16>;
template struct Half<Type::BF16>;

}  // namespace ptxgen
