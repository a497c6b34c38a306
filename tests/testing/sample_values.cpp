#include "testing/sample_values.hpp"

#include <cmath>

#include "isa/floats.hpp"

namespace ptxgen::test {
namespace {

using isa::Mod;

u64 mask_of(Mod format) { return format == Mod::Pred ? 1 : ~u64{0} >> (64 - isa::bits_in(format)); }

u64 awkward_integer(std::mt19937_64& engine) {
  const u64 bits = engine();
  switch (bits % 4) {
    case 0: return engine();
    case 1: return (bits >> 8) % 140 - 70;  // counts and positions, and a little past them
    default: {
      // Either side of the limits of each width.
      constexpr int kPowers[] = {0, 7, 8, 15, 16, 23, 24, 31, 32, 63};
      const u64 power = u64{1} << kPowers[(bits >> 8) % std::size(kPowers)];
      return ((bits & 4) != 0 ? power : 0 - power) + (bits >> 32) % 3 - 1;
    }
  }
}

u64 awkward_float(Mod format, std::mt19937_64& engine) {
  // The ends of each format's range and of each integer's, and the points at which ex2 leaves f32.
  constexpr double kEdges[] = {
      0,      0,      0.5,     1,       126,      128,      149,      255.5,     448,      464,
      32768,  57344,  61440,   65504,   65520,    0x1p-10,  0x1p-14,  0x1p-25,   0x1p31,   0x1p32,
      0x1p63, 0x1p64, 0x1p126, 0x1p127, 0x1p-126, 0x1p-127, 0x1p-149, 0x1p-1022, INFINITY, NAN};
  const u64 bits = engine();
  const double sign = (bits & 8) != 0 ? -1 : 1;
  const auto digits = static_cast<double>(bits >> 32);
  switch (bits % 8) {
    case 0:
    case 1: return engine();
    case 2: return isa::encode_float(sign * digits * 0x1p-29, format);
    case 3:
    case 4: {
      // Few digits make ties common.
      const double few = std::floor(std::ldexp(digits, -20 - static_cast<int>(bits >> 8 & 7)));
      return isa::encode_float(std::ldexp(sign * few, static_cast<int>(bits >> 16 & 31) - 28),
                               format);
    }
    case 5:
      return isa::encode_float(sign * kEdges[(bits >> 8) % std::size(kEdges)], format) +
             ((bits & 16) != 0 ? 1 : ~u64{0});
    default: return isa::encode_float(sign * kEdges[(bits >> 8) % std::size(kEdges)], format);
  }
}

}  // namespace

bool is_float_format(Mod format) {
  const Mod element = isa::element_of(format);
  return (element >= Mod::E4m3 && element <= Mod::Ue8m0) || is_float(isa::type_holding(element));
}

u64 awkward(Mod format, std::mt19937_64& engine) {
  if (const Mod element = isa::element_of(format); element != format) {
    const u64 low = awkward(element, engine);
    return low | awkward(element, engine) << isa::bits_in(element);
  }
  return (is_float_format(format) ? awkward_float(format, engine) : awkward_integer(engine)) &
         mask_of(format);
}

u64 exactly_summable(Mod format, std::mt19937_64& engine) {
  if (!is_float_format(format)) return awkward(format, engine);
  return isa::encode_float(static_cast<double>(engine() % 9) / 2 - 2, format);
}

}  // namespace ptxgen::test
