// Holds the stand-in's calls against NVIDIA's headers. If it compiles, each takes the arguments
// that its name has from its version on.
#define __CUDA_API_VERSION_INTERNAL  // for the older versions
#include <cudaTypedefs.h>

#include <cstddef>
#include <type_traits>

#include "../../stand_in/abi.hpp"

namespace {

using namespace ptxgen;
using namespace ptxgen::standin;

template <class T>
concept Sized = requires {
  sizeof(T);
};

/// Whether a caller that passes the one is understood by a callee that takes the other.
template <class Ours, class Theirs>
constexpr bool passes_as() {
  if constexpr (sizeof(Ours) != sizeof(Theirs) ||  // NOLINT(bugprone-sizeof-expression)
                std::is_pointer_v<Ours> != std::is_pointer_v<Theirs>) {
    return false;
  } else if constexpr (Sized<std::remove_pointer_t<Ours>> && Sized<std::remove_pointer_t<Theirs>> &&
                       std::is_pointer_v<Ours>) {
    return passes_as<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else {
    return true;
  }
}

template <class... Ours, class... Theirs>
constexpr bool agree(Result (*)(Ours...), CUresult (*)(Theirs...)) {
  return (passes_as<Ours, Theirs>() && ...);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CALL(name, suffix, since, types)    \
  using name##suffix##_t = Result(*) types; \
  static_assert(agree(name##suffix##_t{}, PFN_##name##_v##since{}));
#define EARLIER(name, since) static_assert(agree(name##_v2_t{}, PFN_##name##_v##since{}));
// NOLINTEND(bugprone-macro-parentheses)
#include "../../stand_in/calls.def"

#define CHECK_RESULT(name, code, spelling) static_assert((code) == CUDA_ERROR_##spelling);
PTXGEN_STANDIN_ERRORS(CHECK_RESULT)

static_assert(offsetof(PoolProperties, location) == offsetof(CUmemPoolProps, location));
static_assert(offsetof(PoolProperties, max_bytes) == offsetof(CUmemPoolProps, maxSize));
static_assert(offsetof(Copy2d, from.device) == offsetof(CUDA_MEMCPY2D, srcDevice));
static_assert(offsetof(Copy2d, to.pitch) == offsetof(CUDA_MEMCPY2D, dstPitch));
static_assert(offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
static_assert(offsetof(LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
static_assert(offsetof(LaunchConfig, attribute_count) == offsetof(CUlaunchConfig, numAttrs));
static_assert(offsetof(InstantiateParameters, outcome) ==
              offsetof(CUDA_GRAPH_INSTANTIATE_PARAMS, result_out));

}  // namespace
