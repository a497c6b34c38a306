// The ops behind a C interface, for the comparison to load with ctypes. It is internal to the kit.
//
// Each function returns null, or a message that lasts until the thread's next failure. Work goes on
// the device's default stream, which is PyTorch's too.
#include <ptxgen/ops.hpp>
#include <string>

using namespace ptxgen;

/// Somebody else's array. comparison/binding.py has the same layout.
struct KitArray {
  void* data;
  const char* type;
  s64 rank;
  const s64* shape;
  const s64* strides;  ///< in elements
};

namespace {

Tensor wrap(const Device* device, const KitArray* array) {
  for (const Type type : {Type::BF16, Type::F16, Type::F32}) {
    if (name_of(type) != std::string_view(array->type)) continue;
    return Tensor::wrap(*device, array->data, type, Shape(array->shape, array->shape + array->rank),
                        Shape(array->strides, array->strides + array->rank));
  }
  throw ArgumentError(std::string("the ops do not take the type ") + array->type);
}

template <class Work>
const char* guarded(const Work& work) {
  thread_local std::string message;
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}

}  // namespace

#define PTXGEN_KIT extern "C" __attribute__((visibility("default"))) const char*
using In = const KitArray*;

/// The device stays open until the process ends.
PTXGEN_KIT kit_open(const char* name, const Device** device) {
  return guarded([&] { *device = new Device(Device::open(name)); });
}

PTXGEN_KIT kit_matmul(const Device* on, In out, In a, In b) {
  return guarded([&] { ops::matmul(wrap(on, a), wrap(on, b), {.into = {wrap(on, out)}}); });
}

PTXGEN_KIT kit_matmul_bias_gelu(const Device* on, In out, In a, In b, In bias) {
  return guarded([&] {
    ops::matmul(
        wrap(on, a), wrap(on, b),
        {.bias = wrap(on, bias), .activation = ops::Activation::Gelu, .into = {wrap(on, out)}});
  });
}

PTXGEN_KIT kit_attention(const Device* on, In out, In q, In k, In v, int is_causal) {
  return guarded([&] {
    ops::attention(wrap(on, q), wrap(on, k), wrap(on, v),
                   {.causal = is_causal != 0, .into = {wrap(on, out)}});
  });
}

PTXGEN_KIT kit_softmax(const Device* on, In out, In x) {
  return guarded([&] { ops::softmax(wrap(on, x), {wrap(on, out)}); });
}

PTXGEN_KIT kit_layernorm(const Device* on, In out, In x, In gamma, In beta) {
  return guarded([&] {
    ops::layer_norm(wrap(on, x),
                    {.gamma = wrap(on, gamma), .beta = wrap(on, beta), .into = {wrap(on, out)}});
  });
}

PTXGEN_KIT kit_rmsnorm(const Device* on, In out, In x, In gamma) {
  return guarded(
      [&] { ops::rms_norm(wrap(on, x), {.gamma = wrap(on, gamma), .into = {wrap(on, out)}}); });
}

PTXGEN_KIT kit_bias_gelu(const Device* on, In out, In x, In bias) {
  return guarded([&] {
    ops::bias_activation(wrap(on, x), wrap(on, bias), ops::Activation::Gelu, {wrap(on, out)});
  });
}
