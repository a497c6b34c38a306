find_package(Python 3.10 REQUIRED
  COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS ${SKBUILD_SABI_COMPONENT})
# Every build is for the stable ABI, as the wheel is. CMake 3.25 lacks the target that asks for it.
if(NOT SKBUILD)
  add_library(Python::SABIModule ALIAS Python::Module)
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind 3 CONFIG REQUIRED)

# DLPack's authors publish its header in this package. Distributions' copies are often too old.
execute_process(COMMAND ${Python_EXECUTABLE} -c
  "import importlib.util; print(importlib.util.find_spec('tvm_ffi').submodule_search_locations[0])"
  OUTPUT_VARIABLE tvm_ffi OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT EXISTS ${tvm_ffi}/include/dlpack/dlpack.h)
  message(FATAL_ERROR "DLPack's header is missing: ${Python_EXECUTABLE} -m pip install apache-tvm-ffi")
endif()
add_library(ptxgen_dlpack INTERFACE)
target_include_directories(ptxgen_dlpack SYSTEM INTERFACE ${tvm_ffi}/include)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(ptxgen_python
  STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN ptxgen ${sources})
ptxgen_settings(ptxgen_python)
target_include_directories(ptxgen_python PRIVATE src)
target_link_libraries(ptxgen_python PRIVATE
  ptxgen_commands ptxgen_language_internal ptxgen_runtime_internal ptxgen_dlpack)
target_link_options(ptxgen_python PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_source_files_properties(src/module.cpp PROPERTIES
  COMPILE_DEFINITIONS PTXGEN_VERSION="${PROJECT_VERSION}")

# Tracing spends its time in the builder, and the DSL's many bindings are quicker to compile small.
set(bindings ${sources})
list(FILTER bindings INCLUDE REGEX /src/dsl/)
list(FILTER bindings EXCLUDE REGEX /launcher.cpp$)
set_source_files_properties(${bindings} PROPERTIES COMPILE_OPTIONS -Os)

set(package ${CMAKE_CURRENT_BINARY_DIR}/ptxgen)
set_target_properties(ptxgen_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  # The package's folder is a prefix, in which `ptxgen emulate` finds the stand-in as in any other.
  install(TARGETS ptxgen_python LIBRARY DESTINATION ptxgen COMPONENT python)
  install(TARGETS ptxgen_cli ptx_lint RUNTIME DESTINATION ptxgen/bin COMPONENT python)
  install(TARGETS ptxgen_stand_in
    LIBRARY DESTINATION ptxgen/lib/ptxgen/stand-in COMPONENT python NAMELINK_SKIP)
  install(FILES ../stand_in/python/sitecustomize.py
    DESTINATION ptxgen/lib/ptxgen/stand-in/python COMPONENT python)
else()
  # Links complete the package, so that this folder can go on PYTHONPATH.
  file(MAKE_DIRECTORY ${package})
  if(Python_VERSION VERSION_GREATER_EQUAL 3.12)
    file(REMOVE ${package}/_core${NB_SUFFIX})  # Python would prefer it to the stable one
  endif()
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/ptxgen ptxgen/*.*)
  foreach(file ${files})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/ptxgen/${file} ${package}/${file} SYMBOLIC)
  endforeach()
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${package}/bin SYMBOLIC)

  add_library(as_if_cuda MODULE ${PROJECT_SOURCE_DIR}/bench/launch/as_if_cuda.cpp)
  ptxgen_settings(as_if_cuda)
  target_link_libraries(as_if_cuda PRIVATE ptxgen_dlpack)
endif()
