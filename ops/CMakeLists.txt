ptxgen_library(ops)

target_link_libraries(ptxgen_ops PUBLIC ptxgen::kernels ptxgen::runtime)
target_link_libraries(ptxgen_ops PRIVATE $<BUILD_INTERFACE:ptxgen_runtime_internal>)
