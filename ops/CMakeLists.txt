ptxgen_library(ops)

target_link_libraries(ptxgen_ops PUBLIC ptxgen::kernels ptxgen::runtime)
