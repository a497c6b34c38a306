#include "launch/describe.hpp"

#include <fmt/format.h>

#include "isa/semantics.hpp"

namespace ptxgen {

std::string describe(const Argument& argument) {
  if (const auto* span = std::get_if<DeviceSpan>(&argument.value)) {
    return span->element ? fmt::format("a buffer of {}", name_of(*span->element)) : "a pointer";
  }
  if (const auto* number = std::get_if<Number>(&argument.value)) {
    const u64 bits = isa::extend(number->bits, number->type);
    const std::string digits = is_float(number->type)
                                   ? fmt::format("{:g}", isa::decode_float(bits, number->type))
                               : is_signed(number->type) ? fmt::to_string(static_cast<s64>(bits))
                                                         : fmt::to_string(bits);
    return fmt::format("the {} {}", name_of(number->type), digits);
  }
  if (const auto* raw = std::get_if<RawBytes>(&argument.value))
    return fmt::format("{} raw bytes", raw->bytes.size());
  return std::holds_alternative<TensorMap>(argument.value) ? "a tensor map" : "a workspace pointer";
}

std::string describe(Dim3 extent) {
  if (extent.z != 1) return fmt::format("{},{},{}", extent.x, extent.y, extent.z);
  return extent.y != 1 ? fmt::format("{},{}", extent.x, extent.y) : fmt::to_string(extent.x);
}

}  // namespace ptxgen
