ptxgen_library(kernels
  src/activation.cpp
  src/gemm/call.cpp
  src/gemm/epilogue.cpp
  src/gemm/gemm.cpp
  src/gemm/tiling.cpp
  src/gemm/warp_product.cpp)

# Only the language's public headers: kernels are written in the DSL that users get.
target_link_libraries(ptxgen_kernels PUBLIC ptxgen::language)
