#include "support/array.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <ptxgen/error.hpp>
#include <random>

namespace ptxgen::tools {
namespace {

/// Calls `visit` with a value of the host type of a real element. False if there is none.
template <class Visit>
bool with_host_type(const Element& element, const Visit& visit) {
  const auto offer = [&]<class T>(char kind, T value) {
    if (element.kind != kind || element.bytes != sizeof value) return false;
    visit(value);
    return true;
  };
  return offer('f', f32{}) || offer('f', f64{}) || offer('f', f16{}) || offer('E', bf16{}) ||
         offer('f', 0.0L) || offer('i', s8{}) || offer('i', s16{}) || offer('i', s32{}) ||
         offer('i', s64{}) || offer('u', u8{}) || offer('u', u16{}) || offer('u', u32{}) ||
         offer('u', u64{}) || offer('b', u8{});
}

}  // namespace

std::string text_of(const Shape& shape) {
  return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

std::size_t count_of(const Shape& shape) {
  constexpr s64 kLimit = s64{1} << 44;
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return 0;
  s64 count = 1;
  for (const s64 size : shape) {
    if (size < 0 || size > kLimit / count)
      throw ShapeError(fmt::format("an array of shape {} is too large", text_of(shape)));
    count *= size;
  }
  return static_cast<std::size_t>(count);
}

Element Element::of(Type type) {
  const char kind = type == Type::BF16       ? 'E'
                    : ptxgen::is_float(type) ? 'f'
                    : is_signed(type)        ? 'i'
                                             : 'u';
  return {kind, static_cast<std::size_t>(size_of(type))};
}

bool Element::is_real() const {
  return with_host_type(*this, [](auto) {});
}

std::string Element::name() const {
  switch (kind) {
    case 'b': return "bool";
    case 'E': return "bfloat16";
    case 'f': return fmt::format("float{}", 8 * bytes);
    case 'i': return fmt::format("int{}", 8 * bytes);
    case 'u': return fmt::format("uint{}", 8 * bytes);
    case 'c': return fmt::format("complex{}", 8 * bytes);
    default: return fmt::format("'{}{}'", kind, bytes);
  }
}

Array Array::of(std::span<const double> values, const Element& element, Shape shape) {
  Array array{element, std::move(shape), std::vector<std::byte>(values.size() * element.bytes)};
  with_host_type(element, [&]<class T>(T) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto rounded = static_cast<T>(values[i]);
      std::memcpy(&array.data[i * sizeof rounded], &rounded, sizeof rounded);
    }
  });
  return array;
}

Array Array::random(Type type, Shape shape, u64 seed, double deviation) {
  // The Box-Muller transform, since std::normal_distribution differs between libraries.
  std::mt19937_64 engine(seed);
  const auto uniform = [&] { return (static_cast<double>(engine() >> 11) + 0.5) * 0x1p-53; };
  const std::size_t count = count_of(shape);
  std::vector<double> values(count + 1);
  for (std::size_t i = 0; i < count; i += 2) {
    const double radius = deviation * std::sqrt(-2 * std::log(uniform()));
    const double angle = 2 * std::numbers::pi * uniform();
    values[i] = radius * std::cos(angle);
    values[i + 1] = radius * std::sin(angle);
  }
  return of(std::span(values).first(count), Element::of(type), std::move(shape));
}

std::vector<double> Array::values() const {
  std::vector<double> result(count_of(shape));
  with_host_type(element, [&]<class T>(T value) {
    for (std::size_t i = 0; i < result.size(); ++i) {
      std::memcpy(static_cast<void*>(&value), &data[i * sizeof value], sizeof value);
      if constexpr (std::is_arithmetic_v<T>) {
        result[i] = static_cast<double>(value);
      } else {
        result[i] = static_cast<f32>(value);
      }
    }
  });
  return result;
}

Array Array::converted_to(const Element& wanted) const {
  return wanted == element ? *this : of(values(), wanted, shape);
}

}  // namespace ptxgen::tools
