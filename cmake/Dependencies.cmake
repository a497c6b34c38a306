# Uses each library as installed, or else fetches a pinned release and says so.
include(FetchContent)

# The arguments after the tag are the lowest version of each major version that will do.
macro(ptxgen_dependency package repository tag)
  foreach(version ${ARGN})
    if(NOT ${package}_FOUND)
      find_package(${package} ${version} CONFIG QUIET)
    endif()
  endforeach()
  if(NOT ${package}_FOUND)
    message(STATUS "No suitable ${package} is installed: fetching ${repository} ${tag}")
    FetchContent_Declare(${package}
      GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag} GIT_SHALLOW ON SYSTEM)
    FetchContent_MakeAvailable(${package})
  endif()
endmacro()

# Makes the target ptxgen_NAME, of a library's headers and nothing else. Its own targets and cache
# entries are left alone, for an enclosing project that uses another version. An installed copy
# will do if it has the header PROOF, which older ones lack.
function(ptxgen_headers_of name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PROOF;REPOSITORY;TAG;FOLDER" "")
  string(TOUPPER PTXGEN_${name}_INCLUDE folder)
  find_path(${folder} ${arg_PROOF})
  if(NOT ${folder})
    message(STATUS "No suitable ${name} is installed: fetching ${arg_REPOSITORY} ${arg_TAG}")
    FetchContent_Declare(ptxgen_${name} GIT_REPOSITORY https://github.com/${arg_REPOSITORY}.git
      GIT_TAG ${arg_TAG} GIT_SHALLOW ON SOURCE_SUBDIR nothing-to-build)
    FetchContent_MakeAvailable(ptxgen_${name})
    set(${folder} ${ptxgen_${name}_SOURCE_DIR}/${arg_FOLDER})
  endif()
  add_library(ptxgen_${name} INTERFACE)
  target_include_directories(ptxgen_${name} SYSTEM INTERFACE ${${folder}})
endfunction()

find_package(Threads REQUIRED)

# The library carries its own fmt, in a namespace of its own: see private_fmt.cpp.
ptxgen_headers_of(fmt PROOF fmt/std.h REPOSITORY fmtlib/fmt TAG 11.2.0 FOLDER include)
target_compile_definitions(ptxgen_fmt INTERFACE
  "FMT_BEGIN_NAMESPACE=namespace fmt { inline namespace in_ptxgen {" "FMT_END_NAMESPACE=}}")

# nlohmann/json has one too, which it allows from 3.11 on.
ptxgen_headers_of(json PROOF nlohmann/detail/abi_macros.hpp
  REPOSITORY nlohmann/json TAG v3.12.0 FOLDER include)
target_compile_definitions(ptxgen_json INTERFACE JSON_NO_IO
  NLOHMANN_JSON_NAMESPACE=nlohmann::in_ptxgen
  "NLOHMANN_JSON_NAMESPACE_BEGIN=namespace nlohmann { inline namespace in_ptxgen {"
  "NLOHMANN_JSON_NAMESPACE_END=}}")

# Only Highway's vector operations are used, which need no library.
ptxgen_headers_of(hwy PROOF hwy/per_target.h REPOSITORY google/highway TAG 1.3.0 FOLDER .)

# The translator's assembler.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  ptxgen_headers_of(xbyak PROOF xbyak/xbyak.h REPOSITORY herumi/xbyak TAG v6.68 FOLDER .)
endif()

if(PTXGEN_BUILD_TOOLS)
  ptxgen_dependency(CLI11 CLIUtils/CLI11 v2.5.0 2.1)
endif()
if(PTXGEN_BUILD_TESTS)
  ptxgen_dependency(Catch2 catchorg/Catch2 v2.13.10 3 2.13)
endif()
