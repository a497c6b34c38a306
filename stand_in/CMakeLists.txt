# The stand-in libcuda.so.1. It is built into a folder of its own, so that it is found only on purpose.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ptxgen_stand_in SHARED ${sources} ../tools/support/files.cpp)
ptxgen_settings(ptxgen_stand_in)
ptxgen_precompile(ptxgen_stand_in)
target_include_directories(ptxgen_stand_in PRIVATE ../tools)
# It only keeps books; the time goes in the interpreter.
target_compile_options(ptxgen_stand_in PRIVATE -O1)
target_link_libraries(ptxgen_stand_in PRIVATE ptxgen_runtime_internal)
target_link_options(ptxgen_stand_in PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-Bsymbolic
  $<$<NOT:$<CXX_COMPILER_ID:Clang>>:LINKER:--no-undefined>)
set_target_properties(ptxgen_stand_in PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in)
configure_file(python/sitecustomize.py ${PROJECT_BINARY_DIR}/stand-in/python/sitecustomize.py
  COPYONLY)
