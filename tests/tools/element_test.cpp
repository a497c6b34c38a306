#include <cmath>

#include "support/array.hpp"
#include "testing/catch.hpp"

namespace ptxgen::tools {
namespace {

/// How many values `convert` rounds otherwise than Half's own constructor does.
template <class Half, class Wide>
int misrounded(const std::vector<Wide>& values) {
  std::vector<Half> halves(values.size());
  convert(std::as_bytes(std::span(values)), Element::of(type_of<Wide>()),
          std::as_writable_bytes(std::span(halves)).data(), Element::of(type_of<Half>()));
  int count = 0;
  for (std::size_t i = 0; i < values.size(); ++i) count += halves[i].bits != Half(values[i]).bits;
  return count;
}

template <class Half>
void check_every_value_and_tie() {
  std::vector<Half> all;
  for (u32 bits = 0; bits <= 0xffff; ++bits) all.push_back(Half::from_bits(static_cast<u16>(bits)));
  const std::span bytes = std::as_bytes(std::span(all));
  const std::vector<f64> widened =
      Array{Element::of(type_of<Half>()), {std::ssize(all)}, {bytes.begin(), bytes.end()}}.values();

  int miswidened = 0;
  std::vector<f64> doubles{1e300, -1e300, 1e-300, 0x1p128, 0x1p-149, 1e5};
  std::vector<f32> singles{0x1p-149F, 1e5F, -3.4e38F};
  for (std::size_t i = 2; i < all.size(); ++i) {
    const f64 value = static_cast<f32>(all[i]);
    miswidened +=
        std::isnan(value) ? !std::isnan(widened[i]) : bits_of(widened[i]) != bits_of(value);
    // The tie beyond the largest value is as far from it as the one before.
    const f64 tie = std::isinf(value) ? 1.5 * widened[i - 1] - widened[i - 2] / 2
                                      : (widened[i - 1] + value) / 2;
    const auto single = static_cast<f32>(tie);
    doubles.insert(doubles.end(),
                   {value, tie, std::nextafter(tie, 0), std::nextafter(tie, 2 * tie)});
    singles.insert(singles.end(), {static_cast<f32>(value), single, std::nextafter(single, 0.0F),
                                   std::nextafter(single, 2 * single)});
  }
  CHECK(miswidened == 0);
  CHECK(misrounded<Half>(doubles) == 0);
  CHECK(misrounded<Half>(singles) == 0);
}

TEST_CASE("arrays convert as single values do, at every half and beside every tie", "[tools]") {
  check_every_value_and_tie<f16>();
  check_every_value_and_tie<bf16>();
}

}  // namespace
}  // namespace ptxgen::tools
