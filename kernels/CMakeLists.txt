ptxgen_library(kernels
  src/activation.cpp
  src/online_softmax.cpp
  src/attention/attention.cpp
  src/attention/call.cpp
  src/attention/flash.cpp
  src/attention/tiling.cpp
  src/elementwise/call.cpp
  src/elementwise/map.cpp
  src/gemm/call.cpp
  src/gemm/epilogue.cpp
  src/gemm/gemm.cpp
  src/gemm/inputs.cpp
  src/gemm/tiles.cpp
  src/gemm/tiling.cpp
  src/gemm/vectors.cpp
  src/gemm/warp_product.cpp
  src/rows/call.cpp
  src/rows/moments.cpp
  src/rows/rows.cpp)

# Only the language's public headers: kernels are written in the DSL that users get.
target_link_libraries(ptxgen_kernels PUBLIC ptxgen::language)
