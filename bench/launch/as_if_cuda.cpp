// Lets python_launch.py time PyTorch's tensors on the null driver, where PyTorch can make none on
// a GPU: its DLPack exchange table, with every tensor said to be on the first GPU.
#include "dlpack.hpp"

using ptxgen::python::dlpack::Array;
using ptxgen::python::dlpack::Exchange;

extern "C" [[gnu::visibility("default")]] const Exchange* as_if_cuda(const Exchange* given) {
  static const Exchange original = *given;
  static Exchange relabelled = original;
  relabelled.describe = [](void* object, Array* array) {
    const int status = original.describe(object, array);
    array->device = {nanobind::device::cuda::value, 0};
    return status;
  };
  relabelled.current_stream = [](std::int32_t /*type*/, std::int32_t device, void** stream) {
    return original.current_stream(nanobind::device::cpu::value, device, stream);
  };
  return &relabelled;
}
