// Highway includes this file once more for each instruction set.
#include "cpu/simd/simd.hpp"

#include <sys/auxv.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <ptxgen/runtime/errors.hpp>

#define HWY_COMPILE_ALL_ATTAINABLE
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/simd.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SSE4 || \
    HWY_TARGET == HWY_NEON

HWY_BEFORE_NAMESPACE();
namespace ptxgen::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// clang-format off
#include "cpu/simd/vectors.inc"
#include "cpu/simd/arithmetic.inc"
#include "cpu/simd/memory.inc"
#include "cpu/simd/matrix.inc"
#include "cpu/simd/panels.inc"
// clang-format on

}  // namespace

Simd kernels(std::string_view name) {
  return {name,        find_kernel,     select<u32>,      select<u64>,    survey<u32>,
          survey<u64>, point_at,        find_move,        transpose_tile, find_mma,
          widen_pairs, widen_half_of_b, spread_half_of_a, multiply_panel};
}

}  // namespace ptxgen::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

#if HWY_ONCE
namespace ptxgen::cpu {
namespace {

/// Which of Highway's targets this processor runs. Asking Highway would make its library a
/// dependency of every program that links ours.
std::int64_t supported_targets() {
#if HWY_ARCH_X86
  __builtin_cpu_init();
  const bool sse4 = __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("pclmul") &&
                    __builtin_cpu_supports("aes");
  // Clang 14 cannot ask for F16C, which is older than these and comes with them.
  const bool avx2 = sse4 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool avx3 = avx2 && __builtin_cpu_supports("avx512f") &&
                    __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512vl") &&
                    __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  return (sse4 ? HWY_SSE4 : 0) | (avx2 ? HWY_AVX2 : 0) | (avx3 ? HWY_AVX3 : 0);
#elif HWY_ARCH_ARM_A64
  return (getauxval(AT_HWCAP) & HWCAP_AES) != 0 ? HWY_NEON : 0;
#else
  return 0;
#endif
}

}  // namespace

std::span<const Simd> simd_levels() {
  static const std::vector<Simd> levels = [] {
    std::vector<Simd> found;
    const auto consider = [&](std::int64_t target, Simd (*kernels)(std::string_view),
                              std::string_view name) {
      if (kernels != nullptr && (supported_targets() & target) != 0) found.push_back(kernels(name));
    };
    consider(HWY_AVX3, HWY_CHOOSE_AVX3(kernels), "avx512");
    consider(HWY_AVX2, HWY_CHOOSE_AVX2(kernels), "avx2");
    consider(HWY_SSE4, HWY_CHOOSE_SSE4(kernels), "sse4");
    consider(HWY_NEON, HWY_CHOOSE_NEON(kernels), "neon");
    found.push_back({"scalar"});
    return found;
  }();
  return levels;
}

const Simd& best_simd() {
  const char* wanted = std::getenv("PTXGEN_SIMD");
  if (wanted == nullptr || *wanted == '\0') return simd_levels().front();
  std::string names;
  for (const Simd& level : simd_levels()) {
    if (level.name == wanted) return level;
    names.append(names.empty() ? "" : ", ").append(level.name);
  }
  throw ArgumentError("PTXGEN_SIMD is '" + std::string(wanted) + "', and this processor has " +
                      names);
}

}  // namespace ptxgen::cpu
#endif
