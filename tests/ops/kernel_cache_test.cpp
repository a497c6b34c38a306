#include <ptxgen/runtime/trace.hpp>
#include <thread>

#include "testing/tensors.hpp"

namespace ptxgen::test {
namespace {

TEST_CASE("the kernel cache keeps the 1,024 that were used last", "[cache]") {
  const Tensor x = Tensor::ones(Device::open("cpu"), Type::F32, {1});
  ops::clear_kernel_cache();
  for (int i = 1; i <= 1100; ++i) {
    if (i % 500 == 1) ops::softmax(x);  // as a replay, after the first time
    const auto factor = static_cast<f32>(i);
    const Tensor y = ops::map(std::tuple(x), [factor](const auto& a) { return a * factor; });
    REQUIRE(y.read<f32>()[0] == factor);
  }
  const std::vector<Module> kept = ops::cached_modules();
  CHECK(kept.size() == 1024);
  CHECK_THAT(kept.front().entries().front().name, Says("softmax"));
  ops::clear_kernel_cache();
}

TEST_CASE("a cached kernel runs with the options of the handle that calls it", "[cache]") {
  const Tensor x = Tensor::empty(Device::open("cpu"), Type::F32, {64});
  ops::copy(Tensor::ones(x.device(), Type::F32, {64}));
  CHECK_FAILS(KernelFault, "nothing has written", ops::copy(x.on(open_checked("cpu"))));
}

TEST_CASE("a trace shows what a card with that many multiprocessors would run", "[trace]") {
  const auto launches_with = [](int processors) {
    const Device cpu =
        Device::open("cpu", {.target = Target::parse("sm_90a"), .processors = processors});
    const Tensor x = Tensor::ones(cpu, Type::F16, {2560, 64});
    const Trace trace;
    ops::matmul(x, x.transpose());
    std::thread([&] { CHECK(values_of(ops::matmul(x, x.transpose())).back() == 64); }).join();
    return trace.launches();
  };
  const std::vector<TracedLaunch> h100 = launches_with(132);
  REQUIRE(h100.size() == 2);
  CHECK(h100[0].grid == Dim3{132});
  CHECK(h100[0].block == h100[0].module.entry(h100[0].name).required_block);
  CHECK_THAT(h100[0].module.text(), Says("wgmma.mma_async"));
  CHECK(launches_with(4).at(0).grid == Dim3{4});
}

}  // namespace
}  // namespace ptxgen::test
