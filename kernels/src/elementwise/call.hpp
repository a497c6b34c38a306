// The host's side of an elementwise kernel.
#pragma once

#include <ptxgen/kernels/elementwise.hpp>

namespace ptxgen::kernels {

constexpr u32 kMapThreads = 256;
constexpr int kMapAccesses = 4;  ///< by each thread
constexpr std::size_t kMaxMapAxes = 8;

std::string operand_name(const MapSpec& spec, std::size_t i);

/// Throws ArgumentError if the call is not one that the kernel can take.
Dim3 plan_grid(const MapSpec& spec, const Call& call);

/// Whether elements of a type can be read as f32, several at once.
constexpr bool is_widened(Type type) {
  return type == Type::F32 || type == Type::F16 || type == Type::BF16 || is_fp8(type);
}

}  // namespace ptxgen::kernels
