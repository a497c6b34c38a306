#include <cstdio>
#include <ptxgen/ops.hpp>
using namespace ptxgen;

int main() {
  const Device device = Device::open("auto");
  const Tensor a = Tensor::ones(device, Type::F32, {2, 3});
  const Tensor b = Tensor::ones(device, Type::F32, {3, 2});
  Tensor(a).write(std::vector<f32>{1, 2, 3, 4, 5, 6});
  Tensor(b).write(std::vector<f32>{7, 8, 9, 10, 11, 12});
  for (const f32 value : ops::matmul(a, b).read<f32>()) std::printf("%g ", value);
  std::puts(device.label().c_str());
}
