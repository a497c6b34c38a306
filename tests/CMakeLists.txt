set(skipped 77)

file(GLOB sample_sources CONFIGURE_DEPENDS testing/sample*.cpp)
add_library(ptxgen_samples STATIC ${sample_sources})
ptxgen_settings(ptxgen_samples)
ptxgen_precompile(ptxgen_samples REUSE)
target_include_directories(ptxgen_samples PUBLIC .)
target_link_libraries(ptxgen_samples PUBLIC ptxgen_language_internal)

# Under an emulator, only what depends on the processor is tested, and built.
if(CMAKE_CROSSCOMPILING_EMULATOR)
  ptxgen_executable(level_tests testing/main.cpp fuzz/random_kernel.cpp runtime/interpreter_test.cpp
    runtime/simd_test.cpp runtime/translator_test.cpp runtime/wgmma_test.cpp)
  target_include_directories(level_tests PRIVATE ${PROJECT_SOURCE_DIR}/tools)
  target_link_libraries(level_tests PRIVATE Catch2::Catch2 ptxgen_samples ptxgen_runtime_internal)
  target_compile_options(level_tests PRIVATE -O0)
  add_test(NAME neon COMMAND level_tests ~[slow])
  set_tests_properties(neon PROPERTIES ENVIRONMENT PTXGEN_SIMD=neon)
  return()
endif()

add_library(ptxgen_testing OBJECT testing/main.cpp)
ptxgen_settings(ptxgen_testing)
target_link_libraries(ptxgen_testing PUBLIC
  Catch2::Catch2 ptxgen_samples ptxgen_support ptxgen_runtime_internal ptxgen_validator_internal)
if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
  target_compile_definitions(ptxgen_testing PUBLIC PTXGEN_CATCH_3)
endif()
# Catch2's macros are slow to optimise, and the time goes in the library.
target_compile_options(ptxgen_testing PUBLIC -O0)

file(GLOB unit_sources CONFIGURE_DEPENDS */*_test.cpp)
list(FILTER unit_sources EXCLUDE REGEX "/cuda_[^/]*$")
ptxgen_executable(unit_tests ${unit_sources} fuzz/random_kernel.cpp)
target_link_libraries(unit_tests PRIVATE ptxgen_testing ptxgen_ops_internal)
ptxgen_precompile(unit_tests <testing/catch.hpp>)

ptxgen_executable(cuda_tests runtime/cuda_test.cpp runtime/cuda_lifetime_test.cpp)
target_link_libraries(cuda_tests PRIVATE ptxgen_testing ptxgen_stand_in)

add_test(NAME cpu COMMAND unit_tests)
# Few tests run long enough to be translated otherwise.
add_test(NAME translated COMMAND unit_tests [interpreter],[waiting],[calls],[simd],[wgmma],[properties])
set_tests_properties(translated PROPERTIES ENVIRONMENT PTXGEN_TRANSLATE=always)
add_test(NAME stand-in COMMAND unit_tests [device]~[slow])
add_test(NAME gpu COMMAND unit_tests [device]~[slow])
add_test(NAME driver-failures COMMAND cuda_tests)
set(stand_in LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:ptxgen_stand_in>
  PTXGEN_STANDIN_SCHEDULE=set:late)
set_tests_properties(stand-in PROPERTIES
  ENVIRONMENT "PTXGEN_TEST_DEVICE=cuda;PTXGEN_STANDIN_WORST_ERROR=1;PTXGEN_STANDIN_SEED=1"
  ENVIRONMENT_MODIFICATION "${stand_in}")
set_tests_properties(gpu PROPERTIES ENVIRONMENT PTXGEN_TEST_DEVICE=cuda SKIP_RETURN_CODE ${skipped})
set_tests_properties(driver-failures PROPERTIES
  ENVIRONMENT "PTXGEN_STANDIN_GPUS=9.0,8.6;PTXGEN_STANDIN_MEMORY=67108864"
  ENVIRONMENT_MODIFICATION "${stand_in}")

ptxgen_executable(eight_threads runtime/eight_threads.cpp)
ptxgen_precompile(eight_threads REUSE)
target_link_libraries(eight_threads PRIVATE ptxgen::ops Threads::Threads)
add_dependencies(eight_threads ptxgen_stand_in)
add_test(NAME threads COMMAND eight_threads cpu cuda)
set_tests_properties(threads PROPERTIES ENVIRONMENT_MODIFICATION "${stand_in}")

find_path(PTXGEN_CUDA_INCLUDE cuda.h HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES include)
if(PTXGEN_CUDA_INCLUDE)
  ptxgen_executable(cuda_header_test runtime/cuda_header_test.cpp tools/stand_in_header.cpp)
  target_include_directories(cuda_header_test PRIVATE ${PROJECT_SOURCE_DIR}/tools)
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
    ptxgen_precompile(${name} REUSE)
    target_link_libraries(${name} PRIVATE ptxgen::ptxgen)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "PTXGEN_TUNING_FILE=;PTXGEN_CACHE_DIR=")
  endwhile()
  if(count EQUAL 0)
    message(FATAL_ERROR "${page} has no program")
  endif()
endfunction()
foreach(page README.md docs/blackwell.md docs/dsl.md docs/hopper.md docs/kernels.md docs/lint.md docs/ops.md
    docs/runtime.md docs/training.md)
  ptxgen_test_programs_in(${page})
endforeach()

add_subdirectory(fuzz)

# For the Python tests and the GPU kit.
file(GLOB program_sources CONFIGURE_DEPENDS programs/*.cpp)
foreach(source ${program_sources})
  cmake_path(GET source STEM name)
  ptxgen_executable(${name} ${source})
  ptxgen_precompile(${name} REUSE)
  target_link_libraries(${name} PRIVATE ptxgen_samples ptxgen_support ptxgen_runtime_internal)
endforeach()
add_library(fake_cublas MODULE tools/fake_cublas.cpp)
ptxgen_settings(fake_cublas)
