#include <ptxgen/type.hpp>

#include "isa/floats.hpp"
#include "isa/vocabulary.hpp"

namespace ptxgen {

std::string_view name_of(Type type) { return isa::name_of(isa::modifier_for(type)); }

std::optional<Type> type_named(std::string_view name) {
  const std::optional<isa::Mod> mod = isa::modifier_named(name);
  if (!mod || !isa::is_type(*mod)) return std::nullopt;
  return static_cast<Type>(*mod);
}

template <Type Format>
Half<Format>::Half(double value) : bits(static_cast<u16>(isa::encode_float(value, Format))) {}

template <Type Format>
Half<Format>::operator float() const {
  return static_cast<float>(isa::decode_float(bits, Format));
}

template struct Half<Type::F16>;
template struct Half<Type::BF16>;

}  // namespace ptxgen
