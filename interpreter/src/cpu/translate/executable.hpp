#pragma once

#include <memory>
#include <ptxgen/type.hpp>
#include <span>

namespace ptxgen::cpu::jit {

/// A copy of some code, in pages that can be run and not written. They were never both. Null if the
/// system allows no such pages.
std::shared_ptr<u8> make_executable(std::span<const u8> code);

}  // namespace ptxgen::cpu::jit
