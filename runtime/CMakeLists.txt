ptxgen_library(runtime)

target_link_libraries(ptxgen_runtime
  PUBLIC ptxgen::language ptxgen::validator
  PRIVATE $<BUILD_INTERFACE:ptxgen_language_internal> $<BUILD_INTERFACE:ptxgen_validator_internal>
          Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(ptxgen_runtime_internal INTERFACE
  ptxgen_language_internal ptxgen_validator_internal)
