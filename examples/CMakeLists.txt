ptxgen_executable(ptxgen_demo demo.cpp)
set_target_properties(ptxgen_demo PROPERTIES OUTPUT_NAME demo)
target_link_libraries(ptxgen_demo PRIVATE ptxgen::ptxgen)
