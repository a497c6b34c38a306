# Uses each library as installed, or else fetches a pinned release and says so.
include(FetchContent)

macro(ptxgen_dependency package lowest repository tag)
  # The version is compared here because some packages refuse a request from another major version.
  find_package(${package} CONFIG QUIET)
  if(${package}_FOUND AND ${package}_VERSION VERSION_LESS ${lowest})
    message(FATAL_ERROR "ptxgen needs ${package} ${lowest} or later, and found ${${package}_VERSION}. "
      "Configure with -DCMAKE_DISABLE_FIND_PACKAGE_${package}=ON to fetch a newer one.")
  elseif(NOT ${package}_FOUND)
    message(STATUS "${package} is not installed: fetching ${repository} ${tag}")
    FetchContent_Declare(${package}
      GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag} GIT_SHALLOW ON SYSTEM)
    FetchContent_MakeAvailable(${package})
  endif()
endmacro()

find_package(Threads REQUIRED)

ptxgen_dependency(fmt 9.1 fmtlib/fmt 11.2.0)

foreach(part CONTRIB EXAMPLES INSTALL TESTS)
  set(HWY_ENABLE_${part} OFF CACHE BOOL "")
endforeach()
ptxgen_dependency(hwy 1.0.3 google/highway 1.3.0)
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()

if(PTXGEN_BUILD_TOOLS)
  ptxgen_dependency(CLI11 2.1 CLIUtils/CLI11 v2.5.0)
endif()
if(PTXGEN_BUILD_TESTS)
  ptxgen_dependency(Catch2 2.13 catchorg/Catch2 v2.13.10)
endif()
