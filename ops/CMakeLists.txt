ptxgen_library(ops
  src/attention.cpp
  src/cache.cpp
  src/checks.cpp
  src/elementwise.cpp
  src/matmul.cpp
  src/norms.cpp
  src/output.cpp
  src/tensor.cpp
  src/tensor_views.cpp)

target_link_libraries(ptxgen_ops PUBLIC ptxgen::kernels ptxgen::runtime)
