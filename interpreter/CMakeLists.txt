# The interpreter has no public header. It ships in the runtime's library, as its cpu device.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_link_libraries(ptxgen_runtime PRIVATE $<BUILD_INTERFACE:ptxgen_xbyak>)
else()
  list(FILTER sources EXCLUDE REGEX /translate/x86/)
endif()
target_sources(ptxgen_runtime PRIVATE ${sources})
target_include_directories(ptxgen_runtime PRIVATE src)
target_include_directories(ptxgen_runtime_internal INTERFACE src)
target_link_libraries(ptxgen_runtime PRIVATE $<BUILD_INTERFACE:ptxgen_hwy>)

# A register's row is read as whatever type an instruction names.
target_compile_options(ptxgen_runtime PRIVATE -fno-strict-aliasing)

# Without optimisation, Highway's assertions would need its library, and its functions are not
# inlined, and so could be confused with those of a user's other version.
set_source_files_properties(src/cpu/simd/simd.cpp TARGET_DIRECTORY ptxgen_runtime
  PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_DEFINITIONS "HWY_IS_DEBUG_BUILD=0;hwy=hwy_in_ptxgen")
