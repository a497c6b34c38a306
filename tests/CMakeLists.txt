set(skipped 77)

add_library(ptxgen_samples STATIC testing/samples.cpp)
ptxgen_settings(ptxgen_samples)
target_include_directories(ptxgen_samples PUBLIC .)
target_link_libraries(ptxgen_samples PUBLIC ptxgen_language_internal)

add_library(ptxgen_testing OBJECT testing/main.cpp)
ptxgen_settings(ptxgen_testing)
target_link_libraries(ptxgen_testing PUBLIC
  Catch2::Catch2 ptxgen_samples ptxgen_support ptxgen_runtime_internal)
if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
  target_compile_definitions(ptxgen_testing PUBLIC PTXGEN_CATCH_3)
endif()
# Catch2's macros are slow to optimise, and the time goes in the library.
target_compile_options(ptxgen_testing PUBLIC -O0)

ptxgen_executable(unit_tests
  kernels/gemm_test.cpp
  ops/attention_test.cpp
  ops/ops_test.cpp
  ops/tensor_test.cpp
  ptxgen/dsl_test.cpp
  ptxgen/misuse_test.cpp
  ptxgen/semantics_test.cpp
  ptxgen/text_test.cpp
  ptxgen/tile_test.cpp
  runtime/device_test.cpp
  runtime/interpreter_test.cpp
  runtime/simd_test.cpp)
target_link_libraries(unit_tests PRIVATE ptxgen_testing)

ptxgen_executable(cuda_tests runtime/cuda_test.cpp)
target_link_libraries(cuda_tests PRIVATE ptxgen_testing ptxgen_stand_in)

add_test(NAME cpu COMMAND unit_tests)
add_test(NAME stand-in COMMAND unit_tests [device]~[slow])
add_test(NAME gpu COMMAND unit_tests [device]~[slow])
add_test(NAME driver-failures COMMAND cuda_tests)
set(stand_in LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:ptxgen_stand_in>)
set_tests_properties(stand-in PROPERTIES
  ENVIRONMENT PTXGEN_TEST_DEVICE=cuda ENVIRONMENT_MODIFICATION ${stand_in})
set_tests_properties(gpu PROPERTIES ENVIRONMENT PTXGEN_TEST_DEVICE=cuda SKIP_RETURN_CODE ${skipped})
set_tests_properties(driver-failures PROPERTIES
  ENVIRONMENT "PTXGEN_STANDIN_GPUS=9.0,8.6;PTXGEN_STANDIN_MEMORY=67108864"
  ENVIRONMENT_MODIFICATION ${stand_in})

find_path(PTXGEN_CUDA_INCLUDE cuda.h HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES include)
if(PTXGEN_CUDA_INCLUDE)
  ptxgen_executable(cuda_header_test runtime/cuda_header_test.cpp)
  target_include_directories(cuda_header_test SYSTEM PRIVATE ${PTXGEN_CUDA_INCLUDE})
  target_link_libraries(cuda_header_test PRIVATE ptxgen_runtime_internal)
  add_test(NAME cuda.h COMMAND cuda_header_test)
else()
  add_test(NAME cuda.h COMMAND sh -c "echo cuda.h is not installed; exit ${skipped}")
  if(NOT DEFINED ENV{PTXGEN_REQUIRE_TOOLS})
    set_tests_properties(cuda.h PROPERTIES SKIP_RETURN_CODE ${skipped})
  endif()
endif()

# Each C++ block of the manual that has a main() is a test.
function(ptxgen_test_programs_in page)
  set(path ${PROJECT_SOURCE_DIR}/${page})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  cmake_path(GET page STEM stem)
  file(READ ${path} rest)
  set(count 0)
  while(rest MATCHES "```cpp\n(#include[^`]*)```(.*)")
    set(program "${CMAKE_MATCH_1}")
    set(rest "${CMAKE_MATCH_2}")
    math(EXPR count "${count} + 1")
    set(name manual_${stem}_${count})
    file(CONFIGURE OUTPUT ${name}.cpp CONTENT "@program@" @ONLY)
    ptxgen_executable(${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
    target_link_libraries(${name} PRIVATE ptxgen::ptxgen)
    add_test(NAME ${name} COMMAND ${name})
  endwhile()
  if(count EQUAL 0)
    message(FATAL_ERROR "${page} has no program")
  endif()
endfunction()
foreach(page README.md docs/dsl.md docs/kernels.md docs/ops.md)
  ptxgen_test_programs_in(${page})
endforeach()

# For the Python tests.
ptxgen_executable(table_samples ptxgen/table_samples.cpp)
target_link_libraries(table_samples PRIVATE ptxgen_samples)
ptxgen_executable(serving_variants kernels/serving_variants.cpp)
target_link_libraries(serving_variants PRIVATE ptxgen::kernels)
ptxgen_executable(reprint ptxgen/reprint.cpp)
target_link_libraries(reprint PRIVATE ptxgen_support)
add_library(fake_cublas MODULE tools/fake_cublas.cpp)
ptxgen_settings(fake_cublas)
