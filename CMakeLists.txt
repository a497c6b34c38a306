cmake_minimum_required(VERSION 3.25)
project(ptxgen VERSION 0.1.0 DESCRIPTION "A runtime PTX generator and JIT" LANGUAGES CXX)

option(PTXGEN_BUILD_TOOLS "Build ptxgen, ptx-lint and the stand-in driver" ${PROJECT_IS_TOP_LEVEL})
option(PTXGEN_BUILD_TESTS "Build the tests and the examples; needs the tools" ${PROJECT_IS_TOP_LEVEL})
option(PTXGEN_WERROR "Treat compiler warnings as errors" OFF)
option(PTXGEN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(ptxgen)
add_subdirectory(validator)
add_subdirectory(kernels)
add_subdirectory(runtime)
add_subdirectory(ops)

add_library(ptxgen_all INTERFACE)
add_library(ptxgen::ptxgen ALIAS ptxgen_all)
target_link_libraries(ptxgen_all INTERFACE ptxgen::ops ptxgen::validator)

if(PTXGEN_BUILD_TOOLS)
  add_subdirectory(tools)
endif()
if(PTXGEN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
