ptxgen_library(kernels)

# Only the language's public headers: kernels are written in the DSL that users get.
target_link_libraries(ptxgen_kernels PUBLIC ptxgen::language)
