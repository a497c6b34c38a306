// The CUDA backend against the stand-in driver, which this program links, with its failures
// injected. CTest gives it two GPUs, of capabilities 9.0 and 8.6, with 64 MiB each.
#include <ptxgen/dsl.hpp>

#include "cuda/driver.hpp"
#include "testing/catch.hpp"
#include "testing/device.hpp"

extern "C" void ptxgenStandInFailOnce(const char* call, int result);
extern "C" std::size_t ptxgenStandInLiveObjects();

namespace ptxgen::test {
namespace {

using cuda::Result;

void fail_once(const char* call, Result result) {
  ptxgenStandInFailOnce(call, static_cast<int>(result));
}

/// Writes 1 to a word, by way of that much shared memory.
Kernel mark(Target target, std::size_t shared_words = 1) {
  Builder k("mark", target, {1});
  const Global<u32> out = k.buffer<u32>("out");
  const Shared<u32> last = k.shared<u32>("words", shared_words) + (shared_words - 1);
  store(last, 1);
  store(out, load(last));
  return k.finish(Dim3{});
}

/// Every test must give back all that it took from the driver, however it ends.
struct LeakCheck {
  ~LeakCheck() { CHECK(ptxgenStandInLiveObjects() == 0); }
};

TEST_CASE_METHOD(LeakCheck, "each GPU reports itself", "[cuda]") {
  REQUIRE(Device::count() == 3);
  const Device second = Device::open("cuda:1");
  CHECK(Device::open("auto").target().name() == "sm_90a");
  CHECK(second == Device::open(1));
  CHECK_FALSE(second == Device::open("cuda"));
  CHECK(second.capability() == Version{8, 6});
  CHECK(second.memory().total == 64U << 20);
  const Allocation some = second.allocate_bytes(1 << 20);
  CHECK(second.memory().free == 63U << 20);
  CHECK_FAILS(OutOfMemory, "67108864 bytes were asked for, and 66060288 are free",
              second.allocate_bytes(64 << 20));
  CHECK_FAILS(NoDevice, "cannot run sm_90 code", Device::open("cuda:1", {.target = Target{90}}));
}

TEST_CASE_METHOD(LeakCheck, "auto falls back when the GPU cannot be had, and cuda does not",
                 "[cuda]") {
  const Result result = GENERATE(Result::DeviceUnavailable, Result::OutOfMemory);
  fail_once("cuDevicePrimaryCtxRetain", result);
  const Device fallback = Device::open("auto");
  CHECK_FALSE(fallback.is_gpu());
  CHECK_THAT(fallback.fallback_reason(), Says(cuda::describe(result)));
  fail_once("cuDevicePrimaryCtxRetain", result);
  CHECK_FAILS(NoDevice, "cuda:0 cannot be used", Device::open("cuda"));
}

TEST_CASE_METHOD(LeakCheck, "any call may fail without a leak", "[cuda]") {
  const char* call =
      GENERATE("cuCtxPushCurrent_v2", "cuMemAlloc_v2", "cuMemcpyHtoDAsync_v2", "cuMemsetD8Async",
               "cuModuleLoadDataEx", "cuModuleGetFunction", "cuStreamCreate", "cuFuncSetAttribute",
               "cuLaunchKernel", "cuEventCreate", "cuEventRecord", "cuStreamWaitEvent",
               "cuEventSynchronize", "cuEventElapsedTime", "cuEventQuery", "cuStreamSynchronize",
               "cuCtxSynchronize", "cuMemcpyDtoHAsync_v2", "cuMemGetInfo_v2");
  const Device gpu = Device::open("cuda");
  const auto use_everything = [&] {
    Buffer<u32> word = gpu.upload(std::vector<u32>{0});
    word.memory().fill(std::byte{9});
    const Program program = gpu.load(mark(gpu.target(), 20000));
    const Stream stream = gpu.create_stream();
    program.launch(stream, word);
    const Event event = stream.record();
    stream.wait(event);
    event.since(event);
    gpu.synchronize();
    return event.is_done() && gpu.memory().free > 0 && word.download()[0] == 1;
  };
  fail_once(call, Result::Unknown);
  CHECK_FAILS(DriverError, std::string(call) + " failed with CUDA_ERROR_UNKNOWN (999)",
              use_everything());
  CHECK(use_everything());
}

TEST_CASE_METHOD(LeakCheck, "a module that does not load says why", "[cuda]") {
  const Device older = Device::open("cuda:1", {.checks = Checks::None});
  CHECK_FAILS(JitError, "sm_90 code does not run on compute capability 8.6",
              older.load(mark(Target{90})));
  CHECK_FAILS(JitError, "CUDA 13.0 is too old for .version 9.9",
              older.load(Module::parse(".version 9.9\n.target sm_80")));
  fail_once("cuModuleLoadDataEx", Result::JitCompilerNotFound);
  CHECK_THAT(Device::open("auto").fallback_reason(), Says("cuda:0 cannot compile PTX"));
  fail_once("cuModuleLoadDataEx", Result::JitCompilationDisabled);
  CHECK_FAILS(NoDevice, "JIT_COMPILATION_DISABLED (223)", older.load(mark(Target{80})));
  CHECK(older.load(Module::parse("// \xC3\xA9\n" + mark(Target{80}).ptx()))
            .module()
            .entries()
            .size() == 1);
}

TEST_CASE_METHOD(LeakCheck, "shared memory is limited by the GPU, not the target", "[cuda]") {
  const Device older = Device::open("cuda:1");
  CHECK_FAILS(ArgumentError, "over a block's 101376",
              older.load(mark(Target{80}, 30000)).launch(older.allocate<u32>(1)));
}

TEST_CASE_METHOD(LeakCheck, "a fault surfaces in a later call, and sticks", "[cuda]") {
  const Device gpu = Device::open("cuda");
  const Buffer<u32> word = gpu.allocate<u32>(1);
  gpu.load(mark(gpu.target())).launch(DeviceSpan{64});
  CHECK_FAILS(KernelFault, "until the process restarts", gpu.synchronize());
  CHECK_THROWS_AS(word.download(), KernelFault);
  CHECK_THROWS_AS(gpu.load(mark(gpu.target())), KernelFault);
  CHECK_NOTHROW(Device::open("cuda:1").synchronize());
}

TEST_CASE_METHOD(LeakCheck, "things of one device are refused by another", "[cuda]") {
  const Device first = Device::open(0);
  const Device second = Device::open(1);
  const Program program = first.load(mark(first.target()));
  CHECK_FAILS(ArgumentError, "is on cuda:1, and the program on cuda:0",
              program.launch(second.allocate<u32>(1)));
  CHECK_FAILS(ArgumentError, "is on cpu", program.launch(Device::open("cpu").allocate<u32>(1)));
  CHECK_FAILS(ArgumentError, "not one of cuda:0",
              program.launch(second.create_stream(), first.allocate<u32>(1)));
  CHECK_FAILS(ArgumentError, "another device",
              first.default_stream().wait(second.default_stream().record()));
}

TEST_CASE_METHOD(LeakCheck, "the caller's current context is left alone", "[cuda]") {
  const cuda::Driver& driver = cuda::Driver::instance();
  cuda::ContextHandle mine = nullptr;
  REQUIRE(driver.cuDevicePrimaryCtxRetain(&mine, 1) == Result::Success);
  REQUIRE(driver.cuCtxPushCurrent_v2(mine) == Result::Success);
  CHECK(Device::open(0).upload(ramp<u32>(3)).download() == ramp<u32>(3));
  cuda::ContextHandle current = nullptr;
  driver.cuCtxPopCurrent_v2(&current);
  CHECK(current == mine);
  driver.cuDevicePrimaryCtxRelease_v2(1);
}

TEST_CASE_METHOD(LeakCheck, "an unfinished event is no error", "[cuda]") {
  const Event event = Device::open("cuda").default_stream().record();
  fail_once("cuEventQuery", Result::NotReady);
  CHECK_FALSE(event.is_done());
  CHECK(event.is_done());
}

TEST_CASE_METHOD(LeakCheck, "clusters and tensor maps reach the driver", "[cuda]") {
  const Device gpu = Device::open("cuda");
  const Device cpu = Device::open("cpu");
  std::string text =
      ".version 8.0\n.target sm_80\n.address_size 64\n.entry e(.param .u64 out, .param .align 64 "
      ".b8 map[128]) {\n"
      ".reg .b64 %to, %word; ld.param.u64 %to, [out];\n";
  for (int at = 0; at < 128; at += 8)
    text += "ld.param.b64 %word, [map+" + std::to_string(at) + "]; st.b64 [%to+" +
            std::to_string(at) + "], %word;";
  const Module echo = Module::parse(text + "}");
  const int swizzle = GENERATE(0, 32, 64, 128);
  const auto encoded_by = [&](const Device& on) {
    const Buffer<u64> out = on.allocate<u64>(16);
    on.load(echo).run(Launch{
        .arguments = {out, TensorMap{{4096}, Type::BF16, {64, 5, 3}, {16, 4, 2}, {}, swizzle}}});
    return out.download();
  };
  CHECK(encoded_by(gpu) == encoded_by(cpu));
  CHECK_FAILS(Unsupported, "compute capability 9.0", encoded_by(Device::open(1)));

  const Buffer<u32> sizes = gpu.allocate<u32>(1);
  gpu.load(Module::parse(R"(.version 8.0 .target sm_90 .address_size 64
    .entry e(.param .u64 out) {
      .reg .b64 %to; .reg .b32 %blocks; ld.param.u64 %to, [out];
      mov.u32 %blocks, %cluster_nctarank; st.u32 [%to], %blocks; })"))
      .run(Launch{.grid = {4}, .cluster = {2}, .arguments = {sizes}});
  CHECK(sizes.download()[0] == 2);
}

}  // namespace
}  // namespace ptxgen::test
