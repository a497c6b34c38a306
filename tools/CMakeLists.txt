# Host arrays, files and float64 references, for the tools and the tests.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(ptxgen_support STATIC ${support_sources})
ptxgen_settings(ptxgen_support)
ptxgen_precompile(ptxgen_support)
target_include_directories(ptxgen_support PUBLIC .)
target_link_libraries(ptxgen_support PUBLIC ptxgen::ptxgen PRIVATE ptxgen_runtime_internal)

# The commands. The Python package calls `emit` too.
file(GLOB command_sources CONFIGURE_DEPENDS cli/*.cpp)
list(FILTER command_sources EXCLUDE REGEX /main.cpp$)
add_library(ptxgen_commands STATIC ${command_sources})
ptxgen_settings(ptxgen_commands)
ptxgen_precompile(ptxgen_commands)
set_source_files_properties(cli/command_line.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_DEFINITIONS PTXGEN_VERSION="${PROJECT_VERSION}" COMPILE_OPTIONS -O0)
# They mostly parse options, and the wheel has two copies of them.
target_compile_options(ptxgen_commands PRIVATE $<$<CONFIG:Release>:-Os>)
target_link_libraries(ptxgen_commands PUBLIC ptxgen_support PRIVATE
  ptxgen_language_internal ptxgen_validator_internal ptxgen_ops_internal
  ptxgen_json CLI11::CLI11 ${CMAKE_DL_LIBS})

ptxgen_executable(ptxgen_cli cli/main.cpp)
set_target_properties(ptxgen_cli PROPERTIES OUTPUT_NAME ptxgen)
ptxgen_publish(ptxgen_cli cli)
target_link_libraries(ptxgen_cli PRIVATE ptxgen_commands)

ptxgen_executable(ptx_lint lint/main.cpp lint/options.cpp support/files.cpp)
set_target_properties(ptx_lint PROPERTIES OUTPUT_NAME ptx-lint)
ptxgen_publish(ptx_lint lint)
set_source_files_properties(lint/options.cpp PROPERTIES
  COMPILE_DEFINITIONS PTXGEN_VERSION="${PROJECT_VERSION}" COMPILE_OPTIONS -O0)
target_include_directories(ptx_lint PRIVATE .)
target_link_libraries(ptx_lint PRIVATE ptxgen::validator CLI11::CLI11 Threads::Threads)
