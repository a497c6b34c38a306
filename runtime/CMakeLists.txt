ptxgen_library(runtime
  src/buffer.cpp
  src/device.cpp
  src/errors.cpp
  src/packing.cpp
  src/program.cpp
  src/stream.cpp
  src/tensor_map.cpp
  src/cpu/async_copies.cpp
  src/cpu/cpu_device.cpp
  src/cpu/decoder.cpp
  src/cpu/group.cpp
  src/cpu/heap.cpp
  src/cpu/host.cpp
  src/cpu/launch.cpp
  src/cpu/meetings.cpp
  src/cpu/module_data.cpp
  src/cpu/scheduler.cpp
  src/cpu/slots.cpp
  src/cpu/specials.cpp
  src/cpu/workers.cpp
  src/cpu/simd/simd.cpp
  src/cpu/steps/addressing.cpp
  src/cpu/steps/arithmetic.cpp
  src/cpu/steps/matrix.cpp
  src/cpu/steps/memory.cpp
  src/cpu/steps/steps.cpp
  src/cpu/steps/warp.cpp
  src/cuda/cuda_device.cpp
  src/cuda/driver.cpp
  src/cuda/executable.cpp
  src/cuda/queue.cpp)

target_link_libraries(ptxgen_runtime
  PUBLIC ptxgen::language
  PRIVATE ptxgen_language_internal hwy::hwy Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(ptxgen_runtime_internal INTERFACE ptxgen_language_internal)

# A register's row is read as whatever type an instruction names.
target_compile_options(ptxgen_runtime PRIVATE -fno-strict-aliasing)
