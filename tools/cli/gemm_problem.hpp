#pragma once

#include "cli/problem.hpp"

namespace ptxgen::tools {

Family gemm_family();

}  // namespace ptxgen::tools
