# ptxgen_add_lint_test(TARGET [NAME test] [OPTIONS option...] [RUN [argument...]])
#
# Adds a test, TARGET.ptx-lint unless it is named, that runs ptx-lint with the options on the
# target's PTX: the .ptx files among its sources, and its objects if it has CUDA_PTX_COMPILATION.
# With RUN, the target is a program that uses ptxgen, and its PTX is all that it loads when run.
function(ptxgen_add_lint_test target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "NAME" "OPTIONS;RUN")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "ptxgen_add_lint_test does not understand: ${arg_UNPARSED_ARGUMENTS}")
  elseif(NOT TARGET ${target})
    message(FATAL_ERROR "ptxgen_add_lint_test: there is no target '${target}'")
  elseif(NOT TARGET ptxgen::lint)
    message(FATAL_ERROR "ptxgen_add_lint_test needs ptxgen to be built with PTXGEN_BUILD_TOOLS=ON")
  endif()
  if(NOT arg_NAME)
    set(arg_NAME ${target}.ptx-lint)
  endif()

  if(DEFINED arg_RUN OR "RUN" IN_LIST arg_KEYWORDS_MISSING_VALUES)
    set(folder ${CMAKE_CURRENT_BINARY_DIR}/${arg_NAME}.ptx.d)
    add_test(NAME ${arg_NAME}.dump COMMAND
      sh -c [[rm -rf "$PTXGEN_DUMP_DIR" && mkdir -p "$PTXGEN_DUMP_DIR" && exec "$@"]]
      sh $<TARGET_FILE:${target}> ${arg_RUN})
    add_test(NAME ${arg_NAME} COMMAND ptxgen::lint ${arg_OPTIONS} ${folder})
    set_tests_properties(${arg_NAME}.dump PROPERTIES
      FIXTURES_SETUP ${arg_NAME} ENVIRONMENT PTXGEN_DUMP_DIR=${folder})
    set_tests_properties(${arg_NAME} PROPERTIES FIXTURES_REQUIRED ${arg_NAME})
    return()
  endif()

  get_target_property(sources ${target} SOURCES)
  get_target_property(source_folder ${target} SOURCE_DIR)
  get_target_property(binary_folder ${target} BINARY_DIR)
  list(FILTER sources INCLUDE REGEX "\\.ptx$")
  set(files)
  foreach(source IN LISTS sources)
    # As CMake has it, a relative name is in the source folder, or else is generated.
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${source_folder} OUTPUT_VARIABLE file)
    if(NOT EXISTS ${file})
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${binary_folder} OUTPUT_VARIABLE file)
    endif()
    list(APPEND files ${file})
  endforeach()
  get_target_property(compiles_to_ptx ${target} CUDA_PTX_COMPILATION)
  if(compiles_to_ptx)
    list(APPEND files $<TARGET_OBJECTS:${target}>)
  endif()
  if(NOT files)
    message(FATAL_ERROR "ptxgen_add_lint_test: '${target}' has no .ptx source and no "
      "CUDA_PTX_COMPILATION. If it makes its PTX when it runs, add RUN.")
  endif()
  add_test(NAME ${arg_NAME} COMMAND ptxgen::lint ${arg_OPTIONS} ${files} COMMAND_EXPAND_LISTS)
endfunction()
