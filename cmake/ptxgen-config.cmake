include(CMakeFindDependencyMacro)
find_dependency(Threads)

include(${CMAKE_CURRENT_LIST_DIR}/ptxgen-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/ptxgen-lint.cmake)
