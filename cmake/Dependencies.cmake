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

find_package(Threads REQUIRED)

ptxgen_dependency(fmt fmtlib/fmt 11.2.0 9.1)

foreach(part CONTRIB EXAMPLES INSTALL TESTS)
  set(HWY_ENABLE_${part} OFF CACHE BOOL "")
endforeach()
ptxgen_dependency(hwy google/highway 1.3.0 1.0.3)
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()

if(PTXGEN_BUILD_TOOLS)
  ptxgen_dependency(CLI11 CLIUtils/CLI11 v2.5.0 2.1)
endif()
if(PTXGEN_BUILD_TESTS)
  ptxgen_dependency(Catch2 catchorg/Catch2 v2.13.10 3 2.13)
endif()
