#pragma once

#include <ptxgen/kernels/gemm.hpp>

namespace ptxgen::kernels {

/// The entry `gemm`, for a spec with `tma` set. Throws ArgumentError.
Kernel multiply_with_tma(const GemmSpec& spec, Target target);

}  // namespace ptxgen::kernels
