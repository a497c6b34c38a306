// What PTX leaves to the machine about addresses, as the linter and the interpreter both decide it.
#pragma once

#include <ptxgen/type.hpp>

namespace ptxgen {

/// Triton declares less, but its swizzles rely on this.
constexpr u64 kDynamicSharedAlignment = 1024;

/// The upper half of a generic address in a window is this, plus the number of its space.
constexpr u64 kFirstWindow = 0xffff'ff00;

/// Where generic addressing shows a state space. The windows lie where no host memory can.
constexpr u64 window_of(Space space) {
  return space == Space::Generic || space == Space::Global
             ? 0
             : (kFirstWindow + static_cast<u64>(space)) << 32;
}

/// The space that a generic address is in.
constexpr Space space_at(u64 generic) {
  const u64 number = (generic >> 32) - kFirstWindow;
  const bool is_window =
      number >= static_cast<u64>(Space::Shared) && number <= static_cast<u64>(Space::Param);
  return is_window ? static_cast<Space>(number) : Space::Global;
}

}  // namespace ptxgen
