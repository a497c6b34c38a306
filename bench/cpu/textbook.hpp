// Three kernels as a textbook writes them. textbook.cl has the same algorithms in OpenCL C.
#pragma once

#include <ptxgen/kernel.hpp>

namespace ptxgen::bench {

/// (c, a, b, n): square matrices in 16×16 tiles, where 16 divides n.
Kernel tiled_sgemm(Target target);
/// (y, x, rows, cols): a block of 256 threads for each row, with trees in shared memory.
Kernel softmax(Target target);
/// (y, x, bias, rows, cols): a thread for each element, where 256 divides cols.
Kernel bias_gelu(Target target);

}  // namespace ptxgen::bench
