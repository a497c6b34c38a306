# A libcuda.so.1 that does nothing, in a folder of its own, and the benchmark that runs on it.
add_library(ptxgen_null_driver SHARED launch/null_driver.cpp)
ptxgen_settings(ptxgen_null_driver)
target_link_libraries(ptxgen_null_driver PRIVATE ptxgen_runtime_internal)
set_target_properties(ptxgen_null_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/null-driver)

ptxgen_executable(launch_cost launch/launch_cost.cpp)
ptxgen_precompile(launch_cost REUSE)
target_link_libraries(launch_cost PRIVATE ptxgen::ops ptxgen_runtime_internal ${CMAKE_DL_LIBS})
target_compile_definitions(launch_cost PRIVATE PTXGEN_NULL_DRIVER="$<TARGET_FILE:ptxgen_null_driver>")
add_dependencies(launch_cost ptxgen_null_driver)

# Our side of cpu_table.py.
ptxgen_executable(cpu_worker cpu/ours.cpp cpu/textbook.cpp)
ptxgen_precompile(cpu_worker REUSE)
target_link_libraries(cpu_worker PRIVATE ptxgen_support ptxgen_runtime_internal)
